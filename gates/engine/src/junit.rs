//! Reading the JUnit XML of ctest, GoogleTest, pytest, nextest and the like.

use std::sync::Arc;

use gates_exec::events::{Excerpt, Secrets, TestCase};
use gates_exec::step::uncolored;
use roxmltree::{Document, Node};

const MOST_LINES: usize = 20;
/// The elements that mark a failure.
const FAILURES: [&str; 2] = ["failure", "error"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    Passed,
    Skipped,
    Failed,
    /// The test failed, and then passed when it was run again.
    Flaky,
}

/// One test in a report.
#[derive(Clone)]
pub(super) struct Entry {
    pub suite: String,
    pub verdict: Verdict,
    pub case: TestCase,
}

/// Why a file is no JUnit report.
#[derive(Debug, thiserror::Error)]
pub(super) enum ParseError {
    #[error(transparent)]
    Xml(#[from] roxmltree::Error),
    #[error("it starts with <{0}>, and not with <testsuites>")]
    OtherRoot(String),
}

/// XML allows no control character, but some test runners copy a test's output as it is. This
/// stands in for ESC while the text is parsed.
const ESCAPE_STAND_IN: char = '\u{241b}';

/// The tests in a report, with secrets masked.
pub(super) fn parse(xml: &str, secrets: &Arc<Secrets>) -> Result<Vec<Entry>, ParseError> {
    let xml = xml
        .replace('\x1b', &ESCAPE_STAND_IN.to_string())
        .replace(|c: char| c < ' ' && !"\t\r\n".contains(c), "");
    let document = Document::parse(&xml)?;

    let root = document.root_element().tag_name().name();
    if !["testsuites", "testsuite"].contains(&root) {
        return Err(ParseError::OtherRoot(root.to_owned()));
    }

    let tests = document.descendants().filter(is_test);
    Ok(tests.map(|node| entry(node, secrets)).collect())
}

/// A suite that could not be set up has an error of its own, and then counts as a test.
fn is_test(node: &Node) -> bool {
    node.has_tag_name("testcase")
        || (node.has_tag_name("testsuite") && !children(*node, &FAILURES).is_empty())
}

fn children<'a, 'xml>(node: Node<'a, 'xml>, names: &[&str]) -> Vec<Node<'a, 'xml>> {
    node.children()
        .filter(|child| names.contains(&child.tag_name().name()))
        .collect()
}

/// The verdict, and for a test that has failed at some time the reason.
fn verdict(case: Node) -> (Verdict, String) {
    let failures = children(case, &FAILURES);
    let skips = children(case, &["skipped"]);
    let retried = children(case, &["flakyFailure", "flakyError"]);
    let status = case.attribute("status");

    if !failures.is_empty() || status == Some("fail") {
        (Verdict::Failed, detail(case, &failures))
    } else if status == Some("notrun") && !skips.iter().all(is_on_purpose) {
        (Verdict::Failed, detail(case, &skips))
    } else if !retried.is_empty() {
        (Verdict::Flaky, detail(case, &retried))
    } else if matches!(status, Some("notrun" | "disabled")) || !skips.is_empty() {
        (Verdict::Skipped, String::new())
    } else {
        (Verdict::Passed, String::new())
    }
}

/// ctest also writes a test that it could not start as skipped.
fn is_on_purpose(skip: &Node) -> bool {
    skip.attribute("message")
        .is_none_or(|why| why.starts_with("SKIP_") || why == "Disabled")
}

fn entry(node: Node, secrets: &Arc<Secrets>) -> Entry {
    let (verdict, reason) = verdict(node);
    let own = node.attribute("name").unwrap_or_default();
    let name = match node.attribute("classname") {
        Some(class) if !class.is_empty() && class != own => format!("{class}.{own}"),
        _ => own.to_owned(),
    };

    let case = TestCase {
        name: shown(&name, secrets),
        message: last_lines(&shown(&reason, secrets)),
        file: node.attribute("file").map(|file| shown(file, secrets)),
        line: node.attribute("line").and_then(|line| line.parse().ok()),
    };

    let suite = node
        .parent_element()
        .and_then(|suite| suite.attribute("name"));
    Entry {
        suite: suite.unwrap_or_default().to_owned(),
        verdict,
        case,
    }
}

/// Text from a report, without colours and secrets.
fn shown(text: &str, secrets: &Arc<Secrets>) -> String {
    secrets.mask_text(&uncolored(&text.replace(ESCAPE_STAND_IN, "\x1b")))
}

/// What the `failures` of a test say about it.
fn detail(case: Node, failures: &[Node]) -> String {
    let mut parts: Vec<&str> = failures.iter().map(text_of).collect();
    parts.retain(|text| !text.is_empty());

    // ctest gives only a short message, and the test's output.
    if parts.is_empty() {
        parts.extend(
            failures
                .iter()
                .filter_map(|failure| failure.attribute("message")),
        );
        parts.extend(children(case, &["system-out"]).iter().map(text_of));
    }

    parts.join("\n").trim().to_owned()
}

fn text_of<'a>(node: &Node<'a, '_>) -> &'a str {
    node.text().map_or("", str::trim)
}

/// A traceback and a test's output both end with what went wrong.
fn last_lines(text: &str) -> String {
    let lines: Vec<&str> = text.lines().collect();
    let left_out = lines.len().saturating_sub(MOST_LINES);
    let kept = lines[left_out..].join("\n");

    match Excerpt::gap(left_out) {
        Some(gap) => format!("{gap}\n{kept}"),
        None => kept,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_mark_a_case_is_read() {
        let xml = "<testsuites><testsuite>
            <testcase classname='a' name='a' status='run'/>
            <testcase name='b' status='fail'><failure message='Timeout'/><system-out>\x1b[31mslow</system-out></testcase>
            <testcase classname='S' name='c' status='notrun'/>
            <testcase name='d'><skipped/></testcase>
            <testcase name='x' status='notrun'><skipped message='Unable to find executable'/></testcase>
            <testcase name='y'><system-out>\x1b]0;open\0</system-out></testcase>
            <testsuite name='z'><error message='no set-up'/></testsuite>
            <testcase name='e'><error message='short'>long</error></testcase>
            <testcase name='f'><flakyFailure>once</flakyFailure></testcase>
            </testsuite></testsuites>";
        let cases = parse(xml, &Arc::default()).unwrap();
        let shown = Vec::from_iter(cases.iter().map(|Entry { verdict, case, .. }| {
            format!("{verdict:?} {} {}", case.name, case.message)
        }));
        assert_eq!(
            shown,
            [
                "Passed a ",
                "Failed b Timeout\nslow",
                "Skipped S.c ",
                "Skipped d ",
                "Failed x Unable to find executable",
                "Passed y ",
                "Failed z no set-up",
                "Failed e long",
                "Flaky f once"
            ]
        );

        for (at, _) in xml.char_indices() {
            assert!(parse(&xml[..at], &Arc::default()).is_err());
        }
    }
}
