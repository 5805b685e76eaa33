//! The declarations, held against the JSON schema.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Effect, Keys};
use crate::eval::testing;

/// Has every table that declares its keys, and every action.
const SAMPLE: &str = r#"
tools.cmake = "*"
cache.remote.bucket = "b"
cache.dist.scheduler = "s"

[[gate]]
name = "g"
container.image = "i"
steps = [
  "true",
  { script = "true", shell = "sh" },
  { pre-commit = true },
  { copy = { from = "a", to = "b" } },
  { archive = { from = "a", to = "b.zip" } },
  { bundle = { dir = "a" } },
  { audit = { from = "a" } },
  { index = { from = "a", into = "b" } },
  { upload = { from = "a", to = "s3://b/" } },
  { extract = { image = "i", from = "a", into = "b" } },
]
"#;

/// For each table, by its name in the schema, the effect of each key.
type Declared = BTreeMap<String, BTreeMap<&'static str, Effect>>;

fn schema() -> Value {
    let mut schema: Value = serde_json::from_str(&crate::schema()).unwrap();
    schema["definitions"]["Config"] = schema.clone();
    schema["definitions"].take()
}

/// The definition that a property refers to, directly or as an item or an alternative.
fn referenced(property: &Value) -> Option<&str> {
    match property {
        Value::String(text) => text.strip_prefix("#/definitions/"),
        Value::Array(items) => items.iter().find_map(referenced),
        Value::Object(fields) => fields.values().find_map(referenced),
        _ => None,
    }
}

fn collect(table: &str, keys: &Keys, schema: &Value, declared: &mut Declared) {
    for key in keys.iter() {
        let effects = declared.entry(table.to_owned()).or_default();
        effects.insert(key.name, key.effect);

        for inner in key.inner() {
            let name = referenced(&schema[table]["properties"][key.name]).expect(key.name);
            collect(name, inner, schema, declared);

            let changes_build = inner.iter().any(|key| key.effect == Effect::ChangesBuild);
            assert_eq!(changes_build, key.effect == Effect::ChangesBuild, "{name}");
        }
    }
}

fn declared() -> Declared {
    let schema = schema();
    let config = testing::config(SAMPLE);
    let gate = &config.gates[0];

    let mut declared = Declared::new();
    collect("Config", &config.keys(), &schema, &mut declared);
    collect("Gate", &gate.keys(), &schema, &mut declared);
    for step in &gate.steps {
        collect("StepTable", &step.keys(), &schema, &mut declared);
    }

    declared
}

fn names_with(effect: Effect, keys: &BTreeMap<&str, Effect>) -> String {
    let names = keys.keys().copied().filter(|name| keys[name] == effect);
    Vec::from_iter(names).join(" ")
}

#[test]
fn every_key_in_the_schema_is_declared() {
    let without_templates = [
        "Checkout",
        "Credentials",
        "Gitlab",
        "Hooks",
        "Host",
        "Matrix",
        "Param",
        "Workflow",
    ];
    let declared = declared();

    for (table, definition) in schema().as_object().unwrap() {
        let Some(properties) = definition["properties"].as_object() else {
            continue;
        };
        if without_templates.contains(&table.as_str()) {
            continue;
        }

        let in_schema = BTreeSet::from_iter(properties.keys().map(String::as_str));
        let in_code = BTreeSet::from_iter(declared.get(table).expect(table).keys().copied());
        assert_eq!(in_code, in_schema, "{table}");
    }
}

/// A key that is wrongly on this list lets a stale file pass, so each must be added on purpose.
#[test]
fn only_these_keys_leave_the_build_as_it_is() {
    let expected = BTreeMap::from([
        ("Cache", "dist max-size remote results-size"),
        (
            "Ci",
            "cache cache-size enterprise-server gitlab pull-requests-write-cache runs-on \
             skip-os workflow xtask",
        ),
        ("Config", "ci hooks hosts jobs min-version shipped-secrets"),
        ("Dist", "jobs scheduler token"),
        (
            "Gate",
            "artifacts default environment help hermetic host keep name outputs permissions runs-on \
             sources timeout when",
        ),
        (
            "Remote",
            "addressing bucket credentials endpoint prefix region write",
        ),
        ("StepTable", "allow-no-tests hint name tests timeout"),
    ]);

    for (table, keys) in &declared() {
        let expected = expected.get(table.as_str()).unwrap_or(&"");
        assert_eq!(names_with(Effect::LeavesBuild, keys), *expected, "{table}");
    }
}

/// A gate's own keys are all hashed. A new one at the top level needs a line in `Scope::inputs`.
#[test]
fn the_top_level_keys_that_change_the_build_are_known_to_the_cache_key() {
    assert_eq!(
        names_with(Effect::ChangesBuild, &declared()["Config"]),
        "cache checkout cleanup env gate include matrix params setup task tools vars version"
    );
}
