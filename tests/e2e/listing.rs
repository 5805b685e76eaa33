//! `list`, completions, and the arguments after `--`.

use crate::support::{Project, finish};

const CONFIG: &str = "
tools.absent = '*'
matrix.axes.cuda = ['12.4']
params = { tag = { help = 'The version' }, kind = { default = 'fast', choices = ['fast', 'slow'] } }
[[gate]]
name = 'build'
help = 'Compile it'
steps = ['echo {{ params.tag }}']
[[gate]]
name = 'bench'
default = false
steps = ['echo {{ args }}']
";

#[test]
fn list_needs_no_param_and_no_tool() {
    let expected = r#"Gates (xtask gate NAME)
  build  Compile it
  bench  (only when named or needed; takes -- ARGS)
Params (-p NAME=VALUE)
  tag   The version (required)
  kind  (default: "fast"; one of: fast, slow)
Cells (--cell NAME)
  12.4
"#;
    assert_eq!(Project::new(CONFIG).run("list").passes().stdout, expected);
}

#[test]
fn completions_know_the_gates_the_params_and_the_cells() {
    let project = Project::new(CONFIG);
    project
        .run("completions fish")
        .passes()
        .says("GATES_COMPLETE=fish xtask --");
    let complete = |line: &str| {
        finish(
            project
                .command(&format!("-- xtask {line}"))
                .env("GATES_COMPLETE", "fish"),
        )
        .passes()
        .stdout
    };

    assert_eq!(complete("gate b"), "build\tCompile it\nbench\n");
    assert_eq!(complete("plan -p k"), "kind=fast\nkind=slow\n");
    assert_eq!(complete("gate --cell ''"), "12.4\n");
    assert!(complete("gate --kee").starts_with("--keep-going\t"));

    assert_eq!(complete("run b"), "build\tCompile it\nbench\n");
    assert!(complete("bu").starts_with("build\tCompile it\n"));
    assert_eq!(complete("build -p k"), "kind=fast\nkind=slow\n");

    project.config("[[gate]]\nname = 'bench'\n[[task]]\nname = 'beautify'");
    assert_eq!(complete("gate be"), "bench\n");
    assert_eq!(complete("run be"), "bench\nbeautify\n");
    assert!(complete("bea").starts_with("beautify"));

    project.config("nonsense");
    assert_eq!(complete("gate b"), "");
}

#[test]
fn arguments_reach_a_step_as_they_are_and_count_in_its_key() {
    let project = Project::new(
        "[[gate]]\nname = 'lint'\n[[gate]]\nname = 'test'\nsources = 'a'\nsteps = ['helper args {{ args }}']",
    );
    project.write("a", "").settle();
    project
        .run("gate test -- -R 'a b' '*' '{{ os }}' ''")
        .passes()
        .says(r#"["-R", "a b", "*", "{{ os }}", ""]"#);
    project.run("gate").passes().says("\n[]\n");
    project.run("gate").passes().says("cached");
    project.run("gate -- lint").passes().says(r#"["lint"]"#);
    project
        .run("gate lint -- -R x")
        .exits(2)
        .says("no selected gate uses the arguments");
}

#[test]
fn what_follows_the_two_dashes_is_never_a_gate() {
    let project = Project::new("[[gate]]\nname = 'a'\n[[gate]]\nname = 'b'");

    project.run("gate -- b").exits(2).says("{{ args }}");
    project.run("gate -- c").exits(2).says("{{ args }}");
}
