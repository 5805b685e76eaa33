//! Copying files and folders, for `cp`, `mv` and the `copy` action.

use std::fs;
use std::io;
use std::path::Path;

use crate::step::Context;
use gates_host::files::{self, At};

const MAX_DEPTH: usize = 200;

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
        let source = if self.links == Links::Keep && from.is_symlink() {
            files::locate(from)?
        } else {
            files::canonical(from)?
        };

        let target = files::canonical(to).or_else(|_| files::locate(to))?;
        let is_inside_source = target.starts_with(&source) && (source.is_dir() || !to.is_symlink());
        if is_inside_source || files::locate(to)? == files::locate(from)? {
            return Err(io::Error::other(format!(
                "cannot copy {} onto or into itself ({})",
                shown(from),
                shown(to)
            )));
        }
        self.entry(from, to, 0)
    }

    fn entry(&self, from: &Path, to: &Path, depth: usize) -> io::Result<()> {
        self.context.cancel().check()?;
        let refuse = |path: &Path, reason: &str| {
            Err(io::Error::other(format!(
                "{} {reason}",
                self.context.shown(path)
            )))
        };

        let follow =
            self.links == Links::Follow || (self.links == Links::FollowNamed && depth == 0);
        let meta = if follow {
            fs::metadata(from)
        } else {
            fs::symlink_metadata(from)
        }
        .at("read", from)?;
        if depth > MAX_DEPTH {
            return refuse(from, "is nested too deep; do its links form a loop?");
        }

        if meta.is_dir() {
            files::create_dir_all(to)?;
            for entry in files::list(from)? {
                self.entry(&entry.path(), &to.join(entry.file_name()), depth + 1)?;
            }
            if self.keep_times {
                fs::set_permissions(to, meta.permissions()).at("set the mode of", to)?;
            }
            return Ok(());
        }

        if !meta.is_file() && !meta.is_symlink() {
            return refuse(from, "is not a regular file");
        }

        match fs::symlink_metadata(to) {
            Ok(old)
                if old.is_file() && files::canonical(from).ok() == files::canonical(to).ok() =>
            {
                return refuse(to, "would be replaced by a link to itself");
            }
            Ok(old) if !old.is_file() && !old.is_symlink() => {
                return refuse(to, "is in the way, and is not a file");
            }
            _ => {}
        }

        // The copy takes the target's place only when it is whole. So a failure loses nothing, no link is
        // written through, and a read-only or running file can be replaced.
        if meta.is_symlink() {
            self.context
                .scratch
                .create_link(&fs::read_link(from).at("read", from)?, to)
        } else {
            self.context
                .scratch
                .copy_file(from, to, self.keep_times, self.context.cancel())
        }
    }
}
