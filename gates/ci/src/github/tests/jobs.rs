//! A job's steps, caches, permissions and limits, and their form as text.

use serde_json::{Value, json};

use super::{BOTH_SYSTEMS, BUILD, commands, generate, refusal, step, workflow};
use crate::github::model::RESTORE_CACHE;

#[test]
fn a_matrix_row_and_a_command_have_one_line_and_a_script_has_a_block() {
    let name = "long-".repeat(30);
    let config = format!(
        "[ci.workflow.w]\ngates = ['{name}']\nafter = [{{ run = \"a\\nb\\n\" }}]\n\
         [[gate]]\nname = '{name}'"
    );

    let text = generate(&config).unwrap().text;
    assert!(text.contains("\n          - {cell: \"all\", os: linux, runner: \"ubuntu-latest\"}\n"));
    assert!(text.contains(&format!("\n        run: exec xtask gate {name}\n")));
    assert!(text.contains("\n      - run: |\n          a\n          b\n"));
}

#[test]
fn text_in_a_list_on_one_line_is_quoted() {
    let config = format!("[ci.workflow.w]\non.push.tags = ['v1?', 'a:b']\n{BUILD}");

    let text = generate(&config).unwrap().text;
    assert!(text.contains(r#"tags: ["v1?", "a:b"]"#), "{text}");
}

#[test]
fn each_system_gets_steps_for_its_own_shell() {
    let gate_commands = |runs_on: &str| {
        let workflow = workflow(&format!(
            "[ci]\nruns-on = {runs_on}\n[matrix]\naxes.a = [1]\n{BUILD}"
        ));
        assert!(!workflow.to_string().contains("bash"));
        commands(&workflow["jobs"]["gates"])
            .join("; ")
            .replace("; xtask cleanup", "")
    };

    let linux = "exec xtask gate --cell \"${CELL}\"";
    let windows = "xtask gate --cell \"${env:CELL}\"";
    assert_eq!(gate_commands("'ubuntu-24.04'"), linux);
    assert_eq!(gate_commands("['self-hosted', 'Windows']"), windows);
    assert_eq!(
        gate_commands("['self-hosted', 'gpu']"),
        format!("{linux}; {windows}")
    );
}

#[test]
fn a_job_outlasts_its_gates_timeouts() {
    let minutes = |gates: &str| {
        workflow(&format!(
            "[params]\nt = {{ default = '1h' }}\n{BUILD}{gates}"
        ))["jobs"]["gates"]["timeout-minutes"]
            .clone()
    };

    assert_eq!(minutes(""), Value::Null);
    assert_eq!(minutes("timeout = '10h'"), 630);
    assert_eq!(minutes("timeout = '10h'\n[[gate]]\nname = 'b'"), 990);
    assert_eq!(
        minutes("steps = [{ run = 'true', timeout = '1h', retries = 1, for-each = [1, 2] }]"),
        630
    );
    assert_eq!(minutes("timeout = '{{ params.t }}'"), 7200);
}

#[test]
fn a_job_has_the_permissions_of_its_own_gates() {
    let gates = "permissions.packages = 'write'\nenvironment = 'e'\n[[gate]]\nname = 'b'\n\
                 [[gate]]\nname = 'c'\nonce = true\npermissions.contents = 'write'";
    let jobs = &workflow(&format!("{BUILD}{gates}"))["jobs"];
    assert_eq!(
        jobs["gates"]["permissions"],
        json!({ "contents": "read", "packages": "write" })
    );
    assert_eq!(
        jobs["once-2-c"]["permissions"],
        json!({ "contents": "write" })
    );
    assert_eq!(jobs["gates"]["environment"], "e");
    assert_eq!(jobs["once-2-c"]["environment"], Value::Null);
    assert!(
        refusal(&format!(
            "{BUILD}environment = 'a'\n[[gate]]\nname = 'b'\nenvironment = 'b'"
        ))
        .contains("environment")
    );
}

#[test]
fn what_github_would_reject_is_refused() {
    let params: String = (0..26)
        .map(|number| format!("p{number} = {{}}\n"))
        .collect();
    assert_eq!(
        refusal(&format!("[params]\n{params}{BUILD}")),
        "a GitHub workflow takes at most 25 inputs"
    );
    assert!(
        refusal(&format!("{BUILD}secrets = ['GITHUB_PAT']"))
            .ends_with("rename the secret GITHUB_PAT")
    );
    assert_eq!(
        refusal(&format!("[matrix]\naxes.os = ['macos']\n{BUILD}")),
        "no cell has a runner"
    );

    let cells = format!(
        "[ci]\nruns-on = {{ linux = 'l', windows = 'w' }}\n[matrix]\naxes.a = {:?}",
        Vec::from_iter(0..200)
    );
    assert!(refusal(&format!("{cells}\n{BUILD}")).starts_with("this makes 400 jobs"));
}

#[test]
fn a_store_gets_its_keys_and_its_address_and_takes_the_place_of_the_cache_of_builds() {
    let upload = "sources = 'a'\n\
     steps = [{ upload = { from = 'f', to = 's3://b/', endpoint = '{{ env.URL }}' } }]";
    let job = &workflow(&format!("{BUILD}{upload}"))["jobs"]["gates"];
    assert_eq!(
        job["env"],
        json!({ "GATES_VAR_AWS_REGION": "${{ vars.AWS_REGION }}", "GATES_VAR_URL": "${{ vars.URL }}" })
    );

    let names = Vec::from_iter(
        step(job, "gate")["env"]
            .as_object()
            .unwrap()
            .keys()
            .cloned(),
    )
    .join(" ");
    assert_eq!(
        names,
        "GATES_CACHE_LIMIT GATES_SECRET_AWS_ACCESS_KEY_ID GATES_SECRET_AWS_SECRET_ACCESS_KEY \
         GATES_SECRET_URL"
    );
    assert_eq!(step(job, "builds")["uses"], RESTORE_CACHE);
    assert!(
        !generate(&format!("[cache.remote]\nbucket = 'b'\n{BUILD}{upload}"))
            .unwrap()
            .text
            .contains("actions/cache")
    );
}

#[test]
fn the_jobs_share_half_of_the_repositorys_cache() {
    let limit = |ci: &str| {
        let config = format!(
            "cache.compiler = 'ccache'\n{BOTH_SYSTEMS}{ci}\n[matrix]\naxes.a = [1, 2]\n{BUILD}sources = 'src'"
        );
        step(&workflow(&config)["jobs"]["gates"], "gate")["env"]["GATES_CACHE_LIMIT"].to_string()
    };

    assert!(limit("").contains("'596M'"));
    assert!(limit("cache-size = '160G'").contains("'10240M'"));
    assert_eq!(limit("cache = false"), "null");
}

#[test]
fn every_script_for_windows_may_run_under_the_default_policy() {
    let config =
        format!("{BOTH_SYSTEMS}workflow.w.after = [{{ run = 'mine' }}]\n{BUILD}sources = 'src'");
    let job = &workflow(&config)["jobs"]["gates"];
    assert_eq!(job["env"]["PSExecutionPolicyPreference"], "Bypass");

    for step in job["steps"].as_array().unwrap() {
        let is_own_script = step["run"].is_string() && step["run"] != "mine";
        if is_own_script && !step["if"].to_string().contains("'Linux'") {
            assert!(
                step["shell"]
                    .to_string()
                    .contains("-ExecutionPolicy Bypass"),
                "{step}"
            );
        }
    }
}
