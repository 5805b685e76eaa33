//! GitHub's `${{ }}` expressions.

/// Text in which GitHub is to evaluate nothing.
pub fn inert(text: &str) -> String {
    text.replace("${{", "$ {{")
}

/// An expression as a part of text.
pub fn embed(expression: &str) -> String {
    format!("${{{{ {expression} }}}}")
}

/// Text as a literal in an expression.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// GitHub takes a condition with its braces or without.
pub fn without_braces(condition: &str) -> &str {
    let condition = condition.trim();

    if let Some(rest) = condition.strip_prefix("${{")
        && let Some(inner) = rest.strip_suffix("}}")
        && !inner.contains("${{")
    {
        return inner.trim();
    }
    condition
}

/// The condition that all of these hold. `None` if there are none.
pub fn all_of(conditions: impl IntoIterator<Item = String>) -> Option<String> {
    let mut conditions = Vec::from_iter(conditions);
    if conditions.len() < 2 {
        return conditions.pop();
    }

    let operands: Vec<String> = conditions.iter().map(|own| operand_of_and(own)).collect();
    Some(operands.join(" && "))
}

/// An expression in a form that can stand beside `&&`.
pub fn operand_of_and(expression: &str) -> String {
    if expression.contains("||") {
        format!("({expression})")
    } else {
        expression.to_owned()
    }
}
