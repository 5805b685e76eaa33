//! `{{ ... }}` in text. Each expression is compiled alone, so its value never becomes part of a
//! text that is parsed again.

use super::SyntaxError;
use super::expr::Expr;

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
            let open = text[position..]
                .find("{{")
                .map_or(text.len(), |offset| position + offset);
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
    pub fn sole_expression(&self) -> Option<&Expr> {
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
    let Some(rest) = text[at..].strip_prefix("{%") else {
        return Ok(());
    };

    let rest = rest.trim_start_matches(['-', ' ']);
    if ["if ", "for ", "set ", "raw", "endif", "endfor"]
        .iter()
        .any(|keyword| rest.starts_with(keyword))
    {
        let hint = "write {{ a if condition else b }}, or use `when` or `for-each` on the step";
        return Err(SyntaxError::new(
            at,
            "`{% %}` statements are not supported",
            hint,
        ));
    }
    Ok(())
}
