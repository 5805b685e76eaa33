//! `[matrix]`. The first tests are the examples of GitHub's documentation.

use serde_json::{Value, json};

use crate::config::refused;
use crate::support::{Project, gate_of};

fn cells(matrix: &str) -> Value {
    let mut cells = Project::new(&format!("[matrix]\n{matrix}\n{}", gate_of("")))
        .run("plan --format github-matrix")
        .passes()
        .json()["include"]
        .take();
    cells
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(|cell| drop(cell.as_object_mut().unwrap().remove("cell").unwrap()));

    cells
}

#[test]
fn include_extends_the_cells_that_it_fits_and_adds_the_others() {
    let matrix = "axes = { fruit = ['apple', 'pear'], animal = ['cat', 'dog'] }
include = [{ color = 'green' }, { color = 'pink', animal = 'cat' }, { fruit = 'apple', shape = 'circle' }, { fruit = 'banana' }, { fruit = 'banana', animal = 'cat' }]";
    let expected = json!([
        { "fruit": "apple", "animal": "cat", "color": "pink", "shape": "circle" },
        { "fruit": "apple", "animal": "dog", "color": "green", "shape": "circle" },
        { "fruit": "pear", "animal": "cat", "color": "pink" },
        { "fruit": "pear", "animal": "dog", "color": "green" },
        { "fruit": "banana" },
        { "fruit": "banana", "animal": "cat" },
    ]);
    assert_eq!(cells(matrix), expected);

    let expanded = cells(
        "axes = { os = ['windows-latest', 'ubuntu-latest'], node = [14, 16] }\n\
         include = [{ os = 'windows-latest', node = 16, npm = 6 }]",
    );
    assert_eq!(
        (
            expanded.as_array().unwrap().len(),
            &expanded[1]["npm"],
            &expanded[0]["npm"]
        ),
        (4, &json!(6), &Value::Null)
    );

    let added = cells(
        "axes = { os = ['macos-latest', 'windows-latest', 'ubuntu-latest'], version = [12, 14, \
         16] }\n\
         include = [{ os = 'windows-latest', version = 17 }]",
    );
    assert_eq!(added[9], json!({ "os": "windows-latest", "version": 17 }));
    assert_eq!(
        cells(
            "include = [{ site = 'production', center = 'a' }, { site = 'staging', center = 'b' }]"
        )
        .as_array()
        .unwrap()
        .len(),
        2
    );
}

#[test]
fn exclude_takes_a_partial_match_and_include_comes_after_it() {
    let axes = "axes = { os = ['macos-latest', 'windows-latest'], version = [12, 14, 16], \
                environment = ['staging', 'production'] }";
    let matrix = format!(
        "{axes}\n\
         exclude = [{{ os = 'macos-latest', version = 12, environment = 'production' }}, \
         {{ os = 'windows-latest', version = 16 }}]"
    );
    assert_eq!(cells(&matrix).as_array().unwrap().len(), 9);
    assert_eq!(
        cells(&format!(
            "{matrix}\ninclude = [{{ os = 'windows-latest', version = 16 }}]"
        ))
        .as_array()
        .unwrap()
        .len(),
        10
    );
    assert_eq!(
        cells(
            "axes.node = [{ version = 14 }, { version = 20, env = 'x' }]\n\
             exclude = [{ node = { version = 20 } }]"
        ),
        json!([{ "node": { "version": 14 } }])
    );
}

#[test]
fn mistakes() {
    for (matrix, keys, message) in [
        ("axes.python = [3.10]", "", "3.10 would become 3.1"),
        (
            "axes.cuda-version = ['12']",
            "",
            "a template would subtract",
        ),
        (
            "axes.a = [1]\nexclude = [{ b = 1 }]",
            "",
            "unknown axis `b`",
        ),
        ("axes.a = [1, 1]", "", "the same values"),
        (
            "axes.cuda = [1]",
            "steps = ['echo {{ matrix.cdua }}']",
            "did you mean `cuda`?",
        ),
        (
            "axes.a = [1]",
            "once = true\nsteps = ['echo {{ cell }}']",
            "only in a gate that runs for each cell",
        ),
    ] {
        refused(
            &format!("[matrix]\n{matrix}\n[[gate]]\nname = 'g'\n{keys}"),
            message,
        );
    }
}

fn pipeline(keys: &str) -> Project {
    Project::new(&format!(
        "[params]\nbreaks = {{ default = 0 }}\n[env]\nCELL_NUMBER = '{{{{ matrix.n }}}}'\n[matrix]\naxes = {{ n = [1, 2], image = [{{ name = 'A/b', tag = 'x' }}] }}\ninclude = [{{ os = 'macos', n = 3 }}]\n{keys}
[[gate]]\nname = 'lint'\nonce = true\nsteps = ['helper mark lint ${{CELL_NUMBER:-}}']
[[gate]]\nname = 'build'\nsteps = [{{ run = 'echo {{{{ cell }}}}', capture = 'id' }}, 'test $CELL_NUMBER != {{{{ params.breaks }}}}']\ncleanup = ['helper mark build $CELL_NUMBER']
[[gate]]\nname = 'pack'\nsteps = ['helper mark {{{{ captured.id }}}}']
[[gate]]\nname = 'publish'\nonce = true\nsteps = ['helper mark publish']"
    ))
}

#[test]
fn cells_run_in_turn_and_once_gates_around_them() {
    let project = pipeline("");
    let table = "build pack\n\
                 1-a-b passed TIME passed TIME\n\
                 2-a-b passed TIME passed TIME\n\
                 3 skipped skipped\n\
                 lint passed TIME\n\
                 publish passed TIME\n";
    assert!(project.run("gate").passes().timeless().contains(table));
    assert_eq!(
        project.take_marks(),
        ["lint ", "build 1", "1-a-b", "build 2", "2-a-b", "publish"]
    );

    for (flags, marks) in [
        ("--cell n=2", "build 2,2-a-b"),
        ("build --cell 1-a-b --cell image.tag=x", "build 1"),
        ("publish --cell n=1", "build 1,1-a-b,publish"),
        ("publish --only", "publish"),
    ] {
        project.run(&format!("gate {flags}")).passes();
        assert_eq!(project.take_marks().join(","), marks, "{flags}");
    }

    project
        .run("gate --cell n=9")
        .exits(2)
        .says("no cell matches");

    project
        .run("gate --cell n=3")
        .exits(3)
        .says("no selected cell can run");
}

#[test]
fn without_fail_fast_the_other_cells_go_on_and_nothing_is_published() {
    for (keys, marks) in [
        ("", "lint ,build 1"),
        ("fail-fast = false", "lint ,build 1,build 2,2-a-b"),
    ] {
        let project = pipeline(keys);
        project
            .run("gate -p breaks=1")
            .exits(1)
            .says("build (1-a-b) failed");
        assert_eq!(project.marks().join(","), marks);
    }
}

#[test]
fn a_cell_never_builds_on_what_another_left() {
    let config = "[matrix]\n\
                  axes.n = [1, 2]\n\
                  [[gate]]\n\
                  name = 'build'\n\
                  sources = 'src'\n\
                  steps = ['echo {{ matrix.n }} > built']\n\
                  [[gate]]\n\
                  name = 'use'\n\
                  steps = ['cat built']";

    let project = Project::new(config);
    assert_eq!(
        [project.write("src", "").output(), project.output()],
        ["1\n2\n"; 2]
    );
}

#[test]
fn a_recovery_knows_its_cell() {
    let config = "[matrix]\n\
                  axes.n = [7]\n\
                  [[gate]]\n\
                  name = 'g'\n\
                  steps = [{ run = 'echo x', capture = 'id' }, 'helper hold step']\n\
                  cleanup = ['helper mark {{ matrix.n }} {{ captured.id }}']";
    let project = crate::recovery::abandoned(Project::new(config));

    project.run("cleanup").passes();
    assert_eq!(project.marks(), ["7 x"]);
}

fn packaging(keys: &str) -> Project {
    Project::new(&format!(
        "params.tag = {{ default = 'a' }}\nmatrix.axes.n = [1, 2]\n[[gate]]\nname = 'pack'\n{keys}"
    ))
}

#[test]
fn a_cell_may_not_cost_another_its_artifact() {
    for (keys, message) in [
        (
            "artifacts = ['*.txt']\nsteps = ['echo {{ cell }} > a.txt']",
            "overwritten a.txt, an artifact of pack (1)",
        ),
        (
            "artifacts = ['*.txt']\nsteps = ['rm -f *.txt; touch {{ cell }}.txt']",
            "removed 1.txt",
        ),
        (
            "steps = ['mkdir -p bin; echo {{ cell }} > bin/a', { archive = { from = 'bin', to = 'a.zip' } }]",
            "overwritten a.zip",
        ),
    ] {
        let project = packaging(keys);
        project.run("gate").exits(1).says(message);
        project.run("gate").exits(1).says(message);
    }
}

#[test]
fn a_cell_that_packs_nothing_may_not_remove_anothers_artifact() {
    let project = packaging(
        "steps = ['rm -f *.txt']\n\
         [[gate]]\nname = 'ship'\nwhen = 'matrix.n == 1'\n\
         artifacts = ['a.txt']\nsteps = ['touch a.txt']",
    );
    project.run("gate").exits(1).says("removed a.txt");
}

#[test]
#[cfg(unix)]
fn a_link_among_the_cells_artifacts_counts_by_what_it_leads_to() {
    let project = packaging(
        "artifacts = ['a']\nsteps = ['echo {{ cell }} > {{ cell }}; ln -sf {{ cell }} a']",
    );
    project.run("gate").exits(1).says("overwritten a");
}

#[test]
fn cells_may_share_a_glob_and_a_file_that_comes_out_the_same() {
    let project = packaging(
        "artifacts = ['dist/*']\n\
         steps = ['mkdir -p dist; echo same > dist/a; echo {{ params.tag }} > dist/{{ cell }}']\n\
         [[gate]]\nname = 'sign'\nsteps = ['echo signed >> dist/{{ cell }}']",
    );

    project.run("gate").passes();
    project.settle().run("gate -p tag=b").passes();
}

#[test]
fn a_job_refuses_one_artifact_that_two_cells_have_sent_differently() {
    let project = packaging(
        "artifacts = ['a.txt']\nsteps = ['echo {{ cell }} > a.txt']\n\
         [[gate]]\nname = 'publish'\nonce = true\nsteps = ['true']",
    );
    for cell in [1, 2] {
        let arguments = format!("gate pack --cell n={cell} --send ../packs/pack.{cell}");
        project.run(&arguments).passes();
    }

    project
        .run("gate --only publish --receive ../packs")
        .exits(1)
        .says("several cells have made the artifact a.txt differently");
}

#[test]
fn a_cell_that_waited_for_a_once_gate_fails_on_another_cells_file() {
    for (packed, is_overwritten) in [("built", true), ("same", false), ("{{ cell }}.o", false)] {
        let project = Project::new(&format!(
            "matrix.axes.n = ['a', 'b']
             [[gate]]
             name = 'build'
             steps = ['echo {{{{ cell }}}} > built; cp built {{{{ cell }}}}.o; echo x > same']
             [[gate]]
             name = 'merge'
             once = true
             [[gate]]
             name = 'pack'
             steps = ['cp {packed} pkg-{{{{ cell }}}}']"
        ));

        for command in ["gate", "gate", "run pack"] {
            let outcome = project.run(command);
            // Where no read is seen, any file that was overwritten counts.
            if is_overwritten || cfg!(windows) {
                outcome
                    .exits(1)
                    .says("the cell b overwrote built after build (a) had made it");
            } else {
                outcome.passes().never_says("warning");
            }
        }
    }
}
