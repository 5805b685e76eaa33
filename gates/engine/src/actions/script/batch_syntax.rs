//! As much of cmd's syntax as it takes to add checks to a script, line by line.

/// The script's lines, where one that ends in `^` includes the next.
pub(super) fn commands_of(script: &str) -> Vec<String> {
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
pub(super) fn is_continued(line: &str) -> bool {
    (line.len() - line.trim_end_matches('^').len()) % 2 == 1
}

pub(super) fn has_open_quote(text: &str) -> bool {
    text.matches('"').count() % 2 == 1
}

pub(super) fn first_word(command: &str) -> String {
    command
        .trim_start_matches([' ', '\t', '@'])
        .split([' ', '\t', '/'])
        .next()
        .unwrap_or_default()
        .to_lowercase()
}

/// A remark, a label or an empty line.
pub(super) fn runs_nothing(command: &str) -> bool {
    let word = first_word(command);
    command.trim().is_empty() || word == "rem" || word.starts_with(':')
}

/// Whether nothing is lost if the line is skipped after a success.
pub(super) fn is_idle(command: &str) -> bool {
    let text = command.trim().to_lowercase();
    let hands_on_code =
        may_end_script(command) && (text.contains("errorlevel") || text.ends_with(" 0"));
    runs_nothing(command)
        || text == ")"
        || (hands_on_code && ["if", "exit"].contains(&first_word(command).as_str()))
}

pub(super) fn opens_block(command: &str) -> bool {
    !runs_nothing(command) && command.trim_end().ends_with('(')
}

pub(super) fn closes_block(command: &str) -> bool {
    command.trim_start().starts_with(')')
}

/// The lines after `for %%x in (` are words, and no commands.
pub(super) fn opens_list(command: &str) -> bool {
    let words: Vec<String> = command
        .replace('(', " ( ")
        .split_whitespace()
        .map(first_word)
        .collect();
    let Some(start) = words.windows(2).rposition(|pair| pair == ["in", "("]) else {
        return false;
    };

    !runs_nothing(command)
        && words[..start].iter().any(|word| word == "for")
        && !words[start..].iter().any(|word| word.contains(')'))
}

/// Of a label or a variable. It must be spelt in the file as it is where it is used.
pub(super) fn has_name_outside_ascii(command: &str) -> bool {
    let command = command.to_lowercase();
    let label = ["goto ", "call :"]
        .iter()
        .find_map(|jump| command.split_once(jump)?.1.split_whitespace().next());
    let variable = command
        .split_once("set ")
        .and_then(|(_, rest)| Some(rest.split_once('=')?.0));
    [label, variable]
        .into_iter()
        .flatten()
        .any(|name| !name.is_ascii())
}

/// Whether it acts on the code of the line before. In a block, `%errorlevel%` is the code from before the block.
pub(super) fn reads_last_code(command: &str, is_in_block: bool) -> bool {
    let first_command = command
        .split(['&', '|'])
        .next()
        .unwrap_or_default()
        .to_lowercase();
    let words: Vec<&str> = first_command.split_whitespace().skip(1).collect();
    let expands_it = first_command.contains("!errorlevel!")
        || (first_command.contains("%errorlevel%") && !is_in_block);
    match first_word(command).as_str() {
        "if" => expands_it || matches!(words[..], ["errorlevel", ..] | ["not", "errorlevel", ..]),
        "set" | "goto" | "exit" => expands_it,
        _ => false,
    }
}

/// Whether it may end the script with code 0 on purpose. What follows `||` does so only by saying so.
pub(super) fn may_end_script(command: &str) -> bool {
    let command = command.to_lowercase();
    let (usual, on_failure) = command.split_once("||").unwrap_or((&command, ""));
    let mut words = usual.split(|letter: char| !letter.is_alphanumeric());
    words.any(|word| word == "exit" || word == "eof")
        || ["exit 0", "exit /b 0"]
            .iter()
            .any(|success| on_failure.contains(success))
}

/// Where the first `) else` is.
pub(super) fn end_of_branch(code: &str) -> Option<usize> {
    let is_before_else = |at: &usize| {
        let before = &code[..*at];
        let after = &code[at + 1..];
        !has_open_quote(before)
            && !before.ends_with('^')
            && first_word(after).split('(').next() == Some("else")
    };
    code.match_indices(')')
        .map(|(at, _)| at)
        .find(is_before_else)
}

/// Where a closing `& rem` or `& ::` starts, which would swallow a check.
pub(super) fn start_of_remark(command: &str) -> usize {
    let is_remark = |at: &usize| {
        let before = &command[..*at];
        let after = &command[at + 1..];
        !has_open_quote(before) && !before.ends_with(['^', '&']) && runs_nothing(after)
    };
    command
        .match_indices('&')
        .map(|(at, _)| at)
        .find(is_remark)
        .unwrap_or(command.len())
}
