//! The gates of a Cargo package or workspace.

use super::new_config::{BuildSystem, NewConfig, NewGate};
use super::scan::Scan;
use super::test_gates;
use super::warning::Warning;

pub(super) const FILE: &str = "Cargo.toml";

pub(super) fn config(scan: &Scan) -> NewConfig {
    let mut config = NewConfig::new(BuildSystem::Cargo, scan);
    config.folders.push("target");

    let mut manifest = String::new();
    let mut options = "--workspace".to_owned();
    if !scan.folder.is_empty() {
        manifest = format!(" --manifest-path {}", scan.build_file_argument(FILE));
        options += &format!("{manifest} --target-dir target");
    }

    let mut dependencies = NewGate::new("build-deps", "Download the crates");
    dependencies.add_command(&format!("cargo fetch{manifest}"));
    config.add_gate(dependencies);

    let mut build = NewGate::new("build", "Compile everything");
    build.add_command(&format!("cargo build --release {options}"));
    config.add_check(build);

    let mut test = test_gates::test_gate(&mut config);
    test.add_command(&format!("cargo test {options} {{{{ args }}}}"));
    config.add_check(test);

    config.warn(Warning::NoCargoPackage);
    config
}
