//! Unpacking archives that come from elsewhere. No entry may land, or point, outside its folder.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Component, Path, PathBuf};

use super::cancel::CancelToken;
use super::files::{self, At};

/// As a power of two. `zstd --long=31` needs it, and memory is taken only for the window that a file states.
const LARGEST_ZSTD_WINDOW: u32 = 31;
const LONGEST_LINK: u64 = 4096;

fn outside(name: &str) -> io::Error {
    io::Error::other(format!(
        "the archive's entry `{name}` points outside its folder"
    ))
}

/// Where an entry goes. It must be a plain relative path that passes through no link.
pub fn place(folder: &Path, name: &str) -> io::Result<PathBuf> {
    let is_plain = |part: Component| matches!(part, Component::Normal(_) | Component::CurDir);

    // By the rules of both systems, so that an archive is safe or not on either.
    if !Path::new(name).components().all(is_plain)
        || name.split('\\').any(|part| part == "..")
        || name.starts_with('\\')
    {
        return Err(outside(name));
    }

    let path = files::normalize(&folder.join(name));
    if path
        .ancestors()
        .take_while(|above| *above != folder)
        .any(Path::is_symlink)
    {
        Err(outside(name))
    } else {
        Ok(path)
    }
}

pub fn write_file(path: &Path, mode: u32, content: &mut impl Read) -> io::Result<()> {
    let file = files::retry_while_in_use(|| File::create(path))
        .or_else(|_| files::create_parent(path).and_then(|()| File::create(path)))
        .at("write", path)?;
    io::copy(content, &mut &file)
        .and_then(|_| files::set_mode(&file, mode & 0o777 & !files::umask()))
        .at("write", path)
}

fn link(folder: &Path, name: &str, target: &Path) -> io::Result<()> {
    let path = place(folder, name)?;

    // `a/..` may lead anywhere if `a` is a link, so `..` may only come first.
    let is_direct = target
        .components()
        .skip_while(|part| *part == Component::ParentDir)
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    if !is_direct || !files::normalize(&path.with_file_name("").join(target)).starts_with(folder) {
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

pub enum EntryKind<'a> {
    Folder,
    File(&'a mut dyn Read),
    Link(String),
    /// To an earlier entry.
    HardLink(String),
}

type Visit<'a> = &'a mut dyn FnMut(Entry) -> io::Result<()>;

fn read_tar(source: impl Read, visit: Visit) -> io::Result<()> {
    let mut archive = tar::Archive::new(source);
    for entry in archive.entries()? {
        let mut entry = entry?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let target =
            String::from_utf8_lossy(&entry.link_name_bytes().unwrap_or_default()).into_owned();
        let mode = entry.header().mode().ok();
        let kind = match entry.header().entry_type() {
            tar::EntryType::Directory => EntryKind::Folder,
            tar::EntryType::Symlink => EntryKind::Link(target),
            tar::EntryType::Link => EntryKind::HardLink(target),
            tar::EntryType::Regular | tar::EntryType::Continuous | tar::EntryType::GNUSparse => {
                EntryKind::File(&mut entry)
            }
            _ => continue,
        };

        visit(Entry { name, mode, kind })?;
    }

    // The compressor's checksum comes after the last entry.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop)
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
            EntryKind::Link(io::read_to_string(content.take(LONGEST_LINK))?)
        } else {
            EntryKind::File(&mut content)
        };

        visit(Entry { name, mode, kind })?;
    }
    Ok(())
}

/// Goes through a .tar, .tar.gz, .tar.zst or .zip, told by its first bytes. False if it is no archive.
pub fn read_entries(mut file: &File, cancel: &CancelToken, visit: Visit) -> io::Result<bool> {
    let mut start = Vec::new();
    file.rewind()
        .and_then(|()| file.take(262).read_to_end(&mut start))
        .and_then(|_| file.rewind())?;
    let source = io::BufReader::with_capacity(128 << 10, file);
    match start[..] {
        [0x1f, 0x8b, ..] => read_tar(
            cancel.reader(flate2::bufread::MultiGzDecoder::new(source)),
            visit,
        )?,
        // pzstd starts with a frame that is to be skipped.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50, 0x2a, 0x4d, 0x18, ..] => {
            let mut decoder = zstd::Decoder::with_buffer(source)?;
            decoder.window_log_max(LARGEST_ZSTD_WINDOW)?;
            read_tar(cancel.reader(decoder), visit)?
        }
        [b'P', b'K', 3, 4, ..] => read_zip(source, cancel, visit)?,
        [0xfd, b'7', b'z', ..] | [b'B', b'Z', b'h', ..] | [b'7', b'z', 0xbc, ..] => {
            return Err(io::Error::other(
                "only .tar, .tar.gz, .tar.zst and .zip can be unpacked",
            ));
        }
        _ if start.get(257..) == Some(b"ustar") => read_tar(cancel.reader(source), visit)?,
        _ => return Ok(false),
    }
    Ok(true)
}

/// Unpacks a tool's archive. False if it is no archive.
pub fn unpack(file: &File, folder: &Path, cancel: &CancelToken) -> io::Result<bool> {
    read_entries(file, cancel, &mut |Entry { name, mode, kind }| match kind {
        EntryKind::Folder => files::create_dir_all(&place(folder, &name)?),
        EntryKind::Link(target) => link(folder, &name, target.as_ref()),
        EntryKind::HardLink(original) => {
            std::fs::hard_link(place(folder, &original)?, place(folder, &name)?)
                .at("link", name.as_ref())
        }
        EntryKind::File(content) => {
            let mut start = Vec::new();
            content.take(4).read_to_end(&mut start)?;

            // An archive that was made on Windows has no mode for its programs.
            let mode = if files::starts_as_a_program(&start) {
                0o755
            } else {
                mode.unwrap_or(0o755)
            };

            write_file(
                &place(folder, &name)?,
                mode,
                &mut start.as_slice().chain(content),
            )
        }
    })
}
