//! The built-in commands and the flags that each takes.

use super::command::Word;
use super::error::Mistake;
use super::names::is_identifier;

/// A command that the runner carries out itself, so that it means the same on every system.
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

const UNARY_TESTS: &[&str] = &["-e", "-f", "-d", "-s", "-x", "-L", "-h", "-n", "-z"];
const BINARY_TESTS: &[&str] = &["=", "==", "!=", "-eq", "-ne", "-lt", "-le", "-gt", "-ge"];

const LONG_FLAGS: &[(&str, char)] = &[
    ("--recursive", 'r'),
    ("--force", 'f'),
    ("--parents", 'p'),
    ("--verbose", 'v'),
];

/// What one written word means to a built-in.
#[derive(Debug, PartialEq)]
pub enum ArgumentKind {
    /// The letters of one or more flags. A long flag is given as its letter.
    Flags(String),
    /// `--`
    EndOfFlags,
    Operand,
    /// A flag that the built-in does not have.
    Unknown,
}

impl Builtin {
    /// The built-in that a command's first word names, if any.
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

    /// The letters of the built-in's flags, or `None` if its words are never flags.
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

    /// What a word that is written in the config means. A substituted value is always an operand.
    pub fn classify(self, word: &str) -> ArgumentKind {
        let Some(known) = self.flags() else {
            return ArgumentKind::Operand;
        };
        let Some(letters) = word.strip_prefix('-') else {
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
pub(super) fn check(words: &[Word]) -> Result<(), Mistake> {
    let Some((name, arguments)) = words.split_first() else {
        return Ok(());
    };
    let Some(name) = name.literal() else {
        return Ok(());
    };
    let Some(builtin) = Builtin::named(&name) else {
        return Ok(());
    };

    // A word that holds a value is `None`: only the run can check it.
    let literals: Vec<Option<String>> = arguments.iter().map(Word::literal).collect();
    let written: Vec<Option<&str>> = literals.iter().map(Option::as_deref).collect();

    match builtin {
        Builtin::Echo => check_echo(&written),
        Builtin::Test => check_test(&written),
        Builtin::Bracket => match written.as_slice() {
            [test @ .., Some("]")] => check_test(test),
            _ => Err(Mistake::UnclosedTest),
        },
        Builtin::Command => match written.as_slice() {
            [Some("-v"), _] => Ok(()),
            _ => Err(Mistake::CommandForm),
        },
        Builtin::Set => check_set(literals),
        Builtin::Export => {
            check_export(arguments)?;
            check_flags(builtin, &name, &written)
        }
        _ => check_flags(builtin, &name, &written),
    }
}

fn check_flags(builtin: Builtin, name: &str, written: &[Option<&str>]) -> Result<(), Mistake> {
    for &word in written.iter().flatten() {
        match builtin.classify(word) {
            ArgumentKind::Flags(_) | ArgumentKind::Operand => {}
            ArgumentKind::EndOfFlags => break,
            ArgumentKind::Unknown => {
                return Err(Mistake::UnknownFlag {
                    builtin: name.to_owned(),
                    flag: word.to_owned(),
                });
            }
        }
    }
    Ok(())
}

fn check_echo(written: &[Option<&str>]) -> Result<(), Mistake> {
    match written.first() {
        Some(Some("-e" | "-ne" | "-en" | "-E")) => Err(Mistake::EchoFlag),
        _ => Ok(()),
    }
}

fn check_export(arguments: &[Word]) -> Result<(), Mistake> {
    // A name that comes from a value can only be checked when the step runs.
    for text in arguments.iter().filter_map(Word::leading_text) {
        let name = text.split_once('=').map_or(text, |(name, _)| name);
        if !is_identifier(name) {
            return Err(Mistake::ExportForm);
        }
    }
    Ok(())
}

fn check_test(written: &[Option<&str>]) -> Result<(), Mistake> {
    match written.strip_prefix(&[Some("!")]).unwrap_or(written) {
        [] | [_] => Ok(()),
        [Some(operator), _] if UNARY_TESTS.contains(operator) => Ok(()),
        [_, Some(operator), _] if BINARY_TESTS.contains(operator) => Ok(()),
        _ => Err(Mistake::TestForm {
            unary: UNARY_TESTS,
            binary: BINARY_TESTS,
        }),
    }
}

fn check_set(literals: Vec<Option<String>>) -> Result<(), Mistake> {
    let words: Option<Vec<String>> = literals.into_iter().collect();
    match words {
        Some(words) if tracing_after_set(&words, false).is_some() => Ok(()),
        _ => Err(Mistake::SetOption),
    }
}

/// Whether commands are traced after `set` with these words, or `None` if `set` does not take them.
/// Every option but `-x` asks for what the portable language always does.
pub fn tracing_after_set(words: &[String], mut is_tracing: bool) -> Option<bool> {
    if words.is_empty() {
        return None;
    }

    let mut words = words.iter();
    while let Some(word) = words.next() {
        let (sign, letters) = word.split_at_checked(1)?;
        if letters.is_empty() {
            return None;
        }

        for letter in letters.chars() {
            let option = match letter {
                'o' => words.next()?.clone(),
                _ => letter.to_string(),
            };

            match (sign, option.as_str()) {
                ("-", "x" | "xtrace") => is_tracing = true,
                ("+", "x" | "xtrace") => is_tracing = false,
                ("-", "e" | "E" | "u" | "errexit" | "nounset" | "pipefail") => {}
                _ => return None,
            }
        }
    }
    Some(is_tracing)
}
