//! A run's private folder, `tmp`, and the unfinished files that it has elsewhere.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use tracing::debug;

use crate::cancel::CancelToken;
use crate::files::{self, At, AtomicFile};
use crate::stamp::Stamp;
use crate::{Os, lock, sys, walk};

/// Lists the folders that may hold an unfinished file, with a NUL after each.
const FOLDER_LIST: &str = "xtask-unfinished";
/// So much is copied between two looks at the token.
const COPY_BYTES: u64 = 16 << 20;

/// A run's private folder. Files among the user's are written through it, so that a killed run
/// leaves nothing half written there.
pub struct Scratch {
    dir: PathBuf,
    /// The folders that are in the `FOLDER_LIST` already.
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
            .join(format!("xtask-{:016x}{ending}", crate::random()))
    }

    /// What the names of this run's unfinished files start with.
    fn prefix(&self) -> String {
        let run = self.dir.file_name().unwrap_or_default();
        format!("{}{}-", files::UNFINISHED, run.display())
    }

    /// A file among the user's that appears whole or not at all. What a kill leaves of the file is
    /// removed with `tmp`.
    pub fn create_file(&self, path: &Path) -> io::Result<AtomicFile> {
        let folder = files::folder_of(path);
        if lock(&self.listed).insert(folder.to_owned()) {
            files::create_dir_all(folder)?;

            // A full state folder must not fail the step.
            if let Err(error) = self.add_to_list(folder) {
                debug!("a kill could leave a file in {}: {error}", folder.display());
            }
        }

        AtomicFile::prepared_in(folder, &self.prefix(), path)
    }

    fn add_to_list(&self, folder: &Path) -> io::Result<()> {
        let entry = [folder.as_os_str().as_encoded_bytes(), b"\0"].concat();
        let mut list = File::options()
            .append(true)
            .create(true)
            .open(self.dir.join(FOLDER_LIST))?;
        list.write_all(&entry)
    }

    /// As `create_file`, with all the content at once.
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

        copy_into(out.file(), &source, &meta, keep_time, cancel)
            .at(&format!("copy {} to", files::slashed(from)), to)?;
        out.commit()
    }

    /// Makes `to` a link, in place of any file or link that is there.
    pub fn create_link(&self, target: &Path, to: &Path) -> io::Result<()> {
        let new = to.with_file_name(format!("{}{:016x}", self.prefix(), crate::random()));
        files::symlink(target, &new).at("create the link", to)?;

        let placed = rename_link(&new, to);
        if placed.is_err() {
            files::remove_if_possible(&new);
        }
        placed.at("create the link", to)
    }

    /// Moves a file or a link, so that it appears whole at `to` even on another file system.
    pub fn move_file(&self, from: &Path, to: &Path, cancel: &CancelToken) -> io::Result<()> {
        let mut moved = files::rename(from, to);
        if let Err(error) = &moved
            && error.kind() == io::ErrorKind::NotFound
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

    /// Replaces a user's file if it still has the stamp that it had when it was read, and says
    /// whether it did. The new content is on disk before the old is let go, and the file keeps its
    /// owner, permissions and hard links.
    pub fn replace_if_unchanged(
        &self,
        path: &Path,
        read: &Stamp,
        mut content: impl Read,
    ) -> io::Result<bool> {
        // Editors and builds watch the user's folder, so the new file is prepared there only if it
        // must be.
        let out = if sys::files::can_move_unchanged(&self.dir, files::folder_of(path)) {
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
        if let Some(list) = files::read_if_readable(&self.dir.join(FOLDER_LIST)) {
            for folder in list
                .split(|&byte| byte == 0)
                .filter(|folder| !folder.is_empty())
            {
                self.remove_unfinished_in(&files::path_from_bytes(folder))?;
            }
        }

        files::remove(&self.dir)
    }

    fn remove_unfinished_in(&self, folder: &Path) -> io::Result<()> {
        let prefix = self.prefix();

        // A later step may have removed the folder.
        let mut walk = walk::Sorted::new();
        walk.enter_if_readable(folder, ());
        while let Some((entry, ())) = walk.next() {
            if entry.name.as_encoded_bytes().starts_with(prefix.as_bytes()) {
                files::remove(&entry.path())?;
            }
        }
        Ok(())
    }
}

fn copy_into(
    mut out: &File,
    source: &File,
    meta: &fs::Metadata,
    keep_time: bool,
    cancel: &CancelToken,
) -> io::Result<()> {
    out.set_permissions(meta.permissions())?;
    while io::copy(&mut source.take(COPY_BYTES), &mut out)? == COPY_BYTES {
        cancel.check()?;
    }

    if keep_time {
        out.set_modified(meta.modified()?)?;
    }
    Ok(())
}

fn rename_link(from: &Path, to: &Path) -> io::Result<()> {
    // Windows cannot rename onto a link to a folder.
    if Os::HERE == Os::Windows && to.is_symlink() && !to.is_file() {
        files::remove(to)?;
    }
    files::rename(from, to)
}

/// Writes into the file that is there. It is cut to length last, so that it is never empty.
fn overwrite(path: &Path, mut content: &File) -> io::Result<()> {
    let mut file = files::retry_while_in_use(|| File::options().write(true).open(path))?;
    content.rewind()?;
    let length = io::copy(&mut content, &mut file)?;
    file.set_len(length)
}
