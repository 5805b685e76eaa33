//! `xtask ci gitlab`, its file, and the jobs in it. What the file holds is tested beside the generator.

use crate::support::{Project, gate_of};

const FILE: &str = ".gitlab-ci.yml";

#[test]
fn the_pipeline_is_written_checked_and_reported_when_stale() {
    let project = Project::new(&format!("[ci.workflow.checks]\n{}", gate_of("'true'")));
    project
        .run("ci gitlab --check")
        .exits(1)
        .says(".gitlab-ci.yml is missing");
    project
        .run("ci gitlab --write")
        .passes()
        .says("wrote .gitlab-ci.yml");
    assert_eq!(project.read(FILE), project.run("ci gitlab").passes().stdout);

    project.write(
        FILE,
        format!("\u{feff}{}", project.read(FILE).replace('\n', "\r\n")),
    );
    project.run("ci gitlab --check").passes();
    project
        .run("doctor")
        .passes()
        .says(".gitlab-ci.yml is up to date")
        .never_says(".github");

    project.config(&format!(
        "ci.runs-on = 'gpu'\n[ci.workflow.checks]\n{}",
        gate_of("'true'")
    ));
    project
        .run("ci gitlab --check")
        .exits(1)
        .says("+  tags: [\"gpu\"]");
    project.run("doctor").says("run `xtask ci gitlab --write`");
}

#[test]
fn a_pipeline_of_the_users_stays_and_can_include_another_file() {
    let project = Project::with_command("true");
    project.write(FILE, "mine: {}");
    project
        .run("ci gitlab --write")
        .exits(2)
        .says("name another `file`");

    project.config(&format!(
        "ci.gitlab.file = 'ci/gates.yml'\n{}",
        gate_of("'true'")
    ));
    project.run("ci gitlab --write").passes();
    assert_eq!(project.read(FILE), "mine: {}");
    assert!(!project.read("ci/gates.yml").contains("stage"));

    project.config(&format!(
        "ci.gitlab.file = '../gates.yml'\n{}",
        gate_of("'true'")
    ));
    project
        .run("ci gitlab --write")
        .exits(2)
        .says("no YAML file of the repository");
}

#[test]
fn the_usual_file_is_stale_once_another_is_named() {
    let project = Project::with_command("true");
    project.run("ci gitlab --write").passes();

    project.config(&format!(
        "ci.gitlab.file = 'ci/gates.yml'\n{}",
        gate_of("'true'")
    ));
    project.run("ci gitlab --write");
    project.run("ci gitlab --check").exits(1).says(FILE);
}

#[test]
fn init_writes_for_gitlab_where_the_remote_is_there() {
    let project = Project::empty();
    project
        .write("Makefile", "all:\n")
        .git("init; remote add origin git@gitlab.example:a/github-sync.git");

    project.run("init").passes().says("xtask ci gitlab --write");
    project
        .run("ci gitlab --write")
        .passes()
        .never_says("warning");
}

#[test]
fn init_writes_for_github_where_only_a_mirror_is_on_gitlab() {
    let project = Project::empty();
    project
        .write("Makefile", "all:\n")
        .write(".gitlab-ci.yml", "")
        .git("init; remote add origin https://user:token@github.example/a/b.git");

    project.run("init").passes().says("xtask ci github --write");
}

#[test]
fn each_gate_gets_a_folded_section_and_the_failure_follows_them() {
    let project = Project::with_command("helper say wrong + exit 1").env("GITLAB_CI", "true");
    let output = project.run("gate").exits(1).stdout;

    let (_, rest) = output
        .split_once(":gate_1[collapsed=true]\r\x1b[0Kg\n")
        .expect(&output);
    let (inside, after) = rest.split_once("\x1b[0Ksection_end:").expect(&output);
    assert!(
        inside.contains("wrong") && after.contains("wrong"),
        "{output}"
    );
}

#[test]
fn a_failed_run_is_collected_but_no_file_with_a_secret() {
    let project = Project::new(&format!(
        "{}secrets = ['TOKEN']\nartifacts = ['out']",
        gate_of(
            "'mkdir out; echo fine > out/report; echo $TOKEN > out/leak; helper say said + exit 1'"
        )
    ))
    .env("TOKEN", "ghp_0123456789abcdefghij");

    project.run("gate --collect ../kept").exits(1);
    assert_eq!(project.read("../kept/artifacts/out/report"), "fine\n");
    assert!(!project.has("../kept/artifacts/out/leak"));
    assert!(project.read("../kept/logs/000000.log").contains("said"));
}

#[cfg(unix)]
mod jobs {
    use std::process::Command;

    use gates_host::files;
    use serde_json::Value;

    use super::*;
    use crate::support::{
        Outcome, Running, finish, helper, provided, repository, server, system, xtask,
    };

    const PIPELINE: &str = r#"
params.word.default = "it's $5"
matrix.axes = { cuda = ["12", "13"], shard = [1, 2] }
[[gate]]
name = "build"
axes = ["cuda"]
outputs = ["build/{{ matrix.cuda }}"]
steps = ["mkdir -p build; echo {{ matrix.cuda }} > build/{{ matrix.cuda }}; touch undeclared", { run = "echo v1", capture = "v" }]
[[gate]]
name = "test"
artifacts = ["dist/{{ cell }}"]
steps = ["test ! -e undeclared; mkdir -p dist; cp build/* dist/{{ cell }}; helper mark $(cat build/*) {{ captured.v }}"]
[[gate]]
name = "publish"
once = true
steps = ["helper mark $(ls dist) {{ params.word }} {{ date }} $(git status --porcelain .xtask)"]
"#;

    const MARKS: [&str; 5] = [
        "12 v1",
        "12 v1",
        "13 v1",
        "13 v1",
        "12-1 12-2 13-1 13-2 it's $5 2031-02-03",
    ];

    /// Commits the config with its pipeline, and returns that. A runner downloads xtask.
    fn committed(project: &Project, config: &str) -> Value {
        let launcher = format!("#!/bin/sh\nexec '{}' \"$@\"\n", xtask().display());
        let sha256 = gates_host::hash::sha256(launcher.as_bytes()).unwrap();
        let address = server::http(move |_| (200, launcher.clone().into_bytes()));

        project
            .config(&format!(
                "ci.xtask = {{ url = '{address}/xtask', sha256 = '{sha256}' }}\n{config}"
            ))
            .run("ci gitlab --write")
            .passes();
        project.commit();
        serde_saphyr::from_str(&project.read(FILE)).unwrap()
    }

    fn job_names(pipeline: &Value) -> Vec<&String> {
        let stages = pipeline["stages"].as_array().unwrap();
        let stage_of = |name: &String| {
            let template = pipeline[name]["extends"].as_str()?;
            stages
                .iter()
                .position(|stage| *stage == pipeline[template]["stage"])
        };

        let mut names = Vec::from_iter(pipeline.as_object().unwrap().keys());
        names.retain(|name| stage_of(name).is_some());
        names.sort_by_key(|name| stage_of(name));
        names
    }

    fn on_a_runner(project: &Project, program: &str) -> Command {
        let mut command = project.tool(program);
        command.envs([
            ("CI", "true"),
            ("GITLAB_CI", "true"),
            ("CI_DISPOSABLE_ENVIRONMENT", "true"),
            ("CI_PIPELINE_SOURCE", "push"),
            ("CI_PIPELINE_CREATED_AT", "2031-02-03T23:59:59Z"),
        ]);
        command
    }

    fn archive_of(job: &str) -> String {
        format!("../{}.tar", job.replace('/', "-"))
    }

    /// Runs each job in a clean checkout that has only the artifacts of its `needs`.
    fn run_all(project: &Project, pipeline: &Value, run: impl Fn(&str) -> Outcome) {
        for name in job_names(pipeline) {
            project.git("clean -ffdxq");
            for need in pipeline[name]["needs"].as_array().unwrap() {
                let archive = archive_of(need["job"].as_str().unwrap());
                assert!(project.has(&archive), "{name} needs a job that has not run");
                if need["artifacts"] == true {
                    finish(project.tool("tar").args(["-xf", &archive])).passes();
                }
            }

            run(name).passes();

            let artifacts = &pipeline[name]["artifacts"];
            let paths = artifacts["paths"]
                .as_array()
                .unwrap()
                .iter()
                .map(|path| path.as_str().unwrap());
            finish(
                project
                    .tool("tar")
                    .args(["-cf", &archive_of(name)])
                    .args(paths),
            )
            .passes();
            assert!(
                project
                    .read(artifacts["reports"]["junit"].as_str().unwrap())
                    .contains("testcase")
            );
        }
    }

    /// One of a job's scripts, as a runner starts it.
    fn script(project: &Project, pipeline: &Value, name: &str, key: &str) -> Command {
        let job = &pipeline[name];
        let template = &pipeline[job["extends"].as_str().unwrap()];
        let lines = template[key]
            .as_array()
            .unwrap()
            .iter()
            .map(|line| line.as_str().unwrap());
        let text = Vec::from_iter(lines).join("\n");

        let mut command;
        if name.contains("windows") {
            project.write(
                "../job.ps1",
                format!("$ErrorActionPreference = 'Stop'\n{text}\nexit $LASTEXITCODE"),
            );
            command = on_a_runner(project, "pwsh");
            command.args(["-NoProfile", "-File", "../job.ps1"]).envs([
                ("POWERSHELL_TELEMETRY_OPTOUT", "1"),
                ("POWERSHELL_UPDATECHECK", "Off"),
                ("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1"),
            ]);
        } else {
            command = on_a_runner(project, "sh");
            command.args(["-ec", &text]);
        }

        command.env("CI_PROJECT_DIR", &project.root);
        for variables in [pipeline, template, job].map(|level| level["variables"].as_object()) {
            for (variable, value) in variables.into_iter().flatten() {
                command.env(
                    variable,
                    value.as_str().or(value["value"].as_str()).unwrap(),
                );
            }
        }
        command
    }

    /// With xtask on PATH, since a download needs curl.
    fn committed_without_download(project: Project, config: &str) -> (Project, Value) {
        files::create_dir_all(&project.outside.join("bin")).unwrap();
        files::symlink(&xtask(), &project.outside.join("bin/xtask")).unwrap();

        let path = format!(
            "{}:{}:{}",
            project.outside.join("bin").display(),
            helper().parent().unwrap().display(),
            provided("PATH")
        );
        let project = project.env("PATH", path);

        project.config(config).run("ci gitlab --write").passes();
        project.commit();
        let pipeline = serde_saphyr::from_str(&project.read(FILE)).unwrap();
        (project, pipeline)
    }

    #[test]
    fn jobs_in_clean_checkouts_do_what_one_run_does() {
        let (project, pipeline) = committed_without_download(Project::empty(), PIPELINE);
        run_all(&project, &pipeline, |name| {
            finish(&mut script(&project, &pipeline, name, "script"))
        });
        assert_eq!(project.marks(), MARKS);

        project.config(&PIPELINE.replace("\"13\"", "\"14\""));
        finish(&mut script(
            &project,
            &pipeline,
            job_names(&pipeline)[0],
            "script",
        ))
        .exits(1)
        .says("out of date");
    }

    #[test]
    fn the_after_script_cleans_up_after_a_cancel_that_kills_everything() {
        let config = format!(
            "{}cleanup = ['helper mark cleaned']",
            gate_of("'helper hold step'")
        );
        let (project, pipeline) = committed_without_download(Project::empty(), &config);
        let name = job_names(&pipeline)[0];

        let running = Running::start(&mut script(&project, &pipeline, name, "script"));
        let _step = project.held("step");
        system::kill_runner_and_guardian(running);

        // The new container has only the checkout.
        files::remove(&project.home).unwrap();
        finish(&mut script(&project, &pipeline, name, "after_script")).passes();
        assert_eq!(project.marks(), ["cleaned"]);
    }

    #[test]
    fn a_merge_request_gets_only_the_keys_that_read_the_cache() {
        let config = format!(
            "cache.remote = {{ bucket = 'b', endpoint = 'http://127.0.0.1:1', write = 'ci' }}\n\
             {}secrets = ['AWS_ACCESS_KEY_ID']",
            gate_of("'helper mark $AWS_ACCESS_KEY_ID ${AWS_ACCESS_KEY_ID_READ_ONLY:-unset}'")
        );
        let project = Project::empty()
            .env("AWS_ACCESS_KEY_ID", "writing-key")
            .env("AWS_ACCESS_KEY_ID_READ_ONLY", "reading-key");
        let (project, pipeline) = committed_without_download(project, &config);

        for request in ["", "7"] {
            let mut job = script(&project, &pipeline, job_names(&pipeline)[0], "script");
            finish(job.env("CI_MERGE_REQUEST_IID", request)).passes();
        }
        assert_eq!(project.marks(), ["writing-key unset", "reading-key unset"]);
    }

    /// PowerShell on Linux reads the scripts as it does on Windows.
    #[test]
    #[ignore = "needs pwsh"]
    fn the_scripts_for_windows_run_in_powershell() {
        let config = format!("ci.runs-on = 'windows'\n{PIPELINE}");
        let (project, pipeline) = committed_without_download(Project::empty(), &config);

        run_all(&project, &pipeline, |name| {
            finish(&mut script(&project, &pipeline, name, "script")).passes();
            finish(&mut script(&project, &pipeline, name, "after_script"))
        });
        assert_eq!(project.marks(), MARKS);
    }

    #[test]
    #[ignore = "needs gitlabci-local and curl"]
    fn gitlabci_local_runs_each_job_with_a_downloaded_xtask() {
        let project = Project::empty();
        let pipeline = committed(&project, &PIPELINE.replace("it's $5", "plain"));

        run_all(&project, &pipeline, |name| {
            let mut command = on_a_runner(&project, "gitlabci-local");
            finish(
                command
                    .args(["--host", "--no-regex", name])
                    .env("DEBUG_UPDATES_DISABLE", "1"),
            )
        });
        assert_eq!(
            project.marks(),
            MARKS.map(|mark| mark.replace("it's $5", "plain"))
        );
    }

    #[test]
    #[ignore = "needs check-jsonschema"]
    fn each_example_gives_a_pipeline_that_fits_gitlabs_schema_or_a_reason() {
        let mut check = Project::empty().tool("check-jsonschema");
        let folder = tempfile::tempdir().unwrap();
        check.current_dir(folder.path());
        check.args([
            "--builtin-schema",
            "vendor.gitlab-ci",
            "--data-transform",
            "gitlab-ci",
        ]);

        for entry in files::list(&repository().join("examples")).unwrap() {
            let name = entry.file_name().into_string().unwrap();
            let outcome = Project::example(&name).run("ci gitlab");
            if name == "nightly-release" {
                outcome
                    .exits(2)
                    .says("GitLab's checkout has nothing like this `repository`");
                continue;
            }

            // The schema admits anything in a hidden job, so those are checked as plain ones.
            let text = outcome.passes().stdout;
            let unhidden = text.replace("\n.", "\n").replace("\n\".", "\n\"");
            std::fs::write(folder.path().join(format!("{name}.yml")), unhidden).unwrap();
            check.arg(format!("{name}.yml"));
        }
        finish(&mut check).passes();
    }
}
