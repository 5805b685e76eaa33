//! The stores of results, here and in S3: what they keep, share, lose and evict.

use std::fs;
use std::path::PathBuf;
use std::sync::mpsc;

use crate::results::{BUILD, RESTORED, built, fate};
use crate::support::server::{self, Minio};
use crate::support::{Dice, Project};

/// The files in a folder of the local result store.
fn stored_in(project: &Project, folder: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(project.home.join(folder)).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    paths.filter(|path| path.is_file()).collect()
}

#[test]
fn a_damaged_manifest_or_part_is_a_miss_with_a_warning_and_is_replaced() {
    let project = built(BUILD);
    fate(&project, "");

    for folder in ["results", "results/parts"] {
        let file = &stored_in(&project, folder)[0];
        let whole = fs::read(file).unwrap();
        let mut flipped = whole.clone();
        flipped[whole.len() / 2] ^= 1;

        for damaged in [&whole[..whole.len() - 1], &flipped, b""] {
            fs::write(file, damaged).unwrap();
            let outcome = project.remove("out").run("gate").passes();
            outcome
                .says("is corrupt, and is not used")
                .says("$ helper build");
            assert_eq!(fate(project.remove("out"), ""), RESTORED);
        }
    }
}

#[test]
fn a_result_that_has_lost_a_part_is_a_plain_miss() {
    let project = built(BUILD);
    fate(&project, "");
    fs::remove_file(&stored_in(&project, "results/parts")[0]).unwrap();

    project
        .remove("out")
        .run("plan")
        .passes()
        .never_says("restore");
    project
        .run("gate")
        .passes()
        .says("$ helper build")
        .never_says("warning");
}

#[test]
fn an_unchanged_output_is_stored_once() {
    let project = built(BUILD);
    project.write("src/large.c", noise(1, 2 << 20));
    for edit in ["1", "2", "3"] {
        fate(project.write("src/a.c", edit).settle(), "");
    }

    let sizes = stored_in(&project, "results/parts")
        .into_iter()
        .map(|path| path.metadata());
    assert!(sizes.map(|meta| meta.unwrap().len()).sum::<u64>() < 3 << 20);

    assert_eq!(
        fate(project.write("src/a.c", "1").remove("out"), ""),
        RESTORED
    );
    assert_eq!(project.read("out/0.o"), "1");
    assert!(fs::read(project.path("out/1.o")).unwrap() == noise(1, 2 << 20));
}

#[test]
fn a_large_output_is_packed_beside_a_later_gate_which_may_change_it() {
    let later = "[[gate]]\nname = 'later'\nsteps = ['helper append x out/1.o']";
    let project = built(&format!("{BUILD}\n{later}")).env("GATES_LOG", "gates_reuse=debug");
    project.write("src/large.c", noise(1, 2 << 20)).settle();

    let outcome = project.run("gate").passes();
    outcome.says("1 of them from copies").never_says("warning");

    project
        .remove("out")
        .run("gate build")
        .passes()
        .says("restored from the local store");
    assert!(fs::read(project.path("out/1.o")).unwrap() == noise(1, 2 << 20));
}

#[test]
fn outputs_that_are_larger_than_the_store_are_not_packed() {
    let project = built(&format!("{BUILD}\n[cache]\nresults-size = '25K'"));
    let project = project.env("GATES_LOG", "gates_reuse=debug");
    let outcome = project
        .write("src/a.c", noise(1, 30_000))
        .run("gate")
        .passes();

    outcome
        .says("are larger than the store")
        .never_says("storing ");

    // These compress.
    fate(project.write("src/a.c", "a".repeat(90_000)), "");
    assert_eq!(fate(project.remove("out"), ""), RESTORED);
}

#[cfg(unix)]
#[test]
fn a_restored_file_has_its_mode() {
    use std::os::unix::fs::PermissionsExt;

    let steps = "'mkdir out', 'touch out/key out/tool', 'chmod 600 out/key', 'chmod 700 out/tool'";
    let project = built(&BUILD.replace("'helper build out src/*.c'", steps));
    fate(&project, "");
    assert_eq!(fate(project.remove("out"), ""), RESTORED);

    let mode = |name| project.path(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(["out/key", "out/tool"].map(mode), [0o600, 0o700]);
}

fn noise(seed: u64, length: usize) -> Vec<u8> {
    Dice(seed).bytes(length)
}

#[test]
fn the_store_evicts_what_was_used_least_recently() {
    let project = built(&format!("{BUILD}\n[cache]\nresults-size = '25K'"));
    let fates = [1, 2, 1, 3, 1, 2]
        .map(|seed| fate(project.write("src/a.c", noise(seed, 10_000)).settle(), "") == RESTORED);
    assert_eq!(fates, [false, false, true, false, true, false]);
    assert_eq!(stored_in(&project, "results").len(), 2);
}

#[test]
fn prune_keeps_what_a_live_run_or_a_pending_cleanup_needs() {
    let config = format!(
        "{BUILD}\n\
         [[gate]]\n\
         name = 'wait'\n\
         steps = ['touch $KEPT/x {{{{ tmp }}}}/x', 'helper hold step']\n\
         cleanup = ['cat $KEPT/x {{{{ tmp }}}}/x']\n\
         [cache]\n\
         dirs = {{ KEPT = 'kept' }}"
    );

    let project = built(&config);
    project.commit();
    project.run("gate build --rev HEAD").passes();

    let running = project.start("gate");
    let _step = project.held("step");
    project
        .run("cache stats")
        .passes()
        .says("gate results (1)")
        .says("snapshots (1)")
        .says("logs");

    project.run("cache prune").passes().says("0 B  removed");
    project
        .run("cache prune --all")
        .passes()
        .says("gate results (1)")
        .says("lasting folders (0; 1 in use");

    crate::support::system::kill_runner_and_guardian(running);
    project.run("cache prune --all").passes();
    project.run("cleanup").passes();
    project.run("cache prune --all").passes();
    project.run("cache stats").passes().says("0 B  in");
}

#[test]
fn a_run_with_nothing_to_do_makes_no_journal_and_no_tmp() {
    let project = built(BUILD);
    fate(project.settle(), "");

    let folders = ["journal", "tmp"].map(|name| project.home.join(name));
    for folder in &folders {
        fs::remove_dir(folder).unwrap();
    }

    assert!(fate(&project, "").starts_with("cached"));
    assert_eq!(folders.map(|folder| folder.exists()), [false, false]);
}

#[test]
fn a_tmp_that_cannot_be_made_is_the_hosts_fault() {
    let project = built(BUILD);
    fate(&project, "");

    let tmp = project.home.join("tmp");
    fs::remove_dir(&tmp).unwrap();
    fs::write(&tmp, "").unwrap();
    project.write("src/a.c", "2").run("gate").exits(3);
}

#[test]
fn the_next_gate_runs_while_a_result_is_uploaded() {
    let (next_has_started, wait_for_next) = mpsc::channel();
    let (report_put, puts) = mpsc::channel();
    let endpoint = server::http(move |head| {
        let request = head.lines().next().unwrap_or_default();
        if request.contains('?') {
            return (200, b"<ListBucketResult/>".to_vec());
        }
        if !request.starts_with("PUT") {
            return (404, b"<Error><Code>NoSuchKey</Code></Error>".to_vec());
        }

        if request.contains("/parts/") {
            wait_for_next.recv().unwrap();
        }
        report_put.send(request.to_owned()).unwrap();
        (200, Vec::new())
    });

    let config = format!(
        "{BUILD}\n[[gate]]\nname = 'next'\nsteps = ['helper hold next']\n\
         [cache.remote]\nbucket = 'cache'\nendpoint = '{endpoint}'\nwrite = true"
    );
    let project = built(&config).with_s3_keys();

    let running = project.start("gate");
    project.held("next").release();
    next_has_started.send(()).unwrap();
    drop(next_has_started);

    running.finish().passes().never_says("warning");
    assert!(puts.try_iter().any(|put| put.contains(".json.zst")));
}

/// A new checkout with its own state, which shares only the bucket with the others.
fn machine(minio: &Minio, may_write: bool) -> Project {
    let project = minio.keys(built(&format!("{BUILD}\n{}", minio.table(may_write))));
    project.write("src/a.c", noise(1, 18 << 20));
    project
}

#[test]
#[ignore = "needs MinIO"]
fn large_results_travel_through_s3_and_a_half_written_one_is_a_miss() {
    let minio = Minio::start();

    fate(&machine(&minio, false), "");
    assert!(minio.objects("").is_empty());

    fate(&machine(&minio, true), "");
    let second = machine(&minio, false);
    assert_eq!(fate(&second, ""), "cached: restored from the remote store");
    assert!(fs::read(second.path("out/0.o")).unwrap() == noise(1, 18 << 20));

    minio.corrupt("results/");
    machine(&minio, false)
        .run("gate")
        .passes()
        .says("the remote result of build is corrupt");
}

#[test]
#[ignore = "needs MinIO"]
fn s3_gets_each_part_once_and_a_corrupt_one_again() {
    let minio = Minio::start();
    let first = machine(&minio, true);
    for edit in ["1", "2"] {
        fate(first.write("src/b.c", edit).settle(), "");
    }
    assert_eq!(minio.objects("/parts/").len(), 3);

    minio.corrupt("/parts/");
    for _ in 0..2 {
        fate(machine(&minio, true).write("src/b.c", "1"), "");
    }
    let last = fate(machine(&minio, false).write("src/b.c", "1"), "");
    assert_eq!(last, "cached: restored from the remote store");
}
