//! The benchmark: the release binary beside its peers, in paired rounds. See docs/performance.md.
//!
//! `cargo bench -p xtask-tests -- [CASE...] [--scale N] [--repo DIR] [--alone]`
#![allow(unsafe_code, clippy::print_stdout)]

#[cfg(unix)]
mod cases;
#[cfg(unix)]
mod measure;
#[cfg(unix)]
#[path = "../e2e/support/mod.rs"]
#[allow(dead_code, unused_imports)]
mod support;

#[cfg(unix)]
fn main() {
    let mut arguments = std::env::args().skip(1).filter(|word| word != "--bench");
    let (mut names, mut work) = (Vec::new(), measure::Work { scale: 1, repo: None, alone: false });
    while let Some(word) = arguments.next() {
        match word.as_str() {
            "--scale" => {
                work.scale = arguments.next().and_then(|number| number.parse().ok()).expect("--scale takes a number")
            }
            "--alone" => work.alone = true,
            "--repo" => work.repo = arguments.next(),
            name if cases::ALL.iter().any(|(known, _)| *known == name) => names.push(word),
            other => panic!("there is no case `{other}`; choose from {:?}", cases::ALL.map(|(name, _)| name)),
        }
    }
    println!("| Work | xtask | Peak memory | Peer | Its time | Ratio |\n|---|--:|--:|---|--:|--:|");
    cases::ALL
        .iter()
        .filter(|(name, _)| names.is_empty() || names.iter().any(|wanted| wanted == name))
        .for_each(|(_, case)| case(&work));
}

#[cfg(windows)]
fn main() {
    println!("the benchmark's peers run on Linux only");
}
