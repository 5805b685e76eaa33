//! Copying files and folders, for `cp`, `mv` and the `copy` action.

use std::fs::{self, Metadata, Permissions};
use std::io;
use std::path::{Path, PathBuf};

use gates_host::files::{self, At};
use gates_host::threads;

use super::error::CopyError;
use crate::step::Context;

/// Ends a copy whose links lead in a circle.
const MAX_DEPTH: usize = 200;
const MOST_IN_A_BATCH: usize = 64;

/// What a copy does with symbolic links.
#[derive(Clone, Copy, PartialEq)]
pub enum Links {
    /// Copy the link itself.
    Keep,
    /// Copy what the link leads to.
    Follow,
    /// Follow the link that is named, and keep those inside folders.
    FollowNamed,
}

/// Copies files and folders for a step.
pub struct Copier<'a> {
    pub context: &'a Context<'a>,
    pub links: Links,
    /// Files keep their times, and folders their modes.
    pub keep_times: bool,
}

/// What is left to do once the folders are made.
#[derive(Default)]
struct Found {
    files: Vec<FileToCopy>,
    /// The mode to give each folder. A folder comes after those inside it.
    modes: Vec<(PathBuf, Permissions)>,
}

struct FileToCopy {
    from: PathBuf,
    to: PathBuf,
    is_link: bool,
}

impl Copier<'_> {
    /// Makes `to` a copy of `from`. A folder is merged into the one that is there.
    pub fn copy(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::symlink_metadata(from).at("copy", self.context.shown(from).as_ref())?;

        if self.is_onto_or_into_itself(from, to)? {
            let from = self.context.shown(from);
            let to = self.context.shown(to);
            return Err(CopyError::IntoItself { from, to }.into());
        }

        let mut found = Found::default();
        self.find(from, to, 0, &mut found)?;

        // Threads that write into one folder would wait for each other.
        let batches = found
            .files
            .chunk_by(|one, next| one.to.parent() == next.to.parent());
        let batches = Vec::from_iter(batches.flat_map(|batch| batch.chunks(MOST_IN_A_BATCH)));
        threads::try_each_on(threads::cores(), &batches, |batch| {
            batch.iter().try_for_each(|file| self.copy_file(file))
        })?;

        // This comes last, since a mode may forbid writing.
        for (folder, permissions) in found.modes {
            fs::set_permissions(&folder, permissions).at("set the mode of", &folder)?;
        }
        Ok(())
    }

    fn is_onto_or_into_itself(&self, from: &Path, to: &Path) -> io::Result<bool> {
        let source = if self.links == Links::Keep && from.is_symlink() {
            files::locate(from)?
        } else {
            files::canonical(from)?
        };

        // The target need not exist yet.
        let target = files::canonical(to).or_else(|_| files::locate(to))?;

        // A link to the source file is replaced, and not written through.
        let is_inside_source = target.starts_with(&source) && (source.is_dir() || !to.is_symlink());
        Ok(is_inside_source || files::locate(to)? == files::locate(from)?)
    }

    /// Makes the folders, and lists the rest.
    fn find(&self, from: &Path, to: &Path, depth: usize, found: &mut Found) -> io::Result<()> {
        self.context.cancel().check()?;

        let meta = self.metadata(from, depth).at("read", from)?;
        if depth > MAX_DEPTH {
            return Err(CopyError::TooDeep(self.context.shown(from)).into());
        }
        if meta.is_dir() {
            return self.find_in_folder(from, to, &meta, depth, found);
        }

        if !meta.is_file() && !meta.is_symlink() {
            return Err(CopyError::SpecialFile(self.context.shown(from)).into());
        }

        found.files.push(FileToCopy {
            from: from.to_owned(),
            to: to.to_owned(),
            is_link: meta.is_symlink(),
        });
        Ok(())
    }

    fn copy_file(&self, file: &FileToCopy) -> io::Result<()> {
        let FileToCopy { from, to, is_link } = file;
        self.context.cancel().check()?;
        self.check_replaceable(from, to)?;

        // The copy takes the target's place only when it is whole. So a failure loses nothing, no
        // link is written through, and a read-only or running file can be replaced.
        let scratch = self.context.scratch;
        if *is_link {
            scratch.create_link(&fs::read_link(from).at("read", from)?, to)
        } else {
            scratch.copy_file(from, to, self.keep_times, self.context.cancel())
        }
    }

    fn metadata(&self, path: &Path, depth: usize) -> io::Result<Metadata> {
        match self.links {
            Links::Follow => fs::metadata(path),
            Links::FollowNamed if depth == 0 => fs::metadata(path),
            Links::FollowNamed | Links::Keep => fs::symlink_metadata(path),
        }
    }

    fn find_in_folder(
        &self,
        from: &Path,
        to: &Path,
        meta: &Metadata,
        depth: usize,
        found: &mut Found,
    ) -> io::Result<()> {
        files::create_dir_all(to)?;
        for entry in files::list(from)? {
            self.find(&entry.path(), &to.join(entry.file_name()), depth + 1, found)?;
        }

        if self.keep_times {
            found.modes.push((to.to_owned(), meta.permissions()));
        }
        Ok(())
    }

    /// Refuses to replace anything but a link, or a file other than the source.
    fn check_replaceable(&self, from: &Path, to: &Path) -> Result<(), CopyError> {
        // If the target cannot be looked at, writing it will report why.
        let Ok(old) = fs::symlink_metadata(to) else {
            return Ok(());
        };

        if old.is_symlink() {
            return Ok(());
        }
        if !old.is_file() {
            return Err(CopyError::InTheWay(self.context.shown(to)));
        }
        if may_be_same_file(from, to) {
            return Err(CopyError::LinkToItself(self.context.shown(to)));
        }
        Ok(())
    }
}

/// Two paths of which neither can be resolved cannot be told apart, so they count as the same.
fn may_be_same_file(one: &Path, other: &Path) -> bool {
    files::canonical(one).ok() == files::canonical(other).ok()
}
