//! Spelling a command's arguments for a container's `sh`, with the meaning they have on the host.

use gates_config::eval::Argument;
use gates_config::syntax::builtin::{ArgumentKind, Builtin};
use gates_config::syntax::quote;

use super::args::{classify, starts_with_flag};

/// The word for `sh`, in which only written wildcards are left unquoted.
pub(super) fn sh_word(argument: &Argument) -> String {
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

pub(super) fn sh_command(name: &str, arguments: &[Argument]) -> Vec<String> {
    let mut words = vec![name.to_owned()];
    words.extend(arguments.iter().map(sh_word));
    words
}

/// Uses `printf`, since what `echo` does with backslashes differs between shells.
pub(super) fn sh_echo(arguments: &[Argument]) -> String {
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
pub(super) fn sh_file_command(builtin: Builtin, name: &str, arguments: &[Argument]) -> Vec<String> {
    let mut words = vec![name.to_owned()];
    let mut operands = Vec::new();

    for (kind, argument) in classify(builtin, arguments) {
        match kind {
            ArgumentKind::Flags(_) | ArgumentKind::Unknown => words.push(argument.text()),
            ArgumentKind::EndOfFlags => {}
            ArgumentKind::Operand if builtin == Builtin::Rm => {
                // With a trailing slash, the image's rm would follow a link.
                let pattern = argument.pattern.without_trailing_slash();
                operands.push(sh_word(&Argument {
                    pattern,
                    ..argument.clone()
                }));
            }
            ArgumentKind::Operand => operands.push(sh_word(argument)),
        }
    }

    words.push("--".to_owned());
    words.extend(operands);
    words
}
