//! The config, its templates, and the plan: text in, decisions out.
//!
//! This crate touches no disk and starts no process. What it must know of the host comes in as
//! [`eval::Facts`]. Data moves one way, and each layer uses only those before it:
//!
//! 1. [`syntax`] parses templates and the portable language, and knows no value.
//! 2. The model, which is re-exported here, is the checked [`Config`]. Every part has a [`Span`],
//!    so that a [`Problem`] can be shown in its file. Each table declares its [`Keys`].
//! 3. [`eval`] gives templates their values in a [`eval::Scope`].
//! 4. [`plan`] decides which gates run in which cells.
//!
//! Start reading at [`eval::load_config`], and then [`Gate::keys`].

pub mod eval;
mod model;
pub mod plan;
pub mod syntax;

pub use model::*;
