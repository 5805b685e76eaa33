//! The headline and the first frames of a sanitizer's report: those of gcc and clang, and NVIDIA's
//! compute-sanitizer.

use std::collections::HashSet;

use super::edges::Edge;
use super::selection::{Line, Selection, identity};
use crate::step::diagnostics;

/// Further reports show only their headline.
const MOST_WHOLE_REPORTS: usize = 3;
const MOST_HEADLINES: usize = 10;
const MOST_LINES_OF_A_REPORT: usize = 20;
/// A report that has not ended by then was cut off.
const MOST_LINES_FOLLOWED: usize = 2000;
/// Of each stack, beside its top frame.
const OWN_FRAMES: usize = 2;

/// Starts every line of compute-sanitizer.
const COMPUTE_PREFIX: &str = "=========";
/// The frames of runtimes and standard libraries, which lie between the fault and the user's code.
const FOREIGN_FRAMES: [&str; 14] = [
    "libsanitizer/",
    "compiler-rt/",
    "/include/c++/",
    "(libstdc++",
    "(/lib/",
    "(/usr/lib/",
    "__libc_start",
    " _start ",
    " testing::",
    "Host Frame: [",
    "libcuda",
    "cudart",
    "cudaLaunch",
    "__device_stub",
];

#[derive(Clone, Copy, PartialEq)]
enum Tool {
    /// `==12==ERROR: AddressSanitizer: ...`, and the same for leaks, threads and memory.
    Runtime,
    /// `a.c:2:7: runtime error: ...`, after which the program usually goes on.
    Undefined,
    /// `========= Invalid __global__ write of size 4 bytes`.
    Compute,
}

struct Report {
    tool: Tool,
    lines_wanted: usize,
    lines_read: usize,
    /// How many frames of the current stack were read, and how many of the user's were kept.
    frames: usize,
    own_frames: usize,
    /// No more than a map of the shadow memory and its legend can follow.
    is_past_summary: bool,
}

/// What a line is to the report before it.
enum Role {
    Shown,
    Hidden,
    /// Some program's own output, in the middle of the report.
    Unrelated,
    After,
}

#[derive(Default)]
pub(super) struct Sanitizers {
    open: Option<Report>,
    /// The identities of the current test's reports. Each thread of a kernel gets its own.
    seen: HashSet<u64>,
    reports: usize,
    /// These have a count of their own, so that they cannot crowd out the report of a crash.
    undefined_reports: usize,
    /// All that was kept.
    pub lines: Vec<String>,
}

impl Sanitizers {
    pub fn is_following(&self) -> bool {
        self.open.is_some()
    }

    /// A line of a build tool or a test runner has come.
    pub fn end_test(&mut self) {
        self.seen.clear();
    }

    /// Returns whether the line belongs to a report.
    pub fn read(&mut self, line: &Line, selection: &mut Selection) -> bool {
        let text = line.content();
        if let Some(tool) = Tool::of_headline(text) {
            self.begin(tool, line, selection);
            return true;
        }

        let Some(report) = &mut self.open else {
            return false;
        };

        let role = report.read(text);
        if matches!(role, Role::Shown | Role::Hidden) && report.tool != Tool::Undefined {
            selection.explain(line.number);
        }

        match role {
            Role::Shown => self.keep(line, selection),
            Role::Hidden => {}
            Role::Unrelated => return false,
            Role::After => {
                self.open = None;
                return false;
            }
        }
        true
    }

    fn begin(&mut self, tool: Tool, line: &Line, selection: &mut Selection) {
        let (count, most) = match tool {
            Tool::Undefined => (&mut self.undefined_reports, MOST_WHOLE_REPORTS),
            Tool::Runtime | Tool::Compute => {
                selection.explain(line.number);
                (&mut self.reports, MOST_HEADLINES)
            }
        };

        let is_new = *count < most && self.seen.insert(kind_of_fault(line.content()));
        *count += usize::from(is_new);

        let is_whole = is_new && *count <= MOST_WHOLE_REPORTS;
        self.open = Some(Report {
            tool,
            lines_wanted: if is_whole { MOST_LINES_OF_A_REPORT } else { 0 },
            lines_read: 0,
            frames: 0,
            own_frames: 0,
            is_past_summary: false,
        });

        if is_new {
            self.keep(line, selection);
        }
    }

    fn keep(&mut self, line: &Line, selection: &mut Selection) {
        selection.keep(line);
        self.lines.push(line.content().to_owned());
    }
}

/// The identity of a headline without its addresses, sizes and process ids.
fn kind_of_fault(headline: &str) -> u64 {
    let words = headline.split(' ');
    let plain = words.filter(|word| !word.contains(|c: char| c.is_ascii_digit()));
    identity(&Vec::from_iter(plain))
}

impl Tool {
    fn of_headline(line: &str) -> Option<Tool> {
        if let Some(rest) = line.strip_prefix(COMPUTE_PREFIX) {
            // Details are indented further, and pytest's rules end as they begin.
            let is_headline = rest.starts_with(' ')
                && !rest.starts_with("   ")
                && !rest.ends_with('=')
                && rest != " COMPUTE-SANITIZER"
                && !rest.contains(" SUMMARY: ");
            return is_headline.then_some(Tool::Compute);
        }

        let (start, rest) = line.split_once(": ")?;
        let (speaker, _) = rest.split_once(": ")?;
        if speaker == "runtime error" && diagnostics::place(start).is_some() {
            return Some(Tool::Undefined);
        }

        let is_severity = ["ERROR", "WARNING", "FATAL"]
            .iter()
            .any(|word| start.ends_with(word));
        (is_severity && speaker.ends_with("Sanitizer")).then_some(Tool::Runtime)
    }
}

impl Report {
    fn read(&mut self, line: &str) -> Role {
        self.lines_read += 1;
        if self.lines_read > MOST_LINES_FOLLOWED {
            return Role::After;
        }

        match self.tool {
            Tool::Runtime => self.read_runtime(line),
            Tool::Undefined if is_numbered_frame(line) => self.read_frame(line),
            Tool::Undefined => Role::After,
            Tool::Compute => self.read_compute(line),
        }
    }

    fn read_runtime(&mut self, line: &str) -> Role {
        if self.is_past_summary {
            let is_legend = ["Shadow ", "  ", "=>", "=="]
                .iter()
                .any(|start| line.starts_with(start));
            let is_ctests = line.trim_start().starts_with("Start ");
            return if is_legend && !is_ctests {
                Role::Hidden
            } else {
                Role::After
            };
        }

        if line.starts_with("SUMMARY: ") {
            self.is_past_summary = true;
            return if self.lines_wanted > 0 {
                Role::Shown
            } else {
                Role::Hidden
            };
        }
        if is_numbered_frame(line) {
            return self.read_frame(line);
        }

        self.frames = 0;
        self.own_frames = 0;
        match line {
            "" => Role::Hidden,
            // Without its summary, a report ends at the next line of a runner.
            _ if Edge::of(line).is_some() => Role::After,
            _ => self.show(),
        }
    }

    fn read_compute(&mut self, line: &str) -> Role {
        let Some(detail) = line.strip_prefix(COMPUTE_PREFIX) else {
            return Role::Unrelated;
        };

        let detail = detail.trim_start();
        if self.is_past_summary || detail.starts_with('=') || detail.ends_with('=') {
            Role::After
        } else if detail.contains(" SUMMARY: ") {
            self.is_past_summary = true;
            Role::Shown
        } else if detail.starts_with("Host Frame:") {
            // The top frame is always the driver's.
            self.frames += 1;
            self.read_frame(detail)
        } else if detail.is_empty() || detail.starts_with("in ") || detail.starts_with("Saved host")
        {
            Role::Hidden
        } else {
            self.show()
        }
    }

    fn read_frame(&mut self, line: &str) -> Role {
        self.frames += 1;

        let is_own = !FOREIGN_FRAMES.iter().any(|sign| line.contains(sign));
        if self.frames == 1 {
            self.show()
        } else if is_own && self.own_frames < OWN_FRAMES {
            self.own_frames += 1;
            self.show()
        } else {
            Role::Hidden
        }
    }

    /// The last of the wanted lines is saved for the summary.
    fn show(&mut self) -> Role {
        if self.lines_wanted <= 1 {
            return Role::Hidden;
        }
        self.lines_wanted -= 1;
        Role::Shown
    }
}

/// As in `    #0 0x5628 in main a.c:2`.
fn is_numbered_frame(line: &str) -> bool {
    line.trim_start()
        .strip_prefix('#')
        .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}
