//! Copying files and folders, for `cp`, `mv` and the `copy` action.

use std::fs;
use std::io;
use std::path::Path;

use crate::host::files::{self, At};
use crate::step::Context;

const MOST_DEPTH: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub enum Links {
    Keep,
    Follow,
    /// Follow the one that is named, and keep those inside folders.
    FollowNamed,
}

pub struct Copier<'a> {
    pub context: &'a Context<'a>,
    pub links: Links,
    pub keep_times: bool,
}

impl Copier<'_> {
    /// Makes `to` a copy of `from`. A folder is merged into the one that is there.
    pub fn copy(&self, from: &Path, to: &Path) -> io::Result<()> {
        let shown = |path| self.context.shown(path);
        fs::symlink_metadata(from).at("copy", shown(from).as_ref())?;
        let source =
            if self.links == Links::Keep && from.is_symlink() { files::locate(from)? } else { files::canonical(from)? };
        let target = files::canonical(to).or_else(|_| files::locate(to))?;
        if target.starts_with(&source) && (source.is_dir() || !to.is_symlink())
            || files::locate(to)? == files::locate(from)?
        {
            return Err(io::Error::other(format!("cannot copy {} onto or into itself ({})", shown(from), shown(to))));
        }
        self.entry(from, to, 0)
    }

    fn entry(&self, from: &Path, to: &Path, depth: usize) -> io::Result<()> {
        self.context.leash.check_io()?;
        let refuse =
            |path: &Path, reason: &str| Err(io::Error::other(format!("{} {reason}", self.context.shown(path))));
        let follow = self.links == Links::Follow || (self.links == Links::FollowNamed && depth == 0);
        let meta = if follow { fs::metadata(from) } else { fs::symlink_metadata(from) }.at("read", from)?;
        if depth > MOST_DEPTH {
            return refuse(from, "is nested too deep; do its links form a loop?");
        }
        if meta.is_dir() {
            files::create_dir_all(to)?;
            files::list(from)?
                .iter()
                .try_for_each(|entry| self.entry(&entry.path(), &to.join(entry.file_name()), depth + 1))?;
            return if self.keep_times {
                fs::set_permissions(to, meta.permissions()).at("set the mode of", to)
            } else {
                Ok(())
            };
        }
        if !meta.is_file() && !meta.is_symlink() {
            return refuse(from, "is not a regular file");
        }
        // Removed first: writing would go through a link, and fail on a read-only or running file.
        match fs::symlink_metadata(to) {
            Ok(old) if old.is_file() && files::canonical(from).ok() == files::canonical(to).ok() => {
                return refuse(to, "would be replaced by a link to itself");
            }
            Ok(old) if old.is_file() || old.is_symlink() => files::remove(to)?,
            Ok(_) => return refuse(to, "is in the way, and is not a file"),
            Err(_) => {}
        }
        if meta.is_symlink() {
            return fs::read_link(from).and_then(|target| files::symlink(&target, to)).at("create the link", to);
        }
        fs::copy(from, to).at(&format!("copy {} to", self.context.shown(from)), to)?;
        // Windows keeps the time by itself, so both cases need saying.
        let time = if self.keep_times { meta.modified()? } else { std::time::SystemTime::now() };
        let _ = files::set_modified(to, time);
        Ok(())
    }
}
