//! Where a job runs: one instance of it for each cell and system.

use std::sync::Arc;

use gates_config::{Cell, Gate, Node, Problem, Span, Templated};
use gates_host::Os;

use super::groups::JobGroup;
use super::model::{Instance, JobKind, Runner, Warning};
use super::once::runner_hint;
use super::planner::Planner;

const SYSTEMS: [Os; 2] = [Os::Linux, Os::Windows];

/// What a cell's `os` says.
#[derive(Clone, Copy, PartialEq)]
enum CellSystem {
    NotNamed,
    Named(Os),
    /// A system that xtask does not run on.
    Unsupported,
}

impl CellSystem {
    fn of(cell: Option<&Arc<Cell>>) -> CellSystem {
        let Some(cell) = cell.filter(|cell| cell.values.contains_key("os")) else {
            return CellSystem::NotNamed;
        };

        match SYSTEMS
            .into_iter()
            .find(|&os| cell.other_system(os).is_none())
        {
            Some(os) => CellSystem::Named(os),
            None => CellSystem::Unsupported,
        }
    }
}

impl<'a> Planner<'a> {
    /// Never empty.
    pub(super) fn instances(
        &self,
        group: &JobGroup,
        warnings: &mut Vec<Warning>,
    ) -> Result<Vec<Instance<'a>>, Problem> {
        if let JobKind::Once { gate } = group.id.kind {
            return self.once_instances(gate);
        }

        let gate = self.gate(group.gates[0]);
        self.check_runner_is_known(gate)?;
        match &gate.runs_on {
            Some(runs_on) => self.own_instances(gate, runs_on, warnings),
            None => self.shared_instances(self.config.cells_of(gate), warnings),
        }
    }

    /// `[ci] runs-on` may read an axis that a gate with `axes` does not have.
    fn check_runner_is_known(&self, gate: &Gate) -> Result<(), Problem> {
        if let (None, Some(runs_on)) = (&gate.runs_on, &self.config.ci.runs_on)
            && let Some(cell) = self.config.cells_of(gate).first()
            && self.config.needs_missing_axis(Some(cell), runs_on.exprs())
        {
            let message = format!("this depends on an axis that {} does not have", gate.name());
            let hint = "add it to that gate's `axes`, or give the gate a `runs-on`";
            return Err(Problem::new(&runs_on.span, message, hint));
        }
        Ok(())
    }

    /// For a job outside the cells that names no runner: the first Linux one of `[ci] runs-on`.
    pub(super) fn default_instance(&self) -> Result<Instance<'a>, Problem> {
        let all = self.usual_instances()?;
        let on_linux = all.iter().find(|instance| instance.os == Os::Linux);

        Ok(match on_linux.or(all.first()) {
            Some(instance) => instance.outside_cells(),
            None => self.hosted_instance(Os::Linux),
        })
    }

    /// Outside the cells, on the provider's own runner.
    pub(super) fn hosted_instance(&self, os: Os) -> Instance<'a> {
        Instance {
            cell: None,
            os,
            is_os_known: true,
            runner: self.default_runner(os),
            expected_packs: 0,
        }
    }

    /// Whether `[ci] skip-os` names the system.
    pub(super) fn is_skipped(&self, os: Os) -> bool {
        let skipped = self.config.ci.skip_os.as_ref();
        skipped.is_some_and(|name| name.value == os.name())
    }

    /// The instances that `[ci] runs-on` gives.
    pub(super) fn usual_instances(&self) -> Result<Vec<Instance<'a>>, Problem> {
        let runs_on = self.config.ci.runs_on.as_ref();
        self.instances_in_each(&self.config.cells, runs_on, Os::Linux)
    }

    fn shared_instances(
        &self,
        cells: &[Arc<Cell>],
        warnings: &mut Vec<Warning>,
    ) -> Result<Vec<Instance<'a>>, Problem> {
        let runs_on = self.config.ci.runs_on.as_ref();
        let instances = self.instances_in_each(cells, runs_on, Os::Linux)?;

        let span = match &self.config.matrix {
            Some(matrix) => matrix.span,
            None => Span::default(),
        };

        for cell in cells {
            let slug = &cell.slug;
            if instances.iter().any(|instance| instance.slug() == slug) {
                continue;
            }

            let os = match CellSystem::of(Some(cell)) {
                CellSystem::Named(os) => os,
                CellSystem::NotNamed => Os::Linux,
                CellSystem::Unsupported => {
                    warnings.push(Warning::CellOnOtherSystem { cell: slug.clone() });
                    continue;
                }
            };
            if !self.is_skipped(os) {
                let message = format!("the cell {slug} has no runner for its system");
                return Err(Problem::new(&span, message, runner_hint(os)));
            }
        }

        self.check_count(instances.len(), &span)?;
        Ok(instances)
    }

    /// The instances of a gate that runs in the cells and has a `runs-on`.
    fn own_instances(
        &self,
        gate: &Gate,
        runs_on: &Templated,
        warnings: &mut Vec<Warning>,
    ) -> Result<Vec<Instance<'a>>, Problem> {
        let usual_os = self.default_instance()?.os;
        let instances =
            self.instances_in_each(self.config.cells_of(gate), Some(runs_on), usual_os)?;

        for usual in self.usual_instances()? {
            let has_job = instances.iter().any(|own| own.pairs_with(&usual));
            if !has_job && self.may_run_in(gate, &usual) {
                warnings.push(Warning::GateWithoutRunner {
                    gate: gate.name().to_owned(),
                    place: usual.place(),
                });
            }
        }

        self.check_count(instances.len(), &runs_on.span)?;
        Ok(instances)
    }

    fn instances_in_each(
        &self,
        cells: &[Arc<Cell>],
        runs_on: Option<&Templated>,
        usual_os: Os,
    ) -> Result<Vec<Instance<'a>>, Problem> {
        if cells.is_empty() {
            return self.instances_in(None, runs_on, usual_os);
        }

        let mut instances = Vec::new();
        for cell in cells {
            instances.extend(self.instances_in(Some(cell), runs_on, usual_os)?);
        }
        Ok(instances)
    }

    /// A cell with an `os` runs there. Any other cell runs on each system that `runs_on` names, or
    /// else on its one runner, which is taken to have `usual_os` unless its labels say otherwise.
    pub(super) fn instances_in(
        &self,
        cell: Option<&Arc<Cell>>,
        runs_on: Option<&Templated>,
        usual_os: Os,
    ) -> Result<Vec<Instance<'a>>, Problem> {
        let is_by_os = runs_on.is_some_and(|runs_on| matches!(runs_on.node, Node::ByOs(_)));
        let systems = match CellSystem::of(cell) {
            CellSystem::Unsupported => return Ok(Vec::new()),
            CellSystem::Named(os) => vec![os],
            CellSystem::NotNamed if is_by_os => SYSTEMS.to_vec(),
            CellSystem::NotNamed => vec![usual_os],
        };
        let is_os_given = is_by_os || CellSystem::of(cell) != CellSystem::NotNamed;

        let mut instances = Vec::new();
        for os in systems {
            let Some(runner) = self.runner_on(cell, os, runs_on)? else {
                continue;
            };

            let labelled_os = runner.os();
            if is_os_given && labelled_os.is_some_and(|labelled| labelled != os) {
                tracing::debug!(
                    "no instance on {}: its labels name another system",
                    os.name()
                );
                continue;
            }

            instances.push(Instance {
                cell: cell.cloned(),
                os: labelled_os.unwrap_or(os),
                is_os_known: is_os_given || labelled_os.is_some(),
                runner,
                expected_packs: 0,
            });
        }
        Ok(instances)
    }

    /// `None` if `runs_on` leaves out the system.
    fn runner_on(
        &self,
        cell: Option<&Arc<Cell>>,
        os: Os,
        runs_on: Option<&Templated>,
    ) -> Result<Option<Runner<'a>>, Problem> {
        let Some(runs_on) = runs_on else {
            return Ok(Some(self.default_runner(os)));
        };

        let scope = self.scope_in(cell, os);
        match scope.on_this_system(runs_on) {
            Some(runs_on) => self.runner(&scope, runs_on).map(Some),
            None => Ok(None),
        }
    }

    fn check_count(&self, count: usize, span: &Span) -> Result<(), Problem> {
        if count == 0 {
            let hint = "xtask runs on Linux and Windows; name a runner for one";
            return Err(Problem::new(span, "no cell has a runner", hint));
        }

        let provider = self.provider.name;
        let most = self.provider.max_instances;
        if count > most {
            let message =
                format!("this makes {count} jobs, and {provider} takes {most} for a matrix");
            let hint = "exclude some cells, or give each an `os`";
            return Err(Problem::new(span, message, hint));
        }
        Ok(())
    }
}
