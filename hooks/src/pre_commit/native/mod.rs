//! The stock hooks of pre-commit-hooks 6.0.0, and pygrep, without Python.
//!
//! A hook is native only when all its arguments are known here; otherwise the original runs.

pub mod check;
mod content;
mod file_check;
mod finding;
pub mod group;
mod json;
mod markup;
mod repository;
mod search;
pub mod stock;
mod whitespace;
mod yaml;
