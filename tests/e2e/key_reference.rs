//! docs/reference/keys.md, which is made from the config's schema. `UPDATE_DOCS=1` writes it anew.

use serde_json::Value;

use crate::support::repository;

const START: &str = "# Every key

Each table of `.config/gates.toml`, with all its keys. Most values may be [templates](config.md#templates). This page is made from the
schema that `xtask schema` prints.
";

/// Each table's name in the schema, its heading, and the page that explains it.
const TABLES: [(&str, &str, &str); 25] = [
    ("", "The top level", "config.md"),
    (
        "Gate",
        "`[[gate]]`, and in part `[[task]]`, `[setup]` and `[cleanup]`",
        "config.md#gates-and-steps",
    ),
    ("Container", "A gate's `container`", "config.md#containers"),
    ("StepTable", "A step", "config.md#gates-and-steps"),
    ("Archive", "`archive`", "packages.md#archive"),
    ("Audit", "`audit`", "packages.md#audit"),
    ("Bundle", "`bundle`", "packages.md#bundle"),
    ("Copy", "`copy`", "packages.md#other-actions"),
    ("Extract", "`extract`", "../actions.md"),
    ("Index", "`index`", "packages.md#other-actions"),
    ("PreCommit", "`pre-commit`", "pre-commit.md"),
    ("Upload", "`upload`", "packages.md#other-actions"),
    ("Host", "`[hosts.NAME]`", "hosts.md"),
    ("Param", "`[params.NAME]`", "config.md"),
    ("Tool", "`[tools.NAME]`", "tools.md#tools"),
    ("Cache", "`[cache]`", "caches.md#the-compiler-cache"),
    ("Dist", "`[cache.dist]`", "hosts.md#sccache-dist"),
    ("Remote", "`[cache.remote]`", "caches.md#the-remote-store"),
    ("Credentials", "`credentials`", "caches.md#the-remote-store"),
    ("Matrix", "`[matrix]`", "config.md#matrix"),
    ("Hooks", "`[hooks]`", "hooks.md"),
    ("Checkout", "`[checkout]`", "hooks.md#snapshots"),
    ("Ci", "`[ci]`", "ci.md"),
    ("Workflow", "`[ci.workflow.NAME]`", "ci.md"),
    ("Gitlab", "`[ci.gitlab]`", "ci.md#gitlab"),
];

fn row(table: &Value, key: &str, about: &Value) -> String {
    let Some(help) = about["description"].as_str() else {
        panic!("`{key}` has no comment");
    };

    let is_required = table["required"]
        .as_array()
        .is_some_and(|keys| keys.contains(&key.into()));
    let prefix = if is_required { "Required. " } else { "" };
    format!("| `{key}` | {prefix}{} |\n", help.replace('\n', " "))
}

fn page(schema: &Value) -> String {
    let mut page = START.to_owned();
    for (name, heading, explained_in) in TABLES {
        let table = if name.is_empty() {
            schema
        } else {
            &schema["definitions"][name]
        };

        page += &format!("\n## {heading}\n\n| Key | Means ([more]({explained_in})) |\n|---|---|\n");
        for (key, about) in table["properties"].as_object().unwrap() {
            page += &row(table, key, about);
        }
    }

    page
}

#[test]
fn the_reference_has_every_key() {
    let schema: Value = serde_json::from_str(&gates_config::schema()).unwrap();
    for (name, definition) in schema["definitions"].as_object().unwrap() {
        assert!(
            definition["properties"].is_null() || TABLES.iter().any(|table| table.0 == name),
            "{name} has no heading"
        );
    }

    let path = repository().join("docs/reference/keys.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, page(&schema)).unwrap();
    }

    let found = std::fs::read_to_string(&path)
        .unwrap()
        .replace("\r\n", "\n");
    assert!(
        found == page(&schema),
        "docs/reference/keys.md is out of date; run this test with UPDATE_DOCS=1"
    );
}
