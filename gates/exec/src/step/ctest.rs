//! Failing a ctest that finds no test. By default it passes, so a lost `enable_testing()` or a
//! misspelt filter would check nothing.

use gates_host::env::Env;

/// Known to CMake from 3.26 on. ctest's own `--no-tests` outranks it.
const NO_TESTS_ACTION: &str = "CTEST_NO_TESTS_ACTION";

/// What every ctest prints then, unless it was told to ignore that.
const FOUND_NONE: &str = "No tests were found!!!";
/// What ctest prints before it exits with a failure.
const FAILED: &str = "Errors while running CTest";

#[derive(Debug, thiserror::Error)]
#[error("ctest found no test; where that is right, give it --no-tests=ignore")]
pub struct FoundNoTest;

/// Asks ctest to fail without a test, unless the user has chosen.
pub fn require_tests(env: &mut Env) {
    if env.get(NO_TESTS_ACTION).is_none() {
        env.set(NO_TESTS_ACTION, "error");
    }
}

/// Notices an older ctest, which has found no test and passed.
#[derive(Default)]
pub struct Watch {
    has_passed_without_tests: bool,
}

impl Watch {
    /// Whether this output must be cut into lines for `read_line`.
    pub(super) fn cares_for(&self, output: &[u8]) -> bool {
        self.has_passed_without_tests
            || memchr::memmem::find(output, FOUND_NONE.as_bytes()).is_some()
    }

    pub(super) fn read_line(&mut self, line: &str) {
        match line {
            FOUND_NONE => self.has_passed_without_tests = true,
            // The step has had the exit code, and may have dealt with it.
            FAILED => self.has_passed_without_tests = false,
            _ => {}
        }
    }

    /// `env` is the step's.
    pub fn check(&self, env: &Env) -> Result<(), FoundNoTest> {
        if self.has_passed_without_tests && env.text(NO_TESTS_ACTION) != Some("ignore") {
            return Err(FoundNoTest);
        }
        Ok(())
    }
}
