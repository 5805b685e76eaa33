//! A job's `permissions` and `environment`, from those of its gates.

use super::Generator;
use super::yaml::{Table, Yaml};
use gates_config::Problem;

const LEVELS: [&str; 3] = ["none", "read", "write"];

fn rank(level: &Yaml) -> Option<usize> {
    LEVELS.iter().position(|known| *level == Yaml::from(*known))
}

/// `None` if GitHub has no way to say it.
fn union(one: Yaml, other: Yaml) -> Option<Yaml> {
    let only_reads = |table: &Table| table.0.iter().all(|(_, level)| *level != "write".into());
    match (one, other) {
        (Yaml::Table(mut scopes), Yaml::Table(more)) => {
            for (scope, level) in more.0 {
                if scopes.get(&scope).and_then(rank) < rank(&level) {
                    scopes.set(&scope, level);
                }
            }
            Some(scopes.into())
        }
        (one, other) if [&one, &other].contains(&&"write-all".into()) => Some("write-all".into()),
        (Yaml::Table(scopes), read_all) | (read_all, Yaml::Table(scopes)) => {
            only_reads(&scopes).then_some(read_all)
        }
        (read_all, _) => Some(read_all),
    }
}

impl Generator<'_> {
    pub(super) fn workflow_permissions(&self) -> Yaml {
        match &self.keys.permissions {
            Some(written) => Yaml::from(&written.value),
            None => Table::default().with("contents", "read").into(),
        }
    }

    /// All that any of the gates asks for. `None` if the workflow's will do.
    pub(super) fn job_permissions(&self, gates: &[usize]) -> Result<Option<Yaml>, Problem> {
        let gates = self.gates(gates);
        let mut merged = Yaml::Table(Table::default());
        if gates.iter().all(|gate| gate.permissions.is_none()) {
            return Ok(None);
        } else if gates.iter().any(|gate| gate.permissions.is_none()) {
            merged = self.workflow_permissions();
        }

        for own in gates.iter().flat_map(|gate| &gate.permissions) {
            merged = union(merged, Yaml::from(&own.value)).ok_or_else(|| {
                Problem::new(
                    &own.span,
                    "one job cannot have both `read-all` and a right to write",
                    "list the scopes",
                )
            })?;
        }
        Ok(Some(merged))
    }

    pub(super) fn job_environment(&self, gates: &[usize]) -> Result<Option<Yaml>, Problem> {
        let mut named = self
            .gates(gates)
            .into_iter()
            .flat_map(|gate| &gate.environment);
        let Some(first) = named.next().or(self.keys.environment.as_ref()) else {
            return Ok(None);
        };

        let environment = Yaml::from(&first.value);
        if let Some(other) = named.find(|other| Yaml::from(&other.value) != environment) {
            let hint = "give this gate a job of its own, with `runs-on` or `once`";
            return Err(Problem::new(
                &other.span,
                "another gate of this job has another environment",
                hint,
            ));
        }
        Ok(Some(environment))
    }
}
