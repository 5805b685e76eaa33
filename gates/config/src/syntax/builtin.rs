//! The built-in commands and the flags that each takes.

use super::SyntaxError;
use super::command::{Part, Word};
use super::cursor::USE_A_SCRIPT;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Builtin {
    Cat,
    Cd,
    /// Only as `command -v`.
    Command,
    Cp,
    Echo,
    Exit,
    Export,
    False,
    Mkdir,
    Mv,
    Rm,
    Set,
    Sleep,
    Test,
    /// `test`, spelt `[ ... ]`.
    Bracket,
    Touch,
    True,
}

pub(crate) const UNARY_TESTS: &[&str] = &["-e", "-f", "-d", "-s", "-x", "-L", "-h", "-n", "-z"];
pub(crate) const BINARY_TESTS: &[&str] =
    &["=", "==", "!=", "-eq", "-ne", "-lt", "-le", "-gt", "-ge"];

const LONG_FLAGS: &[(&str, char)] = &[
    ("--recursive", 'r'),
    ("--force", 'f'),
    ("--parents", 'p'),
    ("--verbose", 'v'),
];

/// What one written word means to a built-in.
#[derive(Debug, PartialEq)]
pub enum ArgumentKind {
    Flags(String),
    EndOfFlags,
    Operand,
    Unknown,
}

impl Builtin {
    pub fn named(name: &str) -> Option<Builtin> {
        Some(match name {
            "cat" => Builtin::Cat,
            "cd" => Builtin::Cd,
            "command" => Builtin::Command,
            "cp" => Builtin::Cp,
            "echo" => Builtin::Echo,
            "exit" => Builtin::Exit,
            "export" => Builtin::Export,
            "false" => Builtin::False,
            "mkdir" => Builtin::Mkdir,
            "mv" => Builtin::Mv,
            "rm" => Builtin::Rm,
            "set" => Builtin::Set,
            "sleep" => Builtin::Sleep,
            "test" => Builtin::Test,
            "[" => Builtin::Bracket,
            "touch" => Builtin::Touch,
            "true" | ":" => Builtin::True,
            _ => return None,
        })
    }

    /// The letters of its flags, or `None` if its words are never flags.
    fn flags(self) -> Option<&'static str> {
        match self {
            Builtin::Cat | Builtin::Cd | Builtin::Touch | Builtin::Export => Some(""),
            Builtin::Cp => Some("rRafpvLP"),
            Builtin::Mkdir => Some("pv"),
            Builtin::Mv => Some("fv"),
            Builtin::Rm => Some("rRfv"),
            _ => None,
        }
    }

    /// Only for text written in the config. A substituted value is always an operand.
    pub fn classify(self, word: &str) -> ArgumentKind {
        let (Some(known), Some(letters)) = (self.flags(), word.strip_prefix('-')) else {
            return ArgumentKind::Operand;
        };

        match letters {
            "" => return ArgumentKind::Operand,
            "-" => return ArgumentKind::EndOfFlags,
            _ => {}
        }

        // `cp --parents` is not `cp -p`.
        if self == Builtin::Cp && word == "--parents" {
            return ArgumentKind::Unknown;
        }

        if let Some((_, letter)) = LONG_FLAGS.iter().find(|(name, _)| *name == word)
            && known.contains(*letter)
        {
            return ArgumentKind::Flags(letter.to_string());
        }

        if letters.chars().all(|letter| known.contains(letter)) {
            return ArgumentKind::Flags(letters.to_owned());
        }
        ArgumentKind::Unknown
    }
}

/// Refuses what a built-in would only reject in the middle of a run.
pub(super) fn check(words: &[Word], at: usize) -> Result<(), SyntaxError> {
    let Some((name, arguments)) = words.split_first() else {
        return Ok(());
    };
    let Some(name) = name.literal() else {
        return Ok(());
    };
    let Some(builtin) = Builtin::named(&name) else {
        return Ok(());
    };

    let hint = format!("to run the system's own {name}, give its full path or use a `script` step");
    let written: Vec<Option<String>> = arguments.iter().map(Word::literal).collect();
    match builtin {
        Builtin::Echo => {
            let first = written.first().and_then(Option::as_deref);
            if matches!(first, Some("-e" | "-ne" | "-en" | "-E")) {
                return Err(SyntaxError::new(
                    at,
                    "the built-in echo takes only the flag -n",
                    hint,
                ));
            }
        }
        Builtin::Test | Builtin::Bracket => return check_test(builtin, &written, at),
        Builtin::Command if written.len() != 2 || written[0].as_deref() != Some("-v") => {
            return Err(SyntaxError::new(
                at,
                "the portable language has only `command -v NAME`",
                USE_A_SCRIPT,
            ));
        }
        Builtin::Set => {
            let words: Option<Vec<String>> = written.into_iter().collect();
            if words
                .and_then(|words| tracing_after_set(&words, false))
                .is_none()
            {
                let hint =
                    "a failing command always fails the step; to go on after one, write `|| true`";
                return Err(SyntaxError::new(
                    at,
                    "`set` takes only -e, -u, -x, +x and -o pipefail",
                    hint,
                ));
            }
            return Ok(());
        }
        Builtin::Export => check_export(arguments, at)?,
        _ => {}
    }

    for word in written.iter().flatten() {
        match builtin.classify(word) {
            ArgumentKind::EndOfFlags => break,
            ArgumentKind::Unknown => {
                return Err(SyntaxError::new(
                    at,
                    format!("the built-in {name} has no flag `{word}`"),
                    hint,
                ));
            }
            ArgumentKind::Flags(_) | ArgumentKind::Operand => {}
        }
    }
    Ok(())
}

/// Whether commands are traced after `set` with these words. `None` if it does not take them. All options but `-x`
/// ask for what is always so.
pub fn tracing_after_set(words: &[String], mut is_tracing: bool) -> Option<bool> {
    let mut words = words.iter().peekable();
    words.peek()?;
    while let Some(word) = words.next() {
        let (sign, letters) = word
            .split_at_checked(1)
            .filter(|(_, letters)| !letters.is_empty())?;
        for letter in letters.chars() {
            let option = if letter == 'o' {
                words.next()?.clone()
            } else {
                letter.to_string()
            };
            match (sign, option.as_str()) {
                ("-" | "+", "x" | "xtrace") => is_tracing = sign == "-",
                ("-", "e" | "E" | "u" | "errexit" | "nounset" | "pipefail") => {}
                _ => return None,
            }
        }
    }
    Some(is_tracing)
}

fn check_export(arguments: &[Word], at: usize) -> Result<(), SyntaxError> {
    for word in arguments {
        // A name that comes from a value can only be checked when the step runs.
        let Some(Part::Bare(text) | Part::Quoted(text)) = word.0.first() else {
            continue;
        };
        if !text.split('=').next().is_some_and(super::is_identifier) {
            return Err(SyntaxError::new(
                at,
                "export takes words of the form NAME=value",
                "write export NAME=value",
            ));
        }
    }
    Ok(())
}

fn check_test(builtin: Builtin, written: &[Option<String>], at: usize) -> Result<(), SyntaxError> {
    let mut words: Vec<Option<&str>> = written.iter().map(Option::as_deref).collect();
    if builtin == Builtin::Bracket && words.pop() != Some(Some("]")) {
        return Err(SyntaxError::new(
            at,
            "this `[` has no `]`",
            "end the test with a space and `]`",
        ));
    }

    match words.strip_prefix(&[Some("!")]).unwrap_or(&words) {
        [] | [_] => Ok(()),
        [Some(operator), _] if UNARY_TESTS.contains(operator) => Ok(()),
        [_, Some(operator), _] if BINARY_TESTS.contains(operator) => Ok(()),
        _ => {
            let hint = format!(
                "it knows {} and {}; join tests with && and ||",
                UNARY_TESTS.join(" "),
                BINARY_TESTS.join(" ")
            );
            Err(SyntaxError::new(
                at,
                "the built-in test does not understand these words",
                hint,
            ))
        }
    }
}
