//! What a step's JUnit files have said.

use serde::{Deserialize, Serialize};

/// The tests of one step, after its last attempt.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TestResults {
    /// How many tests passed, without the flaky ones.
    pub passed: usize,
    pub skipped: usize,
    pub failed: Vec<TestCase>,
    /// The tests that failed, and then passed on a retry.
    pub flaky: Vec<TestCase>,
}

/// A test that has failed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TestCase {
    pub name: String,
    /// Why the test failed.
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
}
