//! A binary in the package that is being bundled, and where the loader looks for its needs.

use std::io;
use std::path::{Path, PathBuf};

use gates_host::binary::{self, Binary, BinaryFormat, BinaryKind};
use gates_host::files;
use tracing::debug;

pub(super) struct Member {
    pub path: PathBuf,
    pub binary: Binary,
    /// The folder that the binary was copied from, which is what its `$ORIGIN` meant.
    pub origin: PathBuf,
    /// The RPATH of its dependents, which the loader searches for its needs too.
    inherited_rpath: Vec<PathBuf>,
    /// The folder of the program or plugin that led to it, which is where Windows looks.
    process_folder: PathBuf,
}

impl Member {
    /// Reads the file at `path`, which is a copy of `source`. `None` for a file that no loader
    /// opens.
    pub fn read(
        path: &Path,
        source: &Path,
        dependent: Option<&Member>,
    ) -> io::Result<Option<Member>> {
        let binary = match binary::read(path)? {
            Some(binary) if binary.kind != BinaryKind::NeverLoaded => binary,
            _ => return Ok(None),
        };

        let (inherited_rpath, process_folder) = match dependent {
            Some(dependent) => (dependent.rpath(), dependent.process_folder.clone()),
            None => (Vec::new(), path.with_file_name("")),
        };

        Ok(Some(Member {
            path: path.to_owned(),
            binary,
            origin: source.with_file_name(""),
            inherited_rpath,
            process_folder,
        }))
    }

    pub fn can_load(&self, library: &Path) -> bool {
        match binary::read(library) {
            Ok(Some(found)) if found.machine == self.binary.machine => true,
            Ok(_) => {
                let library = library.display();
                debug!("passing over {library}, which is no library for this processor");
                false
            }
            Err(error) => {
                debug!("passing over a library: {error}");
                false
            }
        }
    }

    /// The folders in which the binary's run path finds libraries where it was built.
    pub fn original_run_path(&self) -> Vec<PathBuf> {
        if self.binary.uses_rpath() {
            self.rpath()
        } else {
            expand_all(self.binary.run_path(), &self.origin)
        }
    }

    /// The binary's own RPATH, and then the inherited one.
    fn rpath(&self) -> Vec<PathBuf> {
        let mut folders = expand_all(&self.binary.rpath, &self.origin);
        folders.extend_from_slice(&self.inherited_rpath);
        folders
    }

    /// The folders of the package that the loader searches, wherever the package is unpacked.
    pub fn reachable_folders(&self, package: &Path) -> Vec<PathBuf> {
        if self.binary.format == BinaryFormat::Pe {
            return vec![self.process_folder.clone()];
        }

        self.binary
            .run_path()
            .iter()
            .filter(|entry| depends_only_on_origin(entry))
            .filter_map(|entry| expand_origin(entry, &self.path.with_file_name("")))
            .filter(|folder| folder.starts_with(package))
            .collect()
    }

    /// Whether a need such as `$ORIGIN/../lib/libx.so` names a file of the package.
    pub fn names_file_in(&self, package: &Path, need: &str) -> bool {
        need.starts_with("$ORIGIN")
            && expand_origin(need, &self.path.with_file_name(""))
                .is_some_and(|path| path.starts_with(package) && path.is_file())
    }
}

/// The loader's other variables, `$LIB` and `$PLATFORM`, differ from machine to machine.
fn depends_only_on_origin(entry: &str) -> bool {
    let rest = entry.strip_prefix("$ORIGIN");
    rest.is_some_and(|rest| !rest.contains('$'))
}

fn expand_all(run_path: &[String], origin: &Path) -> Vec<PathBuf> {
    let entries = run_path.iter();
    entries
        .filter_map(|entry| expand_origin(entry, origin))
        .collect()
}

/// Replaces `$ORIGIN`. `None` if the path is still relative then.
fn expand_origin(entry: &str, origin: &Path) -> Option<PathBuf> {
    let expanded = entry.replace("$ORIGIN", &files::slashed(origin));
    let path = files::normalize(Path::new(&expanded));
    if path.is_absolute() { Some(path) } else { None }
}
