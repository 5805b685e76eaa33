//! A quick look at much output at once, for whether its lines are worth reading.

use std::sync::LazyLock;

use aho_corasick::packed::Searcher;

/// Each failed part, failed check and sanitizer's report has one of these in it, or soon after it.
const OF_FAILURES: [&str; 7] = [
    "FAIL",
    "ERROR",
    "***",
    ": Failure",
    "Sanitizer",
    "========= ",
    "runtime error",
];

/// Every error has one of these, or the line with which the driver follows it. So does every line that
/// leads into a template.
const OF_ERRORS: [&str; 14] = [
    "Assertion `",
    "terminate called",
    "ASan runtime",
    "Unable to find",
    "CMake Error",
    "Error at ",
    ": Error: ",
    "error",
    ": fatal: ",
    "fatal   ",
    "undefined ref",
    "multiple def",
    "cannot find",
    "from here",
];

/// `None` on a processor without the vector instructions, where every line is read.
type Search = LazyLock<Option<Searcher>>;

pub(super) fn may_hold_a_failure(output: &[u8]) -> bool {
    static SEARCH: Search = LazyLock::new(|| Searcher::new(OF_FAILURES));
    SEARCH.as_ref().is_none_or(|it| it.find(output).is_some())
}

pub(super) fn may_hold_an_error(output: &[u8]) -> bool {
    static SEARCH: Search = LazyLock::new(|| Searcher::new(OF_ERRORS));
    let Some(search) = &*SEARCH else {
        return true;
    };

    search.find_iter(output).any(|found| {
        let before = &output[..found.start()];
        let after = &output[found.end()..];
        &output[found.range()] != b"error" || may_be_a_severity(before, after)
    })
}

/// Most lines of a build have the word in a flag or a name, as in `-Werror` or `error.cpp`.
fn may_be_a_severity(before: &[u8], after: &[u8]) -> bool {
    let ends_the_word = matches!(after.first(), None | Some(b':' | b' ' | b'[' | 0x1b));
    ends_the_word && !matches!(before.last(), Some(b'W' | b'-' | b'_'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_or_a_name_is_no_sign_of_an_error() {
        let errors = [
            "a.c:1: error: x",
            "a.c:1: \x1b[01;31m\x1b[Kerror: \x1b[m",
            "\x1b[1merror\x1b[0m: x",
            "error[E0308]: x",
            "a.c(1): error C2065: x",
            "ptxas fatal   : x",
            "ld: fatal: library -lfoo: not found",
            "ld: Error: unable to disambiguate: -export",
            "CMake Deprecation Error at a:1",
            "c++ -Werror a.c\nCMake Error at a:1",
        ];
        assert!(errors.iter().all(|text| may_hold_an_error(text.as_bytes())));

        let command = "c++ -Werror -Wno-error -Werror=x -Wfatal-errors std_error error.cpp: OK";
        assert!(!may_hold_an_error(command.as_bytes()));
    }
}
