//! The first config's text, for each kind of project.

use std::fmt;
use std::path::Path;

use gates::host::git;

const HEAD: &str = r#"# `xtask gate` runs these gates in order, and `xtask plan` shows what that would do.
version = 1

[params]
tag = { default = "dev", help = "Version in the package name" }
test = { default = true, help = "Run the tests" }

"#;

const CMAKE_TOOLS: &str = r#"# The host's own is used if it is in range. Otherwise it is installed, without admin rights.
[tools]
cmake = { version = ">=3.20", pypi = "cmake==3.31.6" }
ninja = { version = ">=1.10", pypi = "ninja==1.13.0" }
msvc = "*"
"#;

const CUDA_TOOL: &str = r#"cuda = { version = ">=12", conda = ["cuda-nvcc-impl=12.4.131", "cuda-cudart-dev=12.4.127"] }
"#;

const COMPILER_CACHE: &str = r#"
# sccache or ccache, if one is there.
[cache]
compiler = "auto"

"#;

/// The version file keeps the folder from being empty in a project that installs nothing.
const RESET_STAGE: &str =
    r#""rm -rf {{ vars.stage }}; mkdir -p {{ vars.stage }}; echo {{ params.tag }} > {{ vars.stage }}/VERSION""#;

#[derive(Clone, Copy, Default)]
pub enum BuildSystem {
    CMake,
    CMakeWithCuda,
    Make,
    Cargo,
    Python,
    #[default]
    Unknown,
}

impl fmt::Display for BuildSystem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            BuildSystem::CMake => "CMake",
            BuildSystem::CMakeWithCuda => "CMake with CUDA",
            BuildSystem::Make => "make",
            BuildSystem::Cargo => "Cargo",
            BuildSystem::Python => "Python",
            BuildSystem::Unknown => "no known build system",
        })
    }
}

/// What differs between kinds of project. Each list holds one gate's steps, as TOML.
#[derive(Default)]
pub struct Recipe {
    pub build_system: BuildSystem,
    /// Tables that come before the gates.
    tables: String,
    build_keys: &'static str,
    deps: Vec<&'static str>,
    build: Vec<&'static str>,
    stage: Vec<&'static str>,
    package: Vec<&'static str>,
}

fn uses_cuda(cmake_lists: &str) -> bool {
    let one_line = cmake_lists.to_lowercase().replace(char::is_whitespace, " ");
    for after_project in one_line.split("project").skip(1) {
        let arguments = after_project.split(')').next().unwrap_or_default();
        if arguments.split(['(', ' ']).any(|word| word == "cuda") {
            return true;
        }
    }
    // An indented `enable_language` is inside an `if` on an option, which is usually off.
    let mut unindented = cmake_lists.lines().filter(|line| !line.starts_with([' ', '\t']));
    unindented.any(|line| line.to_lowercase().replace(' ', "") == "enable_language(cuda)")
}

fn cmake(cmake_lists: &str) -> Recipe {
    let cuda = uses_cuda(cmake_lists);
    Recipe {
        build_system: if cuda { BuildSystem::CMakeWithCuda } else { BuildSystem::CMake },
        tables: [CMAKE_TOOLS, if cuda { CUDA_TOOL } else { "" }, COMPILER_CACHE].concat(),
        build_keys: if cuda {
            "tools = [\"cmake\", \"ninja\", \"msvc\", \"cuda\"]\n"
        } else {
            "tools = [\"cmake\", \"ninja\", \"msvc\"]\n"
        },
        build: vec![
            "\"cmake -S . -B build/gates -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX=/{{ vars.name }}\"",
            "\"cmake --build build/gates -j {{ jobs }}\"",
            "{ run = \"ctest --test-dir build/gates --output-on-failure\", when = \"params.test\" }",
        ],
        // Unlike a prefix, DESTDIR also redirects files that are installed to absolute paths.
        stage: vec!["\"DESTDIR={{ root }}/build/stage cmake --install build/gates\""],
        ..Recipe::default()
    }
}

fn has_target(makefile: &str, target: &str) -> bool {
    for line in makefile.lines() {
        let Some((names, rest)) = line.split_once(':') else { continue };
        let is_rule = !rest.starts_with('=') && !names.starts_with(['\t', '.']);
        if is_rule && names.split(' ').any(|name| name == target) {
            return true;
        }
    }
    false
}

fn make(makefile: &str) -> Recipe {
    let mut recipe = Recipe { build_system: BuildSystem::Make, ..Recipe::default() };
    if has_target(makefile, "build-deps") {
        recipe.deps.push("\"make build-deps\"");
    }
    if has_target(makefile, "build") {
        recipe.build.push("\"make build\"");
    } else {
        recipe.build.push("\"make -j {{ jobs }}\"");
    }
    if has_target(makefile, "test") {
        recipe.build.push("{ run = \"make test\", when = \"params.test\" }");
    }
    if has_target(makefile, "pre-package") {
        recipe.stage.push("\"make pre-package\"");
    }
    if has_target(makefile, "package") {
        recipe.package.push("\"make package\"");
    }
    recipe
}

fn cargo() -> Recipe {
    Recipe {
        build_system: BuildSystem::Cargo,
        deps: vec!["\"cargo fetch\""],
        build: vec!["\"cargo build --release\"", "{ run = \"cargo test\", when = \"params.test\" }"],
        ..Recipe::default()
    }
}

fn python() -> Recipe {
    Recipe {
        build_system: BuildSystem::Python,
        tables: "[tools]\nuv = { pypi = \"uv\" }\n\n".to_owned(),
        build: vec!["\"uv build --wheel --out-dir build/wheels\""],
        package: vec!["{ copy = { from = \"build/wheels/*.whl\", into = \"dist\" } }"],
        ..Recipe::default()
    }
}

fn read_lossy(path: &Path) -> Option<String> {
    let bytes = std::fs::read(path).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

pub fn detect(root: &Path) -> Recipe {
    let makefile = read_lossy(&root.join("Makefile"));
    // A Makefile with targets named like the gates drives the whole build, so it comes first.
    if let Some(makefile) = &makefile
        && (has_target(makefile, "package") || has_target(makefile, "build-deps"))
    {
        return make(makefile);
    }
    if let Some(cmake_lists) = read_lossy(&root.join("CMakeLists.txt")) {
        return cmake(&cmake_lists);
    }
    if root.join("Cargo.toml").exists() {
        return cargo();
    }
    if root.join("pyproject.toml").exists() || root.join("setup.py").exists() {
        return python();
    }
    match &makefile {
        Some(makefile) => make(makefile),
        None => Recipe::default(),
    }
}

fn gate(name: &str, comment: &str, keys: &str, steps: &[&str]) -> String {
    let mut text = format!("\n# {comment}\n[[gate]]\nname = \"{name}\"\n");
    if steps.is_empty() {
        return text;
    }
    text += keys;
    text += "steps = [\n";
    for step in steps {
        text += &format!("  {step},\n");
    }
    text + "]\n"
}

fn has_pre_commit_config(root: &Path) -> bool {
    let has_config = |folder: &Path| folder.join(hooks::pre_commit::CONFIG_FILE).exists();
    has_config(root) || git::top_of(root).is_some_and(has_config)
}

pub fn config_text(root: &Path, recipe: &Recipe) -> String {
    let folder_name = root.file_name().unwrap_or_default().to_string_lossy();
    let name = folder_name.replace(|c: char| !c.is_alphanumeric(), "-");
    let archive_path = format!("dist/{name}-{{{{ params.tag }}}}-{{{{ os }}}}.tar.gz");
    let archive = format!("{{ archive = {{ from = \"{{{{ vars.stage }}}}\", to = \"{archive_path}\" }} }}");

    let mut head = HEAD.to_owned();
    let mut stage = recipe.stage.clone();
    let mut stage_keys = "";
    let mut package = recipe.package.clone();
    let mut package_keys = "";
    // CMake installs into a staging folder, and the package is an archive of that.
    if matches!(recipe.build_system, BuildSystem::CMake | BuildSystem::CMakeWithCuda) {
        head += &format!("[vars]\nname = \"{name}\"\nstage = \"build/stage/{{{{ vars.name }}}}\"\n\n");
        stage.insert(0, RESET_STAGE);
        stage_keys = "tools = [\"cmake\"]\n";
        package.push(&archive);
        package_keys = "artifacts = [\"dist/*\"]\n";
    }
    head += &recipe.tables;
    let checks: &[&str] = if has_pre_commit_config(root) { &["{ pre-commit = true }"] } else { &[] };

    let mut text = head.trim_end().to_owned() + "\n";
    text += &gate(
        "pre-commit",
        "Quick checks. { pre-commit = true } runs the hooks of .pre-commit-config.yaml.",
        "",
        checks,
    );
    text += &gate(
        "build-deps",
        "Third-party code. With `sources` and `outputs`, a gate runs only when it must.",
        "",
        &recipe.deps,
    );
    text += &gate("build", "The project itself.", recipe.build_keys, &recipe.build);
    text += &gate(
        "pre-package",
        "Gather what is shipped. `bundle` adds the shared libraries that it needs.",
        stage_keys,
        &stage,
    );
    text += &gate("package", "What users download.", package_keys, &package);
    text
}
