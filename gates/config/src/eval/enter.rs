//! Going into a gate or a step: tools, `env`, `path` and `dir`.

use std::path::PathBuf;

use super::convert::text_of;
use super::error::EvalError;
use super::evaluation::Evaluation;
use super::facts::ToolFacts;
use super::scope::{Phase, Scope};
use crate::model::{Gate, Map, Problem, Settings, Span, Templated, VISIBLE_DEVICES};
use gates_host::files;

impl Scope {
    /// The scope in which a gate's `when` and its own keys are evaluated.
    pub fn before_gate(&self, gate: &Gate) -> Result<Scope, EvalError> {
        let mut scope = self.clone();
        scope.environment.granted = gate.secrets.iter().map(|name| name.value.clone()).collect();

        // The toolkit first, so that the others go before it on PATH.
        let mut names = Vec::from_iter(self.config.tools_of(gate));
        names.sort_by_key(|name| *name != "cuda");
        let tools = Vec::from_iter(
            names
                .into_iter()
                .filter_map(|name| self.found_tools().tools.get(name)),
        );
        scope.put_on_path(&tools)?;
        for (name, value) in tools.iter().flat_map(|tool| &tool.env) {
            scope.environment.variables.set(name, value);
        }

        // `[env]` sees the tools. It took part in choosing them, and must not then bring back one that was passed over.
        let mut scope = scope.with_env()?;
        if self.config.env.get("PATH").is_some() {
            scope.put_on_path(&tools)?;
        }

        for tool in tools {
            for (name, value) in tool
                .env
                .iter()
                .filter(|(name, _)| tool.outranks_env.contains(name))
            {
                scope.environment.variables.set(name, value);
            }
        }
        Ok(scope)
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

    /// With `[env]`, and the folders of `cache.dirs`.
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

    /// In which programs see just these GPUs.
    pub fn with_gpus(&self, uuids: &[String]) -> Scope {
        let mut scope = self.clone();

        // To CUDA an empty list would do as well, but Windows and some engines drop an empty variable.
        let listed = if uuids.is_empty() {
            "-1".to_owned()
        } else {
            uuids.join(",")
        };

        scope.environment.variables.set(VISIBLE_DEVICES, listed);
        scope
            .environment
            .declared
            .insert(VISIBLE_DEVICES.to_owned());
        scope.environment.leased_gpus = Some(uuids.to_vec());
        scope
    }

    /// Applies the `env`, `path` and `dir` of a gate or a step.
    pub fn enter(&self, settings: Settings) -> Result<Scope, EvalError> {
        let mut around = self.clone();
        if settings.gpus.is_some() && matches!(self.phase, Phase::Planning) {
            around
                .environment
                .pending
                .insert(VISIBLE_DEVICES.to_owned());
        }

        let outer = around.declare(settings.env)?;
        let mut scope = outer.clone();
        let environment = &mut scope.environment;
        if let Some(path) = settings.path.and_then(|path| self.on_this_system(path)) {
            let written = outer.if_known(outer.texts(path))?.unwrap_or_default();
            let folders: Vec<PathBuf> = written
                .iter()
                .map(|name| files::normalize(&self.root().join(name)))
                .collect();
            environment.own_path.splice(0..0, folders.clone());
            let added = environment.variables.prepend_path(folders);
            added.map_err(|error| {
                Problem::new(&path.span, error.to_string(), "list each folder apart")
            })?;
        }

        if let Some(dir) = settings.dir {
            let mut evaluation = Evaluation::new(&outer);
            if let Some(text) = outer.if_known(evaluation.path_text(dir))? {
                environment.dir = files::normalize(&self.dir().join(&text));
                if evaluation.empty_value.is_some() || std::path::Path::new(&text).is_absolute() {
                    environment.empty_in_dir = evaluation.empty_value;
                }
            }
        }
        Ok(scope)
    }

    /// Adds an `env` table. Entries in one table cannot refer to each other.
    fn declare(&self, table: &Map<Templated>) -> Result<Scope, EvalError> {
        let mut scope = self.clone();
        let environment = &mut scope.environment;
        for (name, value) in table.iter() {
            let Some(value) = self.on_this_system(value) else {
                continue;
            };

            if self.lacks_cell_for(value)
                || (name == VISIBLE_DEVICES && self.environment.leased_gpus.is_some())
            {
                continue;
            }

            environment.declared.insert(name.to_owned());
            let mut evaluation = Evaluation::new(self);
            match evaluation
                .templated(value)
                .and_then(|found| text_of(&found, &value.span))
            {
                Ok(text) => {
                    environment.pending.remove(name);
                    environment.variables.set(name, text);
                    environment.note_empty_value(name, evaluation.empty_value);
                }
                // In cleanup too, so that the steps which do not need it still run.
                Err(error) if error.pending && !matches!(self.phase, Phase::Running { .. }) => {
                    environment.pending.insert(name.to_owned());
                    environment.variables.remove(name);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(scope)
    }

    /// `[env]` may name the matrix, which a gate outside the cells does not have.
    fn lacks_cell_for(&self, value: &Templated) -> bool {
        if self.values.cell.is_some() || self.config.matrix.is_none() {
            return false;
        }
        self.config.reads_cell(value.exprs())
    }

    /// While planning, a value that only the run can give is no error.
    fn if_known<T>(&self, result: Result<T, EvalError>) -> Result<Option<T>, EvalError> {
        match result {
            Err(error) if error.pending && matches!(self.phase, Phase::Planning) => Ok(None),
            other => other.map(Some),
        }
    }
}
