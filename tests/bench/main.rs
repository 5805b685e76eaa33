//! The benchmark: the release binary beside its peers, in paired rounds. See docs/performance.md.
//!
//! `cargo bench -p xtask-tests -- [CASE...] [--scale N] [--repo DIR] [--alone]`
#![allow(unsafe_code, clippy::print_stdout)]

#[cfg(unix)]
mod builds;
#[cfg(unix)]
mod files;
#[cfg(unix)]
mod git_hooks;
#[cfg(unix)]
mod hosts;
#[cfg(unix)]
mod measure;
#[cfg(unix)]
mod packages;
#[cfg(unix)]
mod runner;
#[cfg(unix)]
#[path = "../e2e/support/mod.rs"]
#[allow(dead_code, unused_imports)]
mod support;
#[cfg(unix)]
mod workload;

#[cfg(unix)]
type Case = fn(&measure::Work);

#[cfg(unix)]
const CASES: [(&str, Case); 23] = [
    ("steps", runner::steps),
    ("output", runner::output),
    ("unchanged", runner::unchanged),
    ("ignored", runner::ignored),
    ("watch", runner::watch),
    ("hooks", git_hooks::hooks),
    ("commit", git_hooks::commit),
    ("program-hook", git_hooks::program_hook),
    ("clang-format", git_hooks::clang_format),
    ("push", git_hooks::push),
    ("archive", packages::archive),
    ("audit", packages::audit),
    ("s3", packages::s3),
    ("store", files::store),
    ("restore", files::restore),
    ("copy", files::copy),
    ("upload", files::upload),
    ("cuda", builds::cuda),
    ("cmake", builds::cmake),
    ("hits", builds::hits),
    ("ssh", hosts::ssh),
    ("slurm", hosts::slurm),
    ("first-build", builds::first_build),
];

#[cfg(unix)]
fn main() {
    let (work, wanted) = parse_arguments();

    println!("| Work | xtask | Peak memory | Peer | Its time | Ratio |\n|---|--:|--:|---|--:|--:|");
    for (name, case) in CASES {
        if wanted.is_empty() || wanted.contains(&name.to_owned()) {
            case(&work);
        }
    }
}

/// Returns the settings, and the names of the cases that were asked for.
#[cfg(unix)]
fn parse_arguments() -> (measure::Work, Vec<String>) {
    let known = CASES.map(|(name, _)| name);
    let mut wanted = Vec::new();
    let mut work = measure::Work {
        scale: 1,
        repo: None,
        alone: false,
    };

    // Cargo adds `--bench`.
    let mut arguments = std::env::args().skip(1).filter(|word| word != "--bench");
    while let Some(word) = arguments.next() {
        match word.as_str() {
            "--scale" => {
                let scale = arguments.next().and_then(|number| number.parse().ok());
                work.scale = scale.expect("--scale takes a number");
            }
            "--alone" => work.alone = true,
            "--repo" => work.repo = arguments.next(),
            name if known.contains(&name) => wanted.push(word),
            other => panic!("there is no case `{other}`; choose from {known:?}"),
        }
    }

    (work, wanted)
}

#[cfg(windows)]
fn main() {
    println!("the benchmark's peers run on Linux only");
}
