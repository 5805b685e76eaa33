//! Where each job runs.

use serde_json::json;

use super::{BOTH_SYSTEMS, BUILD, generate, refusal, workflow};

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

#[test]
fn a_cuda_project_gets_an_image_that_its_toolkit_accepts_and_an_installer() {
    let text = generate(&format!("tools.cuda.conda = ['cuda-nvcc']\n{BUILD}"))
        .unwrap()
        .text;
    assert!(text.contains("ubuntu-24.04") && text.contains("MAMBA_EXE"));
    assert!(!generate(BUILD).unwrap().text.contains("mamba"));
}
