//! Choosing among the tags of one commit.

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Part<'a> {
    /// As `-rc` in `v1.0-rc1`, which comes before `v1.0`.
    Suffix(&'a str),
    End,
    Dot,
    Number(u128),
}

/// The highest version. A release beats its candidates, and any version a name such as `latest`.
pub(super) fn highest(tags: Vec<String>) -> Option<String> {
    tags.into_iter()
        .max_by(|one, other| (version(one), one).cmp(&(version(other), other)))
}

/// The parts of a tag from its first digit on, which compare as versions do.
fn version(tag: &str) -> Vec<Part<'_>> {
    let mut parts = Vec::new();
    let mut rest = tag.trim_start_matches(|c: char| !c.is_ascii_digit());
    while let Some(first) = rest.chars().next() {
        let end = rest
            .find(|c: char| c.is_ascii_digit() != first.is_ascii_digit())
            .unwrap_or(rest.len());
        let (text, after) = rest.split_at(end);
        parts.push(match text.parse() {
            Ok(number) => Part::Number(number),
            Err(_) if text == "." || text == ".post" => Part::Dot,
            Err(_) => Part::Suffix(text),
        });
        rest = after;
    }

    parts.push(Part::End);
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_go_by_version() {
        let rising = [
            "latest",
            "v1.6.0-beta2",
            "v1.6.0-rc2",
            "v1.6.0-rc10",
            "v1.6.0",
            "v1.6.0.post1",
            "1.9",
            "v1.10.0",
        ];
        for pair in rising.windows(2) {
            assert_eq!(
                highest(vec![pair[1].to_owned(), pair[0].to_owned()]).as_deref(),
                Some(pair[1])
            );
        }
    }
}
