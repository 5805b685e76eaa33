//! Refusing an unquoted value that make or sh would have split.
//!
//! No value is split here. A compiler takes the one word `-Iinclude -Werror` for a folder and says
//! nothing, so the config must say which it means.

use gates_config::Problem;
use gates_config::eval::Argument;
use gates_config::syntax::command::{Part, Word};

use super::words::UsedBy;
use super::{Shell, ShellError};

impl Shell<'_> {
    /// Checks each value in a word. `known` is the word with the text of each `$(...)` in place.
    pub(super) fn refuse_unsplit_values(
        &self,
        word: &Word,
        known: &Word,
        used_by: UsedBy,
    ) -> Result<(), ShellError> {
        for (part, known_part) in word.0.iter().zip(&known.0) {
            // `-DCMAKE_CXX_FLAGS=$FLAGS` can only mean one argument.
            if matches!(part, Part::Bare(text) | Part::Quoted(text) if text.contains('=')) {
                break;
            }
            let Some(spelling) = self.spelling(part) else {
                continue;
            };

            // Only a list has no text, and its items are split already.
            let alone = Word(vec![known_part.clone()]);
            let Ok(value) = self.scope.expand_one(&alone, &self.variables, self.span) else {
                continue;
            };

            let text = value.text();
            let content = match used_by {
                UsedBy::Program if holds_several_flags(&text) => "flags",
                UsedBy::Loop if word.0.len() == 1 && holds_several_words(&text) => "words",
                _ => continue,
            };
            if !self.dir().join(&text).exists() {
                return Err(self.refusal(&spelling, content));
            }
        }
        Ok(())
    }

    /// Checks the lines of a `$(...)`, which may be the one line that pkg-config prints.
    pub(super) fn refuse_unsplit_lines(
        &self,
        lines: &[Argument],
        used_by: UsedBy,
    ) -> Result<(), ShellError> {
        if used_by != UsedBy::Program {
            return Ok(());
        }

        for text in lines.iter().map(Argument::text) {
            if holds_several_flags(&text) && !self.dir().join(&text).exists() {
                return Err(self.refusal(&Spelling::of_output(), "flags"));
            }
        }
        Ok(())
    }

    /// `None` unless the part is a value without quotes.
    fn spelling(&self, part: &Part) -> Option<Spelling> {
        match part {
            Part::Variable {
                name, is_quoted, ..
            } if !is_quoted => {
                // A template cannot see a variable that the step itself has assigned.
                let to_split = if self.scope.environment.assigned.contains(name) {
                    "make it a var and write {{ vars.NAME | shellwords }}".to_owned()
                } else {
                    format!("write {{{{ env.{name} | shellwords }}}}")
                };
                Some(Spelling {
                    written: format!("${name}"),
                    to_split,
                })
            }
            Part::Expr { expr, is_quoted } if !is_quoted => Some(Spelling {
                written: expr.to_string(),
                to_split: format!("write {{{{ {} | shellwords }}}}", expr.source().trim()),
            }),
            Part::Output { is_quoted, .. } if !is_quoted => Some(Spelling::of_output()),
            _ => None,
        }
    }

    /// The message leaves out the value, which may be a secret.
    fn refusal(&self, spelling: &Spelling, content: &str) -> ShellError {
        let Spelling { written, to_split } = spelling;
        let message = format!("{written} holds several {content}, and has no quotes");
        let hint = format!("to split it, {to_split}; to keep it whole, write \"{written}\"");
        Problem::new(self.span, message, hint).into()
    }
}

/// How a value is written in the config.
struct Spelling {
    written: String,
    /// What to do to get one argument for each of its words.
    to_split: String,
}

impl Spelling {
    fn of_output() -> Spelling {
        let to_split = "`capture` it in an earlier step and write {{ captured.ID | shellwords }}";
        Spelling {
            written: "$(...)".to_owned(),
            to_split: to_split.to_owned(),
        }
    }
}

fn holds_several_words(text: &str) -> bool {
    text.split_whitespace().nth(1).is_some()
}

/// MSVC's flags start with a slash. So does a path with a blank in it, but only once.
fn holds_several_flags(text: &str) -> bool {
    let with_slash = text.split_whitespace().filter(|word| word.starts_with('/'));
    holds_several_words(text) && (text.split_whitespace().any(is_flag) || with_slash.count() > 1)
}

fn is_flag(word: &str) -> bool {
    let name = word.strip_prefix("--").or(word.strip_prefix('-'));
    name.is_some_and(|name| name.starts_with(|c: char| c.is_ascii_alphabetic()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_are_told_from_prose_and_from_paths() {
        for text in ["-O2 -g", "-o out", "a.o\n--static", "/W4 /WX"] {
            assert!(holds_several_flags(text), "{text}");
        }
        for text in ["-O2 ", "a b", "a - b", "/my files/a", "-----BEGIN KEY-----"] {
            assert!(!holds_several_flags(text), "{text}");
        }
    }
}
