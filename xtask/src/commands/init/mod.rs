//! `xtask init`: a first config that fits the repository. It overwrites nothing.
//!
//! `scan` lists what is there, and `detect` picks the build system. That system's module (`autotools`,
//! `cargo`, `cmake`, `make`, `meson` or `python`) fills a `NewConfig`, which becomes the text. They
//! share `builds`, `cuda`, `dependencies`, `test_gates` and `package`. All that the gates may leave
//! undone is listed in `warning`.

mod autotools;
mod builds;
mod cargo;
mod ci;
mod cmake;
mod cuda;
mod dependencies;
mod detect;
mod git_version;
mod gitignore;
mod literal;
mod make;
mod meson;
mod new_config;
mod new_file;
mod options;
mod package;
mod pin;
mod python;
mod scan;
mod test_gates;
mod warning;
mod windows_compiler;

use std::io;

use gates_host::files;

use self::scan::Scan;
use crate::cli::Global;
use crate::error::Error;
use crate::project::Project;
use crate::{exit_code, report};

const NEXT_STEPS: &str = "next: `xtask gate` runs the gates, \
                          `xtask hook install` guards your pushes";

/// Runs the command. `nearest` is the project around the start folder, and `pin` is the URL of
/// `--pin`.
pub(super) fn run(global: &Global, nearest: Project, pin: Option<&str>) -> Result<u8, Error> {
    // The new project starts in this folder, even inside another project.
    let root = files::canonical(global.start_dir())?;
    let mut project = Project::at(root, nearest.engine);
    if global.config.is_some() {
        project.config_file = nearest.config_file;
    }

    let mut scan = Scan::of(&project)?;
    if pin.is_some() {
        // The runners build the pinned one.
        scan.origin = None;
    }
    let mut folders_to_ignore = write_config(global, &project, &mut scan)?;

    if let Some(url) = pin {
        report::lines(global, &pin::write(&project.root, url)?);
        folders_to_ignore.push(pin::BUILD_FOLDER);
    }

    let patterns = gitignore::add(&scan, &folders_to_ignore)?;
    if !patterns.is_empty() {
        let patterns = patterns.join(" and ");
        say(global, format!("added {patterns} to .gitignore"));
    }

    let provider = scan.provider.command();
    say(
        global,
        format!("{NEXT_STEPS}, and `xtask ci {provider} --write` writes a workflow"),
    );
    if pin.is_none() {
        say(global, pin::ADVICE);
    }
    Ok(exit_code::PASSED)
}

/// Writes the config and the files that it needs, unless there is a config already. Returns the
/// folders that the new gates fill.
fn write_config(
    global: &Global,
    project: &Project,
    scan: &mut Scan,
) -> io::Result<Vec<&'static str>> {
    let name = files::shown(&project.config_file, &project.root);

    // A broken link takes the name too, though `exists` denies it.
    if project.config_file.symlink_metadata().is_ok() {
        say(global, new_file::Outcome::Kept.describe(&name));
        return Ok(Vec::new());
    }

    // A cancel cuts make's dry runs short, and the config would then be a wrong one.
    let config = detect::config_for(scan);
    scan.owner.cancel.check()?;

    new_file::create(&project.config_file, &config.text(scan))?;
    say(global, format!("wrote {name}, for {}", config.summary()));
    for warning in &config.warnings {
        report::warning(global, &warning.to_string());
    }

    for file in &config.files {
        let outcome = new_file::create(&project.root.join(file.name), file.content)?;
        say(global, outcome.describe(file.name));
    }

    Ok(config.folders)
}

fn say(global: &Global, line: impl Into<String>) {
    report::lines(global, &[line.into()]);
}
