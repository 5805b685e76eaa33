//! Going into a gate or a step: tools, `env`, `path` and `dir`.

use std::path::{Path, PathBuf};

use gates_host::files;
use tracing::trace;

use super::convert::text_of;
use super::environment::Environment;
use super::error::EvalError;
use super::evaluation::Evaluation;
use super::facts::ToolFacts;
use super::gpu_listing::GpuListing;
use super::scope::{Phase, Scope};
use crate::model::{DEVICE_ORDER, Gate, Map, Problem, Settings, Span, Templated, VISIBLE_DEVICES};

impl Scope {
    /// The scope in which a gate's `when` and its own keys are evaluated.
    pub fn before_gate(&self, gate: &Gate) -> Result<Scope, EvalError> {
        let mut scope = self.clone();
        scope.environment.granted = gate.secrets.iter().map(|name| name.value.clone()).collect();

        let tools = self.tools_for(gate);
        scope.put_on_path(&tools)?;
        for (name, value) in tools.iter().flat_map(|tool| &tool.env) {
            scope.environment.variables.set(name, value);
        }

        // `[env]` sees the tools. Its variables took part in choosing them, and must not then bring
        // back a tool that was passed over.
        let mut scope = scope.with_env()?;
        if self.config.env.get("PATH").is_some() {
            scope.put_on_path(&tools)?;
        }

        for tool in tools {
            for (name, value) in &tool.env {
                if tool.outranks_env.contains(name) {
                    scope.environment.variables.set(name, value);
                }
            }
        }

        Ok(scope)
    }

    /// The gate's tools that were found. The toolkit is first, so the others go before it on PATH.
    fn tools_for(&self, gate: &Gate) -> Vec<&ToolFacts> {
        let mut names = Vec::from_iter(self.config.tools_of(gate));
        names.sort_by_key(|name| *name != "cuda");

        let found = &self.found_tools().tools;
        names
            .into_iter()
            .filter_map(|name| found.get(name))
            .collect()
    }

    fn put_on_path(&mut self, tools: &[&ToolFacts]) -> Result<(), EvalError> {
        for tool in tools {
            let added = self.environment.variables.prepend_path(tool.path.clone());
            added.map_err(|error| {
                Problem::new(&Span::WHOLE_CONFIG, error.to_string(), "move the tool")
            })?;
        }

        Ok(())
    }

    /// The scope of a gate's steps.
    pub fn inside(&self, gate: &Gate) -> Result<Scope, EvalError> {
        self.before_gate(gate)?.enter(gate.settings())
    }

    /// A copy with `[env]`, and the folders of `cache.dirs`.
    pub fn with_env(&self) -> Result<Scope, EvalError> {
        let mut outer = self.clone();
        for (name, folder) in &self.facts().dirs {
            outer
                .environment
                .variables
                .set(name, files::slashed(folder));
        }

        outer.declare(&self.config.env)
    }

    /// A copy in which programs see just these GPUs.
    pub fn with_gpus(&self, uuids: &[String], listing: &GpuListing) -> Scope {
        let mut scope = self.clone();

        let environment = &mut scope.environment;
        for (name, value) in listing.variables(uuids) {
            environment.variables.set(name, value);
            environment.declared.insert(name.to_owned());
        }
        environment.gpu_listing = listing.clone();
        environment.leased_gpus = Some(uuids.to_vec());

        scope
    }

    /// Applies the `env`, `path` and `dir` of a gate or a step.
    pub fn enter(&self, settings: Settings) -> Result<Scope, EvalError> {
        let mut around = self.clone();
        if settings.gpus.is_some() && matches!(self.phase, Phase::Planning) {
            let set_by_lease = [VISIBLE_DEVICES, DEVICE_ORDER].map(str::to_owned);
            around.environment.pending.extend(set_by_lease);
        }

        // `path` and `dir` both see `env`, and neither sees the other.
        let outer = around.declare(settings.env)?;
        let mut scope = outer.clone();
        if let Some(path) = outer.given(settings.path) {
            outer.apply_path(path, &mut scope.environment)?;
        }
        if let Some(dir) = settings.dir {
            outer.apply_dir(dir, &mut scope.environment)?;
        }

        Ok(scope)
    }

    fn apply_path(&self, path: &Templated, inner: &mut Environment) -> Result<(), EvalError> {
        let mut folders: Vec<PathBuf> = Vec::new();
        if let Some(written) = self.if_known(self.texts(path))? {
            folders.extend(
                written
                    .iter()
                    .map(|name| files::normalize(&self.root().join(name))),
            );
        }

        inner.own_path.splice(0..0, folders.clone());
        let added = inner.variables.prepend_path(folders);
        added.map_err(|error| {
            Problem::new(&path.span, error.to_string(), "list each folder apart")
        })?;

        Ok(())
    }

    fn apply_dir(&self, dir: &Templated, inner: &mut Environment) -> Result<(), EvalError> {
        let mut evaluation = Evaluation::new(self);
        let Some(text) = self.if_known(evaluation.path_text(dir))? else {
            return Ok(());
        };

        inner.dir = files::normalize(&self.dir().join(&text));

        // A relative path keeps the outer folder, and with it any empty value in that.
        if evaluation.empty_value.is_some() || Path::new(&text).is_absolute() {
            inner.empty_in_dir = evaluation.empty_value;
        }

        Ok(())
    }

    /// Adds an `env` table. Entries in one table cannot refer to each other.
    fn declare(&self, table: &Map<Templated>) -> Result<Scope, EvalError> {
        let mut scope = self.clone();
        for (name, value) in table.iter() {
            let Some(value) = self.on_this_system(value) else {
                continue;
            };

            if self.lacks_cell_for(value) {
                trace!("{name} is not set here, since it reads the matrix outside its cells");
            } else if self.is_set_by_lease(name) {
                trace!("{name} stays as the lease of GPUs has set it");
            } else {
                self.apply_variable(name, value, &mut scope.environment)?;
            }
        }

        Ok(scope)
    }

    fn is_set_by_lease(&self, variable: &str) -> bool {
        self.environment.leased_gpus.is_some()
            && [VISIBLE_DEVICES, DEVICE_ORDER].contains(&variable)
    }

    fn apply_variable(
        &self,
        name: &str,
        value: &Templated,
        inner: &mut Environment,
    ) -> Result<(), EvalError> {
        inner.declared.insert(name.to_owned());

        let mut evaluation = Evaluation::new(self);
        let text = evaluation
            .templated(value)
            .and_then(|found| text_of(&found, &value.span));

        match text {
            Ok(text) => {
                inner.pending.remove(name);
                inner.variables.set(name, text);
                inner.note_empty_value(name, evaluation.empty_value);
            }
            // A variable may wait in cleanup too, so that the steps which do not need it still run.
            Err(error) if error.pending && !matches!(self.phase, Phase::Running { .. }) => {
                inner.pending.insert(name.to_owned());
                inner.variables.remove(name);
            }
            Err(error) => return Err(error),
        }

        Ok(())
    }

    /// `[env]` may name the matrix, of which a gate with `once` or `axes` has nothing or a part.
    fn lacks_cell_for(&self, value: &Templated) -> bool {
        let cell = self.values.cell.as_deref();
        self.config.matrix.is_some() && self.config.needs_missing_axis(cell, value.exprs())
    }

    /// While planning, a value that only the run can give is no error.
    fn if_known<T>(&self, result: Result<T, EvalError>) -> Result<Option<T>, EvalError> {
        match result {
            Err(error) if error.pending && matches!(self.phase, Phase::Planning) => Ok(None),
            other => other.map(Some),
        }
    }
}
