//! `{{ ... }}` in text. Each expression is compiled alone, so its value never becomes part of a
//! text that is parsed again.

use std::fmt;
use std::sync::{Arc, LazyLock};

use minijinja::{Environment, ErrorKind, UndefinedBehavior, Value};

use super::{SyntaxError, is_identifier_char};

/// Bounds the depth of an expression, and so the stack that it needs.
const MAX_EXPRESSION_BYTES: usize = 2000;
const LITERAL_BRACES: &str = "for literal braces write {{ '{{' }}";

/// In a value, an unset name may be tested and given a default, and any other use is an error.
static VALUES: LazyLock<Environment> = LazyLock::new(|| environment(UndefinedBehavior::SemiStrict));
/// In a condition it may be compared as well: `env.MODE == 'full'` is false when MODE is unset.
static CONDITIONS: LazyLock<Environment> = LazyLock::new(|| environment(UndefinedBehavior::Lenient));

fn environment(undefined: UndefinedBehavior) -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(undefined);
    environment.add_filter("shellwords", |text: &str| {
        let words = shlex::split(text).ok_or_else(|| {
            minijinja::Error::new(ErrorKind::InvalidOperation, "shellwords: the text has an unclosed quote")
        });
        words.map(Value::from)
    });
    environment
}

/// One compiled expression.
#[derive(Clone)]
pub struct Expr(Arc<Compiled>);

struct Compiled {
    source: String,
    names: Vec<String>,
    is_condition: bool,
    expression: minijinja::Expression<'static, 'static>,
}

impl Expr {
    /// A condition: an expression, with or without braces around it.
    pub fn condition(text: &str) -> Result<Expr, SyntaxError> {
        let bare = text.trim().strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
        Expr::compile(bare.unwrap_or(text), 0, true)
    }

    fn compile(source: &str, at: usize, is_condition: bool) -> Result<Expr, SyntaxError> {
        let source = source.trim();
        if source.len() > MAX_EXPRESSION_BYTES {
            let message = format!("this expression is longer than the limit of {MAX_EXPRESSION_BYTES} bytes");
            return Err(SyntaxError::new(at, message, "move parts of it to [vars]"));
        }
        let environment: &'static Environment = if is_condition { &CONDITIONS } else { &VALUES };
        let code = without_strings(source);
        // minijinja panics on a `}}` that closes nothing.
        let mut open = code.chars().scan(0, |depth, c| {
            *depth += i32::from("([{".contains(c)) - i32::from(")]}".contains(c));
            Some(*depth)
        });
        if open.any(|depth| depth < 0) {
            let hint = "in a condition, write names without braces: \"params.mode == 'full'\"";
            return Err(SyntaxError::new(
                at,
                format!("`{source}` closes a bracket that is not open"),
                if is_condition { hint } else { LITERAL_BRACES },
            ));
        }
        let expression = environment.compile_expression_owned(source.to_owned()).map_err(|error| {
            let hint = match () {
                () if code.contains("&&") || code.contains("||") || code.replace("!=", "").contains('!') => {
                    "write `and`, `or` and `not`"
                }
                () if is_condition => "a condition looks like \"os == 'linux' and params.e2e\"",
                () => LITERAL_BRACES,
            };
            let detail = error.detail().unwrap_or("syntax error");
            SyntaxError::new(at, format!("`{source}` is not a valid expression: {detail}"), hint)
        })?;
        check_calls(environment, &code, at)?;
        let unsliced =
            code.contains(':').then(|| environment.compile_expression_owned(without_slices(&code)).ok()).flatten();
        let mut names: Vec<String> =
            unsliced.as_ref().unwrap_or(&expression).undeclared_variables(true).into_iter().collect();
        names.sort();
        Ok(Expr(Arc::new(Compiled { source: source.to_owned(), names, is_condition, expression })))
    }

    /// Reads the expression whose `{{` is at `at`, and returns where its `}}` ends.
    pub(super) fn parse_at(text: &str, at: usize) -> Result<(Expr, usize), SyntaxError> {
        if text[..at].ends_with('$') {
            return Err(SyntaxError::new(at - 1, "`${{ }}` is GitHub's syntax", "drop the `$`: {{ name }}"));
        }
        let body = &text[at + 2..];
        let window = &body[..body.floor_char_boundary(2 * MAX_EXPRESSION_BYTES)];
        let mut depth = 0usize;
        for (offset, byte) in without_strings(window).bytes().enumerate() {
            match byte {
                b'{' => depth += 1,
                b'}' if depth > 0 => depth -= 1,
                b'}' if window[offset..].starts_with("}}") => {
                    return Ok((Expr::compile(&window[..offset], at, false)?, at + offset + 4));
                }
                _ => {}
            }
        }
        let message = format!("this `{{{{` has no `}}}}` within the limit of {MAX_EXPRESSION_BYTES} bytes");
        Err(SyntaxError::new(
            at,
            if window.len() < body.len() { &message } else { "this `{{` is never closed" },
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

    pub(crate) fn is_condition(&self) -> bool {
        self.0.is_condition
    }

    pub(crate) fn eval(&self, names: Value) -> Result<Value, minijinja::Error> {
        self.0.expression.eval(names)
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{{{{ {} }}}}", self.source())
    }
}

/// The source with the content of its string literals blanked, byte for byte.
fn without_strings(source: &str) -> String {
    let mut code = String::with_capacity(source.len());
    let (mut quote, mut escaped) = (None, false);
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

/// minijinja does not report the name before a slice, so for finding names `x[a:]` becomes `x[a~0]`.
fn without_slices(code: &str) -> String {
    let (mut out, mut open) = (String::new(), Vec::new());
    for c in code.chars() {
        if open.last() == Some(&'[')
            && ((c == ':' && out.trim_end().ends_with(['[', '~'])) || (c == ']' && out.trim_end().ends_with('~')))
        {
            out.push('0');
        }
        out.push(if c == ':' && open.last() == Some(&'[') { '~' } else { c });
        match c {
            '(' | '[' | '{' => open.push(c),
            ')' | ']' | '}' => drop(open.pop()),
            _ => {}
        }
    }
    out
}

/// minijinja looks filters, tests and methods up only when it reaches them, which may be hours into a run.
fn check_calls(environment: &Environment, code: &str, at: usize) -> Result<(), SyntaxError> {
    fn first_name(text: &str) -> &str {
        text.trim_start().split(|c| !is_identifier_char(c)).next().unwrap_or_default()
    }
    let state = environment.empty_state();
    for name in code.split('|').skip(1).map(first_name) {
        if state.apply_filter(name, &[]).is_err_and(|error| error.kind() == ErrorKind::UnknownFilter) {
            let common =
                ["default", "replace", "lower", "upper", "trim", "join", "split", "length", "int", "shellwords"];
            return Err(SyntaxError::new(at, format!("unknown filter `{name}`"), super::suggest(name, common)));
        }
    }
    for rest in code.split(" is ").skip(1) {
        let name = first_name(rest.trim_start().strip_prefix("not ").unwrap_or(rest));
        if state.perform_test(name, &[]).is_err_and(|error| error.kind() == ErrorKind::UnknownTest) {
            let common = ["defined", "undefined", "startingwith", "endingwith", "string", "number"];
            return Err(SyntaxError::new(at, format!("unknown test `{name}`"), super::suggest(name, common)));
        }
    }
    for rest in code.split('.').skip(1) {
        let name = first_name(rest);
        if !name.is_empty() && rest.trim_start()[name.len()..].starts_with('(') {
            let hint = "use a filter or a test: `x | replace('.', '')`, `x is startingwith('cu')`";
            return Err(SyntaxError::new(at, format!("values have no methods such as `.{name}()`"), hint));
        }
    }
    Ok(())
}

#[derive(Clone, Debug)]
pub enum Piece {
    Text(String),
    Expr(Expr),
}

/// Text with expressions in it.
#[derive(Clone, Debug)]
pub struct Template(pub Vec<Piece>);

impl Template {
    pub fn parse(text: &str) -> Result<Template, SyntaxError> {
        let mut pieces = Vec::new();
        let mut position = 0;
        while position < text.len() {
            let open = text[position..].find("{{").map_or(text.len(), |offset| position + offset);
            if open > position {
                for (offset, _) in text[position..open].match_indices("{%") {
                    refuse_statement(text, position + offset)?;
                }
                pieces.push(Piece::Text(text[position..open].to_owned()));
            }
            position = open;
            if open < text.len() {
                let (expr, end) = Expr::parse_at(text, open)?;
                pieces.push(Piece::Expr(expr));
                position = end;
            }
        }
        Ok(Template(pieces))
    }

    /// The text, if it has no expression.
    pub fn literal(&self) -> Option<&str> {
        match self.0.as_slice() {
            [] => Some(""),
            [Piece::Text(text)] => Some(text),
            _ => None,
        }
    }

    /// The expression, if there is nothing around it. Its value then keeps its type.
    pub fn lone(&self) -> Option<&Expr> {
        match self.0.as_slice() {
            [Piece::Expr(expr)] => Some(expr),
            _ => None,
        }
    }

    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Expr(expr) => Some(expr),
            Piece::Text(_) => None,
        })
    }
}

/// A Jinja statement would otherwise pass through as text.
pub(super) fn refuse_statement(text: &str, at: usize) -> Result<(), SyntaxError> {
    let Some(rest) = text[at..].strip_prefix("{%") else { return Ok(()) };
    let rest = rest.trim_start_matches(['-', ' ']);
    if ["if ", "for ", "set ", "raw", "endif", "endfor"].iter().any(|keyword| rest.starts_with(keyword)) {
        let hint = "write {{ a if condition else b }}, or use `when` or `for-each` on the step";
        return Err(SyntaxError::new(at, "`{% %}` statements are not supported", hint));
    }
    Ok(())
}
