//! What a running step needs: its context, the place where its commands run, the portable
//! language, and the events that report on it.
//!
//! This crate knows one step at a time. It knows nothing of the order of gates, of retries, of
//! cleanup or of earlier results, which belong to the crates above it.
//!
//! Start with [`step::Context`], which every action is given, and [`step::Failure`], which says why
//! one did not pass. Then:
//!
//! - [`executor`] hides whether a gate's commands run on this host or in a [`container`].
//! - [`shell`] evaluates the portable language.
//! - [`events`] carries all that a run reports, with secrets masked.
//! - [`remote`] opens the S3 stores that a config names.
//! - [`debug_log`] is the log behind `GATES_LOG`.

pub mod container;
pub mod debug_log;
pub mod events;
pub mod executor;
pub mod remote;
pub mod shell;
pub mod step;
