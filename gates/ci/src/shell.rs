//! Commands for each runner's own shell: bash or sh on Linux, and PowerShell on Windows, where
//! there may be no bash.

use gates_config::syntax;
use gates_host::Os;

use crate::pipeline::{CommandLine, JobVariable, Word, WordPiece};

/// Gives the name of the environment variable in which a provider's jobs have a value.
pub type VariableNames = fn(JobVariable) -> &'static str;

pub fn command_line(command: &CommandLine, os: Os, names: VariableNames) -> String {
    let words: Vec<String> = command
        .words
        .iter()
        .map(|word| spell(word, os, names))
        .collect();
    words.join(" ")
}

/// As [`command_line`], so that a cancel reaches the program and not only its shell.
pub fn cancellable_command_line(command: &CommandLine, os: Os, names: VariableNames) -> String {
    let line = command_line(command, os, names);
    match os {
        Os::Linux => format!("exec {line}"),
        Os::Windows => line,
    }
}

/// A command that prints the date in UTC, as the template name `date` has it.
pub fn print_date(os: Os) -> &'static str {
    match os {
        Os::Linux => "date -u +%F",
        Os::Windows => "[DateTime]::UtcNow.ToString('s').Substring(0, 10)",
    }
}

/// Any text as one word.
pub fn quote(text: &str, os: Os) -> String {
    match os {
        Os::Linux => syntax::quote(text),
        Os::Windows => powershell_string(text),
    }
}

fn spell(word: &Word, os: Os, names: VariableNames) -> String {
    match (word, os) {
        (Word::Text(text), Os::Windows) if is_bare_in_powershell(text) => text.clone(),
        (Word::Text(text), _) => quote(text, os),
        (Word::Expanded(pieces), _) => expanded_string(pieces, os, names),
    }
}

fn expanded_string(pieces: &[WordPiece], os: Os, names: VariableNames) -> String {
    let mut spelled = String::new();
    for piece in pieces {
        spelled += &match (piece, os) {
            (WordPiece::Text(text), _) => text.clone(),
            (WordPiece::Variable(variable), Os::Linux) => format!("${{{}}}", names(*variable)),
            (WordPiece::Variable(variable), Os::Windows) => {
                format!("${{env:{}}}", names(*variable))
            }
        };
    }

    format!("\"{spelled}\"")
}

/// Whether PowerShell passes the text on unchanged without quotes.
fn is_bare_in_powershell(text: &str) -> bool {
    let is_name = text.chars().all(|c| c.is_ascii_alphabetic() || c == '-');
    let is_small_number = text
        .parse::<u8>()
        .is_ok_and(|number| number.to_string() == text);

    is_name || is_small_number
}

/// Windows PowerShell reads a script in the system's code page, so a character outside ASCII is
/// written as its number.
fn powershell_string(text: &str) -> String {
    let mut spelled = String::new();
    for unit in text.encode_utf16() {
        match char::from_u32(unit.into()).filter(char::is_ascii) {
            Some(c @ ('$' | '`' | '"' | '{')) => spelled.extend(['`', c]),
            Some(c) => spelled.push(c),
            None => spelled += &format!("$([char]{unit})"),
        }
    }

    format!("\"{spelled}\"")
}
