//! Finding compilers' errors and warnings in a step's output.

/// An error or a warning, and the place that it names.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Diagnostic {
    pub is_error: bool,
    pub file: String,
    pub line: Option<usize>,
    pub message: String,
}

/// Reads one step's lines. rustc and CMake give the place and the message on different ones.
#[derive(Default)]
pub struct Scanner {
    begun: Option<Begun>,
}

/// The first line of a diagnostic that has two.
enum Begun {
    /// rustc's message, which waits for its place.
    Message { is_error: bool, message: String },
    /// CMake's place, which waits for its message.
    Place(Diagnostic),
}

/// The messages of linkers and drivers, which name no line.
const ERRORS_WITHOUT_PLACE: [&str; 14] = [
    "undefined reference to",
    "multiple definition of",
    " error LNK",
    "cc: error",
    "cc: fatal error",
    "++: error",
    "++: fatal error",
    "ninja: error",
    "CMake Error: ",
    // The last words of a program that crashes or cannot start.
    ": Assertion `",
    "terminate called ",
    "Fatal Python error: ",
    "ASan runtime does not come first",
    "Unable to find executable: ",
];

pub(super) fn is_error_without_place(line: &str) -> bool {
    ERRORS_WITHOUT_PLACE.iter().any(|sign| line.contains(sign))
        || line.split_once(": ").is_some_and(|(speaker, message)| {
            is_linkers_error(speaker, message) || is_toolkits_error(speaker)
        })
}

/// GNU's linker marks its warnings and notes, but not its errors. A line that ends in a colon
/// names the function for the next.
fn is_linkers_error(speaker: &str, message: &str) -> bool {
    let program = speaker.rsplit(['/', '\\', '-']).next().unwrap_or(speaker);
    let is_linker = program == "ld" || program.starts_with("ld.");

    is_linker
        && !message.ends_with(':')
        && !["warning: ", "NOTE: ", "skipping "]
            .iter()
            .any(|mark| message.contains(mark))
}

/// CUDA's tools pad the severity, as in `ptxas fatal   : ...`.
fn is_toolkits_error(speaker: &str) -> bool {
    speaker.ends_with(" fatal   ") || speaker.ends_with(" error   ")
}

/// Splits `error C2065: text`, `warning #177-D: text` or `error[E0308]: text` into whether it
/// is an error, and the text.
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

/// Parses `file:line`, `file:line:column`, `file(line)` or `file(line,column)`.
pub(super) fn place(text: &str) -> Option<(&str, usize)> {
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

    /// Reads the next line, and returns the diagnostic that it completes.
    pub fn line(&mut self, line: &str) -> Option<Diagnostic> {
        if let Some(begun) = self.begun.take()
            && let Some(whole) = begun.complete(line)
        {
            return Some(whole);
        }

        self.begun = Begun::of(line);
        on_one_line(line)
    }
}

impl Begun {
    fn of(line: &str) -> Option<Begun> {
        // As in `CMake Error at CMakeLists.txt:4 (find_package):`.
        if let Some(rest) = line.strip_prefix("CMake ")
            && let Some((kind, rest)) = rest.split_once(" at ")
        {
            let rest = rest.trim_end().trim_end_matches(':');
            let without_command = rest.rsplit_once(" (").map_or(rest, |(place, _)| place);
            let place = place(without_command).filter(|(file, _)| !file.is_empty())?;
            return Some(Begun::Place(Diagnostic::at(
                kind.contains("Error"),
                place,
                "",
            )));
        }

        let (is_error, message) = severity(line)?;
        let message = message.to_owned();
        Some(Begun::Message { is_error, message })
    }

    fn complete(self, line: &str) -> Option<Diagnostic> {
        match self {
            Begun::Message { is_error, message } => {
                let place = place(line.trim_start().strip_prefix("--> ")?)?;
                Some(Diagnostic::at(is_error, place, &message))
            }
            Begun::Place(begun) => Some(Diagnostic {
                message: line.trim().to_owned(),
                ..begun
            }),
        }
    }
}

impl Diagnostic {
    fn at(is_error: bool, (file, line): (&str, usize), message: &str) -> Diagnostic {
        Diagnostic {
            is_error,
            file: file.to_owned(),
            line: Some(line),
            message: message.to_owned(),
        }
    }
}

/// Parses `place: severity: message`. The place itself may hold a few `: `.
fn on_one_line(line: &str) -> Option<Diagnostic> {
    for (end, _) in line.match_indices(": ").take(4) {
        if let Some((is_error, message)) = severity(&line[end + 1..])
            && let Some(place) = place(without_project_number(&line[..end]))
        {
            return Some(Diagnostic::at(is_error, place, message));
        }
    }
    None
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
