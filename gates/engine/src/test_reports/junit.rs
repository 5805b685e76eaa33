//! Reading the JUnit XML of ctest, GoogleTest, Catch2, doctest, pytest, nextest and the like.

use std::sync::Arc;

use gates_exec::events::{Secrets, TestCase};
use gates_exec::step::{OutputScan, uncolored};
use roxmltree::{Document, Node, ParsingOptions};

/// The whole tree is held in memory. This is enough for half a million tests.
const MOST_NODES: u32 = 4_000_000;
/// Of a name, a path, or a line of a message.
const MOST_CHARACTERS: usize = 1000;
/// Each test has a copy of its suite's name.
const MOST_CHARACTERS_OF_A_SUITE: usize = 200;
/// How Catch2 marks a failure under `[!mayfail]` and `[!shouldfail]`.
const CATCH2_MAY_FAIL: &str = "TEST_CASE tagged with !mayfail";
/// The elements that mark a failure.
const FAILURES: [&str; 2] = ["failure", "error"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    Passed,
    Skipped,
    Failed,
    /// The test ran and failed, as it is marked to.
    FailedAsExpected,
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

pub(super) struct Report {
    pub entries: Vec<Entry>,
    pub is_from_ctest: bool,
}

/// Why a file is no JUnit report.
#[derive(Debug, thiserror::Error)]
pub(super) enum ParseError {
    #[error(transparent)]
    Xml(#[from] roxmltree::Error),
    #[error("it starts with <{0}>, and not with <testsuites>")]
    OtherRoot(String),
    #[error("it has more than {MOST_NODES} elements and texts")]
    TooManyNodes,
}

/// XML allows no control character, but some test runners copy a test's output as it is. This
/// stands in for ESC while the text is parsed.
const ESCAPE_STAND_IN: char = '\u{241b}';

/// The tests in a report, with secrets masked.
pub(super) fn parse(xml: &str, secrets: &Arc<Secrets>) -> Result<Report, ParseError> {
    let xml = without_forbidden_characters(xml);

    let options = ParsingOptions {
        nodes_limit: MOST_NODES,
        ..ParsingOptions::default()
    };
    let document = match Document::parse_with_options(&xml, options) {
        Err(roxmltree::Error::NodesLimitReached) => return Err(ParseError::TooManyNodes),
        other => other?,
    };

    let root = document.root_element().tag_name().name();
    if !["testsuites", "testsuite"].contains(&root) {
        return Err(ParseError::OtherRoot(cut(root, MOST_CHARACTERS)));
    }

    let tests = document.descendants().filter(is_test);
    Ok(Report {
        entries: tests.map(|node| entry(node, secrets)).collect(),
        is_from_ctest: is_ctests_suite(document.root_element()),
    })
}

/// A runner may write such a character as it is, or as a reference such as `&#x1B;`.
fn without_forbidden_characters(xml: &str) -> String {
    let mut kept = String::with_capacity(xml.len());
    let mut rest = xml;
    while let Some(first) = rest.chars().next() {
        let (meant, length) = reference_at(rest).unwrap_or((first, first.len_utf8()));
        let (written, after) = rest.split_at(length);
        match meant {
            '\x1b' => kept.push(ESCAPE_STAND_IN),
            '\t' | '\r' | '\n' | ' '..='\u{fffd}' | '\u{10000}'.. => kept.push_str(written),
            _ => {}
        }
        rest = after;
    }
    kept
}

/// The character of the numeric reference with which `text` starts, and that reference's length.
fn reference_at(text: &str) -> Option<(char, usize)> {
    let rest = text.strip_prefix("&#")?;
    let end = rest.find(|c: char| !c.is_ascii_alphanumeric())?;
    rest[end..].strip_prefix(';')?;

    let code = match rest[..end].strip_prefix('x') {
        Some(digits) => u32::from_str_radix(digits, 16).ok()?,
        None => rest[..end].parse().ok()?,
    };
    Some((char::from_u32(code)?, "&#;".len() + end))
}

/// Other runners put `<testsuites>` around their suites, or do not count disabled tests.
fn is_ctests_suite(root: Node) -> bool {
    root.has_tag_name("testsuite") && root.has_attribute("disabled")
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
    let mut failures = children(case, &FAILURES);
    failures.retain(|failure| !is_only_a_warning(failure));

    let skips = children(case, &["skipped"]);
    let retried = children(case, &["flakyFailure", "flakyError"]);
    let status = case.attribute("status");

    // GoogleTest 1.10 marks a skip only in `result`.
    let is_skipped = matches!(status, Some("notrun" | "disabled"))
        || case.attribute("result") == Some("skipped")
        || !skips.is_empty();

    if skips
        .iter()
        .any(|skip| marks_expected_failure(skip, &failures))
    {
        (Verdict::FailedAsExpected, String::new())
    } else if !failures.is_empty() || status == Some("fail") {
        (Verdict::Failed, detail(case, &failures))
    } else if status == Some("notrun") && !skips.iter().all(is_on_purpose) {
        (Verdict::Failed, detail(case, &skips))
    } else if !retried.is_empty() {
        (Verdict::Flaky, detail(case, &retried))
    } else if is_skipped {
        (Verdict::Skipped, String::new())
    } else {
        (Verdict::Passed, String::new())
    }
}

/// doctest writes a `WARN`, a `WARN_EQ` and the like as failures, and passes the test.
fn is_only_a_warning(failure: &Node) -> bool {
    failure
        .attribute("type")
        .is_some_and(|check| check == "WARN" || check.starts_with("WARN_"))
}

/// pytest writes no failure for the one that was expected, so any other is that of a fixture.
fn marks_expected_failure(skip: &Node, failures: &[Node]) -> bool {
    skip.attribute("message") == Some(CATCH2_MAY_FAIL)
        || (skip.attribute("type") == Some("pytest.xfail") && failures.is_empty())
}

/// ctest also writes a test that it could not start as skipped.
fn is_on_purpose(skip: &Node) -> bool {
    skip.attribute("message")
        .is_none_or(|why| why.starts_with("SKIP_") || why == "Disabled")
}

fn entry(node: Node, secrets: &Arc<Secrets>) -> Entry {
    let (verdict, reason) = verdict(node);
    let own = node.attribute("name").unwrap_or_default();
    let full_name = match node.attribute("classname") {
        Some(class) if !class.is_empty() && class != own => format!("{class}.{own}"),
        _ => own.to_owned(),
    };

    let case = TestCase {
        name: name(&full_name, secrets),
        message: message(&reason, secrets),
        file: node.attribute("file").map(|file| name(file, secrets)),
        line: node.attribute("line").and_then(|line| line.parse().ok()),
    };

    let suite = node
        .parent_element()
        .and_then(|suite| suite.attribute("name"));
    Entry {
        suite: cut(suite.unwrap_or_default(), MOST_CHARACTERS_OF_A_SUITE),
        verdict,
        case,
    }
}

/// A name from a report, as one short line. The mask comes first, since it would not recognise a
/// part of a secret.
pub(super) fn name(text: &str, secrets: &Arc<Secrets>) -> String {
    cut(&shown(text, secrets), MOST_CHARACTERS).replace(['\r', '\n'], " ")
}

/// Why a test failed, as a few short lines.
pub(super) fn message(text: &str, secrets: &Arc<Secrets>) -> String {
    let excerpt = OutputScan::excerpt_of(&shown(text, secrets));
    let lines = excerpt.lines.iter().map(|line| cut(line, MOST_CHARACTERS));
    Vec::from_iter(lines).join("\n")
}

fn cut(text: &str, most_characters: usize) -> String {
    match text.char_indices().nth(most_characters) {
        Some((end, _)) => format!("{} [cut]", &text[..end]),
        None => text.to_owned(),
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
            <testcase name='g'><skipped message='TEST_CASE tagged with !mayfail'/><error/></testcase>
            <testcase name='h'><skipped/><failure type='CHECK'>before the skip</failure></testcase>
            <testcase name='i&#10;j'><failure type='WARN_EQ'/></testcase>
            <testcase name='k'><failure type='WARN'>a</failure><failure type='WARNING'>b</failure></testcase>
            </testsuite></testsuites>";
        let cases = parse(xml, &Arc::default()).unwrap().entries;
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
                "Flaky f once",
                "FailedAsExpected g ",
                "Failed h before the skip",
                "Passed i j ",
                "Failed k b"
            ]
        );

        for (at, _) in xml.char_indices() {
            assert!(parse(&xml[..at], &Arc::default()).is_err());
        }
    }
}
