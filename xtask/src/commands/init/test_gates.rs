//! The gates `test`, which runs on every host, and `gpu-test`, which leases a GPU.

use super::literal::string;
use super::new_config::{NewConfig, NewGate};
use super::warning::Warning;

/// A test runner that writes a JUnit file, and can pick tests by the mark `gpu`.
pub(super) struct TestRunner<'a> {
    pub(super) command: String,
    pub(super) report: &'a str,
    pub(super) tools: &'a [&'static str],
    /// The arguments that leave out the marked tests, and those that pick them.
    pub(super) unmarked: &'a str,
    pub(super) marked: &'a str,
    /// What lets the runner pass without a test, if it needs to be told.
    pub(super) allowing_none: Option<&'a str>,
    /// How to mark a test, as the end of a sentence.
    pub(super) how_to_mark: &'a str,
    /// Whether the project seems to have tests, and marked ones.
    pub(super) has_tests: bool,
    pub(super) has_marked_tests: bool,
}

impl TestRunner<'_> {
    pub(super) fn add_to(self, config: &mut NewConfig) {
        if !self.has_tests {
            config.warn(Warning::NoTestsYet);
        }

        let mut everywhere = test_gate(config);
        everywhere.add_tools(self.tools);

        if !config.uses_cuda && !self.has_marked_tests {
            everywhere.set_only_step(self.step(None, !self.has_tests));
            config.add_check(everywhere);
            return;
        }

        // All tests may be marked, or none.
        let mut step = self.step(Some(self.unmarked), true);
        step.push(hint_without_gpu(self.how_to_mark));
        everywhere.set_only_step(step);
        config.add_check(everywhere);

        let mut on_gpu = gpu_test_gate(config);
        on_gpu.add_tools(self.tools);
        on_gpu.set_only_step(self.step(Some(self.marked), true));
        config.add_check(on_gpu);
    }

    fn step(&self, filter: Option<&str>, allows_none: bool) -> Vec<String> {
        let mut words = vec![self.command.as_str()];
        words.extend(filter);
        if allows_none {
            words.extend(self.allowing_none);
        }
        words.push("{{ args }}");

        let mut keys = vec![
            format!("run = {}", string(&words.join(" "))),
            format!("tests = {}", string(self.report)),
        ];
        if allows_none {
            keys.push("allow-no-tests = true".to_owned());
        }
        keys
    }
}

/// The gate `test` without its steps. Adds the param that turns it off.
pub(super) fn test_gate(config: &mut NewConfig) -> NewGate {
    let param = r#"test = { default = true, help = "Run the tests" }"#;
    config.params.push(param.to_owned());

    let mut gate = NewGate::new("test", "Run the tests");
    gate.add_key(r#"when = "params.test""#);
    gate
}

/// The gate `gpu-test` without its steps.
pub(super) fn gpu_test_gate(config: &NewConfig) -> NewGate {
    let mut gate = NewGate::new("gpu-test", "Run the tests that need a GPU");
    gate.add_key(r#"when = "params.test and gpu.found""#);
    gate.add_key("gpus = 1");

    // CUDA maps memory where AddressSanitizer would allow none.
    if config.has_sanitize_build {
        let options = "{{ env.ASAN_OPTIONS | default('protect_shadow_gap=0') }}";
        gate.add_key(format!("env.ASAN_OPTIONS = {}", string(options)));
    }
    gate
}

/// The step of a `make check` or the like, whose tests have no marks.
pub(super) fn step_without_marks(config: &NewConfig, command: &str) -> Vec<String> {
    let mut keys = vec![format!("run = {}", string(command))];
    if config.uses_cuda {
        keys.push(hint_without_gpu(
            "run it in a gate that has `when = 'gpu.found'` and `gpus = 1`",
        ));
    }
    keys
}

fn hint_without_gpu(advice: &str) -> String {
    let text = string(&format!(
        "there is no GPU here; if a test needs one, {advice}"
    ));
    format!("hint = '''{{{{ '' if gpu.found else {text} }}}}'''")
}
