//! The `and` and `or` at the top of a condition, so that one part can be judged while another is unknown.

use super::{Expr, without_strings};

pub enum Logic {
    Any(Vec<Expr>),
    All(Vec<Expr>),
    /// It has neither at its top.
    Single,
}

impl Expr {
    pub fn logic(&self) -> Logic {
        let (source, outline) = (self.source(), outline(self.source()));
        let split_at = |operator: &str| {
            let mut operands = Vec::new();
            let mut start = 0;
            for at in positions_of(operator, &outline)
                .into_iter()
                .chain([source.len()])
            {
                operands.push(Expr::compile(&source[start..at], 0, true).ok()?);
                start = at + operator.len();
            }
            Some(operands)
        };

        let logic = if !positions_of("if", &outline).is_empty() {
            None
        } else if !positions_of("or", &outline).is_empty() {
            split_at("or").map(Logic::Any)
        } else if !positions_of("and", &outline).is_empty() {
            split_at("and").map(Logic::All)
        } else if outline.replace(' ', "") == "()" {
            Expr::compile(&source[1..source.len() - 1], 0, true)
                .ok()
                .map(|inner| Logic::All(vec![inner]))
        } else {
            None
        };

        logic.unwrap_or(Logic::Single)
    }
}

/// The source with all that is inside brackets and strings blanked, byte for byte.
fn outline(source: &str) -> String {
    let mut outline = String::new();
    let mut depth = 0usize;
    for c in without_strings(source).chars() {
        if ")]}".contains(c) {
            depth = depth.saturating_sub(1);
        }

        if depth == 0 {
            outline.push(c);
        } else {
            outline.extend(std::iter::repeat_n(' ', c.len_utf8()));
        }

        if "([{".contains(c) {
            depth += 1;
        }
    }
    outline
}

fn positions_of(word: &str, code: &str) -> Vec<usize> {
    let is_in_name = |c: char| c.is_alphanumeric() || "_.".contains(c);
    let stands_alone = |&at: &usize| {
        !code[..at].ends_with(is_in_name) && !code[at + word.len()..].starts_with(is_in_name)
    };

    code.match_indices(word)
        .map(|(at, _)| at)
        .filter(stands_alone)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape(expr: &Expr) -> String {
        match expr.logic() {
            Logic::Any(operands) => format!(
                "any[{}]",
                Vec::from_iter(operands.iter().map(shape)).join(", ")
            ),
            Logic::All(operands) => format!(
                "all[{}]",
                Vec::from_iter(operands.iter().map(shape)).join(", ")
            ),
            Logic::Single => expr.source().to_owned(),
        }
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
