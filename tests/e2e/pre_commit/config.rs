//! How `.pre-commit-config.yaml` is read, and which hooks get which files.

use super::{local, stock, with_hooks};
use crate::support::{Project, gate_of};

#[test]
fn keys_select_each_hooks_files() {
    let hooks = local(&[
        "entry: helper mark text, types: [text], exclude: '(?x)^( \\.config/ | .*\\.yaml )'",
        "entry: helper mark either, types_or: [c++, cuda], exclude_types: [header], args: [-x, 1]",
        "entry: helper mark ahead, files: '^(?!src/).*\\.py$'",
        "entry: helper mark none, files: nothing",
        "entry: helper mark always, files: nothing, always_run: true",
        "entry: helper mark bare, pass_filenames: false",
        "entry: helper mark manual, stages: [manual]",
        "entry: helper mark push, stages: [push]",
    ]);

    let project =
        with_hooks(&format!("exclude: ^vendor/\n{hooks}")).env("PRE_COMMIT_NO_CONCURRENCY", "1");
    for name in [
        "src/a b.cpp",
        "src/k.cu",
        "src/ü.h",
        "src/s.py",
        "t.py",
        "vendor/v.cpp",
    ] {
        project.write(name, "x\n");
    }

    project
        .write("blob", "\0\x01")
        .stage()
        .write("untracked.py", "")
        .run("gate")
        .passes()
        .says("no files");

    let expected = [
        "text src/a b.cpp src/k.cu src/s.py src/ü.h t.py",
        "either -x 1 src/a b.cpp src/k.cu",
        "ahead t.py",
        "always",
        "bare",
    ];
    assert_eq!(project.marks(), expected);
}

#[test]
fn anchors_merge_keys_skip_only_and_defaults() {
    let yaml = "\u{feff}default_stages: [commit]\r\n\
                ci: {autofix_prs: true}\r\n\
                repos:\r\n\
                - repo: local\r\n  hooks:\r\n  - &base {id: a, name: a, language: unsupported, \
                entry: helper mark, args: [a], \
                pass_filenames: no}\r\n  - <<: *base\r\n    id: b\r\n    alias: bee\r\n    args: \
                [b]\r\n  - {<<: *base, id: c, args: [c], stages: [manual]}\r\n  - {<<: *base, \
                id: d, entry: helper env PRE_COMMIT, args: [], verbose: true}\r\n";

    let project = with_hooks(yaml).env("SKIP", "x, bee");
    project
        .stage()
        .run("gate")
        .passes()
        .says("skipped")
        .says("PRE_COMMIT=1");

    project
        .config(&gate_of(
            "{ pre-commit = { only = ['c'] } }, { pre-commit = { skip = 'a' } }",
        ))
        .run("gate")
        .passes();
    assert_eq!(project.marks(), ["a", "c"]);

    project
        .config(&gate_of("{ pre-commit = { only = 'bea' } }"))
        .run("gate")
        .exits(1)
        .says("no hook `bea`");
}

#[test]
fn mistakes_in_the_config_name_their_place() {
    for (keys, message) in [
        ("entry: x, types: [pyton]", "did you mean `python`?"),
        ("entry: x, files: '('", "not a valid regex"),
        ("entry: x, stages: [psuh]", "unknown stage"),
        ("entry: [x", "line 4"),
    ] {
        with_hooks(&local(&[keys]))
            .stage()
            .run("gate")
            .exits(1)
            .says(".pre-commit-config.yaml")
            .says(message)
            .says("line 4");
    }

    with_hooks(&local(&["args: []"]))
        .stage()
        .run("gate")
        .exits(1)
        .says("needs an `entry`");

    Project::with_steps("{ pre-commit = true }")
        .run("gate")
        .exits(1)
        .says("cannot read .pre-commit-config.yaml");
}

#[test]
fn another_language_is_an_error_without_a_peer() {
    let project = with_hooks(&local(&["entry: eslint, language: node"]))
        .env("PATH", crate::support::helper().parent().unwrap());
    project
        .stage()
        .run("gate")
        .exits(1)
        .says("this needs prek, which could not be installed: python");
}

#[test]
fn long_file_lists_are_split_and_a_serial_hook_gets_a_short_one_whole() {
    let project = with_hooks(&local(&[
        "entry: helper mark, files: ^many/",
        "entry: helper mark serial, files: '^many/1.-', require_serial: true",
    ]));
    for n in 0..700 {
        project.write(&format!("many/{n}-{}", "x".repeat(190)), "");
    }

    project.stage().run("gate").passes();
    let (serial, batches): (Vec<String>, Vec<String>) = project
        .marks()
        .into_iter()
        .partition(|mark| mark.starts_with("serial"));
    assert_eq!(
        (
            serial.len(),
            batches.len() > 1,
            batches.join(" ").split(' ').count()
        ),
        (1, true, 700)
    );
}

#[test]
fn since_narrows_the_files_and_an_unknown_base_means_all() {
    let project = with_hooks(&local(&[
        "entry: helper mark, files: txt$, require_serial: true",
    ]));
    let base = project
        .write("old.txt", "")
        .write("edited.txt", "")
        .write("gone.txt", "")
        .commit();

    std::fs::remove_file(project.path("gone.txt")).unwrap();
    project.write("committed.txt", "").commit();
    project
        .write("staged.txt", "")
        .stage()
        .write("edited.txt", "now");

    project.run(&format!("gate --since {base}")).passes();
    project
        .run("gate --since origin/nowhere")
        .passes()
        .says("so all files are checked");
    assert_eq!(
        project.marks(),
        [
            "committed.txt edited.txt staged.txt",
            "committed.txt edited.txt old.txt staged.txt"
        ]
    );
}

#[test]
fn a_project_in_a_subfolder_uses_its_own_config_or_the_top_one() {
    let project = Project::empty();
    let hooks = local(&["entry: helper mark, files: txt$"]);
    project
        .write(
            "cpp/.config/gates.toml",
            "version = 1\n[[gate]]\nname = 'g'\nsteps = [{ pre-commit = true }]",
        )
        .write("top.txt", "")
        .write("cpp/in.txt", "");

    project
        .write(".pre-commit-config.yaml", &hooks)
        .stage()
        .run("-C cpp gate")
        .passes();

    project
        .write("cpp/.pre-commit-config.yaml", &hooks)
        .run("-C cpp gate")
        .passes();
    assert_eq!(project.marks(), ["cpp/in.txt top.txt", "in.txt"]);
}

#[test]
fn doctor_and_setup_name_hooks_that_could_not_run() {
    with_hooks(&stock(""))
        .config(&gate_of(""))
        .run("doctor")
        .passes()
        .says("no gate runs its hooks");

    with_hooks("repos: [")
        .run("doctor")
        .exits(3)
        .says(".pre-commit-config.yaml: ");

    with_hooks(&local(&["entry: x, language: node"]))
        .env("PATH", "")
        .run("setup")
        .exits(3)
        .says("put prek or pre-commit on PATH");
}

#[test]
fn what_python_reads_is_read_the_same_way() {
    let project = with_hooks(&local(&[
        "entry: 'helper mark #x \"\\$y\"', args: [--output, -], pass_filenames: false",
    ]));
    project.stage().run("gate").passes();
    assert_eq!(project.marks(), ["#x \\$y --output -"]);

    let project = with_hooks(&stock("{id: check-yaml}, {id: check-toml}"));
    project
        .write("a.yaml", "a: [-f, -]\nb: \"x\"# note\n")
        .write("a.toml", "a = [{ mask = 0x }]\n")
        .stage();
    assert_eq!(
        project
            .run("gate --format json")
            .exits(1)
            .fields("finding", "file"),
        ["a.toml"]
    );
}
