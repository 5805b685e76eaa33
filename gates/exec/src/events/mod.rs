//! What a run reports, the queue that carries it to the reporters, and the masking of secrets on
//! the way.

mod audit;
mod conceal;
mod credentials;
mod event;
mod leaks;
mod mask;
mod queue;
mod secrets;
mod spellings;
mod test_results;
mod values;

pub use audit::{FileSize, Requirements};
pub use conceal::MissingSecret;
pub use credentials::is_credentials_name;
pub use event::{Event, Timed};
pub use leaks::{Leak, LeakCheck, Strictness};
pub(crate) use mask::Masker;
pub use queue::{EventReceiver, Events};
pub use secrets::Secrets;
pub use test_results::{TestCase, TestResults};
pub use values::{Cause, Compile, Excerpt, Level, Outcome, StepId, StepKind, Warnings, Work};
