//! What a step's JUnit files have said.

use serde::Serialize;

#[derive(Clone, Debug, Default, Serialize)]
pub struct TestResults {
    /// Without the flaky ones.
    pub passed: usize,
    pub skipped: usize,
    pub failed: Vec<TestCase>,
    /// They failed, and then passed on a retry.
    pub flaky: Vec<TestCase>,
}

#[derive(Clone, Debug, Serialize)]
pub struct TestCase {
    pub name: String,
    /// Why it failed.
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
}
