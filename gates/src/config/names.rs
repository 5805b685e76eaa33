//! The names that templates read: which exist, and where each may be used.
//!
//! minijinja takes a misspelt name in a condition for false, so every name is checked here.

use std::collections::BTreeSet;

use super::uses::split;
use super::{Config, GateId, Node, ParamType, Problem, Span, Step, Templated};
use crate::syntax::expr::Expr;
use crate::syntax::{self, closest};

const PLAIN: &[&str] =
    &["os", "arch", "exe", "root", "tmp", "jobs", "date", "ci", "event", "status", "cell", "dll", "range", "dict"];
const TABLES: &[&str] = &["git", "cuda", "matrix", "params", "vars", "env", "secrets", "item", "captured"];
const GIT: &[&str] = &["sha", "branch", "tag"];

/// What differs from one place in the file to another.
#[derive(Clone, Default)]
struct Place<'a> {
    /// In [vars], whose names are checked against a place where the var is used.
    anywhere: bool,
    item: bool,
    in_cell: bool,
    cleanup: bool,
    captures: BTreeSet<&'a str>,
    secrets: Vec<&'a str>,
}

fn captures<'a>(steps: impl IntoIterator<Item = &'a Step>) -> impl Iterator<Item = &'a str> {
    steps.into_iter().flat_map(Step::with_nested).filter_map(|step| Some(step.capture.as_ref()?.as_str()))
}

struct Checker<'a, 'p> {
    config: &'a Config,
    all_captures: BTreeSet<&'a str>,
    all_secrets: BTreeSet<&'a str>,
    tables_used: BTreeSet<String>,
    problems: &'p mut Vec<Problem>,
}

/// Checks every name, and returns the first parts of all that are read.
pub(super) fn check(config: &Config, problems: &mut Vec<Problem>) -> BTreeSet<String> {
    let all_captures = captures(config.gate_ids().flat_map(|id| config.gate(id).all_steps())).collect();
    let mut checker =
        Checker { config, all_captures, all_secrets: config.secret_names(), tables_used: BTreeSet::new(), problems };
    checker.exprs(config.vars.values().flat_map(Templated::exprs), &Place { anywhere: true, ..Place::default() });
    checker.exprs(config.jobs.iter().flat_map(Templated::exprs), &Place::default());
    checker.exprs(
        config.env.values().chain(&config.ci.runs_on).flat_map(Templated::exprs),
        &Place { in_cell: config.matrix.is_some(), ..Place::default() },
    );
    checker.exprs(config.tools.values().flat_map(super::Tool::exprs), &Place::default());
    let cache = config.cache.values().into_iter().flat_map(|(value, _)| value.exprs());
    checker.exprs(cache.chain(config.cache.conditions().flat_map(super::Condition::exprs)), &Place::default());
    config.gate_ids().for_each(|id| checker.gate(id));
    checker.tables_used
}

impl<'a> Checker<'a, '_> {
    fn gate(&mut self, id: GateId) {
        let config = self.config;
        let gate = config.gate(id);
        let earlier: Vec<GateId> = match id {
            GateId::Setup => Vec::new(),
            GateId::Gate(index) => {
                let needed = config.needs(index).iter().map(|&needed| GateId::Gate(needed));
                config.setup.iter().map(|_| GateId::Setup).chain(needed).collect()
            }
            GateId::Cleanup => config.gate_ids().filter(|&other| other != id).collect(),
        };
        let mut place = Place {
            cleanup: id == GateId::Cleanup,
            in_cell: config.is_per_cell(id),
            secrets: gate.secrets.iter().map(|name| name.as_str()).collect(),
            ..Place::default()
        };
        if !self.all_captures.is_empty() {
            place.captures = captures(
                earlier
                    .into_iter()
                    .filter(|&other| place.in_cell || !config.is_per_cell(other))
                    .flat_map(|id| config.gate(id).all_steps()),
            )
            .collect();
        }
        self.exprs(gate.own_exprs(), &place);
        self.steps(&gate.steps, &mut place);
        place.cleanup = true;
        self.steps(&gate.cleanup, &mut place);
    }

    fn steps(&mut self, steps: &'a [Step], place: &mut Place<'a>) {
        for step in steps {
            self.exprs(step.for_each.iter().flat_map(Templated::exprs), place);
            let outer_item = place.item;
            place.item |= step.for_each.is_some();
            self.exprs(step.item_exprs(), place);
            self.steps(&step.before_retry, place);
            place.item = outer_item;
            place.captures.extend(step.capture.as_ref().map(|name| name.as_str()));
        }
    }

    fn exprs(&mut self, exprs: impl IntoIterator<Item = (&'a Expr, &'a Span)>, place: &Place) {
        for (expr, span) in exprs {
            for name in expr.names() {
                self.tables_used.insert(split(name).0.to_owned());
                let found = self
                    .exists(name, expr)
                    .and_then(|()| self.comparable(name, expr))
                    .and_then(|()| self.allowed(name, expr.is_condition(), place))
                    .and_then(|()| {
                        let through =
                            self.config.vars_named(name).into_iter().filter_map(|var| self.config.var_uses.get(var));
                        // A name that does not exist is reported at the var.
                        let mut indirect = through.flatten().filter(|used| self.exists(used, expr).is_ok());
                        indirect.try_for_each(|used| {
                            self.allowed(used, false, place)
                                .map_err(|(message, hint)| (format!("{message}, and `{name}` uses it"), hint))
                        })
                    });
                self.problems.extend(found.err().map(|(message, hint)| Problem::new(span, message, hint).near(name)));
            }
        }
    }

    fn exists(&self, name: &str, expr: &Expr) -> Result<(), (String, String)> {
        let config = self.config;
        let (first, second, third) = split(name);
        let among = |kind: &str, key: &str, known: Vec<&str>| match known.contains(&key) {
            true => Ok(()),
            false if expr.source().contains(&format!("{name}-")) => {
                Err((format!("unknown {kind} `{key}`"), "a hyphen subtracts; names use `_`".to_owned()))
            }
            false => Err((format!("unknown {kind} `{key}`"), syntax::suggest(key, known))),
        };
        match (first, second) {
            ("git", Some(key)) => among("git fact", key, GIT.to_vec()),
            ("cuda", Some(key)) => among("CUDA fact", key, vec!["found", "version", "root", "nvcc"]),
            ("matrix", Some(key)) if !config.cells.is_empty() => among(
                "matrix key",
                key,
                Vec::from_iter(
                    config
                        .cells
                        .iter()
                        .flat_map(|cell| cell.values.keys())
                        .map(String::as_str)
                        .collect::<BTreeSet<_>>(),
                ),
            ),
            ("params", Some(key)) => among("param", key, config.params.keys().collect()),
            ("vars", Some(key)) => match (config.vars.get(key).map(|var| &var.node), third) {
                (Some(Node::Table(table)), Some(field)) => among("field", field, table.keys().collect()),
                (Some(_), _) => Ok(()),
                (None, _) => among("var", key, config.vars.keys().collect()),
            },
            ("captured", Some(key)) => among("capture", key, self.all_captures.iter().copied().collect()),
            ("secrets", Some(key)) if !self.all_secrets.contains(key) => {
                Err(match closest(key, self.all_secrets.iter().copied()) {
                    Some(other) => (format!("unknown secret `{key}`"), format!("did you mean `{other}`?")),
                    None => (format!("unknown secret `{key}`"), format!("add secrets = [\"{key}\"] to the gate")),
                })
            }
            ("secrets" | "captured", None) => {
                Err((format!("`{first}` needs a name after it"), format!("write {first}.NAME")))
            }
            ("env", Some(key)) if self.all_secrets.contains(key) => {
                Err((format!("`{key}` is a secret"), format!("write secrets.{key} or ${key}")))
            }
            _ if TABLES.contains(&first) => Ok(()),
            (_, None) if PLAIN.contains(&first) => Ok(()),
            (_, Some(key)) if PLAIN.contains(&first) => {
                Err((format!("`{first}` has no part `{key}`"), format!("write {first}")))
            }
            _ => {
                let table =
                    [("vars", config.vars.get(first).is_some()), ("params", config.params.get(first).is_some())];
                let hint = match table.into_iter().find(|(_, has)| *has) {
                    Some((table, _)) => format!("did you mean `{table}.{first}`?"),
                    None if first.chars().all(|c| !c.is_lowercase()) => format!("did you mean `env.{first}`?"),
                    None if expr.is_condition() && ["linux", "windows"].contains(&first) => {
                        format!("write os == '{first}'")
                    }
                    None => syntax::suggest(first, PLAIN.iter().chain(TABLES).copied()),
                };
                Err((format!("unknown name `{first}`"), hint))
            }
        }
    }

    /// A comparison that can never hold would silently skip a step.
    fn comparable(&self, name: &str, expr: &Expr) -> Result<(), (String, String)> {
        let param = name.strip_prefix("params.").and_then(|key| self.config.params.get(key));
        let values: Vec<String> = match (name, param.map(|param| (param.kind(), param.choices()))) {
            ("os", _) => ["linux", "windows"].map(str::to_owned).to_vec(),
            ("status", _) => ["passed", "failed", "cancelled"].map(str::to_owned).to_vec(),
            ("ci", _) | (_, Some((ParamType::Bool | ParamType::Int, _))) => Vec::new(),
            (_, Some((ParamType::String, Some(choices)))) => choices,
            _ => return Ok(()),
        };
        let source = expr.source();
        for (at, _) in source
            .match_indices(name)
            .filter(|(at, _)| !source[..*at].ends_with(|c: char| c.is_alphanumeric() || "_.~".contains(c)))
        {
            let rest = source[at + name.len()..].trim_start();
            let Some(quoted) = rest
                .strip_prefix("==")
                .or(rest.strip_prefix("!="))
                .and_then(|rest| rest.trim_start().strip_prefix(['\'', '"']))
            else {
                continue;
            };
            let text = quoted.split(['\'', '"']).next().unwrap_or_default();
            if !values.iter().any(|value| value == text) {
                let hint = if values.is_empty() {
                    "it is not text, so leave the quotes out".to_owned()
                } else {
                    syntax::suggest(text, values.iter().map(String::as_str))
                };
                return Err((format!("`{name}` is never '{text}'"), hint));
            }
        }
        Ok(())
    }

    fn allowed(&self, name: &str, in_condition: bool, place: &Place) -> Result<(), (String, String)> {
        let refuse = |message: &str, hint: &str| Err((format!("`{name}` {message}"), hint.to_owned()));
        match split(name) {
            _ if place.anywhere => Ok(()),
            ("item", ..) if !place.item => {
                refuse("exists only in a step with `for-each`", "add for-each = [...] to the step")
            }
            ("matrix" | "cell", ..) if !place.in_cell => {
                refuse("exists only in a gate that runs for each cell of a [matrix]", "use it in a gate without `once`")
            }
            ("status", ..) if !place.cleanup => refuse("exists only in cleanup", "move the step to `cleanup`"),
            ("captured", Some(key), _) if !place.captures.contains(key) => refuse(
                "is not captured before this point",
                "capture it in an earlier step, or in a gate that this one needs",
            ),
            ("secrets", Some(key), _) if !in_condition && !place.secrets.contains(&key) => {
                refuse("is not given to this place", "only a gate that lists it in `secrets` receives it")
            }
            _ => Ok(()),
        }
    }
}
