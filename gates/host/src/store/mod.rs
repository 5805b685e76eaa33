//! What outlasts a run: the state folder, `GATES_HOME`.

mod format;
mod home;
mod install_dir;
mod journal_name;
mod lock;
mod origin;
mod privacy;
pub mod prune;
mod section;
mod stat_cache;
mod sweep;

pub use self::format::{Format, FormatError};
pub use self::home::{Home, key_of};
pub use self::install_dir::{InstallDir, IsUsable};
pub use self::journal_name::JournalName;
pub use self::lock::{InUse, Lock, try_lock};
pub use self::origin::Origin;
pub use self::prune::expire_trash;
pub use self::section::{PASS_FORMAT, READS_FORMAT, Section};
pub use self::stat_cache::{Cached, Passed, StatCache};
pub use self::sweep::Sweep;
