//! Hooks that are fetched from a repository.

use super::{stock, with_hooks};
use crate::support::Project;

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
fn a_revision_that_the_repository_lacks_is_named() {
    let project = with_hooks("repos: [{repo: ../source, rev: v9, hooks: [{id: a}]}]");
    project.git("init ../source; -C ../source commit --allow-empty -m one");
    project
        .stage()
        .run("gate")
        .exits(1)
        .says("source has no tag, branch or commit `v9`");
}
