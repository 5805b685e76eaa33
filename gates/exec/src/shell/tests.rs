//! Commands made of built-ins alone, in a folder that holds `work/keep` and `a.txt`.

use std::fs::File;
use std::sync::Arc;

use gates_config::Action;
use gates_config::eval::testing;
use gates_config::plan::Label;
use gates_host::Os;
use gates_host::process::Owner;
use gates_host::scratch::Scratch;
use gates_host::store::Home;

use super::*;

struct Ran {
    result: Result<StepReport, Failure>,
    output: String,
    root: tempfile::TempDir,
}

fn run_step(step: &str) -> Ran {
    let root = tempfile::tempdir().unwrap();
    let state = tempfile::tempdir().unwrap();
    for name in ["work/keep", "a.txt"] {
        files::write_atomic(&root.path().join(name), b"text\n").unwrap();
    }

    let outside = testing::scope(
        &format!("[[gate]]\nname = 'g'\nsteps = [{step}]"),
        &[
            ("GATES_HOME", &files::slashed(state.path())),
            ("FLAG", "-r"),
            ("TWO", "a *"),
        ],
    );
    let mut outside =
        outside.with_facts(|facts| facts.root = files::canonical(root.path()).unwrap());
    outside.environment.dir = outside.root().to_owned();

    let step = &outside.config.gates[0].steps[0];
    let scope = outside
        .for_each(step)
        .unwrap()
        .remove(0)
        .enter(step.settings())
        .unwrap();
    let Action::Run(script) = &step.action else {
        panic!("{step:?} is no command")
    };

    let output = File::create(state.path().join("output")).unwrap();
    let context = Context {
        scan: &Default::default(),
        stdin: None,
        home: &Home::locate(scope.env()).unwrap(),
        events: &Default::default(),
        scratch: &Scratch::at(state.path().to_owned()),
        label: &Arc::new(Label::of("g")),
        scope: &scope,
        env: scope.step_env(),
        owner: &Owner::standalone(),
        mark: 0,
        stdout: &output,
        stderr: &output,
    };

    let result = run(&context, &Executor::Host, script.require(Os::HERE).unwrap());
    Ran {
        result,
        output: std::fs::read_to_string(state.path().join("output")).unwrap(),
        root,
    }
}

fn run_command(command: &str) -> Ran {
    run_step(&format!("'''{command}'''"))
}

#[test]
fn joins_pipes_and_redirects_act_as_in_sh() {
    for (command, output) in [
        ("false && echo no || echo yes", "yes\n"),
        ("! false && echo a; true || echo b", "a\n"),
        ("echo a | cat - a.txt | cat", "a\ntext\n"),
        ("echo a > f; echo b >> f; cat < f", "a\nb\n"),
        ("X=1; cd work && echo $X * ${Y:-none}", "1 keep none\n"),
        ("echo a; exit; echo b", "a\n"),
    ] {
        let ran = run_command(command);
        assert_eq!(
            (ran.result.is_ok(), ran.output.as_str()),
            (true, output),
            "{command}"
        );
    }
}

#[test]
fn any_failing_line_or_stage_fails_the_step() {
    for (command, code) in [
        ("false; echo x", 1),
        ("exit 3 | cat", 3),
        ("false || exit", 1),
        ("! true", 1),
    ] {
        let ran = run_command(command);
        assert!(
            matches!(ran.result, Err(Failure::Exit(exit)) if exit.code() == code),
            "{command}"
        );
        assert_eq!(ran.output, "");
    }
}

#[test]
fn blocks_differ_from_bash_only_on_the_strict_side() {
    for command in [
        "{ false; echo x; } && echo y",
        "echo $(false)",
        "if no-such-program 2>/dev/null; then true; fi",
        "if no-such-program 2>/dev/null | false; then true; fi",
        "! (exit 128) | false",
        "if false | true; then true; fi",
        "if test -n $(false); then true; fi",
        "! test -n $(false)",
        "if cat 2>/dev/null < none; then true; fi",
    ] {
        let ran = run_command(command);
        assert!(ran.result.is_err() && ran.output.is_empty(), "{command}");
    }

    for (command, output) in [
        (
            "for x in $(echo a b; echo c) \"$(echo d; echo e)\"; do echo [$x]; done",
            "[a b]\n[c]\n[d\ne]\n",
        ),
        (
            "x=$(true); if [ -z \"$x\" ] && \
             ! command -v none && command -v cp; then echo empty; fi",
            "cp\nempty\n",
        ),
        (
            "if x=$(false) || false | false; then true; else echo $(false) || echo no; fi",
            "no\n",
        ),
        (
            "set -x; X='a b' true $FLAG; set +x; true",
            "+ X='a b' true -r\n+ set +x\n",
        ),
    ] {
        assert_eq!(run_command(command).output, output);
    }

    let ran = run_step(
        "{ run = 'for f in ~/*; do rm $f; done', \
         env.HOME = '{{ root }}/work', env.USERPROFILE = '{{ root }}/work' }",
    );
    assert!(
        ran.result
            .unwrap_err()
            .to_string()
            .contains("all of the home folder")
    );
}

#[test]
fn a_value_is_never_split_globbed_or_taken_for_a_flag() {
    assert_eq!(
        run_command("echo $TWO {{ '*' }} *.txt").output,
        "a * * a.txt\n"
    );
    let ran = run_command("rm $FLAG work");
    assert!(ran.result.is_err() && ran.root.path().join("work/keep").exists());
}

#[test]
fn rm_and_mv_refuse_an_empty_value_however_it_reaches_them() {
    for step in [
        "'rm -rf work/{{ git.tag }} || true'",
        "\"rm -rf {{ 'work/' ~ git.tag }}\"",
        "\"rm -rf {{ ['work', git.tag] | join('/') }}\"",
        "\"mv {{ 'work/%s' | format(git.tag) }} gone\"",
        "{ run = 'rm -rf *', dir = 'work/{{ git.tag }}' }",
        "{ run = 'rm -rf $OUT', env = { OUT = 'work/{{ git.tag }}' } }",
        "{ run = 'rm -rf {{ item }}', for-each = ['work/{{ git.tag }}'] }",
        "'cd work/{{ git.tag }} && rm -rf *'",
        "'cd work/{{ git.tag }} && cd . && rm -rf $PWD/*'",
        "'D=work/{{ git.tag }}; E=$D; rm -rf $E'",
        "'export D=work/{{ git.tag }}; rm -rf $D'",
        "'rm -rf ${NOPE:-work/{{ git.tag }}}'",
        "'rm -rf work/${NOPE:-}'",
        "\"rm -rf {{ 'work/%(a)s' | format(dict(a=git.tag)) }}\"",
        "\"rm -rf {{ 'work/%s' | format(*[git.tag]) }}\"",
        "\"rm -rf {{ ['work/@'] | map('replace', '@', git.tag) }}\"",
        "'cd work/{{ git.tag }} -- && rm -rf keep'",
        "'mv work/keep other {{ [] }}'",
        "'rm -rf work/$(true)'",
        "'D=$(true); rm -rf work/$D'",
        "'rm -rf $(echo work/{{ git.tag }})'",
        "'rm -rf ${NOPE:-$(echo work/{{ git.tag }} | cat)}'",
        "'for f in work/{{ git.tag }}/*; do rm -rf $f; done'",
        "'for f in $(echo work/{{ git.tag }}); do rm -rf $f; done'",
        "'if rm -rf work/{{ git.tag }}; then true; fi'",
        "'( cd work/{{ git.tag }}; { rm -rf *; } ) || true'",
        "'echo $(rm -rf work/{{ git.tag }}) || true'",
    ] {
        let ran = run_step(step);
        assert!(
            ran.result
                .unwrap_err()
                .to_string()
                .contains("came out empty"),
            "{step}"
        );
        assert!(ran.root.path().join("work/keep").exists(), "{step}");
    }
}

#[test]
fn rm_takes_an_empty_value_that_the_config_has_dealt_with() {
    for command in [
        "rm -r {{ git.tag or 'work' }}",
        "rm -r {{ 'work' ~ ('-' ~ git.tag if git.tag else '') }}",
        "cd work/{{ git.tag }}; cd {{ root }}; rm -r work",
    ] {
        let ran = run_command(command);
        assert!(
            ran.result.is_ok() && !ran.root.path().join("work").exists(),
            "{command}"
        );
    }
}

#[test]
fn a_word_with_an_empty_value_is_reported() {
    let report = run_command("echo work/{{ git.tag }} | cat").result.unwrap();
    assert_eq!(
        report.args_with_empty_value,
        [("work/".to_owned(), EmptyValue("{{ git.tag }}".to_owned()))]
    );
}
