//! The first config's text, for each kind of project.

use std::path::Path;

/// What differs between kinds of project. Each list is TOML.
#[derive(Default)]
pub struct Recipe {
    pub kind: &'static str,
    /// Tables that come before the gates.
    tables: String,
    build_keys: &'static str,
    deps: Vec<&'static str>,
    build: Vec<&'static str>,
    stage: Vec<&'static str>,
    /// By default, an archive of what was staged.
    package: Vec<&'static str>,
}

fn cmake(text: &str) -> Recipe {
    let squeezed = text.to_lowercase().replace(char::is_whitespace, " ");
    let names_cuda = |call: &str| {
        squeezed.split(call).skip(1).any(|rest| {
            rest.split(')').next().is_some_and(|inside| inside.split(['(', ' ']).any(|word| word == "cuda"))
        })
    };
    // An `enable_language` that is indented stands under an option, which is usually off.
    let cuda = names_cuda("project")
        || text.lines().any(|line| {
            line.to_lowercase().replace(' ', "") == "enable_language(cuda)" && !line.starts_with([' ', '\t'])
        });
    let toolkit =
        "cuda = { version = \">=12\", conda = [\"cuda-nvcc-impl=12.4.131\", \"cuda-cudart-dev=12.4.127\"] }\n";
    Recipe {
        kind: if cuda { "CMake with CUDA" } else { "CMake" },
        tables: format!(
            "# The host's own is used if it is in range. Otherwise it is installed, without admin rights.\n[tools]\n\
             cmake = {{ version = \">=3.20\", pypi = \"cmake==3.31.6\" }}\nninja = {{ version = \">=1.10\", pypi = \"ninja==1.13.0\" }}\nmsvc = \"*\"\n{}\n\
             # sccache or ccache, if one is there.\n[cache]\ncompiler = \"auto\"\n\n",
            if cuda { toolkit } else { "" }
        ),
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
        // Only DESTDIR also holds a project that installs to absolute paths.
        stage: vec!["\"DESTDIR={{ root }}/build/stage cmake --install build/gates\""],
        ..Recipe::default()
    }
}

fn make(text: &str) -> Recipe {
    let target = |name: &str, step: &'static str| {
        text.lines()
            .filter_map(|line| line.split_once(':'))
            .any(|(names, rest)| {
                !rest.starts_with('=') && !names.starts_with(['\t', '.']) && names.split(' ').any(|own| own == name)
            })
            .then_some(step)
    };
    Recipe {
        kind: "make",
        deps: Vec::from_iter(target("build-deps", "\"make build-deps\"")),
        build: [
            target("build", "\"make build\"").or(Some("\"make -j {{ jobs }}\"")),
            target("test", "{ run = \"make test\", when = \"params.test\" }"),
        ]
        .into_iter()
        .flatten()
        .collect(),
        stage: Vec::from_iter(target("pre-package", "\"make pre-package\"")),
        package: Vec::from_iter(target("package", "\"make package\"")),
        ..Recipe::default()
    }
}

pub fn recipe(root: &Path) -> Recipe {
    let read =
        |name: &str| std::fs::read(root.join(name)).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let makefile = read("Makefile").as_deref().map(make);
    match (makefile, read("CMakeLists.txt")) {
        // A Makefile with the gates' own names is the pipeline that this replaces.
        (Some(recipe), _) if !recipe.package.is_empty() || !recipe.deps.is_empty() => recipe,
        (_, Some(text)) => cmake(&text),
        _ if root.join("Cargo.toml").exists() => Recipe {
            kind: "Cargo",
            deps: vec!["\"cargo fetch\""],
            build: vec!["\"cargo build --release\"", "{ run = \"cargo test\", when = \"params.test\" }"],
            ..Recipe::default()
        },
        _ if root.join("pyproject.toml").exists() || root.join("setup.py").exists() => Recipe {
            kind: "Python",
            tables: "[tools]\nuv = { pypi = \"uv\" }\n\n".to_owned(),
            build: vec!["\"uv build --wheel --out-dir build/wheels\""],
            package: vec!["{ copy = { from = \"build/wheels/*.whl\", into = \"dist\" } }"],
            ..Recipe::default()
        },
        (makefile, None) => makefile.unwrap_or(Recipe { kind: "no known build system", ..Recipe::default() }),
    }
}

pub fn text(root: &Path, recipe: &Recipe) -> String {
    let gate = |name: &str, comment: &str, keys: &str, steps: &[&str]| match steps {
        [] => format!("\n# {comment}\n[[gate]]\nname = \"{name}\"\n"),
        _ => format!(
            "\n# {comment}\n[[gate]]\nname = \"{name}\"\n{keys}steps = [\n{}]\n",
            steps.iter().map(|step| format!("  {step},\n")).collect::<String>()
        ),
    };
    let name: String = root
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .chars()
        .map(|c| if c.is_alphanumeric() { c } else { '-' })
        .collect();
    let has_hooks = [Some(root), gates::host::git::top_of(root)]
        .into_iter()
        .flatten()
        .any(|folder| folder.join(".pre-commit-config.yaml").exists());
    let (mut stage, mut package) = (recipe.stage.clone(), recipe.package.clone());
    let archive = format!(
        "{{ archive = {{ from = \"{{{{ vars.stage }}}}\", to = \"dist/{name}-{{{{ params.tag }}}}-{{{{ os }}}}.tar.gz\" }} }}"
    );
    let installs = recipe.kind.starts_with("CMake");
    if installs {
        // The version file keeps the folder from being empty in a project that installs nothing.
        stage.splice(0..0, ["\"rm -rf {{ vars.stage }}; mkdir -p {{ vars.stage }}; echo {{ params.tag }} > {{ vars.stage }}/VERSION\""]);
        package.push(&archive);
    }
    let vars = if installs {
        format!("[vars]\nname = \"{name}\"\nstage = \"build/stage/{{{{ vars.name }}}}\"\n\n")
    } else {
        String::new()
    };
    let head = "# `xtask gate` runs these gates in order, and `xtask plan` shows what that would do.\nversion = 1\n\n[params]\ntag = { default = \"dev\", help = \"Version in the package name\" }\ntest = { default = true, help = \"Run the tests\" }\n\n";
    [
        format!("{head}{vars}{}", recipe.tables).trim_end().to_owned() + "\n",
        gate(
            "pre-commit",
            "Quick checks. { pre-commit = true } runs the hooks of .pre-commit-config.yaml.",
            "",
            if has_hooks { &["{ pre-commit = true }"] } else { &[] },
        ),
        gate(
            "build-deps",
            "Third-party code. With `sources` and `outputs`, a gate runs only when it must.",
            "",
            &recipe.deps,
        ),
        gate("build", "The project itself.", recipe.build_keys, &recipe.build),
        gate(
            "pre-package",
            "Gather what is shipped. `bundle` adds the shared libraries that it needs.",
            if installs { "tools = [\"cmake\"]\n" } else { "" },
            &stage,
        ),
        gate("package", "What users download.", if installs { "artifacts = [\"dist/*\"]\n" } else { "" }, &package),
    ]
    .concat()
}
