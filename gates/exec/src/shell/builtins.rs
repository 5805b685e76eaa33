//! Runs a built-in command on the host. `rm` and `mv` are in `remove`, `test` in `test_builtin`.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use gates_config::eval::Argument;
use gates_config::parse_duration;
use gates_config::syntax::builtin::{Builtin, tracing_after_set};
use gates_config::syntax::is_identifier;
use gates_host::files::{self, At};
use gates_host::process::lookup;

use super::args::{BuiltinArgs, starts_with_flag};
use super::error::{BuiltinError, Refusal};
use super::redirect::is_standard_input;
use super::{Copier, Links, Shell, ShellError, Streams};

const CAT_BUFFER_BYTES: usize = 64 << 10;

impl Shell<'_> {
    /// Runs a built-in. `name` is the word that named it, and `arguments` are the words after that.
    pub(super) fn builtin(
        &mut self,
        builtin: Builtin,
        name: &str,
        arguments: &[Argument],
        streams: &mut Streams,
    ) -> Result<(), ShellError> {
        if matches!(builtin, Builtin::Rm | Builtin::Mv) {
            self.refuse_unsafe_words(name, arguments)?;
        }

        let args = self.builtin_args(builtin, name, arguments)?;
        if let Err(error) = self.check_case_of_operands(builtin, &args) {
            return Err(print_failure(name, &error.into(), streams));
        }

        let result = match builtin {
            // These decide their own exit code.
            Builtin::False => return Err(ShellError::exit_code(1)),
            Builtin::Exit => return Err(ShellError::Exit(self.exit_code_of(&args)?)),
            Builtin::Test | Builtin::Bracket => return self.test(builtin, arguments, &args),
            Builtin::Set => return self.set(arguments),
            Builtin::Command => return self.command_v(&args, streams),
            Builtin::Sleep => return self.sleep(&args),

            Builtin::True => Ok(()),
            Builtin::Cat => self.cat(&args, streams),
            Builtin::Cd => self.cd(&args, arguments),
            Builtin::Cp => self.cp(&args, streams),
            Builtin::Echo => self.echo(&args, arguments, streams),
            Builtin::Export => self.export(arguments),
            Builtin::Mkdir => self.mkdir(&args, streams),
            Builtin::Mv => self.mv(&args, streams),
            Builtin::Rm => self.rm(&args, streams),
            Builtin::Touch => self.touch(&args),
        };

        if let Err(BuiltinError::Refused(refusal)) = result {
            return Err(refusal.into());
        }

        // A cancel shows inside a built-in as an I/O error, which must not pass for exit code 1.
        self.context.cancel().check()?;
        result.map_err(|error| print_failure(name, &error, streams))
    }

    /// The code that `exit` ends the script with.
    fn exit_code_of(&self, args: &BuiltinArgs) -> Result<i32, Refusal> {
        match args.operands.as_slice() {
            [] => Ok(self.last_code),
            [code] if let Some(Ok(code)) = code.to_str().map(str::parse::<u8>) => Ok(code.into()),
            _ => Err(Refusal::ExitCode),
        }
    }

    fn set(&mut self, arguments: &[Argument]) -> Result<(), ShellError> {
        let words: Vec<String> = arguments.iter().map(Argument::text).collect();
        self.is_tracing = tracing_after_set(&words, self.is_tracing).ok_or(Refusal::SetOption)?;
        Ok(())
    }

    /// `command -v NAME`
    fn command_v(&self, args: &BuiltinArgs, streams: &Streams) -> Result<(), ShellError> {
        let found = args
            .operands
            .last()
            .and_then(|name| self.describe_command(name));
        let Some(found) = found else {
            return Err(ShellError::exit_code(1));
        };

        streams.print_line(&found)?;
        Ok(())
    }

    /// A built-in's name or a program's path, whichever `name` would run.
    fn describe_command(&self, name: &OsStr) -> Option<String> {
        if let Some(name) = name.to_str()
            && Builtin::named(name).is_some()
        {
            return Some(name.to_owned());
        }

        let program = lookup::program(name, self.dir(), &self.env)?;
        Some(files::slashed(&program))
    }

    fn sleep(&self, args: &BuiltinArgs) -> Result<(), ShellError> {
        let text = args.operands.join(OsStr::new(" "));
        let Some(duration) = text.to_str().and_then(parse_sleep_time) else {
            return Err(Refusal::SleepTime(text).into());
        };

        self.context.cancel().sleep(duration)?;
        Ok(())
    }

    fn export(&mut self, arguments: &[Argument]) -> Result<(), BuiltinError> {
        for argument in arguments {
            let word = argument.text();
            let (name, new_value) = match word.split_once('=') {
                Some((name, value)) => (name, Some(value)),
                None => (word.as_str(), None),
            };
            if !is_identifier(name) {
                return Err(BuiltinError::VariableName(name.to_owned()));
            }

            if let Some(value) = new_value {
                self.set_exported(name, value);
                let empty_value = argument.empty_value.clone();
                self.scope.environment.note_empty_value(name, empty_value);
            } else {
                // A variable that is not set is exported as empty.
                let value = self.variables.text(name).unwrap_or_default().to_owned();
                self.set_exported(name, &value);
            }
        }
        Ok(())
    }

    fn cd(&mut self, args: &BuiltinArgs, arguments: &[Argument]) -> Result<(), BuiltinError> {
        let [name] = args.paths()?[..] else {
            return Err(BuiltinError::NotOneFolder);
        };

        let dir = files::normalize(&self.dir().join(name));
        if !fs::metadata(&dir).at("enter", name)?.is_dir() {
            return Err(BuiltinError::NotAFolder(name.to_owned()));
        }

        let with_value = arguments.iter().find(|argument| !argument.written);
        self.change_dir(name, with_value);
        Ok(())
    }

    fn cat(&self, args: &BuiltinArgs, streams: &mut Streams) -> Result<(), BuiltinError> {
        let standard_input = [OsString::from("-")];
        let names = match args.operands.as_slice() {
            [] => &standard_input,
            names => names,
        };

        for name in names.iter().map(Path::new) {
            if name != Path::new("-") && !is_standard_input(name) {
                let file = self
                    .open(name, File::options().read(true))
                    .at("read", name)?;
                self.copy_to(&streams.stdout, file, name)?;
            } else if let Some(input) = streams.stdin.take() {
                self.copy_to(&streams.stdout, input, name)?;
            }
        }
        Ok(())
    }

    fn copy_to(&self, output: &File, source: File, name: &Path) -> io::Result<()> {
        // Read no more than the file holds at the start, or `cat f >> f` would fill the disk.
        let limit = match source.metadata() {
            Ok(meta) if meta.is_file() && meta.len() > 0 => meta.len(),
            _ => u64::MAX,
        };

        let cancel = self.context.cancel();
        let limited = cancel.reader(source).take(limit);
        let mut reader = BufReader::with_capacity(CAT_BUFFER_BYTES, limited);
        let mut output = output.try_clone()?;

        // Either end may be a pipe that blocks.
        cancel
            .detach(move || io::copy(&mut reader, &mut output))?
            .at("copy", name)?;
        Ok(())
    }

    fn mkdir(&self, args: &BuiltinArgs, streams: &Streams) -> Result<(), BuiltinError> {
        for name in args.paths()? {
            let path = self.dir().join(name);
            if args.has_flag("p") {
                fs::create_dir_all(path).at("create", name)?;
            } else {
                fs::create_dir(path).at("create", name)?;
            }

            args.print_if_verbose(streams, || format!("created {}", name.display()))?;
        }
        Ok(())
    }

    fn touch(&self, args: &BuiltinArgs) -> Result<(), BuiltinError> {
        for name in args.paths()? {
            let path = self.dir().join(name);
            if !path.exists() {
                File::options()
                    .append(true)
                    .create(true)
                    .open(&path)
                    .at("touch", name)?;
            }

            files::set_modified(&path, SystemTime::now()).at("touch", name)?;
        }
        Ok(())
    }

    fn cp(&self, args: &BuiltinArgs, streams: &Streams) -> Result<(), BuiltinError> {
        if let [from, to] = args.paths()?[..]
            && let Some(output) = self.standard_output(to, streams)
        {
            let file = self
                .open(from, File::options().read(true))
                .at("read", from)?;
            return Ok(self.copy_to(&output?, file, from)?);
        }

        let is_recursive = args.has_flag("rRa");
        let keeps_links = (is_recursive || args.has_flag("P")) && !args.has_flag("L");
        let copier = Copier {
            context: self.context,
            links: if keeps_links {
                Links::Keep
            } else {
                Links::Follow
            },
            keep_times: args.has_flag("ap"),
        };

        for (from, to) in self.destinations(args)? {
            let is_kept_link = keeps_links && from.is_symlink();
            if !is_recursive && from.is_dir() && !is_kept_link {
                return Err(BuiltinError::NotRecursive(self.context.shown(&from)));
            }

            copier.copy(&from, &to)?;
            args.print_if_verbose(streams, || self.arrow_line(&from, &to))?;
        }
        Ok(())
    }

    fn echo(
        &self,
        args: &BuiltinArgs,
        arguments: &[Argument],
        streams: &Streams,
    ) -> Result<(), BuiltinError> {
        let (words, ending) = if starts_with_flag(arguments, "-n") {
            (&args.operands[1..], "")
        } else {
            (&args.operands[..], "\n")
        };

        let mut line = words.join(OsStr::new(" "));
        line.push(ending);

        // The output may be a pipe that nobody reads.
        let mut output = streams.stdout.try_clone()?;
        let cancel = self.context.cancel();
        cancel.detach(move || output.write_all(line.as_encoded_bytes()))??;
        Ok(())
    }
}

/// Reports an ordinary failure as a program would: a line on standard error, and exit code 1.
fn print_failure(name: &str, error: &BuiltinError, streams: &Streams) -> ShellError {
    streams.print_error(format!("{name}: {error}"));
    ShellError::exit_code(1)
}

/// A number of seconds, or a time with a unit.
fn parse_sleep_time(text: &str) -> Option<Duration> {
    if let Ok(seconds) = text.parse()
        && let Ok(duration) = Duration::try_from_secs_f64(seconds)
    {
        return Some(duration);
    }
    parse_duration(text)
}
