//! `xtask ci state`: tells the later steps of a job on GitHub which folders to cache, and under
//! which key.

use gates_ci::CachedFolders;
use gates_config::Config;
use gates_host::files::At;
use gates_host::hash;
use hooks::pre_commit::ConfigFile;

use crate::error::Error;
use crate::project::Project;
use crate::{exit_code, report};

pub fn run(project: &Project) -> Result<u8, Error> {
    let config = project.config()?;
    let folders = CachedFolders::of(&config, &project.home()?);

    report::github_output("tools-key", &[tools_key(project, &config)?])?;
    report::github_output("tools", &folders.tools)?;
    report::github_output("builds", &folders.builds)?;
    Ok(exit_code::PASSED)
}

/// A hash of all that decides which tools and hook environments a job installs.
fn tools_key(project: &Project, config: &Config) -> Result<String, Error> {
    let mut hooks = None;
    if let Some(Ok(ConfigFile { path, .. })) = ConfigFile::for_project(&project.root) {
        hooks = Some(std::fs::read(&path).at("read", &path)?);
    }

    // A hook environment holds the path of the Python in the runner's image, so the image counts.
    // An absent file or variable is hashed as empty text.
    Ok(hash::of_texts([
        env!("CARGO_PKG_VERSION"),
        &String::from_iter(config.files.texts()),
        &String::from_utf8_lossy(&hooks.unwrap_or_default()),
        project.env.text("ImageOS").unwrap_or_default(),
        project.env.text("ImageVersion").unwrap_or_default(),
    ]))
}
