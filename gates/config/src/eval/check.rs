//! Checks the names in a config's templates: that each exists, and may be used where it stands.
//!
//! minijinja takes a misspelt name in a condition for false, so none is left to it.

use std::collections::BTreeSet;
use std::sync::Arc;

use tracing::debug;

use super::names::{self, NAMES, Name, Usable, ValueType};
use crate::model::{
    Cell, Config, ConfigError, DottedName, Evaluated, GateId, IncludedTexts, Key, Keys, Node,
    ParamType, Problem, ReadFile, Step,
};
use crate::syntax;
use crate::syntax::expr::Expr;

/// As [`load_config`], for a config whose files are all at hand.
pub fn load_saved_config(
    name: &str,
    text: &str,
    included: &IncludedTexts,
) -> Result<Config, ConfigError> {
    load_config(
        name,
        text.as_bytes(),
        &mut |name| match included.get(name) {
            Some(text) => Ok(text.clone().into_bytes()),
            None => Err(std::io::ErrorKind::NotFound.into()),
        },
    )
}

/// Parses and checks a config. `name` is how messages refer to the file.
pub fn load_config(name: &str, bytes: &[u8], read_file: ReadFile) -> Result<Config, ConfigError> {
    let (mut config, mut problems) = Config::parse(name, bytes, read_file)?;
    let mut checker = NameChecker {
        config: &config,
        existing: BTreeSet::new(),
        problems: &mut problems,
    };
    checker.everything();

    let first_names = checker
        .existing
        .iter()
        .map(|name| DottedName::of(name).first);
    config.first_names_used = first_names.map(str::to_owned).collect();

    if !problems.is_empty() {
        return Err(config.files.error(problems));
    }

    debug!(
        "read {name}: {} gates, {} cells",
        config.gates.len(),
        config.cells.len()
    );
    Ok(config)
}

/// The row that a dotted name belongs to. For a table's name alone, its first.
fn row_of(name: &str) -> Option<&'static Name> {
    let DottedName { first, key, .. } = DottedName::of(name);

    names::rows(first)
        .find(|row| row.second() == key)
        .or_else(|| names::rows(first).next())
}

/// A [`Problem`] that has no place yet.
struct Mistake {
    message: String,
    hint: String,
}

fn mistake(message: String, hint: impl Into<String>) -> Result<(), Mistake> {
    Err(Mistake {
        message,
        hint: hint.into(),
    })
}

/// Checks one `part` of the dotted `name` in `expr`. `noun` says what the part should name.
fn check_among(
    known: Vec<&str>,
    part: &str,
    noun: &str,
    name: &str,
    expr: &Expr,
) -> Result<(), Mistake> {
    if known.contains(&part) {
        return Ok(());
    }

    let is_secret = DottedName::of(name).first == "secrets";
    let hint = if expr.source().contains(&format!("{name}-")) {
        "a hyphen subtracts; names use `_`".to_owned()
    } else if is_secret && syntax::closest(part, known.iter().copied()).is_none() {
        format!("add secrets = [\"{part}\"] to the gate")
    } else {
        syntax::suggest(part, known)
    };

    mistake(format!("unknown {noun} `{part}`"), hint)
}

/// What the templates in one place of the file may read.
#[derive(Clone, Default)]
struct Surroundings<'a> {
    /// In [vars], whose names are checked against each place where the var is used.
    in_var: bool,
    in_for_each: bool,
    /// One of the cells in which the place is evaluated.
    cell: Option<&'a Cell>,
    in_cleanup: bool,
    gate: Option<GateId>,
    /// The captures of the gate's own earlier steps.
    captures: BTreeSet<&'a str>,
    secrets: Vec<&'a str>,
}

struct NameChecker<'a> {
    config: &'a Config,
    /// The names so far that were found to exist.
    existing: BTreeSet<&'a str>,
    problems: &'a mut Vec<Problem>,
}

impl<'a> NameChecker<'a> {
    fn everything(&mut self) {
        self.keys(&self.config.keys(), &Surroundings::default());
        for id in self.config.gate_ids() {
            self.gate(id);
        }
    }

    fn gate(&mut self, id: GateId) {
        let config = self.config;
        let gate = config.gate(id);
        let cell = if config.is_per_cell(id) {
            config.cells_of(gate).first().map(Arc::as_ref)
        } else {
            None
        };

        let mut place = Surroundings {
            in_cleanup: id == GateId::Cleanup,
            cell,
            gate: Some(id),
            secrets: gate.secrets.iter().map(|name| name.as_str()).collect(),
            ..Surroundings::default()
        };

        for tool in &gate.tools {
            if config.tool_needs_missing_axis(cell, tool) && self.has_its_cells() {
                let (reason, hint) = self.beyond_the_cell(&place);
                let message = format!("`{}` {reason}", tool.value);
                self.problems.push(Problem::new(&tool.span, message, hint));
            }
        }

        self.keys(&gate.keys(), &place);
        self.steps(&gate.steps, &mut place);

        place.in_cleanup = true;
        self.steps(&gate.cleanup, &mut place);
    }

    fn steps(&mut self, steps: &'a [Step], place: &mut Surroundings<'a>) {
        for step in steps {
            let has_outer_item = place.in_for_each;
            let has_item = has_outer_item || step.for_each.is_some();

            for key in step.keys().iter() {
                place.in_for_each = match key.evaluated {
                    Evaluated::BeforeItems => has_outer_item,
                    _ => has_item,
                };
                self.key(key, place);
            }

            place.in_for_each = has_item;
            self.steps(&step.before_retry, place);
            place.in_for_each = has_outer_item;

            if let Some(name) = &step.capture {
                place.captures.insert(name);
            }
        }
    }

    fn keys(&mut self, keys: &Keys<'a>, of_table: &Surroundings<'a>) {
        let config = self.config;
        for key in keys.iter() {
            let mut place = of_table.clone();
            match key.evaluated {
                Evaluated::WithItsTable | Evaluated::BeforeItems => {}
                Evaluated::WhereUsed => place.in_var = true,
                Evaluated::InEachCell => place.cell = config.cells.first().map(Arc::as_ref),
                Evaluated::ToReachTheStore => {
                    place.cell = config.cells.first().map(Arc::as_ref);
                    if let Some(remote) = &config.cache.remote {
                        place.secrets.extend(remote.secret_names());
                    }
                }
            }

            self.key(key, &place);
        }
    }

    fn key(&mut self, key: &Key<'a>, place: &Surroundings<'a>) {
        for (expr, span) in key.exprs() {
            for name in expr.names() {
                if let Err(Mistake { message, hint }) = self.name(name, expr, place) {
                    self.problems
                        .push(Problem::new(span, message, hint).near(name));
                }
            }
        }

        for table in key.inner() {
            self.keys(table, place);
        }
    }

    fn name(&mut self, name: &'a str, expr: &Expr, place: &Surroundings) -> Result<(), Mistake> {
        if !self.existing.contains(name) {
            self.exists(name, expr)?;
            self.existing.insert(name);
        }

        self.comparable(name, expr)?;
        self.usable(name, expr.is_condition(), place)?;

        for used in self.config.uses_through(name) {
            // Vars are checked first, and a name that does not exist is reported there.
            if self.existing.contains(used.as_str())
                && let Err(Mistake { message, hint }) = self.usable(used, false, place)
            {
                return mistake(format!("{message}, and `{name}` uses it"), hint);
            }
        }

        Ok(())
    }

    fn exists(&self, name: &str, expr: &Expr) -> Result<(), Mistake> {
        let DottedName { first, key, field } = DottedName::of(name);
        let Some(row) = row_of(name) else {
            return mistake(
                format!("unknown name `{first}`"),
                self.hint_for_unknown(first, expr),
            );
        };

        let Some(key) = key else {
            if let ValueType::Table { listed: None, .. } = row.kind {
                return mistake(
                    format!("`{first}` needs a name after it"),
                    format!("write {first}.NAME"),
                );
            }
            return Ok(());
        };

        match (&row.kind, row.second()) {
            (ValueType::Table { noun, declared, .. }, _) => {
                if let Some(known) = declared(self.config) {
                    check_among(known, key, noun, name, expr)?;
                }
            }
            (_, Some(_)) => {
                let known = names::rows(first).filter_map(Name::second).collect();
                check_among(known, key, &format!("{first} fact"), name, expr)?;
            }
            (ValueType::Any, None) => {}
            (_, None) => {
                return mistake(
                    format!("`{first}` has no part `{key}`"),
                    format!("write {first}"),
                );
            }
        }

        if first == "env" && self.config.secret_names().contains(key) {
            return mistake(
                format!("`{key}` is a secret"),
                format!("write secrets.{key} or ${key}"),
            );
        }

        if first == "vars"
            && let Some(field) = field
            && let Some(var) = self.config.vars.get(key)
            && let Node::Table(table) = &var.node
        {
            check_among(table.keys().collect(), field, "field", name, expr)?;
        }

        Ok(())
    }

    fn hint_for_unknown(&self, name: &str, expr: &Expr) -> String {
        if self.config.vars.get(name).is_some() {
            format!("did you mean `vars.{name}`?")
        } else if self.config.params.get(name).is_some() {
            format!("did you mean `params.{name}`?")
        } else if !name.contains(char::is_lowercase) {
            format!("did you mean `env.{name}`?")
        } else if expr.is_condition() && ["linux", "windows"].contains(&name) {
            format!("write os == '{name}'")
        } else {
            let known = BTreeSet::from_iter(NAMES.iter().map(Name::first));
            syntax::suggest(name, known)
        }
    }

    /// The texts that a name can equal, where they are known. A number or a boolean equals none.
    fn possible_texts(&self, name: &str) -> Option<Vec<String>> {
        if let Some(key) = name.strip_prefix("params.")
            && let Some(param) = self.config.params.get(key)
        {
            return match param.kind() {
                ParamType::Bool | ParamType::Int => Some(Vec::new()),
                ParamType::String => param.choices(),
                ParamType::List => None,
            };
        }

        match NAMES.iter().find(|row| row.path == name)?.kind {
            ValueType::OneOf(texts) => Some(texts.iter().map(|&text| text.to_owned()).collect()),
            ValueType::Bool | ValueType::Number => Some(Vec::new()),
            ValueType::Text | ValueType::Function | ValueType::Any | ValueType::Table { .. } => {
                None
            }
        }
    }

    /// A comparison that can never hold would silently skip a step.
    fn comparable(&self, name: &str, expr: &Expr) -> Result<(), Mistake> {
        let Some(possible) = self.possible_texts(name) else {
            return Ok(());
        };

        for (compared, text) in expr.compared_texts() {
            if compared != name || possible.contains(text) {
                continue;
            }

            let hint = if possible.is_empty() {
                "it is not text, so leave the quotes out".to_owned()
            } else {
                syntax::suggest(text, possible.iter().map(String::as_str))
            };
            return mistake(format!("`{name}` is never '{text}'"), hint);
        }

        Ok(())
    }

    fn usable(&self, name: &str, in_condition: bool, place: &Surroundings) -> Result<(), Mistake> {
        if place.in_var {
            return Ok(());
        }

        let key = DottedName::of(name).key.unwrap_or_default();
        let (message, hint) = match row_of(name).map_or(Usable::Everywhere, |row| row.usable) {
            Usable::InForEach if !place.in_for_each => (
                "exists only in a step with `for-each`",
                "add for-each = [...] to the step",
            ),
            _ if self.config.is_missing_in(place.cell, name) && self.has_its_cells() => {
                self.beyond_the_cell(place)
            }
            Usable::InCleanup if !place.in_cleanup => {
                ("exists only in cleanup", "move the step to `cleanup`")
            }
            Usable::AfterCapture if !self.is_captured_before(key, place) => (
                "is not captured before this point",
                "capture it in an earlier step, or in a gate that this one needs",
            ),
            Usable::WhereGranted if !in_condition && !place.secrets.contains(&key) => (
                "is not given to this place",
                "only a gate that lists it in `secrets` receives it",
            ),
            _ => return Ok(()),
        };

        mistake(format!("`{name}` {message}"), hint)
    }

    /// A matrix with a mistake has no cells, and that mistake is reported.
    fn has_its_cells(&self) -> bool {
        self.config.matrix.is_none() || !self.config.cells.is_empty()
    }

    /// The message and the hint for a name that needs more of the matrix than the place has.
    fn beyond_the_cell(&self, place: &Surroundings) -> (&'static str, &'static str) {
        if place.cell.is_some() {
            let message = "depends on an axis that is not among the `axes` here";
            return (message, "add that axis");
        }

        let message = "exists only in a gate that runs for each cell of a [matrix]";
        if place.gate.is_some_and(|id| self.config.gate(id).is_task) {
            (message, "give the task `axes`")
        } else {
            (message, "use it in a gate without `once`")
        }
    }

    fn is_captured_before(&self, capture: &str, place: &Surroundings) -> bool {
        let config = self.config;
        let Some(id) = place.gate else {
            return false;
        };
        if place.captures.contains(capture) {
            return true;
        }

        config.gate_ids().any(|other| {
            // A gate that stands for several cells cannot tell which one's capture is meant.
            let is_visible = !config.is_per_cell(other)
                || (config.is_per_cell(id)
                    && config.runs_within(config.gate(id), config.gate(other)));

            is_visible
                && self.runs_before(other, id)
                && config
                    .gate(other)
                    .capture_names()
                    .any(|name| name == capture)
        })
    }

    fn runs_before(&self, earlier: GateId, later: GateId) -> bool {
        if earlier == later {
            return false;
        }

        match (earlier, later) {
            (GateId::Setup, GateId::Gate(later)) => self.config.needs_setup(later),
            (_, GateId::Cleanup) => true,
            (GateId::Gate(earlier), GateId::Gate(later)) => {
                self.config.needs(later).contains(earlier)
            }
            _ => false,
        }
    }
}
