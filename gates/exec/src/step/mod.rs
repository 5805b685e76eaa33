//! What a running step is given and what it returns: its context, its log and its report.

mod context;
pub mod ctest;
mod diagnostics;
mod lines;
mod log;
mod output_scan;
mod paths;
mod report;
mod scan_feed;
mod streams;

pub use context::{Context, PreCommitAction};
pub use diagnostics::{Diagnostic, Scanner};
pub use lines::{Lines, uncolored};
pub use log::{LOG_HEADER, Log};
pub use output_scan::OutputScan;
pub use paths::expand_from;
pub use report::{Failure, StepReport, captured_text};
pub(crate) use streams::Streams;
