//! Reusing the work of earlier runs, without ever turning a failure into a pass.
//!
//! Three things are remembered. Each rests on a gate's *fingerprint*: all that can change its
//! verdict, apart from the files in the checkout.
//!
//! | Module | Remembers | So that |
//! |---|---|---|
//! | [`results`] | A gate's outputs, under a key of its fingerprint and its sources | The gate is skipped, or restored |
//! | [`record`] | What each gate has made and read in a checkout | It continues its build only where that is safe, and otherwise runs from clean |
//! | [`passes`] | That a gate passed on some content | A push need not run it again |
//!
//! This crate runs no step, and knows neither the scheduler nor git hooks. An error in a store
//! costs a warning, and never fails a gate. Start reading at `results/lookup.rs`.

pub mod clean_tree;
mod contents;
mod declared;
mod fingerprint;
mod git_use;
mod libraries;
mod listing;
mod mentions;
mod packages;
pub mod passes;
mod programs;
pub mod record;
mod report;
pub mod results;
mod run_kind;

pub use report::GateReport;
