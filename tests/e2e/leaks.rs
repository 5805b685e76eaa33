//! No secret leaves a run in a file, and credentials that no gate lists are secrets too.

use crate::secrets::assert_absent;
use crate::support::{Project, gate_of, server};

const VALUE: &str = "made-up-value";
const LEAK: &str = "'mkdir out', 'echo $TOKEN > out/config', 'echo plain > out/report'";

fn with_secret(steps: &str, more_keys: &str) -> Project {
    let config = format!("{}secrets = ['TOKEN']\n{more_keys}", gate_of(steps));
    Project::new(&config).env("TOKEN", VALUE)
}

#[test]
fn an_artifact_with_a_secret_is_withheld_and_the_others_are_not() {
    for ending in ["true", "false"] {
        let outcome = with_secret(&format!("{LEAK}, '{ending}'"), "artifacts = ['out']")
            .run("gate --format json")
            .exits(1)
            .says("out/config holds a secret, from TOKEN")
            .never_says(VALUE);

        assert_eq!(outcome.fields("artifact", "path"), ["out/report"]);
    }
}

#[test]
fn an_artifact_that_a_later_gate_gives_a_secret_is_not_handed_to_ci() {
    let config = "
[[gate]]
name = 'build'
artifacts = ['config', 'report']
steps = ['echo plain > config', 'echo plain > report']
[[gate]]
name = 'publish'
secrets = ['TOKEN']
steps = ['echo $TOKEN >> config']";
    let project = Project::new(config).env("TOKEN", VALUE);
    let outputs = project.outside.join("outputs");
    let project = project.env("GITHUB_OUTPUT", outputs);

    project
        .run("gate --format github")
        .exits(3)
        .says("config holds a secret");

    let listed = project.read("../outputs");
    assert!(listed.contains("/report\n") && !listed.contains("/config\n"));
}

#[test]
fn no_archive_is_packed_with_a_secret() {
    let archive = "{ archive = { from = 'out', to = 'out.zip' } }";
    let project = with_secret(&format!("{LEAK}, {archive}"), "");

    project
        .run("gate")
        .exits(1)
        .says("out/config holds a secret");
    assert!(!project.has("out.zip"));
}

#[test]
fn nothing_is_uploaded_if_a_packed_file_holds_a_secret() {
    let packer = Project::with_steps("{ archive = { from = 'out', to = 'out.tar.gz' } }");
    packer.write("out/config", VALUE).run("gate").passes();

    let endpoint = server::http(|_| (403, Vec::new()));
    let upload =
        format!("{{ upload = {{ from = 'd', to = 's3://b/', endpoint = '{endpoint}' }} }}");
    let project = with_secret(&upload, "")
        .env("AWS_ACCESS_KEY_ID", server::KEY_ID)
        .env("AWS_SECRET_ACCESS_KEY", server::SECRET_KEY);

    project
        .write("d/first", "")
        .write("d/z.tgz", std::fs::read(packer.path("out.tar.gz")).unwrap())
        .run("gate")
        .exits(1)
        .says("out/config in d/z.tgz holds a secret")
        .never_says("403");
}

#[test]
fn a_common_value_or_a_shipped_secret_may_be_in_an_artifact() {
    for value in ["1", "release", "production", "12.4.131"] {
        with_secret(LEAK, "artifacts = ['out']")
            .env("TOKEN", value)
            .run("gate")
            .passes();
    }

    let gate = gate_of(&format!("{LEAK}, 'cat out/config'"));
    let config = format!("shipped-secrets = ['TOKEN']\n{gate}artifacts = ['out']");
    Project::new(&config)
        .env("TOKEN", VALUE)
        .run("gate -v")
        .passes()
        .never_says(VALUE);
}

#[test]
fn a_credential_that_no_gate_lists_reaches_the_steps_and_is_masked() {
    let project = Project::with_command("helper env HF_TOKEN INDEX DB_PASSWORD + mark $HF_TOKEN")
        .env("HF_TOKEN", VALUE)
        .env("INDEX", "https://me:made-up-password@index.invalid")
        .env("DB_PASSWORD", "test");

    assert_eq!(
        project.output(),
        "HF_TOKEN=***\nINDEX=https://me:***@index.invalid\nDB_PASSWORD=test\n"
    );
    assert_eq!(project.marks(), [VALUE]);
    assert_absent(&project.home, "made-up");
}

#[test]
fn an_output_with_a_credential_that_no_gate_lists_is_not_stored() {
    let gate = gate_of("'echo $HF_TOKEN > out'");
    let project = Project::new(&format!("{gate}sources = ['in']\noutputs = ['out']"));

    project
        .env("HF_TOKEN", VALUE)
        .write("in", "")
        .run("gate")
        .passes()
        .says("is not kept: out holds a secret, from HF_TOKEN");
}
