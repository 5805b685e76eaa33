//! `{{ ... }}` in text. Each expression is compiled alone, so its value never becomes part of a
//! text that is parsed again.

use super::error::{Mistake, SyntaxError};
use super::expr::Expr;

/// How the statements of Jinja start. After any other word, `{%` is plain text.
const STATEMENT_STARTS: [&str; 6] = ["if ", "for ", "set ", "raw", "endif", "endfor"];

/// A stretch of a template.
#[derive(Clone, Debug)]
pub enum Piece {
    Text(String),
    Expr(Expr),
}

/// Text with expressions in it.
#[derive(Clone, Debug)]
pub struct Template(pub Vec<Piece>);

impl Template {
    /// Splits the text at its `{{ }}`, and compiles each expression.
    pub fn parse(text: &str) -> Result<Template, SyntaxError> {
        let mut pieces = Vec::new();
        let mut position = 0;
        while position < text.len() {
            let rest = &text[position..];
            if rest.starts_with("{{") {
                let (expr, end) = Expr::parse_at(text, position)?;
                pieces.push(Piece::Expr(expr));
                position = end;
                continue;
            }

            let plain = &rest[..rest.find("{{").unwrap_or(rest.len())];
            for (offset, _) in plain.match_indices("{%") {
                refuse_statement(text, position + offset)?;
            }

            pieces.push(Piece::Text(plain.to_owned()));
            position += plain.len();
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
    pub fn sole_expression(&self) -> Option<&Expr> {
        match self.0.as_slice() {
            [Piece::Expr(expr)] => Some(expr),
            _ => None,
        }
    }

    /// The expressions, in the order written.
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Expr(expr) => Some(expr),
            Piece::Text(_) => None,
        })
    }
}

/// Refuses a Jinja statement that starts at `at`, which would otherwise pass through as text.
pub(super) fn refuse_statement(text: &str, at: usize) -> Result<(), SyntaxError> {
    let Some(rest) = text[at..].strip_prefix("{%") else {
        return Ok(());
    };

    let rest = rest.trim_start_matches(['-', ' ']);
    if STATEMENT_STARTS.iter().any(|start| rest.starts_with(start)) {
        return Err(Mistake::JinjaStatement.at(at));
    }
    Ok(())
}
