//! Python opens a module's cached bytecode in place of its source.

use super::kinds::{file_name, parent};
use gates_host::scan::join;

pub const CACHE: &str = "__pycache__";

/// `pkg/m.py` for `pkg/__pycache__/m.cpython-312.pyc`.
pub fn source_of(bytecode: &str) -> Option<String> {
    let folder = parent(bytecode);
    if file_name(folder) != CACHE {
        return None;
    }

    let (module, _) = file_name(bytecode).split_once('.')?;
    Some(join(parent(folder), &format!("{module}.py")))
}
