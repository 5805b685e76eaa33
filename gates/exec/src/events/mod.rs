//! What a run reports, the queue that carries it to the reporters, and the masking of secrets on the way.

mod audit;
mod event;
mod mask;
mod queue;
mod spellings;
mod test_results;
mod values;

pub use audit::{FileSize, Requirements};
pub use event::{Event, Timed};
pub(crate) use mask::Masker;
pub use mask::Secrets;
pub use queue::{EventReceiver, Events};
pub use test_results::{TestCase, TestResults};
pub use values::{Cause, Compile, Excerpt, Level, Outcome, StepId, StepKind, Warnings, Work};
