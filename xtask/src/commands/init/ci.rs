//! The `[ci]` of a new config: a workflow for this system alone, since nothing says that the project
//! builds on the other.

use gates_ci::{github, gitlab};
use gates_host::Os;

use super::git_version;
use super::literal::{list, string};
use super::scan::Scan;
use crate::installation::{Origin, PACKAGE, VERSION};
use crate::workflows::Provider;

const XTASK_EXAMPLE: &str = "# xtask = { git = \"URL\", rev = \"TAG\" } \
                             # For runners that have neither xtask nor `cargo xtask`";

pub(super) fn heading(scan: &Scan) -> String {
    format!(
        "# For `xtask ci {} --write`. Both systems are {{ linux = \"LABEL\", windows = \"LABEL\" }}.\n[ci]",
        scan.provider.command()
    )
}

pub(super) fn entries(scan: &Scan, uses_cuda: bool) -> Vec<String> {
    let mut lines = vec![
        runs_on(scan.provider, uses_cuda),
        xtask(scan.origin.as_ref()),
    ];

    let push = format!("push = {{ branches = {} }}", list([&scan.default_branch]));
    lines.push(format!(
        "workflow.gates.on = {{ pull_request = {{}}, {push}, workflow_dispatch = {{}} }}"
    ));
    if git_version::is_used(scan) {
        let entry =
            "workflow.gates.checkout.fetch-depth = 0 # The version comes from git's history";
        lines.push(entry.to_owned());
    }

    if scan.provider == Provider::Gitlab && Os::HERE == Os::Linux {
        lines.push(format!(
            "gitlab.image = {} # With gcc and make",
            string(gitlab_image(scan.origin.as_ref()))
        ));
    }
    lines
}

fn runs_on(provider: Provider, uses_cuda: bool) -> String {
    let label = match provider {
        Provider::Github if uses_cuda => Some(github::hosted_cuda_runner(Os::HERE)),
        Provider::Github => Some(github::hosted_runner(Os::HERE)),
        Provider::Gitlab => gitlab::hosted_runner(Os::HERE),
    };

    let Some(label) = label else {
        return "# runs-on = [\"TAG\"] # By default any runner".to_owned();
    };
    format!("runs-on = {}", string(label))
}

fn gitlab_image(origin: Option<&Origin>) -> &'static str {
    match origin {
        Some(Origin::Git { .. }) => "rust:1-bookworm",
        _ => "python:3.12-bookworm",
    }
}

/// Runners get xtask from where this one came.
fn xtask(origin: Option<&Origin>) -> String {
    let by_name = string(&format!("{PACKAGE}=={VERSION}"));

    match origin {
        None => XTASK_EXAMPLE.to_owned(),
        Some(Origin::Index) => format!("xtask = {{ pypi = {by_name} }}"),
        Some(Origin::Wheel { url }) => {
            format!(
                "xtask = {{ pypi = {} }}",
                string(&format!("{PACKAGE} @ {url}"))
            )
        }
        // With the hash, no stranger's package of that name will do.
        Some(Origin::LocalWheel { sha256 }) => format!(
            "# The runners' pip must find the wheel that you have installed, by PIP_INDEX_URL or PIP_FIND_LINKS.\n\
             xtask = {{ pypi = {by_name}, sha256 = {} }}",
            string(sha256)
        ),
        Some(Origin::Git { url, commit }) => {
            format!(
                "xtask = {{ git = {}, rev = {} }}",
                string(url),
                string(commit)
            )
        }
    }
}
