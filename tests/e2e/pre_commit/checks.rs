//! What hooks find and fix, and how long a verdict is remembered.

use super::{local, stock, with_hooks};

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
