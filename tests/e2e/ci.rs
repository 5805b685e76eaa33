//! Reports for CI, and the workflows that `ci github` prints.

use crate::support::{Project, finish, gate_of, repository};

/// What GitHub's runner would act on: it reads no command between `stop-commands` and its token.
fn commands(log: &str) -> Vec<&str> {
    let (mut stopped, mut commands) = (None, Vec::new());
    for line in log.lines() {
        match (&stopped, line.strip_prefix("::stop-commands::")) {
            (Some(_), _) => stopped = stopped.filter(|token| line != format!("::{token}::")),
            (None, Some(token)) => stopped = Some(token),
            (None, None) => commands.extend(line.starts_with("::").then_some(line)),
        }
    }
    assert_eq!(stopped, None, "commands were left switched off");
    commands
}

#[test]
fn under_actions_there_are_groups_annotations_masks_and_a_summary() {
    let config = "
[[gate]]
name = 'a|<b>'
secrets = ['TOKEN']
artifacts = ['src/*']
steps = ['echo ::error::forged']
[[gate]]
name = 'build'
steps = [{ run = 'echo \"../src/a,b.cpp:{{ item }}:1: warning: 100% odd\"', for-each = '{{ range(1, 13) }}' }, 'echo \"{{ root }}/src/a,b.cpp(7): error: bad\"; echo /usr/x.h:1: error: far; false']";
    let project = Project::empty();
    project.write("cpp/.config/gates.toml", format!("version = 1{config}")).write("cpp/src/a,b.cpp", "").commit();
    let (summary, output) = (project.path("summary"), project.path("output"));
    let project = project
        .env("GITHUB_ACTIONS", "true")
        .env("GITHUB_STEP_SUMMARY", summary)
        .env("GITHUB_OUTPUT", output)
        .env("TOKEN", "s3cr3t%");
    let log = project.run("-C cpp gate").exits(1).stdout;
    let mut commands = commands(&log);
    // After the secret itself come its other spellings.
    commands.dedup_by(|next, first| next.starts_with("::add-mask::") && first.starts_with("::add-mask::"));
    assert_eq!(
        commands[..5],
        ["::add-mask::s3cr3t%25", "::group::a|<b>", "::endgroup::", "::group::build", "::endgroup::"]
    );
    assert!(commands[5].starts_with("::error file=cpp/.config/gates.toml,line=9::build failed"), "{}", commands[5]);
    assert_eq!(
        (commands[6], commands[16], commands.len()),
        ("::warning file=cpp/src/a%2Cb.cpp,line=1::100%25 odd", "::error file=cpp/src/a%2Cb.cpp,line=7::bad", 17)
    );
    let summary = project.read("summary");
    assert!(
        summary.contains("| a&#124;&#60;b&#62; | passed |")
            && summary.contains("'build' :crit, ")
            && summary.contains("- src/a,b.cpp, 0 B"),
        "{summary}"
    );
    let listed = |name: &str| project.read("output").contains(&format!("/cpp/{name}\n"));
    assert!(listed("src") && listed(".xtask-root") && !listed(".config/gates.toml"));
    project
        .config(&gate_of("").replace("steps", "artifacts = 'cpp/src/*.cpp'\nsteps"))
        .write("cpp/src/other", "")
        .run("gate")
        .passes();
    assert!(listed("src/a,b.cpp"));
}

#[test]
fn a_missing_artifact_fails_its_gate_and_junit_is_well_formed() {
    let project = Project::new(
        "[[gate]]\nname = '<a>'\nsteps = ['helper hex 1b5b33316d3c260007 + exit 1']\n[[gate]]\nname = 'b'\n[[gate]]\nname = 'c'\nneeds = []\nartifacts = 'dist/*'",
    );
    project.run("gate -k --junit out/junit.xml").exits(1).says("nothing matches the artifact `dist/*`");
    let text = project.read("out/junit.xml");
    let xml = roxmltree::Document::parse(&text).unwrap();
    let cases = xml.descendants().filter(|node| node.has_tag_name("testcase")).map(|case| {
        format!("{} {}", case.attribute("name").unwrap(), case.first_element_child().unwrap().tag_name().name())
    });
    assert_eq!(cases.collect::<Vec<_>>(), ["<a> failure", "b skipped", "c failure"]);
    project.config(&gate_of("")).run("gate --junit out/junit.xml/x").exits(3).says("junit.xml");
}

const PUBLISHING: &str = "
[params]
tag = { help = 'a \"b\" ${{ c }}' }
e2e = { default = false }
mode = { default = 'a', choices = ['a', 'b'] }
[ci]
runs-on = { linux = ['self-hosted', 'linux'], windows = 'windows-latest' }
[matrix]
axes.os = ['linux', 'windows']
max-parallel = 1
[[gate]]
name = 'build'
artifacts = ['dist/*']
[[gate]]
name = \"it's out\"
once = true
runs-on = 'ubuntu-24.04'
secrets = ['TOKEN']";

#[test]
fn a_workflow_gives_each_job_its_runner_and_only_its_secrets() {
    let text = Project::new(PUBLISHING).run("ci github").passes().stdout;
    let (cells, once) = text.split_once("  once-1-it-s-out:\n").unwrap();
    assert!(
        cells.contains(r#"{"cell":"linux","os":"linux","runner":["self-hosted","linux"]}"#)
            && cells.contains("upload-artifact")
            && !cells.contains("TOKEN"),
        "{text}"
    );
    assert!(
        ["ubuntu-24.04", "needs: [\"gates\"]", "download-artifact", "TOKEN: ${{ secrets.TOKEN }}", "always()"]
            .iter()
            .all(|part| once.contains(part)),
        "{text}"
    );
    assert!(text.lines().filter(|line| line.contains(" run: ")).all(|line| !line.contains("${{")));
}

#[test]
fn the_committed_workflow_and_schema_are_current() {
    for (command, file) in [("ci github", ".github/workflows/gates.yml"), ("schema", ".config/gates.schema.json")] {
        let printed = finish(Project::empty().command(command).current_dir(repository())).passes().stdout;
        assert!(
            printed == std::fs::read_to_string(repository().join(file)).unwrap(),
            "run `cargo xtask {command} > {file}`"
        );
    }
}

#[test]
#[ignore = "needs actionlint"]
fn every_workflow_passes_actionlint() {
    let examples = gates::host::files::list(&repository().join("examples"))
        .unwrap()
        .into_iter()
        .map(|entry| Project::example(entry.file_name().to_str().unwrap()));
    for project in examples.chain([Project::new(&gate_of("")), Project::new(PUBLISHING)]) {
        project.write("gates.yml", project.run("ci github").passes().stdout);
        finish(
            project
                .tool("actionlint")
                .arg("gates.yml")
                .args(["gates.yml", "release.yml"].map(|name| repository().join(".github/workflows").join(name))),
        )
        .passes();
    }
}

#[test]
fn a_workflow_carries_the_matrix_settings_and_names_a_cell_that_gets_no_job() {
    let tables = "[params]\ntag = {}\n[checkout]\nsubmodules = true\n[ci]\nruns-on = 'gpu-{{ matrix.os }}'\n[matrix]\naxes.os = ['ubuntu-24.04', 'macos-14']\nfail-fast = false\nmax-parallel = 3";
    let outcome = Project::new(&format!("{tables}\n{}", gate_of(""))).run("ci github").passes();
    let outcome = outcome.says("fail-fast: false").says("max-parallel: 3").says("submodules: recursive");
    let outcome = outcome.says("\"runner\":\"gpu-ubuntu-24.04\"").says("The cell macos-14 has no job");
    outcome.says("GATES_PARAM_TAG: ${{ inputs.tag || vars.GATES_PARAM_TAG }}");
}

#[test]
fn what_github_would_reject_is_refused() {
    let params: String = (0..26).map(|number| format!("p{number} = {{}}\n")).collect();
    Project::new(&format!("[params]\n{params}{}", gate_of(""))).run("ci github").exits(2).says("at most 25 inputs");
    Project::new(&(gate_of("") + "secrets = ['GITHUB_PAT']"))
        .run("ci github")
        .exits(2)
        .says("rename the secret GITHUB_PAT");
}
