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

    for format in ["human", "github"] {
        project
            .run(&format!("gate --format {format}"))
            .exits(1)
            .says("config holds a secret");
    }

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
    let project = with_secret(&upload, "").with_s3_keys();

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

#[cfg(unix)]
#[test]
fn the_files_behind_a_link_to_a_folder_are_searched() {
    let project = with_secret(LEAK, "artifacts = ['latest']");
    std::os::unix::fs::symlink("out", project.path("latest")).unwrap();

    project
        .run("gate")
        .exits(1)
        .says("latest/config holds a secret");
}

#[cfg(unix)]
#[test]
fn the_packages_of_other_tools_are_searched() {
    for pack in [
        "'tar cJf package out'",
        "'tar czf data.tar.gz out', 'echo 2.0.0 > debian-binary', 'ar rc package debian-binary data.tar.gz'",
    ] {
        let steps = format!("'mkdir out', 'echo $TOKEN $TOKEN $TOKEN > out/config', {pack}");
        with_secret(&steps, "artifacts = ['package']")
            .run("gate")
            .exits(1)
            .says("in package holds a secret");
    }
}

#[test]
fn an_unchanged_file_is_searched_once() {
    let steps = "{ archive = { from = 'out', to = 'out.zip' } }";
    let project = with_secret(steps, "artifacts = ['out', 'out.zip']").env("GATES_LOG", "debug");
    project.write("out/report", "plain").settle();

    let log = project.run("gate").passes().all();
    assert_eq!(log.matches("searching out/report for").count(), 1, "{log}");
    assert_eq!(log.matches("searching out.zip for").count(), 0, "{log}");
}

#[test]
fn a_new_value_of_a_shipped_secret_is_built_in() {
    for listed in ["", "secrets = ['TOKEN']"] {
        let gate = gate_of("'echo $TOKEN > out'");
        let keys = format!("sources = ['in']\noutputs = ['out']\n{listed}");
        let config = format!("shipped-secrets = ['TOKEN']\n{gate}{keys}");
        let mut project = Project::new(&config);
        project.write("in", "");

        for value in [VALUE, "another-made-up-value"] {
            project = project.env("TOKEN", value);
            project.run("gate").passes().never_says("not kept");
            assert_eq!(project.read("out").trim(), value);
        }
    }
}

#[test]
fn a_setting_with_a_credentials_name_fails_no_gate() {
    for (name, value) in [
        ("AWS_ACCESS_KEY_ID", "my-engine"),
        ("NPM_TOKEN", "${NPM_TOKEN}"),
        ("SECRET_DETECTION_EXCLUDED_PATHS", "tests/data"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "keys/account.json"),
        ("TOKEN", "keys/account.json"),
    ] {
        with_secret("'true'", "artifacts = ['report']")
            .env(name, value)
            .write("keys/account.json", "")
            .write("report", value)
            .run("gate")
            .passes();
    }
}

#[test]
fn a_key_is_a_secret_whatever_its_variable_is_called() {
    let gate = gate_of("'echo \"$KEY_FILE\" > out'");
    Project::new(&format!(
        "{gate}secrets = ['KEY_FILE']\nartifacts = ['out']"
    ))
    .env("KEY_FILE", VALUE.repeat(30))
    .run("gate")
    .exits(1)
    .says("out holds a secret");
}

#[test]
fn a_stores_user_that_is_named_after_the_project_costs_no_result() {
    let endpoint = server::http(|_| (403, Vec::new()));
    let store = format!(
        "[cache.remote]\nbucket = 'b'\nendpoint = '{endpoint}'\n\
         credentials = {{ id = 'LOGIN', secret = 'KEY' }}"
    );
    let gate = gate_of("'cp in out'");
    let keys = "sources = ['in']\noutputs = ['out']\nartifacts = ['out']";

    Project::new(&format!("{store}\n{gate}{keys}"))
        .env("LOGIN", "my-engine")
        .env("KEY", VALUE)
        .write("in", "my-engine")
        .run("gate")
        .passes()
        .never_says("holds a secret");
}
