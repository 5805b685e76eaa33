//! A run's private folder, `tmp`, and the unfinished files that it has elsewhere.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::cancel::CancelToken;
use super::files::{self, At, AtomicFile};
use super::stamp::Stamp;
use super::{Os, lock, sys};

/// Lists the folders that may hold an unfinished file, with a NUL after each.
const FOLDER_LIST: &str = "xtask-unfinished";
/// Between two looks at the token.
const COPY_BYTES: u64 = 16 << 20;

pub struct Scratch {
    dir: PathBuf,
    listed: Mutex<HashSet<PathBuf>>,
}

impl Scratch {
    /// Does not create the folder.
    pub fn at(dir: PathBuf) -> Scratch {
        Scratch {
            dir,
            listed: Mutex::default(),
        }
    }

    pub fn path(&self) -> &Path {
        &self.dir
    }

    /// A path in the folder that nothing has yet.
    pub fn unused_path(&self, ending: &str) -> PathBuf {
        self.dir
            .join(format!("xtask-{:016x}{ending}", super::random()))
    }

    fn prefix(&self) -> String {
        format!(
            "{}{}-",
            files::UNFINISHED,
            self.dir.file_name().unwrap_or_default().display()
        )
    }

    /// A file among the user's that appears whole or not at all. What a kill leaves of it is removed with `tmp`.
    pub fn create_file(&self, path: &Path) -> io::Result<AtomicFile> {
        let folder = path.parent().unwrap_or(Path::new("."));
        if lock(&self.listed).insert(folder.to_owned()) {
            files::create_dir_all(folder)?;
            let list = self.dir.join(FOLDER_LIST);
            let entry = [folder.as_os_str().as_encoded_bytes(), b"\0"].concat();

            // A full state folder must not fail the step, so the list may lack the entry then.
            let _ = File::options()
                .append(true)
                .create(true)
                .open(list)
                .and_then(|mut file| file.write_all(&entry));
        }

        AtomicFile::prepared_in(folder, &self.prefix(), path)
    }

    pub fn write_file(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        files::create_parent(path)?;
        let out = self.create_file(path)?;
        out.file().write_all(bytes).at("write", path)?;
        out.commit()
    }

    /// Copies a file's content and permissions. `to` is replaced only once the copy is whole.
    pub fn copy_file(
        &self,
        from: &Path,
        to: &Path,
        keep_time: bool,
        cancel: &CancelToken,
    ) -> io::Result<()> {
        let source = File::open(from).at("read", from)?;
        let meta = source.metadata().at("read", from)?;
        let out = self.create_file(to)?;
        let copy = || {
            out.file().set_permissions(meta.permissions())?;
            while io::copy(&mut (&source).take(COPY_BYTES), &mut out.file())? == COPY_BYTES {
                cancel.check()?;
            }

            if keep_time {
                out.file().set_modified(meta.modified()?)
            } else {
                Ok(())
            }
        };

        copy().at(&format!("copy {} to", files::slashed(from)), to)?;
        out.commit()
    }

    /// Makes `to` a link, in place of any file or link that is there.
    pub fn create_link(&self, target: &Path, to: &Path) -> io::Result<()> {
        let new = to.with_file_name(format!("{}{:016x}", self.prefix(), super::random()));
        files::symlink(target, &new).at("create the link", to)?;

        // Windows cannot rename onto a link to a folder.
        let is_in_the_way = Os::HERE == Os::Windows && to.is_symlink() && !to.is_file();
        let cleared = if is_in_the_way {
            files::remove(to)
        } else {
            Ok(())
        };

        let placed = cleared.and_then(|()| files::rename(&new, to));
        placed
            .at("create the link", to)
            .inspect_err(|_| drop(files::remove(&new)))
    }

    /// Moves a file or a link, so that it appears whole at `to` even on another file system.
    pub fn move_file(&self, from: &Path, to: &Path, cancel: &CancelToken) -> io::Result<()> {
        let mut moved = files::rename(from, to);
        if moved
            .as_ref()
            .is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
        {
            moved = files::create_parent(to).and_then(|()| files::rename(from, to));
        }

        match moved {
            Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
                if from.is_symlink() {
                    self.create_link(&from.read_link().at("read", from)?, to)?;
                } else {
                    self.copy_file(from, to, true, cancel)?;
                }
                files::remove(from)
            }
            other => other.at("write", to),
        }
    }

    /// Replaces a user's file if it still has the stamp that it had when it was read, and says whether it did.
    /// The new content is on disk before the old is let go, and keeps the old one's owner, permissions and hard links.
    pub fn replace_if_unchanged(
        &self,
        path: &Path,
        read: &Stamp,
        mut content: impl Read,
    ) -> io::Result<bool> {
        // Editors and builds watch the user's folder, so the new file is prepared there only if it must be.
        let out =
            if sys::files::can_move_unchanged(&self.dir, path.parent().unwrap_or(Path::new("."))) {
                AtomicFile::prepared_in(&self.dir, files::UNFINISHED, path)?
            } else {
                self.create_file(path)?
            };

        io::copy(&mut content, &mut out.file())
            .and_then(|_| out.file().sync_data())
            .at("write", path)?;
        let Ok(old) = fs::symlink_metadata(path) else {
            return Ok(false);
        };
        if Stamp::of(path).ok() != Some(*read) {
            return Ok(false);
        }

        if sys::files::take_owner(out.file(), path) {
            out.file()
                .set_permissions(old.permissions())
                .at("write", path)?;
            out.commit()?;
        } else {
            overwrite(path, out.file()).at("write", path)?;
        }
        Ok(true)
    }

    /// Removes the folder, and the unfinished files that it lists.
    pub fn remove(&self) -> io::Result<()> {
        let listed = fs::read(self.dir.join(FOLDER_LIST)).unwrap_or_default();
        let prefix = self.prefix();
        for folder in listed
            .split(|&byte| byte == 0)
            .filter(|folder| !folder.is_empty())
        {
            for entry in fs::read_dir(files::path_from_bytes(folder))
                .into_iter()
                .flatten()
                .flatten()
            {
                if entry
                    .file_name()
                    .as_encoded_bytes()
                    .starts_with(prefix.as_bytes())
                {
                    files::remove(&entry.path())?;
                }
            }
        }

        files::remove(&self.dir)
    }
}

/// The file is cut last, so that it is never empty.
fn overwrite(path: &Path, mut content: &File) -> io::Result<()> {
    let mut file = files::retry_while_in_use(|| File::options().write(true).open(path))?;
    content.rewind()?;
    let length = io::copy(&mut content, &mut file)?;
    file.set_len(length)
}
