//! Git hooks, snapshots, and the hooks of `.pre-commit-config.yaml`.
//!
//! | Module | Owns |
//! |---|---|
//! | [`install`] | The scripts in `.git/hooks` |
//! | [`push`] | What git tells a pre-push hook, and which trees must be checked |
//! | [`snapshot`] | The second checkout, in which a commit or the index is checked |
//! | [`pre_commit`] | The `pre-commit` action, which the engine is handed as a function |
//!
//! This crate knows neither the command line nor the engine. Start reading at [`pre_commit`].

mod crlf;
mod hook_input;
pub mod install;
pub mod pre_commit;
pub mod push;
pub mod snapshot;
mod stage;

pub use hook_input::{Files, HookInput};
pub use stage::Stage;
