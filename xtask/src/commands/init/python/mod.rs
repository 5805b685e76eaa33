//! The gates of a project that ships a wheel.

mod pyproject;

use gates_config::syntax::quote;
use tracing::debug;

pub(super) use self::pyproject::PyProject;
use super::cmake::{self, BuildFiles, Toolchain, Version};
use super::literal::string;
use super::new_config::{BuildSystem, NewConfig, NewGate};
use super::package::audit_step;
use super::scan::Scan;
use super::warning::Warning;

/// The first CMake that reads the compiler cache's launchers from variables.
const OLDEST_CMAKE: Version = Version::new(3, 17);

/// Starts a command in an environment that has the wheel, and nothing else of the project.
const WITH_WHEEL: &str = "uv run --no-project --isolated --with {{ vars.wheels }}/*.whl";

const TEST_REPORT: &str = "{{ vars.wheels }}/tests.xml";

/// Top-level packages that a wheel seldom holds.
const UNSHIPPED_PACKAGES: [&str; 7] = [
    "benchmarks",
    "docs",
    "examples",
    "scripts",
    "test",
    "tests",
    "tools",
];

/// What is known of the wheel that a project builds.
struct Wheel {
    /// The tools that build it.
    tools: Vec<&'static str>,
    /// The top-level modules that it probably holds.
    modules: Vec<String>,
    /// Whether it links a library of NVIDIA's driver, and so can be imported only beside a GPU.
    needs_driver: bool,
}

pub(super) fn config(scan: &Scan, pyproject: &PyProject) -> NewConfig {
    let mut config = NewConfig::new(BuildSystem::Python, scan);
    config.vars.push(r#"wheels = "build/wheels""#.to_owned());
    config.folders.extend(["build/wheels", "dist"]);
    config.tools.push(r#"uv = { pypi = "uv" }"#.to_owned());

    let mut wheel = Wheel {
        tools: vec!["uv"],
        modules: top_level_packages(scan),
        needs_driver: false,
    };
    if pyproject.drives_cmake() {
        add_cmake_build(&mut config, &mut wheel, scan, pyproject);
    }

    add_build_gate(&mut config, &wheel);
    add_test_gate(&mut config, scan, pyproject);
    add_package_gate(&mut config, &wheel, scan, pyproject);

    config
}

/// Adds what the CMake files of a scikit-build-core project call for.
fn add_cmake_build(config: &mut NewConfig, wheel: &mut Wheel, scan: &Scan, pyproject: &PyProject) {
    config.build_system = BuildSystem::ScikitBuild;
    let files = BuildFiles::read(scan);

    let toolchain = Toolchain::add_to(config, scan, &files, OLDEST_CMAKE, None);
    cmake::add_archs(config, &files, pyproject.archs());

    wheel.tools.extend(toolchain.tools);
    wheel.needs_driver = files.links_driver();
    if wheel.modules.is_empty()
        && let Some(module) = files.python_module()
    {
        wheel.modules.push(module.to_owned());
    }
}

fn add_build_gate(config: &mut NewConfig, wheel: &Wheel) {
    let mut command = "uv build --wheel --out-dir {{ vars.wheels }}".to_owned();
    if config.has_archs_param {
        command += " -C cmake.define.CMAKE_CUDA_ARCHITECTURES={{ params.archs }}";
    }

    let mut gate = NewGate::new("build", "Build the wheel");
    gate.add_tools(&wheel.tools);
    gate.add_command("rm -rf {{ vars.wheels }}");
    gate.add_command(&command);
    config.add_check(gate);
}

fn add_test_gate(config: &mut NewConfig, scan: &Scan, pyproject: &PyProject) {
    let Some(folder) = test_folder(scan) else {
        config.warn(Warning::NoPythonTests);
        return;
    };

    let mut command = format!("{WITH_WHEEL} --with pytest");
    for requirement in pyproject.test_requirements() {
        command += &format!(" --with {}", quote(requirement));
    }

    // Without these two options, pytest would put the sources before the wheel.
    command += &format!(" pytest {folder} --import-mode=append -o pythonpath=");
    command += &format!(" --junitxml {TEST_REPORT} {{{{ args }}}}");

    let mut gate = NewGate::new("test", "Test the wheel");
    gate.add_tools(&["uv"]);
    gate.add_test_command(&command, TEST_REPORT);
    config.add_tests(gate);
}

fn add_package_gate(config: &mut NewConfig, wheel: &Wheel, scan: &Scan, pyproject: &PyProject) {
    let mut gate = NewGate::new("package", "Check the wheel that users install");
    gate.add_key(r#"artifacts = ["dist/*.whl"]"#);
    gate.add_tools(&["uv"]);
    gate.add_step(audit_step(config, scan, "{{ vars.wheels }}/*.whl"));

    // A wheel that lacks its code builds all the same, so it is imported once.
    match module_to_import(pyproject, &wheel.modules) {
        Some(module) => gate.add_step(import_step(&module, wheel)),
        None => config.warn(Warning::UnknownPythonPackage),
    }

    gate.add_step(r#"{ copy = { from = "{{ vars.wheels }}/*.whl", into = "dist" } }"#);
    config.add_gate(gate);
}

fn import_step(module: &str, wheel: &Wheel) -> String {
    // A folder that lacks its `__init__.py` is imported all the same, but has no `__file__`.
    let script = format!("import {module}; assert {module}.__file__");
    let command = string(&format!("{WITH_WHEEL} python -I -c '{script}'"));

    if wheel.needs_driver {
        debug!("importing {module} only beside a GPU, since it links a library of the driver");
        return format!(r#"{{ run = {command}, when = "gpu.found" }}"#);
    }
    command
}

/// The packages at the root, in `src` or in `python`.
fn top_level_packages(scan: &Scan) -> Vec<String> {
    let mut packages = Vec::new();

    for file in scan.ending_in(&["/__init__.py"]) {
        let folder = file.trim_end_matches("/__init__.py");
        let name = folder
            .strip_prefix("src/")
            .or(folder.strip_prefix("python/"))
            .unwrap_or(folder);

        if !name.contains('/') && !UNSHIPPED_PACKAGES.contains(&name) {
            packages.push(name.to_owned());
        }
    }
    packages
}

/// The module that is named as the project is, or else the first that was found, or else the
/// project's name. `None` if that gives no name that Python can import.
fn module_to_import(pyproject: &PyProject, found: &[String]) -> Option<String> {
    let module = match pyproject.module_name() {
        Some(name) if found.is_empty() || found.contains(&name) => name,
        _ => found.first()?.clone(),
    };

    if !module.chars().all(|c| c.is_alphanumeric() || c == '_') {
        debug!("not importing {module}, which is no identifier");
        return None;
    }

    debug!(
        "importing {module}; the sources show [{}]",
        found.join(", ")
    );
    Some(module)
}

/// The first of the usual folders in which pytest would find a test.
fn test_folder(scan: &Scan) -> Option<&'static str> {
    let files = scan.ending_in(&[".py"]);

    for folder in ["tests", "test"] {
        let prefix = format!("{folder}/");
        let mut inside = files.iter().filter_map(|file| file.strip_prefix(&prefix));

        if inside.any(is_test_file) {
            debug!("running pytest in {folder}, since it holds tests");
            return Some(folder);
        }
    }
    None
}

fn is_test_file(path: &str) -> bool {
    path.starts_with("test_") || path.contains("/test_") || path.ends_with("_test.py")
}
