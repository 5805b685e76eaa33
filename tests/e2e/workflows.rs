//! `xtask ci github` and its files. What a workflow holds is tested beside the generator, and
//! `act.rs` runs some workflows.

use std::path::PathBuf;

use gates_host::files;

use crate::support::{Project, finish, gate_of, repository};

const TWO: &str = "
[ci.workflow.checks]
[ci.workflow.release]
on = { push = { tags = ['v*'] } }
[[gate]]
name = 'g'
";
const CHECKS: &str = ".github/workflows/checks.yml";

#[test]
fn workflows_are_written_checked_and_reported_when_stale() {
    let project = Project::new(TWO);
    project
        .run("ci github")
        .exits(2)
        .says("name one of the workflows checks, release");
    project.run("ci github relase").exits(2).says("release");
    project
        .run("ci github --check")
        .exits(1)
        .says("checks.yml is missing");
    project
        .run("ci github --write")
        .passes()
        .says("wrote .github/workflows/release.yml");
    assert_eq!(
        project.read(CHECKS),
        project.run("ci github checks").passes().stdout
    );

    project.write(
        CHECKS,
        format!("\u{feff}{}", project.read(CHECKS).replace('\n', "\r\n")),
    );
    project.run("ci github --check").passes();
    project
        .run("doctor")
        .passes()
        .says("checks.yml is up to date");

    project.config(&TWO.replace("v*", "r*"));
    project.run("ci github checks --check").passes();
    project
        .run("ci github --check")
        .exits(1)
        .says("-    tags: [\"v*\"]\n+    tags: [\"r*\"]");
    project
        .run("doctor")
        .passes()
        .says("release.yml is out of date");

    project
        .config(&TWO.replace("release", "tags"))
        .run("ci github --write")
        .passes()
        .says("release.yml was generated");
    project.run("ci github --check").exits(1).says("remove it");
    project
        .remove(".github/workflows/release.yml")
        .run("ci github --check")
        .passes();
}

#[test]
fn a_workflow_with_other_quoting_or_layout_is_up_to_date_and_left_alone() {
    let project = Project::new(TWO);
    project.run("ci github --write").passes();

    let mut restyled = project.read(CHECKS);
    for (generated, other) in [
        ("\"on\":", "on:"),
        ("pull_request: null", "pull_request:"),
        (
            r#"{cell: "all", os: linux,"#,
            r#"{"cell":"all","os":"linux","#,
        ),
        ("needs: [gates]", "needs:\n      - 'gates'"),
    ] {
        assert!(restyled.contains(generated), "{restyled}");
        restyled = restyled.replace(generated, other);
    }
    project.write(CHECKS, &restyled);

    project.run("ci github --check").passes();
    project.run("doctor").says("checks.yml is up to date");
    project
        .run("ci github --write")
        .passes()
        .never_says("wrote");
    assert_eq!(project.read(CHECKS), restyled);

    project.write(CHECKS, restyled.replace("exit 1", "exit 0"));
    project
        .run("ci github --check")
        .exits(1)
        .says("checks.yml is out of date");
}

#[test]
fn a_file_that_cannot_be_read_is_not_taken_for_missing() {
    for file in [CHECKS, ".gitattributes", ".cargo/config.toml"] {
        let project = Project::new(TWO);
        files::create_dir_all(&project.path(file)).unwrap();

        let name = file.rsplit('/').next().unwrap();
        project.run("ci github checks").exits(3).says(name);
    }
}

#[test]
fn a_file_that_is_not_this_configs_is_never_replaced() {
    let project = Project::new(TWO);
    project
        .write(CHECKS, "name: mine\n")
        .run("ci github --write")
        .exits(2)
        .says("was not generated from this config");
    assert_eq!(project.read(CHECKS), "name: mine\n");
    assert!(!project.has(".github/workflows/release.yml"));

    project
        .remove(CHECKS)
        .write("cpp/.config/gates.toml", format!("version = 1\n{TWO}"))
        .commit();
    project.run("-C cpp ci github --write").passes();
    assert!(
        project.read(CHECKS).contains("name: cpp/checks\n")
            && project.read(CHECKS).contains("directory: cpp\n")
    );

    project.run("ci github --write").exits(2);
}

#[test]
fn the_default_workflow_keeps_the_file_that_the_user_chose() {
    let project = Project::new(&gate_of(""));
    project.run("doctor").passes().never_says("workflow");
    project.write(
        ".github/workflows/ci.yml",
        project.run("ci github").passes().stdout,
    );
    project
        .config(&(gate_of("") + "timeout = '1h'"))
        .run("ci github --write")
        .passes()
        .says("wrote .github/workflows/ci.yml");
}

#[test]
fn a_workflow_runs_the_config_that_it_came_from() {
    let project = Project::new(&gate_of(""));
    project.write(
        ".config/night ly.toml",
        format!("version = 1\n{}", gate_of("")),
    );
    let outcome = project
        .run("--config '.config/night ly.toml' ci github")
        .passes();
    outcome
        .says("run: exec xtask gate --config '.config/night ly.toml'\n")
        .says("name: gates (.config/night ly.toml)");
}

#[test]
fn setup_can_run_just_the_install_commands_of_some_gates() {
    let config = "
[tools]
for-a = { install = 'helper mark a' }
for-b = { install = 'helper mark b' }
plain = '*'
[[gate]]
name = 'a'
tools = ['for-a']
[[gate]]
name = 'b'
tools = ['for-b']
[[gate]]
name = 'c'";
    let project = Project::new(config);
    project.run("setup --install-only c").passes();
    project
        .run("setup --install-only b")
        .exits(3)
        .says("for-b")
        .never_says("plain");
    assert_eq!(project.marks(), ["b"]);
}

fn folders_with_workflows() -> Vec<PathBuf> {
    let examples = files::list(&repository().join("examples")).unwrap();
    examples
        .iter()
        .map(|entry| entry.path())
        .chain([repository()])
        .collect()
}

#[test]
fn the_committed_workflows_and_schema_are_current() {
    let project = Project::empty();
    for folder in folders_with_workflows() {
        finish(project.command("ci github --check").current_dir(folder))
            .passes()
            .says("up to date")
            .never_says("warning");
    }

    let committed =
        std::fs::read_to_string(repository().join(".config/gates.schema.json")).unwrap();
    assert!(
        project.run("schema").passes().stdout == committed,
        "run `cargo xtask schema > .config/gates.schema.json`"
    );
}

/// As many of the generator's branches as one config can reach.
const EVERYTHING: &str = r#"
[params]
tag = { help = 'a "b" ${{ c }}' }
big = { default = false }
count = { default = 0 }
pool = { default = 'a', choices = ['a', 'b'] }
[tools]
cmake = { conda = 'cmake' }
ninja = { pypi = 'ninja', install = { windows = 'choco install ninja' } }
[cache]
compiler = 'ccache'
[ci]
runs-on = { linux = "{{ 'ubuntu-24.04' if params.big else 'ubuntu-22.04' }}", windows = 'windows-latest' }
xtask.linux = { url = 'https://example.org/x.tar.gz', sha256 = 'aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa' }
xtask.windows = { git = 'https://example.org/x.git', rev = 'abc' }
[ci.workflow.all]
on = { pull_request = {}, push = {}, workflow_dispatch = {}, workflow_call = {} }
if = "${{ github.repository == 'a/b' || inputs.big }}"
after = [{ run = 'true', env = { KEY = '${{ secrets.AFTER }}' } }]
[matrix]
include = [{ name = 'CUDA 12: old', cuda = '12' }, { name = 'new', cuda = '13' }]
[[gate]]
name = 'build'
outputs = ['out']
steps = ['echo {{ date }} {{ params.count }}']
[[gate]]
name = 'test'
when = "os == 'linux'"
runs-on = ['self-hosted', '{{ params.pool }}']
artifacts = ['report.xml']
[[gate]]
name = 'package'
artifacts = ['dist']
[[gate]]
name = 'sign'
once = true
artifacts = ['signed-{{ os }}']
[[gate]]
name = "it's out"
once = true
when = "git.tag != ''"
environment = { name = 'release', url = 'https://example.org' }
permissions = { contents = 'write', id-token = 'write' }
secrets = ['TOKEN', 'GH_TOKEN']
steps = [{ upload = { from = 'dist', to = 's3://{{ env.BUCKET }}/' } }]
"#;

#[test]
#[ignore = "needs actionlint and shellcheck"]
fn every_workflow_passes_actionlint() {
    let project = Project::empty();
    project.write(
        "labels.yml",
        "self-hosted-runner:\n  labels: [build, gpu]\n",
    );
    let mut paths = Vec::new();
    for folder in folders_with_workflows() {
        let workflows = files::list(&folder.join(".github/workflows")).unwrap();
        paths.extend(workflows.iter().map(|file| file.path()));
    }

    let on_a_server = EVERYTHING
        .replace("[ci]\n", "[ci]\nenterprise-server = true\n")
        .replace(
            "[ci]\n",
            "[cache.remote]\nbucket = 'b'\nwrite = 'ci'\n[ci]\n",
        );
    for (index, config) in [&gate_of(""), EVERYTHING, &on_a_server]
        .into_iter()
        .enumerate()
    {
        let name = format!("{index}.yml");
        project.write(
            &name,
            project.config(config).run("ci github").passes().stdout,
        );
        paths.push(project.path(&name));
    }

    finish(
        project
            .tool("actionlint")
            .args(["-config-file", "labels.yml"])
            .args(paths),
    )
    .passes();
}

#[test]
fn the_key_of_the_tools_follows_the_hooks_at_the_top() {
    let project = Project::empty();
    let output = project.outside.join("output");
    let project = project.env("GITHUB_OUTPUT", &output);
    project
        .write(
            "a/.config/gates.toml",
            "version = 1\ngate = [{ name = 'g' }]",
        )
        .commit();

    let [one, other] = ["repos: []", "repos: [] # Changed"].map(|hooks| {
        project
            .write(".pre-commit-config.yaml", hooks)
            .write("../output", "");
        project.run("-C a ci state").passes();

        let outputs = project.read("../output");
        let mut words = outputs.split(['=', '\n']);
        words
            .find(|word| word.len() >= 32 && word.chars().all(|c| c.is_ascii_hexdigit()))
            .unwrap()
            .to_owned()
    });
    assert_ne!(one, other);
}
