//! The host's GPUs.

use std::path::Path;

use super::version;
use crate::host::env::Env;
use crate::host::process::{Command, Owner, Stdio};

/// One line for each GPU. Having none, or no driver, is fine.
pub fn gpus(env: &Env, dir: &Path, owner: &Owner) -> Vec<String> {
    let Ok(command) = Command::find("nvidia-smi", dir, env) else { return Vec::new() };
    let query = command.args(["--query-gpu=name,memory.total,driver_version", "--format=csv,noheader"]);
    let answer = match query.run(&owner.with_timeout(version::PROBE_TIMEOUT), Stdio::ANSWER) {
        Ok(output) if output.exit.success() => output.stdout,
        _ => return Vec::new(),
    };
    let describe = |line: &str| line.rsplit_once(", ").map(|(gpu, driver)| format!("{gpu}, driver {}", driver.trim()));
    String::from_utf8_lossy(&answer).lines().filter_map(describe).collect()
}
