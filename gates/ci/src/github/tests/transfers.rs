//! The files that a job hands to later ones.

use serde_json::Value;

use super::{BOTH_SYSTEMS, BUILD, commands, generate, refusal, workflow};

/// One input of each step that downloads packs.
fn downloads<'a>(job: &'a Value, input: &str) -> Vec<&'a str> {
    let steps = job["steps"].as_array().unwrap().iter();
    steps
        .filter(|step| step["uses"].to_string().contains("download-artifact"))
        .map(|step| step["with"][input].as_str().unwrap())
        .collect()
}

#[test]
fn what_cannot_be_transferred_is_refused() {
    let test = "[[gate]]\nname = 'test'\nruns-on = 'gpu'\nsteps = ['ctest --test-dir out']";
    let config = |outputs: &str| format!("{BUILD}steps = ['cmake -B out']\n{outputs}\n{test}");
    assert_eq!(
        refusal(&config("")),
        "test runs in another job than build, and no file would reach it"
    );
    assert_eq!(
        refusal(&config("outputs = ['out/bin']")),
        "test runs ctest in out, which would not reach its job"
    );

    let jobs = &workflow(&config("outputs = ['out']"))["jobs"];
    assert!(
        commands(&jobs["gates"])[0].ends_with("--send-outputs")
            && commands(&jobs["gate-1-test"])[0].contains("--receive")
    );

    let on_windows = config("outputs = ['out']").replace("'gpu'", "'windows-gpu'");
    assert_eq!(
        refusal(&on_windows),
        "test has a job for Windows, and build has none there"
    );
}

#[test]
fn a_job_on_each_system_gets_the_packs_of_its_own_also_on_enterprise_server() {
    let gates = format!(
        "[matrix]\naxes.a = [1, 2]\n{BUILD}artifacts = 'dist'\n\
         [[gate]]\nname = 'sign'\nonce = true\nartifacts = 'signed-{{{{ os }}}}'\n\
         [[gate]]\nname = 'all'\nonce = true"
    );

    let jobs = &workflow(&format!("{BOTH_SYSTEMS}{gates}"))["jobs"];
    assert_eq!(
        downloads(&jobs["once-1-sign"], "pattern"),
        ["handover.gates.*.${{ matrix.os }}"]
    );
    assert!(commands(&jobs["once-1-sign"])[0].contains("--expect 2"));
    assert!(commands(&jobs["once-2-all"])[0].contains("--expect 6"));

    let jobs = &workflow(&format!("{BOTH_SYSTEMS}enterprise-server = true\n{gates}"))["jobs"];
    assert_eq!(
        downloads(&jobs["once-2-all"], "name")[3..],
        [
            "handover.gates.2.windows",
            "handover.gates-once-1-sign.once.linux",
            "handover.gates-once-1-sign.once.windows"
        ]
    );
    for of_later_versions in [
        "artifact@v7",
        "artifact@v8",
        "overwrite",
        "compression-level",
    ] {
        assert!(!jobs.to_string().contains(of_later_versions));
    }
}

#[test]
fn files_that_a_later_job_needs_are_transferred_or_warned_of() {
    let first = "[[gate]]\nname = 'a'\noutputs = ['cov']\nsteps = ['make']\nartifacts = ['log']\n";
    for (path, is_sent) in [("cov", true), ("log", false)] {
        let config =
            format!("{first}[[gate]]\nname = 'b'\nonce = true\nsteps = ['grep -r x {path}']");
        assert_eq!(
            generate(&config).unwrap().text.contains("--send-outputs"),
            is_sent
        );
    }

    let config = format!("{first}{BUILD}steps = ['make']\n[[gate]]\nname = 'c'\nruns-on = 'linux'");
    assert!(
        generate(&config)
            .unwrap()
            .warnings
            .concat()
            .contains("No file of build reaches the job of c")
    );
}
