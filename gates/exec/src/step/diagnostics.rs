//! Finding compilers' errors and warnings in a step's output.

#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    pub is_error: bool,
    pub file: String,
    pub line: Option<usize>,
    pub message: String,
}

/// Reads one step's lines. rustc and CMake give the place and the message on different ones.
#[derive(Default)]
pub struct Scanner {
    /// A message that waits for its place, or a place that waits for its message.
    begun: Option<Diagnostic>,
}

/// The messages of linkers and drivers, which name no line.
const ERRORS_WITHOUT_PLACE: [&str; 15] = [
    "undefined reference to",
    "multiple definition of",
    "ld: cannot find",
    "ld: error",
    " error LNK",
    "nvcc fatal",
    "ptxas fatal",
    "ptxas error",
    "nvlink error",
    "cc: error",
    "cc: fatal error",
    "++: error",
    "++: fatal error",
    "ninja: error",
    "CMake Error: ",
];

pub(super) fn is_error_without_place(line: &str) -> bool {
    ERRORS_WITHOUT_PLACE.iter().any(|sign| line.contains(sign))
}

/// Looks at much output at once for what every error has, and every line that leads into a template.
pub(super) fn may_hold_an_error(output: &[u8]) -> bool {
    const PARTS: [&str; 6] = [
        "rror",
        "fatal",
        "undefined ref",
        "multiple def",
        "cannot find",
        "from here",
    ];
    // One search for each is several times as fast as Aho-Corasick, which stops at every `r` and `f`.
    memchr::memchr(b':', output).is_some()
        && PARTS
            .iter()
            .any(|part| memchr::memmem::find(output, part.as_bytes()).is_some())
}

pub(super) fn may_hold_a_warning(output: &[u8]) -> bool {
    memchr::memmem::find(output, b"arning").is_some()
}

/// Splits `error C2065: text`, `warning #177-D: text` or `error[E0308]: text`.
fn severity(text: &str) -> Option<(bool, &str)> {
    let (head, message) = text.trim_start().split_once(": ")?;
    let word = head
        .trim_start_matches("fatal ")
        .trim_start_matches("catastrophic ")
        .split([' ', '['])
        .next()?;
    match word {
        "error" => Some((true, message.trim())),
        "warning" => Some((false, message.trim())),
        _ => None,
    }
}

/// `file:line`, `file:line:column`, `file(line)` or `file(line,column)`.
fn place(text: &str) -> Option<(&str, usize)> {
    let text = text.trim();
    if let Some((file, numbers)) = text
        .strip_suffix(')')
        .and_then(|rest| rest.rsplit_once('('))
    {
        return Some((file, numbers.split(',').next()?.parse().ok()?));
    }

    let (rest, last) = text.rsplit_once(':')?;
    let last = last.parse().ok()?;
    if let Some((file, line)) = rest.rsplit_once(':')
        && let Ok(line) = line.parse()
    {
        return Some((file, line));
    }
    Some((rest, last))
}

/// MSBuild puts its project's number first: `2>`.
fn without_project_number(text: &str) -> &str {
    match text.split_once('>') {
        Some((number, rest)) if number.trim().parse::<u32>().is_ok() => rest,
        _ => text,
    }
}

impl Scanner {
    /// Whether the next line may complete a diagnostic.
    pub(super) fn is_waiting(&self) -> bool {
        self.begun.is_some()
    }

    pub fn line(&mut self, line: &str) -> Option<Diagnostic> {
        let at = |is_error, (file, line): (&str, usize), message: &str| Diagnostic {
            is_error,
            file: file.to_owned(),
            line: Some(line),
            message: message.to_owned(),
        };

        match (
            self.begun.take(),
            line.trim_start().strip_prefix("--> ").and_then(place),
        ) {
            (Some(begun), Some(place)) if begun.file.is_empty() => {
                return Some(at(begun.is_error, place, &begun.message));
            }
            (Some(begun), _) if !begun.file.is_empty() => {
                return Some(Diagnostic {
                    message: line.trim().to_owned(),
                    ..begun
                });
            }
            _ => {}
        }

        if let Some((kind, rest)) = line
            .strip_prefix("CMake ")
            .and_then(|rest| rest.split_once(" at "))
        {
            let rest = rest.trim_end().trim_end_matches(':');
            self.begun = place(rest.rsplit_once(" (").map_or(rest, |(place, _)| place))
                .map(|place| at(kind.contains("Error"), place, ""));
        } else if let Some((is_error, message)) = severity(line) {
            self.begun = Some(Diagnostic {
                is_error,
                file: String::new(),
                line: None,
                message: message.to_owned(),
            });
        }

        line.match_indices(": ").take(4).find_map(|(end, _)| {
            let (is_error, message) = severity(&line[end + 1..])?;
            Some(at(
                is_error,
                place(without_project_number(&line[..end]))?,
                message,
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLES: [(&str, &str); 8] = [
        (
            "src/a b.cpp:12:7: error: expected ';'",
            "true src/a b.cpp 12 expected ';'",
        ),
        (
            "a.h:3: fatal error: x.h: No such file",
            "true a.h 3 x.h: No such file",
        ),
        (
            "/w/k.cu(9): warning #177-D: variable \"é\" unused",
            "false /w/k.cu 9 variable \"é\" unused",
        ),
        (
            r"  2>C:\Program Files (x86)\a.cpp(5,10): error C2065: 'x': undeclared",
            r"true C:\Program Files (x86)\a.cpp 5 'x': undeclared",
        ),
        (
            "CMake Error at cmake/x.cmake:4 (find_package):\n  No package",
            "true cmake/x.cmake 4 No package",
        ),
        (
            "error[E0308]: mismatched types\n --> src/main.rs:2:18",
            "true src/main.rs 2 mismatched types",
        ),
        (
            "a.cpp:1:1: note: declared here\nerror: could not compile\nmake: *** [all] Error 2",
            "",
        ),
        ("12:30:45: starting", ""),
    ];

    fn scan(text: &str) -> String {
        let mut scanner = Scanner::default();
        text.lines()
            .filter_map(|line| scanner.line(line))
            .map(|found| {
                format!(
                    "{} {} {} {}",
                    found.is_error,
                    found.file,
                    found.line.unwrap(),
                    found.message
                )
            })
            .collect()
    }

    #[test]
    fn each_tools_format_is_read_and_no_cut_of_one_panics() {
        for (text, expected) in SAMPLES {
            assert_eq!(scan(text), expected);
            for (at, _) in text.char_indices() {
                scan(&text[..at]);
                scan(&text[at..]);
            }
        }
    }
}
