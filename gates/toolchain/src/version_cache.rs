//! Asking a program its version, and remembering the answer.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use gates_host::env::Env;
use gates_host::files;
use gates_host::process::{Command, Owner, Stdio};
use gates_host::stamp::Stamp;
use gates_host::store::{Home, StatCache};
use semver::Version;
use tracing::{debug, trace};

use crate::version::{self, PROBE_TIMEOUT};

/// Version managers keep their shims below folders of these names.
const SHIM_FOLDERS: [&str; 4] = ["shims", ".cargo", "chocolatey", "snap"];

/// The versions of programs, each kept for as long as its program is unchanged.
pub(crate) struct VersionCache {
    home: Home,
    owner: Owner,
    /// Opened on first use.
    stored: Option<StatCache<Version>>,
}

impl VersionCache {
    pub fn new(home: &Home, owner: &Owner) -> VersionCache {
        VersionCache {
            home: home.clone(),
            owner: owner.clone(),
            stored: None,
        }
    }

    pub fn save(&mut self) {
        if let Some(stored) = &mut self.stored {
            stored.save();
        }
    }

    /// Starts the program, unless its last answer still holds.
    pub fn ask(&mut self, program: &Path, dir: &Path, env: &Env) -> Option<Version> {
        // A `StatCache` must be opened before the stamps for it are taken.
        self.stored();
        let (real, stamp) = stamp_if_readable(program)?;
        if let Some(known) = self.stored().get(&key(program), &stamp) {
            trace!("{} is unchanged, so it is still {known}", program.display());
            return Some(known);
        }

        let version = self.ask_program(program, dir, env)?;

        if program.starts_with(self.home.tools()) || !may_start_another(program, &real) {
            self.stored().set(&key(program), &stamp, &version);
            return Some(version);
        }

        trace!(
            "{} is a script or a shim, so each run asks its version",
            program.display()
        );
        if self.last_seen(program).as_ref() != Some(&version) {
            self.stored().set(&last_seen_key(program), &stamp, &version);
        }
        Some(version)
    }

    /// What the program answered last, without starting it. For a script or a shim, that may be out
    /// of date.
    pub fn last_seen(&mut self, program: &Path) -> Option<Version> {
        let (_, stamp) = stamp_if_readable(program)?;

        let stored = self.stored();
        stored
            .get(&key(program), &stamp)
            .or_else(|| stored.get(&last_seen_key(program), &stamp))
    }

    fn stored(&mut self) -> &mut StatCache<Version> {
        self.stored
            .get_or_insert_with(|| StatCache::open(&self.home.path().join("versions")))
    }

    fn ask_program(&self, program: &Path, dir: &Path, env: &Env) -> Option<Version> {
        let owner = self.owner.with_timeout(PROBE_TIMEOUT);
        let command = Command::find(program, dir, env)
            .inspect_err(|error| debug!("cannot ask for a version: {error}"))
            .ok()?;

        ask_with(&command, "--version", &owner).or_else(|| ask_with(&command, "version", &owner))
    }
}

/// The number rises when [`version::parse`] changes, so that older readings are not used.
fn key(program: &Path) -> Vec<u8> {
    [b"3\0", program.as_os_str().as_encoded_bytes()].concat()
}

fn last_seen_key(program: &Path) -> Vec<u8> {
    [b"last seen\0", &key(program)[..]].concat()
}

/// The file that a program's path leads to, and its stamp.
fn stamp_if_readable(program: &Path) -> Option<(PathBuf, Stamp)> {
    real_file_and_stamp(program)
        .inspect_err(|error| debug!("{} has no known version: {error}", program.display()))
        .ok()
}

fn real_file_and_stamp(program: &Path) -> io::Result<(PathBuf, Stamp)> {
    let real = files::canonical(program)?;
    let stamp = Stamp::of(&real)?;
    Ok((real, stamp))
}

fn ask_with(command: &Command, argument: &str, owner: &Owner) -> Option<Version> {
    let program = command.program.display();
    let output = command
        .clone()
        .arg(argument)
        .run(owner, Stdio::ANSWER)
        .inspect_err(|error| debug!("`{program} {argument}` gave no answer: {error}"))
        .ok()?;

    let printed = [output.stdout, output.stderr].concat();
    let answer = String::from_utf8_lossy(&printed);

    // MSVC's programs answer any argument with their banner, and an error.
    if !output.exit.success() && !answer.contains("Microsoft (R)") {
        debug!("`{program} {argument}` failed: {}", output.exit);
        return None;
    }
    version::parse(&answer)
}

/// A script or a shim may start another program tomorrow, and be unchanged itself.
fn may_start_another(program: &Path, real: &Path) -> bool {
    !is_native(real) || program.iter().any(is_shim_folder) || is_link_to_another(program, real)
}

/// A file that cannot be read counts as a script, which only costs asking it again.
fn is_native(file: &Path) -> bool {
    let mut magic = [0; 2];
    let read = File::open(file).and_then(|mut file| file.read_exact(&mut magic));
    read.is_ok() && matches!(&magic, b"\x7fE" | b"MZ")
}

fn is_shim_folder(name: &OsStr) -> bool {
    SHIM_FOLDERS
        .iter()
        .any(|known| name.eq_ignore_ascii_case(known))
}

/// `gcc` may lead to `x86_64-linux-gnu-gcc-12`, which is the same program, or to `ccache`.
fn is_link_to_another(program: &Path, real: &Path) -> bool {
    let (Some(own_name), Some(real_name)) = (program.file_stem(), real.file_name()) else {
        return true;
    };
    memchr::memmem::find(real_name.as_encoded_bytes(), own_name.as_encoded_bytes()).is_none()
}
