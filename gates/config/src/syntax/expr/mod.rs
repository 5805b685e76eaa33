//! One minijinja expression: compiled, checked, and evaluated within limits.

mod guards;
mod logic;
mod rewrite;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, LazyLock, Once};

use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, Value};

use self::guards::Tally;
pub use self::guards::{LIST_ITEMS, VALUE_BYTES, check_size};
pub use self::logic::Logic;
use self::rewrite::Rewritten;
use super::SyntaxError;

/// Bounds the depth of an expression, and so the stack that it needs.
const MAX_EXPRESSION_BYTES: usize = 2000;
const LITERAL_BRACES: &str = "for literal braces write {{ '{{' }}";

/// In a value, an unset name may be tested and given a default, and any other use is an error.
static VALUES: LazyLock<Environment> = LazyLock::new(|| environment(UndefinedBehavior::SemiStrict));
/// In a condition it may be compared as well: `env.MODE == 'full'` is false when MODE is unset.
static CONDITIONS: LazyLock<Environment> =
    LazyLock::new(|| environment(UndefinedBehavior::Lenient));

fn environment(undefined: UndefinedBehavior) -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(undefined);
    environment.add_filter("shellwords", |text: &str| match shlex::split(text) {
        Some(words) => Ok(Value::from(words)),
        None => Err(Error::new(
            ErrorKind::InvalidOperation,
            "shellwords: the text has an unclosed quote",
        )),
    });
    guards::install(&mut environment);
    environment
}

/// One compiled expression.
#[derive(Clone)]
pub struct Expr(Arc<Compiled>);

struct Compiled {
    source: String,
    names: Vec<String>,
    compared_texts: Vec<(String, String)>,
    is_condition: bool,
    expression: minijinja::Expression<'static, 'static>,
}

pub struct Evaluated {
    pub value: Value,
    /// The expression joined texts, and one that it had computed was empty, as in `'work/' ~ git.tag`.
    pub has_empty_part: bool,
}

impl Expr {
    /// A condition: an expression, with or without braces around it.
    pub fn condition(text: &str) -> Result<Expr, SyntaxError> {
        let bare = text
            .trim()
            .strip_prefix("{{")
            .and_then(|rest| rest.strip_suffix("}}"));
        Expr::compile(bare.unwrap_or(text), 0, true)
    }

    fn compile(source: &str, at: usize, is_condition: bool) -> Result<Expr, SyntaxError> {
        let source = source.trim();
        if source.len() > MAX_EXPRESSION_BYTES {
            let message =
                format!("this expression is longer than the limit of {MAX_EXPRESSION_BYTES} bytes");
            return Err(SyntaxError::new(at, message, "move parts of it to [vars]"));
        }

        let code = without_strings(source);
        if closes_too_many_brackets(&code) {
            let in_condition =
                "in a condition, write names without braces: \"params.mode == 'full'\"";
            let hint = if is_condition {
                in_condition
            } else {
                LITERAL_BRACES
            };

            return Err(SyntaxError::new(
                at,
                format!("`{source}` closes a bracket that is not open"),
                hint,
            ));
        }

        let invalid = |error: Error| {
            let hint = if code.contains("&&")
                || code.contains("||")
                || code.replace("!=", "").contains('!')
            {
                "write `and`, `or` and `not`"
            } else if is_condition {
                "a condition looks like \"os == 'linux' and params.e2e\""
            } else {
                LITERAL_BRACES
            };

            let detail = error.detail().unwrap_or("syntax error");
            SyntaxError::new(
                at,
                format!("`{source}` is not a valid expression: {detail}"),
                hint,
            )
        };

        let environment: &'static Environment = if is_condition { &CONDITIONS } else { &VALUES };
        let rewritten = catch_panic(|| rewrite::rewrite(source)).map_err(invalid)?;
        check_calls(environment, &rewritten, at)?;
        let expression = catch_panic(|| environment.compile_expression_owned(rewritten.code))
            .map_err(invalid)?;
        let names = Vec::from_iter(rewritten.names);
        let compared_texts = rewritten.compared_texts;
        Ok(Expr(Arc::new(Compiled {
            source: source.to_owned(),
            names,
            compared_texts,
            is_condition,
            expression,
        })))
    }

    /// Reads the expression whose `{{` is at `at`, and returns where its `}}` ends.
    pub(in crate::syntax) fn parse_at(text: &str, at: usize) -> Result<(Expr, usize), SyntaxError> {
        if text[..at].ends_with('$') {
            return Err(SyntaxError::new(
                at - 1,
                "`${{ }}` is GitHub's syntax",
                "drop the `$`: {{ name }}",
            ));
        }

        let body = &text[at + 2..];
        let window = &body[..body.floor_char_boundary(2 * MAX_EXPRESSION_BYTES)];
        let mut depth = 0usize;
        for (offset, byte) in without_strings(window).bytes().enumerate() {
            match byte {
                b'{' => depth += 1,
                b'}' if depth > 0 => depth -= 1,
                b'}' if window[offset..].starts_with("}}") => {
                    return Ok((
                        Expr::compile(&window[..offset], at, false)?,
                        at + offset + 4,
                    ));
                }
                _ => {}
            }
        }

        let message =
            format!("this `{{{{` has no `}}}}` within the limit of {MAX_EXPRESSION_BYTES} bytes");
        Err(SyntaxError::new(
            at,
            if window.len() < body.len() {
                &message
            } else {
                "this `{{` is never closed"
            },
            LITERAL_BRACES,
        ))
    }

    pub fn source(&self) -> &str {
        &self.0.source
    }

    /// The dotted names that it reads, such as `params.tag`.
    pub fn names(&self) -> &[String] {
        &self.0.names
    }

    /// Each name that it compares with a written text, as in `os == 'linux'`, and that text.
    pub fn compared_texts(&self) -> &[(String, String)] {
        &self.0.compared_texts
    }

    pub(crate) fn is_condition(&self) -> bool {
        self.0.is_condition
    }

    pub fn eval(&self, mut names: BTreeMap<String, Value>) -> Result<Evaluated, Error> {
        let tally = Arc::new(Tally::default());
        names.insert(
            Tally::NAME.to_owned(),
            Value::from_dyn_object(tally.clone()),
        );
        catch_panic(|| {
            let value = self.0.expression.eval(Value::from(names))?;
            check_size(&value)?;
            Ok(Evaluated {
                value,
                has_empty_part: tally.saw_empty_part(),
            })
        })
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

/// minijinja panics on some input, such as a huge precision in `format`. That is a mistake in the config,
/// so it becomes an error, and the panic's own message is not printed.
fn catch_panic<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    thread_local!(static CATCHING: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !CATCHING.get() {
                print(info);
            }
        }));
    });
    CATCHING.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    CATCHING.set(false);
    result.unwrap_or_else(|_| {
        Err(Error::new(
            ErrorKind::InvalidOperation,
            "a value in it is out of range",
        ))
    })
}

fn closes_too_many_brackets(code: &str) -> bool {
    let mut depth = 0;
    for c in code.chars() {
        match c {
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' if depth == 0 => return true,
            ')' | ']' | '}' => depth -= 1,
            _ => {}
        }
    }
    false
}

/// The source with the content of its string literals blanked, byte for byte.
fn without_strings(source: &str) -> String {
    let mut code = String::with_capacity(source.len());
    let mut quote = None;
    let mut escaped = false;
    for c in source.chars() {
        match quote {
            None => {
                quote = matches!(c, '\'' | '"').then_some(c);
                code.push(c);
            }
            Some(open) if c == open && !escaped => {
                quote = None;
                code.push(c);
            }
            Some(_) => {
                escaped = c == '\\' && !escaped;
                code.extend(std::iter::repeat_n(' ', c.len_utf8()));
            }
        }
    }
    code
}

/// minijinja looks filters, tests and methods up only when it reaches them, which may be hours into a run.
fn check_calls(
    environment: &Environment,
    expression: &Rewritten,
    at: usize,
) -> Result<(), SyntaxError> {
    let state = environment.empty_state();
    for name in &expression.filters {
        let is_unknown = state
            .apply_filter(name, &[])
            .is_err_and(|error| error.kind() == ErrorKind::UnknownFilter);
        // The guards' names start with an underscore.
        if is_unknown || name.starts_with('_') {
            let common = [
                "default",
                "replace",
                "lower",
                "upper",
                "trim",
                "join",
                "split",
                "length",
                "int",
                "shellwords",
            ];
            return Err(SyntaxError::new(
                at,
                format!("unknown filter `{name}`"),
                super::suggest(name, common),
            ));
        }
    }

    for name in &expression.tests {
        if state
            .perform_test(name, &[])
            .is_err_and(|error| error.kind() == ErrorKind::UnknownTest)
        {
            let common = [
                "defined",
                "undefined",
                "startingwith",
                "endingwith",
                "string",
                "number",
            ];
            return Err(SyntaxError::new(
                at,
                format!("unknown test `{name}`"),
                super::suggest(name, common),
            ));
        }
    }

    if let Some(name) = expression.methods.first() {
        let hint = "use a filter or a test: `x | replace('.', '')`, `x is startingwith('cu')`";
        return Err(SyntaxError::new(
            at,
            format!("values have no methods such as `.{name}()`"),
            hint,
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests;
