//! GPU leases, with a stand-in for nvidia-smi that lists two GPUs. No test here uses a real one.

use crate::config::refused;
#[cfg(unix)]
use crate::support::system;
use crate::support::{Project, Running, first_on_path, gate_of, on_path, xtask};

const TWO_GPUS: &str = "0, GPU-a, 9.0\n1, GPU-b, 8.6\n";
const SHOW: &str = "helper env CUDA_VISIBLE_DEVICES";

pub fn with_two_gpus(project: Project) -> Project {
    project.fake_tool("bin/nvidia-smi", TWO_GPUS);
    project.write("../GPU-a", "").write("../GPU-b", "");
    let bin = project.outside.join("bin");
    first_on_path(project, &[bin])
}

/// Another checkout and state folder on the same host.
fn beside(first: &Project, config: &str) -> Project {
    with_two_gpus(Project::new(config)).env("GATES_GPU_LEASES", first.outside.join("leases"))
}

fn holding(gpus: &str) -> String {
    format!("{}gpus = {gpus}", gate_of(&format!("'{SHOW} + hold work'")))
}

fn waiting(project: &Project, notice: &str) -> Running {
    let mut running = project.start("gate");
    running.wait_for_notice(notice);
    running
}

#[test]
fn facts_and_leases_follow_the_callers_variable() {
    let steps = format!(
        "'echo {{{{ gpu.count }}}} {{{{ gpu.archs }}}}', {{ run = '{SHOW}', gpus = 'all' }}, {{ run = '{SHOW}', gpus = 0 }},
        {{ run = 'echo {{{{ env.CUDA_VISIBLE_DEVICES }}}}', gpus = 1 }}"
    );
    let project = with_two_gpus(Project::new(&format!(
        "{}when = 'gpu.found'",
        gate_of(&steps)
    )));

    assert_eq!(
        project.output(),
        "2 86 90\nCUDA_VISIBLE_DEVICES=GPU-a,GPU-b\nCUDA_VISIBLE_DEVICES=-1\nGPU-a\n"
    );

    let project = project.env("CUDA_VISIBLE_DEVICES", "1");
    assert_eq!(
        project.output(),
        "1 86\nCUDA_VISIBLE_DEVICES=GPU-b\nCUDA_VISIBLE_DEVICES=-1\nGPU-b\n"
    );

    let project = project.env("CUDA_VISIBLE_DEVICES", "-1");
    project
        .run("gate")
        .passes()
        .says("skipped  `gpu.found` is false");

    let left = gates_host::files::list(&project.outside.join("leases")).unwrap();
    assert_eq!(
        Vec::from_iter(left.iter().map(|entry| entry.file_name())),
        ["queue"]
    );
}

/// With an nvidia-smi that also knows the bus ids, and the mebibytes that are `used`.
#[cfg(unix)]
pub fn with_described_gpus(project: Project, used: [u32; 2]) -> Project {
    let script = format!(
        "#!/bin/sh\n\
         case $1 in *memory.used*) cat '{}' ;; *) printf '{TWO_GPUS}' ;; esac\n",
        project.outside.join("gpus").display()
    );
    project.write_executable("../bin/nvidia-smi", &script);
    fill_gpus(&project, used);

    let bin = project.outside.join("bin");
    first_on_path(project, &[bin])
}

#[cfg(unix)]
fn fill_gpus(project: &Project, [first, second]: [u32; 2]) {
    project.write(
        "../gpus",
        format!(
            "0, GPU-a, 00000000:3B:00.0, Disabled, {first}\n\
             1, GPU-b, 00000000:AF:00.0, [N/A], {second}\n"
        ),
    );
}

#[cfg(unix)]
#[test]
fn a_lease_takes_the_emptiest_gpu_and_names_it_by_number() {
    let steps = format!(
        "'{SHOW} CUDA_DEVICE_ORDER', {{ run = '{SHOW}', gpus = 1 }}, '$TEST_XTASK gate inner'"
    );
    let config = format!(
        "env.CUDA_DEVICE_ORDER = 'FASTEST_FIRST'\n{}gpus = 1\n\
         [[gate]]\nname = 'inner'\ndefault = false\nneeds = []\ngpus = 1\nsteps = ['{SHOW}']",
        gate_of(&steps)
    );

    let outcome = with_described_gpus(Project::new(&config), [79_000, 0])
        .run("gate")
        .passes()
        .says("CUDA_DEVICE_ORDER=PCI_BUS_ID\n");
    assert_eq!(outcome.all().matches("CUDA_VISIBLE_DEVICES=1\n").count(), 3);

    let all = Project::with_steps(&format!("{{ run = '{SHOW}', gpus = 'all' }}"));
    assert_eq!(
        with_described_gpus(all, [79_000, 0]).output(),
        "CUDA_VISIBLE_DEVICES=0,1\n"
    );
}

#[cfg(unix)]
#[test]
fn memory_counts_as_it_is_when_the_wait_ends() {
    let first = with_two_gpus(Project::new(&holding("2")));
    let first_run = first.start("gate");
    let work = first.held("work");

    let second = Project::with_steps(&format!("{{ run = '{SHOW}', gpus = 1 }}"))
        .env("GATES_GPU_LEASES", first.outside.join("leases"));
    let second = with_described_gpus(second, [0, 9000]);
    let second_run = waiting(&second, "holds 2");
    fill_gpus(&second, [9000, 0]);

    work.release();
    first_run.finish().passes();
    second_run.finish().passes().says("DEVICES=1\n");
}

#[test]
fn a_jetsons_gpu_gets_a_name_that_cuda_takes() {
    let project = Project::with_steps(&format!("{{ run = '{SHOW}', gpus = 1 }}"));
    let project = with_two_gpus(project);
    project.fake_tool("bin/nvidia-smi", "0, 7c1e22aa-0000-5000, 8.7\n");
    assert_eq!(project.output(), "CUDA_VISIBLE_DEVICES=0\n");

    let project = project.env("CUDA_VISIBLE_DEVICES", "GPU-7c1e");
    assert_eq!(project.output(), "CUDA_VISIBLE_DEVICES=0\n");
}

#[test]
fn a_gates_lease_covers_its_cleanup_and_outranks_env() {
    let steps = format!("'{SHOW}', {{ run = '{SHOW}', gpus = 1 }}");
    let config = format!(
        "env.CUDA_VISIBLE_DEVICES = '7'\n{}gpus = 2\ncleanup = ['{SHOW}']",
        gate_of(&steps)
    );
    let output = with_two_gpus(Project::new(&config))
        .output()
        .replace("CUDA_VISIBLE_DEVICES=", "");
    assert_eq!(output, "GPU-a,GPU-b\nGPU-a\nGPU-a,GPU-b\n");

    refused(
        &gate_of("{ run = 'x', gpus = 1, env.CUDA_VISIBLE_DEVICES = '' }"),
        "`gpus` decides CUDA_VISIBLE_DEVICES",
    );

    refused(
        &format!("{}cleanup = [{{ run = 'x', gpus = 1 }}]", gate_of("")),
        "cleanup cannot wait for a GPU",
    );

    refused(&format!("{}gpus = 'two'", gate_of("")), "a number of GPUs");
    refused(
        &format!("{}gpus = 1", gate_of("{ run = 'x', gpus = 2 }")),
        "this step's gate has fewer GPUs",
    );
}

#[test]
fn too_few_gpus_stop_the_run_before_any_step() {
    let project = with_two_gpus(Project::with_steps(
        "'echo ran', { run = 'true', gpus = 3 }",
    ));
    project
        .run("gate")
        .exits(3)
        .says("g needs 3 GPUs, and this host has 2")
        .never_says("ran");

    project
        .config(&gate_of(
            "{ run = 'false', gpus = 3, when = 'gpu.count >= 3' }",
        ))
        .run("gate")
        .passes();

    on_path(Project::new(&holding("'all'")), &[])
        .run("gate")
        .exits(3)
        .says("this host has none");
}

#[test]
#[cfg(unix)]
fn a_broken_driver_stops_just_the_runs_that_depend_on_the_gpus() {
    let project = Project::new(
        "params.test = { default = true }\n\
         [[gate]]\nname = 'build'\nsteps = ['true']\n\
         [[gate]]\nname = 'test'\nwhen = 'gpu.found and params.test'\nsteps = ['false']\n\
         [[gate]]\nname = 'step'\nsteps = [{ run = 'false', when = 'params.test and gpu.count > 1' }]",
    );
    let script = "#!/bin/sh\necho 'version mismatch'; exit 18\n";
    project.write_executable("../broken/nvidia-smi", script);
    let project = on_path(project, &["broken"]);

    for gate in ["test", "step"] {
        let outcome = project.run(&format!("gate --only {gate}")).exits(3);
        outcome.says("depends on the GPUs, and nvidia-smi says: version mismatch");
    }
    for arguments in ["gate build", "gate -p test=false", "gate test --skip test"] {
        project.run(arguments).passes().never_says("nvidia-smi");
    }

    let project = project.env("CUDA_VISIBLE_DEVICES", "-1");
    project.run("gate").passes();
}

#[test]
#[cfg(unix)]
fn only_a_list_of_gpus_is_an_answer_from_nvidia_smi() {
    let project = Project::new(
        "[[gate]]\nname = 'build'\nsteps = ['true']\n\
         [[gate]]\nname = 'test'\nwhen = 'gpu.found'\nsteps = ['true']",
    );
    project.write_executable("../broken/nvidia-smi", "");
    let project = on_path(project, &["broken"]);
    let program = project.outside.join("broken/nvidia-smi");
    let check = |problem: &str| {
        project.run("gate").exits(3).says(problem);
        project.run("gate build").passes();
    };

    for (script, problem) in [
        (
            "#!/bin/sh\necho No devices were found; exit 6",
            "No devices",
        ),
        (
            "#!/bin/sh\necho Unable to determine the handle",
            "Unable to",
        ),
        ("#!/bin/sh\necho '0, [Unknown Error], 9.0'", "Unknown Error"),
        (
            "#!/bin/sh\necho '0, GPU-a, 9.0'; echo Unable to",
            "Unable to",
        ),
        ("#!/gone", "cannot start"),
    ] {
        std::fs::write(&program, script).unwrap();
        check(problem);
    }

    std::fs::remove_file(&program).unwrap();
    std::os::unix::fs::symlink("gone", &program).unwrap();
    check("is no program");

    // Slurm gives this to a job without a GPU.
    let project = project.env("CUDA_VISIBLE_DEVICES", "NoDevFiles");
    project.run("gate").passes();
}

#[test]
fn a_result_does_not_stand_for_another_kind_of_gpu() {
    let project = with_two_gpus(Project::new(&format!(
        "{}sources = 'a'",
        gate_of("{ run = 'true', gpus = 1 }")
    )));
    project.write("a", "").settle();

    let outcomes = [TWO_GPUS, TWO_GPUS, "0, GPU-a, 12.0\n1, GPU-b, 8.6\n"].map(|gpus| {
        project.fake_tool("bin/nvidia-smi", gpus);
        project
            .run("gate --format json")
            .passes()
            .outcomes()
            .remove(0)
    });
    assert_eq!(outcomes, ["g passed", "g cached", "g passed"]);
}

#[test]
fn runs_are_served_in_their_order_and_a_dead_waiter_holds_up_nobody() {
    let first = with_two_gpus(Project::new(&holding("1"))).env("USER", "ada");
    let [large, killed, small] = ["2", "2", "1"].map(|gpus| beside(&first, &holding(gpus)));
    let first_run = first.start("gate");
    let first_work = first.held("work");
    let large_run = waiting(&large, "g waits for 2 GPUs: ada's g in ");
    let mut killed_run = waiting(&killed, "is next");

    // A GPU is free, but the large one was first.
    let small_run = waiting(&small, "is next");
    killed_run.child.kill().unwrap();
    first_work.release();
    let large_work = large.held("work");
    assert!(small.all_held().is_empty());

    large_work.release();
    small.held("work").release();
    for (run, gpus) in [
        (first_run, "GPU-a\n"),
        (large_run, "GPU-a,GPU-b\n"),
        (small_run, "GPU-a\n"),
    ] {
        run.finish().passes().says(gpus);
    }
}

#[test]
fn a_wait_ends_with_the_gates_timeout_or_a_cancel() {
    let first = with_two_gpus(Project::new(&holding("2")));
    let run = first.start("gate");
    let work = first.held("work");
    let config = format!(
        "{}cleanup = ['echo cleaned']\ntimeout = ",
        gate_of("{ run = 'true', gpus = 1 }")
    );

    beside(&first, &format!("{config}'200ms'"))
        .run("gate")
        .exits(1)
        .says("the gate's timeout")
        .says("cleaned\n");

    #[cfg(unix)]
    {
        let second = beside(&first, &format!("{config}'1h'"));
        let cancelled = waiting(&second, "waits for 1 GPU");
        system::signal(cancelled.pid() as i32, libc::SIGINT);
        cancelled.finish().exits(130).says("cleaned\n");
    }

    work.release();
    run.finish().passes();
}

#[test]
fn what_a_lease_leaves_running_is_ended_and_an_inner_run_takes_from_it() {
    let steps = "{ run = 'helper leave daemon server', gpus = 2 }, 'helper hold between', \
                 { run = '$TEST_XTASK gate inner', gpus = 2 }";
    let inner = format!(
        "[[gate]]\nname = 'inner'\ndefault = false\nneeds = []\ngpus = 1\nsteps = ['{SHOW}']"
    );
    let project = with_two_gpus(Project::new(&(gate_of(steps) + &inner)));
    let run = project.start("gate");
    let between = project.held("between");
    project.held("server").assert_ends();

    between.release();
    run.finish().passes().says("CUDA_VISIBLE_DEVICES=GPU-a\n");
}

#[test]
fn after_a_kill_the_lease_lasts_through_the_guardians_cleanup() {
    let first = with_two_gpus(Project::new(&format!(
        "{}\ncleanup = ['helper use-gpus cleanup + hold cleanup']",
        holding("2")
    )));
    let mut run = first.start("gate");
    let _work = first.held("work");
    run.child.kill().unwrap();
    let cleanup = first.held("cleanup");
    let second = beside(&first, &holding("1"));
    let second_run = waiting(&second, "holds 2");
    cleanup.release();
    second.held("work").release();
    second_run.finish().passes();
    first.wait_for_guardians();
    assert!(first.marks().contains(&"uses cleanup".to_owned()));
}

#[cfg(unix)]
#[test]
fn with_the_guardian_killed_too_the_lease_lasts_as_long_as_its_processes() {
    let first = with_two_gpus(Project::new(&holding("2")));
    let mut run = first.start("gate");
    let work = first.held("work");
    assert!(system::kill_guardian(&run));

    run.child.kill().unwrap();
    run.child.wait().unwrap();
    let second = beside(&first, &holding("1"));
    let second_run = waiting(&second, "holds 2");
    work.release();
    second.held("work").release();
    second_run.finish().passes();
}

#[test]
#[cfg(unix)]
fn users_cannot_remove_each_others_claims_also_in_an_older_folder() {
    let project = with_two_gpus(Project::new(&format!("{}gpus = 1", gate_of("'true'"))));

    for _new_then_existing in 0..2 {
        project.run("gate").passes();

        let folder = std::fs::File::open(project.outside.join("leases")).unwrap();
        let mode = gates_host::files::mode(&folder.metadata().unwrap()).unwrap();
        assert_eq!(mode & 0o1777, 0o1777);
        gates_host::files::set_mode(&folder, 0o777).unwrap();
    }
}

/// The numbers of the runs that have got their GPUs, in order.
#[cfg(unix)]
fn users(host: &Project) -> Vec<usize> {
    Vec::from_iter(
        host.marks()
            .iter()
            .filter_map(|mark| mark.strip_prefix("uses ")?.parse::<usize>().ok()),
    )
}

#[cfg(unix)]
#[test]
#[ignore = "needs root, to run as several users"]
fn twenty_runs_of_several_users_with_random_kills_never_share_a_gpu() {
    use std::os::unix::process::CommandExt;

    use crate::support::{Dice, finish, helper, wait_until};

    let mut host = with_two_gpus(Project::empty());
    let mut dice = Dice(1);

    // The build folder may be closed to other users.
    host.use_copy_of_xtask("xtask");
    finish(host.tool("cp").arg(helper()).arg("../worker")).passes();

    for number in 0..20 {
        let work = format!("run = '../../worker detach deaf + use-gpus {number} + sleep 150'");
        let gpus = dice.pick(&["1", "1", "2"]);
        let gate = [
            format!("{}gpus = {gpus}", gate_of(&format!("{{ {work} }}"))),
            gate_of(&format!("{{ {work}, gpus = {gpus} }}")),
        ];
        host.write(
            &format!("{number}/.config/gates.toml"),
            format!("version = 1\n{}", gate[number % 2]),
        );
    }

    finish(
        host.write("../marks", "")
            .tool("chmod")
            .args(["-R", "a+rwX,+t"])
            .arg(&host.outside),
    )
    .passes();

    let mut runs = Vec::from_iter((0..20).map(|number| {
        let mut command = host.tool("sh");
        command
            .args(["-c", "umask 077; exec ../../xtask gate"])
            .current_dir(host.path(&number.to_string()));
        command
            .env("GATES_HOME", host.path(&format!("{number}/state")))
            .uid(61_000 + number % 4)
            .gid(61_000);
        Running::start(&mut command)
    }));

    let mut killed = Vec::new();
    for round in 1..=8 {
        wait_until("another run has its GPUs", || users(&host).len() >= round);
        let victim = if round % 4 == 0 {
            dice.below(20)
        } else {
            *users(&host).last().unwrap()
        };

        if dice.below(2) == 0 {
            system::kill_guardian(&runs[victim]);
        }

        runs[victim].child.kill().unwrap();
        killed.push(victim);
    }

    for (number, run) in runs.into_iter().enumerate() {
        let outcome = run.finish();
        assert!(
            killed.contains(&number) || (outcome.code == Some(0) && users(&host).contains(&number)),
            "{}",
            outcome.all()
        );
    }

    assert_eq!(
        host.marks().iter().find(|mark| mark.starts_with("shared")),
        None
    );
}

#[test]
fn a_run_inside_a_lease_does_not_wait_for_one_that_waits_for_that_lease() {
    let other = with_two_gpus(Project::new(&holding("1")));
    let steps = format!(
        "'helper hold outer', {{ run = ['{}', '-C', '{}', 'gate'] }}",
        xtask().display(),
        other.root.display()
    );
    let outer =
        beside(&other, &format!("{}gpus = 2", gate_of(&steps))).env("GATES_HOME", &other.home);
    let outer_run = outer.start("gate");
    let before_inner = outer.held("outer");
    let other_run = waiting(&other, "holds 2");
    before_inner.release();

    outer_run
        .finish()
        .exits(1)
        .says("the run that holds this checkout waits for the GPUs");

    other.held("work").release();
    other_run.finish().passes();
}

#[cfg(unix)]
#[test]
fn a_waiter_that_has_been_suspended_for_a_while_is_passed_over() {
    let first = with_two_gpus(Project::new(&holding("1")));
    let first_run = first.start("gate");
    let work = first.held("work");
    let large = beside(&first, &format!("{}gpus = 2", gate_of("")));
    let suspended = waiting(&large, "holds 1");
    system::signal(suspended.pid() as i32, libc::SIGSTOP);
    crate::support::wait_until("it has stopped", || {
        system::state(suspended.pid()) == Some('T')
    });

    for entry in gates_host::files::list(&first.outside.join("leases")).unwrap() {
        gates_host::files::set_modified(&entry.path(), std::time::UNIX_EPOCH).unwrap();
    }

    beside(&first, &gate_of(&format!("{{ run = '{SHOW}', gpus = 1 }}")))
        .run("gate")
        .passes()
        .says("=GPU-b");

    system::signal(suspended.pid() as i32, libc::SIGCONT);
    work.release();
    first_run.finish().passes();
    suspended.finish().passes();
}

/// A gate that needs no other, marks its `jobs`, and waits.
fn holding_gate(name: &str) -> String {
    format!(
        "[[gate]]\n\
         name = '{name}'\n\
         needs = []\n\
         steps = ['helper mark {{{{ jobs }}}} + hold work']\n"
    )
}

#[test]
fn gates_side_by_side_share_the_jobs() {
    let project = Project::new(&["a", "b", "c"].map(holding_gate).concat());
    let run = project.start("gate -j 8");
    let all = [(); 3].map(|()| project.held("work"));
    let mut shares = project.take_marks();
    shares.sort();
    assert_eq!(shares, ["2", "3", "3"]);

    for work in all {
        work.release();
    }

    run.finish().passes();

    let late = holding_gate("late").replace("needs = []", "needs = ['free']");
    project.config(&format!(
        "jobs = 1\n{}[[gate]]\nname = 'free'\nneeds = []\nsteps = ['helper hold free']\n{late}",
        holding_gate("a")
    ));
    let mut run = project.start("gate");
    let first = project.held("work");
    project.held("free").release();
    run.wait_for_notice("late waits, since other gates have all the jobs");
    assert_eq!(project.marks(), ["1"]);

    first.release();
    project.held("work").release();
    run.finish().passes();
}
