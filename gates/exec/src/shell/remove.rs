//! `rm` and `mv` on the host. `protection` says what they refuse to touch.

use std::ffi::OsStr;
use std::path::Path;
use std::{fs, io};

use gates_host::files::{self, At};
use tracing::debug;

use super::args::BuiltinArgs;
use super::error::{BuiltinError, Refusal};
use super::protection::without_trailing_slash;
use super::{Copier, Links, Shell, Streams};

impl Shell<'_> {
    pub(super) fn rm(&self, args: &BuiltinArgs, streams: &Streams) -> Result<(), BuiltinError> {
        // Every path is checked before any is removed.
        let mut paths = Vec::new();
        for name in &args.operands {
            paths.push(self.check_removable("rm", &self.dir().join(name))?);
        }

        if let Some(name) = args.operands.iter().find(|name| ends_in_dots(name)) {
            return Err(Refusal::EndsInDots(name.clone()).into());
        }
        if paths.is_empty() && !args.has_flag("f") {
            return Err(BuiltinError::NoFile);
        }

        // Go on after a failure, and report the first.
        let mut result = Ok(());
        for path in &paths {
            let removed = self.remove_one(path, args, streams);
            if result.is_ok() {
                result = removed;
            }
        }
        result
    }

    fn remove_one(
        &self,
        path: &Path,
        args: &BuiltinArgs,
        streams: &Streams,
    ) -> Result<(), BuiltinError> {
        self.context.cancel().check().map_err(io::Error::from)?;

        let shown = self.context.shown(path);
        let meta = match fs::symlink_metadata(path) {
            Err(error) if files::is_missing(&error) && args.has_flag("f") => return Ok(()),
            other => other.at("remove", shown.as_ref())?,
        };
        if meta.is_dir() && !args.has_flag("rR") {
            return Err(BuiltinError::NotRecursive(shown));
        }

        files::remove_unless_stopped(path, self.context.cancel())?;
        args.print_if_verbose(streams, || format!("removed {shown}"))?;
        Ok(())
    }

    pub(super) fn mv(&self, args: &BuiltinArgs, streams: &Streams) -> Result<(), BuiltinError> {
        // Every path is checked before any is moved.
        let mut moves = Vec::new();
        for (from, to) in self.destinations(args)? {
            let from = self.check_removable("mv", &from)?;
            let target = self.check_removable("mv", &to)?;

            if from.is_symlink() && files::canonical(&from).is_ok_and(|real| real == target) {
                return Err(BuiltinError::LinkOntoTarget {
                    link: self.context.shown(&from),
                    target: self.context.shown(&to),
                });
            }

            // The new name stays as written: on Windows it may differ from the old by case alone.
            moves.push((from, without_trailing_slash(&to)));
        }

        for (from, to) in &moves {
            self.move_one(from, to)?;
            args.print_if_verbose(streams, || self.arrow_line(from, to))?;
        }
        Ok(())
    }

    fn move_one(&self, from: &Path, to: &Path) -> io::Result<()> {
        match files::rename(from, to) {
            Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
                debug!(
                    "mv copies {} and then removes it: its destination is on another device",
                    self.context.shown(from)
                );

                let copier = Copier {
                    context: self.context,
                    links: Links::Keep,
                    keep_times: true,
                };
                copier.copy(from, to)?;
                files::remove_unless_stopped(from, self.context.cancel())
            }
            renamed => {
                let action = format!("move {} to", self.context.shown(from));
                renamed.at(&action, self.context.shown(to).as_ref())
            }
        }
    }
}

fn ends_in_dots(name: &OsStr) -> bool {
    let text = files::slashed(name.as_ref());
    let last = text.trim_end_matches('/').rsplit('/').next();
    matches!(last, Some("." | ".."))
}
