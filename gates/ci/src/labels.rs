//! A `runs-on` as GitHub's. What depends on a param or a variable becomes an expression.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::expression::{embed, inert, string};
use super::inputs::text_of;
use super::yaml::{self, Yaml};
use super::{Generator, is_fixed};
use gates_config::eval::Scope;
use gates_config::syntax::expr::Expr;
use gates_config::{Param, ParamType, Problem, Templated};
use gates_host::Os;

const MOST_COMBINATIONS: usize = 32;

#[derive(Clone)]
pub struct Runner {
    pub runs_on: Yaml,
    /// The system that its labels name, if they do.
    pub os: Option<Os>,
}

impl Runner {
    pub fn with_labels(labels: Vec<String>) -> Runner {
        let os = os_named_by(&labels);
        match <[String; 1]>::try_from(labels) {
            Ok([only]) => Runner {
                runs_on: only.into(),
                os,
            },
            Err(labels) => Runner {
                runs_on: labels.into(),
                os,
            },
        }
    }
}

fn os_named_by(labels: &[String]) -> Option<Os> {
    let fixed_parts = labels
        .iter()
        .map(|label| label.split("${{").next().unwrap_or_default().to_lowercase());
    let text = Vec::from_iter(fixed_parts).join(" ");
    match (
        text.contains("linux") || text.contains("ubuntu"),
        text.contains("windows"),
    ) {
        (true, false) => Some(Os::Linux),
        (false, true) => Some(Os::Windows),
        _ => None,
    }
}

/// Every value that a param can have, if they can be listed.
fn choices_of(param: &Param) -> Option<Vec<Value>> {
    match param.kind() {
        ParamType::Bool => Some(vec![true.into(), false.into()]),
        ParamType::List => None,
        ParamType::String | ParamType::Int => param
            .choices()?
            .iter()
            .map(|text| param.parse(text).ok())
            .collect(),
    }
}

fn labels_in(scope: &Scope, runs_on: &Templated) -> Result<Vec<String>, Problem> {
    let labels = scope.texts(runs_on).map_err(|error| error.problem)?;
    if labels.is_empty() || labels.iter().any(String::is_empty) {
        return Err(Problem::new(
            &runs_on.span,
            "this names no runner",
            "give it a label, such as \"ubuntu-latest\"",
        ));
    }

    Ok(labels.iter().map(|label| inert(label)).collect())
}

impl Generator<'_> {
    /// `scope` has the cell and the system.
    pub(super) fn runner(&self, scope: &Scope, runs_on: &Templated) -> Result<Runner, Problem> {
        let mut unknown = self.config.uses(runs_on.exprs());
        unknown.retain(|name| !is_fixed(name) && !self.has_only_its_default(name));
        if unknown.is_empty() {
            return Ok(Runner::with_labels(labels_in(scope, runs_on)?));
        }
        if let Some(runner) = self.runner_by_substitution(scope, runs_on)? {
            return Ok(runner);
        }
        if let Some(runner) = self.runner_by_cases(scope, runs_on, &unknown)? {
            return Ok(runner);
        }

        let names = Vec::from_iter(unknown).join(", ");
        let hint = "use a param or `env.NAME` as it is, or choose by a param that is a bool or has `choices`";
        Err(Problem::new(
            &runs_on.span,
            format!("GitHub cannot choose a runner by {names} in this way"),
            hint,
        ))
    }

    fn param_named(&self, name: &str) -> Option<(&str, &Param)> {
        self.config
            .params
            .iter()
            .find(|(own, _)| name.strip_prefix("params.") == Some(own))
    }

    fn has_only_its_default(&self, name: &str) -> bool {
        self.param_named(name)
            .is_some_and(|(name, param)| self.given(name, param).is_none())
    }

    /// For labels that hold params and variables as they are. Each is evaluated to a mark, which its expression replaces.
    fn runner_by_substitution(
        &self,
        scope: &Scope,
        runs_on: &Templated,
    ) -> Result<Option<Runner>, Problem> {
        let mut marked = scope.clone();
        let mut replacements = Vec::new();
        let mut unvisited: Vec<&Expr> = runs_on.exprs().into_iter().map(|(expr, _)| expr).collect();
        while let Some(expr) = unvisited.pop() {
            if self
                .config
                .uses([(expr, &runs_on.span)])
                .iter()
                .all(|name| is_fixed(name))
            {
                continue;
            }

            let (name, default) = name_and_default(expr.source());
            let mark = format!("\0{name}\0");
            let var = name
                .strip_prefix("vars.")
                .and_then(|var| self.config.vars.get(var));
            let variable = name
                .strip_prefix("env.")
                .filter(|variable| gates_config::syntax::is_identifier(variable));
            match (var, self.param_named(name), variable) {
                (Some(var), ..) => unvisited.extend(var.exprs().into_iter().map(|(expr, _)| expr)),
                (_, Some((name, param)), _) if param.kind() != ParamType::List => {
                    Arc::make_mut(&mut marked.values.params)
                        .insert(name.to_owned(), mark.as_str().into());
                    replacements.push((mark, self.value_of(name, param)));
                }
                (.., Some(variable)) => {
                    marked.environment.variables.set(variable, &mark);
                    let fallback = default
                        .map(|text| format!(" || {}", string(text)))
                        .unwrap_or_default();
                    replacements.push((mark, format!("vars.{variable}{fallback}")));
                }
                _ => return Ok(None),
            }
        }

        let mut labels = labels_in(&marked, runs_on)?;
        for label in &mut labels {
            for (mark, expression) in &replacements {
                *label = label.replace(mark, &embed(expression));
            }
        }

        Ok(Some(Runner::with_labels(labels)))
    }

    /// For labels that depend on params with few values. They are evaluated for each combination.
    fn runner_by_cases(
        &self,
        scope: &Scope,
        runs_on: &Templated,
        unknown: &BTreeSet<String>,
    ) -> Result<Option<Runner>, Problem> {
        let mut cases = vec![(scope.clone(), String::new())];
        for name in unknown {
            let Some((name, param)) = self.param_named(name) else {
                return Ok(None);
            };
            let Some(choices) = choices_of(param) else {
                return Ok(None);
            };
            if cases.len() * choices.len() > MOST_COMBINATIONS {
                return Ok(None);
            }

            for (scope, condition) in std::mem::take(&mut cases) {
                for choice in &choices {
                    let mut scope = scope.clone();
                    Arc::make_mut(&mut scope.values.params).insert(name.to_owned(), choice.clone());
                    let test = format!(
                        "({}) == {}",
                        self.value_of(name, param),
                        string(&text_of(choice))
                    );
                    cases.push((scope, format!("{condition}{test} && ")));
                }
            }
        }

        let mut branches = Vec::new();
        let mut systems = BTreeSet::new();
        for (index, (scope, condition)) in cases.iter().enumerate() {
            let runner = Runner::with_labels(labels_in(scope, runs_on)?);

            // A value that is none of the choices gets a runner too, on which xtask says what is wrong with it.
            let condition = if index + 1 == cases.len() {
                ""
            } else {
                condition
            };

            branches.push(format!(
                "{condition}{}",
                string(&yaml::json(&runner.runs_on))
            ));
            systems.insert(runner.os);
        }

        let os = if systems.len() == 1 {
            systems.pop_first().flatten()
        } else {
            None
        };

        Ok(Some(Runner {
            runs_on: embed(&format!("fromJSON({})", branches.join(" || "))).into(),
            os,
        }))
    }
}

/// The parts of `NAME | default('TEXT')`; or else the whole source.
fn name_and_default(source: &str) -> (&str, Option<&str>) {
    let Some((name, filter)) = source.split_once('|') else {
        return (source.trim(), None);
    };

    let argument = filter
        .trim()
        .strip_prefix("default(")
        .and_then(|rest| rest.strip_suffix(')'))
        .unwrap_or_default();
    let text = argument
        .trim()
        .strip_prefix(['\'', '"'])
        .and_then(|rest| rest.strip_suffix(['\'', '"']));
    match text {
        Some(text) if name.starts_with("env.") && !text.contains(['\'', '"', '\\']) => {
            (name.trim(), Some(text))
        }
        _ => (source, None),
    }
}
