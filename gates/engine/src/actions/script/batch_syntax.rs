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

/// The command's name, in lower case.
pub(super) fn first_word(command: &str) -> String {
    let command = command.trim_start_matches([' ', '\t', '@']);
    text_before(command, &[' ', '\t', '/']).to_lowercase()
}

/// `text` up to the first of `ends`, or all of it.
fn text_before<'a>(text: &'a str, ends: &[char]) -> &'a str {
    match text.split_once(ends) {
        Some((before, _)) => before,
        None => text,
    }
}

/// Whether the line is a remark, a label or empty.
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

/// Whether the line ends inside `for %%x in (`. The lines after that are words, and no commands.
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

/// Whether the command names such a label or variable. The name must be spelt in the file as it is
/// where it is used.
pub(super) fn has_name_outside_ascii(command: &str) -> bool {
    let command = command.to_lowercase();
    let label = ["goto ", "call :"]
        .iter()
        .find_map(|jump| command.split_once(jump)?.1.split_whitespace().next());
    let variable = command
        .split_once("set ")
        .and_then(|(_, rest)| Some(rest.split_once('=')?.0));

    label
        .into_iter()
        .chain(variable)
        .any(|name| !name.is_ascii())
}

/// Whether the command acts on the code of the line before. In a block, `%errorlevel%` is the code
/// from before the block.
pub(super) fn reads_last_code(command: &str, is_in_block: bool) -> bool {
    let first_command = text_before(command, &['&', '|']).to_lowercase();
    let words: Vec<&str> = first_command.split_whitespace().skip(1).collect();
    let expands_it = first_command.contains("!errorlevel!")
        || (first_command.contains("%errorlevel%") && !is_in_block);

    match first_word(command).as_str() {
        "if" => expands_it || matches!(words[..], ["errorlevel", ..] | ["not", "errorlevel", ..]),
        "set" | "goto" | "exit" => expands_it,
        _ => false,
    }
}

/// Whether the command may end the script with code 0 on purpose. After `||`, only an explicit 0
/// counts.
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
    for (at, _) in code.match_indices(')') {
        let before = &code[..at];
        let is_plain_text = has_open_quote(before) || before.ends_with('^');

        if !is_plain_text && text_before(&first_word(&code[at + 1..]), &['(']) == "else" {
            return Some(at);
        }
    }
    None
}

/// Where a closing `& rem` or `& ::` starts, which would swallow a check. Without one, the end.
pub(super) fn start_of_remark(command: &str) -> usize {
    for (at, _) in command.match_indices('&') {
        let before = &command[..at];
        let starts_command = !has_open_quote(before) && !before.ends_with(['^', '&']);

        if starts_command && runs_nothing(&command[at + 1..]) {
            return at;
        }
    }
    command.len()
}
