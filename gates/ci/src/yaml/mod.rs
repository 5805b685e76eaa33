//! A generated file's text: comments that say where it comes from, and then the YAML.

mod value;

use serde::Serialize;
use serde_saphyr::SerializeError;

pub use self::value::{Inline, Table, Value};
use crate::pipeline::ConfigLocation;

/// The first line of each file that `xtask ci PROVIDER` writes for a config. It tells those from all
/// other files.
pub fn header(provider: &str, location: &ConfigLocation) -> String {
    comment(&format!(
        "Written by `xtask ci {provider}` from {}.",
        location.path()
    ))
}

/// Whether two files start with the same comments and mean the same. Quoting and layout
/// do not count, since they may differ between versions of xtask, or after a formatter has run.
pub fn is_same_workflow(found: &str, generated: &str) -> bool {
    if found == generated {
        return true;
    }
    if !opening_comments(found).eq(opening_comments(generated)) {
        tracing::debug!("the workflow differs in its opening comments");
        return false;
    }

    match (meaning(found), meaning(generated)) {
        (Ok(found), Ok(generated)) => found == generated,
        _ => {
            tracing::debug!("the workflow differs: it is not valid YAML");
            false
        }
    }
}

/// `notes` become comments below the header.
pub fn write(
    header: String,
    notes: &[&str],
    content: &impl Serialize,
) -> Result<String, SerializeError> {
    let mut lines = vec![header];
    lines.extend(notes.iter().map(|note| comment(note)));
    lines.push(to_yaml(content)?);

    Ok(lines.join("\n"))
}

fn to_yaml(value: &impl Serialize) -> Result<String, SerializeError> {
    // A command or an expression stays on one line, however long.
    let options = serde_saphyr::ser_options! {
        compact_list_indent: false,
        folded_wrap_chars: usize::MAX,
    };

    serde_saphyr::to_string_with_options(value, options)
}

fn meaning(text: &str) -> Result<serde_json::Value, serde_saphyr::Error> {
    // To GitHub, `on` and `yes` are text.
    let options = serde_saphyr::options! { strict_booleans: true };
    serde_saphyr::from_str_with_options(text, options)
}

fn opening_comments(text: &str) -> impl Iterator<Item = &str> {
    text.lines().take_while(|line| line.starts_with('#'))
}

fn comment(text: &str) -> String {
    format!("# {}", text.replace(is_unprintable, " "))
}

/// Whether YAML refuses a character in a comment, or may take it for the end of the line.
fn is_unprintable(c: char) -> bool {
    c.is_control() || ['\u{2028}', '\u{2029}', '\u{feff}', '\u{fffe}', '\u{ffff}'].contains(&c)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{RngAlgorithm, TestRng, TestRunner};
    use serde_json::json;
    use serde_saphyr::FlowMap;

    use super::*;

    const TRICKY_TEXT: &str = "(a|on|No|1|\\.5|-|~|: |:| #|#|'|\"|\\\\|\n|\r|\t| |\\$\\{\\{|\\}\\}|\
                               \\(|é|\u{85}|\u{2028}|\u{7f}|\\||&|!|,|\\?|\\[){0,6}";

    #[derive(Serialize)]
    struct Sample {
        items: (Table, FlowMap<Table>, Value),
    }

    #[test]
    fn any_text_is_read_back_as_it_was() {
        let rng = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
        let mut runner = TestRunner::new_with_rng(ProptestConfig::with_cases(2000), rng);

        let result = runner.run(&TRICKY_TEXT, |text| {
            let table = Table::default()
                .with("text", text.as_str())
                .with("list", vec![text.as_str()])
                .with("keys", Table::default().with(&text, true));
            let items = (table.clone(), FlowMap(table), text.as_str().into());
            let written = to_yaml(&Sample { items }).unwrap();

            let read: serde_json::Value = serde_saphyr::from_str(&written).expect(&written);
            let table = json!({ "text": text, "list": [text], "keys": { &text: true } });
            prop_assert_eq!(
                read,
                json!({ "items": [table, table, text] }),
                "{}",
                written
            );

            let survives_trimming = written.lines().all(|line| !line.ends_with([' ', '\t']));
            prop_assert!(survives_trimming, "{}", written);
            Ok(())
        });
        result.unwrap();
    }

    #[test]
    fn only_the_opening_comments_and_the_meaning_count() {
        let generated = "# Header.\n\"on\":\n  push: null\nrow: {cell: all, fast: true}\n";
        let found = "# Header.\non:\n  push:\nrow: {\"cell\":\"all\",\"fast\":true} # mine\n";
        assert!(is_same_workflow(found, generated));

        for (old, new) in [
            ("Header.", "Another."),
            ("Header.", "Header.\n# A warning."),
            ("all", "one"),
            ("true", "\"true\""),
            ("true", "yes"),
            ("push:", "push:\n  push:"),
            ("}", ""),
        ] {
            assert!(
                !is_same_workflow(&found.replace(old, new), generated),
                "{new}"
            );
        }
    }
}
