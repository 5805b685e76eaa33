//! Where a job runs: one instance of it for each cell and system.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Generator;
use super::labels::Runner;
use super::split::{Kind, Share};
use super::yaml::Yaml;
use gates_config::{Cell, Node, Problem, Span, Templated};
use gates_host::Os;

const SYSTEMS: [Os; 2] = [Os::Linux, Os::Windows];
const MOST_INSTANCES: usize = 256;

#[derive(Clone)]
pub struct Instance {
    pub cell: Option<Arc<Cell>>,
    /// Instances of two jobs belong together if they agree in this and in the cell.
    pub os: Os,
    /// Otherwise `os` is a guess, and the steps must work on both systems.
    is_os_known: bool,
    pub runs_on: Yaml,
}

impl Instance {
    pub fn slug(&self) -> &str {
        self.cell.as_ref().map_or("all", |cell| &cell.slug)
    }

    pub fn systems(&self) -> Vec<Os> {
        if self.is_os_known {
            vec![self.os]
        } else {
            SYSTEMS.to_vec()
        }
    }

    pub fn pairs_with(&self, other: &Instance) -> bool {
        self.os == other.os && self.slug() == other.slug()
    }

    /// For messages.
    pub fn place(&self) -> String {
        let cell = self
            .cell
            .as_ref()
            .map(|cell| format!("the cell {} on ", cell.slug))
            .unwrap_or_default();
        format!(
            "{cell}{}",
            if self.os == Os::Linux {
                "Linux"
            } else {
                "Windows"
            }
        )
    }
}

/// The system of a cell that names one; the inner `None` for one that xtask does not run on.
fn system_of(cell: Option<&Arc<Cell>>) -> Option<Option<Os>> {
    let cell = cell.filter(|cell| cell.values.contains_key("os"))?;
    Some(
        SYSTEMS
            .into_iter()
            .find(|&os| cell.other_system(os).is_none()),
    )
}

impl Generator<'_> {
    pub(super) fn instances(
        &self,
        share: &Share,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Instance>, Problem> {
        let (Kind::Own(index) | Kind::Once(index)) = share.kind else {
            return self.shared_instances(warnings);
        };

        let gate = &self.config.gates[index];
        let usual = self.default_instance()?;
        let (Some(runs_on), false) = (&gate.runs_on, gate.once) else {
            let candidates = match &gate.runs_on {
                Some(runs_on) => self.instances_in(None, Some(runs_on), usual.os)?,
                None => [
                    vec![usual.clone()],
                    self.per_cell(self.config.ci.runs_on.as_ref(), Os::Linux)?,
                ]
                .concat(),
            };

            let candidates = Vec::from_iter(
                candidates
                    .into_iter()
                    .map(|own| Instance { cell: None, ..own }),
            );
            let fitting = candidates
                .iter()
                .find(|instance| !self.never_runs_in(gate, instance));
            if fitting.is_none() {
                warnings.push(format!(
                    "The gate {} never runs: its `when` is false on every runner.",
                    gate.name()
                ));
            }

            return Ok(vec![
                fitting.or(candidates.first()).cloned().unwrap_or(usual),
            ]);
        };

        let instances = self.per_cell(Some(runs_on), usual.os)?;
        for other in self.per_cell(self.config.ci.runs_on.as_ref(), Os::Linux)? {
            if !instances.iter().any(|own| own.pairs_with(&other))
                && !self.never_runs_in(gate, &other)
            {
                let name = gate.name();
                let place = other.place();
                warnings.push(format!(
                    "The gate {name} has no job for {place}: its `runs-on` names no runner there."
                ));
            }
        }

        check_count(instances, &runs_on.span)
    }

    /// For a job outside the cells that names no runner: the first Linux one of `[ci] runs-on`.
    pub(super) fn default_instance(&self) -> Result<Instance, Problem> {
        let all = self.per_cell(self.config.ci.runs_on.as_ref(), Os::Linux)?;
        match all
            .iter()
            .find(|instance| instance.os == Os::Linux)
            .or(all.first())
        {
            Some(first) => Ok(Instance {
                cell: None,
                ..first.clone()
            }),
            None => Ok(Instance {
                cell: None,
                os: Os::Linux,
                is_os_known: true,
                runs_on: hosted(Os::Linux).runs_on,
            }),
        }
    }

    fn shared_instances(&self, warnings: &mut Vec<String>) -> Result<Vec<Instance>, Problem> {
        let instances = self.per_cell(self.config.ci.runs_on.as_ref(), Os::Linux)?;
        let with_job: BTreeSet<&str> = instances.iter().map(Instance::slug).collect();
        for cell in self
            .config
            .cells
            .iter()
            .filter(|cell| !with_job.contains(cell.slug.as_str()))
        {
            let reason = match system_of(Some(cell)) {
                Some(None) => "xtask runs on Linux and Windows",
                _ => "`[ci] runs-on` names no runner for its system",
            };
            warnings.push(format!("The cell {} has no job: {reason}.", cell.slug));
        }

        check_count(
            instances,
            &self
                .config
                .matrix
                .as_ref()
                .map_or(0..0, |matrix| matrix.span.clone()),
        )
    }

    fn per_cell(&self, runs_on: Option<&Templated>, usual: Os) -> Result<Vec<Instance>, Problem> {
        if self.config.cells.is_empty() {
            return self.instances_in(None, runs_on, usual);
        }

        let mut instances = Vec::new();
        for cell in &self.config.cells {
            instances.extend(self.instances_in(Some(cell), runs_on, usual)?);
        }
        Ok(instances)
    }

    /// A cell with an `os` runs there. Any other runs on each system that `runs_on` names; or else on its one runner,
    /// which is taken to have the `usual` system unless its labels say otherwise.
    fn instances_in(
        &self,
        cell: Option<&Arc<Cell>>,
        runs_on: Option<&Templated>,
        usual: Os,
    ) -> Result<Vec<Instance>, Problem> {
        let is_by_os = runs_on.is_some_and(|runs_on| matches!(runs_on.node, Node::ByOs(_)));
        let systems = match system_of(cell) {
            Some(own) => Vec::from_iter(own),
            None if is_by_os => SYSTEMS.to_vec(),
            None => vec![usual],
        };

        let is_os_given = is_by_os || system_of(cell).is_some();
        let mut instances = Vec::new();
        for os in systems {
            let scope = self.scope.in_cell(cell).with_facts(|facts| facts.os = os);
            let runner = match runs_on.map(|runs_on| scope.on_this_system(runs_on)) {
                None => hosted(os),
                Some(None) => continue,
                Some(Some(runs_on)) => self.runner(&scope, runs_on)?,
            };

            if is_os_given && runner.os.is_some_and(|named| named != os) {
                continue;
            }

            let (os, is_os_known) = if is_os_given {
                (os, true)
            } else {
                (runner.os.unwrap_or(os), runner.os.is_some())
            };

            instances.push(Instance {
                cell: cell.cloned(),
                os,
                is_os_known,
                runs_on: runner.runs_on,
            });
        }
        Ok(instances)
    }
}

fn hosted(os: Os) -> Runner {
    Runner::with_labels(vec![
        if os == Os::Linux {
            "ubuntu-latest"
        } else {
            "windows-latest"
        }
        .to_owned(),
    ])
}

fn check_count(instances: Vec<Instance>, span: &Span) -> Result<Vec<Instance>, Problem> {
    match instances.len() {
        0 => Err(Problem::new(
            span,
            "no cell has a runner",
            "xtask runs on Linux and Windows; name a runner for one",
        )),
        1..=MOST_INSTANCES => Ok(instances),
        count => {
            let message =
                format!("this makes {count} jobs, and GitHub takes {MOST_INSTANCES} for a matrix");
            Err(Problem::new(
                span,
                message,
                "exclude some cells, or give each an `os`",
            ))
        }
    }
}
