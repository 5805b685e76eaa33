//! Secrets reach their gates, and nothing else.

use std::path::Path;

use crate::config::refused;
use crate::support::{Project, gate_of, server, system};

const VALUE: &str = "hunter2-\"s3cr3t\"";
const TELLTALE: &str = "s3cr3t";

#[track_caller]
pub fn assert_absent(folder: &Path, text: &str) {
    let mut check = |path: &Path, _: &std::fs::Metadata| {
        assert!(
            !String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).contains(text),
            "{} holds it",
            path.display()
        );
        Ok(())
    };

    gates_host::files::walk(folder, &mut check).unwrap();
}

#[test]
fn only_its_gate_receives_a_secret_and_no_report_shows_it() {
    let config = "
[params]
copy = {}
[[gate]]
name = 'public'
steps = ['helper env TOKEN', 'echo {{ params.copy }}']
[[gate]]
name = 'private'
secrets = ['TOKEN']
steps = [
  'helper mark $TOKEN + dribble TOKEN + say',
  { run = 'helper mark {{ secrets.TOKEN }} + env OTHER', env = { OTHER = 'x{{ secrets.TOKEN }}' } },
  { run = 'echo $TOKEN', capture = 'kept' },
  'cat {{ captured.kept }}/missing',
]
cleanup = ['echo {{ captured.kept }}']";

    let project = Project::new(config)
        .env("TOKEN", VALUE)
        .env("GATES_PARAM_COPY", VALUE);
    let outcome = project
        .run("gate --format json")
        .exits(1)
        .never_says(TELLTALE);

    assert!(
        outcome
            .step_output()
            .starts_with("TOKEN=(unset)\n***\n***\nOTHER=x***\n"),
        "{}",
        outcome.step_output()
    );
    assert_eq!(project.take_marks(), [VALUE, VALUE]);

    for command in ["gate -v", "plan", "plan --format json", "logs"] {
        project.run(command).says("$TOKEN").never_says(TELLTALE);
    }

    assert_absent(&project.home, TELLTALE);
}

#[test]
fn the_journal_holds_a_secret_by_name_and_a_recovery_needs_it_again() {
    let config = "[[gate]]\n\
                  name = 'g'\n\
                  secrets = ['TOKEN']\n\
                  steps = [{ run = 'echo id-$TOKEN', capture = 'id' }, 'helper hold step']\n\
                  cleanup = ['helper mark {{ captured.id }} $TOKEN']";
    let project = Project::new(config).env("TOKEN", VALUE);
    let running = project.start("gate");
    let _step = project.held("step");
    system::kill_runner_and_guardian(running);
    assert_absent(&project.home, TELLTALE);

    let project = project.env("TOKEN", "");
    project
        .config(&gate_of(""))
        .run("gate")
        .passes()
        .says("secrets that are not set here (TOKEN)");

    let project = project.env("TOKEN", VALUE);
    project.run("gate").passes().never_says(TELLTALE);
    assert_eq!(project.marks(), [format!("id-{VALUE} {VALUE}")]);
    assert_absent(&project.home, TELLTALE);
}

#[test]
fn a_missing_secret_exits_3_unless_a_condition_asks_for_it() {
    let config = "
[[gate]]
name = 'lint'
secrets = ['HOOK']
steps = ['helper mark lint', { run = 'helper mark {{ secrets.HOOK }}', when = 'secrets.HOOK' }]
[[gate]]
name = 'push'
secrets = ['TOKEN']";

    let project = Project::new(config).env("TOKEN", "");
    project
        .run("gate")
        .exits(3)
        .says("push needs the secret TOKEN");

    project
        .run("plan")
        .passes()
        .says("the secret TOKEN is not set");

    project.run("gate lint").passes();
    let project = project.env("HOOK", "url");
    project.run("gate --skip push").passes();
    assert_eq!(project.marks(), ["lint", "lint", "url"]);
}

#[test]
fn a_gate_cannot_reach_anothers_secret() {
    let owner = "[[gate]]\nname = 'owner'\nsecrets = ['TOKEN']\n";
    refused(
        &format!("{owner}{}", gate_of("'echo {{ secrets.TOKEN }}'")),
        "only a gate that lists it",
    );

    refused(
        &format!("{owner}{}", gate_of("'echo {{ env.TOKEN }}'")),
        "`TOKEN` is a secret",
    );

    Project::new(&format!("{owner}{}", gate_of("'echo $TOKEN'")))
        .env("TOKEN", VALUE)
        .run("gate")
        .exits(1)
        .says("list it in this gate's `secrets`");
}

#[cfg(unix)]
#[test]
fn a_snapshot_keeps_no_login_of_the_repository_and_still_fetches_with_it() {
    // Git's "dumb" protocol needs only files.
    let library = Project::empty();
    let commit = library.write("lib.h", "from the library").commit();
    library.git("update-server-info");
    let files = library.path(".git");
    let address = server::http(move |head| {
        let name = head
            .split([' ', '?'])
            .nth(1)
            .unwrap()
            .trim_start_matches("/lib.git/");
        match std::fs::read(files.join(name)) {
            _ if !head.contains(&format!("X-Token: {TELLTALE}")) => (403, Vec::new()),
            Ok(content) => (200, content),
            Err(_) => (404, Vec::new()),
        }
    });

    let project = Project::new(&format!(
        "checkout.submodules = true\n{}",
        gate_of("'cat lib/lib.h'")
    ));
    project
        .write(
            ".gitmodules",
            "[submodule \"lib\"]\npath = lib\nurl = ../lib.git\n",
        )
        .stage();

    project.git(&format!(
        "update-index --add --cacheinfo 160000,{commit},lib; commit -m one"
    ));
    let with_login = address.replace("://", &format!("://ci:{TELLTALE}@"));
    project.git(&format!(
        "remote add origin {with_login}/main.git; config http.extraheader 'X-Token: {TELLTALE}'"
    ));
    project.git(&format!(
        "config url.https://{TELLTALE}@example.invalid/.insteadOf gh:"
    ));
    project.git(&format!(
        "config credential.helper '!echo password={TELLTALE}'"
    ));
    let project = project.env("no_proxy", "127.0.0.1");

    project
        .run("gate --rev HEAD")
        .passes()
        .says("from the library");
    assert_absent(&project.home, TELLTALE);
}

#[test]
fn a_secret_is_masked_where_the_echo_of_a_command_quotes_it() {
    let config = "
[[gate]]
name = 'g'
secrets = ['TOKEN']
env = { AUTH = 'deploy:{{ secrets.TOKEN }}' }
steps = [{ run = 'echo {{ env.AUTH }}', capture = 'kept' }, 'helper args {{ captured.kept }}', 'cat {{ env.AUTH }}']";
    let project = Project::new(config).env("TOKEN", format!("it's \"a\\b\" {TELLTALE}"));

    for command in ["gate", "gate --format json", "gate --format github", "logs"] {
        project.run(command).says("deploy:***").never_says(TELLTALE);
    }

    assert_absent(&project.home, TELLTALE);
}

#[test]
fn the_stores_keys_are_masked_in_a_recovery_and_in_setup() {
    let config = "
cache.remote = { bucket = '{{ env.UNSET }}', endpoint = 'http://127.0.0.1:1' }
tools.absent = { install = 'helper env AWS_SECRET_ACCESS_KEY' }
[[gate]]
name = 'g'
steps = ['helper hold step']
cleanup = ['helper env AWS_SECRET_ACCESS_KEY']
[[gate]]
name = 'other'
tools = ['absent']";

    let project = Project::new(config)
        .env("AWS_ACCESS_KEY_ID", "made-up")
        .env("AWS_SECRET_ACCESS_KEY", TELLTALE);
    project.run("setup").says("KEY=***");

    let mut running = project.start("gate g");
    let _step = project.held("step");
    running.child.kill().unwrap();
    running.finish();
    project.wait_for_guardians();

    project.run("logs").says("KEY=***");
    assert_absent(&project.home, TELLTALE);
}

#[test]
fn a_cleanup_whose_variable_held_a_lost_secret_still_runs_its_other_steps() {
    let config = "[[gate]]\n\
                  name = 'g'\n\
                  secrets = ['TOKEN']\n\
                  steps = ['helper hold step']\n\
                  cleanup = ['helper mark $URL', 'helper mark second']";
    let project = Project::new(config)
        .env("TOKEN", VALUE)
        .env("URL", format!("https://{VALUE}"));
    let running = project.start("gate");
    let _step = project.held("step");
    system::kill_runner_and_guardian(running);
    let project = project.env("TOKEN", "").env("URL", "");

    project.run("cleanup").exits(1).says("$URL is not set");
    assert_eq!(project.marks(), ["second"]);
}

#[test]
fn the_login_in_a_tools_address_is_not_shown() {
    let address = server::http(|_| (404, Vec::new())).replace("://", "://me:s3cr3t@");
    let sha256 = "0".repeat(64);
    let project = Project::new(&format!(
        "tools.maker = {{ url = '{address}/maker', sha256 = '{sha256}' }}\n{}",
        gate_of("'helper mark a'")
    ));

    project
        .run("gate")
        .exits(3)
        .says("http://***@127.0.0.1")
        .never_says(TELLTALE);
    assert_absent(&project.home.join("logs"), TELLTALE);
}

#[test]
fn the_login_in_a_hook_repositorys_address_is_not_shown() {
    let address = server::http(|_| (404, Vec::new())).replace("://", "://me:s3cr3t@");
    let project = Project::with_steps("{ pre-commit = true }");
    let hooks = format!("repos: [{{repo: '{address}/hooks', rev: v1, hooks: [{{id: a}}]}}]");
    project.write(".pre-commit-config.yaml", hooks).stage();

    project
        .run("gate")
        .exits(1)
        .says("fetching http://***@127.0.0.1")
        .never_says(TELLTALE);
}

#[test]
fn each_name_of_a_stream_means_the_steps_own() {
    let project = Project::new(
        "[[gate]]\nname = 'g'\nsecrets = ['TOKEN']\nsteps = [\
         'echo a $TOKEN > /dev/fd/2', 'echo b $TOKEN > /proc/self/fd/1', \
         'echo c $TOKEN > f; cp f /dev/fd/1; rm f', \
         'echo d $TOKEN | cat /dev/stdin', 'echo e $TOKEN | cat < /dev/fd/0']",
    )
    .env("TOKEN", "s3cr3t-value");

    let outcome = project.run("gate").never_says("s3cr3t").passes();
    for letter in ["a", "b", "c", "d", "e"] {
        assert!(outcome.all().contains(&format!("{letter} ***")), "{letter}");
    }
}

#[cfg(unix)]
#[test]
fn a_link_to_a_stream_means_the_steps_own() {
    let project =
        Project::new("[[gate]]\nname = 'g'\nsecrets = ['TOKEN']\nsteps = ['echo a $TOKEN > log']")
            .env("TOKEN", "s3cr3t-value");
    std::os::unix::fs::symlink("/dev/fd/1", project.path("log")).unwrap();

    project
        .run("gate")
        .passes()
        .says("a ***")
        .never_says("s3cr3t");
}
