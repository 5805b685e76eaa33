//! What the engine keeps to, whatever a config does.

use crate::support::Project;

#[test]
fn a_template_that_cannot_be_evaluated_mid_run_fails_its_step_and_cleanup_runs() {
    for expression in [
        "[1] | batch(captured.n | int) | length",
        "'x' * (captured.n | int)",
        "('%(a%b)' ~ captured.n[:14] ~ 's') | format({'a%b': 1})",
        "([captured.n[:1]] * 9000) | map('zip', *(['a'] * 9000)) | length",
        "range(9000) | groupby('a', default=captured.n[:1] * 1000000) | length",
        "range(captured.n | int) | list",
    ] {
        let steps = format!(
            "{{ run = 'echo 9223372036854775807', capture = 'n' }}, \"echo {{{{ {expression} }}}}\""
        );
        let project = Project::new(&format!(
            "[[gate]]\nname = 'g'\nsteps = [{steps}]\ncleanup = ['helper mark cleaned']"
        ));

        project.run("gate").exits(1).never_says("panicked");
        assert_eq!(project.marks(), ["cleaned"]);

        project.assert_nothing_pending();
    }
}

#[test]
fn a_cell_keeps_the_checkout_while_it_waits_for_a_once_gate() {
    let config = "
matrix.axes.n = ['a', 'b']
[[gate]]
name = 'lint'
once = true
needs = []
steps = ['helper hold lint']
[[gate]]
name = 'build'
needs = []
steps = ['helper mark build {{ matrix.n }}']
[[gate]]
name = 'pack'
steps = ['helper mark pack {{ matrix.n }}']";

    let project = Project::new(config);
    let running = project.start("gate --jobs 4");
    let lint = project.held("lint");
    crate::support::wait_until("the first cell has built", || !project.marks().is_empty());
    lint.release();
    running.finish().passes();
    assert_eq!(project.marks(), ["build a", "pack a", "build b", "pack b"]);
}

#[test]
fn doctor_does_not_take_a_live_run_elsewhere_for_a_dead_one() {
    let busy = Project::with_command("helper hold step");
    let running = busy.start("gate");
    let step = busy.held("step");
    let other = Project::with_command("true").env("GATES_HOME", &busy.home);

    other.run("doctor").passes().never_says("cleanup");
    crate::support::system::kill_runner_and_guardian(running);
    other.run("doctor").passes().says("xtask cleanup --all");
    busy.run("cleanup").passes();
    step.assert_ends();
}

#[cfg(unix)]
#[test]
fn a_plan_of_many_gates_in_many_cells_fits_in_little_memory() {
    let gates: String = (0..1000)
        .map(|number| format!("[[gate]]\nname = 'g{number}'\n"))
        .collect();
    let project = Project::new(&format!(
        "matrix.axes.a = {:?}\n{gates}",
        Vec::from_iter(0..16)
    ));

    let limited = "ulimit -d 200000; exec \"$0\" plan";
    let outcome = crate::support::finish(
        project
            .tool("sh")
            .args(["-c", limited])
            .arg(crate::support::xtask()),
    )
    .passes();
    assert_eq!(outcome.stdout.lines().count(), 16_000);
}
