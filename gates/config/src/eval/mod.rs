//! Evaluates templates. Nothing here touches the machine.
//!
//! A [`Scope`] holds what one place in a run can see, and its methods give a key's value. The names
//! that templates can read are the rows of one table, in `names`.

mod check;
mod convert;
mod describe;
mod enter;
mod environment;
mod error;
mod evaluation;
mod expand;
mod facts;
mod gpu_listing;
mod inherited;
mod inputs;
mod names;
mod params;
mod read;
mod scope;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
#[cfg(test)]
mod tests;

pub use check::{load_config, load_saved_config};
pub use describe::Description;
pub use environment::{EmptyValue, Environment};
pub use error::EvalError;
pub use expand::Argument;
pub use facts::{Cuda, Facts, FoundTools, GitFacts, Gpu, GpuPool, ToolFacts};
pub use gpu_listing::{GpuListing, as_cuda_spells, is_bare_uuid};
pub use inputs::{GateInputs, Input, Inputs};
pub use params::{ParamError, Params, param_variable, resolve_params};
pub use read::FalseCondition;
pub use scope::{Capture, Captures, Phase, Scope, SecretValues, Status};
