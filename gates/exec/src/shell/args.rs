//! The arguments of a built-in command.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::{Shell, ShellError, Streams};
use crate::step::Failure;
use gates_config::eval::Argument;
use gates_config::syntax::builtin::{ArgumentKind, Builtin};
use gates_host::{files, letter_case};

/// A built-in's words, sorted into flags and globbed operands.
pub(super) struct BuiltinArgs {
    flags: String,
    pub operands: Vec<OsString>,
}

impl BuiltinArgs {
    pub fn has(&self, any_of: &str) -> bool {
        self.flags.contains(|flag| any_of.contains(flag))
    }

    pub fn paths(&self) -> io::Result<impl Iterator<Item = &Path>> {
        match self.operands.as_slice() {
            [] => Err(io::Error::other("no file is named")),
            names if names.iter().any(|name| name.is_empty()) => {
                Err(io::Error::other("a file's name is empty"))
            }
            names => Ok(names.iter().map(Path::new)),
        }
    }

    /// With `-v`, says what was done.
    pub fn print_if_verbose(&self, io: &Streams, line: impl FnOnce() -> String) -> io::Result<()> {
        if self.has("v") {
            (&io.stdout).write_all(format!("{}\n", line()).as_bytes())
        } else {
            Ok(())
        }
    }
}

impl Shell<'_> {
    pub(super) fn builtin_args(
        &self,
        builtin: Builtin,
        name: &str,
        arguments: &[Argument],
    ) -> Result<BuiltinArgs, ShellError> {
        let mut args = BuiltinArgs {
            flags: String::new(),
            operands: Vec::new(),
        };
        let mut flags_ended = false;
        for argument in arguments {
            let may_be_flag = argument.written && !flags_ended;
            let kind = if may_be_flag {
                builtin.classify(&argument.text())
            } else {
                ArgumentKind::Operand
            };

            match kind {
                ArgumentKind::Flags(letters) => args.flags += &letters,
                ArgumentKind::EndOfFlags => flags_ended = true,
                ArgumentKind::Operand => args.operands.extend(self.glob(argument)?),
                ArgumentKind::Unknown => {
                    return Err(Failure::Error(format!(
                        "the built-in {name} has no flag `{}`",
                        argument.text()
                    ))
                    .into());
                }
            }
        }
        Ok(args)
    }

    /// For `cp` and `mv`: each source, with the path that it is to have.
    pub(super) fn destinations(&self, args: &BuiltinArgs) -> io::Result<Vec<(PathBuf, PathBuf)>> {
        let names: Vec<&Path> = args.paths()?.collect();
        let Some((last, sources @ [_, ..])) = names.split_last() else {
            return Err(io::Error::other("name a source and a destination"));
        };
        let ends_with = |path: &Path, end: &str| files::slashed(path).ends_with(end);
        let target = self.dir().join(last);

        // On Windows, `mv a A` finds the source again.
        let into_folder = target.is_dir() && self.check_case(last).is_ok();
        if !into_folder
            && (sources.len() > 1
                || (ends_with(last, "/") && !self.dir().join(sources[0]).is_dir()))
        {
            return Err(io::Error::other(format!(
                "{} is not a folder",
                last.display()
            )));
        }

        let mut pairs = Vec::new();
        for source in sources {
            // `folder/.` means the folder's content.
            let to = match source.file_name() {
                Some(name) if into_folder && !ends_with(source, "/.") => target.join(name),
                _ => target.clone(),
            };
            pairs.push((self.dir().join(source), to));
        }

        letter_case::check_distinct(pairs.iter().map(|(_, to)| self.context.shown(to).into()))?;
        Ok(pairs)
    }
}

/// Whether the first argument is this text in the config itself. A value never counts as a flag.
pub(super) fn starts_with_flag(arguments: &[Argument], flag: &str) -> bool {
    arguments
        .first()
        .is_some_and(|first| first.written && first.text() == flag)
}
