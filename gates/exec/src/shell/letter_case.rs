//! Reporting the paths in a command that only Windows would find.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{self, Path};

use gates_config::syntax::builtin::Builtin;
use gates_host::env::Env;
use gates_host::process::lookup;
use gates_host::{Os, letter_case};

use super::Shell;
use super::args::BuiltinArgs;

impl Shell<'_> {
    /// Fails if the name differs from that on the disk by letter case.
    pub(super) fn check_case(&self, name: impl AsRef<Path>) -> io::Result<()> {
        letter_case::check(self.context.root(), &self.dir().join(name))
    }

    fn check_case_of_folder(&self, file: &Path) -> io::Result<()> {
        self.check_case(file.parent().unwrap_or(Path::new("")))
    }

    /// For a file that is to be written. Linux would make one of that name, but needs its folder.
    pub(super) fn check_case_of_target(&self, name: impl AsRef<Path>) -> io::Result<()> {
        self.check_case_of_folder(name.as_ref())?;
        self.warn_of_case([name]);
        Ok(())
    }

    /// Fails where the built-in would on Linux, and warns where it would do something else there.
    pub(super) fn check_case_of_operands(
        &self,
        builtin: Builtin,
        args: &BuiltinArgs,
    ) -> io::Result<()> {
        let Some((last, others)) = args.operands.split_last() else {
            return Ok(());
        };

        match builtin {
            Builtin::Rm if args.has_flag("f") => self.warn_of_case(&args.operands),
            Builtin::Mkdir => self.warn_of_case(&args.operands),
            Builtin::Rm | Builtin::Cd | Builtin::Cat => {
                for name in &args.operands {
                    self.check_case(name)?;
                }
            }
            Builtin::Touch => {
                for name in &args.operands {
                    self.check_case_of_target(name)?;
                }
            }
            Builtin::Cp | Builtin::Mv => {
                for name in others {
                    self.check_case(name)?;
                }
                self.check_case_of_destination(builtin, others, last)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn check_case_of_destination(
        &self,
        builtin: Builtin,
        sources: &[OsString],
        destination: &OsStr,
    ) -> io::Result<()> {
        // `mv readme README` is how a name's case is mended.
        if builtin == Builtin::Mv
            && let [source] = sources
            && source.eq_ignore_ascii_case(destination)
        {
            return self.check_case_of_folder(destination.as_ref());
        }

        if self.dir().join(destination).is_dir() {
            self.check_case(destination)
        } else {
            self.check_case_of_target(destination)
        }
    }

    /// Checks the path of a program. Only the program knows which of its arguments are paths, so
    /// those that look like one get no more than a warning.
    pub(super) fn check_case_of_command(&self, words: &[OsString], env: &Env) -> io::Result<()> {
        if Os::HERE == Os::Linux {
            return Ok(());
        }
        let Some((program, arguments)) = words.split_first() else {
            return Ok(());
        };

        self.warn_of_case(arguments.iter().filter(|word| looks_like_path(word)));

        if has_separator(program) {
            return self.check_case(program);
        }

        // A program that is not found is reported when it is started.
        let found = lookup::program(program, self.dir(), env);
        match found.as_deref().and_then(Path::parent) {
            Some(folder_on_path) => self.check_case(folder_on_path),
            None => Ok(()),
        }
    }

    /// Warns of the first name whose case is wrong.
    fn warn_of_case(&self, names: impl IntoIterator<Item = impl AsRef<Path>>) {
        for name in names {
            if let Err(mistake) = self.check_case(name) {
                let label = self.context.label;
                self.context.events.warn(format!("{label}: {mistake}"));
                return;
            }
        }
    }
}

fn looks_like_path(word: &OsStr) -> bool {
    let bytes = word.as_encoded_bytes();
    bytes.iter().any(|byte| b"/\\.".contains(byte))
}

fn has_separator(word: &OsStr) -> bool {
    let bytes = word.as_encoded_bytes();
    bytes.iter().any(|&byte| path::is_separator(byte.into()))
}
