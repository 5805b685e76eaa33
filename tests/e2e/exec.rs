//! `xtask exec`.

use crate::support::{Project, Running, finish};

const CONFIG: &str = "
params.tag = {}
env.SHARED = 'all'
setup.steps = ['helper mark setup', { run = 'echo 1', capture = 'id' }]
cleanup.steps = ['helper mark cleanup']
[[gate]]
name = 'build'
env = { OWN = 'build', LATE = '{{ captured.id }}' }
dir = 'absent'
secrets = ['TOKEN']
steps = ['helper mark {{ params.tag }}']
[[gate]]
name = 'hold'
default = false
needs = []
steps = ['helper hold gate']
";

#[test]
fn the_command_gets_a_gates_variables_and_no_secret_and_nothing_else_runs() {
    let project = Project::new(CONFIG).env("TOKEN", "hunter2hunter2");
    let outcome = project
        .run("exec --gate build -- helper env SHARED OWN LATE TOKEN + warn apart + exit 42")
        .exits(42);
    assert_eq!(
        outcome.stdout,
        "SHARED=all\nOWN=build\nLATE=(unset)\nTOKEN=(unset)\n"
    );
    assert_eq!(outcome.stderr, "apart\n");
    assert_eq!(
        project.run("exec helper env OWN TOKEN").passes().all(),
        "OWN=(unset)\nTOKEN=(unset)\n"
    );
    assert!(project.marks().is_empty());

    project.assert_nothing_pending();
    project
        .run("exec --gate biuld")
        .exits(2)
        .says("did you mean `build`");
    assert_eq!(
        project
            .run("exec no-such-program")
            .exits(127)
            .all()
            .matches("not on PATH")
            .count(),
        1
    );
}

#[test]
fn its_words_its_input_and_its_folder_are_the_users() {
    let project = Project::new(CONFIG);
    assert_eq!(
        project
            .run("exec helper args '*' '{{ os }}' '$A' '' -q")
            .stdout,
        "[\"*\", \"{{ os }}\", \"$A\", \"\", \"-q\"]\n"
    );

    project.write("sub/a", "");
    let mut exec = project.command("exec helper folder + upper");
    let running = Running::with_input(exec.current_dir(project.path("sub")), "typed");
    assert_eq!(running.finish().passes().stdout, "sub\nTYPED");
}

#[test]
fn it_gets_one_cell_and_that_cells_tools() {
    let config = "matrix.axes.v = ['1', '2']\n\
                  tools.maker = { bin = '../{{ matrix.v }}/maker' }\n\
                  [[gate]]\n\
                  name = 'g'\n\
                  tools = ['maker']";
    let project = Project::new(config);
    project.fake_tool("1/maker", "first");
    project.fake_tool("2/maker", "second");

    assert_eq!(
        project
            .run("exec maker")
            .passes()
            .says("using the cell 1")
            .stdout,
        "first"
    );
    assert_eq!(project.run("exec --cell 2 maker").passes().all(), "second");
}

#[test]
fn it_holds_no_checkout_keeps_the_last_logs_and_gives_no_pass_to_a_run_inside_it() {
    let project = Project::new(CONFIG);
    let outer = project.start("gate hold");
    let held = project.held("gate");
    project
        .run("exec helper say beside")
        .passes()
        .never_says("waiting");

    let mut inner = Running::start(
        project
            .command("exec")
            .arg(crate::support::xtask())
            .args(["gate", "hold"]),
    );
    inner.wait_for_notice("waiting for another run");
    held.release();
    outer.finish().passes();
    project.held("gate").release();
    inner.finish().passes();

    project.run("logs").says("helper hold gate");
}

#[test]
#[ignore = "needs gcc and ccache"]
fn compiles_go_through_the_cache_that_the_gate_uses() {
    let project = Project::new(
        "cache.compiler = 'ccache'\n\
         [[gate]]\n\
         name = 'g'\n\
         wrap-compilers = true\n\
         steps = ['gcc -c a.c']",
    );

    project
        .write("a.c", "int a;\n")
        .run("exec --gate g -- gcc -c a.c")
        .passes();

    project.run("gate").passes().says("1 hits, 0 misses");
}

#[test]
fn lint_hands_no_gates_secret_to_the_hooks() {
    let project = Project::new(&format!(
        "{CONFIG}[[gate]]\nname = 'hooks'\nsteps = [{{ pre-commit = true }}]"
    ));
    let hook = "{id: a, name: a, entry: helper env TOKEN, language: system, \
                pass_filenames: false, verbose: true}";
    project
        .write(
            ".pre-commit-config.yaml",
            format!("repos:\n- repo: local\n  hooks: [{hook}]\n"),
        )
        .commit();

    finish(project.command("lint").env("TOKEN", "hunter2hunter2"))
        .passes()
        .says("TOKEN=(unset)");
}

#[cfg(unix)]
#[test]
fn without_a_command_it_is_a_shell_in_which_ctrl_c_ends_only_what_runs() {
    let project = Project::new(CONFIG)
        .env("SHELL", "sh")
        .env("PS1", "ready> ");
    let mut terminal = project.on_terminal("exec --gate build");
    terminal.wait_for("ready> ").press("helper hold inner\n");
    let inner = project.held("inner");
    terminal.press("\x03");
    inner.assert_ends();

    terminal.press("helper mark $OWN; exit 5\n");
    terminal.finish().exits(5).never_says("cancelled");
    assert_eq!(project.marks(), ["build"]);
}
