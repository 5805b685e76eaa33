//! What a run reports, the queue that carries it to the reporters, and the masking of secrets on the way.

mod event;
mod mask;
mod queue;

pub use event::{Cause, Event, Level, Outcome, StepId, StepKind};
pub use mask::Secrets;
pub(crate) use mask::{Masker, partial_match};
pub use queue::{EventReceiver, Events};
