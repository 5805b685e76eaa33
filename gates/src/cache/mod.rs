//! Compiler caches, gate results and the S3 store. No error here fails a gate: it costs a warning.

mod ccache;
mod compiler;
pub mod contents;
pub mod fingerprint;
pub mod history;
mod launcher;
pub mod listing;
pub(crate) mod packed_files;
mod packs;

mod remote;
pub mod results;
pub mod s3;
mod sccache;
mod secrets;
mod trial;
mod wrappers;

pub use compiler::CompilerCache;
pub(crate) use packs::zstd_encoder;
pub use remote::Remote;
pub use secrets::all_secrets;
pub(crate) use secrets::credentials;
pub use wrappers::{Launcher, act_as_wrapper};

use crate::config::{Shape, Templated, parse_size};
use crate::eval::{EvalError, Scope};

const DEFAULT_SIZE: u64 = 10 << 30;

fn size(scope: &Scope, key: Option<&Templated>) -> Result<u64, EvalError> {
    match (scope.optional_text(key)?, key) {
        (Some(text), Some(key)) => {
            Ok(parse_size(&text).ok_or_else(|| Shape::Size.problem(&key.span))?)
        }
        _ => Ok(DEFAULT_SIZE),
    }
}
