//! The gates of a project that ships a wheel.

use gates_config::syntax::quote;
use toml::{Table, Value};

use super::cmake::{self, Archs, BuildFiles, Toolchain};
use super::new_config::{NewConfig, NewGate, string};
use super::package::audit_step;
use super::scan::Scan;

/// The first that reads the compiler cache's launchers from variables.
const OLDEST_CMAKE: cmake::Version = (3, 17);
/// The start of a command in an environment that has the wheel, and nothing else of the project.
const WITH_WHEEL: &str = "uv run --no-project --isolated --with {{ vars.wheels }}/*.whl";

pub struct PyProject {
    /// Empty for a project with just a setup.py.
    table: Table,
    has_setup_py: bool,
}

impl PyProject {
    pub fn find(scan: &Scan) -> Option<PyProject> {
        let text = scan.read("pyproject.toml");
        let has_setup_py = scan.has("setup.py");
        if text.is_none() && !has_setup_py {
            return None;
        }

        // The build reports a file that is no TOML.
        Some(PyProject {
            table: text.unwrap_or_default().parse().unwrap_or_default(),
            has_setup_py,
        })
    }

    fn get(&self, path: &str) -> Option<&Value> {
        let mut keys = path.split('.');
        let top = self.table.get(keys.next()?)?;
        keys.try_fold(top, |value, key| value.get(key))
    }

    fn texts(&self, path: &str) -> Vec<&str> {
        self.get(path)
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .collect()
    }

    pub fn is_package(&self) -> bool {
        self.has_setup_py || self.get("project").is_some() || self.get("build-system").is_some()
    }

    pub fn drives_cmake(&self) -> bool {
        self.texts("build-system.requires")
            .iter()
            .any(|name| name.replace('_', "-").starts_with("scikit-build-core"))
    }

    fn archs(&self) -> Option<Archs> {
        if let Some(archs) = self.get("tool.scikit-build.cmake.define.CMAKE_CUDA_ARCHITECTURES") {
            return Some(archs.as_str().map_or(Archs::Fixed, Archs::default_of));
        }

        let arguments = self.texts("tool.scikit-build.cmake.args");
        arguments
            .iter()
            .any(|argument| argument.contains("CUDA_ARCHITECTURES"))
            .then_some(Archs::Fixed)
    }

    fn test_requirements(&self) -> Vec<&str> {
        let mut requirements = Vec::new();
        for table in ["dependency-groups", "project.optional-dependencies"] {
            for group in ["test", "tests"] {
                requirements.extend(self.texts(&format!("{table}.{group}")));
            }
        }

        requirements.retain(|requirement| *requirement != "pytest" && !requirement.contains('{'));
        requirements
    }
}

pub fn config(scan: &Scan, pyproject: &PyProject) -> NewConfig {
    let mut config = NewConfig::new(
        if pyproject.drives_cmake() {
            "scikit-build-core"
        } else {
            "Python"
        },
        scan,
    );
    config.vars.push(r#"wheels = "build/wheels""#.to_owned());
    config.folders.extend(["build/wheels", "dist"]);
    config.tools.push(r#"uv = { pypi = "uv" }"#.to_owned());
    let mut tools = vec!["uv"];
    let mut needs_gpu = false;
    let mut needs_driver = false;
    let mut modules = packages_in(scan);
    if pyproject.drives_cmake() {
        let files = BuildFiles::read(scan);
        tools.extend(Toolchain::add_to(&mut config, scan, &files, OLDEST_CMAKE, None).tools);
        needs_gpu = files.uses_toolkit();
        needs_driver = files
            .words()
            .any(|word| ["CUDA::cuda_driver", "CUDA::nvml", "cuda"].contains(&word));
        if modules.is_empty() {
            modules.extend(files.python_module().map(str::to_owned));
        }

        cmake::add_archs(&mut config, &files, pyproject.archs());
    }

    let mut build = NewGate::new("build", "Build the wheel");
    build.needs_tools(&tools);
    build.run("rm -rf {{ vars.wheels }}");
    let archs = if config.has_param("archs") {
        " -C cmake.define.CMAKE_CUDA_ARCHITECTURES={{ params.archs }}"
    } else {
        ""
    };

    build.run(&format!(
        "uv build --wheel --out-dir {{{{ vars.wheels }}}}{archs}"
    ));
    config.add_check(build);

    match test_gate(scan, pyproject) {
        Some(test) => config.add_tests(test, needs_gpu),
        None => config.warn("no test is run, since there is no test_*.py in tests/ or test/"),
    }

    let mut package = NewGate::new("package", "Check the wheel that users install");
    package.key(r#"artifacts = ["dist/*.whl"]"#);
    package.needs_tools(&["uv"]);
    package.step(audit_step(&config, scan, "{{ vars.wheels }}/*.whl"));

    // A wheel that lacks its code builds all the same.
    match module_to_import(pyproject, modules) {
        Some(module) if needs_driver => package.step(format!(
            r#"{{ run = {}, when = "gpu.found" }}"#,
            string(&import(&module))
        )),
        Some(module) => package.run(&import(&module)),
        None => config.warn("the wheel is not imported, since the name of its package is unknown"),
    }

    package.step(r#"{ copy = { from = "{{ vars.wheels }}/*.whl", into = "dist" } }"#);
    config.add(package);
    config
}

/// A folder that lacks its `__init__.py` is imported all the same, but has no `__file__`.
fn import(module: &str) -> String {
    format!("{WITH_WHEEL} python -I -c 'import {module}; assert {module}.__file__'")
}

/// The top-level packages among the sources.
fn packages_in(scan: &Scan) -> Vec<String> {
    let mut packages = Vec::new();
    for file in scan.ending_in(&["/__init__.py"]) {
        let folder = file.trim_end_matches("/__init__.py");
        let name = folder
            .strip_prefix("src/")
            .or(folder.strip_prefix("python/"))
            .unwrap_or(folder);
        if !name.contains('/')
            && ![
                "benchmarks",
                "docs",
                "examples",
                "scripts",
                "test",
                "tests",
                "tools",
            ]
            .contains(&name)
        {
            packages.push(name.to_owned());
        }
    }
    packages
}

/// The one that is named as the project is, or else the first of `found`, or else the project's name.
fn module_to_import(pyproject: &PyProject, found: Vec<String>) -> Option<String> {
    let name = pyproject
        .get("project.name")
        .and_then(Value::as_str)
        .map(|name| name.to_lowercase().replace(['-', '.'], "_"));
    let module = match name {
        Some(name) if found.is_empty() || found.contains(&name) => name,
        _ => found.into_iter().next()?,
    };

    Some(module).filter(|module| module.chars().all(|c| c.is_alphanumeric() || c == '_'))
}

fn test_gate(scan: &Scan, pyproject: &PyProject) -> Option<NewGate> {
    let files = scan.ending_in(&[".py"]);
    let has_tests = |folder: &&str| {
        let mut inside = files
            .iter()
            .filter_map(|name| name.strip_prefix(&format!("{folder}/")));
        inside.any(|name| {
            name.starts_with("test_") || name.contains("/test_") || name.ends_with("_test.py")
        })
    };

    let folder = ["tests", "test"].into_iter().find(has_tests)?;
    let mut command = format!("{WITH_WHEEL} --with pytest");
    for requirement in pyproject.test_requirements() {
        command += &format!(" --with {}", quote(requirement));
    }

    // Without these two, pytest would put the sources before the wheel.
    command += &format!(
        " pytest {folder} --import-mode=append -o pythonpath= --junitxml {{{{ vars.wheels }}}}/tests.xml {{{{ args }}}}"
    );
    let mut test = NewGate::new("test", "Test the wheel");
    test.needs_tools(&["uv"]);
    test.run_tests(&command, "{{ vars.wheels }}/tests.xml");
    Some(test)
}
