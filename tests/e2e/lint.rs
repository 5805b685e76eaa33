//! `xtask lint`.

use crate::pre_commit::{local, stock, with_hooks};
use crate::support::Project;

fn without_gates() -> Project {
    let project = Project::empty();
    let hooks = local(&[
        "entry: helper mark usual, files: txt$, require_serial: true, stages: [pre-commit]",
        "entry: helper mark manual, files: txt$, require_serial: true, stages: [manual], \
         alias: slow",
        "entry: helper append Signed, stages: [commit-msg]",
    ]);

    project
        .write(".pre-commit-config.yaml", hooks)
        .write("a.txt", "")
        .write("sub/b.txt", "")
        .commit();
    project
}

#[test]
fn flags_choose_the_hooks_and_the_files_without_a_config() {
    let project = without_gates();
    project
        .write("sub/staged.txt", "")
        .stage()
        .write("sub/new.txt", "");

    for (arguments, mark) in [
        ("-C sub lint", "usual a.txt sub/b.txt sub/staged.txt"),
        ("lint slow --files a.txt", "manual a.txt"),
        (
            "lint --stage manual --files sub",
            "manual sub/b.txt sub/staged.txt",
        ),
        (
            "-C sub lint --files new.txt ../a.txt",
            "usual a.txt sub/new.txt",
        ),
        ("lint --staged", "usual sub/staged.txt"),
        ("lint h0 --since HEAD", "usual sub/staged.txt"),
    ] {
        project.run(arguments).passes();
        assert_eq!(project.take_marks(), [mark], "{arguments}");
    }

    project
        .write("message", "subject\n")
        .run("lint --stage commit-msg --files message")
        .passes();
    assert_eq!(project.read("message"), "subject\nSigned\n");
}

#[test]
fn mistakes_are_named() {
    let project = without_gates();
    project.run("lint h9").exits(2).says("no hook `h9`");
    project
        .run("lint --stage psuh")
        .exits(2)
        .says("unknown stage");

    project
        .run("lint --files nothing.txt")
        .exits(2)
        .says("nothing.txt");

    project
        .write("../outside.txt", "")
        .run("lint --files ../outside.txt")
        .exits(2)
        .says("is not in");

    project
        .run("lint --stage commit-msg")
        .exits(2)
        .says("--files");

    project
        .run("lint slow --stage pre-push")
        .exits(1)
        .says("does not run in the stage pre-push");

    Project::empty()
        .run("lint")
        .exits(2)
        .says(".pre-commit-config.yaml");
}

#[test]
fn hooks_have_their_gates_variables_and_nothing_else_runs() {
    let project = with_hooks(&local(&[
        "entry: helper env A B, pass_filenames: false, verbose: true",
    ]));
    project.config(
        "env.A = 'a'\ntools.no-such-compiler = '*'\nparams.tag = {}\nmatrix.axes.n = [1, 2]\n[setup]\nsteps = ['false']\n\
         [[gate]]\nname = 'first'\nsteps = ['echo {{ params.tag }}', 'false']\n\
         [[gate]]\nname = 'g'\nenv.B = '{{ matrix.n }}'\nsteps = ['false', { pre-commit = { skip = 'h0' } }]",
    );

    project
        .stage()
        .run("lint")
        .passes()
        .says("A=a\nB=1")
        .never_says("B=2");
}

#[test]
fn a_config_in_a_subfolder_fails_until_it_is_run_or_excluded() {
    let project = with_hooks(&stock("{id: check-json}"));
    project
        .write("py/.pre-commit-config.yaml", stock(""))
        .stage();

    project
        .run("lint")
        .exits(1)
        .says("the hooks of py/.pre-commit-config.yaml do not run");
    project.run("lint check-json").passes();

    project
        .run("lint --files .config")
        .passes()
        .never_says("do not run");

    for (second, exit_code) in [
        ("pre-commit = true, dir = '.config'", 1),
        ("pre-commit.config = 'py/.pre-commit-config.yaml'", 0),
        (
            "pre-commit = true, dir = '{{ item }}', for-each = ['py']",
            0,
        ),
        ("pre-commit = true, dir = 'py'", 0),
    ] {
        let steps = format!("{{ pre-commit = true }}, {{ {second} }}");
        project.config(&crate::support::gate_of(&steps));
        project.run("gate").exits(exit_code);
        project.run("lint").exits(exit_code);
    }

    project
        .write(".pre-commit-config.yaml", "exclude: ^py/\nrepos: []")
        .run("lint")
        .passes()
        .never_says("do not run");
}

#[cfg(unix)]
#[test]
#[ignore = "needs Python, Perl and PyPI"]
fn prek_is_installed_for_another_language_and_for_an_update() {
    let source = Project::empty();
    source.write(
        ".pre-commit-hooks.yaml",
        "- {id: ok, name: ok, entry: 'true', language: system}",
    );
    source.git("init; add .");

    // prek tells the newest tag by its date.
    crate::support::finish(
        source
            .git_command("commit -m one")
            .env("GIT_COMMITTER_DATE", "2020-01-01T00:00:00"),
    )
    .passes();

    source.git("tag v1; commit --allow-empty -m two; tag v2");

    let project = with_hooks(&format!(
        "{}- repo: {}\n  rev: v1 # pinned\n  hooks: [{{id: ok}}]\n",
        local(&["language: perl, entry: perl -e 'exit(-s shift)', files: txt$"]),
        source.root.display()
    ))
    .env(
        "PATH",
        crate::support::path_without(&["prek", "pre-commit"]),
    );

    project
        .write("a.txt", "")
        .stage()
        .run("lint")
        .passes()
        .says("prek==");

    project
        .write("a.txt", "x")
        .run("lint")
        .exits(1)
        .never_says("prek==");

    project.run("lint --update").passes().says("`v1` -> `v2`");
    assert!(
        project
            .read(".pre-commit-config.yaml")
            .contains("rev: v2 # pinned")
    );
}

#[test]
fn lint_runs_the_file_of_each_pre_commit_step_once() {
    let project = Project::with_steps(
        "{ pre-commit = true }, { pre-commit.only = ['check-toml'] }, { pre-commit = true, dir = 'sub' }",
    );
    project
        .write(".pre-commit-config.yaml", stock("{id: check-toml}"))
        .write("sub/.pre-commit-config.yaml", stock("{id: check-json}"))
        .write("sub/a.json", "{")
        .commit();

    let outcome = project.run("lint").exits(1).says("a.json");
    assert_eq!(outcome.stdout.matches("check-toml ..").count(), 1);

    project
        .run("lint check-toml")
        .passes()
        .never_says("add a step");
    project.run("lint check-json").exits(1);
    project.run("lint check-yaml").exits(2);
}

#[test]
fn without_a_config_a_failure_is_placed_in_the_hooks_file() {
    let project = Project::empty();
    project
        .write(".pre-commit-config.yaml", stock("{id: check-json}"))
        .write("a.json", "{")
        .commit();

    project
        .run("lint")
        .exits(1)
        .says("failed at .pre-commit-config.yaml: ");
}

#[test]
fn a_variable_that_reads_a_capture_is_left_out() {
    let project = with_hooks(&local(&["entry: helper mark ran, pass_filenames: false"]));
    project.config(
        "[[gate]]\nname = 'first'\nsteps = [{ run = 'echo 1', capture = 'n' }]\n\
         [[gate]]\nname = 'g'\nenv.N = '{{ captured.n }}'\nsteps = [{ pre-commit = true }]",
    );

    project.run("lint").passes();
    assert_eq!(project.marks(), ["ran"]);
}

#[test]
fn a_variable_that_reads_a_secret_is_kept() {
    let project = with_hooks(&local(&[
        "entry: helper env N, pass_filenames: false, verbose: true",
    ]))
    .env("TOKEN", "s3cr3t-value");
    project.config("[[gate]]\nname = 'g'\nsecrets = ['TOKEN']\nenv.N = '{{ secrets.TOKEN }}'\nsteps = [{ pre-commit = true }]");

    project.run("lint").passes().says("N=***");
}
