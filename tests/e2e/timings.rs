//! `xtask timings` and `--trace`.

use serde_json::Value;

use crate::support::Project;

/// The start and the end of a slice.
fn span(slice: &Value) -> (u64, u64) {
    let start = slice["ts"].as_u64().unwrap();
    (start, start + slice["dur"].as_u64().unwrap())
}

/// Returns the trace's slices, and checks what viewers demand: each thread has a name, and its
/// slices follow each other or are nested.
fn slices_of_trace(project: &Project) -> Vec<Value> {
    let trace: Value = serde_json::from_str(&project.read("../trace.json")).unwrap();
    let (slices, names): (Vec<Value>, Vec<Value>) = trace["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .cloned()
        .partition(|event| event["ph"] == "X");

    for (index, earlier) in slices.iter().enumerate() {
        assert!(
            names
                .iter()
                .any(|name| name["name"] == "thread_name" && name["tid"] == earlier["tid"])
        );

        for later in slices[index + 1..]
            .iter()
            .filter(|later| later["tid"] == earlier["tid"])
        {
            let (start, end) = span(earlier);
            let (later_start, later_end) = span(later);
            assert!(
                later_start >= end || (later_start >= start && later_end <= end),
                "{earlier} {later}"
            );
        }
    }

    slices
}

fn names(items: &Value) -> Vec<&str> {
    items
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item["name"].as_str().unwrap())
        .collect()
}

fn peak_megabytes(run: &Value, step_name: &str) -> Option<u64> {
    let steps = run["steps"].as_array().unwrap();
    let step = steps.iter().find(|step| step["name"] == step_name).unwrap();
    step["peak-memory"].as_u64().map(|bytes| bytes >> 20)
}

fn count_in(slices: &[Value], category: &str) -> usize {
    slices
        .iter()
        .filter(|slice| slice["cat"] == category)
        .count()
}

#[test]
fn steps_are_listed_beside_earlier_runs_each_with_its_own_peak_memory() {
    let project = Project::with_steps(
        "'helper occupy 200', { run = 'helper occupy 60', name = 'small' }, 'true'",
    );
    project.run("timings").exits(2).says("no run");
    project.run("gate").passes();
    project.run("gate --trace ../trace.json").passes();

    project
        .run("timings")
        .passes()
        .says("last   run 2\n")
        .says("g: helper occupy 200");

    let runs = project.run("timings --format json").json()["runs"].clone();
    assert_eq!(
        (runs.as_array().unwrap().len(), &runs[1]["run"]),
        (2, &2.into())
    );

    // Wine's jobs do not count memory.
    if cfg!(unix) {
        assert!(
            matches!(
                (
                    peak_megabytes(&runs[0], "helper occupy 200"),
                    peak_megabytes(&runs[0], "small"),
                    peak_megabytes(&runs[0], "true")
                ),
                (Some(200..250), Some(60..110), None)
            ),
            "{runs}"
        );
    }

    let slices = slices_of_trace(&project);

    assert!(
        count_in(&slices, "gate") == 1
            && count_in(&slices, "step") == 3
            && count_in(&slices, "work") > 0
    );

    project
        .run("gate --trace .config/gates.toml/trace.json")
        .exits(3)
        .says("gates.toml");
}

#[test]
#[ignore = "needs Ninja"]
fn each_compile_of_this_run_comes_from_ninjas_log() {
    let project = Project::with_command("ninja -C build -j 2");
    let rule = "rule make\n  command = helper sleep $ms + append made $out\n";
    let builds =
        "build slow.o: make ../slow.cu\n  ms = 600\nbuild quick.o: make ../quick.c\n  ms = 1\n";
    project
        .write("build/build.ninja", format!("{rule}{builds}"))
        .write("slow.cu", "")
        .write("quick.c", "")
        .commit();

    let summary = project.outside.join("summary");
    let project = project.env("GITHUB_STEP_SUMMARY", summary);
    project
        .run("gate --format github --trace ../trace.json")
        .passes();
    assert!(
        project
            .read("../summary")
            .contains("| Slowest compiles | Time |\n|---|--:|\n| build/slow.o | ")
    );

    let slices = slices_of_trace(&project);
    let slow = slices
        .iter()
        .find(|slice| slice["name"] == "build/slow.o")
        .unwrap();
    assert!(slow["cat"] == "compile" && slow["dur"].as_u64().unwrap() >= 600_000);

    project.write("quick.c", "changed").run("run g").passes();
    let runs = project.run("timings --format json").json()["runs"].clone();
    assert_eq!(names(&runs[0]["compiles"]), ["build/quick.o"]);
    assert_eq!(
        names(&runs[1]["compiles"]),
        ["build/slow.o", "build/quick.o"]
    );
}

#[test]
fn an_older_trace_does_not_stand_for_a_run_that_never_starts() {
    let project = Project::with_command("true");
    project
        .write("trace.json", "old")
        .run("gate unknown --trace trace.json")
        .exits(2);
    assert!(!project.has("trace.json"));
}
