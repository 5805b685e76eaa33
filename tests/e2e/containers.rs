//! Gates in containers, on a real Docker engine. No image is pulled: the tests make their own.
#![cfg(unix)]

use crate::support::{Project, REMEMBERED, finish, system, wait_until};

/// An image of busybox, with a file in /only-inside. Its name is that of its content.
pub fn image() -> &'static str {
    const NAME: &str = "xtask-test-busybox:1";
    let project = Project::empty();
    let script = "docker image inspect $0 >/dev/null 2>&1 && exit; mkdir bin tmp only-inside; cp /bin/busybox bin/; for name in $(bin/busybox --list); do [ -e bin/$name ] || ln -s busybox bin/$name; done
echo inside >only-inside/a.txt; chmod 1777 tmp; tar --owner=0 --group=0 -c . | docker import -c 'ENV FROM_IMAGE=yes' - $0";
    finish(
        project
            .tool("flock")
            .arg(std::env::temp_dir().join("xtask-test-image.lock"))
            .args(["sh", "-ec", script, NAME]),
    )
    .passes();

    NAME
}

fn contained(keys: &str, rest: &str) -> Project {
    Project::new(&format!(
        "[[gate]]\nname = 'g'\ncontainer = {{ image = '{}'{keys} }}\n{rest}",
        image()
    ))
}

/// The ids of the containers that mount the project, running or not.
fn container_ids(project: &Project) -> Vec<String> {
    let filter = format!("volume={}", project.root.display());
    let listed = finish(
        project
            .tool("docker")
            .args(["ps", "--all", "--quiet", "--filter", &filter]),
    )
    .passes();

    listed.stdout.lines().map(str::to_owned).collect()
}

fn containers(project: &Project) -> usize {
    container_ids(project).len()
}

#[test]
#[ignore = "needs Docker and busybox-static"]
fn another_user_has_a_home_to_write_to() {
    let project = contained(", user = '1234:1234'", "steps = ['touch $HOME/a']");
    project.run("gate").passes();
}

#[test]
#[ignore = "needs Docker and busybox-static"]
fn a_commit_counts_for_a_gate_that_asks_git_in_a_container() {
    // The image has no git, so this writes git's trace in its place.
    let git = r#"echo '{"event":"def_repo","sid":"1","worktree":"'$PWD'"}
{"event":"cmd_name","sid":"1","name":"describe"}' >>"${GIT_TRACE2_EVENT:-/dev/null}""#;
    let project = contained("", "sources = 'git.sh'\nsteps = ['sh git.sh']");
    project.write("git.sh", git).commit();
    let outcomes = || project.run("gate --format json").passes().outcomes();

    project.settle();
    assert_eq!(outcomes(), ["g passed"]);
    assert_eq!(outcomes(), ["g cached"]);
    project.git("commit --allow-empty -m next");
    assert_eq!(outcomes(), ["g passed"]);
}

#[test]
#[ignore = "needs Docker and busybox-static"]
fn a_container_that_was_killed_is_started_again_for_a_retry_and_for_cleanup() {
    // The built-in `sleep` waits outside, and would outlive the container.
    let step = "{ run = 'echo x >> attempts; /bin/sleep 777', retries = 1 }";
    let project = contained(
        "",
        &format!("steps = [{step}]\ncleanup = ['cp /only-inside/a.txt cleaned']"),
    );
    let running = project.start("gate");

    for attempts in ["x\n", "x\nx\n"] {
        wait_until("the step has started", || {
            project.has("attempts") && project.read("attempts") == attempts
        });
        finish(
            project
                .tool("docker")
                .arg("kill")
                .args(container_ids(&project)),
        )
        .passes();
    }

    running.finish().exits(1);
    assert_eq!((project.has("cleaned"), containers(&project)), (true, 0));
}

fn owner(project: &Project, name: &str) -> u32 {
    std::os::unix::fs::MetadataExt::uid(&project.path(name).metadata().unwrap())
}

#[test]
#[ignore = "needs Docker and busybox-static"]
fn every_part_of_a_command_acts_inside() {
    let steps = r#"secrets = ['TOKEN']
env = { DECLARED = "it's $x" }
path = 'tools'
steps = [
  'cat /only-inside/*.txt | tr a-z A-Z > made; echo /only-inside/* "{{ "*" }}"; cat made',
  'cd /only-inside && test -f a.txt && pwd; echo x > /tmp/kept; touch $HOME/x {{ tmp }}/x',
  'echo $DECLARED $FROM_IMAGE ${HOST_ONLY:-none} $TOKEN; own-tool; cat /tmp/kept /extra/file',
  { shell = 'sh', script = 'echo "${HOST_ONLY:-none}"; df -k /dev/shm | grep -c 131072' },
]
cleanup = ['cp /tmp/kept cleaned']"#;

    let project = contained(
        ", shm-size = '128m', mounts = ['../extra:/extra:ro']",
        steps,
    )
    .env("HOST_ONLY", "leak")
    .env("TOKEN", "s3cr3t");
    project
        .write("../extra/file", "mounted\n")
        .write_executable("tools/own-tool", "#!/bin/sh\necho own\n");

    assert_eq!(
        project.output(),
        "/only-inside/a.txt *\n\
         INSIDE\n\
         /only-inside\n\
         it's $x yes none ***\n\
         own\n\
         x\n\
         mounted\n\
         none\n\
         1\n"
    );

    assert_eq!(
        (
            owner(&project, "made"),
            project.read("cleaned"),
            containers(&project)
        ),
        (owner(&project, ".config"), "x\n".to_owned(), 0)
    );

    contained(
        ", user = '1234:1234', args = ['--hostname', 'box']",
        "dir = '/tmp'\nsteps = ['id -u', 'hostname']",
    )
    .run("gate")
    .passes()
    .says("1234\n")
    .says("box\n");

    contained("", "steps = ['rm -rf {{ root }}']")
        .run("gate")
        .exits(1)
        .says("rm refuses");
}

#[test]
#[ignore = "needs Docker and busybox-static"]
fn two_dashes_end_the_flags_inside_too() {
    let project = contained("", "steps = ['rm -- -rf kept']");
    project.write("kept/file", "").run("gate").exits(1);
    assert!(project.has("kept/file"));
}

#[test]
#[ignore = "needs Docker and busybox-static"]
fn a_file_that_is_opened_inside_joins_the_key() {
    let project = contained("", "sources = ['check.sh']\nsteps = ['sh check.sh']");
    project
        .write("check.sh", "grep good data")
        .write("data", "good")
        .run("gate")
        .passes();

    project.run("gate").passes().says("nothing has changed");
    project.write("data", "bad").run("gate").exits(1);
}

const WAITING: &str = "cleanup = ['sh -c \"! pgrep -f ^sleep.777\" && \
                       cp /only-inside/a.txt cleaned']\n\
                       steps = [{ run = \"sh -c 'trap : TERM; touch started; sleep 777; \
                       sleep 777'\"";

#[test]
#[ignore = "needs Docker and busybox-static"]
fn a_timeout_a_cancel_and_a_kill_reach_inside_and_the_container_goes() {
    for ending in ["timeout", "cancel", "kill", "kill both"] {
        let project = contained(
            "",
            &format!(
                "secrets = ['TOKEN']\n{WAITING}{} }}]",
                if ending == "timeout" {
                    ", timeout = '3s'"
                } else {
                    ""
                }
            ),
        )
        .env("TOKEN", "s3cr3t-of-the-container");

        let running = project.start("gate");
        wait_until("the step has started", || project.has("started"));
        finish(
            project
                .tool("pgrep")
                .args(["-f", "s3cr3t-of-the-container"]),
        )
        .exits(1);

        let pid = running.pid() as i32;
        match ending {
            "timeout" => drop(running.finish().exits(1)),
            "cancel" => {
                system::signal(pid, libc::SIGINT);
                running.finish().exits(130);
            }
            "kill" => {
                system::signal(pid, libc::SIGKILL);
                running.finish();
                project.wait_for_guardians();
            }
            _ => {
                system::kill_runner_and_guardian(running);
                project.run("cleanup").passes();
            }
        }

        assert_eq!(
            (project.has("cleaned"), containers(&project)),
            (true, 0),
            "{ending}"
        );
    }
}

#[test]
#[ignore = "needs Docker and busybox-static"]
fn the_image_is_part_of_the_key_and_a_missing_one_is_named() {
    let project = Project::empty();
    let tag = format!("xtask-test-key:{}", gates_host::random());
    project
        .config(&format!(
            "[[gate]]\n\
             name = 'g'\n\
             sources = 'a'\n\
             container = {{ image = '{tag}', pull = 'never' }}\n\
             steps = ['true']"
        ))
        .write("a", "");

    project
        .run("gate")
        .exits(1)
        .says(&format!("the image {tag} is not here"));

    finish(project.tool("docker").args(["tag", image(), &tag])).passes();
    project.run("gate").passes();
    project.run("gate").passes().says("nothing has changed");

    finish(
        project
            .write("Dockerfile", format!("FROM {}\nENV OTHER={tag}\n", image()))
            .tool("docker")
            .args(["build", "--tag", &tag, "."]),
    )
    .passes();

    project
        .run("gate -v")
        .passes()
        .says("the container's image changed");

    finish(project.tool("docker").args(["image", "rm", &tag])).passes();
}

#[test]
#[ignore = "needs Docker and busybox-static"]
fn extract_copies_out_of_an_image_and_leaves_no_container_when_it_fails() {
    let project = Project::with_steps(&format!(
        "{{ extract = {{ image = '{}', from = ['/only-inside', '/missing'], into = 'out' }} }}",
        image()
    ));

    let run = project
        .run("gate --format json")
        .exits(1)
        .says("/missing")
        .fields("run-started", "run")
        .remove(0);
    assert_eq!(project.read("out/only-inside/a.txt"), "inside\n");

    finish(project.tool("docker").args(["ps", "--all"]))
        .passes()
        .never_says(&run);
}

#[test]
fn a_missing_engine_is_named_before_any_gate_runs() {
    let project = Project::new(
        "[[gate]]\n\
         name = 'first'\n\
         steps = ['touch ran']\n\
         [[gate]]\n\
         name = 'g'\n\
         container = { image = 'any' }",
    )
    .env("PATH", "");

    for command in ["gate", "doctor"] {
        drop(
            project
                .run(command)
                .exits(3)
                .says("docker or podman is not on PATH"),
        );
    }
    assert!(!project.has("ran"));
}

/// An engine that records its calls, remarks on each, and answers from the variable ENGINE_SAYS.
fn with_mock_engine(config: &str, says: &str) -> Project {
    let project = Project::new(config);
    let script = "#!/bin/sh\nhelper mark \"$*\"; echo a remark >&2; echo \"$ENGINE_SAYS\"\n";
    project.write_executable("../docker", script);

    let engine = project.outside.join("docker");
    project
        .env("GATES_CONTAINER_ENGINE", engine)
        .env("ENGINE_SAYS", says)
}

#[test]
fn podman_and_rootless_docker_are_told_by_their_answers() {
    let config = "[[gate]]\n\
                  name = 'g'\n\
                  container = { image = 'x', gpus = 'all' }\n\
                  steps = [{ extract = { image = 'x', from = '/a', into = 'b' } }]";

    for (says, options, copy) in [
        (
            "podman",
            "--userns keep-id --device nvidia.com/gpu=all podman -c",
            "cp xtask-",
        ),
        (
            "rootless",
            "--user 0:0 --gpus all rootless -c",
            "cp --follow-link xtask-",
        ),
    ] {
        let project = with_mock_engine(config, says);
        project.run("gate").passes();
        let calls = project.marks().join("\n");
        assert!(calls.contains(options) && calls.contains(copy), "{calls}");
    }
}

#[test]
fn podman_that_is_not_rootless_is_given_the_user() {
    let project = with_mock_engine("[[gate]]\nname = 'g'\ncontainer.image = 'x'", "podman");
    let engine = "#!/bin/sh\n\
                  helper mark \"$*\"; case $* in info*Rootless*) echo false ;; *) echo podman ;; esac\n";
    project.write_executable("../docker", engine);
    project.run("gate").passes();

    let calls = project.marks().join("\n");
    let user = format!("--user {} ", gates_host::user_and_group());
    assert!(
        calls.contains(&user) && !calls.contains("keep-id"),
        "{calls}"
    );
}

#[test]
#[ignore = "needs Docker and busybox-static"]
fn a_user_whom_the_image_does_not_know_gets_a_name() {
    let steps = "dir = '/tmp'\nsteps = ['echo $USER $LOGNAME', 'id -un; id -gn']";
    let project = contained(", user = '1234:1234'", steps);
    assert_eq!(project.output(), "xtask xtask\nxtask\nxtask\n");

    // The host's own file must stay as it is.
    let accounts = "root:x:0:0::/root:/bin/sh\n";
    let project = contained(
        ", user = '1234:1234', mounts = ['../passwd:/etc/passwd']",
        "dir = '/tmp'\nsteps = ['echo $USER']",
    );
    assert_eq!(project.write("../passwd", accounts).output(), "xtask\n");
    assert_eq!(project.read("../passwd"), accounts);
}

/// There is no GPU to give, so this engine leaves that option out.
const ENGINE_WITHOUT_GPUS: &str = "#!/bin/bash\n\
    words=(); while [ $# != 0 ]; do [ \"$1\" = --gpus ] && shift 2; \
    words+=(\"$1\"); shift; done; exec docker \"${words[@]}\"\n";

#[test]
#[ignore = "needs Docker and busybox-static"]
fn a_leased_gpu_has_the_number_that_it_has_inside() {
    for (inside, name) in [
        ("echo 0, GPU-b, 0:AF:00.0", "0\n"),
        ("echo 0, GPU-a, 0:3B:00.0; echo 1, GPU-b, 0:AF:00.0", "1\n"),
        ("exit 127", "GPU-b\n"),
    ] {
        let project = contained(
            ", mounts = ['../inside:/bin/nvidia-smi:ro']",
            "gpus = 1\nsteps = ['echo $CUDA_VISIBLE_DEVICES']",
        );
        project.write_executable("../inside", &format!("#!/bin/sh\n{inside}\n"));
        project.write_executable("../engine", ENGINE_WITHOUT_GPUS);

        let engine = project.outside.join("engine");
        let project = crate::gpus::with_described_gpus(project, [79_000, 0]);
        assert_eq!(project.env("GATES_CONTAINER_ENGINE", engine).output(), name);
    }
}

#[test]
fn a_container_gets_the_leased_gpus_in_its_engines_spelling() {
    let gate = "[[gate]]\nname = 'g'\ncontainer = { image = 'x', gpus = '2' }\n";
    for (says, more, options) in [
        (
            "podman",
            "steps = ['x']",
            "keep-id --device nvidia.com/gpu=0 --device nvidia.com/gpu=1 podman",
        ),
        (
            "podman",
            "steps = ['x']\ngpus = 1",
            "keep-id --device nvidia.com/gpu=GPU-a podman",
        ),
        (
            "rootless",
            "steps = ['x']\ngpus = 1",
            "0:0 --gpus \"device=GPU-a\" rootless",
        ),
        (
            "rootless",
            "steps = [{ run = 'x', gpus = 1 }]",
            "0:0 --gpus \"device=GPU-a,GPU-b\" rootless",
        ),
    ] {
        let project = crate::gpus::with_two_gpus(with_mock_engine(&format!("{gate}{more}"), says));
        project.run("gate").passes();
        assert!(
            project.marks().join("\n").contains(options),
            "{:?}",
            project.marks()
        );
    }
}

#[test]
#[ignore = "needs Docker and busybox-static"]
fn a_lease_in_a_container_lasts_until_the_container_is_gone() {
    let first = "{ shell = 'sh', script = 'sleep 777 & echo $CUDA_VISIBLE_DEVICES > seen', \
                 gpus = 1 }, '! pidof sleep | grep \" \"'";

    // One script, so that the client which makes the file is the one that stays.
    let last = "{ shell = 'sh', script = 'touch started; exec /bin/sleep 777', gpus = 2 }";
    let project = contained("", &format!("steps = [{first}, {last}]"));

    project.write_executable("../engine", ENGINE_WITHOUT_GPUS);
    let engine = project.outside.join("engine");
    let project = crate::gpus::with_two_gpus(project).env("GATES_CONTAINER_ENGINE", engine);
    let running = project.start("gate");
    wait_until("the last step has started", || project.has("started"));
    assert_eq!(project.read("seen"), "GPU-a\n");

    // The engine's client is killed too, so that only the container is left.
    let client = finish(
        project
            .tool("pgrep")
            .args(["-P", &running.pid().to_string(), "docker"]),
    )
    .passes()
    .stdout;

    system::kill_runner_and_guardian(running);
    system::signal(client.trim().parse().unwrap(), libc::SIGKILL);

    let other = crate::gpus::with_two_gpus(Project::with_steps("{ run = 'true', gpus = 1 }"));
    let other = other.env("GATES_GPU_LEASES", project.outside.join("leases"));
    let mut waiting = other.start("gate");
    waiting.wait_for_notice("holds 2");

    project.run("cleanup").passes();
    waiting.finish().passes();
}

#[test]
fn a_remembered_pass_ends_when_the_image_changes_or_may_have() {
    for (pull, next, is_remembered) in [
        ("missing", "one", true),
        ("missing", "two", false),
        ("always", "one", false),
    ] {
        let project = with_mock_engine(
            &format!(
                "[hooks]\n[[gate]]\nname = 'g'\ncontainer = {{ image = 'x', pull = '{pull}' }}"
            ),
            "one",
        );
        project.commit();

        project.run("gate").passes();
        let said = project
            .env("ENGINE_SAYS", next)
            .run("gate --rev HEAD")
            .passes()
            .stderr;

        assert_eq!(said.contains(REMEMBERED), is_remembered, "{pull} {next}");
    }
}

#[test]
#[ignore = "needs Docker and busybox-static"]
fn a_snapshots_borrowed_objects_can_be_read_inside_and_not_written() {
    let project = contained(
        "",
        "steps = [{ shell = 'sh', script = 'cd \"$(cat .git/objects/info/alternates)\"; \
         test -d pack; ! touch x' }]",
    );
    project.commit();

    project.run("gate --rev HEAD").passes();
}

#[test]
#[ignore = "needs Docker and busybox-static"]
fn cd_follows_a_glob() {
    let project = contained("", "steps = ['cd /only-in*; cat a.txt']");
    assert_eq!(project.output(), "inside\n");
}
