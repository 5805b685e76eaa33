//! Reading a package from a folder, an archive or a wheel. Of an archive, one binary at a time is
//! unpacked to disk.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use gates_host::binary::{self, BinaryKind};
use gates_host::cancel::CancelToken;
use gates_host::files::{self, At};
use gates_host::unpack::{self, Entry, EntryKind};

use crate::fatbin::DeviceCode;
use crate::package::{Package, PackageFile, folder_of};
use crate::wheel::Wheel;

/// Enough of a file's start to tell whether it may be a binary.
const MAGIC_BYTES: u64 = 8;
const BUFFER_BYTES: usize = 256 << 10;
/// All paths stay in memory, and a small archive can hold any number of them.
const MOST_NAME_BYTES: usize = 256 << 20;
/// What an entry takes in memory besides its path.
const BYTES_PER_ENTRY: usize = 64;
/// What Python code says when it tells Windows where DLLs are, or loads one itself.
const DLL_CALLS: [&str; 5] = [
    "add_dll_directory",
    "DllDirectory",
    "LoadLibrary",
    "CDLL",
    "WinDLL",
];
/// What Python code says when it makes a library's symbols available to others.
const SHARING_CALLS: [&str; 2] = ["RTLD_GLOBAL", "setdlopenflags"];
const LARGEST_SCRIPT: u64 = 4 << 20;

#[derive(Debug, thiserror::Error)]
#[error("the names of its entries take more than 256 MiB")]
struct TooManyNames;

#[derive(Debug, thiserror::Error)]
#[error("it is no folder, archive, wheel or binary")]
struct NoPackage;

impl From<NoPackage> for io::Error {
    fn from(error: NoPackage) -> io::Error {
        io::Error::other(error)
    }
}

/// The same file in another folder, where it has an `$ORIGIN` of its own.
struct HardLink {
    path: String,
    original: String,
}

impl Package {
    /// `path` may also be a single binary. `tmp` is a folder with room for the largest binary.
    pub fn read(path: &Path, tmp: &Path, cancel: &CancelToken) -> io::Result<Package> {
        let mut package = Package::default();
        if path.is_dir() {
            package.add_folder_tree(&files::canonical(path)?, cancel)?;
            return Ok(package);
        }

        let file = files::open_regular(path)?;
        package.size = file.metadata()?.len();
        package.wheel = path
            .file_name()
            .and_then(|name| Wheel::named(&name.to_string_lossy()));

        let mut hard_links = Vec::new();
        let mut name_bytes = 0;
        let is_archive = unpack::read_entries(&file, cancel, &mut |entry| {
            name_bytes += BYTES_PER_ENTRY + entry.name.len();
            if let EntryKind::Link(target) | EntryKind::HardLink(target) = &entry.kind {
                name_bytes += target.len();
            }
            if name_bytes + package.folder_name_bytes > MOST_NAME_BYTES {
                return Err(io::Error::other(TooManyNames));
            }

            package.add_entry(entry, tmp, &mut hard_links)
        })?;

        if is_archive {
            package.add_hard_links(hard_links);
        } else {
            package.add_only_binary(path, &file)?;
        }
        Ok(package)
    }

    fn add_folder_tree(&mut self, top: &Path, cancel: &CancelToken) -> io::Result<()> {
        files::walk(top, &mut |path, meta| {
            cancel.check()?;
            let name = files::shown(path, top);

            if meta.is_symlink() {
                let target = path.read_link().at("read", path)?;
                self.links.insert(name, files::slashed(&target));
            } else if meta.is_dir() {
                self.add_folder(&name);
            } else if meta.is_file() {
                let opened = File::open(path).at("read", path)?;
                let file = read_file(&opened, &name, files::mode(meta))?;
                self.size += file.size;
                self.files.insert(name, file);
            }
            Ok(())
        })
    }

    fn add_only_binary(&mut self, path: &Path, opened: &File) -> io::Result<()> {
        let name = path.file_name().ok_or(NoPackage)?.to_string_lossy();
        let file = read_file(opened, &name, files::mode(&opened.metadata()?))?;
        if file.binary.is_none() {
            return Err(NoPackage.into());
        }

        self.files.insert(name.into_owned(), file);
        Ok(())
    }

    fn add_entry(
        &mut self,
        entry: Entry,
        tmp: &Path,
        hard_links: &mut Vec<HardLink>,
    ) -> io::Result<()> {
        let path = self.installed_path(&entry.name);
        self.add_folder(folder_of(&path));

        match entry.kind {
            EntryKind::Folder => self.add_folder(&path),
            EntryKind::HardLink(original) => {
                let original = self.installed_path(&original);
                hard_links.push(HardLink { path, original });
            }
            // pip makes no links: it writes the target's name into a file.
            EntryKind::Link(target) if self.wheel.is_some() => {
                self.flattened_links.push(path.clone());
                let file = PackageFile::plain(target.len() as u64);
                self.files.insert(path, file);
            }
            EntryKind::Link(target) => {
                self.links.insert(path, target);
            }
            EntryKind::File(content) if path.ends_with(".py") || path.ends_with(".pth") => {
                let file = self.read_script(content)?;
                self.files.insert(path, file);
            }
            EntryKind::File(content) => {
                let file = read_stream(content, &path, entry.mode, tmp)?;
                self.files.insert(path, file);
            }
        }
        Ok(())
    }

    fn read_script(&mut self, content: &mut dyn Read) -> io::Result<PackageFile> {
        let mut text = Vec::new();
        content.take(LARGEST_SCRIPT).read_to_end(&mut text)?;
        let rest = io::copy(content, &mut io::sink())?;

        if let Some(wheel) = &mut self.wheel {
            wheel.locates_dlls |= mentions_any(&text, &DLL_CALLS);
            wheel.shares_symbols |= mentions_any(&text, &SHARING_CALLS);
        }
        Ok(PackageFile::plain(text.len() as u64 + rest))
    }

    fn add_hard_links(&mut self, hard_links: Vec<HardLink>) {
        for HardLink { path, original } in hard_links {
            if let Some(file) = self.files.get(&original) {
                self.files.insert(path, file.clone());
            }
        }
    }

    /// The entry's path without `./`, or where pip puts it.
    fn installed_path(&self, entry: &str) -> String {
        let parts: Vec<&str> = entry
            .split(['/', '\\'])
            .filter(|part| !matches!(*part, "" | "."))
            .collect();

        match &self.wheel {
            Some(wheel) => wheel.installed_path(&parts),
            None => parts.join("/"),
        }
    }
}

fn mentions_any(text: &[u8], words: &[&str]) -> bool {
    let mut words = words.iter();
    words.any(|word| memchr::memmem::find(text, word.as_bytes()).is_some())
}

/// Reads an entry of an archive. A binary goes through a file in `tmp`, since its parser seeks.
fn read_stream(
    content: &mut dyn Read,
    name: &str,
    mode: Option<u32>,
    tmp: &Path,
) -> io::Result<PackageFile> {
    let mut start = Vec::new();
    content.take(MAGIC_BYTES).read_to_end(&mut start)?;
    let mut whole = start.as_slice().chain(content);

    if !binary::may_be_binary(&start) {
        let size = io::copy(&mut whole, &mut io::sink())?;
        return Ok(PackageFile::plain(size));
    }

    let file = tempfile::tempfile_in(tmp).at("write in", tmp)?;
    let mut writer = io::BufWriter::with_capacity(BUFFER_BYTES, &file);
    io::copy(&mut whole, &mut writer)?;
    writer.rewind()?;

    read_file(&file, name, mode)
}

fn read_file(file: &File, name: &str, mode: Option<u32>) -> io::Result<PackageFile> {
    parse_file(file, name, mode).at("read", Path::new(name))
}

fn parse_file(file: &File, name: &str, mode: Option<u32>) -> io::Result<PackageFile> {
    let size = file.metadata()?.len();
    let Some(binary) = binary::parse(file, name)? else {
        return Ok(PackageFile::plain(size));
    };

    let is_linked = binary.kind != BinaryKind::NeverLoaded;
    let device_code = DeviceCode::read(file, &binary.fatbins, is_linked)?;

    Ok(PackageFile {
        size,
        mode,
        symbols: binary::symbols(file, &binary)?.into(),
        binary: Some(binary),
        device_code,
    })
}
