//! Which record stands for a gate, and what a pass is known to rest on.

use std::path::PathBuf;

use gates_host::{files, store};

use super::{COMPILE, FROM_CLEAN, NOTHING, built, project_of};
use crate::snapshots::push_new;
use crate::support::{Project, REMEMBERED, gate_of};

fn only_record(project: &Project) -> PathBuf {
    let folder = project.home.join("checkouts");
    let mut entries = files::list(&folder.join(store::key_of(&project.root))).unwrap();
    entries.retain(|entry| entry.file_name().to_string_lossy().starts_with("record-"));

    assert_eq!(entries.len(), 1);
    entries[0].path()
}

#[test]
fn a_record_that_is_empty_or_cut_short_never_passes_a_stale_build() {
    for tenths in [0, 1, 5, 9] {
        let project = built(&gate_of(&format!(
            "{COMPILE}, 'helper require good out/a.o'"
        )));
        let record = only_record(&project);
        let whole = std::fs::read(&record).unwrap();
        std::fs::write(&record, &whole[..whole.len() * tenths / 10]).unwrap();

        project.write_with_old_time("a.c", "bad");
        for _ in 0..2 {
            project.run("gate").exits(1).says("lacks `good`");
        }

        project.write("a.c", "good again").run("gate").passes();
    }
}

#[test]
fn debug_and_release_keep_a_record_each() {
    let compile = COMPILE.replace("out/", "out/{{ params.kind }}/");
    let project = built(&format!(
        "params.kind.default = 'debug'\n{}",
        gate_of(&compile)
    ));
    project.run("gate -p kind=release").passes();
    project.settle().take_marks();

    project.write("a.c", "other");
    for kind in ["debug", "release"] {
        project
            .run(&format!("gate -v -p kind={kind}"))
            .passes()
            .never_says(FROM_CLEAN);
        assert_eq!(project.take_marks(), [format!("remade out/{kind}/a.o")]);
    }
}

#[test]
fn help_and_a_timeout_are_no_part_of_a_recipe() {
    let project = built(&gate_of(COMPILE));

    project
        .config(&(gate_of(COMPILE) + "help = 'Compiles'\ntimeout = '1h'"))
        .run("gate")
        .passes();
    assert_eq!(project.marks(), NOTHING);
}

#[test]
fn a_renamed_gate_cleans_what_it_made_under_its_old_name() {
    let project = built(&gate_of(COMPILE));

    project
        .config(&gate_of(COMPILE).replace("'g'", "'build'"))
        .write_with_old_time("a.c", "other")
        .run("gate")
        .passes()
        .never_says("clean copy");
    assert_eq!(project.read("out/a.o"), "other");
}

#[test]
fn cells_that_share_a_folder_do_not_use_each_others_files() {
    let project = project_of(&format!(
        "matrix.axes.level = ['low', 'high']\nenv.FLAGS = '{{{{ matrix.level }}}}'\n{}",
        gate_of(&format!("{COMPILE}, 'helper require $FLAGS out/a.o'"))
    ));

    for flags in ["", "", "--cell level=low", "--cell level=high"] {
        project.run(&format!("gate {flags}")).passes();
    }
}

#[test]
fn a_file_that_is_only_tested_for_cleans_when_it_comes_or_goes() {
    let project = built(&gate_of(
        "'mkdir -p out; test -e out/app || touch out/app', \
         'test ! -e use-gpu || touch out/kernels'",
    ));

    project.write("use-gpu", "").run("gate").passes();
    assert!(project.has("out/kernels"));

    project
        .remove("use-gpu")
        .run("gate -v")
        .passes()
        .says(FROM_CLEAN);
    assert!(!project.has("out/kernels"));
}

#[test]
fn a_pass_that_tested_for_an_ignored_file_does_not_stand_for_a_push() {
    let project = project_of(&format!("[hooks]\n{}", gate_of("'test -e sdk.local'")));
    let commit = project.git("rev-parse HEAD");

    project.write("sdk.local", "").settle().run("gate").passes();
    push_new(&project, &commit)
        .exits(1)
        .says("the gates must run, since")
        .says("sdk.local");
}

#[test]
#[cfg(unix)]
fn a_new_tag_reaches_what_git_describe_went_into() {
    let steps = "'mkdir -p out; test -e out/version || git describe --tags > out/version'";
    let project = project_of(&(gate_of(steps) + "sources = ['a.c']\noutputs = ['out']"));
    project.git("tag v1");
    project.run("gate").passes();
    project.run("gate").passes().says("nothing has changed");

    project.git("tag -a -m two v2");
    project.run("gate").passes();
    assert_eq!(project.read("out/version"), "v2\n");
}

#[test]
fn a_prebuilt_ignored_program_is_an_input_and_needs_no_clean_copy() {
    let tool = format!("tools.local/maker{}", std::env::consts::EXE_SUFFIX);
    let project = project_of(&format!(
        "[hooks]\n{}sources = ['a.c']\noutputs = ['out']",
        gate_of(&format!(
            "'mkdir -p out; test -e out/app || {tool} > out/app'"
        ))
    ));
    let name = format!("{}/tools.local/maker", project.root.display());

    for version in ["1.0", "2.0"] {
        let program = project.fake_tool(&name, version);
        crate::support::finish(
            project
                .tool("helper")
                .args(["append", version])
                .arg(program),
        )
        .passes();

        project
            .settle()
            .run("gate")
            .passes()
            .never_says("clean copy");
        assert_eq!(project.read("out/app"), version);
    }

    push_new(&project, &project.git("rev-parse HEAD"))
        .exits(1)
        .never_says(REMEMBERED);
}
