//! What a release has stored opens in every later one. The samples in tests/stored hold `@NAME@`
//! for a machine's paths. They never change: a new version of a format adds its own, as those in
//! `2/` and `3/` are.

use gates_host::stamp::{Kind, Stamp};
use gates_host::store;
use gates_host::store::StatCache;
use gates_host::{files, hash};
use serde_json::Value;

use crate::support::{Project, REMEMBERED, gate_of, helper, repository, server};

pub fn sample(name: &str) -> Vec<u8> {
    std::fs::read(repository().join("tests/stored").join(name)).unwrap()
}

/// Writes a file into the project's state folder.
fn plant(project: &Project, name: &str, content: &[u8]) {
    files::write_atomic(&project.home.join(name), content).unwrap();
}

pub fn plant_journal(project: &Project, number: usize, text: &str) {
    let places = [
        ("@ROOT@", project.root.clone()),
        ("@LOGS@", project.home.join("logs/old")),
        ("@TMP@", project.home.join("tmp/old")),
        ("@PATH@", helper().with_file_name("")),
    ];

    let mut text = text.to_owned();
    for (placeholder, path) in places {
        text = text.replace(placeholder, &files::slashed(&path));
    }

    let checkout = store::key_of(&project.root);
    let name = format!("journal/{checkout}-{checkout}-{number:010x}.jsonl");
    plant(project, &name, text.as_bytes());
}

#[test]
fn a_journal_is_finished() {
    let project = Project::empty();
    plant_journal(
        &project,
        1,
        &String::from_utf8(sample("journal.jsonl")).unwrap(),
    );

    project.run("cleanup").passes().never_says("warning");
    assert_eq!(project.marks(), ["recorded", "42 failed v1", "closing"]);

    project.assert_nothing_pending();
}

#[test]
fn the_memory_of_a_job_is_honoured() {
    let project = Project::with_command("helper mark {{ jobs }}");
    let checkout = store::key_of(&project.root);
    let name = format!("checkouts/{checkout}/job-memory-{}", hash::short(b"g"));
    plant(&project, &name, &sample("3/job-memory"));

    project.run("gate").passes();
    project.run("gate -j 3").passes();
    assert_eq!(project.marks(), ["1", "3"]);
}

#[test]
fn a_handover_is_received() {
    let sender = "[[gate]]\nname = 'a'\nsteps = [{ run = 'false', capture = 'v' }]\n";
    let project =
        Project::new(&(sender.to_owned() + &gate_of("'echo {{ captured.v }}', 'cat dist/app'")));
    project.write("../got/0.tar.zst", sample("2/handover.tar.zst"));
    assert_eq!(
        project
            .run("gate --only g --receive ../got --format json")
            .passes()
            .step_output(),
        "1.2\npacked\n"
    );
}

#[test]
fn a_claim_on_gpus_is_honoured() {
    let project = crate::gpus::with_two_gpus(Project::with_steps(
        "{ run = 'echo $CUDA_VISIBLE_DEVICES', gpus = 1 }",
    ));
    project
        .write("../leases/0000000001-0.json", sample("2/gpu-claim.json"))
        .write("../leases/0000000001-0.lock", "");
    let held = std::fs::File::open(project.outside.join("leases/0000000001-0.lock")).unwrap();
    held.lock_shared().unwrap();
    assert_eq!(project.output(), "GPU-b\n");
}

#[test]
fn a_bundled_copy_is_known() {
    let project = Project::with_steps("{ bundle = { dir = 'stage', also = 'new/plugin' } }");
    std::fs::copy(helper(), project.write("new/keep", "").path("new/plugin")).unwrap();
    let mut old = std::fs::read(helper()).unwrap();
    project.write("stage/app", &old);
    old.push(0);
    project.write("stage/plugin", &old);
    let record = String::from_utf8(sample("2/bundled.json"))
        .unwrap()
        .replace("@DIGEST@", &hash::hex(hash::digest(&old)));

    let checkout = store::key_of(&project.root);
    let copy = store::key_of(&project.root.join("stage").join("plugin"));
    plant(
        &project,
        &format!("checkouts/{checkout}/bundled/{copy}"),
        record.as_bytes(),
    );

    project.run("gate").passes().says("plugin <- new/plugin");
}

#[test]
fn a_log_is_shown() {
    let project = Project::empty();
    plant(
        &project,
        &format!("logs/{}/run-1/000000.log", store::key_of(&project.root)),
        &sample("gate.log"),
    );

    assert_eq!(
        project.run("logs build").passes().stdout,
        "$ cat src/a.c\n$ mkdir -p out; echo dev one > out/a.o\n"
    );
}

#[test]
fn timings_are_shown() {
    let project = Project::empty();
    plant(
        &project,
        &format!("logs/{}/run-1/timings.json", store::key_of(&project.root)),
        &sample("2/timings.json"),
    );

    project
        .run("timings")
        .passes()
        .says("2.0s  build (12.4): ninja  (100.0 MiB)")
        .says("1.5s  build/a.cu.o");
}

#[test]
fn file_hashes_are_known() {
    let time = 1_798_208_201_005_345_709;
    let stamp = Stamp {
        kind: Kind::File,
        size: 3,
        mtime: time,
        ctime: time,
        inode: 10_277_748,
    };

    let cache = StatCache::open(&repository().join("tests/stored/checkout/hashes"));
    assert_eq!(cache.get(b"src/a.c", &stamp), Some(hash::digest(b"one")));
}

/// A run's name and a fingerprint differ between machines, so they are taken from a real run.
#[test]
fn a_remembered_pass_holds() {
    let project = Project::new(&format!("[hooks]\n{}", gate_of("'echo new.c'")));
    project.write("a.c", "one").write("gone.c", "").commit();
    project.run("gate").passes();

    let mut planted = 0;
    for entry in files::list(&project.home.join("passes")).unwrap() {
        let real: Value = store::PASS_FORMAT.read(&entry.path()).unwrap().unwrap();
        if let Some(fingerprint) = real["passed"]["g"]["fingerprint"].as_str() {
            let run = String::from_utf8(sample("3/passes/run"))
                .unwrap()
                .replace("@FINGERPRINT@", fingerprint)
                .replace("@TREE@", &project.git("rev-parse HEAD:"));
            files::write_atomic(&entry.path(), run.as_bytes()).unwrap();
            planted += 1;
        }
    }
    assert_eq!(planted, 1);
    let details = format!("passes/{}", "d".repeat(32));
    plant(&project, &details, &sample("3/passes/details"));

    project
        .write("a.c", "two")
        .remove("gone.c")
        .git("commit -am two");
    project.write("new.c", "new").commit();
    project.run("gate --rev HEAD").passes().says(REMEMBERED);
    project
        .run("gate --rev HEAD~")
        .passes()
        .says("g may need new.c");
}

#[test]
fn a_hook_runs_and_can_be_removed() {
    let project = Project::with_command("helper mark judged");
    project.commit();
    let script = String::from_utf8(sample("pre-push")).unwrap();
    let binary = gates_config::syntax::quote(&files::slashed(&crate::support::xtask()));
    project.write_executable(".git/hooks/pre-push", &script.replace("@XTASK@", &binary));

    project.git("init --bare ../remote; push ../remote main");
    assert_eq!(project.marks(), ["judged"]);

    project
        .run("hook uninstall")
        .passes()
        .says("pre-push: removed");
}

#[test]
fn a_ccache_pack_is_restored() {
    let (pack, listed) = (
        sample("pack.tar.zst"),
        "<R><Contents><Key>pack</Key><Size>94</Size></Contents></R>",
    );
    let endpoint = server::http(move |head| {
        (
            200,
            if head.contains("list-type") {
                listed.into()
            } else {
                pack.clone()
            },
        )
    });

    let cache = format!(
        "cache = {{ compiler = 'ccache', remote = {{ bucket = 'cache', endpoint = '{endpoint}' }} }}"
    );
    let project = Project::new(&format!(
        "{cache}\n{}",
        gate_of("'cat $CCACHE_DIR/a/b/0123456789abcdefghijR'")
    ));

    let folder = project.fake_tool("bin/ccache", "").with_file_name("");
    let project = project.env("PATH", folder).with_s3_keys();
    assert_eq!(project.output(), "object\n");
}

/// Stored results and passes are found by keys, which name the system. So these tests also fail if
/// the way in which keys are made changes.
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod by_key {
    use super::*;

    /// `folder` is under tests/stored.
    fn project_with(folder: &str, place: impl Fn(&Project) -> String) -> Project {
        let project = gates_host::compilers::build_variables()
            .fold(Project::empty(), |project, name| project.env(name, ""));
        project
            .write(".config/gates.toml", sample("gates.toml"))
            .write("src/a.c", "one")
            .write(".gitignore", "out/\n");
        plant_all(&project, folder, &place(&project));
        project
    }

    /// Only a hermetic gate has the same key on every machine.
    fn hermetic_project_with(folder: &str, place: impl Fn(&Project) -> String) -> Project {
        let project = project_with(folder, place);
        project.write(".config/gates.toml", sample("3/gates.toml"));
        project
    }

    fn checkout_folder(project: &Project) -> String {
        format!("checkouts/{}", store::key_of(&project.root))
    }

    fn plant_all(project: &Project, folder: &str, place: &str) {
        for entry in files::list(&repository().join("tests/stored").join(folder)).unwrap() {
            let name = entry.file_name().into_string().unwrap();
            plant(
                project,
                &format!("{place}/{name}"),
                &sample(&format!("{folder}/{name}")),
            );
        }
    }

    /// Their keys left out what a gate really read.
    #[test]
    fn results_and_passes_of_the_first_version_are_listed_and_pruned_and_do_not_count() {
        let project = project_with("results", |_| "results".to_owned());
        plant_all(&project, "passes", "passes");
        plant_all(&project, "checkout", &checkout_folder(&project));

        project
            .run("cache stats")
            .passes()
            .says("gate results (1)")
            .says("remembered passes (1)");

        project.write("out/a.o", "dev one\n").commit();
        project
            .run("gate --rev HEAD")
            .passes()
            .says("$ cat")
            .never_says("warning");

        project
            .run("gate --force")
            .passes()
            .says("$ cat")
            .never_says("warning");

        project
            .run("cache prune --all")
            .passes()
            .never_says("warning");

        project.run("cache stats").passes().says("0 B  in");
    }

    #[test]
    fn what_a_history_lists_is_cleaned_and_made_again_in_place() {
        let project = project_with("2/checkout", checkout_folder);

        project
            .write("out/a.o", "stale\n")
            .settle()
            .run("gate -v")
            .passes()
            .says("from clean, since")
            .never_says("clean copy");
        assert_eq!(project.read("out/a.o"), "dev one\n");

        project.run("gate").passes().says("nothing has changed");
    }

    /// The file that it lists has another stamp on this machine.
    #[test]
    fn a_record_is_read() {
        let project = hermetic_project_with("3/checkout", checkout_folder);
        project.write("out/a.o", "mine");

        // A recipe holds the inherited variables, and the sample's has none.
        let mut gate = project.command("gate -v");
        gate.env_clear().env("GATES_HOME", &project.home);
        crate::support::finish(&mut gate)
            .passes()
            .says("from clean, since out/a.o was changed after the gate made it")
            .never_says("clean copy");
        assert_eq!(project.read("out/a.o"), "dev one\n");
    }

    #[test]
    fn a_gates_last_pass_holds() {
        let project = hermetic_project_with("3/checkout", checkout_folder);

        project
            .write("out/a.o", "dev one\n")
            .run("gate")
            .passes()
            .says("nothing has changed");
    }

    #[test]
    fn a_result_is_restored() {
        let project = hermetic_project_with("3/results", |_| "results".to_owned());
        plant_all(&project, "3/parts", "results/parts");
        plant_all(&project, "3/reads", "reads");

        project
            .run("gate")
            .passes()
            .says("restored from the local store");
        assert_eq!(project.read("out/a.o"), "dev one\n");
    }

    #[test]
    fn a_note_of_a_users_build_leads_straight_to_the_copy() {
        let project = hermetic_project_with("3/users-build", checkout_folder);

        project
            .write("out/b.o", "mine")
            .run("gate")
            .passes()
            .says("in a clean copy");
        assert!(!project.has("out/a.o"));
    }

    /// Its key left out the host's variables and packages.
    #[test]
    fn a_result_under_the_second_rules_for_keys_is_listed_and_does_not_count() {
        let project = project_with("2/results", |_| "results".to_owned());
        plant_all(&project, "2/reads", "reads");
        project.run("cache stats").passes().says("gate results (1)");

        project
            .run("gate")
            .passes()
            .says("$ cat")
            .never_says("warning");
        assert_eq!(project.read("out/a.o"), "dev one\n");
    }

    #[test]
    fn a_gates_last_pass_of_the_second_version_does_not_count() {
        let project = project_with("2/checkout", checkout_folder);
        project
            .write("out/a.o", "dev one\n")
            .run("plan")
            .passes()
            .says("build: runs (it has not passed here before)")
            .never_says("warning");
    }

    /// They went by a tree's id, and knew nothing of files that a gate only tested for.
    #[test]
    fn passes_of_the_second_version_are_listed_and_pruned_and_do_not_count() {
        let project = project_with("2/passes", |_| "passes".to_owned());
        project
            .run("cache stats")
            .passes()
            .says("remembered passes (1)");

        project.commit();
        project
            .run("gate --rev HEAD")
            .passes()
            .says("build has no pass on record")
            .never_says("warning");

        project.run("cache prune --all").passes();
        project.run("cache stats").passes().says("0 B  in");
    }

    #[test]
    fn an_installed_tool_is_used() {
        let project = project_with("tools", |_| "tools".to_owned());
        let sha256 = "65ca5e10ec8bb78b8695d94080ac7adf8c41c09b060b0958a926ea7fea668f2a";
        let tool =
            format!("tools.maker = {{ url = 'http://127.0.0.1:1/maker', sha256 = '{sha256}' }}");
        project.fake_tool("state/tools/maker-16fb9f94abb24e24/maker", "maker 1.0");
        assert_eq!(
            project
                .config(&format!("{tool}\n{}", gate_of("'maker'")))
                .output(),
            "maker 1.0"
        );
    }
}
