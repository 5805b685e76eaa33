//! GitHub's `${{ }}` expressions.

/// Text in which GitHub is to evaluate nothing.
pub fn inert(text: &str) -> String {
    text.replace("${{", "$ {{")
}

pub fn embed(expression: &str) -> String {
    format!("${{{{ {expression} }}}}")
}

/// Text as a literal in an expression.
pub fn string(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// GitHub takes a condition with its braces or without.
pub fn without_braces(condition: &str) -> &str {
    let condition = condition.trim();
    let inner = condition
        .strip_prefix("${{")
        .and_then(|rest| rest.strip_suffix("}}"));
    inner
        .filter(|inner| !inner.contains("${{"))
        .map_or(condition, str::trim)
}

/// `None` if there is no condition.
pub fn all_of(conditions: impl IntoIterator<Item = String>) -> Option<String> {
    let mut conditions = Vec::from_iter(conditions);
    if conditions.len() < 2 {
        return conditions.pop();
    }

    let grouped = |condition: String| {
        if condition.contains("||") {
            format!("({condition})")
        } else {
            condition
        }
    };

    Some(Vec::from_iter(conditions.into_iter().map(grouped)).join(" && "))
}

/// Text as part of an id, an artifact's name or a cache key.
pub fn slug(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii_alphanumeric(), "-")
        .trim_matches('-')
        .to_owned()
}
