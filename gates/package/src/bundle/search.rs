//! Finding a library outside the package: the very one that its dependent loads on this machine.

use std::fs::DirEntry;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use gates_config::Bundle;
use gates_config::eval::Cuda;
use gates_exec::step::{Context, Failure};
use gates_host::binary::{self, BinaryFormat, BinaryKind};
use gates_host::{Os, files};
use gates_toolchain::CUDA_DLL_FOLDERS;
use tracing::{debug, trace};

use super::copies::is_same_library;
use super::member::Member;
use crate::library_names::LibraryNames;
use crate::system;

const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";
const NATIVE_FORMAT: BinaryFormat = match Os::HERE {
    Os::Linux => BinaryFormat::Elf,
    Os::Windows => BinaryFormat::Pe,
};

/// A group of folders in which libraries are looked for.
#[derive(Clone, Copy)]
pub(super) enum Place {
    /// The step's `search`.
    Named,
    RunPath,
    LibraryPath,
    /// The folder that the dependent was copied from.
    BesideDependent,
    /// The CUDA toolkit's folders, and the system's.
    Usual,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Place::Named => "`search`",
            Place::RunPath => "the run path",
            Place::LibraryPath => LIBRARY_PATH,
            Place::BesideDependent => "the folder that its dependent came from",
            Place::Usual => "the toolkit's and the system's folders",
        })
    }
}

/// What to say when two libraries of one name differ, and only one can be taken.
#[derive(Clone, Copy)]
pub(super) enum Conflict {
    LibraryPathLoses,
    RunPathWins,
    NameIsTaken,
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Conflict::LibraryPathLoses => "only your shell's LD_LIBRARY_PATH has the other; to ship that, name its folder in `search`",
            Conflict::RunPathWins => "its run path leads there",
            Conflict::NameIsTaken => "another binary needs the first by that name",
        })
    }
}

#[derive(Clone)]
struct Found {
    path: PathBuf,
    place: Place,
}

/// The folders in which one `bundle` step looks.
pub(super) struct Search<'a> {
    context: &'a Context<'a>,
    package: &'a Path,
    named: Vec<PathBuf>,
    library_path: Vec<PathBuf>,
    /// The config sets `LD_LIBRARY_PATH`, so it is the project's and not just the user's shell's.
    library_path_is_declared: bool,
    toolkit: Option<&'a Path>,
    /// Only a variable of the user's shell names the toolkit.
    toolkit_is_inherited: bool,
}

impl<'a> Search<'a> {
    pub fn new(
        context: &'a Context<'a>,
        bundle: &Bundle,
        package: &'a Path,
    ) -> Result<Search<'a>, Failure> {
        let scope = context.scope;
        let env = &context.env;
        let named = scope.optional_texts(bundle.search.as_ref())?;

        let toolkit = match &scope.found_tools().cuda {
            Cuda::Found { root, .. } => Some(root.as_str()),
            Cuda::Unknown | Cuda::Absent => env.text("CUDA_PATH").or(env.text("CUDA_HOME")),
        };

        let declared = &scope.environment.declared;
        let toolkit_is_inherited = !matches!(scope.found_tools().cuda, Cuda::Found { .. })
            && !declared.contains("CUDA_PATH")
            && !declared.contains("CUDA_HOME");

        Ok(Search {
            toolkit_is_inherited,
            context,
            package,
            named: absolute(&named, scope.dir()),
            library_path: absolute(&env.folders(LIBRARY_PATH), scope.dir()),
            library_path_is_declared: declared.contains(LIBRARY_PATH),
            toolkit: toolkit.map(Path::new),
        })
    }

    /// The library to copy in. Warns where the choice is not plain.
    pub fn find(&self, dependent: &Member, name: &str) -> Option<PathBuf> {
        let found = match dependent.binary.format {
            BinaryFormat::Pe => self.find_dll(dependent, name),
            BinaryFormat::Elf => self.find_shared_object(dependent, name),
        };

        let dependent = dependent.path.display();
        let Some(Found { path, place }) = found else {
            debug!("{dependent} needs {name}, which is in none of the folders that count");
            return None;
        };

        debug!(
            "{dependent} needs {name}: found {} through {place}",
            path.display()
        );
        Some(path)
    }

    fn find_dll(&self, dependent: &Member, name: &str) -> Option<Found> {
        [Place::Named, Place::BesideDependent, Place::Usual]
            .into_iter()
            .find_map(|place| self.found_in(place, dependent, name))
    }

    fn find_shared_object(&self, dependent: &Member, name: &str) -> Option<Found> {
        let named = self.found_in(Place::Named, dependent, name);
        let by_run_path = self.found_in(Place::RunPath, dependent, name);

        // The loader tries LD_LIBRARY_PATH after an RPATH, and before a RUNPATH.
        let by_variable = if by_run_path.is_some() && dependent.binary.uses_rpath() {
            None
        } else {
            self.found_in(Place::LibraryPath, dependent, name)
        };

        if by_variable.is_some() && self.library_path_is_declared {
            return by_variable;
        }

        // The caller's shell has no say in what a package holds.
        let taken = by_run_path
            .or_else(|| named.clone())
            .or_else(|| self.found_in(Place::Usual, dependent, name))?;

        match (taken.place, by_variable, named) {
            // The system's copy is a guess, and the user has tested with another.
            (Place::Usual, Some(loaded), _) if self.differ(&loaded, &taken) => {
                self.warn(
                    dependent,
                    &taken.path,
                    &loaded.path,
                    Conflict::LibraryPathLoses,
                );
            }
            (_, _, Some(named)) if self.differ(&named, &taken) => {
                self.warn(dependent, &taken.path, &named.path, Conflict::RunPathWins);
            }
            _ => {}
        }
        Some(taken)
    }

    fn differ(&self, one: &Found, other: &Found) -> bool {
        !is_same_library(self.context, &one.path, &other.path)
    }

    pub fn warn(&self, dependent: &Member, taken: &Path, other: &Path, conflict: Conflict) {
        let context = self.context;
        context.events.warn(format!(
            "{} gets {} and not {}, which differs ({conflict})",
            context.shown(&dependent.path),
            context.shown(taken),
            context.shown(other),
        ));
    }

    fn found_in(&self, place: Place, dependent: &Member, name: &str) -> Option<Found> {
        let path = self.look_in(place, dependent, name)?;
        Some(Found { path, place })
    }

    /// The first library of this name that is outside the package, and that the dependent can load.
    pub fn look_in(&self, place: Place, dependent: &Member, name: &str) -> Option<PathBuf> {
        let format = dependent.binary.format;
        let folders = match place {
            Place::Named => self.named.clone(),
            Place::RunPath => dependent.original_run_path(),
            Place::LibraryPath => self.library_path.clone(),
            Place::BesideDependent => vec![dependent.origin.clone()],
            Place::Usual => self.usual_folders(format, name),
        };

        let found = folders
            .iter()
            .filter(|folder| !folder.starts_with(self.package))
            .filter_map(|folder| find_in(folder, name, format))
            .find(|path| dependent.can_load(path));
        if found.is_none() {
            trace!("{name} is not in {place}");
        }
        found
    }

    fn usual_folders(&self, format: BinaryFormat, name: &str) -> Vec<PathBuf> {
        let system = system::folders(format, &self.context.env);
        let Some(toolkit) = self.toolkit else {
            return system;
        };

        // Such a variable often names a conda environment, which has its own copy of everything.
        if self.toolkit_is_inherited && !system::is_nvidias(name) {
            return system;
        }

        let arch = &self.context.scope.facts().arch;
        let mut folders = vec![
            toolkit.join("lib64"),
            toolkit.join(format!("targets/{arch}-linux/lib")),
            toolkit.join("extras/CUPTI/lib64"),
            toolkit.join("bin"),
        ];
        folders.extend(CUDA_DLL_FOLDERS.map(|inside| toolkit.join(inside)));
        folders.extend(system);

        // In conda's layout this holds other packages' libraries too, so it comes last.
        folders.push(toolkit.join("lib"));
        folders
    }

    /// The files that an entry of `also` names, from the first folder that has any.
    pub fn by_pattern(&self, entry: &str, machine: u32) -> io::Result<Vec<PathBuf>> {
        let (folders, pattern) = self.folders_and_pattern(entry);
        self.first_matches(&folders, &pattern, machine)
    }

    /// The files that `library` opens by a name like `pattern`. Those that lie beside its original
    /// are of its release, so they come first.
    pub fn companions(&self, library: &Member, pattern: &str) -> io::Result<Vec<PathBuf>> {
        let mut folders = vec![library.origin.clone()];
        let original = library
            .path
            .file_name()
            .map(|name| library.origin.join(name));
        if let Some(Ok(real)) = original.as_deref().map(files::canonical) {
            folders.insert(0, real.with_file_name(""));
        }

        folders.extend(library.original_run_path());
        folders.extend_from_slice(&self.named);
        if self.library_path_is_declared {
            folders.extend_from_slice(&self.library_path);
        }
        folders.extend(self.usual_folders(library.binary.format, pattern));

        folders.retain(|folder| !folder.starts_with(self.package));
        self.first_matches(&folders, pattern, library.binary.machine)
    }

    fn first_matches(
        &self,
        folders: &[PathBuf],
        pattern: &str,
        machine: u32,
    ) -> io::Result<Vec<PathBuf>> {
        let names = LibraryNames::new(&[pattern])?;

        for folder in folders {
            let found: Vec<PathBuf> = entries_if_readable(folder)
                .iter()
                .filter(|entry| names.contains(&entry.file_name().to_string_lossy()))
                .map(DirEntry::path)
                .filter(|path| path.is_file() && !is_library_for_another(path, machine))
                .collect();

            if !found.is_empty() {
                debug!("{pattern} was found in {}", folder.display());
                return Ok(found);
            }
        }

        debug!("{pattern} is in none of the folders that count");
        Ok(Vec::new())
    }

    /// An entry of `also` with a slash brings its own folder.
    fn folders_and_pattern(&self, entry: &str) -> (Vec<PathBuf>, String) {
        let path = self.context.scope.dir().join(entry);
        if entry.contains('/')
            && let (Some(folder), Some(name)) = (path.parent(), path.file_name())
        {
            return (vec![folder.to_owned()], name.to_string_lossy().into_owned());
        }

        let mut folders = self.named.clone();
        folders.extend(self.usual_folders(NATIVE_FORMAT, entry));
        (folders, entry.to_owned())
    }

    /// Whether every Windows has this DLL, to judge by where it was found.
    pub fn is_part_of_windows(&self, dependent: &Member, found: &Path, name: &str) -> bool {
        if dependent.binary.format != BinaryFormat::Pe || system::is_redistributable(name) {
            return false;
        }

        let folders = system::folders(BinaryFormat::Pe, &self.context.env);
        folders.iter().any(|folder| found.starts_with(folder))
    }
}

fn absolute(folders: &[impl AsRef<Path>], start: &Path) -> Vec<PathBuf> {
    let joined = folders.iter().map(|folder| start.join(folder));
    joined.map(|folder| files::normalize(&folder)).collect()
}

/// `also` may name data files, so only what is known to be a foreign library is left out.
fn is_library_for_another(path: &Path, machine: u32) -> bool {
    let Ok(Some(found)) = binary::read(path) else {
        return false;
    };
    found.kind == BinaryKind::Library && found.machine != machine
}

/// The file in `folder` that a loader would open for this name.
pub(super) fn find_in(folder: &Path, name: &str, format: BinaryFormat) -> Option<PathBuf> {
    match format {
        BinaryFormat::Elf => Some(folder.join(name)).filter(|path| path.is_file()),
        // Windows ignores case in a DLL's name.
        BinaryFormat::Pe => entries_if_readable(folder)
            .iter()
            .find(|entry| entry.file_name().eq_ignore_ascii_case(name))
            .map(DirEntry::path),
    }
}

/// Like the loader, the search goes on past a folder that is missing or unreadable.
fn entries_if_readable(folder: &Path) -> Vec<DirEntry> {
    files::list(folder).unwrap_or_else(|error| {
        trace!("the search skips a folder: {error}");
        Vec::new()
    })
}
