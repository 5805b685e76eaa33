//! What a commit's snapshot holds: attributes, filters and submodules.

use super::{pushed_once, with_submodule};
use crate::support::gate_of;

#[test]
fn a_snapshot_follows_a_change_of_attributes() {
    let project = pushed_once(&gate_of("'test ! -e text || cat text'"));
    project
        .write("text", "line\n")
        .git("add .; commit -m text; push origin main");
    project
        .write(".gitattributes", "text eol=crlf\n")
        .git("add .gitattributes; commit -m crlf");

    project
        .try_git("push origin main")
        .passes()
        .says("line\r\n");
}

#[test]
fn a_snapshot_has_the_commits_submodules_without_the_network() {
    let (project, inner) = with_submodule(&gate_of("'cat sub/lib.txt'"));
    project.git("add .; commit -m first");
    project
        .write("sub/lib.txt", "two\n")
        .git("-C sub commit -am two; commit -am second");
    drop(inner);
    project.write("sub/lib.txt", "edited\n");

    for (revision, content) in [("HEAD~1", "one\n"), ("HEAD", "two\n")] {
        assert_eq!(
            project
                .run(&format!("gate --rev {revision} --format json"))
                .passes()
                .step_output(),
            content
        );
    }

    assert_eq!(project.read("sub/lib.txt"), "edited\n");

    project.git("submodule deinit -f sub");
    project
        .run("gate --rev HEAD --force")
        .passes()
        .says("two\n");
}

#[test]
fn a_submodule_that_is_in_use_is_fetched_if_it_lacks_the_commit() {
    let (project, inner) = with_submodule(&checkout_config(""));
    inner.write("lib.txt", "two\n").git("commit -am two");
    let commit = inner.git("rev-parse HEAD");
    project.git(&format!(
        "add .; update-index --cacheinfo 160000,{commit},sub; commit -m first"
    ));

    project.run("gate --rev HEAD").passes().says("two\n");
}

fn checkout_config(value: &str) -> String {
    format!("[checkout]\n{value}\n{}", gate_of("'cat sub/lib.txt'"))
}

#[test]
fn checkout_keys_fetch_or_leave_out_submodules() {
    let (project, _inner) = with_submodule(&checkout_config(""));
    project.git("add .; commit -m default");
    for value in ["true", "false"] {
        project
            .config(&checkout_config(&format!("submodules = {value}")))
            .git("commit -am next");
    }

    project.run("gate --rev HEAD").exits(1);
    project.git("clone . ../bare-of-submodules");
    project
        .run("-C ../bare-of-submodules gate --rev HEAD~2")
        .exits(1)
        .says("the submodule sub is left empty");

    project
        .run("-C ../bare-of-submodules gate --rev HEAD~1")
        .passes()
        .says("fetching the submodule sub");
}

/// The key's folder is linked, and Wine has no junctions.
#[cfg(unix)]
#[test]
fn a_snapshot_has_a_filters_key_and_a_submodule_that_is_kept_by_another_name() {
    use gates_host::files::slashed;

    use crate::support::Project;

    let project = Project::with_steps("'cat secret sub/lib.txt'");
    let inner = Project::empty();
    inner
        .write("lib.txt", "inner\n")
        .git("init; add .; commit -m one");
    project.git(&format!(
        "init; submodule add --name other '{}' sub",
        inner.root.display()
    ));

    project.write_executable(
        "../crypt",
        "#!/bin/sh\ntest -f \"$(git rev-parse --git-dir)/crypt/key\" && echo plain\n",
    );
    let filter = slashed(&project.outside.join("crypt"));
    project
        .write(".git/crypt/key", "")
        .write(".gitattributes", "secret filter=c\n")
        .write("secret", "plain\n");

    project.git(&format!(
        "config filter.c.clean 'helper upper'; config filter.c.smudge {filter}"
    ));
    project.git("config filter.c.required true; add .; commit -m one; submodule deinit -f sub");
    assert_eq!(
        project
            .run("gate --rev HEAD --format json")
            .passes()
            .step_output(),
        "plain\ninner\n"
    );
}
