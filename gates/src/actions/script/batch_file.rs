//! Turning a cmd script into a batch file that stops at a failing line, for which cmd has no setting.

/// No space before it, which `echo` and `set` would keep.
const CHECK: &str = "|| call :xtask_failed";
const START: [&str; 2] = ["@echo off", r#""%SystemRoot%\System32\chcp.com" 65001 >nul"#];
/// Some commands fail without setting a code. `exit` without `/b` also leaves the user's subroutines.
const END: [&str; 4] = ["exit /b %errorlevel%", ":xtask_failed", "if %errorlevel% neq 0 exit %errorlevel%", "exit 1"];
/// They cannot fail, or do so in ordinary use, as `set X=` does if there is no X.
const UNCHECKED: [&str; 7] = ["rem", "set", "setlocal", "endlocal", "goto", "exit", "shift"];

pub(super) struct BatchFile {
    pub text: String,
    /// The script's text outside ASCII. Variables reach cmd as they are, in whatever code page it reads files.
    pub variables: Vec<(String, String)>,
}

impl BatchFile {
    pub fn of(script: &str, is_batch_file: &dyn Fn(&str) -> bool) -> BatchFile {
        let commands = commands_of(script);
        let mut file = BatchFile { text: START.join("\n") + "\n", variables: Vec::new() };
        let mut is_in_list = false;
        for (index, command) in commands.iter().enumerate() {
            let next = commands[index + 1..].iter().find(|next| !runs_nothing(next));
            is_in_list &= !command.contains(')');
            let mut checked = command.clone();
            if !is_in_list {
                checked = with_call(&checked, is_batch_file);
                if !next.is_some_and(|next| judges_last_line(next)) {
                    checked = with_check(&checked);
                }
            }
            is_in_list |= opens_list(command);
            if runs_nothing(command) || names_label(command) {
                file.text += &checked;
            } else {
                file.push_with_variables(&checked);
            }
            file.text.push('\n');
        }
        file.text = (file.text + &END.join("\n") + "\n").replace('\n', "\r\n");
        file
    }

    fn push_with_variables(&mut self, mut rest: &str) {
        while let Some(first) = rest.chars().next() {
            let length = match first {
                '%' => length_of_reference(rest),
                _ if first.is_ascii() => 1,
                _ => rest.find(|next: char| next.is_ascii()).unwrap_or(rest.len()),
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

/// The script's lines, where one that ends in `^` includes the next.
fn commands_of(script: &str) -> Vec<String> {
    let mut commands: Vec<String> = Vec::new();
    for line in script.lines() {
        match commands.last_mut() {
            Some(last) if is_continued(last) => *last += &format!("\n{line}"),
            _ => commands.push(line.to_owned()),
        }
    }
    commands
}

/// `^^` is a plain caret.
fn is_continued(line: &str) -> bool {
    (line.len() - line.trim_end_matches('^').len()) % 2 == 1
}

fn first_word(command: &str) -> String {
    command.trim_start_matches([' ', '\t', '@']).split([' ', '\t', '/']).next().unwrap_or_default().to_lowercase()
}

/// A remark, a label or an empty line.
fn runs_nothing(command: &str) -> bool {
    let word = first_word(command);
    command.trim().is_empty() || word == "rem" || word.starts_with(':')
}

/// Labels are searched for in the file as it is written.
fn names_label(command: &str) -> bool {
    let command = command.to_lowercase();
    let label = ["goto ", "call :"].iter().find_map(|jump| command.split_once(jump)?.1.split_whitespace().next());
    label.is_some_and(|label| !label.is_ascii())
}

/// The lines after `for %%x in (` are words, and no commands.
fn opens_list(command: &str) -> bool {
    first_word(command) == "for" && !command.contains(')')
}

/// In `b || exit /b %errorlevel%`, the code is that of `b`.
fn judges_last_line(command: &str) -> bool {
    let first_command = command.split(['&', '|']).next().unwrap_or_default();
    ["if", "set", "goto", "exit"].contains(&first_word(command).as_str())
        && first_command.to_lowercase().contains("errorlevel")
}

/// Without `call`, a batch file never returns, and the rest of the script would be skipped in silence.
fn with_call(command: &str, is_batch_file: &dyn Fn(&str) -> bool) -> String {
    let rest = command.trim_start_matches([' ', '\t', '@']);
    let program = match rest.strip_prefix('"') {
        Some(quoted) => quoted.split('"').next(),
        None => rest.split([' ', '\t', '&', '|', '<', '>']).next(),
    };
    let is_needed = |program: &str| program.starts_with(['%', '!']) || is_batch_file(program);
    if runs_nothing(command) || !program.is_some_and(is_needed) {
        return command.to_owned();
    }
    format!("{}call {rest}", &command[..command.len() - rest.len()])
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

/// Where the first `) else` is.
fn end_of_branch(code: &str) -> Option<usize> {
    let is_before_else = |at: &usize| {
        let (before, after) = (&code[..*at], &code[at + 1..]);
        !has_open_quote(before) && !before.ends_with('^') && first_word(after).split('(').next() == Some("else")
    };
    code.match_indices(')').map(|(at, _)| at).find(is_before_else)
}

fn needs_check(code: &str) -> bool {
    let trimmed = code.trim();
    let is_bracket_only = trimmed.ends_with('(') || trimmed == ")";
    let is_exempt = UNCHECKED.contains(&first_word(code).as_str()) && !code.contains('&');
    let is_unfinished = has_open_quote(code) || opens_list(code) || trimmed.ends_with('&') || is_continued(code);
    !(runs_nothing(code) || is_exempt || is_bracket_only || is_unfinished)
}

fn has_open_quote(text: &str) -> bool {
    text.matches('"').count() % 2 == 1
}

/// Where a closing `& rem` or `& ::` starts, which would swallow the check.
fn start_of_remark(command: &str) -> usize {
    let is_remark = |at: &usize| {
        let (before, after) = (&command[..*at], &command[at + 1..]);
        !has_open_quote(before) && !before.ends_with(['^', '&']) && runs_nothing(after)
    };
    command.match_indices('&').map(|(at, _)| at).find(is_remark).unwrap_or(command.len())
}

/// Of `%%`, `%1`, `%~dp0` as far as its `~`, or `%NAME%`, at the start of `text`.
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
        let text = BatchFile::of(script, &|name| name.ends_with("npm")).text.replace("\r\n", "\n").replace(CHECK, "?");
        let lines: Vec<&str> = text.lines().collect();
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
    fn what_may_be_a_batch_file_is_called() {
        let script = "npm ci\n  @\"my npm\" a\n%TOOL% b\ncall npm c\ngit npm";
        assert_eq!(body(script), "call npm ci?\n  @call \"my npm\" a?\ncall %TOOL% b?\ncall npm c?\ngit npm?");
    }

    #[test]
    fn text_outside_ascii_goes_through_variables() {
        let script = "type größe %1é %%fü %NÄME% 100%%ß\ngoto ä";
        let expected = "type gr%XTASK_TEXT_0%e %1%XTASK_TEXT_1% %%f%XTASK_TEXT_2% %NÄME% 100%%%XTASK_TEXT_3%?\ngoto ä";
        assert_eq!(body(script), expected);
        let values: Vec<String> =
            BatchFile::of(script, &|_| false).variables.into_iter().map(|(_, value)| value).collect();
        assert_eq!(values, ["öß", "é", "ü", "ß"]);
    }
}
