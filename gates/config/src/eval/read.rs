//! A key's value in a scope, as the type that the key needs.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use gates_host::env::CACHE_LIMIT_VARIABLE;
use gates_host::files;
use gates_host::glob::Pattern;
use minijinja::Value;
use minijinja::value::ValueKind;

use super::convert::{items_of, text_of, texts_of};
use super::error::EvalError;
use super::evaluation::Evaluation;
use super::scope::Scope;
use crate::model::{
    Condition, DottedName, GpuCount, Node, Problem, Shape, Span, Step, Templated, limits,
    parse_duration, parse_size,
};
use crate::syntax::expr::{Expr, Logic};
use crate::syntax::template::{Piece, Template};

/// The text of a `when` that does not hold.
#[derive(Clone, Debug, PartialEq)]
pub struct FalseCondition(String);

impl fmt::Display for FalseCondition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "`{}` is false", self.0)
    }
}

const DEFAULT_CACHE_BYTES: u64 = 10 << 30;

impl Scope {
    /// The cap that a key of `[cache]` sets, or a CI job's lower one.
    pub fn cache_size(&self, key: Option<&Templated>) -> Result<u64, EvalError> {
        let configured = self.configured_cache_size(key)?;
        let limit = self.env().text(CACHE_LIMIT_VARIABLE).and_then(parse_size);

        Ok(limit.map_or(configured, |limit| limit.min(configured)))
    }

    fn configured_cache_size(&self, key: Option<&Templated>) -> Result<u64, EvalError> {
        let Some(key) = key else {
            return Ok(DEFAULT_CACHE_BYTES);
        };
        let Some(text) = self.optional_text(Some(key))? else {
            return Ok(DEFAULT_CACHE_BYTES);
        };

        parse_size(&text).ok_or_else(|| Shape::Size.problem(&key.span).into())
    }

    /// The value for this system, for keys that may have none.
    pub fn on_this_system<'a>(&self, value: &'a Templated) -> Option<&'a Templated> {
        match &value.node {
            Node::ByOs(each) => self.on_this_system(each.on(self.facts().os)?),
            _ => Some(value),
        }
    }

    /// `None` for a key that is not given, or not for this system.
    pub(super) fn given<'a>(&self, key: Option<&'a Templated>) -> Option<&'a Templated> {
        self.on_this_system(key?)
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

    /// Whether the step's `when` must be asked once for each item, and not once before the list
    /// is made.
    pub fn when_depends_on_item(&self, step: &Step) -> bool {
        if step.for_each.is_none() {
            return false;
        }

        let uses = self
            .config
            .uses(step.when.iter().flat_map(Condition::exprs));
        uses.iter().any(|name| DottedName::of(name).first == "item")
    }

    /// The condition if it is false. `None` when there is no condition, or it holds.
    pub fn rules_out(&self, when: Option<&Condition>) -> Result<Option<FalseCondition>, EvalError> {
        let Some(when) = when else {
            return Ok(None);
        };
        if self.holds(when)? {
            return Ok(None);
        }

        let expr = when.0.require(self.facts().os)?;
        Ok(Some(FalseCondition(expr.source().to_owned())))
    }

    /// Whether a condition is true. Any value but a boolean is an error.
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
        let hint = "compare it (x == 'yes'), or test it (env.X is defined)";
        Err(Problem::new(&expr.span, message, hint).into())
    }

    /// False only if the condition fails whatever the values of the names that are not known.
    pub fn may_hold(&self, expr: &Expr, is_known: &dyn Fn(&str) -> bool) -> bool {
        match expr.logic() {
            Logic::Any(operands) => operands
                .iter()
                .any(|operand| self.may_hold(operand, is_known)),
            Logic::All(operands) => operands
                .iter()
                .all(|operand| self.may_hold(operand, is_known)),
            Logic::Single => !self.is_surely_false(expr, is_known),
        }
    }

    fn is_surely_false(&self, expr: &Expr, is_known: &dyn Fn(&str) -> bool) -> bool {
        let span = &Span::WHOLE_CONFIG;
        let names = self.config.uses([(expr, span)]);
        if !names.iter().all(|name| is_known(name)) {
            return false;
        }

        // An expression that fails proves nothing. The run that reaches it reports the error.
        let value = Evaluation::new(self).expr(expr, span);
        value.is_ok_and(|value| !value.is_true())
    }

    /// A value with its type.
    pub fn value(&self, value: &Templated) -> Result<Value, EvalError> {
        Evaluation::new(self).templated(value)
    }

    /// A value as one piece of text.
    pub fn text(&self, value: &Templated) -> Result<String, EvalError> {
        text_of(&self.value(value)?, &value.span)
    }

    /// `None` for a key that is not given, or not for this system.
    pub fn optional_text(&self, value: Option<&Templated>) -> Result<Option<String>, EvalError> {
        self.given(value).map(|value| self.text(value)).transpose()
    }

    /// As `text`, for a path. An empty one would silently mean the current folder.
    pub fn path_text(&self, value: &Templated) -> Result<String, EvalError> {
        Evaluation::new(self).path_text(value)
    }

    /// A value as an absolute path, from the step's folder.
    pub fn path(&self, value: &Templated) -> Result<PathBuf, EvalError> {
        Ok(files::normalize(&self.dir().join(self.path_text(value)?)))
    }

    /// Text, or a list of it.
    pub fn texts(&self, value: &Templated) -> Result<Vec<String>, EvalError> {
        Ok(self.patterns(value)?.iter().map(Pattern::text).collect())
    }

    /// Empty for a key that is not given, or not for this system.
    pub fn optional_texts(&self, value: Option<&Templated>) -> Result<Vec<String>, EvalError> {
        let patterns = self.optional_patterns(value)?;
        Ok(patterns.iter().map(Pattern::text).collect())
    }

    /// Empty for a key that is not given, or not for this system.
    pub fn optional_patterns(&self, value: Option<&Templated>) -> Result<Vec<Pattern>, EvalError> {
        match self.given(value) {
            Some(value) => self.patterns(value),
            None => Ok(Vec::new()),
        }
    }

    /// Text or a list of it, in which only what is written there can be a wildcard.
    pub fn patterns(&self, value: &Templated) -> Result<Vec<Pattern>, EvalError> {
        match &value.node {
            Node::ByOs(each) => self.patterns(each.require(self.facts().os)?),
            Node::List(items) => self.patterns_of_list(items, &value.span),
            Node::Text(template) if template.sole_expression().is_none() => {
                Ok(vec![self.pattern(template, &value.span)?])
            }
            _ => {
                let texts = texts_of(&self.value(value)?, &value.span)?;
                Ok(texts.iter().map(|text| Pattern::literal(text)).collect())
            }
        }
    }

    fn patterns_of_list(
        &self,
        items: &[Templated],
        span: &Span,
    ) -> Result<Vec<Pattern>, EvalError> {
        let mut patterns = Vec::new();
        let mut bytes = 0;
        for item in items {
            for pattern in self.patterns(item)? {
                bytes += pattern.text().len() + 1;
                patterns.push(pattern);
            }

            if bytes > limits::VALUE_BYTES {
                return Err(EvalError::too_large(span));
            }
        }

        Ok(patterns)
    }

    fn pattern(&self, template: &Template, span: &Span) -> Result<Pattern, EvalError> {
        let mut evaluation = Evaluation::new(self);
        let mut pattern = Pattern::default();
        for piece in &template.0 {
            match piece {
                Piece::Text(text) => pattern.push_wild(text),
                Piece::Expr(expr) => pattern.push_literal(&evaluation.part(expr, span)?),
            }

            let bytes: usize = pattern.pieces().map(|(text, _)| text.len()).sum();
            if bytes > limits::VALUE_BYTES {
                return Err(EvalError::too_large(span));
            }
        }

        Ok(pattern)
    }

    /// The value of a `timeout`, if it has one on this system.
    pub fn duration(&self, value: Option<&Templated>) -> Result<Option<Duration>, EvalError> {
        self.parsed(value, Shape::Duration, parse_duration)
    }

    /// The value of a `gpus`, if it has one on this system.
    pub fn gpu_count(&self, value: Option<&Templated>) -> Result<Option<GpuCount>, EvalError> {
        self.parsed(value, Shape::GpuCount, GpuCount::parse)
    }

    /// A whole number above 0, if the key has a value on this system.
    pub fn count(&self, value: &Templated) -> Result<Option<usize>, EvalError> {
        self.parsed(Some(value), Shape::Count, |text| {
            text.parse().ok().filter(|&count| count > 0)
        })
    }

    fn parsed<T>(
        &self,
        value: Option<&Templated>,
        shape: Shape,
        parse: fn(&str) -> Option<T>,
    ) -> Result<Option<T>, EvalError> {
        let Some(value) = self.given(value) else {
            return Ok(None);
        };

        match parse(&self.text(value)?) {
            Some(parsed) => Ok(Some(parsed)),
            None => Err(shape.problem(&value.span).into()),
        }
    }
}
