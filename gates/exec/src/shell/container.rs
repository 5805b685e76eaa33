//! One command in the gate's container. Lines, blocks and pipes are still evaluated on the host;
//! the container's `sh` opens files, expands globs and starts programs.

use crate::step::ContainerCommands;
use std::fs::File;
use std::io::Seek;

use super::args::starts_with_flag;
use super::{Shell, ShellError, Streams};
use crate::step::Failure;
use gates_config::eval::{Argument, Container};
use gates_config::limits;
use gates_config::syntax::builtin::{ArgumentKind, Builtin};
use gates_config::syntax::command::{Redirect, Stream};
use gates_config::syntax::quote;
use gates_host::env::Env;
use gates_host::files;

/// What a block has written for a file inside the container.
pub(super) struct BlockOutput<'c> {
    container: &'c Container,
    /// Appends its input to that file.
    command: String,
    spool: File,
}

impl Shell<'_> {
    pub(super) fn run_in_container(
        &mut self,
        container: &Container,
        builtin: Option<Builtin>,
        arguments: &[Argument],
        redirects: &[Redirect],
        env: &Env,
        mut io: Streams,
    ) -> Result<(), ShellError> {
        let name = arguments[0].text();
        let rest = &arguments[1..];
        let mut words = match builtin {
            Some(builtin @ (Builtin::Export | Builtin::Exit | Builtin::Set | Builtin::Sleep)) => {
                return self.builtin(builtin, &name, rest, &mut io);
            }
            Some(Builtin::Echo) => vec![sh_echo(rest)],
            Some(
                Builtin::Command
                | Builtin::Test
                | Builtin::Bracket
                | Builtin::True
                | Builtin::False,
            ) => sh_command(&name, rest),
            Some(
                builtin @ (Builtin::Cat
                | Builtin::Cd
                | Builtin::Cp
                | Builtin::Mkdir
                | Builtin::Mv
                | Builtin::Rm
                | Builtin::Touch),
            ) => {
                self.check_removal_in_container(builtin, &name, rest)?;
                sh_file_command(builtin, &name, rest)
            }
            None => sh_command("exec", arguments),
        };

        for redirect in redirects {
            words.push(self.sh_redirect(redirect)?);
        }

        // The engine's client would take input that is meant for a later command.
        if builtin.is_some_and(|builtin| builtin != Builtin::Cat) {
            io.stdin = None;
        }

        self.run_sh(container, &words.join(" "), env, io)?;
        if let (Some(Builtin::Cd), Some(folder)) = (builtin, rest.last()) {
            self.change_dir(folder.text().as_ref(), Some(folder));
        }
        Ok(())
    }

    fn run_sh(
        &self,
        container: &Container,
        text: &str,
        env: &Env,
        io: Streams,
    ) -> Result<(), ShellError> {
        let stdio = io.into();
        self.run_program(
            &container.command(self.context, text, self.dir(), env, &stdio),
            stdio,
        )
    }

    pub(super) fn glob_in(
        &self,
        container: &Container,
        argument: &Argument,
    ) -> Result<Vec<String>, ShellError> {
        if !argument.pattern.is_wild() {
            return Ok(vec![argument.text()]);
        }

        let list = format!("printf '%s\\0' {}", sh_word(argument));
        let listed = self.collect_output(|io| {
            self.run_sh(container, &list, &self.env, Streams { stdin: None, ..io })
        })?;
        if listed.len() > limits::VALUE_BYTES {
            return Err(
                Failure::Error(format!("{} matches too many files", argument.text())).into(),
            );
        }

        Ok(String::from_utf8_lossy(&listed)
            .split_terminator('\0')
            .map(str::to_owned)
            .collect())
    }

    /// A block runs on the host and its file is inside, so a file in `tmp` stands for that one meanwhile.
    pub(super) fn redirect_block_in<'c>(
        &self,
        container: &'c Container,
        redirect: &Redirect,
        io: &mut Streams,
    ) -> Result<Option<BlockOutput<'c>>, ShellError> {
        let (Redirect::Read(file) | Redirect::Write { file, .. }) = redirect else {
            return self.redirect(redirect, io).map(|()| None);
        };

        let name = quote(&self.expand_one(file)?.text());
        let mut spool = tempfile::tempfile_in(self.context.scratch.path())?;
        let plain = Streams {
            stdin: None,
            ..io.try_clone()?
        };
        let Redirect::Write { stream, append, .. } = redirect else {
            self.run_sh(
                container,
                &format!("cat <{name}"),
                &self.env,
                Streams {
                    stdout: spool.try_clone()?,
                    ..plain
                },
            )?;
            spool.rewind()?;
            io.stdin = Some(spool);
            return Ok(None);
        };

        self.run_sh(
            container,
            &format!("true {}{name}", if *append { ">>" } else { ">" }),
            &self.env,
            plain,
        )?;
        match stream {
            Stream::Out => io.stdout = spool.try_clone()?,
            Stream::Err => io.stderr = spool.try_clone()?,
        }

        Ok(Some(BlockOutput {
            container,
            command: format!("cd {} && cat >>{name}", quote(&files::slashed(self.dir()))),
            spool,
        }))
    }

    pub(super) fn deliver(
        &self,
        BlockOutput {
            container,
            command,
            mut spool,
        }: BlockOutput,
    ) -> Result<(), ShellError> {
        spool.rewind()?;
        self.run_sh(
            container,
            &command,
            &self.env,
            Streams {
                stdin: Some(spool),
                ..self.streams.try_clone()?
            },
        )
    }

    fn sh_redirect(&self, redirect: &Redirect) -> Result<String, ShellError> {
        Ok(match redirect {
            Redirect::Read(file) => format!("<{}", quote(&self.expand_one(file)?.text())),
            Redirect::Write {
                stream,
                append,
                file,
            } => {
                let number = if *stream == Stream::Out { 1 } else { 2 };
                let operator = if *append { ">>" } else { ">" };
                format!(
                    "{number}{operator}{}",
                    quote(&self.expand_one(file)?.text())
                )
            }
            Redirect::Merge(Stream::Out) => "1>&2".to_owned(),
            Redirect::Merge(Stream::Err) => "2>&1".to_owned(),
        })
    }
}

/// The word for `sh`, in which only written wildcards are left unquoted.
fn sh_word(argument: &Argument) -> String {
    let mut word = String::new();
    for (text, is_wild) in argument.pattern.pieces() {
        if !is_wild {
            word += &format!("'{}'", text.replace('\'', r"'\''"));
            continue;
        }
        for c in text.chars() {
            if !c.is_alphanumeric() && !"*?[]!-/.".contains(c) {
                word.push('\\');
            }
            word.push(c);
        }
    }

    if word.is_empty() { quote("") } else { word }
}

fn sh_command(name: &str, arguments: &[Argument]) -> Vec<String> {
    let mut words = vec![name.to_owned()];
    words.extend(arguments.iter().map(sh_word));
    words
}

/// Uses `printf`, since what `echo` does with backslashes differs between shells.
fn sh_echo(arguments: &[Argument]) -> String {
    let no_newline = starts_with_flag(arguments, "-n");
    let operands = if no_newline {
        &arguments[1..]
    } else {
        arguments
    };

    let ending = if no_newline { "" } else { "\\n" };
    let words: Vec<String> = operands.iter().map(sh_word).collect();
    format!("set -- {}; printf '%s{ending}' \"$*\"", words.join(" "))
}

/// Puts `--` before the operands, so that no value is taken for a flag.
fn sh_file_command(builtin: Builtin, name: &str, arguments: &[Argument]) -> Vec<String> {
    let mut words = vec![name.to_owned()];
    let mut operands = Vec::new();
    let mut flags_ended = false;
    for argument in arguments {
        let text = argument.text();
        if argument.written && !flags_ended && builtin.classify(&text) != ArgumentKind::Operand {
            flags_ended = text == "--";
            if !flags_ended {
                words.push(text);
            }
        } else if builtin == Builtin::Rm {
            // With a trailing slash, the image's rm would follow a link.
            let pattern = argument.pattern.without_trailing_slash();
            operands.push(sh_word(&Argument {
                pattern,
                ..argument.clone()
            }));
        } else {
            operands.push(sh_word(argument));
        }
    }

    words.push("--".to_owned());
    words.extend(operands);
    words
}
