//! What outlasts a run: the state folder, `GATES_HOME`.

mod home;
mod journal_name;
mod lock;
pub mod prune;
mod stat_cache;

pub use home::{Home, key_of};
pub(crate) use journal_name::JournalName;
pub(crate) use lock::try_lock;
pub use lock::{InUse, Lock};
pub use stat_cache::StatCache;
