//! `--send` and `--receive`: what one job of a workflow transfers to the next.

use crate::support::Project;

const CONFIG: &str = "
[[gate]]
name = 'build'
outputs = ['out']
artifacts = ['dist/*']
steps = ['mkdir out dist', 'echo built > out/app', 'echo packed > dist/app.tgz', { run = 'echo 1.2', capture = 'v' }]
[[gate]]
name = 'publish'
steps = ['echo {{ captured.v }}', 'cat dist/app.tgz']
";

/// Another machine, with the files that `sender` has put into ../sent.
fn receiver(sender: &Project, config: &str) -> Project {
    let receiver = Project::new(config);
    for entry in std::fs::read_dir(sender.path("../sent")).unwrap() {
        let file = entry.unwrap();
        let name = format!("../got/{}", file.file_name().display());
        receiver.write(&name, std::fs::read(file.path()).unwrap());
    }
    receiver
}

#[test]
fn artifacts_and_captures_cross_and_outputs_when_asked() {
    for (flag, has_outputs) in [("", false), ("--send-outputs", true)] {
        let sender = Project::new(CONFIG);
        sender
            .run(&format!(
                "gate --skip publish --send ../sent/0.tar.zst {flag}"
            ))
            .passes();

        let receiver = receiver(&sender, CONFIG);
        let outcome = receiver
            .run("gate --only publish --receive ../got --format json")
            .passes();
        assert_eq!(
            (outcome.step_output().as_str(), receiver.has("out/app")),
            ("1.2\npacked\n", has_outputs)
        );
    }
}

#[test]
fn nothing_runs_on_a_part_of_what_was_sent() {
    let sender = Project::new(CONFIG);
    sender
        .run("gate --skip publish --send ../sent/0.tar.zst")
        .passes();

    let receiver = receiver(&sender, CONFIG);
    receiver
        .run("gate --only publish --receive ../got --expect 2")
        .exits(3)
        .says("1 of the 2 files")
        .never_says("$ echo");

    receiver
        .run("gate --only publish --receive ../nowhere")
        .exits(3)
        .never_says("$ echo");

    let whole = std::fs::read(receiver.path("../got/0.tar.zst")).unwrap();
    receiver.write("../got/0.tar.zst", &whole[..whole.len() / 2]);
    receiver
        .run("gate --only publish --receive ../got")
        .exits(3)
        .says("0.tar.zst")
        .never_says("$ echo");
}

#[test]
#[cfg(unix)]
fn the_links_of_two_cells_are_compared_as_links() {
    for (target, code) in [("a", 0), ("{{ matrix.v }}", 1)] {
        let config = format!(
            "[matrix]\naxes = {{ v = ['a', 'b'] }}\n\
             [[gate]]\nname = 'build'\nartifacts = ['dist/*']\n\
             steps = ['rm -rf dist', 'mkdir dist', 'touch dist/a dist/b', 'ln -s {target} dist/link']\n\
             [[gate]]\nname = 'publish'\nonce = true\nsteps = ['true']"
        );
        let sender = Project::new(&config);
        for cell in ["a", "b"] {
            sender
                .run(&format!("gate build --cell {cell} --send ../sent/0.{cell}"))
                .passes();
        }

        receiver(&sender, &config)
            .run("gate --only publish --receive ../got")
            .exits(code);
    }
}

#[test]
fn a_failed_run_sends_nothing_and_no_secret_is_sent() {
    let project = Project::new(&CONFIG.replace("'mkdir out dist'", "'false'"));
    project.run("gate --skip publish --send ../sent/0").exits(1);
    for (step, leak) in [("echo 1.2", "echo $TOKEN"), ("echo built", "echo $TOKEN")] {
        let config = CONFIG
            .replace(step, leak)
            .replace("outputs", "secrets = ['TOKEN']\noutputs");
        let project = Project::new(&config).env("TOKEN", "s3cr3t-value");

        project
            .run("gate --skip publish --send ../sent/0 --send-outputs")
            .exits(1)
            .says("a secret");
        assert!(!project.has("../sent/0"));
    }

    assert!(!project.has("../sent/0"));
}

#[test]
fn every_job_can_be_given_the_same_date() {
    assert_eq!(
        Project::with_command("echo {{ date }}")
            .env("GATES_DATE", "2001-02-03")
            .output(),
        "2001-02-03\n"
    );

    Project::with_command("true")
        .env("GATES_DATE", "today")
        .run("gate")
        .exits(3)
        .says("YYYY-MM-DD");
}

#[test]
fn an_offer_counts_only_with_a_value_and_an_offered_secret_is_masked() {
    let project = Project::with_command("echo $KEPT $PLAIN $HIDDEN")
        .env("KEPT", "runners")
        .env("GATES_SECRET_KEPT", "");
    let project = project
        .env("GATES_VAR_PLAIN", "plain")
        .env("GATES_VAR_HIDDEN", "x");

    assert_eq!(
        project.env("GATES_SECRET_HIDDEN", "s3cr3t-value").output(),
        "runners plain ***\n"
    );
}

#[test]
fn files_arrive_after_setup_and_cleanup_gets_its_captures() {
    let rest =
        "[setup]\nsteps = ['rm -rf dist']\n[cleanup]\nsteps = ['echo last {{ captured.v }}']";
    let config = CONFIG.replace("'echo {{ captured.v }}', ", "") + rest;
    let sender = Project::new(&config);

    sender
        .run("gate --skip publish --send ../sent/0.tar.zst")
        .passes();
    let outcome = receiver(&sender, &config)
        .run("gate --only publish --receive ../got --format json")
        .passes();
    assert_eq!(outcome.step_output(), "packed\nlast 1.2\n");
}

#[test]
fn what_was_built_from_another_commit_is_refused() {
    let sender = Project::new(CONFIG);
    sender.commit();
    sender
        .run("gate --skip publish --send ../sent/0.tar.zst")
        .passes();

    let receiver = receiver(&sender, CONFIG);
    receiver.write("newer", "").commit();
    receiver
        .run("gate --only publish --receive ../got")
        .exits(3)
        .says("built from another commit");
}

#[test]
fn a_file_that_a_job_in_between_has_removed_stays_away() {
    let config =
        format!("{CONFIG}[[gate]]\nname = 'strip'\nneeds = ['build']\nsteps = ['rm out/app']");
    let first = Project::new(&config);
    first
        .run("gate build --send ../sent/0.tar.zst --send-outputs")
        .passes();

    first
        .run("gate --only strip --receive ../sent --send ../sent/1.tar.zst")
        .passes();

    let last = receiver(&first, &config);
    last.run("gate --only publish --receive ../got --expect 2")
        .passes();
    assert!(!last.has("out/app"));
}
