use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn names() -> BTreeMap<String, Value> {
    let names = [
        ("empty", Value::from("")),
        ("text", Value::from("a'b\"\\")),
        ("n", Value::from(3)),
        ("list", Value::from(vec![1, 2])),
        ("table", minijinja::context! { key => "v" }),
    ];
    names
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value))
        .collect()
}

fn eval(source: &str) -> Result<ExprValue, Error> {
    Expr::compile(source, ExprKind::Value)
        .unwrap()
        .eval(names())
}

fn expressions() -> impl Strategy<Value = String> {
    let leaves = [
        "text",
        "n",
        "list",
        "table.key",
        "unset",
        "2",
        "1.5",
        "'é\\n\"'",
        "true",
        "none is none",
        "{'k': {'l': n} }",
    ];
    let binary = [
        "or", "and", "==", "<", "in", "not in", "+", "-", "~", "*", "//", "%", "**", "if",
    ];
    let unary = [
        "(@)",
        "not @",
        "-@",
        "@|string",
        "@|default(1)",
        "@|join('-')",
        "@ is defined",
        "@ is not number",
        "@[0]",
        "@[1:]",
        "@[::2]",
        "[@, 1]",
        "(@).key",
        "n if @ else 1",
        "@|indent(width=2)",
        "@|replace('a', text)",
    ];
    prop::sample::select(leaves.to_vec())
        .prop_map(str::to_owned)
        .prop_recursive(4, 12, 2, move |inner| {
            prop_oneof![
                (
                    inner.clone(),
                    prop::sample::select(binary.to_vec()),
                    inner.clone()
                )
                    .prop_map(|(left, operator, right)| format!("{left} {operator} {right}")),
                (inner, prop::sample::select(unary.to_vec()))
                    .prop_map(|(operand, form)| form.replace('@', &operand)),
            ]
        })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4000,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_guards_change_no_result(source in expressions()) {
        let mut plain = Environment::new();
        plain.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        let expected = plain
            .compile_expression(&source)
            .and_then(|expression| expression.eval(names()));

        if let Ok(expected) = expected && check_size(&expected).is_ok() {
            let guarded = eval(&source).unwrap().value;
            prop_assert_eq!(format!("{guarded:?}"), format!("{expected:?}"));
        }
    }
}

#[test]
fn what_would_be_huge_is_refused_before_it_is_built() {
    for source in [
        "([1] * 10**10) | list",
        "'x' ~ [1] * 10**10",
        "[] * 10**18",
        "'a' * 99999999",
        "'a' | indent(10**10, true)",
        "'a' | indent(width=10**10, first=true)",
        "[1] | batch(10**10)",
        "[1] | slice(10**10)",
        "'%9999999999d' | format(1)",
        "('a' * 100000) | replace('', 'b' * 100000)",
        "range(9999) | join('b' * 1000000)",
        "(['a'] * 9999) | map('indent', 1000000, true) | list",
        &format!("'\\\\'{}", "|pprint".repeat(60)),
    ] {
        let error = eval(source)
            .err()
            .unwrap_or_else(|| panic!("{source} passed"));
        assert!(
            error.to_string().contains("above the limit"),
            "{source}: {error}"
        );
    }
}

#[test]
fn a_panic_in_minijinja_is_an_error() {
    assert!(eval("'%.70000f' | format(1)").is_err());
}

#[test]
fn an_empty_value_can_be_reversed() {
    assert_eq!(eval("empty[::-1]").unwrap().value, Value::from(""));
    assert_eq!(eval("'abc'[::-1]").unwrap().value, Value::from("cba"));
}

#[test]
fn a_computed_part_that_is_empty_is_noticed() {
    for source in [
        "'w/' ~ empty",
        "'w/' + empty",
        "['w', empty] | join('/')",
        "'w/%s' | format(empty)",
        "'w/X' | replace('X', empty)",
        "'w/' ~ (unset | default(''))",
        "'w/' ~ ('v' | replace('v', ''))",
        "'w/' ~ (empty if n else 'x')",
    ] {
        assert!(eval(source).unwrap().has_empty_part, "{source}");
    }
    for source in [
        "'w/' ~ (empty or 'dev')",
        "'w' ~ ('-debug' if empty else '')",
        "'w' ~ empty if empty else 'w'",
        "'1.2' | replace('.', '')",
        "['a', 'b'] | join('')",
    ] {
        assert!(!eval(source).unwrap().has_empty_part, "{source}");
    }
}

#[test]
fn names_are_found_in_every_place() {
    let expr = Expr::compile(
        "a.b[c:] ~ d[e.f] | default(g) if h is eq(i) else dll(j.k.l)",
        ExprKind::Value,
    )
    .unwrap();
    assert_eq!(
        expr.names(),
        ["a.b", "c", "d", "dll", "e.f", "g", "h", "i", "j.k.l"]
    );
}

#[test]
fn a_long_chain_stays_within_the_parsers_depth() {
    assert_eq!(
        eval(&["n"; 300].join(" ~ ")).unwrap().value,
        Value::from("3".repeat(300))
    );
}
