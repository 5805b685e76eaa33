//! Support for `.pre-commit-config.yaml`, git hooks and snapshots.
//!
//! Everything here is internal to `xtask` and may change in any release; the supported API is
//! `xtask::main()`.
#![doc(hidden)]

mod checked;

pub mod install;

pub mod pre_commit;
pub mod push;
pub mod snapshot;

mod stage;

pub use checked::{Checked, Files};
pub use stage::Stage;
