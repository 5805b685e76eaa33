//! A gate's `axes`, and `[matrix] local`.

use crate::config::refused;
use crate::support::Project;

/// The shards come first, so the cells of one toolkit are not next to each other as written.
const SHARDS: &str = "
[matrix]
axes = { shard = [1, 2], cuda = ['a', 'b'] }
include = [{ cuda = 'a', cc = 'old' }, { cuda = 'b', cc = 'new' }]
[env]
SHARD = '{{ matrix.shard }}'
[[gate]]
name = 'build'
axes = ['cuda']
outputs = ['built']
steps = [
  'helper mark build-{{ cell }}',
  'echo {{ matrix.cc }} > built',
  { run = 'echo v{{ matrix.cuda }}', capture = 'version' },
]
[[gate]]
name = 'test'
outputs = []
steps = ['helper mark test$SHARD-$(cat built)-{{ captured.version }}']
[[gate]]
name = 'package'
axes = ['cuda']
steps = ['helper mark package-$(cat built)']
[[gate]]
name = 'publish'
axes = []
steps = ['helper mark publish']
";

#[track_caller]
fn marks_of(project: &Project, command: &str) -> String {
    project.run(command).passes();
    project.take_marks().join(" ")
}

#[test]
fn a_gate_runs_once_for_each_value_of_its_axes() {
    let project = Project::new(SHARDS);
    let of_a = "build-a test1-old-va test2-old-va package-old";
    let of_b = "build-b test1-new-vb test2-new-vb package-new";

    for _ in 0..2 {
        assert_eq!(marks_of(&project, "gate"), format!("{of_a} {of_b} publish"));
    }
    assert_eq!(marks_of(&project, "gate --cell b"), of_b);
    assert_eq!(
        marks_of(&project, "run test --cell 2-a"),
        "build-a test2-old-va"
    );
    assert_eq!(
        marks_of(&project, "gate build --cell shard=2"),
        "build-a build-b"
    );
}

#[test]
fn under_cell_a_gate_without_axes_runs_if_the_cells_need_it() {
    let deps = "[[gate]]\nname = 'deps'\naxes = []\nsteps = ['helper mark deps']\n[[gate]]";
    let project = Project::new(&SHARDS.replacen("[[gate]]", deps, 1));

    assert_eq!(
        marks_of(&project, "gate --cell 1-a"),
        "deps build-a test1-old-va package-old"
    );
}

#[test]
fn local_cells_run_outside_ci_and_the_summary_counts_the_others() {
    let config = SHARDS.replace("[env]", "local = { cuda = 'b', shard = [2, 7] }\n[env]");
    let project = Project::new(&config);

    project.run("list").says("2-b  (local)");
    project.run("plan").says("3 cells are left out here");
    project
        .run("gate")
        .says("3 cells are left out here")
        .says("it needs all cells");
    assert_eq!(
        project.take_marks().join(" "),
        "build-b test2-new-vb package-new"
    );
    assert!(marks_of(&project, "gate publish").ends_with("package-new publish"));

    assert_eq!(marks_of(&project, "gate build --cell a"), "build-a");
    assert_eq!(marks_of(&project, "build --all-cells"), "build-a build-b");
    let matrix = project.run("plan --format github-matrix").json();
    assert_eq!(matrix["include"].as_array().unwrap().len(), 4);

    let in_ci = project.env("CI", "true");
    in_ci.run("gate build").passes().never_says("left out");
    assert_eq!(in_ci.marks(), ["build-a", "build-b"]);
}

#[test]
fn only_the_tools_of_the_cells_that_run_are_needed() {
    let project = Project::new(
        "matrix = { axes = { cc = ['helper', 'absent'], shard = [1, 2] }, local.cc = 'helper' }
         tools.cc = { bin = '{{ matrix.cc }}' }
         [[gate]]\nname = 'build'\naxes = ['cc']\nsteps = ['true']
         [[gate]]\nname = 'docs'\naxes = ['shard']\nsteps = ['true']",
    );

    project.run("gate").passes();
    project
        .run("gate --all-cells")
        .exits(3)
        .says("cc is not there");
    project.run("gate --only docs --all-cells").passes();
}

#[test]
fn a_failure_without_fail_fast_stops_only_what_needs_it() {
    let config = SHARDS.replace("[env]", "fail-fast = false\n[env]").replace(
        "outputs = []\nsteps = [",
        "steps = ['test {{ cell }} != 1-a', ",
    );
    let project = Project::new(&config);

    project.run("gate").exits(1);
    assert_eq!(
        project.marks().join(" "),
        "build-a test2-old-va build-b test1-new-vb test2-new-vb package-new"
    );
}

#[test]
fn a_cell_never_passes_on_what_a_gate_built_for_other_values() {
    // No order keeps the cells of both `first` and `second` together.
    for (file, code) in [("x", 1), ("x{{ matrix.b }}", 0)] {
        let project = Project::new(&format!(
            "matrix.axes = {{ a = [1, 2], b = [3, 4] }}
             [[gate]]\nname = 'first'\naxes = ['a']\nsteps = ['true']
             [[gate]]\nname = 'second'\naxes = ['b']\nneeds = []\nsteps = ['echo {{{{ cell }}}} > {file}']
             [[gate]]\nname = 'use'\nsteps = ['cat {file}']"
        ));

        let outcome = project.run("gate").exits(code);
        assert_eq!(outcome.all().contains("overwrote x"), code == 1);
    }
}

#[test]
fn a_result_is_reused_across_the_axes_that_its_key_lacks() {
    let project = Project::new(
        "matrix.axes = { cuda = [1, 2], python = ['a', 'b'] }
         [[gate]]
         name = 'deps'
         sources = ['in']
         outputs = ['deps{{ matrix.cuda }}']
         steps = ['helper mark deps{{ matrix.cuda }}', 'cp in deps{{ matrix.cuda }}']
         [[gate]]
         name = 'core'
         sources = ['in']
         outputs = ['core{{ matrix.cuda }}']
         steps = ['helper mark core', 'cp deps{{ matrix.cuda }} core{{ matrix.cuda }}']
         [[gate]]
         name = 'wheel'
         steps = ['helper mark $(cat core{{ matrix.cuda }}){{ matrix.python }}']",
    );

    project.write("in", "x");
    assert_eq!(
        marks_of(&project, "gate"),
        "deps1 core xa xb deps2 core xa xb"
    );
    assert_eq!(marks_of(&project, "gate"), "xa xb xa xb");
    project.write("in", "y");
    assert_eq!(
        marks_of(&project, "wheel"),
        "deps1 core ya yb deps2 core ya yb"
    );
}

#[test]
fn mistakes_in_axes_are_named() {
    let matrix = "matrix.axes = { cuda = [1, 2], shard = [1, 2] }";
    let capturing = "steps = [{ run = 'true', capture = 'v' }]\n[[gate]]\nname = 'h'";

    for (keys, message) in [
        ("axes = ['cdua']", "did you mean `cuda`?"),
        ("axes = ['cuda']\nonce = true", "has no axes"),
        (
            "axes = ['cuda']\nsteps = ['echo {{ matrix.shard }}']",
            "not among the `axes`",
        ),
        (
            &format!("{capturing}\naxes = ['cuda']\nsteps = ['echo {{{{ captured.v }}}}']"),
            "is not captured",
        ),
    ] {
        refused(&format!("{matrix}\n[[gate]]\nname = 'g'\n{keys}"), message);
    }

    let gate = "[[gate]]\nname = 'g'";
    refused(&format!("{gate}\naxes = ['cuda']"), "there is no [matrix]");
    refused(
        &format!("{matrix}\nmatrix.local.cuda = 3\n{gate}"),
        "no cell has these values",
    );
    refused(
        &format!("{matrix}\nmatrix.local.shrd = 1\n{gate}"),
        "did you mean `shard`?",
    );
}

#[test]
fn lint_takes_a_cell_of_this_system_even_if_none_is_local() {
    let other = if cfg!(windows) { "linux" } else { "windows" };
    let project = Project::new(&format!(
        "matrix = {{ axes.os = ['linux', 'windows'], local.os = '{other}' }}
         [[gate]]\nname = 'g'\nsteps = [{{ pre-commit = true }}]"
    ));
    let hooks = crate::pre_commit::stock("{id: check-toml}");
    project.write(".pre-commit-config.yaml", hooks).commit();

    project.run("lint").passes().says("check-toml");
}
