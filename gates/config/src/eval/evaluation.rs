//! Evaluates templates, looking up just the names that each expression reads.

use std::collections::BTreeMap;

use minijinja::{Error, ErrorKind, Value};

use super::convert::text_of;
use super::environment::EmptyValue;
use super::error::EvalError;
use super::names::{self, Found, Query, Reference};
use super::scope::Scope;
use crate::model::{DottedName, Node, Problem, Span, Templated};
use crate::syntax::expr::{Expr, VALUE_BYTES, check_size};
use crate::syntax::template::{Piece, Template};

/// One evaluation. It computes each var once, so that vars which double one another stay cheap.
pub(super) struct Evaluation<'a> {
    scope: &'a Scope,
    vars: BTreeMap<String, Result<Value, EvalError>>,
    /// The first value that came out empty inside a longer text.
    pub empty_value: Option<EmptyValue>,
}

/// The values of the names that one expression reads.
#[derive(Default)]
struct Bindings {
    plain: BTreeMap<String, Value>,
    tables: BTreeMap<&'static str, BTreeMap<String, Value>>,
    /// Why the first name that is unset has no value.
    unset: Option<EvalError>,
}

impl Bindings {
    /// An error is bound as a value that fails only if evaluation reaches it, so that
    /// `a if ci else b` does not demand both.
    fn bind(&mut self, reference: Reference, value: Result<Value, EvalError>) {
        let value = value.unwrap_or_else(|error| {
            Value::from(
                Error::new(ErrorKind::InvalidOperation, error.to_string()).with_source(error),
            )
        });

        let first = reference.row.first();
        match reference.key {
            Some(key) => self.tables.entry(first).or_default().insert(key, value),
            None => self.plain.insert(first.to_owned(), value),
        };
    }

    fn take_values(&mut self) -> BTreeMap<String, Value> {
        let mut values = std::mem::take(&mut self.plain);
        for (name, table) in std::mem::take(&mut self.tables) {
            values.insert(name.to_owned(), table.into());
        }

        values
    }

    fn no_value(self, expr: &Expr, span: &Span) -> EvalError {
        self.unset.unwrap_or_else(|| {
            let hint = "check its field names; an `if` needs an `else`";
            Problem::new(span, format!("`{}` has no value", expr.source()), hint)
                .near(expr.source())
                .into()
        })
    }

    fn explain(self, error: &Error, expr: &Expr, span: &Span) -> EvalError {
        if let Some(reached) = bound_error(error) {
            return reached.clone();
        }

        let detail = match error.detail() {
            Some(detail) => detail.to_owned(),
            None => error.kind().to_string(),
        };

        // Operators and filters report an undefined operand under other kinds, so only minijinja's
        // wording tells.
        if error.kind() == ErrorKind::UndefinedError
            || (self.unset.is_some() && detail.contains("undefined"))
        {
            return self.no_value(expr, span);
        }

        Problem::new(span, format!("`{}` failed: {detail}", expr.source()), "")
            .near(expr.source())
            .into()
    }
}

/// The error from `Bindings::bind` that made an expression fail, if one did.
fn bound_error<'e>(error: &'e (dyn std::error::Error + 'static)) -> Option<&'e EvalError> {
    error
        .downcast_ref()
        .or_else(|| bound_error(error.source()?))
}

impl<'a> Evaluation<'a> {
    pub fn new(scope: &'a Scope) -> Evaluation<'a> {
        Evaluation {
            scope,
            vars: BTreeMap::new(),
            empty_value: None,
        }
    }

    pub fn note_empty_value(&mut self, empty_value: Option<EmptyValue>) {
        if self.empty_value.is_none() {
            self.empty_value = empty_value;
        }
    }

    pub fn templated(&mut self, value: &Templated) -> Result<Value, EvalError> {
        let span = &value.span;
        let mut bytes = 0;

        let result: Value = match &value.node {
            Node::Bool(value) => Value::from(*value),
            Node::Int(value) => Value::from(*value),
            Node::ByOs(each) => return self.templated(each.require(self.scope.facts().os)?),
            Node::Text(template) => match template.sole_expression() {
                Some(expr) => return self.expr(expr, span),
                None => self.joined(template, span)?.into(),
            },
            Node::List(items) => {
                let mut list = Vec::new();
                for item in items {
                    list.push(self.entry(item, &mut bytes, span)?);
                }
                list.into()
            }
            Node::Table(items) => {
                let mut table = BTreeMap::new();
                for (key, item) in items.iter() {
                    table.insert(key.to_owned(), self.entry(item, &mut bytes, span)?);
                }
                table.into()
            }
        };

        check_size(&result).map_err(|_| EvalError::too_large(span))?;
        Ok(result)
    }

    /// One entry of the list or table at `span`. The entries' `bytes` are counted as they come,
    /// since a long list of large values would not fit in memory.
    fn entry(
        &mut self,
        item: &Templated,
        bytes: &mut usize,
        span: &Span,
    ) -> Result<Value, EvalError> {
        let value = self.templated(item)?;

        *bytes += check_size(&value).map_err(|_| EvalError::too_large(span))?;
        if *bytes > 2 * VALUE_BYTES {
            return Err(EvalError::too_large(span));
        }

        Ok(value)
    }

    fn joined(&mut self, template: &Template, span: &Span) -> Result<String, EvalError> {
        let mut text = String::new();
        for piece in &template.0 {
            match piece {
                Piece::Text(written) => text.push_str(written),
                Piece::Expr(expr) => text.push_str(&self.part(expr, span)?),
            }
            if text.len() > VALUE_BYTES {
                return Err(EvalError::too_large(span));
            }
        }

        Ok(text)
    }

    /// An expression as a part of a text.
    pub fn part(&mut self, expr: &Expr, span: &Span) -> Result<String, EvalError> {
        let value = self.expr(expr, span)?;
        let text = text_of(&value, span).map_err(|error| error.problem.near(expr.source()))?;

        if text.trim().is_empty() {
            self.note_empty_value(Some(EmptyValue(expr.to_string())));
        }

        Ok(text)
    }

    /// A path as text. An empty one would silently mean the current folder.
    pub fn path_text(&mut self, value: &Templated) -> Result<String, EvalError> {
        let text = text_of(&self.templated(value)?, &value.span)?;
        if text.is_empty() {
            let hint = "write \".\" for the folder itself";
            return Err(Problem::new(&value.span, "this path came out empty", hint).into());
        }

        Ok(text)
    }

    /// An expression's value, with its type.
    pub fn expr(&mut self, expr: &Expr, span: &Span) -> Result<Value, EvalError> {
        let mut bindings = Bindings::default();
        for dotted in expr.names() {
            let first = DottedName::of(dotted).first;

            // A table is there even when none of its keys is, so that they can be tested.
            if let Some(row) = names::rows(first).next()
                && row.second().is_some()
            {
                bindings.tables.entry(row.first()).or_default();
            }
            for reference in names::references(dotted, self.scope) {
                self.look_up(reference, expr, span, &mut bindings);
            }
        }

        match expr.eval(bindings.take_values()) {
            Ok(found) if found.value.is_undefined() && !expr.is_condition() => {
                Err(bindings.no_value(expr, span))
            }
            Ok(found) => {
                if found.has_empty_part {
                    self.note_empty_value(Some(EmptyValue(format!("a part of {expr}"))));
                }

                Ok(found.value)
            }
            Err(error) => Err(bindings.explain(&error, expr, span)),
        }
    }

    fn look_up(&mut self, reference: Reference, expr: &Expr, span: &Span, bindings: &mut Bindings) {
        let name = reference.name();
        let key = reference.key.as_deref().unwrap_or_default();
        let query = Query {
            scope: self.scope,
            name: &name,
            key,
            span,
            in_condition: expr.is_condition(),
        };

        match (reference.row.lookup)(&query) {
            Found::Value(value) => bindings.bind(reference, Ok(value)),
            Found::Assembled(value, empty_value) => {
                self.note_empty_value(empty_value);
                bindings.bind(reference, Ok(value));
            }
            Found::Template(template) => {
                if !self.vars.contains_key(&name) {
                    let value = self.templated(&template);
                    self.vars.insert(name.clone(), value);
                }
                bindings.bind(reference, self.vars[&name].clone());
            }
            Found::Unset(why) => {
                bindings.unset.get_or_insert(why);
            }
            Found::Error(error) => bindings.bind(reference, Err(error)),
            Found::Builtin => {}
        }
    }
}
