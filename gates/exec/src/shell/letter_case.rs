//! Reporting the paths in a command that only Windows would find.

use std::ffi::OsString;
use std::io;
use std::path::Path;

use super::Shell;
use super::args::BuiltinArgs;
use gates_config::syntax::builtin::Builtin;
use gates_host::env::Env;
use gates_host::process::lookup;
use gates_host::{Os, letter_case};

impl Shell<'_> {
    pub(super) fn check_case(&self, name: impl AsRef<Path>) -> io::Result<()> {
        letter_case::check(self.context.root(), &self.dir().join(name))
    }

    fn check_case_of_folder(&self, file: &Path) -> io::Result<()> {
        self.check_case(file.parent().unwrap_or("".as_ref()))
    }

    /// For a file that is to be written. Linux would make one of that name, but needs its folder.
    pub(super) fn check_case_of_target(&self, name: impl AsRef<Path>) -> io::Result<()> {
        self.check_case_of_folder(name.as_ref())?;
        self.warn_of_case([name].iter());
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
            Builtin::Rm if args.has("f") => self.warn_of_case(args.operands.iter()),
            Builtin::Mkdir => self.warn_of_case(args.operands.iter()),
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

                let corrects_name = matches!(builtin, Builtin::Mv)
                    && matches!(others, [source] if source.eq_ignore_ascii_case(last));
                if corrects_name {
                    self.check_case_of_folder(last.as_ref())?;
                } else if self.dir().join(last).is_dir() {
                    self.check_case(last)?;
                } else {
                    self.check_case_of_target(last)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Only the program knows which of its arguments are paths, so those that look like one get a warning.
    pub(super) fn check_case_of_command(&self, words: &[OsString], env: &Env) -> io::Result<()> {
        if Os::HERE == Os::Linux {
            return Ok(());
        }
        let looks_like_path = |word: &&OsString| word.to_string_lossy().contains(['/', '\\', '.']);
        self.warn_of_case(words[1..].iter().filter(looks_like_path));
        if words[0].to_string_lossy().contains(std::path::is_separator) {
            return self.check_case(&words[0]);
        }

        let found = lookup::program(&words[0], self.dir(), env).unwrap_or_default();
        found
            .parent()
            .map_or(Ok(()), |folder_on_path| self.check_case(folder_on_path))
    }

    fn warn_of_case(&self, mut names: impl Iterator<Item = impl AsRef<Path>>) {
        if let Some(mistake) = names.find_map(|name| self.check_case(name).err()) {
            self.context
                .events
                .warn(format!("{}: {mistake}", self.context.label));
        }
    }
}
