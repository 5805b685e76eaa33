//! The lines with which build tools and test runners frame the output of one command or test.

#[derive(Debug, PartialEq)]
pub(super) enum Edge<'a> {
    /// `[3/9] Linking app`, or `[ 33%] Linking app` from CMake's makefiles.
    Progress,
    /// `FAILED: app`. The command and its output follow.
    NinjaFailed,
    /// `ninja: build stopped`.
    NinjaSays,
    /// `make[1]: *** [Makefile:3: app] Error 1`, after the recipe's output.
    MakeFailed {
        depth: usize,
        target: &'a str,
        /// The exit code is the one with which make itself fails.
        has_makes_code: bool,
    },
    /// `make: *** No rule to make target`, or `Makefile:3: *** missing separator.  Stop.`
    MakeStops,
    /// `make[1]: Entering directory`.
    MakeSays,
    /// `2/6 Test #2: unit ....***Failed`. With `--output-on-failure` the output follows.
    CtestFailed { number: &'a str },
    /// The start of a test, any other result, or the totals.
    CtestSays,
    /// `[ RUN      ] Suite.Name`.
    GtestRuns,
    /// `[  FAILED  ] Suite.Name (0 ms)`.
    GtestFailed,
    /// `[       OK ] Suite.Name (0 ms)`, or the same for a test that was skipped.
    GtestPassed,
    /// `[==========] Running 5 tests`.
    GtestStarts,
    /// The other lines between tests.
    GtestSays,
    /// `===== FAILURES =====`.
    PytestSection { has_failures: bool },
    /// `_____ test_name _____`.
    PytestTest,
}

impl Edge<'_> {
    pub fn of(line: &str) -> Option<Edge<'_>> {
        match line.bytes().next()? {
            b'[' => gtest(line).or_else(|| progress(line)),
            b'=' | b'_' => pytest(line),
            _ => ninja(line).or_else(|| ctest(line)).or_else(|| make(line)),
        }
    }
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_fraction(text: &str) -> bool {
    text.split_once('/')
        .is_some_and(|(done, all)| is_number(done) && is_number(all))
}

fn is_percentage(text: &str) -> bool {
    text.strip_suffix('%').is_some_and(is_number)
}

/// `NINJA_STATUS` may add more between the brackets.
fn progress(line: &str) -> Option<Edge<'_>> {
    let (status, _) = line.strip_prefix('[')?.split_once(']')?;
    status
        .split(' ')
        .any(|word| is_fraction(word) || is_percentage(word))
        .then_some(Edge::Progress)
}

fn ninja(line: &str) -> Option<Edge<'_>> {
    match line.split_once(": ")?.0 {
        "FAILED" => Some(Edge::NinjaFailed),
        "ninja" => Some(Edge::NinjaSays),
        _ => None,
    }
}

/// make translates its words, so only the punctuation is read.
fn make(line: &str) -> Option<Edge<'_>> {
    let (speaker, message) = line.split_once(": ")?;
    let (program, depth) = match speaker.strip_suffix(']') {
        Some(rest) => rest.rsplit_once('[')?,
        None => (speaker, "0"),
    };

    let program = program.trim_end_matches(".exe");
    let is_make = program.ends_with("make") && !program.contains(' ');
    let Some(failure) = message.strip_prefix("*** ") else {
        return is_make.then_some(Edge::MakeSays);
    };

    let rule = failure
        .strip_prefix('[')
        .and_then(|rest| rest.rsplit_once("] "));
    let Some((rule, status)) = rule else {
        let is_makefiles_line = speaker.rsplit(':').next().is_some_and(is_number);
        return (is_make || is_makefiles_line).then_some(Edge::MakeStops);
    };

    Some(Edge::MakeFailed {
        depth: depth.parse().ok()?,
        target: rule.rsplit(": ").next()?,
        has_makes_code: status.ends_with(" 2"),
    })
}

fn ctest(line: &str) -> Option<Edge<'_>> {
    let (first, mut rest) = line.trim_start().split_once(' ')?;
    if is_percentage(first) {
        return rest.starts_with("tests passed").then_some(Edge::CtestSays);
    }

    // A test that is repeated has no count before its result.
    let mut word = first;
    if is_fraction(first) {
        (word, rest) = rest.split_once(' ')?;
    }

    let (number, result) = rest.trim_start().split_once(": ")?;
    match (word, number.strip_prefix('#')) {
        ("Start", None) if is_number(number) => Some(Edge::CtestSays),
        ("Test" | "MemCheck", Some(number)) if is_number(number) => {
            let is_on_purpose = result.contains("***Skipped") || result.contains("(Disabled)");
            if result.contains("***") && !is_on_purpose {
                Some(Edge::CtestFailed { number })
            } else {
                Some(Edge::CtestSays)
            }
        }
        _ => None,
    }
}

fn gtest(line: &str) -> Option<Edge<'_>> {
    match line.get(..12)? {
        "[ RUN      ]" => Some(Edge::GtestRuns),
        "[       OK ]" | "[  SKIPPED ]" => Some(Edge::GtestPassed),
        "[  FAILED  ]" => Some(Edge::GtestFailed),
        "[==========]" if line.contains("] Running ") => Some(Edge::GtestStarts),
        "[==========]" | "[----------]" | "[  PASSED  ]" => Some(Edge::GtestSays),
        _ => None,
    }
}

fn pytest(line: &str) -> Option<Edge<'_>> {
    if let Some(title) = title_between(line, '=') {
        let has_failures = matches!(title, "FAILURES" | "ERRORS");
        return Some(Edge::PytestSection { has_failures });
    }

    // A row of `_ _ _` divides the frames of one traceback.
    let title = title_between(line, '_')?;
    title
        .contains(char::is_alphanumeric)
        .then_some(Edge::PytestTest)
}

fn title_between(line: &str, rule: char) -> Option<&str> {
    let inner = line.strip_prefix(rule)?.strip_suffix(rule)?;
    inner
        .trim_matches(rule)
        .strip_prefix(' ')?
        .strip_suffix(' ')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_only_look_like_edges_are_none() {
        for line in [
            "",
            "[",
            "[info] 3/4 done",
            "[é€€€€€€€€€]",
            "=",
            "========= Invalid __global__ write of size 4 bytes",
            "_ _ _ _ _ _",
            "Start here: a",
            "Test 3: ***",
            "50% done",
            "we make: tea",
            "stack: *** smashed ***",
            "make[x]: *** [a] Error 1",
        ] {
            assert_eq!(Edge::of(line), None, "{line}");
        }
    }
}
