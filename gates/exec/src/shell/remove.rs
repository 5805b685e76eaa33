//! `rm` and `mv`, and what they refuse to touch.
//!
//! The outer result of each is a refusal, which fails the step; the inner one is an ordinary failure.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::args::BuiltinArgs;
use super::{Copier, Links, Shell, ShellError, Streams};
use crate::step::Failure;
use gates_config::eval::Argument;
use gates_config::syntax::builtin::Builtin;
use gates_host::files::{self, At};

fn is_git(name: &std::ffi::OsStr) -> bool {
    name.eq_ignore_ascii_case(".git")
}

fn ends_in_dots(path: &Path) -> bool {
    matches!(
        files::slashed(path)
            .trim_end_matches('/')
            .rsplit('/')
            .next(),
        Some("." | "..")
    )
}

impl Shell<'_> {
    pub(super) fn refuse_empty_values(
        &self,
        name: &str,
        arguments: &[Argument],
    ) -> Result<(), ShellError> {
        for argument in arguments {
            let text = argument.text();
            let is_flag = argument.written && text.starts_with('-');
            let refusal = if let Some(value) = &argument.empty_value {
                format!("`{text}`: {value} came out empty")
            } else if text.is_empty() {
                "an empty word".to_owned()
            } else if let Some(value) = &self.scope.environment.empty_in_dir
                && !is_flag
                && !Path::new(&text).has_root()
            {
                format!(
                    "`{text}`: {value} came out empty in the name of the folder that it runs in"
                )
            } else if self.is_all_of_home(argument)
                || (self.is_in_loop_over_home && self.is_entry_of_home(argument))
            {
                format!("`{text}`: it is all of the home folder")
            } else {
                continue;
            };

            return Err(Failure::Error(format!("{name} refuses {refusal}")).into());
        }
        Ok(())
    }

    fn is_entry_of_home(&self, argument: &Argument) -> bool {
        let path = files::normalize(&self.dir().join(argument.text()));
        !argument.written
            && self
                .context
                .env
                .home()
                .is_some_and(|home| path.parent() == Some(&files::normalize(&home)))
    }

    pub(super) fn is_all_of_home(&self, argument: &Argument) -> bool {
        let text = argument.text();
        let (Some(folder), Some(home)) = (text.strip_suffix("/*"), self.context.env.home()) else {
            return false;
        };

        argument.pattern.is_wild()
            && files::normalize(&home) == files::normalize(&self.dir().join(folder))
    }

    /// Refuses a protected path. Returns the real path, without a trailing slash, which would follow a link.
    fn check_removable(&self, name: &str, path: &Path) -> Result<PathBuf, ShellError> {
        let bare: PathBuf = path.components().collect();

        // Compare canonical paths, since Windows has several names for one file.
        let real = if bare.is_symlink() {
            files::locate(&bare)
        } else {
            files::canonical(&bare).or_else(|_| files::locate(&bare))
        };

        let real = real.unwrap_or(bare);
        let holds = |inner: &Path| {
            inner.starts_with(&real)
                || files::canonical(inner).is_ok_and(|inner| inner.starts_with(&real))
        };

        let root = self.context.root();
        let in_own_git = real.ancestors().any(|above| {
            above.file_name().is_some_and(is_git)
                && above.parent().is_some_and(|top| root.starts_with(top))
        });
        let homes = [self.context.env.home(), std::env::home_dir()];
        let what = if real == root {
            "the project's root"
        } else if holds(root) || real.parent().is_none() {
            "a folder above the project's root"
        } else if homes.iter().flatten().any(|home| holds(home)) {
            "the home folder, or holds it"
        } else if in_own_git || real.file_name().is_some_and(is_git) {
            "git's own data"
        } else {
            return Ok(real);
        };

        Err(Failure::Error(format!(
            "{name} refuses {}: it is {what}",
            files::slashed(&real)
        ))
        .into())
    }

    /// The root has the same path in a container, so the protected paths can be checked on the host.
    pub(super) fn check_removal_in_container(
        &self,
        builtin: Builtin,
        name: &str,
        arguments: &[Argument],
    ) -> Result<(), ShellError> {
        if !matches!(builtin, Builtin::Rm | Builtin::Mv) {
            return Ok(());
        }

        self.refuse_empty_values(name, arguments)?;
        let mut sources = self.builtin_args(builtin, name, arguments)?.operands;
        if builtin == Builtin::Mv {
            sources.pop();
        }
        for source in sources {
            self.check_removable(name, &self.dir().join(source))?;
        }
        Ok(())
    }

    pub(super) fn rm(
        &self,
        args: &BuiltinArgs,
        io: &Streams,
    ) -> Result<io::Result<()>, ShellError> {
        // All are checked before any is removed.
        let mut paths = Vec::new();
        for name in &args.operands {
            paths.push(self.check_removable("rm", &self.dir().join(name))?);
        }

        if let Some(name) = args
            .operands
            .iter()
            .find(|name| ends_in_dots(name.as_ref()))
        {
            let message = format!(
                "rm refuses `{}`: name the folder itself, not `.` or `..`",
                name.display()
            );
            return Err(Failure::Error(message).into());
        }

        if paths.is_empty() && !args.has("f") {
            return Ok(Err(io::Error::other("no file is named")));
        }

        // Go on after a failure, and report the first.
        let mut result = Ok(());
        for path in &paths {
            let removed = self.remove_one(path, args, io);
            if result.is_ok() {
                result = removed;
            }
        }
        Ok(result)
    }

    fn remove_one(&self, path: &Path, args: &BuiltinArgs, io: &Streams) -> io::Result<()> {
        self.context.cancel().check()?;
        let shown = self.context.shown(path);
        let meta = match fs::symlink_metadata(path) {
            Err(error) if files::is_missing(&error) && args.has("f") => return Ok(()),
            other => other.at("remove", shown.as_ref())?,
        };

        if meta.is_dir() && !args.has("rR") {
            return Err(io::Error::other(format!("{shown} is a folder; add -r")));
        }

        files::remove_unless_stopped(path, self.context.cancel())?;
        args.print_if_verbose(io, || format!("removed {shown}"))
    }

    pub(super) fn mv(
        &self,
        args: &BuiltinArgs,
        io: &Streams,
    ) -> Result<io::Result<()>, ShellError> {
        let pairs = match self.destinations(args) {
            Ok(pairs) => pairs,
            Err(error) => return Ok(Err(error)),
        };

        let mut moves = Vec::new();
        for (from, to) in pairs {
            let from = self.check_removable("mv", &from)?;
            let target = self.check_removable("mv", &to)?;
            if from.is_symlink() && files::canonical(&from).is_ok_and(|real| real == target) {
                return Ok(Err(io::Error::other(format!(
                    "{} is a link to {}, which it would replace",
                    self.context.shown(&from),
                    self.context.shown(&to)
                ))));
            }

            // As written, since on Windows it may differ from the source by case alone.
            moves.push((from, to.components().collect::<PathBuf>()));
        }

        Ok(self.move_all(&moves, args, io))
    }

    fn move_all(
        &self,
        moves: &[(PathBuf, PathBuf)],
        args: &BuiltinArgs,
        io: &Streams,
    ) -> io::Result<()> {
        for (from, to) in moves {
            match files::rename(from, to) {
                Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
                    Copier {
                        context: self.context,
                        links: Links::Keep,
                        keep_times: true,
                    }
                    .copy(from, to)?;
                    files::remove_unless_stopped(from, self.context.cancel())?;
                }
                other => other.at(
                    &format!("move {} to", self.context.shown(from)),
                    self.context.shown(to).as_ref(),
                )?,
            }
            args.print_if_verbose(io, || {
                format!("{} -> {}", self.context.shown(from), self.context.shown(to))
            })?;
        }
        Ok(())
    }
}
