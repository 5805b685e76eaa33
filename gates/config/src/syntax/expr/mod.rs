//! One minijinja expression: compiled, checked, and evaluated within limits.

mod calls;
mod guards;
mod logic;
mod panics;
mod rewrite;
mod scan;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, LazyLock};

use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, Value};

use self::guards::Tally;
pub use self::guards::{LIST_ITEMS, VALUE_BYTES, check_size};
pub use self::logic::Logic;
use self::panics::catch_panic;
use super::error::{ExprKind, Mistake, SyntaxError};

/// Bounds the depth of an expression, and so the stack that it needs.
const MAX_EXPRESSION_BYTES: usize = 2000;

/// In a value, an unset name may be tested and given a default, and any other use is an error.
static VALUES: LazyLock<Environment> = LazyLock::new(|| environment(UndefinedBehavior::SemiStrict));
/// In a condition, an unset name may be compared too: `env.MODE == 'full'` is false without MODE.
static CONDITIONS: LazyLock<Environment> =
    LazyLock::new(|| environment(UndefinedBehavior::Lenient));

fn environment(undefined: UndefinedBehavior) -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(undefined);
    environment.add_filter("shellwords", shellwords);
    guards::install(&mut environment);
    environment
}

/// The filter that splits a text into words as a POSIX shell would.
fn shellwords(text: &str) -> Result<Value, Error> {
    match shlex::split(text) {
        Some(words) => Ok(Value::from(words)),
        None => Err(Error::new(
            ErrorKind::InvalidOperation,
            "shellwords: the text has an unclosed quote",
        )),
    }
}

/// One compiled expression.
#[derive(Clone)]
pub struct Expr(Arc<Compiled>);

struct Compiled {
    source: String,
    names: Vec<String>,
    compared_texts: Vec<(String, String)>,
    kind: ExprKind,
    expression: minijinja::Expression<'static, 'static>,
}

/// The result of an expression.
pub struct ExprValue {
    pub value: Value,
    /// The expression joined texts of which a computed one was empty, as `'work/' ~ git.tag` may.
    pub has_empty_part: bool,
}

impl Expr {
    /// Compiles a condition: an expression, with or without braces around it.
    pub fn condition(text: &str) -> Result<Expr, SyntaxError> {
        let inside_braces = text
            .trim()
            .strip_prefix("{{")
            .and_then(|rest| rest.strip_suffix("}}"));

        let source = inside_braces.unwrap_or(text);
        Expr::compile(source, ExprKind::Condition).map_err(|mistake| mistake.at(0))
    }

    /// Reads the expression whose `{{` is at `at`, and returns where its `}}` ends.
    pub(in crate::syntax) fn parse_at(text: &str, at: usize) -> Result<(Expr, usize), SyntaxError> {
        if text[..at].ends_with('$') {
            return Err(Mistake::GithubExpression.at(at - 1));
        }

        let start = at + "{{".len();
        let body = &text[start..];
        let window = &body[..body.floor_char_boundary(2 * MAX_EXPRESSION_BYTES)];

        let Some(length) = scan::find_closing_braces(window) else {
            if window.len() < body.len() {
                let limit = MAX_EXPRESSION_BYTES;
                return Err(Mistake::TemplateTooLong { limit }.at(at));
            }
            return Err(Mistake::UnclosedTemplate.at(at));
        };

        let expr =
            Expr::compile(&body[..length], ExprKind::Value).map_err(|mistake| mistake.at(at))?;
        Ok((expr, start + length + "}}".len()))
    }

    fn compile(source: &str, kind: ExprKind) -> Result<Expr, Mistake> {
        let source = source.trim();
        if source.len() > MAX_EXPRESSION_BYTES {
            let limit = MAX_EXPRESSION_BYTES;
            return Err(Mistake::ExpressionTooLong { limit });
        }
        if scan::closes_unopened_bracket(source) {
            let text = source.to_owned();
            return Err(Mistake::UnopenedBracket { text, kind });
        }

        let environment: &'static Environment = match kind {
            ExprKind::Value => &VALUES,
            ExprKind::Condition => &CONDITIONS,
        };

        let rewritten = catch_panic(|| rewrite::rewrite(source))
            .map_err(|error| invalid_expression(source, kind, &error))?;
        calls::check(environment, &rewritten)?;

        let expression = catch_panic(|| environment.compile_expression_owned(rewritten.code))
            .map_err(|error| invalid_expression(source, kind, &error))?;

        Ok(Expr(Arc::new(Compiled {
            source: source.to_owned(),
            names: rewritten.names.into_iter().collect(),
            compared_texts: rewritten.compared_texts,
            kind,
            expression,
        })))
    }

    /// The expression as it was written, without braces.
    pub fn source(&self) -> &str {
        &self.0.source
    }

    /// The dotted names that the expression reads, such as `params.tag`.
    pub fn names(&self) -> &[String] {
        &self.0.names
    }

    /// Each name that is compared with a written text, as in `os == 'linux'`, and that text.
    pub fn compared_texts(&self) -> &[(String, String)] {
        &self.0.compared_texts
    }

    pub(crate) fn is_condition(&self) -> bool {
        self.0.kind == ExprKind::Condition
    }

    /// Evaluates the expression with these values for its names.
    pub fn eval(&self, mut names: BTreeMap<String, Value>) -> Result<ExprValue, Error> {
        let tally = Arc::new(Tally::default());
        names.insert(
            Tally::NAME.to_owned(),
            Value::from_dyn_object(tally.clone()),
        );

        catch_panic(|| {
            let value = self.0.expression.eval(Value::from(names))?;
            check_size(&value)?;

            Ok(ExprValue {
                value,
                has_empty_part: tally.saw_empty_part(),
            })
        })
    }
}

fn invalid_expression(source: &str, kind: ExprKind, error: &Error) -> Mistake {
    Mistake::InvalidExpression {
        text: source.to_owned(),
        detail: error.detail().unwrap_or("syntax error").to_owned(),
        kind,
        has_c_operator: scan::has_c_operator(source),
    }
}

/// The expression between its braces, as messages quote it.
impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{{{{ {} }}}}", self.source())
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
