//! Files as messages, in either direction.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use gates_host::files::{self, At};
use gates_host::meter::Meter;
use gates_host::stamp::{Kind, Stamp};
use gates_host::{Os, RelPath};
use zstd::bulk::{Compressor, Decompressor};

use crate::content::{Content, FileKind, Source};
use crate::message::Message;

/// Small enough to cross a slow link within a few heartbeats.
pub(crate) const PIECE_BYTES: usize = 128 << 10;
pub(crate) const COMPRESSION_LEVEL: i32 = 1;

#[derive(Debug, thiserror::Error)]
enum TransferError {
    #[error("`{0}` is no path inside the checkout")]
    Outside(RelPath),
    #[error("the files have broken off")]
    BrokenOff,
}

impl From<TransferError> for io::Error {
    fn from(error: TransferError) -> io::Error {
        io::Error::other(error)
    }
}

/// `send` says whether the link still takes anything.
pub(crate) fn send_files(
    content: &Content,
    meter: &Meter,
    send: impl Fn(&Message, &[u8]) -> bool,
) -> io::Result<()> {
    let mut compressor = Compressor::new(COMPRESSION_LEVEL)?;

    for source in content.sources() {
        // An editor's temporary file may be gone by now.
        let Some(mut reader) = files::if_present(open(source)).at("read", &source.file)? else {
            continue;
        };

        let mut message = Message::File {
            path: source.listed.path.clone(),
            kind: source.listed.kind,
            modified: if content.keeps_times {
                modified(source)
            } else {
                None
            },
        };
        loop {
            let piece = next_piece(&mut reader).at("read", &source.file)?;
            meter.advance(piece.len() as u64)?;
            if !send(&message, &compressor.compress(&piece)?) {
                return Ok(());
            }

            if piece.len() < PIECE_BYTES {
                break;
            }
            message = Message::MoreOfFile;
        }
    }

    send(&Message::FilesEnd, &[]);
    Ok(())
}

/// Only the last piece is shorter than `PIECE_BYTES`.
pub(crate) fn next_piece(reader: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut piece = Vec::with_capacity(PIECE_BYTES);
    reader.take(PIECE_BYTES as u64).read_to_end(&mut piece)?;
    Ok(piece)
}

fn open(source: &Source) -> io::Result<Box<dyn Read>> {
    if source.listed.kind == FileKind::Folder {
        return Ok(Box::new(io::empty()));
    }

    Ok(match source.file.read_link() {
        Ok(target) => Box::new(io::Cursor::new(files::slashed(&target))),
        Err(_) => Box::new(files::open_regular(&source.file)?),
    })
}

fn modified(source: &Source) -> Option<u64> {
    Stamp::of(&source.file).ok()?.mtime.try_into().ok()
}

/// The place of a path that the other host has named.
pub(crate) fn inside(folder: &Path, path: &RelPath) -> io::Result<PathBuf> {
    let relative = path.as_path();
    let is_plain = |part| matches!(part, Component::Normal(_));
    if path.is_root() || !relative.components().all(is_plain) {
        return Err(TransferError::Outside(path.clone()).into());
    }
    Ok(folder.join(relative))
}

/// Writes the files that arrive into a folder, and never through a link.
pub(crate) struct FileWriter<'a> {
    folder: &'a Path,
    real_folders: HashSet<PathBuf>,
    open: Option<OpenFile>,
    decompressor: Decompressor<'static>,
}

struct OpenFile {
    file: File,
    path: PathBuf,
    modified: Option<SystemTime>,
}

impl<'a> FileWriter<'a> {
    pub fn new(folder: &'a Path) -> FileWriter<'a> {
        FileWriter {
            folder,
            real_folders: HashSet::new(),
            open: None,
            decompressor: Decompressor::default(),
        }
    }

    /// Returns how many bytes the message has brought, or `None` after the last file.
    pub fn take(&mut self, message: Message, payload: &[u8]) -> io::Result<Option<u64>> {
        if let Message::FilesEnd = message {
            self.close_file()?;
            return Ok(None);
        }

        let piece = self.decompressor.decompress(payload, PIECE_BYTES)?;
        match message {
            Message::File {
                path,
                kind,
                modified,
            } => {
                self.close_file()?;
                self.create(inside(self.folder, &path)?, kind, modified, &piece)?;
            }
            Message::MoreOfFile => {}
            _ => return Err(TransferError::BrokenOff.into()),
        }

        if let Some(open) = &mut self.open {
            open.file.write_all(&piece).at("write", &open.path)?;
        }
        Ok(Some(piece.len() as u64))
    }

    fn create(
        &mut self,
        path: PathBuf,
        kind: FileKind,
        modified: Option<u64>,
        first_piece: &[u8],
    ) -> io::Result<()> {
        if kind == FileKind::Folder {
            return self.make_real_folder(&path);
        }

        self.make_real_folder(path.parent().unwrap_or(self.folder))?;
        files::remove(&path)?;
        if self.real_folders.contains(&path) {
            self.real_folders.clear();
        }

        if kind == FileKind::Link {
            let target = files::path_from_bytes(first_piece);
            match files::symlink(&target, &path) {
                // Few users there may make links. Such a file holds its target, as in git's checkouts.
                Err(_) if Os::HERE == Os::Windows => {}
                result => return result.at("create the link", &path),
            }
        }

        let file = File::create_new(&path).at("write", &path)?;
        if kind == FileKind::Executable {
            files::set_mode(&file, 0o755).at("write", &path)?;
        }

        let modified = modified.map(|since| SystemTime::UNIX_EPOCH + Duration::from_nanos(since));
        self.open = Some(OpenFile {
            file,
            path,
            modified,
        });
        Ok(())
    }

    fn close_file(&mut self) -> io::Result<()> {
        match self.open.take() {
            Some(OpenFile {
                file,
                path,
                modified: Some(time),
            }) => file.set_modified(time).at("write", &path),
            _ => Ok(()),
        }
    }

    /// A step may have put a link or a file in a folder's place.
    fn make_real_folder(&mut self, folder: &Path) -> io::Result<()> {
        if self.real_folders.contains(folder) {
            return Ok(());
        }
        if folder != self.folder
            && let Some(parent) = folder.parent()
        {
            self.make_real_folder(parent)?;
        }

        if !Stamp::of(folder).is_ok_and(|stamp| stamp.kind == Kind::Folder) {
            files::remove(folder)?;
            files::create_dir_all(folder)?;
        }
        self.real_folders.insert(folder.to_owned());
        Ok(())
    }
}

/// Half a file is of no use, and may be what has filled the disk.
impl Drop for FileWriter<'_> {
    fn drop(&mut self) {
        if let Some(OpenFile { file, path, .. }) = self.open.take() {
            drop(file);
            files::remove(&path).unwrap_or_else(|error| tracing::debug!("{error}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use gates_host::cancel::CancelToken;

    use super::*;

    #[test]
    fn files_of_each_size_arrive_in_place_of_whatever_was_there() {
        let from = tempfile::tempdir().unwrap();
        let to = tempfile::tempdir().unwrap();
        let sizes = [0, 1, PIECE_BYTES - 1, PIECE_BYTES, 2 * PIECE_BYTES + 1];
        for size in sizes {
            let file = from.path().join(format!("was a file/{size}"));
            files::write_atomic(&file, &vec![7; size]).unwrap();
        }
        files::write_atomic(&from.path().join("was a folder"), b"new").unwrap();
        files::write_atomic(&to.path().join("was a folder/old"), b"").unwrap();
        files::write_atomic(&to.path().join("was a file"), b"").unwrap();

        let cancel = CancelToken::default();
        let list = |folder: &Path| Content::of_folder(folder, None, &cancel).unwrap();
        let writer = RefCell::new(FileWriter::new(to.path()));
        let sent = send_files(
            &list(from.path()),
            &Meter::new(&cancel, |_| {}),
            |message, payload| {
                let copy = serde_json::from_slice(&serde_json::to_vec(message).unwrap()).unwrap();
                writer.borrow_mut().take(copy, payload).unwrap().is_some()
            },
        );

        sent.unwrap();
        assert_eq!(list(to.path()).listed().count(), sizes.len() + 2);
        assert!(list(to.path()).listed().eq(list(from.path()).listed()));
    }

    #[test]
    fn no_path_leads_out_of_the_folder() {
        for path in ["", "..", "a/../../b", "/etc/passwd"] {
            assert!(inside("top".as_ref(), &path.into()).is_err(), "{path}");
        }
    }
}
