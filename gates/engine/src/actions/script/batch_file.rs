//! Turning a cmd script into a batch file that stops at a failing line. cmd has no such setting.

use super::batch_syntax::{
    closes_block, commands_of, end_of_branch, first_word, has_name_outside_ascii, has_open_quote,
    is_continued, is_idle, may_end_script, opens_block, opens_list, reads_last_code, runs_nothing,
    start_of_remark,
};

/// Appended to each command, with no space before it: `echo` and `set` would keep one.
const CHECK: &str = "|| call :xtask_failed";
const START: [&str; 2] = [
    "@echo off",
    r#""%SystemRoot%\System32\chcp.com" 65001 >nul"#,
];
/// Some commands fail without setting a code. `exit` without `/b` also leaves the user's
/// subroutines.
const END: [&str; 4] = [
    "exit /b %errorlevel%",
    ":xtask_failed",
    "if %errorlevel% neq 0 exit %errorlevel%",
    "exit 1",
];
/// Names the file in which the script notes the number of each command that it starts.
pub(super) const PROGRESS: &str = "XTASK_PROGRESS";
/// These commands cannot fail, or fail in ordinary use, as `set X=` does if there is no X.
const UNCHECKED: [&str; 6] = ["set", "setlocal", "endlocal", "goto", "exit", "shift"];

/// Why a script that ended with code 0 has not passed.
#[derive(Debug, thiserror::Error)]
pub(super) enum EndedEarly {
    #[error("cmd did not run the script")]
    NeverStarted,
    #[error("the script ended early, at `{0}`; a batch file returns only after `call`")]
    At(String),
}

pub(super) struct BatchFile {
    pub text: String,
    /// The script's text outside ASCII. Variables reach cmd as they are, whatever code page it
    /// reads files in.
    pub variables: Vec<(String, String)>,
    commands: Vec<String>,
}

impl BatchFile {
    pub fn of(script: &str) -> BatchFile {
        let commands = commands_of(script);
        let mut file = BatchFile {
            text: START.join("\n") + "\n",
            variables: Vec::new(),
            commands: commands.clone(),
        };

        let mut is_in_list = false;
        let mut depth = 0;
        for (index, command) in commands.iter().enumerate() {
            if !is_in_list && !runs_nothing(command) && !closes_block(command) {
                file.text += &note_progress(index);
            }

            depth += i32::from(opens_block(command)) - i32::from(closes_block(command));
            let next = commands[index + 1..]
                .iter()
                .find(|next| !runs_nothing(next));
            let is_judged_by_script = next.is_some_and(|next| reads_last_code(next, depth > 0));

            is_in_list &= !command.contains(')');
            let checked = if is_in_list || is_judged_by_script {
                command.clone()
            } else {
                with_check(command)
            };

            is_in_list |= opens_list(command);
            if runs_nothing(command) || has_name_outside_ascii(command) {
                file.text += &checked;
            } else {
                file.push_with_variables(&checked);
            }
            file.text.push('\n');
        }

        file.text += &note_progress(commands.len());
        file.text = (file.text + &END.join("\n") + "\n").replace('\n', "\r\n");
        file
    }

    /// Checks a script that ended with code 0, and left `progress` in the file of [`PROGRESS`]. A
    /// batch file that is started without `call` never returns, so the rest of the script may have
    /// been skipped in silence.
    pub fn check_ending(&self, progress: &str) -> Result<(), EndedEarly> {
        let Ok(index) = progress.trim().parse::<usize>() else {
            return Err(EndedEarly::NeverStarted);
        };
        let Some([last, skipped @ ..]) = self.commands.get(index..) else {
            return Ok(());
        };

        if may_end_script(last) || skipped.iter().all(|line| is_idle(line)) {
            return Ok(());
        }
        Err(EndedEarly::At(last.trim().to_owned()))
    }

    /// Appends text, with a variable in place of each run of characters outside ASCII.
    fn push_with_variables(&mut self, mut rest: &str) {
        while let Some(first) = rest.chars().next() {
            let length = match first {
                '%' => length_of_reference(rest),
                _ if first.is_ascii() => 1,
                _ => rest
                    .find(|next: char| next.is_ascii())
                    .unwrap_or(rest.len()),
            };

            let (piece, after) = rest.split_at(length);
            if first.is_ascii() {
                self.text += piece;
            } else {
                let name = format!("XTASK_TEXT_{}", self.variables.len());
                self.text += &format!("%{name}%");
                self.variables.push((name, piece.to_owned()));
            }
            rest = after;
        }
    }
}

/// `echo` leaves `errorlevel` as it is.
fn note_progress(index: usize) -> String {
    format!("@>\"%{PROGRESS}%\" echo {index}\n")
}

fn with_check(command: &str) -> String {
    let (code, remark) = command.split_at(start_of_remark(command));

    // A check at the line's end belongs to the last branch alone.
    let mut checked = String::new();
    let mut rest = code;
    while let Some(end) = end_of_branch(rest) {
        let (branch, after) = rest.split_at(end);
        let inside = branch.rsplit('(').next().unwrap_or(branch);
        checked += branch;
        if needs_check(inside) {
            checked += CHECK;
        }

        checked.push(')');
        rest = &after[1..];
    }

    checked += rest;
    if needs_check(code) {
        checked += CHECK;
    }
    checked + remark
}

fn needs_check(code: &str) -> bool {
    let trimmed = code.trim();
    let is_bracket_only = trimmed.ends_with('(') || trimmed == ")";
    let is_exempt = UNCHECKED.contains(&first_word(code).as_str()) && !code.contains('&');
    let is_unfinished =
        has_open_quote(code) || opens_list(code) || trimmed.ends_with('&') || is_continued(code);
    !(runs_nothing(code) || is_exempt || is_bracket_only || is_unfinished)
}

/// The length of `%%`, `%1`, `%~dp0` as far as its `~`, or `%NAME%`, at the start of `text`.
fn length_of_reference(text: &str) -> usize {
    let rest = &text[1..];
    if rest.starts_with(|next: char| next.is_ascii_digit() || "%*~".contains(next)) {
        return 2;
    }

    rest.find('%').map_or(1, |end| end + 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn body(script: &str) -> String {
        let text = BatchFile::of(script)
            .text
            .replace("\r\n", "\n")
            .replace(CHECK, "?");
        let lines: Vec<&str> = text
            .lines()
            .filter(|line| !line.contains(PROGRESS))
            .collect();
        lines[START.len()..lines.len() - END.len()].join("\n")
    }

    #[test]
    fn commands_are_checked_and_nothing_else_changes() {
        let marked = [
            "a?\nb c?",
            "if x==y (\n  a?\n) else (\n  b?\n)",
            "for %%f in (\n  one\n  two\n) do a %%f?",
            "a ^\n  b?\nc ^^?",
            "set X=\n@rem a\n:label\n\ngoto label\nset Y=1& a?",
            "a ?& rem why\nb \"x & rem y\"?",
            "a\n\nif errorlevel 1 b?",
            "a?\nb || exit /b %errorlevel%?",
            "if a==b (c?) else if d==e (set X=) ELSE (f)?",
            "if a==b (c \") else\"?) else (\n  d?\n) else (e)?",
            "echo \"open",
        ];
        for script in marked {
            assert_eq!(body(&script.replace('?', "")), script);
        }

        assert_eq!(body("a\r\nb\r\n"), "a?\nb?");
    }

    #[test]
    fn a_script_may_end_only_at_its_end_or_where_it_says_so() {
        let file = BatchFile::of(
            "a\nb || exit /b 1\nc || exit /b 0\nif x goto :EOF\nif y (\n  d\n)\nrem e",
        );
        let may_end: Vec<usize> = (0..=8)
            .filter(|index| file.check_ending(&format!("{index}\r\n")).is_ok())
            .collect();
        assert_eq!(may_end, [2, 3, 5, 6, 7, 8]);
        assert!(file.check_ending("").is_err());
    }

    #[test]
    fn text_outside_ascii_goes_through_variables() {
        let script = "type größe %1é %%fü %NÄME% 100%%ß\ngoto ä";
        let expected = "type gr%XTASK_TEXT_0%e %1%XTASK_TEXT_1% %%f%XTASK_TEXT_2% %NÄME% \
                        100%%%XTASK_TEXT_3%?\ngoto ä";
        assert_eq!(body(script), expected);

        let values: Vec<String> = BatchFile::of(script)
            .variables
            .into_iter()
            .map(|(_, value)| value)
            .collect();
        assert_eq!(values, ["öß", "é", "ü", "ß"]);
    }
}
