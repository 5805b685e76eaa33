//! What a config's `.gitlab-ci.yml` holds. How gates become jobs is tested with GitHub's.

use gates_config::eval::testing;
use serde_json::{Value, json};

use crate::{Error, Generated, Repository};

const BUILD: &str = "[[gate]]\nname = 'build'\n";
const TEMPLATE: &str = ".gates on linux";

fn generate(config: &str) -> Result<Generated, Error> {
    super::generate(&testing::config(config), &Repository::default())
}

fn pipeline(config: &str) -> Value {
    serde_saphyr::from_str(&generate(config).unwrap().text).unwrap()
}

fn refusal(config: &str) -> String {
    match generate(config) {
        Err(Error::Config(error)) => error.problems[0].message.clone(),
        _ => panic!("{config} was not refused"),
    }
}

#[test]
fn triggers_become_rules() {
    let on = "on = { pull_request = { branches = ['main'], paths = ['src/**', '**.cu', 'a/**/b'] }, \
              push = { branches-ignore = ['wip/**'], tags = ['v*', 'r[0-9]+.x'] }, workflow_dispatch = {} }";
    let written = pipeline(&format!("[ci.workflow.gates]\n{on}\n{BUILD}"));

    let target = "$CI_MERGE_REQUEST_TARGET_BRANCH_NAME";
    let push = "$CI_PIPELINE_SOURCE == \"push\"";
    assert_eq!(
        written[TEMPLATE]["rules"],
        json!([
            {
                "if": format!("$CI_PIPELINE_SOURCE == \"merge_request_event\" && {target} && {target} =~ /^(main)$/"),
                "changes": ["src/**/*", "**/*.cu", "a/**/b"],
                "interruptible": true,
            },
            { "if": format!(r"{push} && $CI_COMMIT_BRANCH && $CI_COMMIT_BRANCH !~ /^(wip\/.*)$/") },
            { "if": format!(r"{push} && $CI_COMMIT_TAG && $CI_COMMIT_TAG =~ /^(v[^\/]*|r[0-9]+\.x)$/") },
            { "if": "$CI_PIPELINE_SOURCE =~ /^(web|api)$/" },
        ])
    );
}

#[test]
fn own_rules_replace_the_triggers_and_a_job_is_left_out_where_it_has_nothing_to_do() {
    let written = pipeline(&format!(
        "[ci.workflow.gates]\nif = 'github.actor'\non = 'issues'\n[ci.gitlab]\nrules = [{{ when = 'manual' }}]\n\
         {BUILD}[[gate]]\nname = 'mail'\nonce = true\nwhen = \"event != 'push'\""
    ));

    assert_eq!(written[TEMPLATE]["rules"], json!([{ "when": "manual" }]));
    assert_eq!(
        written[".gates/mail on linux"]["rules"],
        json!([{ "if": "$CI_PIPELINE_SOURCE == \"push\"", "when": "never" }, { "when": "manual" }])
    );
}

#[test]
fn what_gitlab_cannot_express_is_refused() {
    for (keys, reason) in [
        ("workflow.a.if = 'x'", "GitHub's `if`"),
        ("workflow.a.on = 'release'", "no event like release"),
        (
            "workflow.a.on.push.paths-ignore = ['a']",
            "no filter like `paths-ignore`",
        ),
        (
            "workflow.a.on.pull_request.types = ['closed']",
            "no filter like `types`",
        ),
        (
            "workflow.a.on.push.branches = ['**', '!a']",
            "no pattern like `!a`",
        ),
        (
            "workflow.a.before = [{ uses = 'a/b@v1' }]",
            "GitHub's steps",
        ),
        (
            "workflow.a.checkout.ref = 'main'",
            "nothing like this `ref`",
        ),
        (
            "workflow.a.environment = '${{ inputs.x }}'",
            "GitHub's expression",
        ),
        (
            "workflow = { a = {}, b = {} }\ngitlab.rules = [{}]",
            "rules of its own",
        ),
        ("gitlab.rules.nope = [{}]", "no workflow `nope`"),
        ("gitlab.rules = ['x']", "list of GitLab's rules"),
        ("gitlab.job.script = ['x']", "comes from the gates"),
        ("gitlab.job.stage = 'test'", "comes from the gates' order"),
        ("gitlab.job.only = ['main']", "`rules` in [ci.gitlab]"),
        ("workflow = { a_b = {}, a-b = {} }", "the same name"),
        ("gitlab.before-script = 1", "expected commands"),
        (
            "runs-on = \"{{ 'a' if params.big else 'b' }}\"",
            "by an expression",
        ),
    ] {
        let message = refusal(&format!("params.big.default = true\n[ci]\n{keys}\n{BUILD}"));
        assert!(message.contains(reason), "{keys}: {message}");
    }
}

#[test]
fn a_test_for_an_event_of_githubs_must_name_gitlabs_too() {
    let with_step = |when: &str| format!("{BUILD}steps = [{{ run = 'true', when = \"{when}\" }}]");

    let message = refusal(&with_step("event != 'pull_request'"));
    assert!(message.contains("never 'pull_request'"), "{message}");
    generate(&with_step(
        "event not in ['pull_request', 'merge_request_event']",
    ))
    .unwrap();
}

#[test]
fn an_included_file_keeps_its_params_from_other_projects() {
    let with_file = |file: &str| {
        pipeline(&format!(
            "params.tag.default = '$1'\nci.gitlab.file = '{file}'\n{BUILD}"
        ))
    };

    let included = with_file("ci/a.yml");
    assert_eq!(included["variables"], Value::Null);
    assert_eq!(included[TEMPLATE]["variables"]["GATES_PARAM_TAG"], "$$1");
    assert_eq!(with_file("./.gitlab-ci.yml")["stages"], json!(["gates"]));
}

#[test]
fn labels_become_tags() {
    let tags = |keys: &str| {
        let config = format!("params.pool.default = 'a'\n[ci]\n{keys}\n{BUILD}");
        let warnings = generate(&config).unwrap().warnings.len();
        (
            pipeline(&config)["gates: [linux]"]["tags"].clone(),
            warnings,
        )
    };

    assert_eq!(tags(""), (Value::Null, 0));
    assert_eq!(
        tags("runs-on = 'ubuntu-latest'"),
        (json!(["ubuntu-latest"]), 1)
    );
    assert_eq!(
        tags("runs-on = 'ubuntu-latest'\ngitlab.tags.ubuntu-latest = []"),
        (Value::Null, 0)
    );
    assert_eq!(
        tags("runs-on = ['$5', 'gpu-{{ params.pool }}', '{{ env.SITE }}']"),
        (json!(["$$5", "gpu-${GATES_PARAM_POOL}", "${SITE}"]), 0)
    );
}

#[test]
fn params_become_variables_of_the_form() {
    let written = pipeline(&format!(
        "[params]\ntag = {{ help = 'The $version' }}\nfast.default = true\n{BUILD}"
    ));

    assert_eq!(
        written["variables"],
        json!({
            "GATES_PARAM_TAG": { "description": "The $version", "value": "", "expand": false },
            "GATES_PARAM_FAST": { "description": "fast", "value": "true", "expand": false, "options": ["true", "false"] },
        })
    );
}

#[test]
fn a_job_waits_for_all_cells_and_gets_the_files_of_its_own() {
    let config = |cells: usize| {
        format!(
            "matrix.axes.n = {:?}\nmatrix.max-parallel = 1\n{BUILD}outputs = ['out']\n[[gate]]\nname = 'test'\nruns-on = 'gpu'",
            Vec::from_iter(1..=cells)
        )
    };

    let few = pipeline(&config(2));
    let second = &few["gates/test: [2, linux]"];
    assert_eq!(
        second["needs"],
        json!([
            { "job": "gates: [1, linux]", "artifacts": false },
            { "job": "gates: [2, linux]", "artifacts": true },
        ])
    );
    assert_eq!(second["variables"]["GATES_CI_PACKS"], "000.2.linux.tar.zst");
    assert_eq!(
        second["resource_group"],
        few["gates/test: [1, linux]"]["resource_group"]
    );
    assert_eq!(
        few["gates: [2, linux]"]["artifacts"]["paths"][1],
        ".xtask/xtask-sent/000.2.linux.tar.zst"
    );

    let many = pipeline(&config(51));
    let second = &many["gates/test: [2, linux]"];
    assert_eq!(second["needs"], Value::Null);
    assert_eq!(second["dependencies"], json!(["gates: [2, linux]"]));
    assert_eq!(many["stages"], json!(["gates", "gates/test"]));

    assert!(refusal(&format!("ci.gitlab.file = 'ci.yml'\n{}", config(51))).contains("allows 50"));
}

#[test]
fn only_what_a_job_fills_is_cached() {
    let paths = |keys: &str| {
        let caches = pipeline(&format!("{keys}\n{BUILD}"))[TEMPLATE]["cache"].clone();
        let caches = caches.as_array().cloned().unwrap_or_default();
        Vec::from_iter(caches.iter().map(|cache| cache["paths"].clone()))
    };

    assert!(paths("").is_empty());
    assert!(paths("ci.cache = false\ncache.compiler = 'auto'").is_empty());
    assert_eq!(
        paths("tools.ninja.pypi = 'ninja'\ncache.dirs.A = 'a'\ncache.remote.bucket = 'b'"),
        [
            json!([".xtask/home/tools", ".xtask/home/hooks"]),
            json!([".xtask/home/dirs"])
        ]
    );
}
