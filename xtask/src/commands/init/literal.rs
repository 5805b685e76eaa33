//! Putting names from the project into the config's text.

/// Text as a TOML string. Every JSON string is one.
pub(super) fn string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Texts as a TOML array, on one line.
pub(super) fn list<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    let strings: Vec<String> = items
        .into_iter()
        .map(|item| string(item.as_ref()))
        .collect();
    format!("[{}]", strings.join(", "))
}

/// A command as a TOML string. One that is long gets more lines, which break between its parts.
pub(super) fn long_command(parts: &[String]) -> String {
    const WIDTH: usize = 110;

    let mut lines: Vec<String> = Vec::new();
    for part in parts {
        match lines.last_mut() {
            Some(line) if line.len() + part.len() < WIDTH => *line += &format!(" {part}"),
            _ => lines.push(part.clone()),
        }
    }

    match lines.as_slice() {
        [only] => string(only),
        lines => format!("'''{} '''", lines.join(" \\\n    ")),
    }
}

/// Whether a name means just itself in a template, in a command and in a glob.
pub(super) fn is_plain(name: &str) -> bool {
    !name.is_empty() && name.chars().all(is_plain_character)
}

fn is_plain_character(c: char) -> bool {
    c.is_alphanumeric() || " _-+=@,./".contains(c)
}
