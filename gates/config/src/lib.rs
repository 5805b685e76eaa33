//! The config, its templates, and the plan.

pub mod eval;
mod model;
pub mod plan;
pub mod syntax;

pub use model::*;
