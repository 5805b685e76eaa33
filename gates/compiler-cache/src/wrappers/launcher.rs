//! Installing the launcher: a copy of this program under the cache's name.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gates_exec::step::{Context, Failure};
use gates_host::files::{self, At};
use gates_host::store::InstallDir;
use gates_host::{Os, hash, process};
use tracing::debug;

use super::{TABLE, Wrapped, images, stamp_of};
use crate::kind::CacheKind;

/// Holds the stamp of the program that the launcher is a copy of.
const ORIGIN: &str = "origin";

/// The program that a build puts in front of each compile.
#[derive(Clone)]
pub struct Launcher {
    pub(crate) program: PathBuf,
    /// What a container starts in its place. Only ccache's launcher has that, and only on Linux.
    pub(crate) in_images: PathBuf,
    /// Whether nvcc's compiles go through it too.
    pub(crate) takes_cuda: bool,
    /// Its own folder, and those of the launchers that go on PATH with it.
    folders: Vec<Arc<InstallDir>>,
}

impl Launcher {
    /// The path depends on `cache` alone, and stays the same when xtask is upgraded: CMake
    /// remembers it, and Ninja compiles everything again when it changes.
    pub(crate) fn install(
        context: &Context,
        kind: CacheKind,
        cache: &Path,
        takes_cuda: bool,
    ) -> Result<Launcher, Failure> {
        let key = hash::of_texts([kind.name(), &files::slashed(cache)]);
        let folder = context
            .home
            .tools()
            .join(format!("launcher-{}", &key[..16]));

        let installed = context.install_once(&folder, &Path::is_dir, |folder| {
            Ok(write_table(folder, kind, cache)?)
        })?;
        let program = folder.join(format!("{kind}{}", Os::HERE.exe_suffix()));

        match copy_this_program(&program, kind) {
            Ok(()) => {}
            // Windows does not replace a program that another run is using.
            Err(error) if program.is_file() => debug!("the launcher stays as it is: {error}"),
            Err(error) => return Err(error.into()),
        }

        Ok(Launcher {
            in_images: images::script_of(&program),
            program,
            takes_cuda,
            folders: vec![Arc::new(installed)],
        })
    }

    pub(crate) fn bring_along(&mut self, other: Launcher) {
        self.folders.extend(other.folders);
    }

    /// Puts the launcher in the cache's place, for builds that look for that by themselves. A
    /// failure costs only a warning.
    pub fn put_on_path(&self, context: &mut Context) {
        let folders = self
            .folders
            .iter()
            .map(|installed| installed.folder.clone());
        if let Err(error) = context.env.prepend_path(folders) {
            let warning = format!("the compiler cache is not on PATH: {error}");
            context.events.warn(warning);
        }
    }
}

fn write_table(folder: &Path, kind: CacheKind, cache: &Path) -> io::Result<()> {
    let wrapped = Wrapped {
        program: cache.to_owned(),
        launcher: None,
    };

    let table = BTreeMap::from([(kind.name(), wrapped)]);
    files::write_atomic(&folder.join(TABLE), &serde_json::to_vec(&table)?)
}

fn copy_this_program(launcher: &Path, kind: CacheKind) -> io::Result<()> {
    let this_program = process::this_program()?;
    let stamp = stamp_of(&this_program)?;

    let origin = launcher.with_file_name(ORIGIN);
    if launcher.is_file() && files::read_if_readable(&origin).is_some_and(|old| old == stamp) {
        return Ok(());
    }

    debug!("copying this program to {}", launcher.display());
    let copy = launcher.with_extension(format!("{:x}", hash::random()));
    std::fs::copy(&this_program, &copy).at("write", &copy)?;

    if let Err(error) = files::rename(&copy, launcher) {
        files::remove(&copy)?;
        return Err(error);
    }

    if kind == CacheKind::Ccache && Os::HERE == Os::Linux {
        images::write_script(launcher)?;
    }
    files::write_atomic(&origin, &stamp)
}
