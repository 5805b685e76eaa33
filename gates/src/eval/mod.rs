//! Evaluates templates. Nothing here touches the machine.

mod describe;
mod evaluation;
mod expand;
mod facts;
mod inputs;
pub(crate) mod params;
mod scope;
mod values;

pub use expand::Argument;
pub use facts::{Container, Cuda, Facts, GitFacts, ToolFacts};
pub use inputs::{COMPILER_VARIABLES, Inputs};
pub use params::param_variable;
pub use scope::{Captures, EvalError, Scope, SecretValues, Status};
