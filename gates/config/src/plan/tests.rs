use super::*;
use crate::eval::testing;

fn try_plan(config: &str, request: Request) -> Result<Plan, PlanError> {
    let config = testing::config(config);
    Plan::draft(config, testing::facts(), &Env::default(), &request)?.preview()
}

fn plan(config: &str, request: Request) -> Plan {
    try_plan(config, request).unwrap()
}

fn named(gates: &[&str]) -> Request {
    Request {
        gates: gates.iter().map(|&gate| gate.to_owned()).collect(),
        ..Request::default()
    }
}

fn decisions(plan: &Plan) -> Vec<String> {
    plan.jobs
        .iter()
        .map(|job| format!("{}: {}", job.label, job.decision))
        .collect()
}

fn labels(plan: &Plan, jobs: Vec<usize>) -> Vec<String> {
    jobs.into_iter()
        .map(|job| plan.jobs[job].label.to_string())
        .collect()
}

const CHAIN: &str =
    "gate = [{ name = 'a' }, { name = 'extra', default = false }, { name = 'b' }, { name = 'c' }]";
const CELLS: &str = "matrix.axes.n = [1, 2]
gate = [{ name = 'build' }, { name = 'merge', once = true }, { name = 'pack' }]";

#[test]
fn each_gate_says_why_it_runs_or_not() {
    let skip_a = Request {
        skip: vec!["a".to_owned()],
        ..named(&["b"])
    };
    assert_eq!(
        decisions(&plan(CHAIN, skip_a)),
        [
            "a: left out by --skip",
            "extra: neither named nor needed",
            "b: named",
            "c: neither named nor needed"
        ]
    );

    assert_eq!(
        decisions(&plan(CHAIN, named(&["c", "b"])))[0],
        "a: needed by c"
    );

    let only_c = Request {
        only: true,
        ..named(&["c"])
    };
    assert_eq!(decisions(&plan(CHAIN, only_c))[2], "b: left out by --only");

    assert_eq!(
        decisions(&plan(CHAIN, Request::default()))[1],
        "extra: not a default gate"
    );
}

#[test]
fn a_mistake_on_the_command_line_is_named() {
    let two_cells = Request {
        cells: vec!["n=1".to_owned(), "3".to_owned()],
        ..Request::default()
    };
    let with_args = Request {
        args: vec!["-v".to_owned()],
        ..Request::default()
    };

    for (request, message) in [
        (
            named(&["biuld"]),
            "unknown gate `biuld`; did you mean `build`?",
        ),
        (
            two_cells,
            "no cell matches `--cell n=1 --cell 3`; choose from: 1, 2",
        ),
        (
            with_args,
            "no selected gate uses the arguments after `--`; \
             put {{ args }} into the step that should get them",
        ),
    ] {
        let error = try_plan(CELLS, request).err().unwrap();
        assert_eq!(error.to_string(), message);
    }
}

#[test]
fn a_gate_without_needs_needs_every_earlier_default_gate() {
    let config =
        "gate = [{ name = 'a' }, { name = 'free', needs = [] }, { name = 'b' }, { name = 'c' }]";
    let plan = plan(config, Request::default());
    assert_eq!(
        labels(&plan, plan.all_needs(&plan.jobs[3])),
        ["a", "free", "b"]
    );
    assert_eq!(labels(&plan, plan.jobs[3].needs.clone()), ["b"]);
}

#[test]
fn order_holds_across_a_skipped_gate() {
    let plan = plan(
        CHAIN,
        Request {
            skip: vec!["b".to_owned()],
            ..Request::default()
        },
    );
    assert_eq!(labels(&plan, plan.running_needs(&plan.jobs[3])), ["a"]);
}

#[test]
fn a_cell_needs_no_other_cell_and_a_once_gate_needs_them_all() {
    let plan = plan(CELLS, Request::default());
    let all: Vec<usize> = (0..plan.jobs.len()).collect();
    assert_eq!(
        labels(&plan, all),
        ["build (1)", "build (2)", "merge", "pack (1)", "pack (2)"]
    );
    assert_eq!(
        labels(&plan, plan.all_needs(&plan.jobs[3])),
        ["build (1)", "merge"]
    );
    assert_eq!(
        labels(&plan, plan.all_needs(&plan.jobs[2])),
        ["build (1)", "build (2)"]
    );
}

fn one_cell(request: Request) -> Request {
    Request {
        cells: vec!["n=2".to_owned()],
        ..request
    }
}

#[test]
fn under_cell_a_once_gate_runs_only_when_named() {
    assert!(!plan(CELLS, one_cell(Request::default())).jobs[1].is_selected());
    assert!(plan(CELLS, one_cell(named(&["merge"]))).jobs[1].runs());
}

#[test]
fn a_condition_that_only_the_run_can_answer_stays_open() {
    let config = "gate = [
        { name = 'a', steps = [{ run = 'echo x', capture = 'c' }] },
        { name = 'b', when = \"captured.c == 'x'\", steps = ['echo {{ env.UNSET }}'] },
        { name = 'c', when = 'ci' },
    ]";
    assert_eq!(
        decisions(&plan(config, Request::default()))[1..],
        [
            "b: a default gate, if `captured.c == 'x'`",
            "c: `ci` is false"
        ]
    );
}

#[test]
fn a_long_chain_stores_one_need_for_each_job() {
    let gates: String = (0..1000)
        .map(|number| format!("[[gate]]\nname = 'g{number}'\n"))
        .collect();
    let plan = plan(
        &format!("matrix.axes.n = [1, 2]\n{gates}"),
        Request::default(),
    );
    assert_eq!(
        plan.jobs.iter().map(|job| job.needs.len()).sum::<usize>(),
        2 * 999
    );
}

#[test]
fn a_compiler_that_a_substitution_names_is_unknown() {
    for variable in gates_host::compilers::PROGRAM_VARIABLES {
        let config = format!("[[gate]]\nname = 'build'\nsteps = ['{variable}=$(cat where) make']");
        let plan = plan(&config, Request::default());

        let commands = commands::planned_commands(&plan.scope, &plan.config.gates[0]);

        assert!(
            commands.iter().any(|command| command.has_unknown_program),
            "{variable}"
        );
    }
}
