//! `xtask timings` and `--trace`.

use serde_json::Value;

use crate::support::Project;

/// Checks what viewers demand: slices of a thread follow each other or lie inside each other, and it has a name.
fn slices_of_trace(project: &Project) -> Vec<Value> {
    let trace: Value = serde_json::from_str(&project.read("../trace.json")).unwrap();
    let (slices, names): (Vec<Value>, Vec<Value>) = trace["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .cloned()
        .partition(|event| event["ph"] == "X");
    let span = |slice: &Value| {
        (
            slice["ts"].as_u64().unwrap(),
            slice["ts"].as_u64().unwrap() + slice["dur"].as_u64().unwrap(),
        )
    };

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
        let step = |name: &str| {
            runs[0]["steps"]
                .as_array()
                .unwrap()
                .iter()
                .find(|step| step["name"] == name)
                .unwrap()
        };

        let megabytes = |name: &str| step(name)["peak-memory"].as_u64().map(|bytes| bytes >> 20);
        assert!(
            matches!(
                (
                    megabytes("helper occupy 200"),
                    megabytes("small"),
                    megabytes("true")
                ),
                (Some(200..250), Some(60..110), None)
            ),
            "{runs}"
        );
    }

    let slices = slices_of_trace(&project);
    let count = |category: &str| {
        slices
            .iter()
            .filter(|slice| slice["cat"] == category)
            .count()
    };

    assert!(count("gate") == 1 && count("step") == 3 && count("work") > 0);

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
        .write("quick.c", "");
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

    project.write("quick.c", "changed").run("gate").passes();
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
