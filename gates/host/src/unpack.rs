//! Unpacking archives that come from elsewhere. No entry may land, or point, outside its folder.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Component, Path, PathBuf};

use crate::cancel::CancelToken;
use crate::files::{self, At};
use crate::packing::{LARGEST_ZSTD_WINDOW, Packing, start_of};
use crate::tar_reader::TarReader;
use crate::threads;

/// Linux's limit for a path. It holds for a link's target too.
const LONGEST_NAME: usize = 4096;

const LARGEST_SMALL_FILE: u64 = 64 << 10;
const MOST_WAITING_BYTES: usize = 8 << 20;
const FILES_IN_A_BATCH: usize = 128;

#[derive(Debug, thiserror::Error)]
enum UnpackError {
    #[error("the archive's entry `{0}` points outside its folder")]
    Outside(String),
    #[error("only .tar, .tar.gz, .tar.zst and .zip can be unpacked")]
    UnsupportedFormat,
    #[error("the archive's entry `{0}` has a name or a target of more than {LONGEST_NAME} bytes")]
    NameTooLong(String),
}

fn outside(name: &str) -> io::Error {
    io::Error::other(UnpackError::Outside(name.to_owned()))
}

fn is_plain(part: Component) -> bool {
    matches!(part, Component::Normal(_) | Component::CurDir)
}

/// Where an entry goes. Its name must be a plain relative path that passes through no link.
pub fn place(folder: &Path, name: &str) -> io::Result<PathBuf> {
    let path = lexical_place(folder, name)?;
    let mut on_the_way = path.ancestors().take_while(|above| *above != folder);
    if on_the_way.any(Path::is_symlink) {
        return Err(outside(name));
    }
    Ok(path)
}

/// As [`place`], for a folder that holds no link.
pub fn lexical_place(folder: &Path, name: &str) -> io::Result<PathBuf> {
    // By the rules of both systems, so that an archive is safe on both or on neither.
    let leaves_on_windows = name.starts_with('\\') || name.split('\\').any(|part| part == "..");
    if leaves_on_windows || !Path::new(name).components().all(is_plain) {
        return Err(outside(name));
    }

    Ok(files::normalize(&folder.join(name)))
}

/// Writes an entry's content, with the permission bits of `mode` that the umask allows.
pub fn write_file(path: &Path, mode: u32, content: &mut impl Read) -> io::Result<()> {
    // The folder mostly exists, so it is created only after a failure.
    let file = files::retry_while_in_use(|| File::create(path))
        .or_else(|_| files::create_parent(path).and_then(|()| File::create(path)))
        .at("write", path)?;

    io::copy(content, &mut &file).at("write", path)?;
    files::set_mode(&file, mode & 0o777 & !files::umask()).at("write", path)
}

fn link(folder: &Path, name: &str, target: &Path) -> io::Result<()> {
    let path = place(folder, name)?;

    // `a/..` may lead anywhere if `a` is a link, so `..` may only come first.
    let is_direct = target
        .components()
        .skip_while(|part| *part == Component::ParentDir)
        .all(is_plain);
    let leads_to = files::normalize(&path.with_file_name("").join(target));
    if !is_direct || !leads_to.starts_with(folder) {
        return Err(outside(name));
    }

    files::create_parent(&path)?;
    files::symlink(target, &path).at("create the link", &path)
}

/// A part of an archive. `name` is as the archive has it, and may point anywhere.
pub struct Entry<'a> {
    pub name: String,
    pub mode: Option<u32>,
    pub kind: EntryKind<'a>,
}

/// What an [`Entry`] is, with its content or its target.
pub enum EntryKind<'a> {
    Folder,
    File(&'a mut dyn Read),
    Link(String),
    /// To an earlier entry.
    HardLink(String),
}

impl Entry<'_> {
    fn with_checked_names(self) -> io::Result<Self> {
        let target = match &self.kind {
            EntryKind::Link(target) | EntryKind::HardLink(target) => target.len(),
            EntryKind::Folder | EntryKind::File(_) => 0,
        };

        if self.name.len().max(target) > LONGEST_NAME {
            let start = self.name.chars().take(60).collect();
            return Err(io::Error::other(UnpackError::NameTooLong(start)));
        }
        Ok(self)
    }
}

type Visit<'a> = &'a mut dyn FnMut(Entry) -> io::Result<()>;

fn read_tar(source: impl Read, visit: Visit) -> io::Result<()> {
    let mut archive = TarReader::new(source);
    for entry in archive.entries()? {
        let mut entry = entry?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();

        let mode = entry.header().mode().ok();
        let kind = match entry.header().entry_type() {
            tar::EntryType::Directory => EntryKind::Folder,
            tar::EntryType::Symlink => EntryKind::Link(target_of(&entry)),
            tar::EntryType::Link => EntryKind::HardLink(target_of(&entry)),
            tar::EntryType::Regular | tar::EntryType::Continuous | tar::EntryType::GNUSparse => {
                EntryKind::File(&mut entry)
            }
            _ => continue,
        };

        visit(Entry { name, mode, kind }.with_checked_names()?)?;
    }

    // The compressor's checksum comes after the last entry.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop)
}

fn target_of(link: &tar::Entry<impl Read>) -> String {
    String::from_utf8_lossy(&link.link_name_bytes().unwrap_or_default()).into_owned()
}

fn read_zip(source: impl Read + Seek, cancel: &CancelToken, visit: Visit) -> io::Result<()> {
    let mut archive = zip::ZipArchive::new(source)?;
    for index in 0..archive.len() {
        let entry = archive.by_index(index)?;
        let name = entry.name().to_owned();
        let mode = entry.unix_mode();
        let is_dir = entry.is_dir();
        let is_link = entry.is_symlink();
        let mut content = cancel.reader(entry);
        let kind = if is_dir {
            EntryKind::Folder
        } else if is_link {
            EntryKind::Link(io::read_to_string(content.take(LONGEST_NAME as u64 + 1))?)
        } else {
            EntryKind::File(&mut content)
        };

        visit(Entry { name, mode, kind }.with_checked_names()?)?;
    }
    Ok(())
}

/// Goes through a .tar, .tar.gz, .tar.zst or .zip, told by its first bytes. False if the file is no
/// archive.
pub fn read_entries(mut file: &File, cancel: &CancelToken, visit: Visit) -> io::Result<bool> {
    file.rewind()?;
    let start = start_of(&mut file)?;
    file.rewind()?;

    // xz, bzip2 and 7-Zip.
    if let [0xfd, b'7', b'z', ..] | [b'B', b'Z', b'h', ..] | [b'7', b'z', 0xbc, ..] = start[..] {
        return Err(io::Error::other(UnpackError::UnsupportedFormat));
    }

    let source = io::BufReader::with_capacity(128 << 10, file);
    match Packing::of(&start) {
        Some(Packing::Gzip) => {
            let decoder = flate2::bufread::MultiGzDecoder::new(source);
            read_tar(cancel.reader(decoder), visit)?
        }
        Some(Packing::Zstd) => {
            let mut decoder = zstd::Decoder::with_buffer(source)?;
            decoder.window_log_max(LARGEST_ZSTD_WINDOW)?;
            read_tar(cancel.reader(decoder), visit)?
        }
        Some(Packing::Zip) => read_zip(source, cancel, visit)?,
        Some(Packing::Tar) => read_tar(cancel.reader(source), visit)?,
        _ => return Ok(false),
    }
    Ok(true)
}

/// Unpacks an archive into `folder`. False if the file is no archive.
pub fn unpack(file: &File, folder: &Path, cancel: &CancelToken) -> io::Result<bool> {
    let listed = files::if_present(files::list(folder))?;
    let mut unpacker = Unpacker {
        folder,
        may_hold_links: listed.is_some_and(|entries| !entries.is_empty()),
        small_files: SmallFiles::default(),
    };

    let is_archive = read_entries(file, cancel, &mut |entry| unpacker.add(entry))?;
    unpacker.small_files.write()?;
    Ok(is_archive)
}

struct Unpacker<'a> {
    folder: &'a Path,
    may_hold_links: bool,
    small_files: SmallFiles,
}

impl Unpacker<'_> {
    fn place(&self, name: &str) -> io::Result<PathBuf> {
        if self.may_hold_links {
            place(self.folder, name)
        } else {
            lexical_place(self.folder, name)
        }
    }

    fn add(&mut self, Entry { name, mode, kind }: Entry) -> io::Result<()> {
        match kind {
            EntryKind::Folder => files::create_dir_all(&self.place(&name)?),
            EntryKind::File(content) => self.add_file(self.place(&name)?, mode, content),
            EntryKind::Link(target) => {
                // Their places were checked before this link was there.
                self.small_files.write()?;
                self.may_hold_links = true;
                link(self.folder, &name, target.as_ref())
            }
            EntryKind::HardLink(original) => {
                self.small_files.write()?;
                let path = self.place(&name)?;
                files::create_parent(&path)?;
                std::fs::hard_link(self.place(&original)?, path).at("link", name.as_ref())
            }
        }
    }

    fn add_file(
        &mut self,
        path: PathBuf,
        mode: Option<u32>,
        content: &mut dyn Read,
    ) -> io::Result<()> {
        let mut start = Vec::with_capacity(1 << 10);
        content.take(LARGEST_SMALL_FILE).read_to_end(&mut start)?;

        // An archive that was made on Windows has no mode for its programs.
        let mode = match mode {
            Some(mode) if !files::starts_as_a_program(&start) => mode,
            _ => 0o755,
        };

        // Of two entries with one name, the later one counts.
        if self.small_files.has(&path) {
            self.small_files.write()?;
        }
        if start.len() as u64 == LARGEST_SMALL_FILE {
            return write_file(&path, mode, &mut start.as_slice().chain(content));
        }
        self.small_files.add(path, mode, start)
    }
}

/// Files that wait in memory. Creating a small file costs far more than decompressing it, so that is
/// done on all cores.
#[derive(Default)]
struct SmallFiles {
    /// The mode and the content of each, by its path.
    waiting: BTreeMap<OsString, (u32, Vec<u8>)>,
    bytes: usize,
}

impl SmallFiles {
    fn has(&self, path: &Path) -> bool {
        self.waiting.contains_key(path.as_os_str())
    }

    fn add(&mut self, path: PathBuf, mode: u32, content: Vec<u8>) -> io::Result<()> {
        self.bytes += content.capacity();
        self.waiting.insert(path.into(), (mode, content));
        if self.bytes >= MOST_WAITING_BYTES {
            self.write()?;
        }
        Ok(())
    }

    fn write(&mut self) -> io::Result<()> {
        let waiting = Vec::from_iter(std::mem::take(self).waiting);

        // Threads that write in one folder wait for each other, so each gets neighbours.
        let batches = Vec::from_iter(waiting.chunks(FILES_IN_A_BATCH));
        threads::try_each_on(threads::cores(), &batches, |batch| {
            for (path, (mode, content)) in *batch {
                write_file(path.as_ref(), *mode, &mut content.as_slice())?;
            }
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pack::new_header;

    #[test]
    fn the_last_entry_of_a_name_counts_whatever_its_size() {
        let large = vec![b'x'; LARGEST_SMALL_FILE as usize + 1];
        let entries: [(&str, &[u8]); 6] = [
            ("a/small", b"1"),
            ("a/small", b"2"),
            ("grows", b"1"),
            ("grows", &large),
            ("shrinks", &large),
            ("shrinks", b"3"),
        ];

        let mut tar = tar::Builder::new(tempfile::tempfile().unwrap());
        for (name, content) in entries {
            let mut header = new_header(content.len() as u64, 0o644);
            tar.append_data(&mut header, name, content).unwrap();
        }

        let folder = tempfile::tempdir().unwrap();
        let archive = tar.into_inner().unwrap();
        assert!(unpack(&archive, folder.path(), &CancelToken::default()).unwrap());

        let found = ["a/small", "grows", "shrinks"]
            .map(|name| std::fs::read(folder.path().join(name)).unwrap());
        assert!(found == [b"2".to_vec(), large, b"3".to_vec()]);
    }

    #[test]
    fn a_hard_link_may_be_the_first_entry_of_its_folder() {
        let mut tar = tar::Builder::new(tempfile::tempfile().unwrap());
        tar.append_data(&mut new_header(1, 0o644), "a", &b"1"[..])
            .unwrap();
        let mut link = new_header(0, 0o644);
        link.set_entry_type(tar::EntryType::Link);
        tar.append_link(&mut link, "new/b", "a").unwrap();

        let folder = tempfile::tempdir().unwrap();
        unpack(
            &tar.into_inner().unwrap(),
            folder.path(),
            &CancelToken::default(),
        )
        .unwrap();
        assert_eq!(std::fs::read(folder.path().join("new/b")).unwrap(), b"1");
    }
}
