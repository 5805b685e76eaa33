//! Asking make what it would do. Only make can expand a Makefile.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use gates_host::compilers::NVCC;
use gates_host::env::Env;
use gates_host::process::{Command, Stdio};
use gates_host::{files, unpack};
use tempfile::TempDir;
use tracing::debug;

use super::dry_run::DryRun;
use crate::commands::init::scan::Scan;
use crate::commands::init::warning::DryRunError;

const TIMEOUT: Duration = Duration::from_secs(60);

/// A larger file is data, whose content no dry run reads. An empty file stands in for it.
const LARGEST_COPIED: u64 = 1 << 20;

/// Answers as the toolkit does that the gates would install.
const STAND_IN_FOR_NVCC: &str =
    "#!/bin/sh\necho 'Cuda compilation tools, release 13.0, V13.0.88'\n";

/// A temporary copy of the project. Even a dry run writes included files, and runs each line that
/// has `$(MAKE)` in it.
pub(super) struct Sandbox<'a> {
    scan: &'a Scan<'a>,
    /// The copy of the project's root.
    pub(super) root: PathBuf,
    env: Env,
    /// Removes the copy when it is dropped.
    _folder: TempDir,
}

impl<'a> Sandbox<'a> {
    /// With `wants_nvcc`, make finds one on PATH, as it will in the gates.
    pub(super) fn of(scan: &'a Scan, wants_nvcc: bool) -> io::Result<Sandbox<'a>> {
        let folder = tempfile::tempdir()?;
        let root = files::canonical(folder.path())?.join("project");

        for name in scan.files.iter().chain(&scan.vendored_files) {
            let original = scan.root.join(name);
            let copy = files::normalize(&root.join(name));
            if !original.is_file() || !copy.starts_with(&root) {
                continue;
            }

            if let Err(error) = copy_file(&original, &copy) {
                debug!("making no dry run, since {name} cannot be copied: {error}");
                return Err(error);
            }
        }

        let mut env = scan.env.clone();
        if wants_nvcc && env.which(NVCC, scan.root).is_none() {
            let programs = root.with_file_name("bin");
            files::create_dir_all(&programs)?;
            unpack::write_file(
                &programs.join(NVCC),
                0o755,
                &mut STAND_IN_FOR_NVCC.as_bytes(),
            )?;
            env.prepend_path([programs])?;
        }

        Ok(Sandbox {
            scan,
            root,
            env,
            _folder: folder,
        })
    }

    /// What `make ARGUMENTS` would run if nothing were up to date.
    pub(super) fn dry_run(&self, arguments: &[&str]) -> Result<DryRun, DryRunError> {
        let result = self.run_make(arguments);

        match &result {
            Ok(run) => debug!(
                "a dry run of [{}] shows {} commands, which make [{}]",
                arguments.join(" "),
                run.commands.len(),
                run.products.join(", ")
            ),
            Err(error) => debug!("no dry run of [{}]: {error}", arguments.join(" ")),
        }
        result
    }

    fn run_make(&self, arguments: &[&str]) -> Result<DryRun, DryRunError> {
        // The lines about folders are read in English.
        let make = Command::find("make", &self.root, &self.env)
            .map_err(DryRunError::NoMake)?
            .args(["--dry-run", "--always-make", "--print-directory"])
            .args(["-C", self.scan.source()])
            .args(arguments)
            .env("LC_ALL", "C");

        let owner = self.scan.owner.with_timeout(TIMEOUT);
        let capture = Stdio::Capture {
            input: Vec::new(),
            limit: 64 << 20,
        };
        let output = make.run(&owner, capture).map_err(DryRunError::CannotRun)?;

        if !output.exit.success() {
            let stderr = String::from_utf8_lossy(&output.stderr);
            let message = stderr.lines().last().unwrap_or_default().to_owned();
            return Err(DryRunError::Failed { message });
        }

        let stdout = String::from_utf8_lossy(&output.stdout);
        Ok(DryRun::parse(&stdout, &self.root))
    }
}

fn copy_file(original: &Path, copy: &Path) -> io::Result<()> {
    files::create_parent(copy)?;

    if original.metadata()?.len() > LARGEST_COPIED {
        return fs::write(copy, "");
    }

    fs::copy(original, copy)?;
    Ok(())
}
