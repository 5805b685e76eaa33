//! Reading a package from a folder, an archive or a wheel. Of an archive, one binary at a time is unpacked, to disk.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use super::{DeviceCode, Package, PackageFile, split_path};
use gates_host::binary::{self, BinaryKind};
use gates_host::cancel::CancelToken;
use gates_host::files::{self, At};
use gates_host::unpack::{self, Entry, EntryKind};

impl Package {
    /// `path` may also be a single binary. `tmp` is a folder with room for the largest one.
    pub fn read(path: &Path, tmp: &Path, cancel: &CancelToken) -> io::Result<Package> {
        let mut package = Package::default();
        if path.is_dir() {
            package.read_folder(&files::canonical(path)?, cancel)?;
            return Ok(package);
        }

        let file = files::open_regular(path)?;
        package.size = file.metadata()?.len();
        package.is_wheel = path.extension().is_some_and(|ending| ending == "whl");
        let mut hard_links = Vec::new();
        let is_archive = unpack::read_entries(&file, cancel, &mut |entry| {
            package.add_entry(entry, tmp, &mut hard_links)
        })?;
        package.add_hard_links(hard_links);
        if !is_archive {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let only = read_file(&file, &name, files::mode(&file.metadata()?))?;
            if only.binary.is_none() {
                return Err(io::Error::other(
                    "it is no folder, archive, wheel or binary",
                ));
            }

            package.files.insert(name.into_owned(), only);
        }
        Ok(package)
    }

    fn read_folder(&mut self, top: &Path, cancel: &CancelToken) -> io::Result<()> {
        files::walk(top, &mut |path, meta| {
            cancel.check()?;
            let name = files::shown(path, top);
            if meta.is_symlink() {
                self.links
                    .insert(name, files::slashed(&path.read_link().at("read", path)?));
            } else if meta.is_dir() {
                self.add_folder(&name);
            } else if meta.is_file() {
                let file = read_file(
                    &File::open(path).at("read", path)?,
                    &name,
                    files::mode(meta),
                )?;
                self.size += file.size;
                self.files.insert(name, file);
            }
            Ok(())
        })
    }

    fn add_entry(
        &mut self,
        entry: Entry,
        tmp: &Path,
        hard_links: &mut Vec<(String, String)>,
    ) -> io::Result<()> {
        let name = self.installed_path(&entry.name);
        self.add_folder(split_path(&name).0);
        match entry.kind {
            EntryKind::Folder => self.add_folder(&name),
            EntryKind::HardLink(original) => {
                hard_links.push((name, self.installed_path(&original)))
            }
            // pip makes no links: it writes the target's name into a file.
            EntryKind::Link(target) if self.is_wheel => drop(
                self.files
                    .insert(name, PackageFile::plain(target.len() as u64)),
            ),
            EntryKind::Link(target) => drop(self.links.insert(name, target)),
            EntryKind::File(content) => {
                let file = read_stream(content, &name, entry.mode, tmp)?;
                self.files.insert(name, file);
            }
        }
        Ok(())
    }

    /// A hard link is the same file in another folder, with its own `$ORIGIN`.
    fn add_hard_links(&mut self, hard_links: Vec<(String, String)>) {
        for (name, original) in hard_links {
            if let Some(file) = self.files.get(&original) {
                self.files.insert(name, file.clone());
            }
        }
    }

    /// Without `./`. pip moves what a wheel has in `NAME.data/platlib` and `purelib` to the top.
    fn installed_path(&self, entry: &str) -> String {
        let parts: Vec<&str> = entry
            .split(['/', '\\'])
            .filter(|part| !["", "."].contains(part))
            .collect();
        match &parts[..] {
            [data, "platlib" | "purelib", rest @ ..]
                if self.is_wheel && data.ends_with(".data") =>
            {
                rest.join("/")
            }
            all => all.join("/"),
        }
    }
}

fn read_stream(
    content: &mut dyn Read,
    name: &str,
    mode: Option<u32>,
    tmp: &Path,
) -> io::Result<PackageFile> {
    let mut start = Vec::new();
    content.take(8).read_to_end(&mut start)?;
    let mut whole = start.as_slice().chain(content);
    if !binary::may_be_binary(&start) {
        return Ok(PackageFile::plain(io::copy(&mut whole, &mut io::sink())?));
    }

    let file = tempfile::tempfile_in(tmp)?;
    let mut writer = io::BufWriter::with_capacity(256 << 10, &file);
    io::copy(&mut whole, &mut writer)?;
    writer.rewind()?;
    read_file(&file, name, mode)
}

fn read_file(file: &File, name: &str, mode: Option<u32>) -> io::Result<PackageFile> {
    let read = || {
        let size = file.metadata()?.len();
        let Some(binary) = binary::parse(file, name)? else {
            return Ok(PackageFile::plain(size));
        };

        let device_code = DeviceCode::read(
            file,
            &binary.fatbins,
            binary.kind != BinaryKind::NeverLoaded,
        )?;
        Ok(PackageFile {
            size,
            mode,
            binary: Some(binary),
            device_code,
        })
    };
    read().at("read", name.as_ref())
}
