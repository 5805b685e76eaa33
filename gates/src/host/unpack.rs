//! Unpacking archives that come from elsewhere. No entry may land, or point, outside its folder.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Component, Path, PathBuf};

use super::cancel::CancelToken;
use super::files::{self, At};

fn outside(name: &str) -> io::Error {
    io::Error::other(format!("the archive's entry `{name}` points outside its folder"))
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
    if path.ancestors().take_while(|above| *above != folder).any(Path::is_symlink) {
        Err(outside(name))
    } else {
        Ok(path)
    }
}

pub fn write_file(path: &Path, mode: u32, content: &mut impl Read) -> io::Result<()> {
    let file = files::retry_while_in_use(|| File::create(path))
        .or_else(|_| files::create_parent(path).and_then(|()| File::create(path)))
        .at("write", path)?;
    io::copy(content, &mut &file).and_then(|_| files::set_mode(&file, mode & 0o777 & !files::umask())).at("write", path)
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

fn tar(source: impl Read, folder: &Path) -> io::Result<()> {
    for entry in tar::Archive::new(source).entries()? {
        let mut entry = entry?;
        let (name, kind) = (String::from_utf8_lossy(&entry.path_bytes()).into_owned(), entry.header().entry_type());
        let target = entry.link_name()?.map(|target| target.into_owned()).unwrap_or_default();
        match kind {
            tar::EntryType::Directory => files::create_dir_all(&place(folder, &name)?)?,
            tar::EntryType::Symlink => link(folder, &name, &target)?,
            tar::EntryType::Link => std::fs::hard_link(place(folder, &files::slashed(&target))?, place(folder, &name)?)
                .at("link", name.as_ref())?,
            tar::EntryType::Regular | tar::EntryType::Continuous | tar::EntryType::GNUSparse => {
                write_file(&place(folder, &name)?, entry.header().mode()?, &mut entry)?
            }
            _ => {}
        }
    }
    Ok(())
}

fn zip(source: impl Read + Seek, folder: &Path, cancel: &CancelToken) -> io::Result<()> {
    let mut archive = zip::ZipArchive::new(source)?;
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        let name = entry.name().to_owned();
        if entry.is_dir() {
            files::create_dir_all(&place(folder, &name)?)?;
        } else if entry.is_symlink() {
            link(folder, &name, io::read_to_string(&mut entry)?.as_ref())?;
        } else {
            write_file(&place(folder, &name)?, entry.unix_mode().unwrap_or(0o755), &mut cancel.reader(entry))?;
        }
    }
    Ok(())
}

/// Unpacks a .tar.gz, .tar.zst or .zip, told by its first bytes. False if it is no archive.
pub fn unpack(mut file: &File, folder: &Path, cancel: &CancelToken) -> io::Result<bool> {
    let mut start = Vec::new();
    file.rewind().and_then(|()| file.take(4).read_to_end(&mut start)).and_then(|_| file.rewind())?;
    let source = io::BufReader::new(file);
    match start[..] {
        [0x1f, 0x8b, ..] => tar(cancel.reader(flate2::bufread::MultiGzDecoder::new(source)), folder)?,
        [0x28, 0xb5, 0x2f, 0xfd] => tar(cancel.reader(zstd::Decoder::with_buffer(source)?), folder)?,
        [b'P', b'K', 3, 4] => zip(source, folder, cancel)?,
        [0xfd, b'7', b'z', ..] | [b'B', b'Z', b'h', ..] | [b'7', b'z', 0xbc, ..] => {
            return Err(io::Error::other("only .tar.gz, .tar.zst and .zip can be unpacked"));
        }
        _ => return Ok(false),
    }
    Ok(true)
}
