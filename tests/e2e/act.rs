//! Generated workflows, run by act on this machine with no network. GitHub's actions have
//! stand-ins, in tests/act.
#![cfg(unix)]

use std::process::Command;

use gates_host::files;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Outcome, Project, finish, helper, repository, server, xtask};

/// Each action, and its function in the stand-in.
const ACTIONS: [(&str, &str); 5] = [
    ("checkout@v7", "checkout"),
    ("cache@v5/restore", "restore"),
    ("cache@v5/save", "save"),
    ("upload-artifact@v7", "upload"),
    ("download-artifact@v8", "download"),
];

/// The step in `before` gives each job an empty state folder, as a fresh runner has.
const WORKFLOW: &str = r#"
[ci.workflow.gates]
on = { pull_request = {}, push = {} }
before = [{ run = '! command -v xtask && echo "GATES_HOME=$RUNNER_TEMP/state" >> "$GITHUB_ENV"' }]
"#;

const GATES: &str = r#"
[matrix]
axes.cuda = ['12', '13']
fail-fast = false
max-parallel = 1
[[gate]]
name = 'build'
sources = ['main.c']
outputs = ['out/{{ cell }}']
artifacts = ['out/{{ cell }}']
steps = ['helper mark built-{{ cell }}', 'mkdir -p out/{{ cell }}', 'cc main.c -o out/{{ cell }}/app', { run = 'echo 1.2', capture = 'v' }]
[[gate]]
name = 'test'
runs-on = ['self-hosted', 'gpu']
artifacts = ['report-{{ cell }}']
steps = ['echo {{ date }} > report-{{ cell }}', 'out/{{ cell }}/app', 'helper mark tested-{{ cell }}-{{ captured.v }}']
[[gate]]
name = 'version'
once = true
steps = [{ run = 'echo 7', capture = 'number' }]
[[gate]]
name = 'publish'
once = true
when = "event == 'push'"
secrets = ['TOKEN']
steps = ['ls report-12 report-13 out/12/app out/13/app', 'helper mark published-{{ captured.number }}-$TOKEN']
"#;

/// The inputs that the stand-ins read.
const INPUTS: [&str; 5] = ["path", "key", "restore-keys", "name", "pattern"];

/// A composite action that calls one function of the stand-in, with each input in `WITH_<NAME>`.
fn stand_in_action(function: &str) -> Value {
    let mut inputs = serde_json::Map::new();
    let mut env = serde_json::Map::new();
    for input in INPUTS {
        let variable = format!("WITH_{}", input.to_uppercase().replace('-', "_"));
        inputs.insert(input.to_owned(), json!({ "default": "" }));
        env.insert(variable, format!("${{{{ inputs.{input} }}}}").into());
    }

    let script = repository().join("tests/act/stand-in.sh");
    let run = format!("'{}' {function}", script.display());
    json!({
        "name": "stand-in",
        "inputs": inputs,
        "outputs": { "cache-hit": { "value": "${{ steps.it.outputs.cache-hit }}" } },
        "runs": {
            "using": "composite",
            "steps": [{ "id": "it", "shell": "bash", "run": run, "env": env }],
        },
    })
}

/// Sets up the actions and the service behind them. Caches stay from run to run; artifacts do not.
fn set_up_stand_ins(project: &Project) {
    for (action, function) in ACTIONS {
        let text = stand_in_action(function).to_string();
        project.write(&format!("../actions/{action}/action.yml"), text);
    }

    project.remove("../service/artifacts");
    files::create_dir_all(&project.path("../service/artifacts")).unwrap();
    files::create_dir_all(&project.path("../service/cache")).unwrap();
}

/// Commits the project with its workflow, and runs that for an event.
fn act(project: &Project, event: &str) -> Outcome {
    project.run("ci github --write").passes();
    act_as_written(project, event)
}

/// As [`act`], with the workflow that the project has now.
fn act_as_written(project: &Project, event: &str) -> Outcome {
    set_up_stand_ins(project);
    project.commit();

    // The jobs get a copy of the helper, since its own folder holds an xtask too.
    let mut install = project.tool("install");
    finish(install.arg("-D").arg(helper()).arg("../bin/helper")).passes();

    let outside = &project.outside;
    let own_path = std::env::var("PATH").unwrap();
    finish(
        act_command(project, event)
            .env("PATH", format!("{}/bin:{own_path}", outside.display()))
            .env("SERVICE", outside.join("service"))
            .env("ORIGIN", &project.root)
            .env("XDG_CACHE_HOME", outside.join("user"))
            .env("XDG_CONFIG_HOME", outside.join("user"))
            .env("ACT_DISABLE_VERSION_CHECK", "1"),
    )
}

fn act_command(project: &Project, event: &str) -> Command {
    let mut command = project.tool("unshare");
    command.args([
        "--map-root-user",
        "--net",
        "act",
        event,
        "--no-skip-checkout",
        "--action-offline-mode",
    ]);
    command.args([
        "--container-daemon-socket",
        "-",
        "--no-cache-server",
        "--secret",
        "TOKEN=t0ken-value",
    ]);
    command.args(["--secret", "ID=writer", "--secret", "KEY=write-key"]);
    command.args(["--secret", "ID_READ_ONLY=reader"]);
    for label in ["ubuntu-latest", "self-hosted"] {
        command.args(["-P", &format!("{label}=-self-hosted")]);
    }

    for (action, _) in ACTIONS {
        let name = action.split('/').next().unwrap();
        command.args([
            "--local-repository",
            &format!(
                "actions/{name}={}/actions/{name}",
                project.outside.display()
            ),
        ]);
    }
    command
}

fn sorted_marks(project: &Project) -> String {
    let mut marks = project.take_marks();
    marks.sort();
    marks.join(" ")
}

/// Packs this build as ../xtask.tar.gz, and returns the file's SHA-256.
fn packed_xtask(project: &Project, name: &str) -> String {
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(
        Vec::new(),
        flate2::Compression::none(),
    ));
    archive
        .append_path_with_name(xtask(), format!("xtask/{name}"))
        .unwrap();

    let bytes = archive.into_inner().unwrap().finish().unwrap();
    project.write("../xtask.tar.gz", &bytes);
    format!("{:x}", Sha256::digest(bytes))
}

fn downloading(project: &Project, sha256: &str) -> String {
    format!(
        "[ci]\nxtask = {{ url = 'file://{}/xtask.tar.gz', sha256 = '{sha256}' }}\n",
        project.outside.display()
    )
}

#[test]
#[ignore = "needs act"]
fn shards_share_the_one_build_of_their_toolkit() {
    let gates = "
        [matrix]
        axes = { cuda = ['12', '13'], shard = [1, 2] }
        local.cuda = '13'
        [[gate]]
        name = 'build'
        axes = ['cuda']
        outputs = ['built']
        steps = ['helper mark built-{{ cell }}', 'echo {{ matrix.cuda }} > built']
        [[gate]]
        name = 'test'
        artifacts = ['report-{{ cell }}']
        steps = ['helper mark tested-$(cat built)-{{ matrix.shard }}', 'touch report-{{ cell }}']
        [[gate]]
        name = 'package'
        axes = ['cuda']
        steps = ['helper mark packed-$(cat built)-$(echo report-*)']";

    let project = Project::empty();
    let source = downloading(&project, &packed_xtask(&project, "xtask"));
    project.config(&format!("{source}{WORKFLOW}{gates}"));

    act(&project, "push").passes();
    assert_eq!(
        sorted_marks(&project),
        "built-12 built-13 packed-12-report-12-1 report-12-2 packed-13-report-13-1 report-13-2 \
         tested-12-1 tested-12-2 tested-13-1 tested-13-2"
    );
}

#[test]
#[ignore = "needs act"]
fn jobs_on_fresh_runners_do_what_one_run_does() {
    let project = Project::empty();
    let source = downloading(&project, &packed_xtask(&project, "xtask"));
    project
        .config(&format!("{source}{WORKFLOW}{GATES}"))
        .write(".gitignore", "out\nreport-*\n");
    project.write("main.c", "int main(void) { return 0; }");
    project.write("README", "");

    act(&project, "push").passes();
    assert_eq!(
        sorted_marks(&project),
        "built-12 built-13 published-7-t0ken-value tested-12-1.2 tested-13-1.2"
    );
    assert!(project.has("../service/artifacts/gates-12-linux/out/12/app"));

    // The build comes from the cache, and the job that is left out on this event does not fail the last.
    act(project.write("README", "edited"), "pull_request")
        .passes()
        .says("restored from the local store");
    assert_eq!(sorted_marks(&project), "tested-12-1.2 tested-13-1.2");

    project.write("main.c", "int main(void) { return 1; }");
    act(&project, "push")
        .exits(1)
        .says("Failure - Main Fail unless gate-1-test has passed");
    assert_eq!(sorted_marks(&project), "built-12 built-13");
    assert!(project.has("../service/artifacts/gates-gate-1-test-13-linux/report-13"));
    assert!(
        !files::list(&project.path("../service/artifacts/logs-gates-gate-1-test-13-linux"))
            .unwrap()
            .is_empty()
    );
}

/// A project whose runners have xtask on PATH.
fn with_xtask_on_path() -> Project {
    let project = Project::empty();
    files::create_dir_all(&project.path("../bin")).unwrap();
    files::symlink(xtask().as_ref(), &project.path("../bin/xtask")).unwrap();
    project
}

#[test]
#[ignore = "needs act"]
fn a_workflow_that_lacks_a_cell_fails_also_where_it_checks_out_another_commit() {
    for checkout in ["", "checkout.ref = 'main'"] {
        let config = |cells: &str| {
            format!(
                "[ci.workflow.gates]\n{checkout}\n[matrix]\naxes.a = [{cells}]\n[[gate]]\nname = 'g'"
            )
        };

        let project = with_xtask_on_path();
        act(project.config(&config("1")), "pull_request").passes();
        act_as_written(project.config(&config("1, 2")), "pull_request")
            .exits(1)
            .says("is out of date");
    }
}

#[test]
#[ignore = "needs act"]
fn a_false_if_fails_a_pull_requests_check_and_skips_a_push() {
    let project = with_xtask_on_path();
    project.config("[ci.workflow.gates]\non = ['pull_request', 'push']\nif = \"vars.RUN == 'yes'\"\n[[gate]]\nname = 'g'");

    act(&project, "pull_request")
        .exits(1)
        .says("Failure - Main Fail unless gates has passed");
    act(&project, "push").passes();
}

#[test]
#[ignore = "needs act"]
fn a_pull_request_gets_only_the_keys_that_read_the_cache() {
    let project = with_xtask_on_path();
    project.config(
        "[ci.workflow.gates]\non = ['pull_request', 'push']\n\
         [cache.remote]\nbucket = 'b'\nendpoint = 'http://127.0.0.1:1'\nwrite = 'ci'\n\
         credentials = { id = 'ID', secret = 'KEY' }\n\
         [[gate]]\nname = 'g'\nsecrets = ['ID', 'KEY']\nsteps = [\n\
         'helper mark $ID-$GATES_REMOTE_READ_ONLY',\n\
         { run = 'helper mark $KEY', when = 'secrets.KEY' },\n]",
    );

    act(&project, "pull_request").passes();
    assert_eq!(sorted_marks(&project), "reader-true");
    act(&project, "push").passes();
    assert_eq!(sorted_marks(&project), "write-key writer-false");
}

#[test]
#[ignore = "needs act"]
fn links_among_artifacts_reach_people_and_later_jobs() {
    let project = with_xtask_on_path();
    project.write(".gitignore", "build\ndist\n");
    project.config(
        "[[gate]]\nname = 'pack'\nartifacts = 'dist'\nsteps = [\n\
         'mkdir -p build dist/lib', 'echo library > build/e.so.1.2', 'ln -s e.so.1.2 build/e.so.1',\n\
         'ln -s ../../build/e.so.1 dist/lib/e.so', 'ln -s lib dist/lib64',\n]\n\
         [[gate]]\nname = 'use'\nonce = true\nsteps = ['grep library dist/lib64/e.so']",
    );

    act(&project, "pull_request").passes();
    for folder in ["lib", "lib64"] {
        let kept = format!("../service/artifacts/gates-all-linux/dist/{folder}/e.so");
        assert_eq!(project.read(&kept), "library\n");
    }
}

#[test]
#[ignore = "needs act"]
fn a_download_with_another_hash_is_never_run() {
    let project = Project::empty();
    packed_xtask(&project, "xtask");
    let gate = "[[gate]]\nname = 'g'\nsteps = ['helper mark ran']";
    project.config(&format!(
        "{}{WORKFLOW}{gate}",
        downloading(&project, &"0".repeat(64))
    ));
    act(&project, "push").exits(1).says("download: FAILED");
    assert_eq!(sorted_marks(&project), "");
}

#[test]
#[ignore = "needs act"]
fn a_pinned_xtask_is_compiled_once() {
    // A crate that takes a second to build, and starts the real program.
    let pinned = Project::empty();
    let start = "let status = std::process::Command::new(std::env::var(\"TEST_XTASK\").unwrap())\
                 .args(std::env::args().skip(1)).status();";
    pinned.write(
        "src/main.rs",
        format!("fn main() {{ {start} std::process::exit(status.unwrap().code().unwrap()) }}"),
    );
    pinned.write(
        "Cargo.toml",
        "[package]\nname = 'xtask'\nversion = '0.1.0'\nedition = '2024'",
    );
    finish(
        pinned
            .tool(env!("CARGO"))
            .args(["generate-lockfile", "--offline"]),
    )
    .passes();
    let rev = pinned.commit();

    let project = Project::empty();
    pinned.git(&format!("clone -q . {}/pinned", project.outside.display()));
    let source = format!(
        "[ci]\nxtask = {{ git = 'file://{}/pinned', rev = '{rev}' }}\n",
        project.outside.display()
    );
    project.config(&format!(
        "{source}{WORKFLOW}[[gate]]\nname = 'g'\nsteps = ['helper mark ran']"
    ));
    let cargo_home = project.outside.join("cargo");
    let project = project
        .env("CARGO_HOME", cargo_home)
        .env("CARGO_TERM_COLOR", "never");

    act(&project, "push").passes().says("Compiling xtask");
    act(project.write("README", ""), "push")
        .passes()
        .never_says("Compiling xtask");
    assert_eq!(sorted_marks(&project), "ran ran");
}

/// The step with a name or an id, in the first job whose id starts with `job`.
fn step_of(workflow: &Value, job: &str, name: &str) -> Value {
    let mut jobs = workflow["jobs"].as_object().unwrap().iter();
    let (_, job) = jobs.find(|(id, _)| id.starts_with(job)).unwrap();

    let mut steps = job["steps"].as_array().unwrap().iter();
    let step = steps.find(|step| step["name"] == name || step["id"] == name);
    step.unwrap().clone()
}

/// Runs a step's script, wrapped as a Windows runner wraps it.
fn run_in_powershell(project: &Project, step: &Value) -> Outcome {
    let script = format!(
        "$ErrorActionPreference = 'stop'\n{}\nexit $LASTEXITCODE",
        step["run"].as_str().unwrap()
    );
    assert!(script.is_ascii());

    let temp = project.outside.join("temp");
    let installed = format!("\n{}/xtask/xtask/xtask.exe ", temp.display());
    project.write("../step.ps1", script.replace("\nxtask ", &installed));

    let mut command = project.tool("pwsh");
    command
        .args(["-NoProfile", "-File", "../step.ps1"])
        .env("POWERSHELL_TELEMETRY_OPTOUT", "1")
        .env("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1")
        .env("POWERSHELL_UPDATECHECK", "Off")
        .env("RUNNER_TEMP", &temp)
        .env("RUNNER_OS", "Windows")
        .env("GITHUB_PATH", project.outside.join("path"))
        .env("GITHUB_OUTPUT", project.outside.join("output"));
    if let Some(env) = step["env"].as_object() {
        for (name, value) in env {
            command.env(name, value.as_str().unwrap());
        }
    }

    finish(&mut command)
}

/// PowerShell on Linux reads the scripts as it does on Windows.
#[test]
#[ignore = "needs pwsh"]
fn the_steps_for_windows_run_in_powershell() {
    let project = Project::empty();
    let sha256 = packed_xtask(&project, "xtask.exe");
    let archive = std::fs::read(project.path("../xtask.tar.gz")).unwrap();
    let address = server::http(move |_| (200, archive.clone()));

    let name = "it’s \"$5\" `a`";
    let gates = format!(
        "[[gate]]\nname = 'first'\nartifacts = 'made'\nsteps = ['touch made']\n\
         [[gate]]\nname = '{name}'\nonce = true\nsteps = ['test -f made', 'helper mark {{{{ date }}}}']"
    );
    let ci = format!(
        "[ci]\nruns-on = 'windows-latest'\n\
         xtask = {{ url = '{address}/x.tar.gz', sha256 = '{sha256}' }}\n"
    );
    let printed = project.config(&(ci + &gates)).run("ci github").passes();
    let workflow: Value = serde_saphyr::from_str(&printed.stdout).unwrap();
    let temp = project.outside.join("temp");

    let mut install = step_of(&workflow, "gates", "Install xtask");
    run_in_powershell(&project, &install).passes();
    assert_eq!(
        project.read("../path"),
        format!("{}/xtask/xtask\n", temp.display())
    );

    run_in_powershell(&project, &step_of(&workflow, "gates", "gate")).passes();
    std::fs::rename(temp.join("xtask-sent"), temp.join("xtask-received")).unwrap();
    project.remove("made");
    run_in_powershell(&project, &step_of(&workflow, "once", "gate")).passes();
    run_in_powershell(&project, &step_of(&workflow, "date", "today")).passes();
    assert_eq!(
        project.read("../output").len(),
        format!("date={}\n", project.marks()[0]).len()
    );

    install["env"]["SHA256"] = "0".repeat(64).into();
    run_in_powershell(&project, &install)
        .exits(1)
        .says("another SHA-256");
}
