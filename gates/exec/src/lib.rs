//! Events, steps and the portable language.

pub mod events;
pub mod remote;
pub mod shell;
pub mod step;
