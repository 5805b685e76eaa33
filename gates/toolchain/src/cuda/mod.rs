//! CUDA toolkits: where they may be, how each is laid out, and which host compilers nvcc accepts.

mod build_files;
mod dry_run;
mod host_compiler;
mod layout;
mod nvcc_call;
mod search;
mod toolkit;
mod view;

pub use self::host_compiler::{HostCompilerVerdict, check_host_compilers};
pub(crate) use self::search::candidates;
pub use self::toolkit::DLL_FOLDERS;
pub(crate) use self::toolkit::{Toolkit, template_value};
