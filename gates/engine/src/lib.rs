//! Runs a plan: schedules its jobs, runs their steps, and sees to it that cleanup always happens.
//!
//! The engine is given a finished plan and a locked checkout. It knows nothing of flags, of git
//! hooks (it is handed the `pre-commit` action) or of how events are shown. It handles no signal
//! and never exits the process.
//!
//! Read from the outside in:
//!
//! | Module | Owns |
//! |---|---|
//! | `engine` | The [`Engine`]: runs one after another, and cancelling |
//! | `jobs` | The loop of one run. It asks `scheduler` which job may start |
//! | `gate` | One job: its condition, earlier result, resources, steps and cleanup |
//! | `visits` | The jobs that run on other hosts, each of which has an engine of its own |
//! | `steps` | A gate's steps: conditions, items, retries and captures |
//! | `attempt` | One attempt at a step: its deadline, its processes and its output |
//! | `actions` | What each kind of step does |
//!
//! Beside those, `cleanup` keeps the journal and recovers dead runs, `gpus` leases GPUs among all
//! runs of the host, and `job_slots` divides `jobs` among gates that run side by side, by
//! what `job_memory` has learnt of them.

mod actions;
mod artifact_links;
mod artifacts;
mod attempt;
mod caches;
mod cause;
mod cell_artifacts;
mod checkout_lock;
mod cleanup;
mod engine;
mod gate;
mod gpus;
mod handover;
mod job_memory;
mod job_slots;
mod jobs;
mod lingering;
mod logs;
mod report;
mod scheduler;
mod state;
mod steps;
mod test_reports;
mod timeout;
mod visits;

pub use checkout_lock::{CheckoutLock, is_started_by_a_step};
pub use cleanup::guardian::guard;
pub use cleanup::recovery::{Recovered, RecoveryScope, has_abandoned_journals};
pub use engine::{CancelReason, Engine};
pub use logs::{GateLog, logs_in, run_folders};
pub use report::RunReport;
pub use scheduler::Options;
pub use visits::{Checkout, param_variables, withheld_variables};
