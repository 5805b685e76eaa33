//! Params, vars, env and templates.

use crate::support::{Project, gate_of};

const PARAMS: &str = "
[params]
tag = { default = 'dev', choices = ['dev', 'rel'] }
e2e = { type = 'bool', default = false }
count = { default = 2 }
archs = { type = 'list', default = ['80', '86'] }
";

#[test]
fn params_come_from_flags_then_variables_then_defaults() {
    let config = format!(
        "{PARAMS}{}",
        gate_of(
            "'helper args {{ params.tag }} {{ params.e2e }} {{ params.count + 1 }} \
             {{ params.archs }}'"
        )
    );

    assert_eq!(
        Project::new(&config).output().trim(),
        r#"["dev", "false", "3", "80", "86"]"#
    );

    let project = Project::new(&config)
        .env("GATES_PARAM_E2E", "true")
        .env("GATES_PARAM_COUNT", "9")
        .env("GATES_PARAM_TAG", "");

    let outcome = project
        .run("gate --format json -p count=4 -p archs='90, 100'")
        .passes();
    assert_eq!(
        outcome.step_output().trim(),
        r#"["dev", "true", "5", "90", "100"]"#
    );

    project
        .run("gate -p tag=beta")
        .exits(2)
        .says("not one of the choices: dev, rel");

    project
        .run("gate -p count=many")
        .exits(2)
        .says("-p count: expected a whole number");

    project
        .run("gate -p tga=dev")
        .exits(2)
        .says("did you mean `tag`?");
}

#[test]
fn a_required_param_is_demanded_only_by_selected_gates() {
    let project = Project::new(
        "[params]\n\
         tag = {}\n\
         [[gate]]\n\
         name = 'lint'\n\
         steps = ['helper mark lint']\n\
         [[gate]]\n\
         name = 'pack'\n\
         steps = ['echo {{ params.tag }}']",
    );

    project
        .run("gate")
        .exits(2)
        .says("the param `tag` is required")
        .says("GATES_PARAM_TAG");
    assert!(project.marks().is_empty());

    project.run("gate lint").passes();
    project.run("gate -p tag=1").passes();
}

#[test]
fn vars_are_evaluated_where_they_are_used_and_keep_their_type() {
    let config = r#"
[vars]
flags = "{{ '-a \"b c\"' | shellwords }}"
out = "out/{{ item }}"
big = "{{ jobs > 2 }}"
sdk = { linux = { name = "so" }, windows = { name = "dll" } }
unused = "{{ env.NOT_SET_ANYWHERE }}"
[[gate]]
name = "g"
steps = [
  { run = "helper args {{ vars.flags }} {{ vars.out }}", for-each = ["x", 1], when = "vars.big" },
  "helper args {{ vars.sdk.name }} {{ dll('e') }} a{{ exe }} {{ vars.unused if jobs == 0 else 'lazy' }}",
]"#;

    let system = if cfg!(windows) {
        r#"["dll", "e.dll", "a.exe", "lazy"]"#
    } else {
        r#"["so", "libe.so", "a", "lazy"]"#
    };

    let expected =
        format!("[\"-a\", \"b c\", \"out/x\"]\n[\"-a\", \"b c\", \"out/1\"]\n{system}\n");
    assert_eq!(
        Project::new(config)
            .run("gate -j 3 --format json")
            .passes()
            .step_output(),
        expected
    );
}

#[test]
fn env_path_and_dir_nest() {
    let config = r#"
jobs = { linux = 7, windows = 7 }
[env]
A = "top"
B = "top"
ONLY_ELSEWHERE = { windows = "{{ '' }}", linux = "{{ '' }}" }
[[gate]]
name = "g"
env = { B = "{{ env.B }}+gate" }
dir = "a"
path = ["bin"]
steps = [{ run = "own-tool env A B + folder + say {{ jobs }}", env = { B = "{{ env.B }}+step" }, dir = "b" }]"#;

    let project = Project::new(config);
    project.write("a/b/keep", "").write("bin/keep", "");
    crate::support::finish(project.tool(crate::support::helper()).args([
        "copy-self",
        &format!("bin/own-tool{}", std::env::consts::EXE_SUFFIX),
    ]))
    .passes();
    assert_eq!(project.output(), "A=top\nB=top+gate+step\nb\n7\n");
}

#[test]
fn an_empty_variable_counts_as_unset() {
    let steps = r#"{ run = "echo no", when = "env.EMPTY is defined" }, { run = "echo no", when = "env.EMPTY == 'x'" }, "echo {{ env.EMPTY | default('d') }} {{ env.EMPTY or 'o' }}""#;
    assert_eq!(
        Project::with_steps(steps).env("EMPTY", "").output(),
        "d o\n"
    );

    Project::with_command("echo {{ env.EMPTY }}")
        .env("EMPTY", "")
        .run("gate")
        .exits(2);
}

#[test]
fn captures_reach_later_steps_gates_and_cleanup_as_one_argument() {
    let config = r#"
[[gate]]
name = "a"
steps = [{ run = "helper say ' two words ' + warn noise", capture = "id" }]
[[gate]]
name = "b"
when = "captured.id is startingwith('two')"
env = { ID = "{{ captured.id }}" }
steps = ["helper args {{ captured.id }} $ID"]
[cleanup]
steps = ["helper args {{ captured.id }} {{ status }}"]"#;

    assert_eq!(
        Project::new(config).output(),
        "noise\n[\"two words\", \"two words\"]\n[\"two words\", \"passed\"]\n"
    );

    Project::with_steps("{ run = 'helper flood 2', capture = 'x' }")
        .run("gate")
        .exits(1)
        .says("above the limit");
}

#[test]
fn tmp_is_private_to_the_run_and_removed() {
    let project = Project::with_command("echo x > {{ tmp }}/f; echo {{ tmp }}");
    let first = project.output();
    let second = project.output();
    assert_ne!(first, second);
    assert!(!std::path::Path::new(first.trim()).exists());
    assert_eq!(
        std::fs::read_dir(&project.root).unwrap().count(),
        1,
        "only .config is in the checkout"
    );
}

#[test]
fn steps_get_neither_cargos_nor_gits_own_variables() {
    let project = Project::with_command(
        "helper env CARGO_PKG_NAME CARGO_MANIFEST_DIR GIT_DIR GIT_INDEX_FILE GIT_AUTHOR_NAME",
    );
    let project = project
        .env("CARGO_PKG_NAME", "x")
        .env("GIT_DIR", "x")
        .env("GIT_INDEX_FILE", "x")
        .env("GIT_AUTHOR_NAME", "kept");

    assert_eq!(
        project.output(),
        "CARGO_PKG_NAME=(unset)\n\
         CARGO_MANIFEST_DIR=(unset)\n\
         GIT_DIR=(unset)\n\
         GIT_INDEX_FILE=(unset)\n\
         GIT_AUTHOR_NAME=kept\n"
    );
}

#[test]
fn facts_about_git_and_ci() {
    let project = Project::with_command(
        "helper args {{ git.sha }} {{ git.branch }} {{ git.tag }} {{ ci }} {{ event }}",
    );
    project.run("gate").exits(2).says("`git.sha` is not set");

    let repo = git2::Repository::init_opts(
        &project.root,
        git2::RepositoryInitOptions::new().initial_head("work"),
    )
    .unwrap();
    let who = git2::Signature::now("Test", "test@example.com").unwrap();
    let tree = repo
        .find_tree(repo.index().unwrap().write_tree().unwrap())
        .unwrap();
    let sha = repo
        .commit(Some("HEAD"), &who, &who, "first", &tree, &[])
        .unwrap();

    repo.tag(
        "v1",
        &repo.find_object(sha, None).unwrap(),
        &who,
        "one",
        false,
    )
    .unwrap();

    assert_eq!(
        project.output().trim(),
        format!(r#"["{sha}", "work", "v1", "false", "local"]"#)
    );

    repo.set_head_detached(sha).unwrap();
    let project = project
        .env("CI", "true")
        .env("GITHUB_EVENT_NAME", "pull_request")
        .env("GITHUB_REF", "refs/pull/1/merge")
        .env("GITHUB_HEAD_REF", "main");

    assert_eq!(
        project.output().trim(),
        format!(r#"["{sha}", "", "v1", "true", "pull_request"]"#)
    );

    let project = project
        .env("JENKINS_URL", "http://jenkins.example")
        .env("BRANCH_NAME", "stable");
    assert!(project.output().contains("\"stable\""));

    let project = project.env("CHANGE_ID", "7");
    assert!(!project.output().contains("stable"));
    assert!(
        project
            .env("GITHUB_REF", "refs/heads/main")
            .output()
            .contains("\"main\"")
    );
}

#[test]
fn a_forks_branch_called_main_is_no_branch_and_a_release_tag_goes_before_its_candidate() {
    let project = Project::with_command("echo [{{ git.branch }}] {{ git.tag }}");
    project.commit();
    project.git("tag v1.10.0; tag v1.10.0-rc1; tag v1.9.0");
    assert_eq!(project.output(), "[main] v1.10.0\n");

    let project = project
        .env("CI", "true")
        .env("GITHUB_EVENT_NAME", "pull_request_target");
    let project = project
        .env("GITHUB_REF", "refs/heads/main")
        .env("GITHUB_SHA", "1".repeat(40));
    assert_eq!(project.output(), "[] v1.10.0\n");
}

#[test]
fn a_name_is_found_in_every_kind_of_expression() {
    let command = "echo {{ env.V[:2] }} {{ env.V[jobs::2] }} {{ 0 < jobs < 2 }} \
                   {{ {'k': env.V}['k'] }} {{ 'b' in env.V }} {{ none | default(env.V, true) }} \
                   {{ -jobs }}";
    assert_eq!(
        Project::with_command(command)
            .env("V", "abcd")
            .run("gate -j 1 --format json")
            .passes()
            .step_output(),
        "ab bd true abcd true abcd -1\n"
    );
}

#[cfg(unix)]
#[test]
fn steps_do_not_get_the_library_folders_that_cargo_run_adds() {
    let own = crate::support::xtask().with_file_name("deps");
    let folders = format!("{}:/rust/lib/rustlib/x/lib:/rust/lib:/mine", own.display());
    let project = Project::with_command("echo $LD_LIBRARY_PATH").env("LD_LIBRARY_PATH", folders);
    assert_eq!(project.env("CARGO_MANIFEST_DIR", "/x").output(), "/mine\n");
}

#[test]
fn a_step_does_not_get_the_runners_input() {
    let project = Project::with_command("helper upper");
    let input = std::fs::File::open(project.write("typed", "hello").path("typed")).unwrap();
    assert_eq!(
        crate::support::finish(project.command("gate --format json").stdin(input))
            .passes()
            .step_output(),
        ""
    );
}

#[cfg(windows)]
#[test]
fn each_step_has_a_server_of_its_own_for_msvcs_debug_files() {
    let output = Project::with_steps(&"'helper env _MSPDBSRV_ENDPOINT_',".repeat(2)).output();
    let [first, second] = output.lines().collect::<Vec<_>>()[..] else {
        panic!("{output}")
    };

    assert!(first.contains("=xtask-") && first != second);
}
