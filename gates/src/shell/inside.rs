//! One command in the gate's container. Lines, `&&` and pipes are still evaluated here; files, globs and
//! programs are the container's.

use super::{Flow, Io, Shell};
use crate::eval::{Argument, Container};
use crate::host::env::Env;

use crate::syntax::builtin::{Builtin, Reading};
use crate::syntax::command::{Redirect, Stream};
use crate::syntax::quote;

/// The word for `sh`, in which only written wildcards are left unquoted.
fn word(argument: &Argument) -> String {
    let piece = |(text, wild): (&str, bool)| match wild {
        true => text
            .chars()
            .map(|c| if c.is_alphanumeric() || "*?[]!-/.".contains(c) { c.to_string() } else { format!("\\{c}") })
            .collect(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    };
    Some(argument.pattern.pieces().map(piece).collect::<String>())
        .filter(|text| !text.is_empty())
        .unwrap_or_else(|| quote(""))
}

impl Shell<'_> {
    pub(super) fn inside(
        &mut self,
        container: &Container,
        arguments: &[Argument],
        redirects: &[Redirect],
        env: &Env,
        mut io: Io,
    ) -> Result<(), Flow> {
        let (name, rest) = (arguments[0].text(), &arguments[1..]);
        let builtin = Builtin::named(&name);
        let mut words: Vec<String> = match builtin {
            Some(builtin @ (Builtin::Export | Builtin::Exit | Builtin::Sleep)) => {
                return self.builtin(builtin, &name, rest, &mut io);
            }
            Some(Builtin::Echo) => {
                let no_newline = rest.first().is_some_and(|first| first.written && first.text() == "-n");
                let text = rest[usize::from(no_newline)..].iter().map(word).collect::<Vec<_>>().join(" ");
                vec![format!("set -- {text}; printf '%s{}' \"$*\"", if no_newline { "" } else { "\\n" })]
            }
            Some(
                builtin @ (Builtin::Cat
                | Builtin::Cd
                | Builtin::Cp
                | Builtin::Mkdir
                | Builtin::Mv
                | Builtin::Rm
                | Builtin::Touch),
            ) => {
                self.refuse_inside(builtin, &name, rest)?;
                let (flags, operands): (Vec<&Argument>, Vec<&Argument>) = rest
                    .iter()
                    .partition(|argument| argument.written && builtin.read(&argument.text()) != Reading::Operand);
                let flags = flags.into_iter().map(Argument::text).filter(|flag| flag != "--");
                // With a trailing slash, the image's rm would follow a link.
                let operand = |argument: &Argument| {
                    if builtin == Builtin::Rm {
                        word(&Argument { pattern: argument.pattern.without_trailing_slash(), ..argument.clone() })
                    } else {
                        word(argument)
                    }
                };
                [name]
                    .into_iter()
                    .chain(flags)
                    .chain(["--".to_owned()])
                    .chain(operands.into_iter().map(operand))
                    .collect()
            }
            Some(_) => [name].into_iter().chain(rest.iter().map(word)).collect(),
            None => ["exec".to_owned()].into_iter().chain(arguments.iter().map(word)).collect(),
        };
        for redirect in redirects {
            let number = |stream: &Stream| if *stream == Stream::Out { 1 } else { 2 };
            words.push(match redirect {
                Redirect::Read(file) => format!("<{}", quote(&self.one(file)?.text())),
                Redirect::Write { stream, append, file } => {
                    format!("{}>{}{}", number(stream), if *append { ">" } else { "" }, quote(&self.one(file)?.text()))
                }
                Redirect::Merge(stream) => format!("{}>&{}", number(stream), 3 - number(stream)),
            });
        }
        let command = container.command(self.context, &words.join(" "), self.dir(), env, io.stdin.is_some());
        self.run_program(&command, io)?;
        if let (Some(Builtin::Cd), Some(folder)) = (builtin, rest.last()) {
            self.change_dir(folder.text().as_ref(), Some(folder));
        }
        Ok(())
    }
}
