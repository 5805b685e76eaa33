//! The gates of a project that ships a wheel.

mod pyproject;
mod setuptools;

use gates_config::syntax::quote;
use tracing::debug;

pub(super) use self::pyproject::PyProject;
use super::builds;
use super::cmake::{BuildFiles, Toolchain, Version};
use super::literal::string;
use super::new_config::{BuildSystem, NewConfig, NewGate};
use super::package::audit_step;
use super::scan::Scan;
use super::test_gates::TestRunner;
use super::warning::Warning;

/// The first CMake that reads the compiler cache's launchers from variables.
const OLDEST_CMAKE: Version = Version::new(3, 17);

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
    /// The commands that build it into `vars.wheels`.
    commands: Vec<String>,
    /// More lines of the gate `build`.
    build_keys: Vec<String>,
    /// Whether it links libtorch, which its users bring.
    extends_torch: bool,
}

impl Wheel {
    /// Starts a command in an environment that has the wheel, and nothing else of the project.
    fn runner(&self) -> String {
        let mut command =
            "uv run --no-project --isolated --with {{ vars.wheels }}/*.whl".to_owned();
        if self.extends_torch {
            command += " --with {{ vars.torch }}";
        }
        command
    }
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
        commands: vec![format!(
            "uv build --wheel --out-dir {{{{ vars.wheels }}}} {}",
            scan.source_argument()
        )],
        build_keys: Vec::new(),
        extends_torch: false,
    };
    if pyproject.drives_cmake() {
        add_cmake_build(&mut config, &mut wheel, scan);
    } else {
        setuptools::add_extensions(&mut config, &mut wheel, scan, pyproject);
    }

    add_build_gate(&mut config, &wheel);
    add_test_gates(&mut config, &wheel, scan, pyproject);
    add_package_gate(&mut config, &wheel, pyproject);

    config
}

/// Adds what the CMake files of a scikit-build-core project call for.
fn add_cmake_build(config: &mut NewConfig, wheel: &mut Wheel, scan: &Scan) {
    config.build_system = BuildSystem::ScikitBuild;
    let files = BuildFiles::read(scan);

    let toolchain = Toolchain::add_to(config, scan, &files, OLDEST_CMAKE, None);
    if config.has_archs_param {
        wheel.commands[0] += " {{ ['-Ccmake.define.CMAKE_CUDA_ARCHITECTURES=' ~ params.archs] if params.archs else [] }}";
    }
    for option in &toolchain.cuda_options {
        wheel.commands[0] += &format!(" -Ccmake.define.{option}={{{{ params.cuda }}}}");
    }

    wheel.tools.extend(toolchain.tools);
    wheel.needs_driver = toolchain.links_driver;
    if wheel.modules.is_empty()
        && let Some(module) = files.python_module()
    {
        wheel.modules.push(module.to_owned());
    }
}

fn add_build_gate(config: &mut NewConfig, wheel: &Wheel) {
    let mut gate = NewGate::new("build", "Build the wheel");
    gate.add_tools(&wheel.tools);
    gate.add_key(builds::SKIP_IF_UNCHANGED);
    for key in &wheel.build_keys {
        gate.add_key(key);
    }

    gate.add_command("rm -rf {{ vars.wheels }}");
    for command in &wheel.commands {
        gate.add_command(command);
    }
    config.add_check(gate);
}

fn add_test_gates(config: &mut NewConfig, wheel: &Wheel, scan: &Scan, pyproject: &PyProject) {
    let mut command = format!("{} --with pytest", wheel.runner());
    for requirement in pyproject.test_requirements() {
        command += &format!(" --with {}", quote(requirement));
    }

    if wheel.extends_torch {
        // PyTorch's helpers for tests import these, and it does not depend on them.
        command += " --with numpy --with expecttest";
    }

    let folder = test_folder(scan);
    if let Some(folder) = &folder {
        let mut files = scan.ending_in(&[".py"]).into_iter();
        if let Some(file) =
            files.find(|file| is_test_file(file) && !file.starts_with(&format!("{folder}/")))
        {
            config.warn(Warning::TestsLeftOut(format!("files such as {file}")));
        }
    }
    let place = folder.as_deref().map_or(scan.source_argument(), quote);

    // Without these two options, pytest would put the sources before the wheel.
    command += &format!(" pytest {place} --import-mode=append -o pythonpath=");
    command += &format!(" --junitxml {TEST_REPORT}");

    let has_marker = |name: &&str| {
        scan.read(name)
            .is_some_and(|text| text.contains("mark.gpu"))
    };
    let runner = TestRunner {
        command,
        report: TEST_REPORT,
        tools: &["uv"],
        unmarked: "-m 'not gpu'",
        marked: "-m gpu",
        allowing_none: None,
        how_to_mark: "give it `@pytest.mark.gpu`",
        has_tests: folder.is_some(),
        has_marked_tests: scan.ending_in(&[".py"]).iter().any(has_marker),
    };
    runner.add_to(config);
}

fn add_package_gate(config: &mut NewConfig, wheel: &Wheel, pyproject: &PyProject) {
    let mut gate = NewGate::new("package", "Check the wheel that users install");
    gate.add_key(r#"artifacts = ["dist/*.whl"]"#);
    gate.add_tools(&["uv"]);

    let users_bring = wheel.extends_torch.then_some(setuptools::TORCHS_LIBRARIES);
    gate.add_step(audit_step(config, "{{ vars.wheels }}/*.whl", users_bring));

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
    let first = if wheel.extends_torch {
        "import torch; "
    } else {
        ""
    };
    let command = string(&format!(
        "{} python -I -c '{first}{script}'",
        wheel.runner()
    ));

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
        let folder = file[scan.folder.len()..].trim_end_matches("/__init__.py");
        let name = folder
            .strip_prefix("src/")
            .or(folder.strip_prefix("python/"))
            .unwrap_or(folder);

        if !name.contains(['/', '.']) && !UNSHIPPED_PACKAGES.contains(&name) {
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
fn test_folder(scan: &Scan) -> Option<String> {
    let files = scan.ending_in(&[".py"]);

    for folder in ["tests", "test"].map(|name| scan.build_file(name)) {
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
