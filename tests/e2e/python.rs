//! Steps and hooks in Python.

use crate::pre_commit::{local, with_hooks};
use crate::support::{Project, finish, path_without};

pub const PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };

#[test]
#[ignore = "needs Python"]
fn run_script_and_hooks_find_it_by_any_of_its_names() {
    let ask = [
        "-c",
        "import sys; print('python3.%d' % sys.version_info.minor)",
    ];
    let exact = finish(Project::empty().tool(PYTHON).args(ask))
        .stdout
        .trim()
        .to_owned();

    let project = Project::with_steps(&format!(
        "'python x.py', 'python3 x.py', '{exact} x.py', './x.py', \
         {{ shell = 'python3', script = 'import x' }}, {{ pre-commit = true }}"
    ));
    let project = project.env("PYTHONPATH", ".");
    project.write_executable("x.py",
        "#!/usr/bin/env python3\nimport os\nopen(os.environ['GATES_TEST_MARKS'], 'a').write('ran\\n')\n",
    );

    let in_own_environment =
        format!("language: python, language_version: {exact}, entry: python3 x.py, files: py$");
    let hooks = local(&[
        "entry: ./x.py, files: py$",
        "entry: python3 x.py, files: py$",
        &in_own_environment,
    ]);

    project
        .write(".pre-commit-config.yaml", hooks)
        .write(".gitignore", "__pycache__")
        .stage()
        .run("gate")
        .passes();
    assert_eq!(project.marks(), ["ran"; 8]);
}

#[test]
#[ignore = "needs Python"]
fn its_output_and_its_files_are_utf8() {
    let script = r#"print("✓", open("ü.txt").read())"#;
    let project = Project::with_steps(&format!(
        "{{ shell = 'python', script = '{script}', capture = 'x' }}, 'echo {{{{ captured.x }}}}'"
    ));
    assert_eq!(project.write("ü.txt", "José").output(), "✓ José\n");
}

/// A repository like pre-commit's mirror of clang-format.
fn clang_format_project() -> (Project, Project) {
    let source = Project::empty();
    source.write(
        ".pre-commit-hooks.yaml",
        "- {id: clang-format, name: clang-format, entry: clang-format -i, language: python, \
         types_or: [c++, cuda], args: [-style=file]}\n",
    );
    source.write(
        "pyproject.toml",
        "[project]\n\
         name = 'mirror'\n\
         version = '1'\n\
         dependencies = ['clang-format==18.1.8']\n\
         [tool.setuptools]\n\
         py-modules = []\n",
    );

    source.git("init; add .; commit -m one; tag v18.1.8");
    let project = with_hooks(&format!(
        "repos:\n- repo: '{}'\n  rev: v18.1.8\n  hooks: [{{id: clang-format}}]\n",
        source.root.display()
    ));
    project
        .write("src/a.cpp", "int  main( ){\nint a;\nreturn 0;}\n")
        .stage();
    (project, source)
}

#[test]
#[ignore = "needs Python, uv and PyPI"]
fn a_pinned_python_hook_is_installed_once_by_concurrent_runs_and_remembered() {
    let (project, _source) = clang_format_project();
    let other =
        with_hooks(&project.read(".pre-commit-config.yaml")).env("GATES_HOME", &project.home);
    let runs =
        [&project, other.write("b.cu", "int b;\n").stage()].map(|project| project.start("gate"));
    let [first, second] = runs.map(crate::support::Running::finish);
    assert_eq!(
        (first.all() + &second.all())
            .matches("\ninstalling a Python environment")
            .count(),
        1
    );

    first.exits(1).says("+int main() {\n+  int a;");
    second.passes();
    project.settle().run("gate").passes();
    project
        .write("src/.clang-format", "IndentWidth: 8\n")
        .run("gate")
        .exits(1)
        .says("+        int a;");
}

/// Whether the entry is a Python environment, whole or not.
fn is_begun(entry: std::io::Result<std::fs::DirEntry>) -> bool {
    entry.unwrap().path().join("pyvenv.cfg").exists()
}

#[test]
#[ignore = "needs Python and PyPI"]
fn an_interrupted_install_with_pip_is_done_again() {
    let (project, _source) = clang_format_project();
    let project = project.env("PATH", path_without(&["uv"]));

    let mut running = project.start("gate");

    crate::support::wait_until("the environment is begun", || {
        std::fs::read_dir(project.home.join("hooks"))
            .into_iter()
            .flatten()
            .any(is_begun)
    });
    running.child.kill().unwrap();

    project
        .run("gate")
        .exits(1)
        .says("installing a Python environment")
        .says("+int main() {");
}

#[test]
#[ignore = "needs Python and uv"]
fn a_python_environment_has_pip_follows_its_settings_and_is_rebuilt_when_broken() {
    let hooks = local(&[
        "language: python, entry: python -c 'import house; import pip', \
         additional_dependencies: [house], files: yaml",
    ]);
    let project = with_hooks(&hooks);
    let wheel = "import zipfile\n\
        with zipfile.ZipFile('../house-1-py3-none-any.whl', 'w') as z:\n \
        z.writestr('house.py', '')\n \
        z.writestr('house-1.dist-info/RECORD', '')\n \
        z.writestr('house-1.dist-info/METADATA', 'Metadata-Version: 2.1\\nName: house\\nVersion: 1\\n')\n \
        z.writestr('house-1.dist-info/WHEEL', 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n')";

    finish(project.tool(PYTHON).args(["-c", wheel])).passes();
    project.write(
        "../pip.conf",
        format!(
            "[global]\nno-index = true\nfind-links = {}\n",
            project.outside.display()
        ),
    );

    let settings = project.outside.join("pip.conf");
    let elsewhere = project.outside.join("elsewhere");
    let project = project
        .env("PIP_CONFIG_FILE", settings)
        .env("PIP_TARGET", elsewhere)
        .env("PIP_USER", "1");
    let project = project.env("PIP_FIND_LINKS", "");

    project
        .stage()
        .run("gate")
        .passes()
        .says("installing a Python environment");

    project.run("gate").passes().never_says("installing");

    // As after an upgrade, when Python or the packages lie in the folder of another version.
    let hooks = gates_host::files::list(&project.home.join("hooks")).unwrap();
    let environment = hooks
        .iter()
        .map(|entry| entry.path())
        .find(|path| path.is_dir())
        .unwrap();

    let settings = std::fs::read_to_string(environment.join("pyvenv.cfg")).unwrap();
    if cfg!(windows) {
        std::fs::write(
            environment.join("pyvenv.cfg"),
            settings.replace("home = ", "home = gone"),
        )
        .unwrap();
    } else {
        finish(
            project
                .tool("sh")
                .current_dir(environment)
                .args(["-c", "mv lib/python3.* lib/python3.1"]),
        )
        .passes();
    }

    project
        .run("gate")
        .passes()
        .says("installing a Python environment");
}
