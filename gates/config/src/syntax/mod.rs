//! Templates and the portable language, parsed. Nothing here knows a value or touches the machine.
//!
//! [`command`] is the tree of the portable language, and `parse`, `compound` and `word` are its
//! grammar. [`template`] and [`expr`] read what stands between `{{` and `}}`.

pub mod builtin;
pub mod command;
mod compound;
mod cursor;
mod error;
pub mod expr;
mod names;
mod parse;
mod quoting;
pub mod template;
#[cfg(test)]
mod tests;
mod word;

pub use error::SyntaxError;
pub(crate) use names::leading_name;
pub use names::{closest, is_identifier, suggest};
pub use quoting::quote;
