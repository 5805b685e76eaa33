//! What a part of the config reads in all, directly or through vars.

use std::collections::{BTreeMap, BTreeSet};

use super::{Config, Gate, Problem, Span, Step, Templated, limits};
use crate::syntax::command::Part;
use crate::syntax::expr::Expr;

/// The first three parts of a dotted name.
pub(super) fn split(name: &str) -> (&str, Option<&str>, Option<&str>) {
    let mut parts = name.split('.');
    (parts.next().unwrap_or_default(), parts.next(), parts.next())
}

impl Config {
    /// The vars that a name stands for: `vars[key]` may be any.
    pub(super) fn vars_named<'a>(&'a self, name: &'a str) -> Vec<&'a str> {
        match split(name) {
            ("vars", Some(var), _) => vec![var],
            ("vars", None, _) => self.vars.keys().collect(),
            _ => Vec::new(),
        }
    }

    /// The names that `name` reads in turn, if it stands for vars.
    pub(crate) fn uses_through<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a String> {
        self.vars_named(name).into_iter().filter_map(|var| self.var_uses.get(var)).flatten()
    }

    /// Every name that the expressions read, directly or through vars.
    pub fn uses<'a>(&self, exprs: impl IntoIterator<Item = (&'a Expr, &'a Span)>) -> BTreeSet<String> {
        let mut used = BTreeSet::new();
        for name in exprs.into_iter().flat_map(|(expr, _)| expr.names()) {
            if used.insert(name.clone()) {
                used.extend(self.uses_through(name).cloned());
            }
        }
        used
    }

    /// Every name that some steps of a gate read, with the gate's own keys and `[env]`. A `$NAME`
    /// counts as `env.NAME`.
    pub(crate) fn uses_of<'a>(&self, gate: &Gate, steps: impl IntoIterator<Item = &'a Step>) -> BTreeSet<String> {
        let mut used = self.uses(self.env.values().flat_map(Templated::exprs).chain(gate.own_exprs()));
        for step in steps.into_iter().flat_map(Step::with_nested) {
            used.extend(
                self.uses(step.item_exprs().into_iter().chain(step.for_each.iter().flat_map(Templated::exprs))),
            );
            for part in step.action.commands().into_iter().flat_map(|script| script.parts()) {
                if let Part::Variable { name, .. } = part {
                    used.insert(format!("env.{name}"));
                }
            }
        }
        used
    }

    /// Whether any template may read something under `table`, such as `git`. This spares the cost of
    /// finding out what nothing asks for.
    pub fn may_use(&self, table: &str) -> bool {
        self.tables_used.contains(table)
    }
}

/// What each var reads in all. Cycles and overlong chains are reported, and cut.
pub(super) fn var_uses(config: &Config, problems: &mut Vec<Problem>) -> BTreeMap<String, BTreeSet<String>> {
    struct Search<'a> {
        config: &'a Config,
        vars: BTreeMap<&'a str, &'a Templated>,
        chain: Vec<&'a str>,
        done: BTreeMap<&'a str, (usize, BTreeSet<String>)>,
    }

    fn visit<'a>(search: &mut Search<'a>, var: &'a str) -> Result<(), Problem> {
        let Some(&value) = search.vars.get(var).filter(|_| !search.done.contains_key(var)) else { return Ok(()) };
        if let Some(first) = search.chain.iter().position(|&earlier| earlier == var) {
            let message = format!("these vars form a cycle: {} -> {var}", search.chain[first..].join(" -> "));
            return Err(Problem::new(&value.span, message, "give one of them a value of its own"));
        }
        let too_long = || {
            Problem::new(
                &value.span,
                format!("vars use one another deeper than the limit of {}", limits::VAR_CHAIN),
                "shorten the chain",
            )
        };
        if search.chain.len() > limits::VAR_CHAIN {
            return Err(too_long());
        }
        search.chain.push(var);
        let (mut height, mut used) = (0, BTreeSet::new());
        for name in value.exprs().into_iter().flat_map(|(expr, _)| expr.names()) {
            used.insert(name.clone());
            for other in search.config.vars_named(name) {
                visit(search, other)?;
                if let Some((below, theirs)) = search.done.get(other) {
                    height = height.max(below + 1);
                    used.extend(theirs.iter().cloned());
                }
            }
        }
        search.chain.pop();
        search.done.insert(var, (height, used));
        if height > limits::VAR_CHAIN { Err(too_long()) } else { Ok(()) }
    }

    let mut search = Search { config, vars: config.vars.iter().collect(), chain: Vec::new(), done: BTreeMap::new() };
    problems.extend(config.vars.keys().try_for_each(|var| visit(&mut search, var)).err());
    search.done.into_iter().map(|(var, (_, used))| (var.to_owned(), used)).collect()
}
