//! The stock hooks of pre-commit-hooks 6.0.0, and pygrep, without Python.
//!
//! A hook is native only when all its arguments are known here; otherwise the original runs.

pub mod check;
mod content;
mod json;
mod markup;
pub mod pass;
mod repository;
pub mod stock;
mod text;
mod yaml;
