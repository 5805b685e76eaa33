//! The built-in commands.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::args::{BuiltinArgs, starts_with_flag};
use super::{Copier, Links, Shell, ShellError, Streams};
use crate::step::Failure;
use gates_config::eval::Argument;
use gates_config::parse_duration;
use gates_config::syntax::builtin::{Builtin, tracing_after_set};
use gates_host::files::{self, At};
use gates_host::process::lookup;

impl Shell<'_> {
    pub(super) fn builtin(
        &mut self,
        builtin: Builtin,
        name: &str,
        arguments: &[Argument],
        io: &mut Streams,
    ) -> Result<(), ShellError> {
        if matches!(builtin, Builtin::Rm | Builtin::Mv) {
            self.refuse_empty_values(name, arguments)?;
        }

        let args = self.builtin_args(builtin, name, arguments)?;
        let failed = |io: &Streams, error: io::Error| {
            io.print_error(format!("{name}: {error}"));
            ShellError::exit_code(1)
        };

        self.check_case_of_operands(builtin, &args)
            .map_err(|error| failed(io, error))?;
        let result = match builtin {
            Builtin::True => Ok(()),
            Builtin::False => return Err(ShellError::exit_code(1)),
            Builtin::Exit => return Err(self.exit(&args)),
            Builtin::Test | Builtin::Bracket => {
                return self.test(builtin, arguments, &args.operands);
            }
            Builtin::Set => return self.set(arguments),
            Builtin::Command => return self.locate(&args, io),
            Builtin::Sleep => return self.sleep(&args),
            Builtin::Rm => self.rm(&args, io)?,
            Builtin::Mv => self.mv(&args, io)?,
            Builtin::Echo => self.echo(arguments, &args, io),
            Builtin::Export => self.export(arguments),
            Builtin::Cd => self.cd(&args, arguments),
            Builtin::Cat => self.cat(&args, io),
            Builtin::Cp => self.cp(&args, io),
            Builtin::Mkdir => self.mkdir(&args, io),
            Builtin::Touch => self.touch(&args),
        };

        self.context.cancel().check()?;
        result.map_err(|error| failed(io, error))
    }

    fn exit(&self, args: &BuiltinArgs) -> ShellError {
        match args.operands.as_slice() {
            [] => ShellError::Exit(self.last_code),
            [code] if let Some(code) = code.to_str().and_then(|code| code.parse::<u8>().ok()) => {
                ShellError::Exit(code.into())
            }
            _ => Failure::Error("exit takes one number from 0 to 255".to_owned()).into(),
        }
    }

    fn set(&mut self, arguments: &[Argument]) -> Result<(), ShellError> {
        let words = Vec::from_iter(arguments.iter().map(Argument::text));
        let refusal =
            || Failure::Error("`set` takes only -e, -u, -x, +x and -o pipefail".to_owned());

        self.is_tracing = tracing_after_set(&words, self.is_tracing).ok_or_else(refusal)?;
        Ok(())
    }

    /// `command -v NAME`
    fn locate(&self, args: &BuiltinArgs, io: &Streams) -> Result<(), ShellError> {
        let name = args
            .operands
            .last()
            .map(|name| name.to_string_lossy())
            .unwrap_or_default();
        let found = match (
            Builtin::named(&name),
            lookup::program(&*name, self.dir(), &self.env),
        ) {
            (Some(_), _) => name.into_owned(),
            (None, Some(program)) => files::slashed(&program),
            (None, None) => return Err(ShellError::exit_code(1)),
        };

        Ok((&io.stdout).write_all(format!("{found}\n").as_bytes())?)
    }

    fn sleep(&self, args: &BuiltinArgs) -> Result<(), ShellError> {
        let text = args
            .operands
            .join(" ".as_ref())
            .to_string_lossy()
            .into_owned();
        let seconds = text
            .parse()
            .ok()
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let Some(duration) = seconds.or_else(|| parse_duration(&text)) else {
            return Err(Failure::Error(format!(
                "sleep: `{text}` is not a time such as 2, 0.5 or 1m"
            ))
            .into());
        };

        Ok(self.context.cancel().sleep(duration)?)
    }

    fn export(&mut self, arguments: &[Argument]) -> io::Result<()> {
        for argument in arguments {
            let word = argument.text();
            let (name, value) = match word.split_once('=') {
                Some(assignment) => assignment,
                None => (
                    word.as_str(),
                    self.variables.text(&word).unwrap_or_default(),
                ),
            };

            if !gates_config::syntax::is_identifier(name) {
                return Err(io::Error::other(format!("`{name}` cannot name a variable")));
            }

            let value = value.to_owned();
            self.assign(name, &value, true);
            if word.contains('=') {
                self.scope
                    .environment
                    .note_empty_value(name, argument.empty_value.clone());
            }
        }
        Ok(())
    }

    fn cd(&mut self, args: &BuiltinArgs, arguments: &[Argument]) -> io::Result<()> {
        let names: Vec<&Path> = args.paths()?.collect();
        let [name] = names[..] else {
            return Err(io::Error::other("name one folder"));
        };

        let dir = files::normalize(&self.dir().join(name));
        if !fs::metadata(&dir).at("enter", name)?.is_dir() {
            return Err(io::Error::other(format!(
                "{} is not a folder",
                name.display()
            )));
        }

        self.change_dir(name, arguments.iter().find(|argument| !argument.written));
        Ok(())
    }

    fn cat(&self, args: &BuiltinArgs, io: &mut Streams) -> io::Result<()> {
        let standard_input = [OsString::from("-")];
        let names = if args.operands.is_empty() {
            &standard_input
        } else {
            args.operands.as_slice()
        };

        for name in names.iter().map(Path::new) {
            let source = if name == Path::new("-") {
                let Some(input) = io.stdin.take() else {
                    continue;
                };
                input
            } else {
                self.open(name, File::options().read(true))
                    .at("read", name)?
            };

            // Read no more than the file holds now, or `cat f >> f` would fill the disk.
            let limit = match source.metadata() {
                Ok(meta) if meta.is_file() && meta.len() > 0 => meta.len(),
                _ => u64::MAX,
            };

            let cancel = self.context.cancel();
            let mut source = BufReader::with_capacity(64 << 10, cancel.reader(source).take(limit));
            let mut out = io.stdout.try_clone()?;

            // Either end may be a pipe that blocks.
            cancel
                .detach(move || io::copy(&mut source, &mut out))?
                .at("copy", name)?;
        }
        Ok(())
    }

    fn mkdir(&self, args: &BuiltinArgs, io: &Streams) -> io::Result<()> {
        for name in args.paths()? {
            let path = self.dir().join(name);
            let created = if args.has("p") {
                fs::create_dir_all(path)
            } else {
                fs::create_dir(path)
            };

            created.at("create", name)?;
            args.print_if_verbose(io, || format!("created {}", name.display()))?;
        }
        Ok(())
    }

    fn touch(&self, args: &BuiltinArgs) -> io::Result<()> {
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

    fn cp(&self, args: &BuiltinArgs, io: &Streams) -> io::Result<()> {
        let recursive = args.has("rRa");
        let links = if (recursive || args.has("P")) && !args.has("L") {
            Links::Keep
        } else {
            Links::Follow
        };

        let copier = Copier {
            context: self.context,
            links,
            keep_times: args.has("ap"),
        };
        for (from, to) in self.destinations(args)? {
            let is_kept_link = links == Links::Keep && from.is_symlink();
            if !recursive && from.is_dir() && !is_kept_link {
                return Err(io::Error::other(format!(
                    "{} is a folder; add -r",
                    self.context.shown(&from)
                )));
            }

            copier.copy(&from, &to)?;
            args.print_if_verbose(io, || {
                format!(
                    "{} -> {}",
                    self.context.shown(&from),
                    self.context.shown(&to)
                )
            })?;
        }
        Ok(())
    }

    fn echo(&self, arguments: &[Argument], args: &BuiltinArgs, io: &Streams) -> io::Result<()> {
        let no_newline = starts_with_flag(arguments, "-n");
        let mut line = args.operands[usize::from(no_newline)..]
            .join(" ".as_ref())
            .into_encoded_bytes();
        if !no_newline {
            line.push(b'\n');
        }

        let mut out = io.stdout.try_clone()?;

        // It may be a pipe that nobody reads.
        self.context.cancel().detach(move || out.write_all(&line))?
    }
}
