//! The files that a gate's `sources`, `outputs` and the like mean.

use std::io;

use gates_config::eval::Scope;
use gates_config::{Gate, Templated};
use gates_host::file_set::FileSet;
use gates_host::files;
use gates_host::glob::Pattern;

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    /// The config asks for something that is not there, so the gate fails.
    #[error("{0}")]
    Mistake(String),
    /// Some input cannot be read or vouched for, so the gate runs.
    #[error("{0}")]
    Uncertain(String),
}

impl From<io::Error> for KeyError {
    fn from(error: io::Error) -> KeyError {
        KeyError::Uncertain(error.to_string())
    }
}

pub(crate) fn patterns(
    scope: &Scope,
    gate: &Gate,
    key: Option<&Templated>,
) -> Result<Vec<Pattern>, KeyError> {
    let evaluated = scope
        .before_gate(gate)
        .and_then(|scope| scope.optional_patterns(key));
    let patterns = evaluated.map_err(|error| KeyError::Uncertain(error.to_string()))?;
    if patterns.iter().any(|pattern| pattern.text().is_empty()) {
        return Err(KeyError::Mistake(format!(
            "a path in the `sources` or `outputs` of {} came out empty",
            gate.name()
        )));
    }
    Ok(patterns)
}

pub fn output_set(scope: &Scope, gate: &Gate) -> Result<FileSet, KeyError> {
    let root = scope.root();
    let outputs = FileSet::new(root, &patterns(scope, gate, gate.outputs.as_ref())?)?;
    if let Some(start) = outputs
        .starts()
        .find(|start| !start.starts_with(root) || start.starts_with(root.join(".git")))
    {
        return Err(KeyError::Mistake(format!(
            "the output {} is not inside the project",
            files::slashed(start)
        )));
    }
    Ok(outputs)
}

/// The files that one of the gate's keys means. `None` if the gate does not have that key.
pub(crate) fn pattern_set(
    scope: &Scope,
    gate: &Gate,
    key: Option<&Templated>,
) -> Result<Option<FileSet>, KeyError> {
    if key.is_none() {
        return Ok(None);
    }
    Ok(Some(FileSet::new(
        scope.root(),
        &patterns(scope, gate, key)?,
    )?))
}

pub(crate) fn source_set(scope: &Scope, gate: &Gate) -> Result<Option<FileSet>, KeyError> {
    pattern_set(scope, gate, gate.sources.as_ref())
}
