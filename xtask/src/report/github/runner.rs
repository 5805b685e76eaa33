//! How a step talks to GitHub's runner: escapes for workflow commands, and the runner's files.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use gates_host::files::At;
use tracing::debug;

/// Escapes the text after the last `::` of a workflow command.
pub(super) fn escape_data(text: &str) -> String {
    text.replace('%', "%25")
        .replace('\r', "%0D")
        .replace('\n', "%0A")
}

/// Escapes the value of a workflow command's property, such as `file`.
pub(super) fn escape_property(text: &str) -> String {
    escape_data(text).replace(':', "%3A").replace(',', "%2C")
}

/// Gives the workflow's step an output that consists of these lines.
pub(crate) fn set_output(name: &str, lines: &[String]) -> io::Result<()> {
    // The delimiter is random, so that no line can end the value early.
    let delimiter = format!("{:016x}", gates_host::random());
    let value = lines.join("\n");

    let entry = format!("{name}<<{delimiter}\n{value}\n{delimiter}\n");
    append("GITHUB_OUTPUT", &entry)
}

/// Adds Markdown to the page of the job.
pub(super) fn add_step_summary(markdown: &str) -> io::Result<()> {
    append("GITHUB_STEP_SUMMARY", markdown)
}

/// Adds to the file that the runner names in a variable, if it names one.
fn append(variable: &str, text: &str) -> io::Result<()> {
    let Some(path) = std::env::var_os(variable).filter(|path| !path.is_empty()) else {
        debug!("writing nothing for the runner, since {variable} names no file");
        return Ok(());
    };
    let path = Path::new(&path);

    let mut file = File::options()
        .append(true)
        .create(true)
        .open(path)
        .at("write", path)?;
    file.write_all(text.as_bytes()).at("write", path)
}
