//! What a part of the config reads in all, directly or through vars.

use std::collections::{BTreeMap, BTreeSet};

use super::{Config, Gate, GateId, Keys, Problem, Span, Step, Templated, limits};
use crate::syntax::command::Part;
use crate::syntax::expr::Expr;

/// The first three parts of a name that a template reads, such as `vars.flags.debug`.
#[derive(Clone, Copy)]
pub(crate) struct DottedName<'a> {
    pub first: &'a str,
    pub key: Option<&'a str>,
    pub field: Option<&'a str>,
}

impl<'a> DottedName<'a> {
    pub fn of(name: &'a str) -> DottedName<'a> {
        let mut parts = name.split('.');
        DottedName {
            first: parts.next().unwrap_or(name),
            key: parts.next(),
            field: parts.next(),
        }
    }
}

impl Config {
    /// The vars that a name stands for: `vars[key]` may be any.
    fn vars_named<'a>(&'a self, name: &'a str) -> Vec<&'a str> {
        let name = DottedName::of(name);
        match (name.first, name.key) {
            ("vars", Some(var)) => vec![var],
            ("vars", None) => self.vars.keys().collect(),
            _ => Vec::new(),
        }
    }

    /// Whether `name` stands for a var that is written for each system.
    pub(crate) fn is_var_by_system(&self, name: &str) -> bool {
        let vars = self.vars_named(name).into_iter();
        vars.filter_map(|var| self.vars.get(var))
            .any(Templated::differs_by_system)
    }

    /// The names that `name` reads in turn, if it stands for vars.
    pub(crate) fn uses_through<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a String> {
        self.vars_named(name)
            .into_iter()
            .filter_map(|var| self.var_uses.get(var))
            .flatten()
    }

    /// Every name that the expressions read, directly or through vars.
    pub fn uses<'a>(
        &self,
        exprs: impl IntoIterator<Item = (&'a Expr, &'a Span)>,
    ) -> BTreeSet<String> {
        let mut used = BTreeSet::new();
        for name in exprs.into_iter().flat_map(|(expr, _)| expr.names()) {
            if used.insert(name.clone()) {
                used.extend(self.uses_through(name).cloned());
            }
        }

        used
    }

    /// Every name that the templates in some steps of a gate read, with the gate's own keys and
    /// `[env]`.
    pub fn template_uses_of<'a>(
        &self,
        gate: &'a Gate,
        steps: impl IntoIterator<Item = &'a Step>,
    ) -> BTreeSet<String> {
        self.template_uses_of_tables(&tables_of(gate, steps))
    }

    /// As `template_uses_of`, where a `$NAME` counts as `env.NAME`.
    pub fn uses_of<'a>(
        &self,
        gate: &'a Gate,
        steps: impl IntoIterator<Item = &'a Step>,
    ) -> BTreeSet<String> {
        self.uses_of_tables(&tables_of(gate, steps))
    }

    /// As `uses_of` for the whole gate, less the names that cannot change what it builds.
    pub(crate) fn build_uses_of(&self, gate: &Gate) -> BTreeSet<String> {
        let mut tables = vec![gate.keys().that_change_build()];
        tables.extend(gate.all_steps().map(|step| step.keys().that_change_build()));
        self.uses_of_tables(&tables)
    }

    fn template_uses_of_tables(&self, tables: &[Keys]) -> BTreeSet<String> {
        let shared = self.env.values().flat_map(Templated::exprs);
        self.uses(tables.iter().flat_map(Keys::exprs).chain(shared))
    }

    fn uses_of_tables(&self, tables: &[Keys]) -> BTreeSet<String> {
        let mut used = self.template_uses_of_tables(tables);

        let scripts = tables.iter().flat_map(Keys::commands);
        for part in scripts.flat_map(|script| script.parts()) {
            if let Part::Variable { name, .. } = part {
                used.insert(format!("env.{name}"));
            }
        }

        used
    }

    /// Whether the gate reads what follows `--` on the command line.
    pub fn takes_args(&self, gate: &Gate) -> bool {
        self.template_uses_of(gate, gate.all_steps())
            .iter()
            .any(|name| DottedName::of(name).first == "args")
    }

    /// Whether a run must know the host's GPUs.
    pub fn concerns_gpus(&self) -> bool {
        self.may_use("gpu") || self.gate_ids().any(|id| self.gate(id).leases_gpus())
    }

    /// Whether the gate's work depends on `jobs`. One that only runs `pre-commit` hooks does not,
    /// even if `[env]` reads it.
    pub fn reads_jobs(&self, id: GateId) -> bool {
        let gate = self.gate(id);
        self.may_use("jobs")
            && !gate.only_checks()
            && self
                .template_uses_of(gate, gate.all_steps())
                .contains("jobs")
    }

    /// Whether any template reads a name that starts with `first`, such as `jobs`, or `git` for
    /// `git.sha`. Callers skip the work of finding a value that nothing reads.
    pub fn may_use(&self, first: &str) -> bool {
        self.first_names_used.contains(first)
    }
}

/// The keys of a gate, of some of its steps, and of the steps that those run before a retry.
fn tables_of<'a>(gate: &'a Gate, steps: impl IntoIterator<Item = &'a Step>) -> Vec<Keys<'a>> {
    let steps = steps.into_iter().flat_map(Step::with_nested);

    let mut tables = vec![gate.keys()];
    tables.extend(steps.map(Step::keys));
    tables
}

/// Every name that each var reads, directly or not. Stops at the first cycle or overlong chain.
pub(super) fn var_uses(
    config: &Config,
    problems: &mut Vec<Problem>,
) -> BTreeMap<String, BTreeSet<String>> {
    let mut search = VarSearch {
        config,
        vars: config.vars.iter().collect(),
        chain: Vec::new(),
        done: BTreeMap::new(),
    };
    for var in config.vars.keys() {
        if let Err(problem) = search.visit(var) {
            problems.push(problem);
            break;
        }
    }

    search
        .done
        .into_iter()
        .map(|(var, visited)| (var.to_owned(), visited.used))
        .collect()
}

/// A depth-first search through the vars.
struct VarSearch<'a> {
    config: &'a Config,
    vars: BTreeMap<&'a str, &'a Templated>,
    /// The vars that are being visited, outermost first.
    chain: Vec<&'a str>,
    done: BTreeMap<&'a str, VisitedVar>,
}

struct VisitedVar {
    /// The length of the longest chain of vars below it.
    height: usize,
    used: BTreeSet<String>,
}

impl<'a> VarSearch<'a> {
    fn visit(&mut self, var: &'a str) -> Result<(), Problem> {
        if self.done.contains_key(var) {
            return Ok(());
        }
        let Some(&value) = self.vars.get(var) else {
            return Ok(());
        };

        if let Some(first) = self.chain.iter().position(|&earlier| earlier == var) {
            let message = format!(
                "these vars form a cycle: {} -> {var}",
                self.chain[first..].join(" -> ")
            );
            return Err(Problem::new(
                &value.span,
                message,
                "give one of them a value of its own",
            ));
        }

        check_chain_length(self.chain.len(), &value.span)?;

        self.chain.push(var);
        let mut height = 0;
        let mut used = BTreeSet::new();
        for name in value.exprs().into_iter().flat_map(|(expr, _)| expr.names()) {
            used.insert(name.clone());
            for other in self.config.vars_named(name) {
                self.visit(other)?;
                if let Some(below) = self.done.get(other) {
                    height = height.max(below.height + 1);
                    used.extend(below.used.iter().cloned());
                }
            }
        }

        self.chain.pop();
        self.done.insert(var, VisitedVar { height, used });
        check_chain_length(height, &value.span)
    }
}

fn check_chain_length(length: usize, span: &Span) -> Result<(), Problem> {
    if length > limits::VAR_CHAIN {
        let message = format!(
            "vars use one another deeper than the limit of {}",
            limits::VAR_CHAIN
        );
        return Err(Problem::new(span, message, "shorten the chain"));
    }

    Ok(())
}
