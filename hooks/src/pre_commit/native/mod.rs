//! The stock hooks of pre-commit-hooks 6.0.0, and pygrep, without Python.
//!
//! `stock` turns a hook's id and arguments into a `Check`. A hook is native only when all its
//! arguments are known there; otherwise the original runs. `group` runs the checks: those of
//! `file_check` on each file's `content`, and then those of `repository`.
//!
//! Verdicts and fixes must equal the originals', apart from the differences that
//! docs/reference/pre-commit.md lists; tests/e2e/parity.rs compares them. Each check therefore decodes bytes
//! in the way that its original does. This code runs for thousands of files, so add no system call
//! or allocation for each of them.

mod check;
mod content;
mod decode;
mod file_check;
mod finding;
mod flags;
mod grep;
mod group;
mod json;
mod repository;
mod search;
mod stock;
mod toml;
mod verdicts;
mod whitespace;
mod xml;
mod yaml;

pub(super) use self::check::Check;
pub(super) use self::group::Group;
pub(super) use self::stock::{PygrepError, StockHook, pygrep};
pub(super) use self::verdicts::cache_key;
