//! Steps that talk to the user, and steps that try to.

use crate::config::refused;
use crate::support::{Project, Running, gate_of};

#[test]
fn only_an_interactive_step_gets_standard_input_and_its_question_is_shown_under_quiet() {
    let project = Project::with_steps(
        "'helper ask first', { run = 'helper ask second', interactive = true }",
    );
    let running = Running::with_input(&mut project.command("gate -q"), "yes\n");
    assert_eq!(running.finish().passes().stdout, "second? ");
    assert_eq!(project.marks(), ["", "yes"]);
}

fn marking_gate(name: &str, is_interactive: bool) -> String {
    format!(
        "[[gate]]\n\
         name = '{name}'\n\
         needs = []\n\
         steps = [{{ run = 'helper mark in + sleep 50 + mark out', interactive = {is_interactive} }}]\n"
    )
}

#[test]
fn its_gate_runs_alone() {
    let project = Project::new(
        &[
            marking_gate("a", false),
            marking_gate("b", true),
            marking_gate("c", true),
        ]
        .concat(),
    );

    project.run("gate").passes();
    assert_eq!(project.marks(), ["in", "out"].repeat(3));
}

#[test]
fn it_is_refused_where_it_could_not_work() {
    let step = "{ run = 'true', interactive = true }";
    refused(
        &format!("{}secrets = ['TOKEN']", gate_of(step)),
        "nothing could mask",
    );

    refused(
        &format!("{}sources = 'a'", gate_of(step)),
        "cannot be reused",
    );

    refused(
        &format!("{}cleanup = [{step}]", gate_of("")),
        "with nobody there",
    );

    refused(
        &gate_of("{ pre-commit = true, interactive = true }"),
        "only `run` and `script`",
    );
}

#[cfg(unix)]
mod on_a_terminal {
    use super::*;

    fn asking(script: &str, more_keys: &str) -> Project {
        let step =
            format!("{{ script = \"{script}\", shell = 'sh', interactive = true{more_keys} }}");
        Project::new(&format!(
            "{}cleanup = ['helper hold cleanup']",
            gate_of(&format!("{step}, 'helper mark next'"))
        ))
    }

    #[test]
    fn ctrl_c_at_a_question_cancels_cleans_up_and_leaves_the_terminal_as_it_was() {
        let project = asking(
            "test -t 1; stty -echo; helper ask password",
            ", retries = 1, allow-failure = true",
        );
        let mut terminal = project.on_terminal("gate");
        assert!(!terminal.wait_for("password? ").echoes());

        terminal.press("\x03");
        let cleanup = project.held("cleanup");
        assert!(terminal.echoes());

        cleanup.release();
        terminal.finish().exits(130).never_says("killing the steps");
        assert!(project.marks().is_empty());

        project.assert_nothing_pending();
    }

    #[test]
    fn a_program_that_handles_ctrl_c_goes_on() {
        let project = asking(
            "trap 'echo caught' INT; helper ask first || helper ask second; helper hold step",
            "",
        );
        let mut terminal = project.on_terminal("gate");
        terminal
            .wait_for("first? ")
            .press("\x03")
            .wait_for("second? ")
            .press("yes\n");

        project.held("step").release();
        project.held("cleanup").release();
        terminal.finish().passes().says("second? yes");
        assert_eq!(project.marks(), ["yes", "next"]);
    }

    #[test]
    fn any_other_step_that_uses_the_terminal_fails_with_the_reason() {
        for script in [
            "read answer < /dev/tty",
            "stty -echo < /dev/tty",
            "helper detach group + show /dev/tty; true",
        ] {
            let project = Project::with_steps(&format!("{{ script = '{script}', shell = 'sh' }}"));
            project
                .on_terminal("gate")
                .finish()
                .exits(1)
                .says("only a step with interactive = true may");
        }
    }

    #[test]
    fn in_a_git_hook_it_reads_from_the_terminal() {
        let step = "{ run = 'helper ask ticket', interactive = true }";
        let project = Project::new(&format!("hooks.commit-msg = ['g']\n{}", gate_of(step)));
        project.commit();
        project.run("hook install").passes();

        let commit = project.git_command("commit --allow-empty -m work");
        let mut terminal = project.command_on_terminal(commit);
        terminal.wait_for("ticket? ").press("T-17\n");
        terminal.finish().passes();
        assert_eq!(project.marks(), ["T-17"]);
    }

    /// A hook that says nothing, one that runs the script on the terminal, and one that marks.
    fn with_asking_hook(script: &str) -> Project {
        let mut hooks = "repos:\n- repo: local\n  hooks:\n".to_owned();
        for (id, entry) in [
            ("mute", "true"),
            ("ask", "sh ask.sh"),
            ("last", "helper mark last"),
        ] {
            hooks += &format!(
                "  - {{id: {id}, entry: {entry}, language: system, pass_filenames: false}}\n"
            );
        }

        let project = Project::with_steps("{ pre-commit = true }");
        project
            .write(".pre-commit-config.yaml", hooks)
            .write("ask.sh", format!("exec </dev/tty >/dev/tty; {script}"))
            .commit();
        project
    }

    #[test]
    fn a_hook_gets_its_answer_and_the_live_view_does_not_draw_over_the_question() {
        let project = with_asking_hook("printf 'one? '; sleep 0.3; helper ask two");
        let mut terminal = project.on_terminal("gate");
        terminal.wait_for("two? ").press("yes\n");

        let outcome = terminal.finish().passes();
        outcome
            .says("g: ask ... one? two? yes")
            .never_says("g: mute");
        assert_eq!(project.marks(), ["yes", "last"]);
    }

    #[test]
    fn ctrl_c_at_a_hooks_question_ends_the_run_even_if_the_hook_handles_it() {
        let project =
            with_asking_hook("trap 'helper hold trap' INT; stty -echo; helper ask password");
        let mut terminal = project.on_terminal("gate");
        assert!(!terminal.wait_for("password? ").echoes());

        terminal.press("\x03");
        crate::support::wait_until("it echoes", || terminal.echoes());
        terminal.finish().exits(130);
        assert!(project.marks().is_empty());
    }

    #[test]
    #[ignore = "needs Docker and busybox-static"]
    fn a_container_gets_the_terminal_too() {
        let step = r#"{ script = 'test -t 0; printf "name? "; read name; echo "hello $name"', shell = 'sh', interactive = true }"#;
        let project = Project::new(&format!(
            "{}container.image = '{}'",
            gate_of(step),
            crate::containers::image()
        ));
        let mut terminal = project.on_terminal("gate");
        terminal
            .wait_for("name? ")
            .press("you\n")
            .wait_for("hello you");

        terminal.finish().passes();
        let mut terminal = project.on_terminal("exec --gate g");
        terminal.press("test -e /.dockerenv && exit 9\n");
        terminal.finish().exits(9);
    }
}
