//! Reading the JUnit XML of ctest, GoogleTest, pytest, nextest and the like.

use std::sync::Arc;

use roxmltree::{Document, Node};

use crate::events::{Excerpt, Secrets, TestCase};
use crate::step::uncolored;

const MOST_LINES: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    Passed,
    Skipped,
    Failed,
    Flaky,
}

pub(super) fn parse(xml: &str, secrets: &Arc<Secrets>) -> Result<Vec<(Verdict, TestCase)>, String> {
    // XML allows no control character, but some runners copy a test's output as it is.
    let xml = uncolored(xml);
    let document = Document::parse(&xml).map_err(|error| error.to_string())?;
    let root = document.root_element().tag_name().name();
    if !["testsuites", "testsuite"].contains(&root) {
        return Err(format!("it starts with <{root}>, and not with <testsuites>"));
    }
    Ok(document.descendants().filter(|node| node.has_tag_name("testcase")).map(|node| case(node, secrets)).collect())
}

fn case(node: Node, secrets: &Arc<Secrets>) -> (Verdict, TestCase) {
    let children =
        |names: [&str; 2]| Vec::from_iter(node.children().filter(|child| names.contains(&child.tag_name().name())));
    let (failures, retried) = (children(["failure", "error"]), children(["flakyFailure", "flakyError"]));
    let status = node.attribute("status").unwrap_or_default();
    let (verdict, details) = if !failures.is_empty() || status == "fail" {
        (Verdict::Failed, detail(node, &failures))
    } else if !retried.is_empty() {
        (Verdict::Flaky, detail(node, &retried))
    } else if ["notrun", "disabled"].contains(&status) || node.children().any(|child| child.has_tag_name("skipped")) {
        (Verdict::Skipped, String::new())
    } else {
        (Verdict::Passed, String::new())
    };
    let own = node.attribute("name").unwrap_or_default();
    let name = match node.attribute("classname") {
        Some(class) if !class.is_empty() && class != own => format!("{class}.{own}"),
        _ => own.to_owned(),
    };
    let case = TestCase {
        name: secrets.mask_text(&name),
        message: last_lines(&secrets.mask_text(&details)),
        file: node.attribute("file").map(|file| secrets.mask_text(file)),
        line: node.attribute("line").and_then(|line| line.parse().ok()),
    };
    (verdict, case)
}

fn detail(case: Node, failures: &[Node]) -> String {
    let text_of = |node: &Node| node.text().unwrap_or_default().trim().to_owned();
    let mut parts = Vec::from_iter(failures.iter().map(text_of).filter(|text| !text.is_empty()));
    if parts.is_empty() {
        // ctest has only the test's output.
        parts.extend(failures.iter().filter_map(|failure| failure.attribute("message")).map(str::to_owned));
        parts.extend(case.children().filter(|child| child.has_tag_name("system-out")).map(|output| text_of(&output)));
    }
    parts.join("\n").trim().to_owned()
}

/// A traceback and a test's output both end with what went wrong.
fn last_lines(text: &str) -> String {
    let lines = Vec::from_iter(text.lines().map(str::to_owned));
    let left_out = lines.len().saturating_sub(MOST_LINES);
    Vec::from_iter(Excerpt::gap(left_out).into_iter().chain(lines.into_iter().skip(left_out))).join("\n")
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
            <testcase name='e'><error message='short'>long</error></testcase>
            <testcase name='f'><flakyFailure>once</flakyFailure></testcase>
            </testsuite></testsuites>";
        let cases = parse(xml, &Arc::default()).unwrap();
        let shown =
            Vec::from_iter(cases.iter().map(|(verdict, case)| format!("{verdict:?} {} {}", case.name, case.message)));
        assert_eq!(
            shown,
            ["Passed a ", "Failed b Timeout\nslow", "Skipped S.c ", "Skipped d ", "Failed e long", "Flaky f once"]
        );
        for (at, _) in xml.char_indices() {
            assert!(parse(&xml[..at], &Arc::default()).is_err());
        }
    }
}
