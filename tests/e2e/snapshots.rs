//! `--rev`, `--staged` and the pre-push protocol. These need no git program.

use crate::pre_commit::{stock, with_hooks};
use crate::support::{Outcome, Project, REMEMBERED, Running};

/// A project whose gate passes when the file `state` says `good`.
pub const CONFIG: &str = "
[hooks]
pre-push = ['build']
[[gate]]
name = 'lint'
[[gate]]
name = 'build'
steps = [{ run = 'cat state', capture = 'state' }, 'helper mark {{ captured.state }}', 'test {{ captured.state }} != bad']";

pub const NULL: &str = "0000000000000000000000000000000000000000";

pub fn pre_push(project: &Project, url: &str, lines: &str) -> Running {
    let mut hook = project.command(&format!("hook run pre-push origin {url}"));
    Running::with_input(&mut hook, lines)
}

pub fn push_new(project: &Project, commit: &str) -> Outcome {
    pre_push(
        project,
        "../remote",
        &format!("refs/heads/main {commit} refs/heads/main {NULL}\n"),
    )
    .finish()
}

#[test]
fn a_commit_is_judged_by_its_own_files_and_its_own_config() {
    let project = Project::new(CONFIG);
    let bad = project.write("state", "bad").commit();
    project.write("state", "good").commit();
    project.config("broken").write("state", "uncommitted");

    project.run(&format!("gate --rev {bad}")).exits(1);
    project.run("gate --rev HEAD").passes();
    project.run("plan --rev HEAD").passes().says("build: runs");
    project
        .run("gate --rev nowhere")
        .exits(2)
        .says("names no commit");

    assert_eq!(
        (project.marks().join(" "), project.read("state")),
        ("bad good".to_owned(), "uncommitted".to_owned())
    );

    project.run("logs build").passes().says("helper mark good");
}

fn output_at_head(project: &Project) -> String {
    project
        .run("gate --rev HEAD --format json")
        .passes()
        .step_output()
}

/// When the file `same` was last written.
fn time_of_same(snapshot: &std::path::Path) -> std::time::SystemTime {
    snapshot
        .join("same")
        .metadata()
        .unwrap()
        .modified()
        .unwrap()
}

#[test]
fn an_update_restores_tracked_files_and_touches_no_others() {
    let project = Project::with_steps("'test -s tracked.c', 'true > tracked.c', 'echo {{ root }}'");
    project
        .write("tracked.c", "pure\n")
        .write("old/file.c", "")
        .write("same", "")
        .commit();

    let snapshot = std::path::PathBuf::from(output_at_head(&project).lines().last().unwrap());
    let before = time_of_same(&snapshot);

    // A folder of a step's is in the way of a new file.
    std::fs::create_dir_all(snapshot.join("new.c/below")).unwrap();
    project.remove("old/file.c").write("new.c", "").settle();
    project.write("CMakeLists.txt", "").commit();

    output_at_head(&project);
    project.run("gate --rev HEAD --force").passes();
    assert_eq!(time_of_same(&snapshot), before);
    assert!(snapshot.join("new.c").is_file() && !snapshot.join("old").exists());
}

#[test]
fn a_file_leaves_the_snapshot_with_its_commit_on_a_host_without_the_git_program() {
    let project = Project::with_steps("'echo {{ root }}'").env("PATH", "");
    project.write("old.c", "").commit();
    let snapshot = std::path::PathBuf::from(output_at_head(&project).trim_end());

    project.remove("old.c").commit();
    output_at_head(&project);
    assert!(!snapshot.join("old.c").exists());
}

#[test]
fn a_snapshot_whose_update_was_cut_short_is_filled_from_empty() {
    let project = Project::with_steps("'test ! -e half', 'echo {{ root }}'");
    project.write(".gitignore", "half\n").commit();
    let snapshot = std::path::PathBuf::from(output_at_head(&project).trim_end());

    std::fs::write(snapshot.join("half"), "").unwrap();
    std::fs::remove_file(snapshot.join(".git/xtask-snapshot")).unwrap();
    project.run("gate --rev HEAD --force").passes();
}

#[test]
fn hooks_alone_see_no_file_that_was_built_from_another_tree() {
    let project = Project::with_steps("'echo good > built'");
    let hook = "entry: helper require good built, pass_filenames: false";
    project
        .write(".gitignore", "built\n")
        .write(".pre-commit-config.yaml", crate::pre_commit::local(&[hook]))
        .commit();
    project.run("gate --rev HEAD").passes();

    project
        .config(&crate::support::gate_of("{ pre-commit = true }"))
        .commit();
    project.run("gate --rev HEAD").exits(1);
}

#[test]
fn staged_content_is_judged_and_a_clean_tree_needs_no_snapshot() {
    let project = Project::new(CONFIG);
    project
        .write("state", "good")
        .stage()
        .run("gate --staged")
        .passes()
        .never_says("snapshot");

    project.commit();
    project
        .write("state", "bad")
        .stage()
        .write("state", "unstaged")
        .run("gate --staged")
        .exits(1)
        .says("in a snapshot");
    assert_eq!(project.marks(), ["good", "bad"]);
}

#[test]
fn a_fix_is_written_back_only_to_a_file_that_equals_what_was_checked() {
    let project = with_hooks(&stock("{id: trailing-whitespace}"));
    project
        .write("whole.txt", "a \n")
        .write("partly.txt", "b \n")
        .stage()
        .write("partly.txt", "b \nmine \n");
    let index = std::fs::read(project.path(".git/index")).unwrap();

    project
        .run("gate --staged")
        .exits(1)
        .says("review and `git add`: whole.txt")
        .says("were not written")
        .says("-b \n  +b\n");

    assert_eq!(
        [project.read("whole.txt"), project.read("partly.txt")],
        ["a\n", "b \nmine \n"]
    );
    assert_eq!(std::fs::read(project.path(".git/index")).unwrap(), index);
}

#[test]
fn a_fix_is_written_back_on_a_host_without_the_git_program() {
    let project = with_hooks(&stock("{id: trailing-whitespace}"));
    project
        .write("whole.txt", "a \n")
        .write("partly.txt", "b\n")
        .stage()
        .write("partly.txt", "b\nmine\n");
    let project = project.env("PATH", "");

    project
        .run("gate --staged")
        .exits(1)
        .says("in a snapshot")
        .says("review and `git add`: whole.txt");
    assert_eq!(project.read("whole.txt"), "a\n");
}

#[test]
fn every_line_is_read_and_each_tree_is_judged_once() {
    let project = Project::new(CONFIG);
    let [bad, good] = ["bad", "good"].map(|state| project.write("state", state).commit());
    let same_tree = project.commit();
    let lines = [
        (&*good, "a"),
        (NULL, "gone"),
        (&bad, "b"),
        (&same_tree, "c"),
    ]
    .map(|(id, name)| {
        format!(
            "refs/heads/{name} {id} refs/heads/{name} {}\n",
            "1".repeat(40)
        )
    });

    let outcome = pre_push(&project, "../remote", &lines.concat())
        .finish()
        .exits(1)
        .says("refs/heads/gone is being deleted");

    outcome.says(&format!(
        "push refused: {0} \"a change\" (refs/heads/b) failed build\n  to reproduce: xtask gate \
         build --rev {0}\n",
        &bad[..12]
    ));
    assert_eq!(project.marks(), ["good", "bad"]);

    pre_push(&project, "../remote", "").finish().passes();
    pre_push(&project, "../remote", "nonsense\n")
        .finish()
        .exits(2)
        .says("line 1");
}

#[test]
fn a_pass_is_remembered_for_its_tree_params_and_variables() {
    let project = Project::new(&format!(
        "[params]\np = {{ default = 'a' }}\n[env]\nP = '{{{{ params.p }}}}'\n{CONFIG}"
    ));
    let commit = project.write("state", "good").commit();

    project.run("gate -p p=other").passes();
    project.run("gate build --only").passes();
    project.write("state", "good too").run("gate").passes();

    project.write("state", "good").take_marks();
    push_new(&project, &commit).passes();
    assert_eq!(
        project.take_marks(),
        ["good"],
        "none of those runs may stand for the push"
    );

    push_new(&project, &commit)
        .passes()
        .says("passed these gates before");
    project.run("gate --rev HEAD --force").passes();
    assert_eq!(project.take_marks(), ["good"]);

    let commit = project.write("state", "newer").commit();
    project.run("gate").passes();
    push_new(&project, &commit)
        .passes()
        .says("passed these gates before");

    push_new(&project.env("CXXFLAGS", "-O0"), &commit)
        .passes()
        .never_says("before");
}

fn marking_hook(keys: &str) -> String {
    crate::pre_commit::local(&[&format!(
        "entry: helper mark hook, pass_filenames: false{keys}"
    )])
}

#[test]
fn a_run_that_changed_the_tree_or_left_hooks_out_is_not_remembered() {
    for (yaml, step, skip) in [
        (marking_hook(""), ", 'echo x >> state'", ""),
        (marking_hook(""), "", "h0"),
        (marking_hook(", stages: [pre-push]"), "", ""),
    ] {
        let project = with_hooks(&yaml);
        let commit = project
            .config(&format!(
                "[hooks]\n[[gate]]\nname = 'g'\nsteps = [{{ pre-commit = true }}{step}]"
            ))
            .write("state", "")
            .commit();

        crate::support::finish(project.command("gate").env("SKIP", skip)).passes();
        project.take_marks();
        push_new(&project, &commit).passes();
        assert_eq!(project.marks(), ["hook"]);
    }
}

#[test]
fn a_commit_without_a_config_passes_with_a_notice() {
    let project = Project::empty();
    let commit = project.write("file", "").commit();
    push_new(&project, &commit)
        .passes()
        .says("has no .config/gates.toml, so there is nothing to check");

    project.run("gate --rev HEAD").exits(2);
}

#[test]
fn a_long_hook_on_an_ssh_remote_says_why_the_connection_may_drop() {
    let project = Project::with_command("helper hold step").env("GATES_SSH_NOTICE_AFTER", "1ms");
    let mut running = pre_push(
        &project,
        "git@example.invalid:a.git",
        &format!("HEAD {} refs/heads/main {NULL}\n", project.commit()),
    );
    running.wait_for_notice("the server may drop it");
    project.held("step").release();

    running
        .finish()
        .passes()
        .never_says("the server may drop it");
}

#[test]
fn a_remembered_pass_counts_what_cleanup_reads_and_needs_a_gate_that_passed() {
    let refusing = "[{ run = 'false', when = \"event == 'pre-push'\" }]";
    for rest in [
        format!("cleanup = {refusing}"),
        format!("[cleanup]\nsteps = {refusing}"),
        format!("when = 'ci'\n[setup]\nsteps = {refusing}"),
    ] {
        let project = Project::new(&format!("[hooks]\n[[gate]]\nname = 'g'\n{rest}"));
        let commit = project.commit();
        project.run("gate").passes();
        push_new(&project, &commit).exits(1);
    }
}

#[test]
fn a_remembered_pass_ends_when_a_tool_changes() {
    let project = Project::new(&format!(
        "[tools]\nmaker = {{ bin = '{{{{ env.MAKER }}}}' }}\n{CONFIG}"
    ));
    let commit = project.write("state", "good").commit();
    let maker = project.fake_tool("kit/maker", "maker 1.0");
    let project = project.env("MAKER", maker);

    project.run("gate").passes();
    push_new(&project, &commit).passes().says(REMEMBERED);

    project.fake_tool("kit/maker", "maker 1.1");
    push_new(&project, &commit).passes().never_says(REMEMBERED);
}
