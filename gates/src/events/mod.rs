//! What a run reports, the queue that carries it to the reporters, and the masking of secrets on the way.

mod audit;
mod event;
mod mask;
mod queue;
mod spellings;
mod test_results;

pub use audit::{FileSize, Requirements};
pub use event::{Cause, Compile, Event, Excerpt, Level, Outcome, StepId, StepKind, Timed, Warnings, Work};
pub(crate) use mask::Masker;
pub use mask::Secrets;
pub use queue::{EventReceiver, Events};
pub use test_results::{TestCase, TestResults};
