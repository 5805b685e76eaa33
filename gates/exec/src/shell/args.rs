//! The arguments of a built-in command.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use gates_config::eval::Argument;
use gates_config::syntax::builtin::{ArgumentKind, Builtin};
use gates_host::{files, letter_case};

use super::error::{BuiltinError, Refusal};
use super::{Shell, ShellError, Streams};

/// A built-in's words, sorted into flags and globbed operands.
#[derive(Default)]
pub(super) struct BuiltinArgs {
    /// One letter for each flag.
    flags: String,
    pub operands: Vec<OsString>,
}

impl BuiltinArgs {
    /// Whether a flag with any of these letters was given.
    pub fn has_flag(&self, letters: &str) -> bool {
        self.flags.contains(|flag| letters.contains(flag))
    }

    /// The operands as paths. There must be at least one, and none may be empty.
    pub fn paths(&self) -> Result<Vec<&Path>, BuiltinError> {
        if self.operands.is_empty() {
            return Err(BuiltinError::NoFile);
        }
        if self.operands.iter().any(|name| name.is_empty()) {
            return Err(BuiltinError::EmptyName);
        }

        Ok(self.operands.iter().map(Path::new).collect())
    }

    /// With `-v`, says what was done.
    pub fn print_if_verbose(
        &self,
        streams: &Streams,
        line: impl FnOnce() -> String,
    ) -> io::Result<()> {
        if !self.has_flag("v") {
            return Ok(());
        }
        streams.print_line(&line())
    }
}

impl Shell<'_> {
    /// Sorts a built-in's words, and expands its wildcards on the host.
    pub(super) fn builtin_args(
        &self,
        builtin: Builtin,
        name: &str,
        arguments: &[Argument],
    ) -> Result<BuiltinArgs, ShellError> {
        let mut args = BuiltinArgs::default();
        for (kind, argument) in classify(builtin, arguments) {
            match kind {
                ArgumentKind::Flags(letters) => args.flags += &letters,
                ArgumentKind::EndOfFlags => {}
                ArgumentKind::Operand => args.operands.extend(self.glob(argument)?),
                ArgumentKind::Unknown => {
                    let builtin = name.to_owned();
                    let flag = argument.text();
                    return Err(Refusal::UnknownFlag { builtin, flag }.into());
                }
            }
        }
        Ok(args)
    }

    /// For `cp` and `mv`: each source, with the path that it is to have.
    pub(super) fn destinations(
        &self,
        args: &BuiltinArgs,
    ) -> Result<Vec<(PathBuf, PathBuf)>, BuiltinError> {
        let names = args.paths()?;
        let Some((&last, sources @ [first, ..])) = names.split_last() else {
            return Err(BuiltinError::NoDestination);
        };

        // On Windows, `mv a A` would find the source again, and take it for the target folder.
        let target = self.dir().join(last);
        let into_folder = target.is_dir() && self.check_case(last).is_ok();

        // Only a single folder may be given a new name that ends with a slash.
        if !into_folder
            && (sources.len() > 1 || (ends_with(last, "/") && !self.dir().join(first).is_dir()))
        {
            return Err(BuiltinError::NotAFolder(last.to_owned()));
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

    /// What `cp -v` and `mv -v` print for one source.
    pub(super) fn arrow_line(&self, from: &Path, to: &Path) -> String {
        format!("{} -> {}", self.context.shown(from), self.context.shown(to))
    }
}

/// What each word is to a built-in. Only a word that is written in the config, before any `--`, can
/// be a flag.
pub(super) fn classify(builtin: Builtin, arguments: &[Argument]) -> Vec<(ArgumentKind, &Argument)> {
    let mut classified = Vec::new();
    let mut flags_ended = false;

    for argument in arguments {
        let kind = if argument.written && !flags_ended {
            builtin.classify(&argument.text())
        } else {
            ArgumentKind::Operand
        };

        flags_ended |= kind == ArgumentKind::EndOfFlags;
        classified.push((kind, argument));
    }
    classified
}

/// Compares the path's text, since `Path` ignores a trailing `/` or `/.`.
fn ends_with(path: &Path, end: &str) -> bool {
    files::slashed(path).ends_with(end)
}

/// Whether the first argument is this text in the config itself. A value never counts as a flag.
pub(super) fn starts_with_flag(arguments: &[Argument], flag: &str) -> bool {
    arguments
        .first()
        .is_some_and(|first| first.written && first.text() == flag)
}
