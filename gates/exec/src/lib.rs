//! Events, steps and the portable language.

pub mod debug_log;
pub mod events;
pub mod remote;
pub mod shell;
pub mod step;
