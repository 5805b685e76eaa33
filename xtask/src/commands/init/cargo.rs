//! The gates of a Cargo project.

use super::draft::{Draft, GateDraft};
use super::survey::Survey;

pub fn draft(survey: &Survey) -> Draft {
    let mut draft = Draft::new("Cargo", survey);
    draft.folders.push("target");

    let mut dependencies = GateDraft::new("build-deps", "Download the crates");
    dependencies.run("cargo fetch");
    draft.add(dependencies);

    let mut build = GateDraft::new("build", "Compile everything");
    build.run("cargo build --release");
    draft.add_check(build);

    let mut test = GateDraft::new("test", "Run the tests");
    test.run("cargo test {{ args }}");
    draft.add_tests(test, false);

    draft.gap("no package is made: add a gate with `copy` and `archive` for what you ship");
    draft
}
