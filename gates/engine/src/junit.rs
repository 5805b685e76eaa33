//! Reading the JUnit XML of ctest, GoogleTest, pytest, nextest and the like.

use std::sync::Arc;

use roxmltree::{Document, Node};

use gates_exec::events::{Excerpt, Secrets, TestCase};
use gates_exec::step::uncolored;

const MOST_LINES: usize = 20;
const FAILURES: [&str; 2] = ["failure", "error"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    Passed,
    Skipped,
    Failed,
    Flaky,
}

#[derive(Clone)]
pub(super) struct Entry {
    pub suite: String,
    pub verdict: Verdict,
    pub case: TestCase,
}

/// XML allows no control character, but some runners copy a test's output as it is. ESC goes by this until it is parsed.
const ESCAPE_STAND_IN: char = '\u{241b}';

pub(super) fn parse(xml: &str, secrets: &Arc<Secrets>) -> Result<Vec<Entry>, String> {
    let xml = xml
        .replace('\x1b', &ESCAPE_STAND_IN.to_string())
        .replace(|c: char| c < ' ' && !"\t\r\n".contains(c), "");
    let document = Document::parse(&xml).map_err(|error| error.to_string())?;
    let root = document.root_element().tag_name().name();
    if !["testsuites", "testsuite"].contains(&root) {
        return Err(format!(
            "it starts with <{root}>, and not with <testsuites>"
        ));
    }

    // A suite that could not be set up has an error of its own, and stands for a test then.
    let counts = |node: &Node| {
        node.has_tag_name("testcase")
            || (node.has_tag_name("testsuite") && !children(*node, &FAILURES).is_empty())
    };

    Ok(document
        .descendants()
        .filter(counts)
        .map(|node| entry(node, secrets))
        .collect())
}

fn children<'a>(node: Node<'a, 'a>, names: &[&str]) -> Vec<Node<'a, 'a>> {
    node.children()
        .filter(|child| names.contains(&child.tag_name().name()))
        .collect()
}

/// With the reason, for one that has failed at some time.
fn verdict(case: Node) -> (Verdict, String) {
    let failures = children(case, &FAILURES);
    let skips = children(case, &["skipped"]);
    let retried = children(case, &["flakyFailure", "flakyError"]);
    let status = case.attribute("status").unwrap_or_default();

    // ctest writes a test that it could not start as skipped.
    let is_on_purpose = |skip: &Node| {
        skip.attribute("message")
            .is_none_or(|why| why.starts_with("SKIP_") || why == "Disabled")
    };

    if !failures.is_empty() || status == "fail" {
        (Verdict::Failed, detail(case, &failures))
    } else if status == "notrun" && !skips.iter().all(is_on_purpose) {
        (Verdict::Failed, detail(case, &skips))
    } else if !retried.is_empty() {
        (Verdict::Flaky, detail(case, &retried))
    } else if ["notrun", "disabled"].contains(&status) || !skips.is_empty() {
        (Verdict::Skipped, String::new())
    } else {
        (Verdict::Passed, String::new())
    }
}

fn entry(node: Node, secrets: &Arc<Secrets>) -> Entry {
    let (verdict, reason) = verdict(node);
    let shown = |text: &str| secrets.mask_text(&uncolored(&text.replace(ESCAPE_STAND_IN, "\x1b")));
    let own = node.attribute("name").unwrap_or_default();
    let name = match node.attribute("classname") {
        Some(class) if !class.is_empty() && class != own => format!("{class}.{own}"),
        _ => own.to_owned(),
    };

    let file = node.attribute("file").map(shown);
    let line = node.attribute("line").and_then(|line| line.parse().ok());
    let suite = node
        .parent_element()
        .and_then(|suite| suite.attribute("name"))
        .unwrap_or_default()
        .to_owned();
    Entry {
        suite,
        verdict,
        case: TestCase {
            name: shown(&name),
            message: last_lines(&shown(&reason)),
            file,
            line,
        },
    }
}

fn detail(case: Node, failures: &[Node]) -> String {
    let text_of = |node: &Node| node.text().unwrap_or_default().trim().to_owned();
    let mut parts = Vec::from_iter(failures.iter().map(text_of).filter(|text| !text.is_empty()));
    if parts.is_empty() {
        // ctest has only the test's output.
        parts.extend(
            failures
                .iter()
                .filter_map(|failure| failure.attribute("message"))
                .map(str::to_owned),
        );
        parts.extend(
            case.children()
                .filter(|child| child.has_tag_name("system-out"))
                .map(|output| text_of(&output)),
        );
    }

    parts.join("\n").trim().to_owned()
}

/// A traceback and a test's output both end with what went wrong.
fn last_lines(text: &str) -> String {
    let lines = Vec::from_iter(text.lines().map(str::to_owned));
    let left_out = lines.len().saturating_sub(MOST_LINES);
    Vec::from_iter(
        Excerpt::gap(left_out)
            .into_iter()
            .chain(lines.into_iter().skip(left_out)),
    )
    .join("\n")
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
