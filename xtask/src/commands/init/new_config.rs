//! A config in the making, and its text. Entries are lines of TOML, so that they keep their comments and layout.

use gates_host::Os;

use super::scan::Scan;

/// Text as a TOML string, which a JSON string is too.
pub fn string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

pub fn list<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    format!(
        "[{}]",
        Vec::from_iter(items.into_iter().map(|item| string(item.as_ref()))).join(", ")
    )
}

/// Whether a name from the project means just itself in a template, a command and a glob.
pub fn is_plain(name: &str) -> bool {
    !name.is_empty()
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || " _-+=@,./".contains(c))
}

#[derive(Default)]
pub struct NewConfig {
    pub build_system: String,
    pub params: Vec<String>,
    pub vars: Vec<String>,
    pub env: Vec<String>,
    pub tools: Vec<String>,
    pub uses_compiler_cache: bool,
    /// What the gates make, which git should ignore.
    pub folders: Vec<&'static str>,
    /// Other files to write, with their content.
    pub files: Vec<(&'static str, &'static str)>,
    /// What the gates leave unchecked or undone.
    pub warnings: Vec<String>,
    gates: Vec<NewGate>,
    /// The last gate that checks something. A push runs it, and so all before it.
    pre_push_gate: Option<&'static str>,
}

pub struct NewGate {
    name: &'static str,
    keys: Vec<String>,
    steps: Vec<String>,
}

impl NewGate {
    pub fn new(name: &'static str, help: &str) -> NewGate {
        NewGate {
            name,
            keys: vec![format!("help = {}", string(help))],
            steps: Vec::new(),
        }
    }

    pub fn key(&mut self, line: impl Into<String>) {
        self.keys.push(line.into());
    }

    pub fn needs_tools(&mut self, tools: &[&str]) {
        if !tools.is_empty() {
            self.key(format!("tools = {}", list(tools)));
        }
    }

    pub fn step(&mut self, table: impl Into<String>) {
        self.steps.push(table.into());
    }

    pub fn run(&mut self, command: &str) {
        self.step(string(command));
    }

    /// A command that writes the JUnit file `report`.
    pub fn run_tests(&mut self, command: &str, report: &str) {
        self.step(format!(
            "{{ run = {}, tests = {} }}",
            string(command),
            string(report)
        ));
    }

    /// One command, with each of these on a line of its own.
    pub fn run_lines(&mut self, lines: &[String]) {
        self.step(format!("'''\n  {}\n  '''", lines.join(" \\\n    ")));
    }
}

impl NewConfig {
    pub fn new(build_system: &str, scan: &Scan) -> NewConfig {
        let mut config = NewConfig {
            build_system: build_system.to_owned(),
            ..NewConfig::default()
        };
        if scan.has_pre_commit_config {
            let mut gate = NewGate::new("pre-commit", "Run the hooks of .pre-commit-config.yaml");
            gate.step("{ pre-commit = true }");
            config.add_check(gate);
        }
        config
    }

    pub fn add(&mut self, gate: NewGate) {
        self.gates.push(gate);
    }

    /// As `add`, for a gate that a push must pass.
    pub fn add_check(&mut self, gate: NewGate) {
        self.pre_push_gate = Some(gate.name);
        self.add(gate);
    }

    pub fn add_tests(&mut self, mut gate: NewGate, needs_gpu: bool) {
        self.params
            .push(r#"test = { default = true, help = "Run the tests" }"#.to_owned());
        if needs_gpu {
            gate.key(r#"when = "params.test and gpu.found""#);
            gate.key("gpus = 1");
            self.warn(
                "the tests are skipped on a host without a GPU; if they need none, take `gpu.found` and `gpus` out",
            );
        } else {
            gate.key(r#"when = "params.test""#);
        }
        self.add_check(gate);
    }

    pub fn warn(&mut self, text: impl Into<String>) {
        self.warnings.push(text.into());
    }

    pub fn has_param(&self, name: &str) -> bool {
        self.params
            .iter()
            .any(|line| line.starts_with(&format!("{name} = ")))
    }

    pub fn gate_names(&self) -> Vec<&str> {
        self.gates.iter().map(|gate| gate.name).collect()
    }

    pub fn text(&self, scan: &Scan) -> String {
        let mut text =
            "# `xtask gate` runs these gates in order, and `xtask list` shows them.\n".to_owned();
        for warning in &self.warnings {
            text += &format!("# Note: {}.\n", warning.replace(char::is_control, " "));
        }

        text += "version = 1\n";
        text += &table("[params]", &self.params);
        text += &table("[vars]", &self.vars);
        text += &table("[env]", &self.env);
        text += &table(
            "# The host's own is used if it is in range. Otherwise `pypi` or `conda` installs it.\n[tools]",
            &self.tools,
        );
        if self.uses_compiler_cache {
            text += "\n# sccache or ccache, if one is there.\n[cache]\ncompiler = \"auto\"\n";
        }

        if let Some(pre_push_gate) = self.pre_push_gate {
            let heading = "# After `xtask hook install`, a pushed commit must pass this gate and those before it.\n[hooks]";
            text += &table(heading, &[format!("pre-push = {}", list([pre_push_gate]))]);
        }

        text += &workflow(scan);
        for gate in &self.gates {
            text += &table(
                &format!("[[gate]]\nname = {}", string(gate.name)),
                &gate.keys,
            );
            text += &match &gate.steps[..] {
                [only] if !only.contains('\n') => format!("steps = [{only}]\n"),
                steps => format!("steps = [\n  {},\n]\n", steps.join(",\n  ")),
            };
        }
        text
    }
}

fn table(heading: &str, lines: &[String]) -> String {
    if lines.is_empty() {
        String::new()
    } else {
        format!("\n{heading}\n{}\n", lines.join("\n"))
    }
}

/// For this system alone, since nothing says that the project builds on the other.
fn workflow(scan: &Scan) -> String {
    let runner = if Os::HERE == Os::Windows {
        "windows-latest"
    } else {
        "ubuntu-latest"
    };

    let branches = list([&scan.default_branch]);
    format!(
        r#"
# For `xtask ci github --write`. Both systems are {{ linux = "ubuntu-latest", windows = "windows-latest" }}.
[ci]
runs-on = "{runner}"
# xtask = {{ git = "URL", rev = "TAG" }} # For runners that have neither xtask nor `cargo xtask`

[ci.workflow.gates]
on = {{ pull_request = {{}}, push = {{ branches = {branches} }}, workflow_dispatch = {{}} }}
"#
    )
}
