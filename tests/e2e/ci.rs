//! Reports for CI.

use crate::support::{Project, gate_of};

/// The lines that GitHub's runner would act on. It reads no command between `stop-commands` and
/// that command's token.
fn commands(log: &str) -> Vec<&str> {
    let mut stopped = None;
    let mut commands = Vec::new();

    for line in log.lines() {
        if let Some(token) = stopped {
            if line == format!("::{token}::") {
                stopped = None;
            }
        } else if let Some(token) = line.strip_prefix("::stop-commands::") {
            stopped = Some(token);
        } else if line.starts_with("::") {
            commands.push(line);
        }
    }

    assert_eq!(stopped, None, "commands were left switched off");
    commands
}

/// Whether a run has listed a file of the folder cpp in GitHub's file of outputs.
fn lists(project: &Project, name: &str) -> bool {
    project.read("output").contains(&format!("/cpp/{name}\n"))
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
    project
        .write("cpp/.config/gates.toml", format!("version = 1{config}"))
        .write("cpp/src/a,b.cpp", "")
        .commit();

    let summary = project.path("summary");
    let output = project.path("output");
    let project = project
        .env("GITHUB_ACTIONS", "true")
        .env("GITHUB_STEP_SUMMARY", summary)
        .env("GITHUB_OUTPUT", output)
        .env("TOKEN", "s3cr3t%");

    let log = project.run("-C cpp gate").exits(1).stdout;
    let mut commands = commands(&log);

    // After the secret itself come its other spellings.
    commands.dedup_by(|next, first| {
        next.starts_with("::add-mask::") && first.starts_with("::add-mask::")
    });
    assert_eq!(
        commands[..5],
        [
            "::add-mask::s3cr3t%25",
            "::group::a|<b>",
            "::endgroup::",
            "::group::build",
            "::endgroup::"
        ]
    );
    assert!(
        commands[5].starts_with("::error file=cpp/.config/gates.toml,line=9::build failed"),
        "{}",
        commands[5]
    );
    assert_eq!(
        commands[6],
        "::warning file=cpp/src/a%2Cb.cpp,line=1::100%25 odd"
    );
    assert_eq!(commands[16], "::error file=cpp/src/a%2Cb.cpp,line=7::bad");
    assert_eq!(commands.len(), 17);

    let summary = project.read("summary");
    assert!(
        summary.contains("| a&#124;&#60;b&#62; | passed |")
            && summary.contains("'build' :crit, ")
            && summary.contains("- src/a,b.cpp, 0 B"),
        "{summary}"
    );

    assert!(lists(&project, "src"));
    assert!(lists(&project, ".xtask-root"));
    assert!(!lists(&project, ".config/gates.toml"));

    project
        .config(&gate_of("").replace("steps", "artifacts = 'cpp/src/*.cpp'\nsteps"))
        .write("cpp/src/other", "")
        .run("gate")
        .passes();
    assert!(lists(&project, "src/a,b.cpp"));
}

#[test]
fn a_missing_artifact_fails_its_gate_and_junit_is_well_formed() {
    let project = Project::new(
        "[[gate]]\nname = '<a>'\nsteps = ['helper hex 1b5b33316d3c260007 + exit 1']\n\
         [[gate]]\nname = 'b'\n\
         [[gate]]\nname = 'c'\nneeds = []\nartifacts = 'dist/*'",
    );
    project
        .run("gate -k --junit out/junit.xml")
        .exits(1)
        .says("nothing matches the artifact `dist/*`");

    let text = project.read("out/junit.xml");
    let xml = roxmltree::Document::parse(&text).unwrap();
    let cases = xml
        .descendants()
        .filter(|node| node.has_tag_name("testcase"))
        .map(|case| {
            format!(
                "{} {}",
                case.attribute("name").unwrap(),
                case.first_element_child().unwrap().tag_name().name()
            )
        });
    assert_eq!(
        cases.collect::<Vec<_>>(),
        ["<a> failure", "b skipped", "c failure"]
    );

    project
        .config(&gate_of(""))
        .run("gate --junit out/junit.xml/x")
        .exits(3)
        .says("junit.xml");
}

fn under_actions(project: Project) -> Project {
    let summary = project.path("../summary");
    let output = project.path("../output");
    project
        .env("GITHUB_ACTIONS", "true")
        .env("GITHUB_STEP_SUMMARY", summary)
        .env("GITHUB_OUTPUT", output)
}

#[test]
fn a_failed_gate_still_lists_its_artifacts_and_its_logs() {
    let gate = gate_of("'touch report.xml', 'echo the-cause; false'")
        + "artifacts = ['report.xml', 'never-made']";
    let project = under_actions(Project::new(&gate));
    project.run("gate").exits(1).never_says("nothing matches");
    let output = project.read("../output");
    assert!(output.contains("/report.xml\n"), "{output}");

    let logs = output
        .split_once("logs<<")
        .unwrap()
        .1
        .lines()
        .nth(1)
        .unwrap();
    let texts = std::fs::read_dir(logs)
        .unwrap()
        .map(|log| std::fs::read_to_string(log.unwrap().path()).unwrap());
    assert!(texts.collect::<String>().contains("the-cause"));
}

#[test]
fn a_run_that_a_step_starts_adds_its_artifacts_and_leaves_the_report_alone() {
    let project = under_actions(Project::with_steps(
        "'$TEST_XTASK -C cpp gate', '$TEST_XTASK -C py gate'",
    ));
    for folder in ["cpp", "py"] {
        let config =
            "version = 1\n[[gate]]\nname = 'inner'\nartifacts = 'out'\nsteps = ['touch out']";
        project.write(&format!("{folder}/.config/gates.toml"), config);
    }

    let log = project
        .run("gate")
        .passes()
        .never_says("::group::inner")
        .stdout;
    assert_eq!(commands(&log), ["::group::g", "::endgroup::"]);

    let output = project.read("../output");
    assert_eq!(output.matches("artifacts<<").count(), 1);
    assert!(
        output.contains("/cpp/out\n") && output.contains("/py/out\n"),
        "{output}"
    );
    assert!(!project.read("../summary").contains("| inner"));
}

#[test]
fn workflow_commands_are_switched_off_only_for_output_that_could_be_one() {
    let project = under_actions(Project::with_steps("'echo std::vector'"));
    project.run("gate").passes().never_says("stop-commands");

    project.write("said", "50%\r  ::error::forged\n");
    let log = project
        .config(&gate_of("'cat said'"))
        .run("gate")
        .passes()
        .stdout;
    assert!(log.contains("::stop-commands::"), "{log}");
    assert_eq!(commands(&log), ["::group::g", "::endgroup::"]);
}

#[test]
#[cfg(unix)]
fn a_link_is_uploaded_unless_it_leads_out_of_the_project_or_nowhere() {
    let steps = "'mkdir -p out', 'touch out/file', 'ln -s file out/near', 'ln -s gone out/broken', \
                 'ln -s ../../private out/far', 'ln -s .. out/up'";
    let project = under_actions(Project::new(&(gate_of(steps) + "artifacts = 'out'")));
    project
        .write("../private", "")
        .run("gate")
        .passes()
        .says("out/broken: this link leads nowhere")
        .says("out/far: this link leads out of the project")
        .says("out/up: this link leads to a folder that holds it");

    let output = project.read("../output");
    let listed = output.lines().filter_map(|line| line.split_once("/out"));
    assert_eq!(
        Vec::from_iter(listed.map(|(_, name)| name)),
        ["/file", "/near"]
    );
}

#[test]
fn a_jobs_share_of_the_cache_caps_its_results() {
    let gate = gate_of("'cp in out'") + "sources = 'in'\noutputs = 'out'";
    let noise = Vec::from_iter((0..2000).flat_map(|_| gates_host::random().to_le_bytes()));

    let project = Project::new(&gate).env("GATES_CACHE_LIMIT", "1K");
    project.write("in", noise).run("gate").passes();
    project
        .remove("out")
        .run("gate")
        .passes()
        .never_says("restored");

    let project = project.env("GATES_CACHE_LIMIT", "1M");
    project.remove("out").run("gate").passes();
    project.remove("out").run("gate").passes().says("restored");
}

#[test]
fn no_mask_is_asked_for_where_no_runner_reads_the_output() {
    let project = Project::new("[[gate]]\nname = 'g'\nsecrets = ['TOKEN']\nsteps = ['true']")
        .env("GITHUB_ACTIONS", "false")
        .env("TOKEN", "s3cr3t-value");

    project
        .run("gate --format github")
        .passes()
        .never_says("s3cr3t");
}
