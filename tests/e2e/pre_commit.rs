//! The `pre-commit` action.

use crate::support::Project;

pub fn with_hooks(yaml: &str) -> Project {
    let project = Project::with_steps("{ pre-commit = true }");
    project.write(".pre-commit-config.yaml", yaml);
    project
}

pub fn stock(hooks: &str) -> String {
    format!(
        "repos:\n\
         - repo: https://github.com/pre-commit/pre-commit-hooks\n  rev: v6.0.0\n  hooks: \
         [{hooks}]\n"
    )
}

/// Local hooks, each given as the keys after its id.
pub fn local(hooks: &[&str]) -> String {
    let mut config = "repos:\n- repo: local\n  hooks:\n".to_owned();
    for (index, keys) in hooks.iter().enumerate() {
        let language = if keys.contains("language:") {
            ""
        } else {
            "language: system, "
        };
        config += &format!("  - {{id: h{index}, name: h{index}, {language}{keys}}}\n");
    }

    config
}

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
        .config(&crate::support::gate_of(
            "{ pre-commit = { only = ['c'] } }, { pre-commit = { skip = 'a' } }",
        ))
        .run("gate")
        .passes();
    assert_eq!(project.marks(), ["a", "c"]);

    project
        .config(&crate::support::gate_of(
            "{ pre-commit = { only = 'bea' } }",
        ))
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
fn a_hook_that_changes_a_file_fails_even_with_exit_0_and_only_its_change_is_shown() {
    let project = with_hooks(&local(&[
        "entry: helper append added clean.txt edited.txt, pass_filenames: false",
        "entry: helper say fine",
    ]));
    project
        .write("clean.txt", "one\n")
        .write("edited.txt", "old\n")
        .commit();

    let outcome = project
        .write("edited.txt", "mine\n")
        .run("gate --format json")
        .exits(1);
    assert_eq!(
        outcome.fields("finding", "file"),
        ["clean.txt", "edited.txt"]
    );
    assert_eq!(outcome.events("finding")[0]["line"], 2);

    let output = outcome.step_output();
    assert!(
        output.contains(" one\n+added\n")
            && output.contains(" mine\n+added\n")
            && !output.contains("fine"),
        "{output}"
    );
}

#[test]
fn fixers_act_in_order_on_one_read() {
    let hooks = "{id: fix-byte-order-marker}, {id: trailing-whitespace, \
                 args: [--markdown-linebreak-ext=md]}, {id: end-of-file-fixer}, \
                 {id: mixed-line-ending}, {id: check-json}";
    let project = with_hooks(&stock(hooks));
    project
        .write("a.txt", "\u{feff}one\ntwo \r\n\t\n \n")
        .write("b.md", "hard   \nbreak")
        .write("c.json", "{\n\"k\": 1,\n\"k\": 2}\n")
        .write("d.proto", "\0binary \n\n");

    let outcome = project
        .stage()
        .run("gate")
        .exits(1)
        .says("a.txt:2: trailing whitespace")
        .says("c.json:3: not valid JSON: the key `k` is there twice");

    outcome.says("-break\n\\ No newline at end of file\n+break\n");
    assert_eq!(
        [
            project.read("a.txt"),
            project.read("b.md"),
            project.read("d.proto")
        ],
        ["one\ntwo\n", "hard  \nbreak\n", "\0binary \n\n"]
    );

    project.write("c.json", "[NaN]\n").run("gate").passes();
}

#[test]
fn fail_fast_keeps_later_fixers_from_writing() {
    let project = with_hooks(&format!(
        "fail_fast: true\n{}",
        stock("{id: trailing-whitespace}, {id: end-of-file-fixer}")
    ));

    project
        .write("a.txt", "a \n")
        .write("b.txt", "b")
        .stage()
        .run("gate")
        .exits(1)
        .never_says("end-of-file-fixer");
    assert_eq!(project.read("a.txt") + &project.read("b.txt"), "a\nb");
}

#[cfg(unix)]
#[test]
fn a_fix_keeps_the_mode_and_modes_and_links_are_checked() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let hooks = "{id: trailing-whitespace}, {id: check-executables-have-shebangs}, \
                 {id: check-shebang-scripts-are-executable}, {id: check-symlinks}, \
                 {id: destroyed-symlinks}, {id: check-case-conflict}";
    let project = with_hooks(&stock(hooks));
    std::fs::set_permissions(
        project.write("tool", "echo \n").path("tool"),
        std::fs::Permissions::from_mode(0o750),
    )
    .unwrap();

    symlink("nowhere", project.path("broken")).unwrap();
    symlink("tool", project.path("was-link")).unwrap();
    project
        .write("script.sh", "#!/bin/sh\n")
        .write("Dir/a", "")
        .write("dir/b", "")
        .commit();

    std::fs::remove_file(project.path("was-link")).unwrap();
    let outcome = project
        .write("was-link", "tool\n")
        .stage()
        .run("gate --format json")
        .exits(1);

    assert_eq!(
        outcome.fields("finding", "file"),
        [
            "tool",
            "tool",
            "script.sh",
            "broken",
            "was-link",
            "Dir",
            "dir"
        ]
    );
    assert_eq!(
        project
            .path("tool")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o750
    );
}

#[test]
fn checks_that_ask_git() {
    let project = with_hooks(&stock(
        "{id: check-added-large-files, args: [--maxkb=1]}, {id: check-merge-conflict}, \
         {id: no-commit-to-branch, args: [-p, 'rel.*']}, {id: detect-private-key}",
    ));
    project
        .write(".gitattributes", "*.bin filter=lfs\n")
        .write("old.dat", "o".repeat(2000))
        .write("m.txt", "a\n=======\n")
        .commit();

    project
        .write("new.dat", "n".repeat(2000))
        .write("model.bin", "m".repeat(2000))
        .write("key", concat!("\n-----BEGIN RSA ", "PRIVATE KEY-----\n"))
        .stage();

    let outcome = project
        .run("gate --format json")
        .exits(1)
        .says("the branch main takes no direct commits");
    assert_eq!(outcome.fields("finding", "file"), ["new.dat", "key"]);

    project
        .write(".git/MERGE_MSG", "")
        .write(".git/MERGE_HEAD", "")
        .run("gate")
        .says("m.txt:2: merge conflict marker");
}

#[test]
fn line_endings_are_judged_as_git_would_store_them() {
    let project = with_hooks(&stock(
        "{id: mixed-line-ending, args: [--fix=lf]}, {id: end-of-file-fixer}",
    ));
    project
        .write(".gitattributes", "*.txt text eol=crlf\n*.raw -text\n")
        .write("a.txt", "a\r\nb")
        .write("b.raw", "a\r\n");

    assert_eq!(
        project
            .stage()
            .run("gate --format json")
            .exits(1)
            .fields("finding", "file"),
        ["b.raw", "a.txt"]
    );
    assert_eq!(
        [project.read("a.txt"), project.read("b.raw")],
        ["a\r\nb\r\n", "a\n"]
    );
}

#[test]
fn pygrep_fail_and_meta() {
    let hooks = local(&[
        "language: pygrep, entry: 'todo$', args: [-i], files: txt",
        "language: pygrep, entry: Copyright, args: [--negate], files: txt",
        "language: pygrep, entry: 'b.*TODO', args: [--multiline], files: txt",
        "language: fail, entry: no patches please, files: rej$",
        "entry: helper, files: nothing, exclude: neither",
    ]);

    let project = with_hooks(&format!(
        "{hooks}- repo: meta\n  hooks: [{{id: check-hooks-apply}}, \
         {{id: check-useless-excludes}}]\n\
         - repo: builtin\n  hooks: [{{id: check-toml}}]\n"
    ));

    let outcome = project
        .write("a.txt", "a\nb\nc TODO\n")
        .write("x.rej", "")
        .stage()
        .run("gate")
        .exits(1);

    let outcome = outcome
        .says("a.txt:3: c TODO")
        .says("a.txt: the required pattern is missing")
        .says("a.txt:2: b\n")
        .says("no patches please\n\nx.rej");

    outcome
        .says("h4 applies to no file")
        .says("the `exclude` of h4 matches no file")
        .says("failed: h0, h1, h2, h3, check-hooks-apply, check-useless-excludes\n");
}

#[test]
fn a_remembered_verdict_ends_with_any_change() {
    let project = with_hooks(&stock("{id: trailing-whitespace}"));
    project
        .write("a.md", "fine\n")
        .stage()
        .settle()
        .run("gate")
        .passes();

    project.write_with_same_time("a.md", "fin \n");

    project.settle().run("gate").exits(1);
    project.settle().run("gate").passes();
    project
        .write(
            ".pre-commit-config.yaml",
            stock("{id: trailing-whitespace, args: [--chars, n]}"),
        )
        .run("gate")
        .exits(1)
        .says("a.md:1");
}

#[test]
fn a_file_larger_than_memory_allows_is_checked_and_fixed_in_pieces() {
    let project = with_hooks(&stock(
        "{id: trailing-whitespace}, {id: end-of-file-fixer}, {id: mixed-line-ending}, \
         {id: detect-private-key}",
    ));
    let lines = "0123456789012345678901234567890\n".repeat(140_000);
    let long = "x ".repeat(2_200_000);
    project
        .write(
            "big.txt",
            format!("{lines}bad \r\n{long}\nBEGIN {} KEY\n\n", "PRIVATE"),
        )
        .stage();

    project
        .run("gate")
        .exits(1)
        .says("big.txt:140001: trailing whitespace")
        .says("big.txt:140003: private key");
    assert!(
        project.read("big.txt")
            == format!("{lines}bad\n{}\nBEGIN {} KEY\n", long.trim_end(), "PRIVATE")
    );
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

/// A config with one hook from the repository `source`.
fn hook_from(source: &Project, rev: &str, id: &str) -> String {
    format!(
        "repos:\n- repo: '{}'\n  rev: '{rev}'\n  hooks: [{{id: {id}, args: [second]}}]\n",
        source.root.display()
    )
}

#[test]
fn a_script_hook_comes_from_its_repository_at_its_revision() {
    let source = Project::empty();
    source.write(
        ".pre-commit-hooks.yaml",
        "- {id: note, name: Note, entry: note.sh first, language: script, files: txt$}\n",
    );
    source
        .write("note.sh", "#!/bin/sh\nhelper mark \"$@\"\n")
        .git("init; add .; update-index --chmod=+x note.sh; commit -m one");
    let rev = source.git("rev-parse --short HEAD");
    source
        .write("note.sh", "#!/bin/sh\nexit 1\n")
        .git("commit -am two");

    let project = with_hooks(&hook_from(&source, &rev, "note"));
    project
        .write("a.txt", "")
        .stage()
        .run("gate")
        .passes()
        .says("fetching");

    project.run("gate").passes().never_says("fetching");
    assert_eq!(project.marks(), ["first second a.txt"; 2]);

    project
        .write(".pre-commit-config.yaml", hook_from(&source, &rev, "not"))
        .run("gate")
        .exits(1)
        .says("did you mean `note`?");
}

#[test]
fn doctor_and_setup_name_hooks_that_could_not_run() {
    with_hooks(&stock(""))
        .config(&crate::support::gate_of(""))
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
fn an_argument_that_the_native_hook_does_not_know_runs_the_original() {
    let project = with_hooks(&stock("{id: check-yaml, args: [--future]}"));
    project.write(
        "../original/.pre-commit-hooks.yaml",
        "- {id: check-yaml, name: x, entry: helper mark original, language: system, types: [yaml]}",
    );
    project.git(
        "-C ../original init; -C ../original add .; -C ../original commit -m x; \
         -C ../original tag v6.0.0",
    );

    let original = project.outside.join("original");
    project.git(&format!(
        "config --global url.{}.insteadOf https://github.com/pre-commit/pre-commit-hooks",
        gates_host::files::slashed(&original)
    ));

    project.run("gate").passes();
    assert_eq!(
        project.marks(),
        ["original --future .pre-commit-config.yaml"]
    );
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

#[test]
fn a_fix_reaches_every_name_of_a_file() {
    let project = with_hooks(&stock("{id: trailing-whitespace}"));
    std::fs::hard_link(
        project.write("a.txt", "a  \n").path("a.txt"),
        project.path("../twin"),
    )
    .unwrap();

    project.stage().run("gate").exits(1);
    assert_eq!(project.read("../twin"), "a\n");
}

#[cfg(unix)]
#[test]
fn a_link_that_is_checked_out_as_a_file_is_not_fixed() {
    let project = with_hooks(&stock("{id: end-of-file-fixer, files: link}"));
    std::os::unix::fs::symlink("target", project.path("link")).unwrap();
    project.git("init; add .; config core.symlinks false");
    project.remove("link").git("checkout link");

    project.run("gate").passes();
    assert_eq!(project.read("link"), "target");
}

#[test]
fn a_revision_that_the_repository_lacks_is_named() {
    let project = with_hooks("repos: [{repo: ../source, rev: v9, hooks: [{id: a}]}]");
    project.git("init ../source; -C ../source commit --allow-empty -m one");
    project
        .stage()
        .run("gate")
        .exits(1)
        .says("source has no tag, branch or commit `v9`");
}

#[cfg(unix)]
#[test]
fn a_style_file_counts_for_clang_format_in_a_folder_whose_name_is_not_unicode() {
    let project = with_hooks(&local(&["entry: ./clang-format, files: cpp$"]));
    let stand_in = "#!/bin/sh\n[ $1 = --version ] || grep -q loose ${1%/*}/.clang-format\n";
    project.write_executable("clang-format", stand_in);

    let folder = project
        .root
        .join(gates_host::files::path_from_bytes(b"caf\xe9"));
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(folder.join("a.cpp"), "").unwrap();
    std::fs::write(folder.join(".clang-format"), "loose").unwrap();
    project.stage().settle().run("lint").passes();

    std::fs::write(folder.join(".clang-format"), "strict").unwrap();
    project.run("lint").exits(1);
}
