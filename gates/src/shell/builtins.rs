//! The built-in commands.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::call::Call;
use super::{Copier, Flow, Io, Links, Shell};
use crate::config::parse_duration;
use crate::eval::Argument;
use crate::host::files::{self, At};
use crate::step::Failure;
use crate::syntax::builtin::Builtin;

impl Shell<'_> {
    pub(super) fn builtin(
        &mut self,
        builtin: Builtin,
        name: &str,
        arguments: &[Argument],
        io: &mut Io,
    ) -> Result<(), Flow> {
        if matches!(builtin, Builtin::Rm | Builtin::Mv) {
            self.refuse_empty_values(name, arguments)?;
        }
        let call = self.call(builtin, name, arguments)?;
        let result = match builtin {
            Builtin::True => Ok(()),
            Builtin::False => return Err(Flow::code(1)),
            Builtin::Exit => return Err(self.exit(&call)),
            Builtin::Test | Builtin::Bracket => return self.test(builtin, arguments, &call.operands),
            Builtin::Sleep => return self.sleep(&call),
            Builtin::Rm => self.rm(&call, io)?,
            Builtin::Mv => self.mv(&call, io)?,
            Builtin::Echo => echo(arguments, &call, io),
            Builtin::Export => self.export(arguments),
            Builtin::Cd => self.cd(&call, arguments),
            Builtin::Cat => self.cat(&call, io),
            Builtin::Cp => self.cp(&call, io),
            Builtin::Mkdir => self.mkdir(&call, io),
            Builtin::Touch => self.touch(&call),
        };
        self.context.cancel().check()?;
        result.map_err(|error| {
            io.complain(format!("{name}: {error}"));
            Flow::code(1)
        })
    }

    fn exit(&self, call: &Call) -> Flow {
        match call.operands.as_slice() {
            [] => Flow::Exit(self.last_code),
            [code] if let Some(code) = code.to_str().and_then(|code| code.parse::<u8>().ok()) => {
                Flow::Exit(code.into())
            }
            _ => Failure::Error("exit takes one number from 0 to 255".to_owned()).into(),
        }
    }

    fn sleep(&self, call: &Call) -> Result<(), Flow> {
        let text = call.operands.join(" ".as_ref()).to_string_lossy().into_owned();
        let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let duration = seconds.or_else(|| parse_duration(&text));
        Ok(self.context.cancel().sleep(
            duration.ok_or_else(|| Failure::Error(format!("sleep: `{text}` is not a time such as 2, 0.5 or 1m")))?,
        )?)
    }

    fn export(&mut self, arguments: &[Argument]) -> io::Result<()> {
        for argument in arguments {
            let word = argument.text();
            let known = || (&*word, self.variables.text(&word).unwrap_or_default());
            let (name, value) = word.split_once('=').unwrap_or_else(known);
            if !crate::syntax::is_identifier(name) {
                return Err(io::Error::other(format!("`{name}` cannot name a variable")));
            }
            let value = value.to_owned();
            self.assign(name, &value, true);
            if word.contains('=') {
                self.scope.environment.note_empty_value(name, argument.empty_value.clone());
            }
        }
        Ok(())
    }

    fn cd(&mut self, call: &Call, arguments: &[Argument]) -> io::Result<()> {
        let (Some(name), 1) = (call.paths()?.next(), call.operands.len()) else {
            return Err(io::Error::other("name one folder"));
        };
        let dir = files::normalize(&self.dir().join(name));
        if !fs::metadata(&dir).at("enter", name)?.is_dir() {
            return Err(io::Error::other(format!("{} is not a folder", name.display())));
        }
        self.change_dir(name, arguments.last());
        Ok(())
    }

    fn cat(&self, call: &Call, io: &mut Io) -> io::Result<()> {
        let standard_input = [OsString::from("-")];
        let names = if call.operands.is_empty() { &standard_input } else { call.operands.as_slice() };
        for name in names.iter().map(Path::new) {
            let source = match io.stdin.take_if(|_| name == Path::new("-")) {
                Some(input) => input,
                None if name == Path::new("-") => continue,
                None => self.open(name, File::options().read(true)).at("read", name)?,
            };
            // `cat f >> f` would otherwise fill the disk.
            let size = source.metadata().ok().filter(|meta| meta.is_file() && meta.len() > 0).map(|meta| meta.len());
            let cancel = self.context.cancel();
            let mut source = BufReader::with_capacity(64 << 10, cancel.reader(source).take(size.unwrap_or(u64::MAX)));
            let mut out = io.stdout.try_clone()?;
            // Either end may be a pipe that blocks.
            cancel.detach(move || io::copy(&mut source, &mut out))?.at("copy", name)?;
        }
        Ok(())
    }

    fn mkdir(&self, call: &Call, io: &Io) -> io::Result<()> {
        let create = if call.has("p") { fs::create_dir_all::<PathBuf> } else { fs::create_dir };
        call.paths()?.try_for_each(|name| {
            create(self.dir().join(name)).at("create", name)?;
            call.tell(io, || format!("created {}", name.display()))
        })
    }

    fn touch(&self, call: &Call) -> io::Result<()> {
        call.paths()?.try_for_each(|name| {
            let path = self.dir().join(name);
            let made =
                if path.exists() { Ok(()) } else { File::options().append(true).create(true).open(&path).map(drop) };
            made.and_then(|()| files::set_modified(&path, SystemTime::now())).at("touch", name)
        })
    }

    fn cp(&self, call: &Call, io: &Io) -> io::Result<()> {
        let recursive = call.has("rRa");
        let links = if recursive && !call.has("L") { Links::Keep } else { Links::Follow };
        let copier = Copier { context: self.context, links, keep_times: call.has("ap") };
        self.destinations(call)?.into_iter().try_for_each(|(from, to)| {
            if !recursive && from.is_dir() {
                return Err(io::Error::other(format!("{} is a folder; add -r", self.context.shown(&from))));
            }
            copier.copy(&from, &to)?;
            call.tell(io, || format!("{} -> {}", self.context.shown(&from), self.context.shown(&to)))
        })
    }
}

fn echo(arguments: &[Argument], call: &Call, io: &mut Io) -> io::Result<()> {
    let no_newline = arguments.first().is_some_and(|first| first.written && first.text() == "-n");
    let mut line = call.operands[usize::from(no_newline)..].join(" ".as_ref()).into_encoded_bytes();
    line.extend((!no_newline).then_some(b'\n'));
    io.stdout.write_all(&line)
}
