//! When a workflow and its jobs start, and the inputs and secrets of each event.

use serde_json::{Value, json};

use super::{BUILD, commands, generate, refusal, step, workflow};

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
fn no_job_starts_after_a_failure_and_a_merged_pull_request_has_a_branch() {
    let jobs = &workflow(&format!(
        "[ci.workflow.w]\non.pull_request.types = ['closed']\nif = 'always()'\n{BUILD}\
         [[gate]]\nname = 'p'\nonce = true\nwhen = \"git.branch == 'main'\""
    ))["jobs"];
    assert_eq!(jobs["once-1-p"]["if"], "always() && success()");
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
