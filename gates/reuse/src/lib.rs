//! Reusing the work of earlier runs. No error here fails a gate: it costs a warning.

pub mod clean_tree;
pub mod contents;
pub mod fingerprint;
pub mod history;
pub mod listing;
pub mod passes;
mod report;
pub mod results;

pub use report::GateReport;
