//! The `and` and `or` at the top of a condition, so that one operand can be judged while another
//! is unknown.

use super::{Expr, scan};
use crate::syntax::error::ExprKind;

/// The outermost operator of a condition, with its operands.
pub enum Logic {
    /// `or`
    Any(Vec<Expr>),
    /// `and`, or brackets around the whole condition.
    All(Vec<Expr>),
    /// The condition has neither operator at its top.
    Single,
}

impl Expr {
    /// Splits the condition at its outermost operator.
    pub(crate) fn logic(&self) -> Logic {
        split(self.source()).unwrap_or(Logic::Single)
    }
}

fn split(source: &str) -> Option<Logic> {
    let top = scan::top_level(source);

    // `a and b if c else d` is a choice, since `if` binds more loosely than `and` and `or`.
    if has_keyword(&top, "if") {
        return None;
    }
    if has_keyword(&top, "or") {
        return operands(source, &top, "or").map(Logic::Any);
    }
    if has_keyword(&top, "and") {
        return operands(source, &top, "and").map(Logic::All);
    }

    if top.replace(' ', "") == "()" {
        let inner = operand(&source[1..source.len() - 1])?;
        return Some(Logic::All(vec![inner]));
    }
    None
}

fn operands(source: &str, top: &str, operator: &str) -> Option<Vec<Expr>> {
    let mut operands = Vec::new();
    let mut start = 0;
    for at in keyword_positions(top, operator) {
        operands.push(operand(&source[start..at])?);
        start = at + operator.len();
    }

    operands.push(operand(&source[start..])?);
    Some(operands)
}

/// `None` if the text is no expression by itself. The condition is then judged whole.
fn operand(source: &str) -> Option<Expr> {
    Expr::compile(source, ExprKind::Condition).ok()
}

fn has_keyword(code: &str, keyword: &str) -> bool {
    !keyword_positions(code, keyword).is_empty()
}

/// Where the keyword stands alone, and is not part of a name.
fn keyword_positions(code: &str, keyword: &str) -> Vec<usize> {
    let mut positions = Vec::new();
    for (at, _) in code.match_indices(keyword) {
        let before = &code[..at];
        let after = &code[at + keyword.len()..];
        if !before.ends_with(is_name_char) && !after.starts_with(is_name_char) {
            positions.push(at);
        }
    }
    positions
}

fn is_name_char(c: char) -> bool {
    c.is_alphanumeric() || "_.".contains(c)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape(expr: &Expr) -> String {
        match expr.logic() {
            Logic::Any(operands) => format!("any[{}]", shapes(&operands)),
            Logic::All(operands) => format!("all[{}]", shapes(&operands)),
            Logic::Single => expr.source().to_owned(),
        }
    }

    fn shapes(operands: &[Expr]) -> String {
        Vec::from_iter(operands.iter().map(shape)).join(", ")
    }

    #[test]
    fn only_operators_at_the_top_split() {
        let cases = [
            (
                "a and b or color == 'é or y'",
                "any[all[a, b], color == 'é or y']",
            ),
            (
                "(a or b)and not (c and d)",
                "all[all[any[a, b]], not (c and d)]",
            ),
            ("a and b if c else d", "a and b if c else d"),
            ("(a) == (b)", "(a) == (b)"),
        ];
        for (source, expected) in cases {
            assert_eq!(shape(&Expr::condition(source).unwrap()), expected);
        }
    }
}
