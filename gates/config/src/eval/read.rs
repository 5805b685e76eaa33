//! A key's value in a scope, as the type that the key needs.

use std::path::PathBuf;
use std::time::Duration;

use minijinja::Value;
use minijinja::value::ValueKind;

use super::convert::{items_of, text_of, texts_of};
use super::error::EvalError;
use super::evaluation::Evaluation;
use super::scope::Scope;
use crate::model::{
    Condition, GpuCount, Node, Problem, Shape, Span, Step, Templated, limits, parse_duration,
    parse_size,
};
use crate::syntax::expr::{Expr, Logic};
use crate::syntax::template::Piece;
use gates_host::files;
use gates_host::glob::Pattern;

/// The text of a `when` that does not hold.
#[derive(Clone, Debug, PartialEq)]
pub struct FalseCondition(String);

impl std::fmt::Display for FalseCondition {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "`{}` is false", self.0)
    }
}

const DEFAULT_CACHE_BYTES: u64 = 10 << 30;

impl Scope {
    /// The cap that a key of `[cache]` sets.
    pub fn cache_size(&self, key: Option<&Templated>) -> Result<u64, EvalError> {
        let Some(key) = key else {
            return Ok(DEFAULT_CACHE_BYTES);
        };
        let Some(text) = self.optional_text(Some(key))? else {
            return Ok(DEFAULT_CACHE_BYTES);
        };

        Ok(parse_size(&text).ok_or_else(|| Shape::Size.problem(&key.span))?)
    }

    /// The value for this system, for keys that may have none.
    pub fn on_this_system<'a>(&self, value: &'a Templated) -> Option<&'a Templated> {
        match &value.node {
            Node::ByOs(each) => self.on_this_system(each.on(self.facts().os)?),
            _ => Some(value),
        }
    }

    /// One scope for each time that the step is repeated.
    pub fn for_each(&self, step: &Step) -> Result<Vec<Scope>, EvalError> {
        let Some(list) = &step.for_each else {
            return Ok(vec![self.clone()]);
        };

        let mut evaluation = Evaluation::new(self);
        let items = items_of(&evaluation.templated(list)?)
            .ok_or_else(|| Shape::List.problem(&list.span))?;
        let mut scopes = Vec::new();
        for item in items {
            let mut scope = self.clone();
            scope.values.item = Some((item, evaluation.empty_value.clone()));
            scopes.push(scope);
        }
        Ok(scopes)
    }

    /// Whether the step's `when` must be asked once for each item, and not once before the list is made.
    pub fn when_depends_on_item(&self, step: &Step) -> bool {
        let uses = self
            .config
            .uses(step.when.iter().flat_map(Condition::exprs));
        step.for_each.is_some()
            && uses
                .iter()
                .any(|name| name.split('.').next() == Some("item"))
    }

    /// `None` when there is no condition, or it holds.
    pub fn rules_out(&self, when: Option<&Condition>) -> Result<Option<FalseCondition>, EvalError> {
        match when {
            Some(when) if !self.holds(when)? => Ok(Some(FalseCondition(
                when.0.require(self.facts().os)?.source().to_owned(),
            ))),
            _ => Ok(None),
        }
    }

    pub fn holds(&self, condition: &Condition) -> Result<bool, EvalError> {
        let expr = condition.0.require(self.facts().os)?;
        let value = Evaluation::new(self).expr(expr, &expr.span)?;
        if value.kind() == ValueKind::Bool {
            return Ok(value.is_true());
        }

        let message = format!(
            "the condition `{}` must be true or false, and is of type {}",
            expr.source(),
            value.kind()
        );
        Err(Problem::new(
            &expr.span,
            message,
            "compare it (x == 'yes'), or test it (env.X is defined)",
        )
        .into())
    }

    /// False only if the condition fails whatever the names are that `is_known` does not know.
    pub fn may_hold(&self, expr: &Expr, is_known: &dyn Fn(&str) -> bool) -> bool {
        let span = Span::WHOLE_CONFIG;
        match expr.logic() {
            Logic::Any(operands) => operands
                .iter()
                .any(|operand| self.may_hold(operand, is_known)),
            Logic::All(operands) => operands
                .iter()
                .all(|operand| self.may_hold(operand, is_known)),
            Logic::Single
                if self
                    .config
                    .uses([(expr, &span)])
                    .iter()
                    .all(|name| is_known(name)) =>
            {
                Evaluation::new(self)
                    .expr(expr, &span)
                    .map_or(true, |value| value.is_true())
            }
            Logic::Single => true,
        }
    }

    pub fn value(&self, value: &Templated) -> Result<Value, EvalError> {
        Evaluation::new(self).templated(value)
    }

    pub fn text(&self, value: &Templated) -> Result<String, EvalError> {
        text_of(&self.value(value)?, &value.span)
    }

    /// `None` for a key that is not given, or not for this system.
    pub fn optional_text(&self, value: Option<&Templated>) -> Result<Option<String>, EvalError> {
        value
            .and_then(|value| self.on_this_system(value))
            .map(|value| self.text(value))
            .transpose()
    }

    /// As `text`, for a path. An empty one would silently mean the current folder.
    pub fn path_text(&self, value: &Templated) -> Result<String, EvalError> {
        Evaluation::new(self).path_text(value)
    }

    /// A value as an absolute path, from the step's folder.
    pub fn path(&self, value: &Templated) -> Result<PathBuf, EvalError> {
        Ok(files::normalize(&self.dir().join(self.path_text(value)?)))
    }

    pub fn texts(&self, value: &Templated) -> Result<Vec<String>, EvalError> {
        Ok(self.patterns(value)?.iter().map(Pattern::text).collect())
    }

    /// Empty for a key that is not given, or not for this system.
    pub fn optional_texts(&self, value: Option<&Templated>) -> Result<Vec<String>, EvalError> {
        Ok(self
            .optional_patterns(value)?
            .iter()
            .map(Pattern::text)
            .collect())
    }

    pub fn optional_patterns(&self, value: Option<&Templated>) -> Result<Vec<Pattern>, EvalError> {
        value
            .and_then(|value| self.on_this_system(value))
            .map_or(Ok(Vec::new()), |value| self.patterns(value))
    }

    /// Text or a list of it, in which only what is written there can be a wildcard.
    pub fn patterns(&self, value: &Templated) -> Result<Vec<Pattern>, EvalError> {
        let template = match &value.node {
            Node::ByOs(each) => return self.patterns(each.require(self.facts().os)?),
            Node::List(items) => {
                let mut patterns = Vec::new();
                let mut bytes = 0;
                for item in items {
                    let more = self.patterns(item)?;
                    bytes += more
                        .iter()
                        .map(|pattern| pattern.text().len() + 1)
                        .sum::<usize>();
                    if bytes > limits::VALUE_BYTES {
                        return Err(EvalError::too_large(&value.span));
                    }
                    patterns.extend(more);
                }
                return Ok(patterns);
            }
            Node::Text(template) if template.sole_expression().is_none() => template,
            _ => {
                return Ok(texts_of(&self.value(value)?, &value.span)?
                    .iter()
                    .map(|text| Pattern::literal(text))
                    .collect());
            }
        };

        let mut evaluation = Evaluation::new(self);
        let mut pattern = Pattern::default();
        for piece in &template.0 {
            match piece {
                Piece::Text(text) => pattern.push_wild(text),
                Piece::Expr(expr) => pattern.push_literal(&evaluation.part(expr, &value.span)?),
            }
            if pattern.pieces().map(|(text, _)| text.len()).sum::<usize>() > limits::VALUE_BYTES {
                return Err(EvalError::too_large(&value.span));
            }
        }
        Ok(vec![pattern])
    }

    pub fn duration(&self, value: Option<&Templated>) -> Result<Option<Duration>, EvalError> {
        let Some(value) = value.and_then(|value| self.on_this_system(value)) else {
            return Ok(None);
        };
        Ok(Some(
            parse_duration(&self.text(value)?)
                .ok_or_else(|| Shape::Duration.problem(&value.span))?,
        ))
    }

    pub fn gpu_count(&self, value: Option<&Templated>) -> Result<Option<GpuCount>, EvalError> {
        let Some(value) = value.and_then(|value| self.on_this_system(value)) else {
            return Ok(None);
        };
        Ok(Some(
            GpuCount::parse(&self.text(value)?)
                .ok_or_else(|| Shape::GpuCount.problem(&value.span))?,
        ))
    }

    pub fn count(&self, value: &Templated) -> Result<Option<usize>, EvalError> {
        let Some(value) = self.on_this_system(value) else {
            return Ok(None);
        };

        let count = self.text(value)?.parse().ok().filter(|&count| count > 0);
        Ok(Some(
            count.ok_or_else(|| Shape::Count.problem(&value.span))?,
        ))
    }
}
