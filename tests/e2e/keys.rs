//! What a key holds of the host: its variables, its packages and its libraries.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use gates_host::{Os, files};

use crate::support::{Project, finish};

const GATE: &str = "[[gate]]\nname = 'g'\nsources = ['a']\nsteps = ['helper mark ran']\n";
const CACHED: &str = "cached";

fn project(config: &str) -> Project {
    let project = Project::new(config);
    project.write("a", "");
    project
}

/// Runs the gates with these variables. Returns why the last one ran, or [`CACHED`].
#[track_caller]
fn fate(project: &Project, variables: &[(&str, OsString)]) -> String {
    let mut command = project.command("gate --format json");
    let outcome = finish(command.envs(variables.iter().cloned())).passes();

    if outcome.outcomes().contains(&"g cached".to_owned()) {
        return CACHED.to_owned();
    }
    let reason = outcome.fields("gate-started", "reason").pop().unwrap();
    reason.split("; ").next().unwrap().to_owned()
}

/// A PATH with these folders in front of the usual ones.
fn path_with(folders: &[&Path]) -> (&'static str, OsString) {
    let folders = Vec::from_iter(folders.iter().map(PathBuf::from));
    ("PATH", crate::support::path_with(&folders))
}

fn write(path: &Path, content: impl AsRef<[u8]>) {
    files::create_parent(path).unwrap();
    fs::write(path, content).unwrap();
}

/// A program that is never started.
fn write_program(folder: &Path, name: &str, content: impl AsRef<[u8]>) {
    let path = folder.join(format!("{name}{}", Os::HERE.exe_suffix()));
    write(&path, content);
    files::set_mode(&fs::File::open(path).unwrap(), 0o755).unwrap();
}

/// What a virtual environment has on disk.
struct Venv {
    programs: PathBuf,
    site: PathBuf,
}

impl Venv {
    fn at(prefix: &Path) -> Venv {
        let [programs, site] = match Os::HERE {
            Os::Linux => ["bin", "lib/python3.12/site-packages"],
            Os::Windows => ["Scripts", "Lib/site-packages"],
        };
        let venv = Venv {
            programs: prefix.join(programs),
            site: prefix.join(site),
        };

        write(&prefix.join("pyvenv.cfg"), "version = 3.12.1\n");
        write_program(&venv.programs, "python", "");
        write(&venv.site.join("numpy-1.0.dist-info/RECORD"), "a");
        venv
    }
}

#[test]
fn an_inherited_variable_counts_and_is_named() {
    let project = project(GATE);
    fate(&project, &[]);

    let filter = |value: &str| fate(&project, &[("GTEST_FILTER", value.into())]);
    assert_eq!(filter("a"), "env.GTEST_FILTER is new");
    assert_eq!(filter("a"), CACHED);
    assert_eq!(filter("b"), "env.GTEST_FILTER changed");
}

#[test]
fn a_variable_that_only_sounds_like_a_credential_counts_by_its_value() {
    for name in ["MAX_TOKENS", "TOKENIZER", "KEYFRAME_RATE", "KEY_BITS"] {
        let project = Project::new("[[gate]]\nname = 'g'\nsources = 'a'\nsteps = ['true']");
        project.write("a", "").settle();

        let project = project.env(name, "5");
        project.run("gate").passes();
        project.env(name, "6").run("plan").passes().says(name);
    }
}

#[test]
fn an_outside_file_that_a_step_names_counts_unless_the_gate_writes_it() {
    let steps = "steps = ['cat ../data', 'helper sleep 50', 'cp a ../copy']";
    let project = project(&format!("[[gate]]\nname = 'g'\nsources = ['a']\n{steps}"));
    project.write("../data", "good").settle();
    fate(&project, &[]);

    project.write("../copy", "other").settle();
    assert_eq!(fate(&project, &[]), CACHED);
    project.write("../data", "bad");
    assert!(fate(&project, &[]).ends_with("data changed"));
}

#[test]
fn what_a_step_asks_git_counts_beside_a_pre_commit_step() {
    let steps = "steps = [{ pre-commit = {} }, 'git tag']";
    let project = project(&format!("[[gate]]\nname = 'g'\nsources = ['a']\n{steps}"));
    project
        .write(".pre-commit-config.yaml", "repos: []\n")
        .commit();
    fate(&project, &[]);
    assert_eq!(fate(&project, &[]), CACHED);

    project.git("tag v1");
    assert_ne!(fate(&project, &[]), CACHED);
}

#[test]
fn the_variables_of_a_terminal_a_hook_and_cargo_do_not_count() {
    let project = project(GATE);
    fate(&project, &[]);

    let names =
        "TERM TMUX_PANE SSH_AUTH_SOCK DIRENV_DIFF GITHUB_RUN_ID GIT_PREFIX CARGO_PKG_NAME SKIP";
    let variables = Vec::from_iter(names.split(' ').map(|name| (name, "other".into())));
    assert_eq!(fate(&project, &variables), CACHED);
}

#[test]
fn a_credential_counts_by_whether_it_is_set() {
    let project = project(GATE);
    fate(&project, &[]);

    let token = |value: &str| fate(&project, &[("SOME_TOKEN", value.into())]);
    assert_eq!(token("one"), "env.SOME_TOKEN is new");
    assert_eq!(token("two"), CACHED);
}

#[test]
fn path_counts_by_the_programs_that_it_leads_to() {
    let project = project(GATE);
    let [one, two, missing] = ["one", "two", "missing"].map(|name| project.outside.join(name));
    write_program(&one, "generator", "1");
    write_program(&two, "other", "1");
    write_program(&project.path("bin"), "own", "");
    fate(&project, &[path_with(&[&one, &two])]);

    write(&one.join("notes.txt"), "");

    let shuffled = path_with(&[&missing, &two, &project.path("bin"), &one, &two]);
    assert_eq!(fate(&project, &[shuffled]), CACHED);

    write_program(&two, "generator", "2");
    assert_eq!(fate(&project, &[path_with(&[&one, &two])]), CACHED);
    assert_eq!(
        fate(&project, &[path_with(&[&two, &one])]),
        "a program on PATH changed"
    );

    write_program(&two, "generator", vec![3; 2 << 20]);
    assert_eq!(
        fate(&project, &[path_with(&[&two, &one])]),
        "a program on PATH changed"
    );
}

#[test]
fn the_packages_of_python_and_conda_count() {
    let project = project(GATE);
    let prefix = project.outside.join("venv");
    let venv = Venv::at(&prefix);
    let modules = project.outside.join("modules");
    let user = project.outside.join("user-base");
    let user_site = match Os::HERE {
        Os::Linux => user.join("lib/python3.12/site-packages"),
        Os::Windows => user.join("Python312/site-packages"),
    };

    let variables = [
        path_with(&[&venv.programs]),
        ("PYTHONPATH", modules.clone().into()),
        ("PYTHONUSERBASE", user.into()),
    ];
    write(&venv.site.join("single.py"), "old");
    fate(&project, &variables);

    write(&venv.site.join("__pycache__/single.pyc"), "");
    assert_eq!(fate(&project, &variables), CACHED);

    for file in [
        venv.site.join("single.py"),
        venv.site.join("numpy-1.0.dist-info/RECORD"),
        venv.site.join("torch-2.0.dist-info/RECORD"),
        user_site.join("mine.py"),
        modules.join("package/__init__.py"),
        modules.join("package/inner.py"),
        modules.join("namespace/inner.py"),
    ] {
        write(&file, "new");
        assert_eq!(
            fate(&project, &variables),
            "a Python package changed",
            "{file:?}"
        );
    }

    write(&prefix.join("conda-meta/zlib-1.3-0.json"), "");
    assert_eq!(fate(&project, &variables), "a conda package changed");
}

#[test]
fn only_the_python_that_pyenv_selects_counts() {
    let project = project(GATE);
    let pyenv = project.outside.join("pyenv");
    let old = Venv::at(&pyenv.join("versions/3.11.1"));
    let new = Venv::at(&pyenv.join("versions/3.12.1"));
    write_program(&pyenv.join("shims"), "python3", "");
    project.write(".python-version", "3.12\n");

    let variables = [
        path_with(&[&pyenv.join("shims")]),
        ("PYENV_VERSION", "".into()),
    ];
    fate(&project, &variables);

    write(&old.site.join("a.py"), "");
    assert_eq!(fate(&project, &variables), CACHED);
    write(&new.site.join("a.py"), "");
    assert_eq!(fate(&project, &variables), "a Python package changed");
}

#[test]
fn a_hermetic_gate_leaves_out_the_hosts_variables_and_packages() {
    let project = project(&format!(
        "[setup]\nsteps = ['helper mark setup']\n{GATE}hermetic = true"
    ));
    fate(&project, &[]);

    let venv = Venv::at(&project.outside.join("venv"));
    let unlike = [path_with(&[&venv.programs]), ("OTHER", "1".into())];
    assert_eq!(fate(&project, &unlike), CACHED);
    assert!(fate(&project, &[("CFLAGS", "-O1".into())]).starts_with("env.CFLAGS is new"));
}

/// A project whose config has `INSTALL` in place of a step that installs a package.
fn installing(config: &str) -> Project {
    let project = project("");
    let venv = Venv::at(&project.outside.join("venv"));
    let step = format!("'touch \"{}/new.py\"'", files::slashed(&venv.site));

    project.config(&config.replace("INSTALL", &step));
    project.env("PATH", path_with(&[&venv.programs]).1)
}

#[test]
fn the_packages_are_those_after_setup() {
    let project = installing(&format!("[setup]\nsteps = [INSTALL]\n{GATE}"));
    fate(&project, &[]);
    assert_eq!(fate(&project, &[]), CACHED);
}

#[test]
fn a_gate_that_installs_a_package_is_stored_once_that_changes_nothing() {
    let project = installing(&GATE.replace("steps = [", "steps = [INSTALL, "));
    fate(&project, &[]);
    assert_eq!(project.take_marks(), ["ran"]);

    assert_ne!(fate(&project, &[]), CACHED);
    assert_eq!(fate(&project, &[]), CACHED);
}

/// Under Wine, the hook's shell rewrites each inherited variable that holds a Unix path.
#[cfg(unix)]
#[test]
fn a_push_agrees_with_the_shell_on_an_environment_inside_the_checkout() {
    let project = project("[[gate]]\nname = 'g'\nsteps = ['helper mark ran']");
    let prefix = project.path(".venv");
    let venv = Venv::at(&prefix);
    let project = project
        .env("PATH", path_with(&[&venv.programs]).1)
        .env("VIRTUAL_ENV", prefix);

    project.write(".gitignore", ".venv\n").commit();
    project.git("init --bare ../remote");
    project.run("hook install").passes();
    project.run("gate").passes();

    project.git("push ../remote main");
    assert_eq!(project.take_marks(), ["ran"]);

    write(&venv.site.join("new.py"), "");
    project.git("push ../remote main:other");
    assert_eq!(project.take_marks(), ["ran"]);
}
