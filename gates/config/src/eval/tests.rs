use std::sync::Arc;

use super::names::{InKey, NAMES};
use super::testing::{self, scope};
use super::*;
use crate::model::GateId;

fn key_of(scope: &Scope) -> Result<String, EvalError> {
    let gate = &scope.config.gates[0];
    scope.text(gate.key.as_ref().unwrap())
}

/// A config whose one gate has this `key`.
fn with_key(tables: &str, key: &str) -> String {
    format!("{tables}\n[[gate]]\nname = 'g'\nsources = ['s']\nkey = \"{key}\"")
}

fn mistake(config: &str) -> String {
    load_saved_config(
        "gates.toml",
        &format!("version = 1\n{config}"),
        &Default::default(),
    )
    .unwrap_err()
    .problems
    .remove(0)
    .message
}

#[test]
fn vars_params_and_variables_are_put_in() {
    let tables = "params.tag = { default = 'v1' }\n\
                  vars = { name = 'lib-{{ params.tag }}', file = '{{ dll(vars.name) }}' }";
    let scope = scope(
        &with_key(tables, "{{ env.DIR }}/{{ vars.file }} {{ ci }}"),
        &[("DIR", "out")],
    );
    assert_eq!(key_of(&scope).unwrap(), "out/liblib-v1.so false");
}

#[test]
fn only_the_branch_that_is_taken_needs_a_value() {
    let config = |key| with_key("params.required = {}", key);
    assert_eq!(
        key_of(&scope(&config("{{ params.required if ci else 'x' }}"), &[])).unwrap(),
        "x"
    );
    let error = key_of(&scope(&config("{{ 'x' if ci else params.required }}"), &[])).unwrap_err();
    assert_eq!(
        (error.to_string().as_str(), error.pending),
        ("the param `required` is required", false)
    );
}

#[test]
fn tmp_is_pending_until_the_run_starts() {
    let mut scope = scope(&with_key("", "{{ tmp }}"), &[]);
    assert!(key_of(&scope).unwrap_err().pending);
    scope.phase = Phase::Running { tmp: "/t".into() };
    assert_eq!(key_of(&scope).unwrap(), "/t");
}

#[test]
fn a_name_is_checked_for_its_spelling_its_place_and_its_values() {
    for (step, message) in [
        ("'echo {{ git.brunch }}'", "unknown git fact `brunch`"),
        ("'echo {{ os.name }}'", "`os` has no part `name`"),
        ("'echo {{ captured }}'", "`captured` needs a name after it"),
        ("'echo {{ status }}'", "`status` exists only in cleanup"),
        (
            "'echo {{ vars.each }}'",
            "`item` exists only in a step with `for-each`, and `vars.each` uses it",
        ),
        (
            "{ run = 'echo {{ captured.c }}', capture = 'c' }",
            "`captured.c` is not captured before this point",
        ),
        (
            "{ run = 'true', when = \"os == 'Linux'\" }",
            "`os` is never 'Linux'",
        ),
        (
            "{ run = 'true', when = \"ci == 'true'\" }",
            "`ci` is never 'true'",
        ),
    ] {
        assert_eq!(
            mistake(&format!(
                "vars.each = '{{{{ item }}}}'\n[[gate]]\nname = 'g'\nsteps = [{step}]"
            )),
            message
        );
    }
}

#[test]
fn every_name_is_in_the_manual() {
    let manual = include_str!("../../../../docs/reference/config.md");
    for row in NAMES {
        let name = row.path.trim_end_matches(".*");
        assert!(
            ["`", "(", ".NAME"]
                .iter()
                .any(|end| manual.contains(&format!("`{name}{end}"))),
            "{name}"
        );
    }
}

/// The hash of `name` among a gate's inputs, in one of two worlds that differ in every value.
fn input_of(name: &str, is_changed: bool) -> String {
    let text = if is_changed { "2" } else { "" };
    let config = format!(
        "vars.v = '{text}'\nmatrix.axes.m = [1, 2]\nparams.p = {{ default = 1 }}
        [setup]\nsecrets = ['S']\nsteps = [{{ run = 'true', capture = 'c' }}]
        [[gate]]\nname = 'g'\nwhen = '{name} is defined'"
    );
    let variables = [("E", text), ("S", text), ("GATES_PARAM_P", text)];

    let mut scope = scope(&config, &variables).with_facts(|facts| {
        facts.date = text.into();
        facts.event = text.into();
        facts.ci = is_changed;
        facts.args = vec![text.into()];
        facts.git = GitFacts {
            sha: Some(text.into()),
            branch: text.into(),
            tag: text.into(),
        };

        let toolkit = ToolFacts {
            version: Some(text.into()),
            program: "nvcc".into(),
            ..Default::default()
        };
        facts.found_tools.tools.insert("cuda".to_owned(), toolkit);

        if is_changed {
            facts.gpus.gpus.push(Gpu {
                uuid: text.into(),
                architecture: Some(text.into()),
            });
        }
    });
    scope.values.captures = Arc::new([("c".to_owned(), text.to_owned().into())].into());

    let cell = &scope.config.cells[usize::from(is_changed)];
    let inputs = scope.in_cell(Some(cell)).inputs(GateId::Gate(0));
    inputs.key.0[&Input::Name(name.to_owned())].clone()
}

#[test]
fn every_name_that_counts_changes_the_inputs_with_its_value() {
    for row in NAMES {
        if matches!(row.in_key, InKey::Never) {
            continue;
        }

        let name = match row.path {
            "matrix.*" => "matrix.m",
            "params.*" => "params.p",
            "vars.*" => "vars.v",
            "env.*" => "env.E",
            "secrets.*" => "secrets.S",
            "captured.*" => "captured.c",
            plain => plain,
        };
        assert_ne!(input_of(name, false), input_of(name, true), "{name}");
    }
}

#[test]
fn inputs_ignore_layout_and_the_place_of_the_checkout() {
    fn inputs(config: &str, root: &str) -> Inputs {
        let mut env = gates_host::env::Env::default();
        env.set("CPATH", format!("{root}/include"));
        let facts = Facts {
            root: root.into(),
            ..testing::facts()
        };
        Scope::new(testing::config(config), facts, Params::new(), &env)
            .inputs(GateId::Gate(0))
            .key
    }

    let inline = inputs("gate = [{ name = 'g', steps = ['ls {{ root }}'] }]", "/a");
    assert_eq!(
        inline,
        inputs(
            "# A comment.\n[[gate]]\nsteps = [\"ls {{ root }}\"]\nname = 'g'",
            "/b"
        )
    );
    assert_ne!(
        inline,
        inputs("gate = [{ name = 'g', steps = ['ls'] }]", "/a")
    );
}

#[test]
fn a_snapshot_and_its_checkout_agree_on_a_variable_that_holds_the_root() {
    fn inputs(root: &str, checkout: &str, value: &str) -> Inputs {
        let scope = scope("gate = [{ name = 'g' }]", &[("DATA", value)]);
        let scope = scope.with_facts(|facts| {
            facts.root = root.into();
            facts.checkout = Some(checkout.into());
        });
        scope.inputs(GateId::Gate(0)).key
    }

    assert_eq!(inputs("/a", "/a", "/a/x"), inputs("/copy", "/a", "/a/x"));
    assert_ne!(inputs("/a", "/a", "/a-x"), inputs("/b", "/b", "/b-x"));
}

#[test]
fn a_recipe_has_only_what_can_change_the_build() {
    fn inputs(keys: &str, limit: &str) -> GateInputs {
        let config = format!("vars.limit = '{limit}'\ngate = [{{ name = 'g', {keys} }}]");
        scope(&config, &[]).inputs(GateId::Gate(0))
    }

    let plain = inputs("steps = ['make']", "1m");
    for keys in [
        "help = 'Build', steps = ['make']",
        "timeout = '{{ vars.limit }}', sources = ['a'], hermetic = true, steps = ['make']",
        "steps = [{ run = 'make', name = 'x', timeout = '{{ vars.limit }}' }]",
    ] {
        assert_eq!(inputs(keys, "2m").recipe, plain.recipe, "{keys}");
        assert_ne!(inputs(keys, "2m").key, plain.key, "{keys}");
    }

    let reads_var = "steps = ['make {{ vars.limit }}']";
    assert_ne!(inputs(reads_var, "1m").recipe, plain.recipe);
    assert_ne!(
        inputs(reads_var, "1m").recipe,
        inputs(reads_var, "2m").recipe
    );
}

#[test]
fn an_empty_value_is_followed_into_variables_and_folders() {
    let scope = scope(
        "env.OUT = 'work/{{ git.tag }}'\n[[gate]]\nname = 'g'\ndir = '{{ env.OUT }}'",
        &[],
    );
    let inside = scope.inside(&scope.config.gates[0]).unwrap().environment;
    let tag = EmptyValue("{{ git.tag }}".to_owned());
    assert_eq!(
        (
            inside.empty_in_variables.get("OUT"),
            inside.empty_in_dir.as_ref()
        ),
        (Some(&tag), Some(&tag))
    );
}
