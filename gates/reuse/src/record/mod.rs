//! What each gate has made and read in one checkout, so that an incremental build cannot hide a
//! change.
//!
//! A gate whose key is unchanged is skipped, and never gets here. Any other takes a [`Turn`]:
//!
//! | Step | File | Does |
//! |---|---|---|
//! | Observe | `observe` | Compares the gate's record with what is on disk |
//! | Decide | `decide` | Says Continue or Clean. It is pure |
//! | List | `cleaning` | Lists what must go |
//! | | `displaced` | Finds the other records whose files are in the way |
//! | | `carry` | Picks the objects that a Clean can leave |
//! | Apply | `turn/clean`, `turn/times` | Carry out a Clean, and correct the times of files |
//! | | `apply` | Is the only one that removes, moves or touches a file |
//! | | | The steps run. `turn/finish` drives the rest |
//! | Learn | `made`, `reads` | Find what the steps made and read |
//! | | `turn/learn` | Writes that into the record |
//! | Check | `check`, `foreign` | Find what the steps built on that a fresh clone would lack |
//! | | `waiting_cells` | Finds a file that another cell overwrote while this one waited |
//! | | `turn/judge` | Says whether the outcome is a verdict |
//! | Report | `turn/findings` | Tells the caller what a pass rests on |

mod apply;
mod carry;
mod check;
mod cleaning;
mod compiles;
mod configure;
mod decide;
mod displaced;
mod elsewhere;
mod foreign;
mod gate;
mod known;
mod ledger;
mod made;
mod make_targets;
pub(crate) mod names;
mod ninja;
mod observe;
mod reads;
mod reason;
mod records;
mod run;
mod stored;
mod turn;
mod users_build;
mod waiting_cells;

pub use self::apply::{Touch, Trashed};
pub(crate) use self::gate::GateContext;
pub use self::known::KnownFiles;
pub(crate) use self::known::StoredRecords;
pub(crate) use self::reads::ReadFile;
pub use self::reason::Reason;
pub(crate) use self::records::Records;
pub use self::turn::Ending;
pub(crate) use self::turn::{Findings, Turn};
pub use self::users_build::known_users_builds;
pub use self::waiting_cells::OverwrittenFile;
