//! Cases that need links, modes or observed reads.

use std::os::unix::fs::symlink;

use super::{RESTORED, project_of, stored_build};
use crate::snapshots::push_new;
use crate::support::{Outcome, Project, REMEMBERED, finish, gate_of};

fn with_script(keys: &str, script: &str) -> Project {
    let project = project_of(&format!(
        "[hooks]\n[[gate]]\nname = 'g'\n{keys}\nsteps = ['sh check.sh']"
    ));
    project.write("check.sh", script);
    project
}

#[test]
fn a_file_that_a_script_opens_and_a_folder_that_it_lists_count() {
    let project = with_script("sources = ['check.sh']", "! grep -q bad data/*");
    project.write("docs/old.txt", "");
    project.write("data/one", "good").run("gate").passes();
    project
        .write("docs/new.txt", "")
        .run("gate")
        .passes()
        .says("nothing has changed");

    project.write("data/one", "bad").run("gate").exits(1);
    project.write("data/one", "good").run("gate").passes();
    project.write("data/two", "bad").run("gate").exits(1);
}

#[test]
fn a_file_behind_a_link_to_the_outside_counts_for_a_push() {
    let project = with_script("", "grep -q good linked");
    symlink(
        project.write("../shared", "good").outside.join("shared"),
        project.path("linked"),
    )
    .unwrap();
    let commit = project.commit();

    project.run("gate").passes();
    push_new(&project, &commit).passes().says(REMEMBERED);
    push_new(project.write("../shared", "bad"), &commit).exits(1);
}

#[test]
fn a_glob_goes_through_a_linked_folder_and_not_in_a_circle() {
    let project = project_of("[[gate]]\nname = 'g'\nsources = ['src/**/*.c']");
    project.write("src/main.c", "").write("shared/util.c", "");
    symlink("../shared", project.path("src/common")).unwrap();
    symlink("../src", project.path("shared/back")).unwrap();

    project.run("gate").passes();
    project
        .write("shared/util.c", "new")
        .run("plan")
        .passes()
        .says("src/common/util.c changed");
}

#[test]
fn an_output_that_is_a_link_brings_what_it_leads_to() {
    let steps = "'mkdir -p out; cp a.c out/app.1.0', 'ln -sf app.1.0 out/app.1', \
                 'ln -sf app.1 out/app'";
    let project = stored_build(&format!("steps = [{steps}]"));
    project.run("gate").passes();
    project.remove("out").run("gate").passes().says(RESTORED);
    assert_eq!(project.read("out/app"), "good ");
}

#[test]
fn outputs_in_a_folder_on_another_disk_are_stored_and_restored() {
    let project = project_of(
        "[[gate]]\nname = 'g'\nsources = ['a.c']\noutputs = ['out']\nsteps = ['cp a.c out/a']",
    );
    std::fs::create_dir(project.outside.join("fast")).unwrap();
    symlink(project.outside.join("fast"), project.path("out")).unwrap();

    project.run("gate").passes();
    project.write("a.c", "two").run("gate").passes();
    project
        .write("a.c", "good ")
        .run("gate")
        .passes()
        .says(RESTORED)
        .never_says("warning");
    assert_eq!(project.read("../fast/a"), "good ");
}

#[test]
fn a_commits_config_is_found_behind_links() {
    for (link, target, file) in [
        (".config", "conf", "conf/gates.toml"),
        (".config/gates.toml", "../own.toml", "own.toml"),
    ] {
        let project = Project::empty();
        project.write(file, format!("version = 1\n{}", gate_of("'false'")));
        gates_host::files::create_parent(&project.path(link)).unwrap();
        symlink(target, project.path(link)).unwrap();

        push_new(&project, &project.commit()).exits(1);
        project.write("untracked", "").run("gate --staged").exits(1);
    }
}

#[test]
fn a_pass_without_the_commits_submodules_is_not_remembered() {
    let project = with_script("", "true");
    project.stage().git(&format!(
        "update-index --add --cacheinfo 160000,{},sub; commit -m one",
        "1".repeat(40)
    ));
    std::fs::create_dir(project.path("sub")).unwrap();

    for command in ["gate", "gate --rev HEAD", "gate --rev HEAD"] {
        project.run(command).passes().never_says(REMEMBERED);
    }
}

/// Checks a revision as a user for whom permissions count, unlike root.
fn check_as_nobody(project: &Project, revision: &str) -> Outcome {
    let mut command = project.tool("setpriv");
    command
        .args(["--reuid=65534", "--regid=65534", "--clear-groups"])
        .args(["../xtask", "gate", "--rev", revision])
        .env("HOME", project.outside.join("user"));
    finish(&mut command)
}

#[test]
#[ignore = "needs root, to become another user"]
fn a_snapshot_is_emptied_though_a_step_left_a_read_only_folder() {
    let project = project_of(&gate_of("'chmod a-w include', 'cat include/a.h'"));
    project
        .write("include/a.h", "one")
        .write("include/b.h", "")
        .commit();
    project.write("include/a.h", "two").commit();
    project.remove("include/a.h").commit();
    let prepare = "cp \"$0\" ../xtask && chown -R 65534:65534 ..";
    finish(
        project
            .tool("sh")
            .args(["-c", prepare])
            .arg(crate::support::xtask()),
    )
    .passes();

    check_as_nobody(&project, "HEAD~2").passes().says("one");
    check_as_nobody(&project, "HEAD~1").passes().says("two");
    check_as_nobody(&project, "HEAD").exits(1);
}

#[test]
fn a_file_read_above_the_root_joins_the_key() {
    let project = project_of("");
    project.write(
        "sub/.config/gates.toml",
        "version = 1\n\
         [[gate]]\n\
         name = 'g'\n\
         sources = ['b.c']\n\
         steps = ['helper require good ../a.c']",
    );

    project.write("sub/b.c", "").commit();

    run_in_sub(&project).passes().says("g also reads ../a.c");
    run_in_sub(&project).passes().says("nothing has changed");

    project.write("a.c", "bad");
    run_in_sub(&project).exits(1);
}

fn run_in_sub(project: &Project) -> Outcome {
    finish(project.command("gate").current_dir(project.path("sub")))
}

#[test]
fn a_file_counts_in_a_folder_whose_name_is_not_utf8() {
    use std::os::unix::ffi::OsStrExt;

    let project = with_script("sources = ['check.sh']", "grep -q good data/*/x");
    let folder = project
        .path("data")
        .join(std::ffi::OsStr::from_bytes(b"caf\xe9"));
    std::fs::create_dir_all(&folder).unwrap();

    std::fs::write(folder.join("x"), "good").unwrap();
    project.commit();
    project.run("gate").passes();
    project.run("gate").passes().says("nothing has changed");
    std::fs::write(folder.join("x"), "bad").unwrap();
    project.run("gate").exits(1);
}
