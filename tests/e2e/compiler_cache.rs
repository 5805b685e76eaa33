//! ccache, sccache and the remote store, with the real programs.

use crate::support::server::{self, Minio, SECRET_KEY};
use crate::support::{Outcome, Project, gate_of, provided};

const CACHES: [&str; 2] = ["ccache", "sccache"];

/// Compiles as CMake would, through the launchers.
fn compiling(cache: &str, more: &str, steps: &str) -> Project {
    let project = Project::new(&format!(
        "[cache]\ncompiler = '{cache}'\n{more}\n{}",
        gate_of(steps)
    ));
    project
        .write("a.cpp", "int a() { return 1; }\n")
        .write("k.cu", "__global__ void k(int* p) { *p = 1; }\n");

    // Rust developers set it, and sccache then refuses every compile.
    project.env("CARGO_INCREMENTAL", "1")
}

const CPP: &str = "'$CMAKE_CXX_COMPILER_LAUNCHER g++ -g -c {{ root }}/a.cpp -o a.o'";

#[track_caller]
pub fn counts(outcome: Outcome) -> (u64, u64) {
    let event = outcome.passes().events("compiler-cache").remove(0);
    (
        event["hits"].as_u64().unwrap(),
        event["misses"].as_u64().unwrap(),
    )
}

#[test]
#[ignore = "needs nvcc 12.4 and 13.0, ccache, sccache and MinIO"]
fn a_second_machine_at_the_same_path_hits_the_cache_for_cpp_and_cu() {
    let minio = Minio::start();
    for (cache, nvcc) in CACHES
        .into_iter()
        .flat_map(|cache| [(cache, "NVCC_12"), (cache, "NVCC_13")])
    {
        let steps = format!(
            "'$CMAKE_CXX_COMPILER_LAUNCHER g++ -frandom-seed={nvcc} -c a.cpp -o a.o', \
             '$CMAKE_CUDA_COMPILER_LAUNCHER $CUDACXX -arch=sm_86 -c k.cu -o k.o'"
        );
        let first = compiling(
            cache,
            &format!("{}[tools]\ncuda = '*'", minio.table(true)),
            &steps,
        );

        let first = minio.keys(first).env("CUDACXX", provided(nvcc));
        let first_counts = counts(first.run("gate --format json"));
        crate::secrets::assert_absent(&first.home, SECRET_KEY);
        assert_eq!(
            [
                first_counts,
                counts(first.remove("../state").run("gate --format json"))
            ],
            [(0, 2), (2, 0)],
            "{cache} with {nvcc}"
        );
    }
}

#[test]
#[ignore = "needs ccache, sccache and MinIO"]
fn without_write_the_store_is_only_read() {
    let minio = Minio::start();
    for cache in CACHES {
        minio
            .keys(compiling(cache, &minio.table(false), CPP))
            .run("gate")
            .passes()
            .says("0 hits, 1 misses")
            .never_says("warning");
    }

    assert_eq!(minio.objects(""), Vec::<String>::new());
}

/// A new checkout that shares the state folder of `first`.
fn other_checkout(first: &Project, keys: &str) -> Project {
    compiling("ccache", keys, CPP).env("GATES_HOME", &first.home)
}

#[test]
#[ignore = "needs ccache"]
fn ccache_hits_across_checkouts_only_when_asked_and_says_when_it_was_not_used() {
    let first = compiling(
        "ccache",
        "cuda = false\nacross-checkouts = true",
        &format!("{CPP}, 'helper env CMAKE_CUDA_COMPILER_LAUNCHER'"),
    );

    first
        .run("gate")
        .passes()
        .says("CMAKE_CUDA_COMPILER_LAUNCHER=(unset)");
    assert_eq!(
        counts(other_checkout(&first, "across-checkouts = true").run("gate --format json")),
        (1, 0)
    );
    assert_eq!(
        counts(other_checkout(&first, "").run("gate --format json")),
        (0, 1)
    );

    other_checkout(&first, "across-checkouts = true")
        .env("CC", "clang-cl")
        .run("gate")
        .passes()
        .says("is left off")
        .says("1 misses");

    compiling("ccache", "", "'helper say nothing to do'")
        .run("gate")
        .passes()
        .never_says("ccache");

    compiling("ccache", "", "'helper append code b.o'")
        .run("gate")
        .passes()
        .says("no compile went through it");
}

/// A new checkout with its own state, which compiles and then runs the command `last`.
fn machine(minio: &Minio, keys: &str, last: &str) -> Project {
    minio.keys(compiling("ccache", keys, &format!("{CPP}, '{last}'")))
}

#[test]
#[ignore = "needs ccache and MinIO"]
fn packs_are_saved_after_a_failure_hold_only_what_is_new_and_are_merged() {
    let minio = Minio::start();
    let keys = format!("across-checkouts = true\n{}", minio.table(true));
    let first = machine(&minio, &keys, "false");

    for _ in 0..2 {
        first.run("gate").exits(1);
    }

    assert_eq!(minio.objects("ccache/").len(), 1);

    for round in 0..17 {
        first
            .write("a.cpp", format!("int a{round};"))
            .run("gate")
            .exits(1);
    }

    assert_eq!(minio.objects("ccache/").len(), 2);
    assert_eq!(
        counts(machine(&minio, &keys, "true").run("gate --format json")),
        (1, 0)
    );

    minio.corrupt("ccache/");
    let outcome = machine(&minio, &keys, "true")
        .run("gate")
        .passes()
        .says("is corrupt")
        .says("0 hits, 1 misses");
    assert_eq!(outcome.stderr.matches("warning").count(), 1);
}

#[test]
#[ignore = "needs ccache, sccache and MinIO"]
fn each_fault_of_the_store_costs_one_warning() {
    let minio = Minio::start();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let dead = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let table = "[cache.remote]\n\
                 bucket = '{{ env.BUCKET }}'\n\
                 endpoint = '{{ env.ENDPOINT }}'\n\
                 write = true";

    for (variable, value, message) in [
        ("AWS_SECRET_ACCESS_KEY", String::new(), "are not set"),
        (
            "AWS_SECRET_ACCESS_KEY",
            "wrong-key".to_owned(),
            "SignatureDoesNotMatch",
        ),
        ("BUCKET", "missing".to_owned(), "NoSuchBucket"),
        ("ENDPOINT", String::new(), "`env.ENDPOINT` is not set"),
        ("ENDPOINT", format!("http://{dead}"), "refused"),
        (
            "ENDPOINT",
            format!("http://{}", silent.local_addr().unwrap()),
            "does not answer",
        ),
    ] {
        for cache in CACHES {
            let project = minio
                .keys(compiling(cache, table, &format!("{CPP}, {CPP}")))
                .env("BUCKET", "cache")
                .env("ENDPOINT", &minio.endpoint)
                .env(variable, &value);

            let outcome = project
                .run("gate")
                .passes()
                .says(message)
                .says("1 hits, 1 misses");
            assert_eq!(
                outcome.stderr.matches("warning").count(),
                1,
                "{}",
                outcome.stderr
            );
        }
    }
}

/// Counts the sccache servers that run for the project, without the inherited bucket.
#[cfg(unix)]
fn count_servers(project: &Project) -> usize {
    let own = format!("SCCACHE_DIR={}", project.home.display());

    let mut count = 0;
    for entry in std::fs::read_dir("/proc").unwrap().flatten() {
        let Ok(bytes) = std::fs::read(entry.path().join("environ")) else {
            continue;
        };

        let environment = String::from_utf8_lossy(&bytes);
        if environment.contains(&own)
            && environment.contains("SCCACHE_START_SERVER")
            && !environment.contains("somebody-elses")
        {
            count += 1;
        }
    }

    count
}

#[cfg(unix)]
#[test]
#[ignore = "needs sccache"]
fn no_sccache_server_outlives_a_killed_run() {
    let project = compiling("sccache", "", &format!("{CPP}, 'helper hold step'"))
        .env("SCCACHE_SERVER_PORT", "1")
        .env("SCCACHE_BUCKET", "somebody-elses");

    let mut running = project.start("gate");
    let _step = project.held("step");
    assert_eq!(count_servers(&project), 1);

    running.child.kill().unwrap();
    project.wait_for_guardians();
    assert_eq!(count_servers(&project), 0);
}

#[test]
fn a_missing_cache_is_a_warning_and_a_cached_run_starts_none() {
    let project = Project::new(
        "[cache]\ncompiler = 'sccache'\n[[gate]]\nname = 'g'\nsources = ['a']\nsteps = ['true']",
    )
    .env("PATH", "");

    project
        .write("a", "")
        .run("gate")
        .passes()
        .says("going on without a compiler cache: sccache is not on PATH");

    project.run("gate").passes().never_says("sccache");
}

/// An answer to a listing, with one object.
fn listing_page(key: &str, rest: &str) -> (u16, Vec<u8>) {
    (
                200,
                format!(
                    "<ListBucketResult><Contents><Key>{key}</Key><Size>1</Size></Contents>{rest}</ListBucketResult>"
                )
                .into_bytes(),
            )
}

#[test]
fn the_client_pages_retries_and_sends_a_session_token() {
    let failures = std::sync::atomic::AtomicU32::new(0);
    let endpoint = server::http(move |head| {
        if !head.contains("x-amz-security-token: session") {
            (403, Vec::new())
        } else if failures.fetch_add(1, std::sync::atomic::Ordering::Relaxed) < 2 {
            (503, Vec::new())
        } else if head.contains("continuation-token=a%2Bb&") {
            listing_page("two", "")
        } else {
            listing_page(
                "o&amp;ne",
                "<NextContinuationToken>a+b</NextContinuationToken>",
            )
        }
    });

    let listed = server::bucket(&endpoint, Some("session"))
        .list("", &Default::default())
        .unwrap();
    assert_eq!(
        listed
            .iter()
            .map(|object| object.key.as_str())
            .collect::<Vec<_>>(),
        ["o&ne", "two"]
    );
    assert!(
        server::bucket(&endpoint, None)
            .list("", &Default::default())
            .is_err()
    );
}

#[test]
#[ignore = "needs sccache"]
fn sccache_signs_with_the_stores_keys_and_no_others() {
    let (sender, heads) = std::sync::mpsc::channel();
    let endpoint = server::http(move |head| {
        sender.send(head.to_owned()).unwrap();
        if head.contains("list-type") {
            (200, b"<ListBucketResult/>".to_vec())
        } else {
            (404, b"<Error><Code>NoSuchKey</Code></Error>".to_vec())
        }
    });

    let table = format!(
        "[cache.remote]\nbucket = 'b'\nendpoint = '{endpoint}'\n\
         credentials = {{ id = 'ID', secret = 'KEY' }}"
    );
    let project = compiling("sccache", &table, CPP)
        .env("ID", "store-id")
        .env("KEY", "store-secret")
        .env("AWS_EC2_METADATA_DISABLED", "true");
    project.write(
        "../user/credentials",
        "[default]\naws_access_key_id = other-id\naws_secret_access_key = x\n\
         aws_session_token = other-token\n",
    );
    project.run("gate").passes();

    let heads: String = heads.try_iter().collect();
    assert!(heads.contains("/sccache/"), "{heads}");
    assert!(!heads.contains("other-"), "{heads}");
}

fn remote_config(endpoint: &str, more: &str) -> String {
    format!(
        "[cache.remote]\nbucket = 'b'\nendpoint = '{endpoint}'\n{more}\n{}",
        gate_of("'helper env KEY'")
    )
}

#[test]
fn keys_come_from_named_variables_or_the_credentials_file_and_are_masked() {
    let endpoint = server::http(|head| {
        if head.contains("Credential=right-id/") {
            (200, b"<ListBucketResult/>".to_vec())
        } else {
            (403, Vec::new())
        }
    });

    let project = Project::new(&remote_config(
        &endpoint,
        "credentials = { id = 'ID', secret = 'KEY' }",
    ))
    .env("ID", "right-id")
    .env("KEY", "hidden")
    .env("AWS_PROFILE", "ci");

    project.run("doctor").passes().says("only read");
    assert_eq!(project.output(), "KEY=***\n");

    project
        .config(&remote_config(&endpoint, ""))
        .run("doctor")
        .passes()
        .says("are not set");

    project.write(
        "../user/credentials",
        "\u{feff}[default]\r\n\
         aws_access_key_id = wrong\r\n\
         [ci]\r\n\
         aws_access_key_id=right-id\r\n\
         aws_secret_access_key = x\r\n",
    );

    project.run("doctor").passes().says("only read");
}

#[test]
#[ignore = "needs ccache and sccache"]
fn a_snapshot_never_gets_an_object_that_was_built_from_the_working_trees_headers() {
    for cache in CACHES {
        let project = compiling(
            cache,
            "",
            "'$CMAKE_C_COMPILER_LAUNCHER gcc -c {{ root }}/m.c -o m.o', 'gcc m.o -o m', './m'",
        );
        project
            .write("m.c", "#include \"v.h\"\nint main(void) { return V; }\n")
            .write("v.h", "#define V 1\n")
            .commit();

        // Both caches distrust a header that is as new as the compile.
        let header = std::fs::File::options()
            .write(true)
            .open(project.write("v.h", "#define V 0\n").path("v.h"))
            .unwrap();
        header
            .set_modified(std::time::SystemTime::UNIX_EPOCH)
            .unwrap();

        project.settle().run("gate").passes();
        project.run("gate --rev HEAD").exits(1).says("$ ./m");
        project
            .write("m.c", "int broken(")
            .run("gate")
            .exits(1)
            .says("1 not cacheable");
    }
}

#[test]
#[ignore = "needs ccache"]
fn mostly_uncacheable_calls_are_a_warning_and_the_size_is_handed_on() {
    let step = "{ run = '$CMAKE_C_COMPILER_LAUNCHER gcc -c a.cpp a.cpp', \
                for-each = '{{ range(10) }}' }, 'echo $CCACHE_MAXSIZE'";
    compiling("ccache", "max-size = '5M'", step)
        .run("gate")
        .passes()
        .says("could not cache most compiles (multiple source files)")
        .says("5120Ki");
}

#[test]
fn a_cache_that_cannot_start_costs_one_warning() {
    let project = compiling("auto", "", "'echo ${CMAKE_C_COMPILER_LAUNCHER:-none}'");
    let folder = project
        .fake_tool("bin/sccache", "broken")
        .with_file_name("");

    let outcome = project
        .env("PATH", folder)
        .run("gate")
        .passes()
        .says("\nnone\n");
    assert_eq!(
        outcome
            .says("going on without a compiler cache")
            .stderr
            .matches("warning")
            .count(),
        1
    );
}

#[cfg(unix)]
#[test]
#[ignore = "needs nvcc 12.4 and ccache"]
fn nvcc_runs_without_a_cache_that_fails_for_the_projects_architectures() {
    let steps = "'echo -DCMAKE_CUDA_ARCHITECTURES={{ env.ARCHS }}', \
                 'helper env CMAKE_CUDA_COMPILER_LAUNCHER CMAKE_C_COMPILER_LAUNCHER'";
    let project = compiling(
        "ccache",
        "[tools]\ncuda = '*'\nccache = { bin = '../ccache' }",
        steps,
    )
    .env("CUDACXX", provided("NVCC_12"));

    project.write_executable(
        "../ccache",
        "#!/bin/sh\ncase $* in *sm_89*) echo broken; exit 1;; esac\nexec \"$@\"\n",
    );

    let project = project.env("ARCHS", "80-real;86");

    project
        .run("gate")
        .passes()
        .never_says("(unset)")
        .never_says("misses");

    let outcome = project
        .env("ARCHS", "80-real;89-real")
        .run("gate")
        .passes()
        .says("nvcc fails through ccache (broken)");

    outcome
        .says("CUDA_COMPILER_LAUNCHER=(unset)")
        .never_says("CMAKE_C_COMPILER_LAUNCHER=(unset)");
}

#[cfg(unix)]
#[test]
#[ignore = "needs an sccache from before 0.9"]
fn an_sccache_without_sockets_gets_a_port_of_its_own() {
    let project = compiling("sccache", "", &format!("{CPP}, {CPP}"))
        .env("OLD_SCCACHE", provided("OLD_SCCACHE"));

    // Whatever the code under test does, this server must not fall back on the port that all users
    // share.
    let port = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();

    let server = format!(
        "#!/bin/sh\n\
         export SCCACHE_SERVER_PORT=${{SCCACHE_SERVER_PORT:-{port}}}\n\
         exec \"$OLD_SCCACHE\" \"$@\"\n"
    );
    project.write_executable("../bin/sccache", &server);
    let bin = project.outside.join("bin");

    crate::support::first_on_path(project, &[bin])
        .run("gate")
        .passes()
        .says("sccache: 1 hits, 1 misses");
}

#[test]
fn an_sccache_that_is_too_old_is_passed_over_with_the_reason() {
    let project = crate::support::on_path(compiling("sccache", "", "'true'"), &["bin"]);
    project.fake_tool("bin/sccache", "sccache 0.2.15");
    project
        .run("gate")
        .passes()
        .says("without a compiler cache: sccache 0.2 is too old");
}

#[test]
fn an_install_of_a_cache_that_fails_is_not_tried_again_at_once() {
    let project = compiling("auto", "", "'true'").env("PATH", "");

    let first = project.run("gate").passes();
    first.says("going on without a compiler cache");
    project.run("gate").passes().never_says("warning");
}
