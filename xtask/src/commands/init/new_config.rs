//! A config in the making, and its text.
//!
//! Entries are kept as lines of TOML, so that each can have its own comment and layout.

use std::fmt;

use tracing::debug;

use super::ci;
use super::literal::{list, long_command, string};
use super::scan::Scan;
use super::warning::Warning;

const FIRST_LINE: &str = "# `xtask gate` runs these gates in order, and `xtask list` shows them.\n";

const TOOLS_HEADING: &str = "\
# The host's own is used if it is in range. Otherwise `pypi` or `conda` installs it.
[tools]";

const COMPILER_CACHE: &str =
    r#"compiler = "auto" # The host's sccache or ccache, or else sccache from PyPI"#;

const PRE_PUSH_COMMENT: &str = "# With the gates before it, after `xtask hook install`";

/// What the gates were written for.
#[derive(Clone, Copy)]
pub(super) enum BuildSystem {
    Autotools,
    Cargo,
    Cmake,
    CmakePresets,
    Make,
    Meson,
    Python,
    ScikitBuild,
    Unknown,
}

impl fmt::Display for BuildSystem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            BuildSystem::Autotools => "autotools",
            BuildSystem::Cargo => "Cargo",
            BuildSystem::Cmake => "CMake",
            BuildSystem::CmakePresets => "CMake presets",
            BuildSystem::Make => "make",
            BuildSystem::Meson => "Meson",
            BuildSystem::Python => "Python",
            BuildSystem::ScikitBuild => "scikit-build-core",
            BuildSystem::Unknown => "no known build system",
        })
    }
}

/// A file that the gates need beside the config.
pub(super) struct SupportFile {
    /// From the root.
    pub(super) name: &'static str,
    pub(super) content: &'static str,
}

/// What a build system's module fills in. Entries are written in the order in which they are added.
pub(crate) struct NewConfig {
    pub(super) build_system: BuildSystem,
    pub(super) uses_cuda: bool,
    pub(super) uses_compiler_cache: bool,
    /// Whether `params` has `archs`, which the build and the audit must then follow.
    pub(super) has_archs_param: bool,
    /// Whether `params` has `cuda`.
    pub(super) has_cuda_param: bool,
    /// Whether the param `build` can pick the sanitizers.
    pub(super) has_sanitize_build: bool,
    pub(super) params: Vec<String>,
    pub(super) vars: Vec<String>,
    pub(super) env: Vec<String>,
    pub(super) tools: Vec<String>,
    /// The entries of `cache.dirs`.
    pub(super) cache_dirs: Vec<&'static str>,
    /// The folders that the gates fill, which git should ignore.
    pub(super) folders: Vec<&'static str>,
    pub(super) files: Vec<SupportFile>,
    pub(super) warnings: Vec<Warning>,
    gates: Vec<NewGate>,
    /// The last gate that checks something. A push runs it, and so all the gates before it.
    pre_push_gate: Option<&'static str>,
}

impl NewConfig {
    /// A config whose only gate so far runs the project's pre-commit hooks, if it has any.
    pub(super) fn new(build_system: BuildSystem, scan: &Scan) -> NewConfig {
        let mut config = NewConfig {
            build_system,
            uses_cuda: false,
            uses_compiler_cache: false,
            has_archs_param: false,
            has_cuda_param: false,
            has_sanitize_build: false,
            params: Vec::new(),
            vars: Vec::new(),
            env: Vec::new(),
            tools: Vec::new(),
            cache_dirs: Vec::new(),
            folders: Vec::new(),
            files: Vec::new(),
            warnings: Vec::new(),
            gates: Vec::new(),
            pre_push_gate: None,
        };

        if scan.has_pre_commit_config {
            debug!("adding the gate pre-commit, since the project has a config for pre-commit");
            let mut gate = NewGate::new("pre-commit", "Run the hooks of .pre-commit-config.yaml");
            gate.add_step("{ pre-commit = true }");
            config.add_check(gate);
        }
        config
    }

    pub(super) fn add_gate(&mut self, gate: NewGate) {
        self.gates.push(gate);
    }

    /// Adds a gate that a push must pass.
    pub(super) fn add_check(&mut self, gate: NewGate) {
        self.pre_push_gate = Some(gate.name);
        self.add_gate(gate);
    }

    pub(super) fn has_gate(&self, name: &str) -> bool {
        self.gates.iter().any(|gate| gate.name == name)
    }

    pub(super) fn ships_cuda(&self) -> bool {
        let mut warnings = self.warnings.iter();
        self.uses_cuda && !warnings.any(|warning| matches!(warning, Warning::CudaIsNotShipped(_)))
    }

    pub(super) fn warn(&mut self, warning: Warning) {
        self.warnings.push(warning);
    }

    /// The build system and the gates, such as `CMake with CUDA: build, test`.
    pub(super) fn summary(&self) -> String {
        let cuda = if self.uses_cuda { " with CUDA" } else { "" };
        let gates: Vec<&str> = self.gates.iter().map(|gate| gate.name).collect();

        format!("{}{cuda}: {}", self.build_system, gates.join(", "))
    }

    /// The content of gates.toml.
    pub(super) fn text(&self, scan: &Scan) -> String {
        let mut text = FIRST_LINE.to_owned();
        for warning in &self.warnings {
            // A warning may quote the project or make, and a line break would end the comment.
            let note = warning.to_string().replace(char::is_control, " ");
            text += &format!("# Note: {note}.\n");
        }
        text += "version = 1\n";

        text += &table("[params]", &self.params);
        text += &table("[vars]", &self.vars);
        text += &table("[env]", &self.env);
        text += &table(TOOLS_HEADING, &self.tools);

        if self.uses_compiler_cache {
            let mut lines = vec![COMPILER_CACHE.to_owned()];
            lines.extend(self.cache_dirs.iter().map(|entry| format!("dirs.{entry}")));
            text += &table("[cache]", &lines);
        }
        if let Some(gate) = self.pre_push_gate {
            let entry = format!("pre-push = {} {PRE_PUSH_COMMENT}", list([gate]));
            text += &table("[hooks]", &[entry]);
        }
        text += &table(&ci::heading(scan), &ci::entries(scan, self.uses_cuda));

        // Gates list their tools only so that the gate `pre-commit` need not install them.
        let names_tools = self.has_gate("pre-commit");
        for gate in &self.gates {
            text += &gate.text(names_tools);
        }
        text
    }
}

/// One `[[gate]]` of a [`NewConfig`].
pub(super) struct NewGate {
    name: &'static str,
    tools: Vec<&'static str>,
    /// The other lines before `steps`.
    keys: Vec<String>,
    /// Each is a TOML value.
    steps: Vec<String>,
    /// In place of `steps`, the lines of a step that has too many keys for one line.
    only_step: Vec<String>,
}

impl NewGate {
    pub(super) fn new(name: &'static str, help: &str) -> NewGate {
        NewGate {
            name,
            tools: Vec::new(),
            keys: vec![format!("help = {}", string(help))],
            steps: Vec::new(),
            only_step: Vec::new(),
        }
    }

    pub(super) fn add_key(&mut self, line: impl Into<String>) {
        self.keys.push(line.into());
    }

    pub(super) fn add_tools(&mut self, tools: &[&'static str]) {
        self.tools.extend(tools);
    }

    /// Adds a step that is written as a TOML value already.
    pub(super) fn add_step(&mut self, value: impl Into<String>) {
        self.steps.push(value.into());
    }

    pub(super) fn add_command(&mut self, command: &str) {
        self.add_step(string(command));
    }

    pub(super) fn add_long_command(&mut self, parts: &[String]) {
        self.add_step(long_command(parts));
    }

    pub(super) fn set_only_step(&mut self, lines: Vec<String>) {
        self.only_step = lines;
    }

    fn text(&self, names_tools: bool) -> String {
        let mut keys = self.keys.clone();
        if names_tools && !self.tools.is_empty() {
            keys.push(format!("tools = {}", list(&self.tools)));
        }

        let heading = format!("[[gate]]\nname = {}", string(self.name));
        let steps = match self.steps.as_slice() {
            [] => format!("[[gate.steps]]\n{}\n", self.only_step.join("\n")),
            [only] if !only.contains('\n') => format!("steps = [{only}]\n"),
            steps => format!("steps = [\n  {},\n]\n", steps.join(",\n  ")),
        };

        table(&heading, &keys) + &steps
    }
}

/// A table after a blank line. A table without lines is left out.
fn table(heading: &str, lines: &[String]) -> String {
    if lines.is_empty() {
        return String::new();
    }

    format!("\n{heading}\n{}\n", lines.join("\n"))
}
