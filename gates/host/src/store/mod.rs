//! What outlasts a run: the state folder, `GATES_HOME`.

mod format;
mod home;
mod install_dir;
mod journal_name;
mod lock;
pub mod prune;
mod section;
mod stat_cache;

pub use format::{Format, FormatError};
pub use home::{Home, key_of};
pub use install_dir::{InstallDir, IsUsable};
pub use journal_name::JournalName;
pub use lock::try_lock;
pub use lock::{InUse, Lock};
pub use section::Section;
pub use stat_cache::{Cached, Passed, StatCache};
