//! The built-ins that change files, and the `copy` action.

use crate::support::{Project, gate_of};

#[test]
fn cp_mv_and_rm() {
    let command = "cp a b; cp a b d/; cp -r d e; cp -r d e; cp -r d/. f; mv b renamed; \
                   mv renamed a f; rm -f missing *.none; rm -r d; cat f/renamed e/d/b";
    let project = Project::with_command(command);
    assert_eq!(
        project.write("a", "text\n").write("d/inner", "").output(),
        "text\ntext\n"
    );
    assert!(
        project.has("e/inner") && project.has("f/inner") && !project.has("d") && !project.has("a")
    );
}

#[test]
fn nothing_is_copied_onto_or_into_itself() {
    for command in [
        "cp a a",
        "cp a .",
        "cp a d/../a",
        "cp -r d d/inside",
        "cp -r d .",
    ] {
        let project = Project::with_command(command);
        project
            .write("a", "kept")
            .write("d/f", "kept")
            .run("gate")
            .exits(1)
            .says("onto or into itself");
        assert_eq!(project.read("a") + &project.read("d/f"), "keptkept");
    }
}

#[test]
fn rm_and_mv_refuse_what_must_not_go() {
    for (command, message) in [
        (
            "rm -rf victim {{ vars.empty }}/victim",
            "{{ vars.empty }} came out empty",
        ),
        ("rm -rf ./{{ vars.empty }}*", "came out empty"),
        ("rm -rf victim/${NOPE:-}", "$NOPE came out empty"),
        ("mv victim x{{ vars.empty }}", "came out empty"),
        ("rm -rf {{ vars.stage }}", "{{ vars.empty }} came out empty"),
        ("D=victim/{{ vars.empty }}; rm -rf $D", "came out empty"),
        ("export D={{ vars.stage }}; rm -rf $D", "came out empty"),
        ("rm -rf $STAGE", "came out empty"),
        ("cd victim; rm -rf .", "not `.` or `..`"),
        ("rm -rf ~/*", "all of the home folder"),
        ("rm -rf victim . || true", "the project's root"),
        ("rm -rf victim/..", "the project's root"),
        ("mv {{ root }} ../elsewhere", "the project's root"),
        ("rm -rf ..", "above the project's root"),
        ("rm -rf ~", "the home folder"),
        ("rm -rf .git", "git's own data"),
        ("rm -rf .* victim", "git's own data"),
        ("rm .git/HEAD", "git's own data"),
        ("mv victim/file .git/HEAD", "git's own data"),
    ] {
        let project = Project::new(&format!(
            "[vars]\n\
             empty = ''\n\
             stage = 'victim/{{{{ vars.empty }}}}'\n\
             [env]\n\
             STAGE = '{{{{ vars.stage }}}}'\n\
             {}",
            gate_of(&format!("'{command}'"))
        ));

        let user = project.outside.join("user");
        let project = project.env("HOME", &user).env("USERPROFILE", &user);
        project
            .write("victim/file", "")
            .write(".git/HEAD", "head")
            .run("gate")
            .exits(1)
            .says(message);

        assert!(
            project.has("victim/file") && project.read(".git/HEAD") == "head" && user.exists(),
            "{command}"
        );
    }
}

#[test]
fn a_value_is_never_a_flag_of_a_built_in() {
    let project =
        Project::with_command("echo {{ '-n' }}; touch {{ '-rf' }}; rm {{ '-rf' }} folder");
    project
        .write("folder/file", "")
        .run("gate")
        .exits(1)
        .says("-n\n")
        .says("folder is a folder; add -r");
    assert!(project.has("folder/file") && !project.has("-rf"));
}

#[test]
fn rm_removes_read_only_files() {
    let project = Project::with_command("rm -rf objects");
    let file = project.write("objects/ab/file", "").path("objects/ab/file");
    let mut permissions = file.metadata().unwrap().permissions();
    permissions.set_readonly(true);
    std::fs::set_permissions(file, permissions).unwrap();

    project.run("gate").passes();
    assert!(!project.has("objects"));
}

#[cfg(unix)]
#[test]
fn rm_and_mv_never_follow_a_link() {
    let project = Project::with_command(
        "rm -rf one; rm -rf two/; rm -rf three//; mv four/ moved; rm -r holder",
    );
    project.write("real/file", "").write("holder/keep", "");

    for link in ["one", "two", "three", "four", "holder/five"] {
        std::os::unix::fs::symlink(project.path("real"), project.path(link)).unwrap();
    }

    project.run("gate").passes();
    assert!(
        project.has("real/file")
            && project.path("moved").is_symlink()
            && !project.has("two")
            && !project.has("three")
    );
}

#[test]
fn copy_takes_paths_globs_and_lists() {
    let steps = "{ copy = { from = ['lib/*.so', 'include', '{{ root }}/README'], \
                 into = 'stage/all' } }, { copy = { from = 'README', to = 'docs/read.txt' } }";
    let project = Project::with_steps(steps);
    project
        .write("lib/a.so", "")
        .write("lib/b.a", "")
        .write("include/x/y.h", "")
        .write("README", "hello")
        .run("gate")
        .passes();

    assert!(
        project.has("stage/all/a.so")
            && !project.has("stage/all/b.a")
            && project.has("stage/all/include/x/y.h")
    );
    assert_eq!(
        project.read("docs/read.txt") + &project.read("stage/all/README"),
        "hellohello"
    );
}

#[test]
fn copy_refuses_to_guess() {
    for (keys, message) in [
        (
            "from = ['a/f', 'lib/*.dll'], into = 'out'",
            "nothing matches `lib/*.dll`",
        ),
        (
            "from = '*/f', into = 'out'",
            "a/f and b/f would both become out/f",
        ),
        ("from = '*/f', to = 'out'", "`to` renames one file"),
    ] {
        let project = Project::with_steps(&format!("{{ copy = {{ {keys} }} }}"));
        project
            .write("a/f", "")
            .write("b/f", "")
            .run("gate")
            .exits(1)
            .says(message);
        assert!(!project.has("out"));
    }
}

#[cfg(unix)]
#[test]
fn copy_keeps_a_link_only_beside_its_target() {
    let project = Project::with_steps(
        "{ copy = { from = 'lib/libx.so*', into = 'all' } }, { copy = { from = 'lib/libx.so', \
         into = 'one' } }",
    );
    std::os::unix::fs::symlink(
        "libx.so.1",
        project.write("lib/libx.so.1", "code").path("lib/libx.so"),
    )
    .unwrap();

    project.run("gate").passes();
    assert!(project.path("all/libx.so").is_symlink() && !project.path("one/libx.so").is_symlink());
    assert_eq!(
        project.read("all/libx.so") + &project.read("one/libx.so"),
        "codecode"
    );
}

#[cfg(unix)]
#[test]
fn a_link_never_replaces_its_own_target() {
    for command in ["mv a/f b/f", "cp -r a/. b"] {
        let project = Project::with_command(command);
        std::os::unix::fs::symlink(
            "../b/f",
            project
                .write("b/f", "kept")
                .write("a/other", "")
                .path("a/f"),
        )
        .unwrap();

        project.run("gate").exits(1);
        assert_eq!(project.read("b/f"), "kept");
    }
}

#[test]
fn a_read_only_file_can_be_touched_and_its_copy_is_new() {
    let project = Project::with_command("cp a copy; touch a");
    let file = std::fs::File::create(project.path("a")).unwrap();
    let old = std::time::UNIX_EPOCH + std::time::Duration::from_secs(1 << 30);
    let mut permissions = file.metadata().unwrap().permissions();
    permissions.set_readonly(true);
    file.set_modified(old)
        .and_then(|()| file.set_permissions(permissions))
        .unwrap();
    drop(file);

    project.run("gate").passes();
    assert!(
        ["a", "copy"]
            .iter()
            .all(|name| project.modified(name) > old)
    );
}

#[test]
fn rm_refuses_a_capture_that_repeats_an_empty_value() {
    for capturing in [
        "run = 'echo work/{{ git.tag }}'",
        "run = 'helper say ./work/{{ git.tag }}'",
        "run = 'echo $PWD', dir = 'work/{{ git.tag }}'",
        "run = 'helper dribble D', env = { D = 'work/{{ git.tag }}' }",
    ] {
        let project = Project::with_steps(&format!(
            "{{ {capturing}, capture = 'd' }}, 'rm -rf {{{{ captured.d }}}}'"
        ));
        project
            .write("work/keep", "")
            .run("gate")
            .exits(1)
            .says("came out empty");
        assert!(project.has("work/keep"), "{capturing}");
    }
}
