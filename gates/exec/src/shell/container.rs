//! One command in the gate's container. Lines, blocks and pipes are still evaluated on the host;
//! the container's `sh` opens files, expands globs and starts programs.

use std::fs::File;
use std::io::Seek;

use gates_config::eval::Argument;
use gates_config::limits;
use gates_config::syntax::builtin::Builtin;
use gates_config::syntax::command::{Redirect, Stream, Word};
use gates_config::syntax::quote;
use gates_host::env::Env;
use gates_host::files::{self, At};

use super::sh_words::{sh_command, sh_echo, sh_file_command, sh_word};
use super::{Shell, ShellError, Streams};
use crate::container::GateContainer;
use crate::step::Failure;

/// An exit code that no shell and no container engine has a use for.
const DISTINCT_NO: i32 = 113;

#[derive(Debug, thiserror::Error)]
#[error("{0} matches too many files")]
struct TooManyMatches(String);

/// What a block has written for a file inside the container.
pub(super) struct BlockOutput<'c> {
    container: &'c GateContainer,
    /// The `sh` command that appends its input to the file.
    command: String,
    spool: File,
}

impl<'a> Shell<'a> {
    /// Runs a program or a built-in with the container's `sh`.
    pub(super) fn run_in_container(
        &mut self,
        container: &GateContainer,
        builtin: Option<Builtin>,
        arguments: &[Argument],
        redirects: &[Redirect],
        env: &Env,
        mut io: Streams,
    ) -> Result<(), ShellError> {
        let name = arguments[0].text();
        let rest = &arguments[1..];

        let words = match builtin {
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

        let mut command = words.join(" ");

        // These say no with 1 on the host, and with 2 or 127 in some shells.
        if matches!(builtin, Some(Builtin::Cd | Builtin::Command)) {
            command = format!("{{ {command} || exit 1; }}");
        }
        if self.is_in_condition {
            command = with_distinct_no(&command);
        }

        for redirect in redirects {
            let word = self.sh_redirect(redirect);
            command += &format!(" {}", word.map_err(ShellError::inconclusive)?);
        }

        // The container engine's client would take input that is meant for a later command.
        if builtin.is_some_and(|builtin| builtin != Builtin::Cat) {
            io.stdin = None;
        }

        match self.run_sh(container, &command, env, io) {
            Err(error) if self.is_in_condition => return Err(from_distinct_no(error)),
            other => other?,
        }

        if let (Some(Builtin::Cd), Some(folder)) = (builtin, rest.last()) {
            let matches = self.glob_in_container(container, folder)?;
            if let Some(name) = matches.first() {
                self.change_dir(name.as_ref(), Some(folder));
            }
        }
        Ok(())
    }

    fn run_sh(
        &self,
        container: &GateContainer,
        text: &str,
        env: &Env,
        io: Streams,
    ) -> Result<(), ShellError> {
        let stdio = io.into();
        let command = container.sh_command(self.context, text, self.dir(), env, &stdio);
        self.run_program(&command, stdio)
    }

    pub(super) fn glob_in_container(
        &self,
        container: &GateContainer,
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
            return Err(Failure::error(TooManyMatches(argument.text())).into());
        }

        Ok(String::from_utf8_lossy(&listed)
            .split_terminator('\0')
            .map(str::to_owned)
            .collect())
    }

    /// A block runs on the host and its file is inside, so a spool file in `tmp` stands in for
    /// that file meanwhile.
    pub(super) fn redirect_block_in_container(
        &self,
        container: &'a GateContainer,
        redirect: &Redirect,
        io: &mut Streams,
    ) -> Result<Option<BlockOutput<'a>>, ShellError> {
        let (Redirect::Read(file) | Redirect::Write { file, .. }) = redirect else {
            self.redirect(redirect, io)?;
            return Ok(None);
        };

        let name = self.sh_file_name(file)?;
        let tmp = self.context.scratch.path();
        let mut spool = tempfile::tempfile_in(tmp).at("create a file in", tmp)?;
        let mut own_io = io.try_clone()?;
        own_io.stdin = None;

        let Redirect::Write { stream, append, .. } = redirect else {
            own_io.stdout = spool.try_clone()?;
            self.run_sh(container, &format!("cat <{name}"), &self.env, own_io)?;
            spool.rewind()?;
            io.stdin = Some(spool);
            return Ok(None);
        };

        // As in sh, the file is made or emptied before the block runs.
        let open = format!("true {}{name}", write_operator(*append));
        self.run_sh(container, &open, &self.env, own_io)?;

        io.redirect(stream, spool.try_clone()?);

        Ok(Some(BlockOutput {
            container,
            command: format!("cd {} && cat >>{name}", quote(&files::slashed(self.dir()))),
            spool,
        }))
    }

    /// Appends what a block has written to its file inside the container.
    pub(super) fn deliver(&self, mut output: BlockOutput) -> Result<(), ShellError> {
        output.spool.rewind()?;

        let mut io = self.streams.try_clone()?;
        io.stdin = Some(output.spool);
        self.run_sh(output.container, &output.command, &self.env, io)
    }

    /// The file of a redirect, in which no wildcard counts.
    fn sh_file_name(&self, file: &Word) -> Result<String, ShellError> {
        Ok(quote(&self.expand_one(file)?.text()))
    }

    fn sh_redirect(&self, redirect: &Redirect) -> Result<String, ShellError> {
        Ok(match redirect {
            Redirect::Read(file) => format!("<{}", self.sh_file_name(file)?),
            Redirect::Write {
                stream,
                append,
                file,
            } => {
                let number = if *stream == Stream::Out { 1 } else { 2 };
                let name = self.sh_file_name(file)?;
                format!("{number}{}{name}", write_operator(*append))
            }
            Redirect::Merge(Stream::Out) => "1>&2".to_owned(),
            Redirect::Merge(Stream::Err) => "2>&1".to_owned(),
        })
    }
}

/// The engine's client exits with 1 when the container is gone, and so does `sh` when it cannot
/// open a redirect. So a command's own 1 changes places with [`DISTINCT_NO`] on its way out.
fn with_distinct_no(command: &str) -> String {
    format!(
        "{{ ({command}); code=$?; \
         case $code in 1) exit {DISTINCT_NO};; {DISTINCT_NO}) exit 1;; esac; exit $code; }}"
    )
}

/// Undoes [`with_distinct_no`].
fn from_distinct_no(error: ShellError) -> ShellError {
    match error.code() {
        DISTINCT_NO => ShellError::exit_code(1),
        1 => error.inconclusive(),
        _ => error,
    }
}

fn write_operator(append: bool) -> &'static str {
    if append { ">>" } else { ">" }
}
