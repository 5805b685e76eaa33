//! The gates of a Cargo project.

use super::new_config::{BuildSystem, NewConfig, NewGate};
use super::scan::Scan;
use super::warning::Warning;

pub(super) fn config(scan: &Scan) -> NewConfig {
    let mut config = NewConfig::new(BuildSystem::Cargo, scan);
    config.folders.push("target");

    let mut dependencies = NewGate::new("build-deps", "Download the crates");
    dependencies.add_command("cargo fetch");
    config.add_gate(dependencies);

    let mut build = NewGate::new("build", "Compile everything");
    build.add_command("cargo build --release");
    config.add_check(build);

    let mut test = NewGate::new("test", "Run the tests");
    test.add_command("cargo test {{ args }}");
    config.add_tests(test);

    config.warn(Warning::NoCargoPackage);
    config
}
