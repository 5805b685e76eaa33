//! What counts as a name, and which name a misspelt one was meant to be.

/// Bounds the cost of comparing two names, which grows with the product of their lengths.
const MAX_COMPARED_CHARS: usize = 100;
const MAX_LISTED_CANDIDATES: usize = 40;

/// Whether the text can name a variable: ASCII letters, digits and `_`, with no digit first.
pub fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(is_identifier_char)
}

fn is_identifier_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// The letters, digits and underscores that the text starts with. There may be none.
pub(crate) fn leading_name(text: &str) -> &str {
    let end = text.find(|c| !is_identifier_char(c)).unwrap_or(text.len());
    &text[..end]
}

/// The candidate that `wrong` is most likely a misspelling of.
pub fn closest<'a>(wrong: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wrong = comparable(wrong);
    let max_distance = wrong.len().div_ceil(3);

    let (distance, name) = candidates
        .into_iter()
        .map(|name| (strsim::damerau_levenshtein(&wrong, &comparable(name)), name))
        .min()?;
    (distance <= max_distance).then_some(name)
}

/// The name without the differences that do not count: letter case, and `_` for `-`.
fn comparable(name: &str) -> String {
    let folded = name.to_lowercase().replace('_', "-");
    folded.chars().take(MAX_COMPARED_CHARS).collect()
}

/// The hint for an unknown name: "did you mean ...?", or else the list to choose from.
pub fn suggest<'a>(wrong: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let mut candidates: Vec<&str> = candidates.into_iter().collect();
    if candidates.is_empty() {
        return "none is defined".to_owned();
    }
    if let Some(name) = closest(wrong, candidates.iter().copied()) {
        return format!("did you mean `{name}`?");
    }

    candidates.truncate(MAX_LISTED_CANDIDATES);
    format!("choose from: {}", candidates.join(", "))
}
