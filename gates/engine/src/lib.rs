//! Running a plan. The `Engine` owns a run, a `GateRun` one gate of it, and a `StepRunner` that gate's steps.

mod actions;
mod artifacts;
mod attempt;
mod caches;
mod cause;
mod checkout_lock;
mod cleanup;
mod engine;
mod gate;
mod gpus;
mod handover;
mod job_shares;
mod jobs;
mod junit;
mod leftovers;
mod logs;
mod report;
mod scheduler;
mod state;
mod steps;
mod test_reports;

pub use checkout_lock::{CheckoutLock, is_started_by_a_step};
pub use cleanup::guardian::guard;
pub use cleanup::recovery::{Recovered, RecoveryScope, has_abandoned_journals};
pub use engine::{CancelReason, Engine};
pub use logs::{GateLog, logs_in, run_folders};
pub use report::RunReport;
pub use scheduler::Options;
