//! The deployment environment of a job.

use gates_config::{Gate, Problem, Raw, Spanned, WorkflowKeys};

use crate::yaml::Value;

/// The one that the job's gates name, or else the workflow's.
pub fn environment_of<'a>(
    gates: &[&'a Gate],
    keys: &'a WorkflowKeys,
) -> Result<Option<&'a Spanned<Raw>>, Problem> {
    let mut named = gates.iter().flat_map(|gate| &gate.environment);
    let Some(first) = named.next().or(keys.environment.as_ref()) else {
        return Ok(None);
    };

    let environment = Value::from(&first.value);
    if let Some(other) = named.find(|other| Value::from(&other.value) != environment) {
        let message = "another gate of this job has another environment";
        let hint = "give this gate a job of its own, with `runs-on` or `once`";
        return Err(Problem::new(&other.span, message, hint));
    }
    Ok(Some(first))
}
