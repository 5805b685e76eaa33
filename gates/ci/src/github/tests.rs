//! What a config's workflow holds. These tests cover the planning of the pipeline too.

use gates_config::eval::testing;
use serde_json::{Value, json};

use super::{Error, Generated};
use crate::{Repository, workflow_names};

const BUILD: &str = "[[gate]]\nname = 'build'\n";

/// The config's first workflow.
fn generate(config: &str) -> Result<Generated, Error> {
    let config = testing::config(config);
    let workflow = super::generate(&config, &Repository::default(), workflow_names(&config)[0])?;
    Ok(workflow.file)
}

fn workflow(config: &str) -> Value {
    serde_saphyr::from_str(&generate(config).unwrap().text).unwrap()
}

fn refusal(config: &str) -> String {
    match generate(config) {
        Err(Error::Config(error)) => error.problems[0].message.clone(),
        _ => panic!("the config was not refused"),
    }
}

fn step<'a>(job: &'a Value, id: &str) -> &'a Value {
    job["steps"]
        .as_array()
        .unwrap()
        .iter()
        .find(|step| step["id"] == id)
        .unwrap()
}

/// Less the check of the workflow itself.
fn commands(job: &Value) -> Vec<&str> {
    job["steps"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|step| step["run"].as_str())
        .filter(|command| !command.contains("ci github"))
        .collect()
}

#[test]
fn the_default_triggers_gain_a_push_only_where_one_writes_the_cache() {
    let on = |write: &str| {
        workflow(&format!("[cache.remote]\nbucket = 'b'\n{write}\n{BUILD}"))["on"].clone()
    };

    assert_eq!(
        on(""),
        json!({ "pull_request": null, "workflow_dispatch": null })
    );
    assert_eq!(on("write = \"event == 'schedule'\"")["push"], Value::Null);
    assert_eq!(
        on("write = \"ci and git.branch == 'dev'\"")["push"],
        json!({ "branches": ["dev"] })
    );
    assert_eq!(
        on("write = \"git.branch != 'dev'\"")["push"],
        json!({ "branches": ["main", "master"] })
    );
}

#[test]
fn a_called_workflow_has_typed_inputs_and_optional_secrets_and_no_concurrency() {
    let workflow = workflow(
        "[params]\ntag = {}\nn = { default = 0 }\nother = {}\n\
         [ci.workflow.w]\non.workflow_call.secrets.OWN = { required = true }\ngates = ['a']\n\
         [[gate]]\nname = 'a'\nsecrets = ['TOKEN', 'OWN', 'GITHUB_TOKEN']\n\
          steps = ['echo {{ params.tag }}']\n\
         [[gate]]\nname = 'b'\nsecrets = ['UNUSED']\nsteps = ['echo {{ params.other }}']",
    );
    let inputs = json!({
        "tag": { "description": "tag", "type": "string", "required": true },
        "n": { "description": "n", "type": "number", "default": 0 },
    });
    let secrets = json!({ "OWN": { "required": true }, "TOKEN": { "required": false } });
    assert_eq!(
        workflow["on"],
        json!({ "workflow_call": { "inputs": inputs, "secrets": secrets } })
    );
    assert_eq!(workflow["concurrency"], Value::Null);
    assert_eq!(commands(&workflow["jobs"]["gates"])[0], "exec xtask gate a");
}

#[test]
fn a_param_that_only_gates_outside_the_workflow_read_is_no_input() {
    let config = format!(
        "[params]\nhere = {{}}\nelsewhere = {{}}\nnowhere = {{}}\n\
         {BUILD}steps = ['echo {{{{ params.here }}}}']\n\
         [[gate]]\nname = 'b'\ndefault = false\nsteps = ['echo {{{{ params.elsewhere }}}}']\n"
    );

    for table in ["", "[ci.workflow.gates]"] {
        let workflow = workflow(&format!("{config}{table}"));
        let inputs = &workflow["on"]["workflow_dispatch"]["inputs"];

        let names = Vec::from_iter(inputs.as_object().unwrap().keys());
        assert_eq!(names, ["here", "nowhere"]);
        assert!(!workflow.to_string().contains("ELSEWHERE"));
    }
}

#[test]
fn a_required_param_comes_from_a_variable_on_an_event_without_inputs() {
    let env = workflow(&format!(
        "[params]\ntag = {{}}\non = {{ type = 'bool' }}\n{BUILD}"
    ))["jobs"]["gates"]["env"]
        .clone();
    assert_eq!(
        env["GATES_PARAM_TAG"],
        "${{ inputs.tag || vars.GATES_PARAM_TAG }}"
    );
    assert_eq!(
        env["GATES_PARAM_ON"],
        "${{ format('{0}', inputs.on) || vars.GATES_PARAM_ON }}"
    );
}

#[test]
fn a_job_and_its_secrets_are_left_out_where_its_gate_cannot_run() {
    let config = |keys: &str, rest: &str| {
        format!(
            "[ci.workflow.w]\non = {{ pull_request = {{}}, push = {{}} }}\n{keys}\n{BUILD}\
             [[gate]]\nname = 'p'\nsecrets = ['TOKEN']\n\
              when = \"secrets.TOKEN and git.tag != ''\"\n{rest}"
        )
    };

    let not_there = "github.event_name != 'pull_request' && \
     (github.event_name != 'push' || github.ref_type != 'branch')";
    let jobs = &workflow(&config("", "once = true"))["jobs"];
    assert_eq!(jobs["once-1-p"]["if"], not_there);
    assert_eq!(step(&jobs["gates"], "gate")["env"], Value::Null);
    assert_eq!(
        jobs["passed"]["steps"][1]["if"],
        format!("needs.once-1-p.result != 'success' && ({not_there})")
    );

    let secret = step(&workflow(&config("", ""))["jobs"]["gates"], "gate")["env"]["TOKEN"].clone();
    assert_eq!(
        secret,
        format!("${{{{ ({not_there}) && secrets.TOKEN || '' }}}}")
    );

    // GitHub would skip the later job too.
    let with_later = config("", "once = true\n[[gate]]\nname = 'later'\nonce = true");
    assert_eq!(workflow(&with_later)["jobs"]["once-1-p"]["if"], Value::Null);

    // With the whole history, a branch's commit may have a tag.
    assert_eq!(
        workflow(&config("checkout.fetch-depth = 0", "once = true"))["jobs"]["once-1-p"]["if"],
        Value::Null
    );
}

#[test]
fn a_gate_that_no_trigger_reaches_is_named() {
    let nightly =
        "[[gate]]\nname = 'n'\nonce = true\nwhen = \"event == 'schedule'\"\nsecrets = ['TOKEN']";
    let generated = generate(&format!("{BUILD}{nightly}")).unwrap();
    assert_eq!(
        generated.warnings,
        ["The gate n never runs: its `when` is false on every trigger."]
    );
    assert!(!generated.text.contains("TOKEN") && !generated.text.contains("once-1"));
    assert_eq!(
        refusal(nightly),
        "no gate can run on any trigger of the workflow gates"
    );
}

#[test]
fn a_runner_follows_params_and_variables_or_is_refused() {
    let config = |runs_on: &str| {
        let params = "[params]\npool = { default = \"it's\" }\nbig = { default = false }\n\
         [vars]\nv = '{{ params.pool }}'";
        format!("{params}\n[ci]\nruns-on = {runs_on}\n{BUILD}")
    };

    let runner = |runs_on: &str| {
        workflow(&config(runs_on))["jobs"]["gates"]["strategy"]["matrix"]["include"][0]["runner"]
            .clone()
    };

    assert_eq!(
        runner("['a', 'x-{{ vars.v }}']"),
        json!(["a", "x-${{ inputs.pool || 'it''s' }}"])
    );
    assert_eq!(
        runner("\"{{ env.POOL | default('a') }}\""),
        "${{ vars.POOL || 'a' }}"
    );
    assert_eq!(
        runner("\"{{ ['a', 'b'] if params.big else 'c' }}\""),
        r#"${{ fromJSON((format('{0}', inputs.big) || 'false') == 'true' && '["a","b"]' || '"c"') }}"#
    );
    assert_eq!(
        refusal(&config("'{{ params.pool | upper }}'")),
        "GitHub cannot choose a runner by params.pool in this way"
    );
}

#[test]
fn a_label_is_put_together_from_vars_cells_params_and_variables() {
    let config = format!(
        r#"
params.pool = {{ default = 'a' }}
vars.own = {{ linux = ['{{{{ os }}}}-{{{{ vars.inner }}}}', 7], windows = 'w' }}
vars.inner = '{{{{ params.pool }}}}.{{{{ matrix.cuda }}}}'
matrix.axes.cuda = [12]
ci.runs-on = ['{{{{ vars.own }}}}', "{{{{ env.A | default('x') }}}}{{{{ env.A | default('y') }}}}"]
{BUILD}"#
    );

    let matrix = &workflow(&config)["jobs"]["gates"]["strategy"]["matrix"];
    assert_eq!(
        matrix["include"][0]["runner"],
        json!([
            "linux-${{ inputs.pool || 'a' }}.12",
            "7",
            "${{ vars.A || 'x' }}${{ vars.A || 'y' }}"
        ])
    );

    let list_in_text = config.replace("'{{ vars.own }}'", "'a{{ vars.own }}'");
    assert_eq!(refusal(&list_in_text), "a list cannot be put into text");
}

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
fn a_matrix_keeps_its_settings_and_its_names_and_says_which_cell_has_no_job() {
    let matrix = "[matrix]\ninclude = [{ os = 'linux', name = 'CUDA 12/old' }, { os = 'macos-14', name = 'm' }]\nmax-parallel = 3";
    let config =
        format!("[ci]\nruns-on = 'gpu-{{{{ matrix.os }}}}'\n{matrix}\nfail-fast = false\n{BUILD}");
    let job = &workflow(&config)["jobs"]["gates"];
    let row = json!({ "cell": "linux-cuda-12-old", "name": "CUDA 12-old", "os": "linux", "runner": "gpu-linux" });
    assert_eq!(
        job["strategy"],
        json!({ "fail-fast": false, "max-parallel": 3, "matrix": { "include": [row] } })
    );
    assert_eq!(job["name"], "gates (${{ matrix.name }}, ${{ matrix.os }})");
    assert!(
        job["steps"]
            .to_string()
            .contains("\"gates-${{ matrix.name }}-${{ matrix.os }}\"")
    );
    assert_eq!(
        generate(&config).unwrap().warnings,
        ["The cell macos-14-m has no job: xtask runs on Linux and Windows."]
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
fn a_gate_that_leaves_out_a_system_says_so_unless_its_condition_does() {
    let config = |when: &str| {
        let test =
            format!("[[gate]]\nname = 'test'\nruns-on = 'gpu'\nartifacts = 'report'\n{when}");
        format!(
            "[ci]\nruns-on = {{ linux = 'l', windows = 'w' }}\n{BUILD}outputs = ['out']\n{test}\n\
             [[gate]]\nname = 'pack'"
        )
    };

    assert!(
        generate(&config("")).unwrap().warnings[0]
            .starts_with("The gate test has no job for Windows")
    );
    assert!(
        generate(&config("when = \"os == 'linux'\""))
            .unwrap()
            .warnings
            .is_empty()
    );

    let rows = &workflow(&config(""))["jobs"]["gates-2"]["strategy"]["matrix"]["include"];
    assert_eq!(
        (&rows[0]["expected"], &rows[1]["expected"]),
        (&json!(2), &json!(1))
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
    assert_eq!(step(job, "builds")["uses"], super::model::RESTORE_CACHE);
    assert!(
        !generate(&format!("[cache.remote]\nbucket = 'b'\n{BUILD}{upload}"))
            .unwrap()
            .text
            .contains("actions/cache")
    );
}

#[test]
fn a_gate_goes_to_a_runner_of_its_system_or_is_refused() {
    let once = "[[gate]]\nname = 'w'\nonce = true\nwhen = \"os == 'windows'\"";
    let both = "[ci]\nruns-on = { linux = 'l', windows = 'w' }";
    assert_eq!(
        workflow(&format!("{both}\n{BUILD}{once}"))["jobs"]["once-1-w"]["runs-on"],
        "w"
    );

    assert_eq!(
        workflow(&format!("{BUILD}{once}"))["jobs"]["once-1-w"]["runs-on"],
        "windows-latest"
    );

    let linux = "[ci]\nruns-on = 'ubuntu-latest'";
    let cells = "[matrix]\naxes.os = ['linux', 'windows']";
    assert_eq!(
        refusal(&format!("{linux}\n{BUILD}{once}")),
        "w runs only on windows, which has no runner"
    );
    assert_eq!(
        refusal(&format!("{linux}\n{cells}\n{BUILD}")),
        "the cell windows has no runner for its system"
    );

    let skipped = generate(&format!(
        "{linux}\nskip-os = 'windows'\n{cells}\n{BUILD}{once}"
    ))
    .unwrap();
    assert!(!skipped.text.contains("windows") && skipped.warnings.is_empty());
}

const BOTH_SYSTEMS: &str = "[ci]\nruns-on = { linux = 'l', windows = 'w' }\n";

#[test]
fn a_once_gate_runs_on_each_system_where_that_makes_a_difference() {
    let config = |keys: &str| {
        format!(
            "vars.tool = {{ linux = 'a', windows = 'b' }}\n{BOTH_SYSTEMS}[[gate]]\nname = 'o'\nonce = true\n{keys}\n{BUILD}"
        )
    };

    for (keys, is_on_each) in [
        ("steps = ['make']", false),
        (
            "runs-on = { linux = 'l', windows = 'w' }\nsecrets = ['T']",
            true,
        ),
        ("runs-on = 'l'\nsteps = ['tool{{ exe }}']", false),
        ("steps = ['tool{{ exe }}']", true),
        ("steps = ['{{ vars.tool }}']", true),
        (
            "steps = [{ run = 'sign', when = \"os == 'windows'\" }]",
            true,
        ),
        ("steps = [{ run = { linux = 'a', windows = 'b' } }]", true),
        ("when = \"os == 'linux'\"\nsteps = ['tool{{ exe }}']", false),
        ("outputs = ['deps']", true),
        ("outputs = ['deps']\nsecrets = ['T']", false),
    ] {
        let workflow = workflow(&config(keys));
        let rows = workflow["jobs"]["once-0-o"]["strategy"]["matrix"]["include"].as_array();
        assert_eq!(rows.map(Vec::len), is_on_each.then_some(2), "{keys}");
    }

    let publishes = config("secrets = ['T']\nsteps = ['send x-{{ os }}']");
    assert!(refusal(&publishes).starts_with("o differs between Linux and Windows"));
}

/// One input of each step that downloads packs.
fn downloads<'a>(job: &'a Value, input: &str) -> Vec<&'a str> {
    let steps = job["steps"].as_array().unwrap().iter();
    steps
        .filter(|step| step["uses"].to_string().contains("download-artifact"))
        .map(|step| step["with"][input].as_str().unwrap())
        .collect()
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
fn an_if_skips_the_last_job_only_where_no_merge_depends_on_it() {
    let last = |keys: &str| {
        workflow(&format!("[ci.workflow.w]\nif = 'vars.A'\n{keys}\n{BUILD}"))["jobs"]["passed"]["if"].clone()
    };

    assert_eq!(
        last(""),
        "always() && (github.event_name == 'pull_request' || (vars.A))"
    );
    for keys in ["on = ['merge_group']", "on = ['workflow_call']"] {
        assert!(last(keys).to_string().contains("merge_group"));
    }
    for keys in [
        "required = false",
        "on = ['push']",
        "on.pull_request.types = ['closed']",
    ] {
        assert_eq!(last(keys), "always() && vars.A");
    }

    let for_drafts = format!("[ci.workflow.w]\nif = '!github.event.pull_request.draft'\n{BUILD}");
    assert_eq!(
        workflow(&for_drafts)["on"]["pull_request"]["types"],
        json!(["opened", "synchronize", "reopened", "ready_for_review"])
    );
}

#[test]
fn pull_request_target_checks_the_change_and_gets_no_key_that_writes_the_cache() {
    let job = |ci: &str| {
        let config = format!(
            "[ci]\n{ci}\nworkflow.w.on = ['pull_request_target']\n\
             [cache.remote]\nbucket = 'b'\nwrite = 'ci'\ncredentials = {{ id = 'ID', secret = 'KEY' }}\n\
             {BUILD}secrets = ['KEY']"
        );
        workflow(&config)["jobs"]["gates"].clone()
    };

    let guarded = job("");
    assert!(
        guarded["steps"][0]["with"]["ref"]
            .to_string()
            .contains("pull_request.head.sha")
    );
    assert_eq!(
        step(&guarded, "gate")["env"],
        json!({
            "GATES_SECRET_ID": "${{ secrets.ID_READ_ONLY }}",
            "GATES_SECRET_KEY": "${{ secrets.KEY_READ_ONLY }}",
            "KEY": "${{ secrets.KEY_READ_ONLY }}",
            "GATES_REMOTE_READ_ONLY": "${{ github.event_name == 'pull_request_target' }}",
        })
    );
    assert!(
        !job("pull-requests-write-cache = true")
            .to_string()
            .contains("READ_ONLY")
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

#[test]
fn a_cuda_project_gets_an_image_that_its_toolkit_accepts_and_an_installer() {
    let text = generate(&format!("tools.cuda.conda = ['cuda-nvcc']\n{BUILD}"))
        .unwrap()
        .text;
    assert!(text.contains("ubuntu-24.04") && text.contains("MAMBA_EXE"));
    assert!(!generate(BUILD).unwrap().text.contains("mamba"));
}

#[test]
fn no_job_starts_after_a_failure_and_a_merged_pull_request_has_a_branch() {
    let jobs = &workflow(&format!(
        "[ci.workflow.w]\non.pull_request.types = ['closed']\nif = 'always()'\n{BUILD}\
         [[gate]]\nname = 'p'\nonce = true\nwhen = \"git.branch == 'main'\""
    ))["jobs"];
    assert_eq!(jobs["once-1-p"]["if"], "always() && success()");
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

#[test]
fn a_variable_in_brackets_is_passed_on_and_an_empty_choice_is_typed() {
    let workflow = workflow(&format!(
        "params.c.choices = ['', 'x']\n{BUILD}when = \"env['RUN'] == params.c\""
    ));
    assert_eq!(
        workflow["jobs"]["gates"]["env"]["GATES_VAR_RUN"],
        "${{ vars.RUN }}"
    );
    assert_eq!(
        workflow["on"]["workflow_dispatch"]["inputs"]["c"]["type"],
        "string"
    );
}
