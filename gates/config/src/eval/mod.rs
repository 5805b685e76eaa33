//! Evaluates templates. Nothing here touches the machine.

mod check;
mod convert;
mod describe;
mod enter;
mod error;
mod evaluation;
mod expand;
mod facts;
mod inputs;
mod names;
pub mod params;
mod read;
mod scope;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
#[cfg(test)]
mod tests;

pub use check::load_config;
pub use error::EvalError;
pub use expand::Argument;
pub use facts::{Container, Cuda, Facts, FoundTools, GitFacts, Gpu, GpuPool, ToolFacts};
pub use inputs::{Input, Inputs};
pub use params::param_variable;
pub use read::FalseCondition;
pub use scope::{Capture, Captures, EmptyValue, Params, Phase, Scope, SecretValues, Status};
