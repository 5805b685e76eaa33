//! Seeded properties of values and of the config's parsers.

use std::sync::Arc;

use gates_config::plan::{Plan, Request};
use gates_host::env::Env;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::{Project, finish, gate_of};

/// Settings under which proptest tries the same cases in each run.
pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Texts that are made of fewer than `most` of these pieces.
fn pieces(of: &'static [&'static str], most: usize) -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(of), 0..most).prop_map(|pieces| pieces.concat())
}

const HOSTILE: &[&str] = &[
    " ", "\t", "\n", "'", "\"", "\\", "$HOME", "${X}", "$(x)", "`x`", "*", "?", "[a]", "{{ os }}",
    "{a,b}", ";", "&&", "|", ">f", "#", "~", "%PATH%", "^", "-rf", "é", "漢", "a",
];

const COMMAND: &[&str] = &[
    " ", " ", "\n", "\r", "'", "\"", "\\", "$", "${", "}", ":-", "A", "=", "{{", "}}", "{", "{%",
    "os", "|", "&", ";", ">", "<", "2", "1", "#", "*", "[", "]", "(", ")", "!", "~", "-", ".", ",",
    "é", "rm", "test", "echo", "export", "vars.v", " is ", " if ", "range(3)", "env.",
];

const TOML: &[&str] = &[
    "\n",
    "\n",
    "[[gate]]\n",
    "name = 'a'\n",
    "name = 'é'\n",
    "[setup]\n",
    "[cleanup]\n",
    "[vars]\n",
    "[params]\n",
    "[env]\n",
    "steps = [",
    "needs = [",
    "]",
    "{",
    "}",
    ",",
    "'a'",
    "\"\\t\"",
    "run = ",
    "when = ",
    "for-each = ",
    "timeout = ",
    "linux = ",
    "default = ",
    "v = ",
    "v.w = ",
    "1",
    "1.5",
    "true",
    "'{{ vars.v }}'",
    "'{{ item }}'",
    "#",
    "'",
    "1979-05-27",
];

/// Loads and plans a config. Returns the text of the config's error, or else `planned`.
fn load_and_plan(text: &str) -> String {
    let config =
        match gates_config::eval::load_saved_config("gates.toml", text, &Default::default()) {
            Ok(config) => config,
            Err(error) => return error.to_string(),
        };

    let env = Env::default();
    let owner = gates_host::process::Owner::standalone();
    let facts = gates_toolchain::facts(&config, "/nowhere".as_ref(), &env, &owner).unwrap();

    let draft = Plan::draft(Arc::new(config), facts, &env, &Request::default());
    match draft.and_then(Plan::preview) {
        Err(gates_config::plan::PlanError::Config(error)) => error.to_string(),
        _ => "planned".to_owned(),
    }
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn any_value_reaches_the_child_as_one_unchanged_argument(values in prop::collection::vec(pieces(HOSTILE, 6), 8)) {
        let step = r#"{ for-each = "{{ params.values }}", env = { V = "<{{ item }}>" }, run = "helper args x={{ item }} '{{ item }}' \"x{{ item }}\" \"$V\" {{ [item, item] }}" }"#;
        let project = Project::new(&format!("[params]\nvalues = {{ type = 'list' }}\n{}", gate_of(step)));
        let param = format!("values={}", serde_json::to_string(&values).unwrap());
        let expected: String = values
            .iter()
            .map(|v| format!("{:?}\n", [&format!("x={v}"), v, &format!("x{v}"), &format!("<{v}>"), v, v]))
            .collect();

        let outcome = finish(project.write("a", "").command("gate --format json -p").arg(param));

        prop_assert_eq!(outcome.passes().step_output(), expected);
    }
}

proptest! {
    #![proptest_config(seeded(crate::fuzz::cases() as u32))]

    #[test]
    fn no_command_or_template_causes_a_panic(text in pieces(COMMAND, 14), key in prop::sample::select(&["run", "run", "when", "dir"][..])) {
        let rest = if key == "run" { "" } else { ", run = 'a'" };
        let step = format!("{{ {key} = {}{rest} }}", serde_json::to_string(&text).unwrap());
        let said = load_and_plan(&format!("version = 1\nvars.v = [1]\n{}", gate_of(&step)));
        prop_assert!(said == "planned" || said.contains("--> gates.toml:"), "{}", said);
    }

    #[test]
    fn no_config_causes_a_panic(text in pieces(TOML, 16)) {
        let said = load_and_plan(&format!("version = 1\n{text}"));
        prop_assert!(said == "planned" || said.contains("--> gates.toml"), "{}", said);
    }
}
