//! Config text in; the checked config, or the places of its problems, out.

use serde_json::json;

use super::*;

const GATE: &str = "[[gate]]\nname = 'g'\n";

/// The config, or its problems as `f:line: message; hint`.
fn parse_bytes(bytes: &[u8]) -> Result<Config, Vec<String>> {
    let error = match Config::parse(
        "f",
        bytes,
        &mut |_| Err(std::io::ErrorKind::NotFound.into()),
    ) {
        Ok((config, problems)) if problems.is_empty() => return Ok(config),
        Ok((config, problems)) => config.files.error(problems),
        Err(error) => error,
    };

    let problems = error.problems.iter();
    Err(problems
        .map(|problem| error.files.describe(problem))
        .collect())
}

fn parse(text: &str) -> Result<Config, Vec<String>> {
    parse_bytes(format!("version = 1\n{text}").as_bytes())
}

#[track_caller]
fn assert_problem(text: &str, expected: &str) {
    let problems = parse(text).map(drop).expect_err(text);
    assert!(
        matches!(&problems[..], [only] if only.contains(expected)),
        "{text}\n{problems:?}"
    );
}

/// One gate for each entry, named a, b, c and so on.
fn gates(keys: &[&str]) -> String {
    keys.iter()
        .zip('a'..)
        .map(|(keys, name)| format!("[[gate]]\nname = '{name}'\n{keys}\n"))
        .collect()
}

/// The names of all that a gate needs, run together.
fn needs_of(config: &Config, index: usize) -> String {
    let needs = config.needs(index).ones();
    needs.map(|other| config.gates[other].name()).collect()
}

#[test]
fn a_gate_needs_what_it_names_or_else_every_earlier_default_gate() {
    for (keys, expected) in [
        (&["", "", ""][..], &["", "a", "ab"][..]),
        (&["", "default = false", ""], &["", "a", "a"]),
        (&["", "needs = []", ""], &["", "", "ab"]),
        (&["", "", "", "needs = ['b']"], &["", "a", "ab", "ab"]),
        (
            &["needs = ['b']", "needs = ['c']", "needs = []"],
            &["bc", "c", ""],
        ),
    ] {
        let config = parse(&gates(keys)).unwrap();
        let needs = Vec::from_iter((0..keys.len()).map(|index| needs_of(&config, index)));

        assert_eq!(needs, expected, "{keys:?}");
    }
}

#[test]
fn cycles_are_refused() {
    assert_problem(&gates(&["needs = ['a']"]), "f:4: gate `a` needs itself");
    assert_problem(
        &gates(&["needs = ['c']", "", ""]),
        "f:4: gate `a` needs itself",
    );
    let vars = "[vars]\nx = '{{ vars.y }}'\ny = '{{ vars.x }}'\n";
    assert_problem(
        &format!("{vars}{GATE}"),
        "f:3: these vars form a cycle: x -> y -> x",
    );
}

fn matrix(keys: &str) -> String {
    format!("[matrix]\n{keys}\n{GATE}")
}

#[test]
fn a_matrix_expands_to_slugs_in_order() {
    let axes = "axes = { os = ['linux', 'win'], v = [1, 2] }";
    let tables = "axes.c = [{ name = 'GCC 13', cc = 'gcc' }, { cc = 'clang', v = 17 }]";
    for (axes, more, expected) in [
        (axes, "", "linux-1 linux-2 win-1 win-2"),
        (axes, "exclude = [{ os = 'win' }]", "linux-1 linux-2"),
        (
            axes,
            "exclude = [{ os = 'win', v = 1 }]",
            "linux-1 linux-2 win-2",
        ),
        (
            axes,
            "include = [{ v = 3, os = 'win', x = 0 }]",
            "linux-1 linux-2 win-1 win-2 win-3",
        ),
        (
            axes,
            "exclude = [{ v = 1 }]\ninclude = [{ os = 'win', v = 1 }]",
            "linux-2 win-2 win-1",
        ),
        ("", "include = [{ a = 'x' }, { a = 'y' }]", "x y"),
        (tables, "", "gcc-13 clang-17"),
        (tables, "exclude = [{ c = { cc = 'gcc' } }]", "clang-17"),
    ] {
        let config = parse(&matrix(&format!("{axes}\n{more}"))).unwrap();
        let slugs: Vec<&str> = config.cells.iter().map(|cell| cell.slug.as_str()).collect();
        assert_eq!(slugs.join(" "), expected, "{more}");
    }
}

#[test]
fn include_extends_the_original_cells_but_not_those_that_it_added() {
    let keys = "axes.v = [1, 2]\ninclude = [{ v = 3 }, { opt = 'all' }, { v = 2, opt = 'two' }]";
    let config = parse(&matrix(keys)).unwrap();
    let values: Vec<_> = config.cells.iter().map(|cell| &cell.values).collect();
    assert_eq!(
        json!(values),
        json!([{ "v": 1, "opt": "all" }, { "v": 2, "opt": "two" }, { "v": 3 }])
    );
}

#[test]
fn cells_whose_slugs_would_collide_get_a_hash() {
    let config = parse(&matrix("axes.v = ['a/b', 'A b']")).unwrap();
    let [first, second] = &config.cells[..] else {
        panic!("{:?}", config.cells)
    };

    assert!(
        first.slug.starts_with("a-b-")
            && second.slug.starts_with("a-b-")
            && first.slug != second.slug
    );
    assert!(first.is("v=a/b") && !second.is("v=a/b"));
}

#[test]
fn a_bad_matrix_is_refused() {
    let values = Vec::from_iter(0..17);
    for (keys, expected) in [
        ("axes.v = []", "has no value"),
        ("axes.v = [1, 1]", "the same values"),
        ("axes.v = ['{{ os }}']", "not a template"),
        ("axes.my-axis = [1]", "write `my_axis`"),
        ("axes.v = [1]\nexclude = [{ v = 1 }]", "has no cell"),
        (
            "axes.v = [1]\nexclude = [{ w = 1 }]",
            "f:4: unknown axis `w`",
        ),
        (
            &format!("axes = {{ a = {values:?}, b = {values:?} }}"),
            "limit of 256",
        ),
    ] {
        assert_problem(&matrix(keys), expected);
    }
}

#[test]
fn a_param_is_parsed_by_its_type() {
    for (keys, text, expected) in [
        ("", " 1 ", Ok(json!(" 1 "))),
        ("default = false", "Yes", Ok(json!(true))),
        ("default = false", "2", Err("expected true or false")),
        ("default = 1", " -3", Ok(json!(-3))),
        ("type = 'int'", "1.5", Err("expected a whole number")),
        ("default = []", "a, b,,", Ok(json!(["a", "b"]))),
        ("type = 'list'", r#"["a,b", 1]"#, Ok(json!(["a,b", 1]))),
        (
            "type = 'list'",
            "[[1]]",
            Err("expected a list of text or whole numbers"),
        ),
        ("type = 'list', choices = [75, 80]", "80", Ok(json!(["80"]))),
        (
            "type = 'list', choices = [75, 80]",
            "80,90",
            Err("`90` is not one of the choices: 75, 80"),
        ),
    ] {
        let config = parse(&format!("params.p = {{ {keys} }}\n{GATE}")).unwrap();
        assert_eq!(
            config
                .params
                .get("p")
                .unwrap()
                .parse(text)
                .map_err(|error| error.to_string()),
            expected.map_err(str::to_owned),
            "{keys}: {text}"
        );
    }
}

#[test]
fn a_bad_param_is_refused() {
    for (keys, expected) in [
        (
            "type = 'int', default = 'a'",
            "expected a value of type int",
        ),
        ("default = 'a', choices = ['b']", "not one of the choices"),
        ("choices = []", "has no choices"),
        ("default = '{{ os }}'", "not a template"),
        ("default = 3.10", "a float is not allowed"),
    ] {
        assert_problem(&format!("params.p = {{ {keys} }}\n{GATE}"), expected);
    }
}

#[test]
fn a_problem_names_its_line_and_a_fix() {
    for (step, expected) in [
        (
            "{ run = 'a', timout = '1s' }",
            "unknown key `timout`; did you mean `timeout`?",
        ),
        ("{ run = 'a', timeout = '10' }", "expected a duration"),
        (
            "{ run = { linx = 'a' } }",
            "unknown system `linx`; did you mean `linux`?",
        ),
        (
            "{ name = 'a' }",
            "this step has no action; add one of: run, script, pre-commit, copy,",
        ),
        (
            "{ run = 'a', bundle = { dir = 'b' } }",
            "this step has both `run` and `bundle`",
        ),
        (
            "{ copy = { from = 'a' } }",
            "`copy` takes either `into` or `to`",
        ),
        (
            "{ archive = { from = 'a', to = 'a.rar' } }",
            "this name is of no known archive format",
        ),
        (
            "{ bundle = { dir = '$OUT/a' } }",
            "`~` and variables are put in only inside a command; write {{ env.OUT }}",
        ),
        (
            "{ pre-commit = true, capture = 'c' }",
            "only `run` and `script` have output",
        ),
        (
            r#""ls build\tools""#,
            "TOML reads this backslash as an escape",
        ),
    ] {
        assert_problem(
            &format!("{GATE}steps = [\n'true',\n{step},\n]"),
            &format!("f:6: {expected}"),
        );
    }
}

#[test]
fn a_problem_in_a_multi_line_command_names_the_line_inside_it() {
    assert_problem(
        &format!("{GATE}steps = ['''\ntrue\necho `date`\n''']"),
        "f:6: the portable language has no backticks",
    );
}

#[test]
fn every_encoding_and_line_end_gives_the_same_text() {
    let text = format!("version = 1\n{GATE}# é\n");
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let little_endian: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big_endian: Vec<u8> = windows.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for bytes in [
        text.as_bytes(),
        windows.as_bytes(),
        &little_endian,
        &big_endian,
    ] {
        assert_eq!(parse_bytes(bytes).unwrap().files.main().text, text);
    }

    let problems = parse_bytes(b"version = 1\r\n\r\n# caf\xe9\r\n").unwrap_err();
    assert_eq!(problems, ["f:3: this is not UTF-8; save the file as UTF-8"]);
}

#[test]
fn a_value_of_the_wrong_type_is_named_in_the_manuals_words() {
    for (text, expected) in [
        ("gate = 1", "found integer `1`, expected a list"),
        (
            "gate = [1]",
            "found integer `1`, expected a table with `steps`",
        ),
        ("env = []", "found list, expected a table"),
        ("ci.cache = {}", "found table, expected a boolean"),
        ("cache.remote = {}", "missing key `bucket`"),
        (
            "params.p.type = 'itn'",
            "unknown value `itn`; did you mean `int`?",
        ),
        ("params.p.type = 1", "wanted string or table"),
        (
            "setup.steps = [{ retries = 'a' }]",
            "found string \"a\", expected a whole number",
        ),
        (
            "setup.steps = [{ retries = -1 }]",
            "invalid value: integer `-1`, expected a whole number",
        ),
        (
            "matrix.max-parallel = 0",
            "invalid value: integer `0`, expected a whole number above 0",
        ),
        (
            "vars.v = [3.10]",
            "a float is not allowed here, because 3.10 would become 3.1; put it in quotes",
        ),
    ] {
        assert_eq!(parse(text).unwrap_err(), [format!("f:2: {expected}")]);
    }
}
