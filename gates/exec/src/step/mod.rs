//! What a running step sees and returns: its context, its log, its container, and its report.

mod container;
mod container_gpus;
mod context;
mod diagnostics;
mod lines;
mod log;

mod output_scan;
mod paths;
mod report;

pub use container::ContainerCommands;
pub use context::{Context, PreCommitAction};
pub use diagnostics::{Diagnostic, Scanner};
pub use lines::{Lines, uncolored};
pub use log::{LOG_HEADER, Log};

pub use output_scan::OutputScan;
pub use paths::expand_from;
pub use report::captured_text;
pub use report::{Failure, StepReport};
