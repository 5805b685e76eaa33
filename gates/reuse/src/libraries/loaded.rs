//! The libraries that a gate's programs load, and those that `bundle` has copied.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use gates_config::plan::commands::PlannedCommand;
use gates_host::binary::{self, Binary, BinaryFormat};
use gates_host::stamp::{Kind, Stamp};
use gates_host::{Os, files, text};

use super::{has_ending, is_shared_library};
use crate::packages::system;

/// Where a CUDA toolkit keeps its libraries. `bundle` looks there.
const TOOLKIT_FOLDERS: [&str; 4] = ["lib64", "lib", "bin", "bin/x64"];

/// The folders that `ldconfig` is told of.
static CONFIGURED_FOLDERS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    if Os::HERE == Os::Windows {
        return Vec::new();
    }

    let parts = files::list(Path::new("/etc/ld.so.conf.d"))
        .into_iter()
        .flatten();
    let settings = parts
        .map(|part| part.path())
        .chain(["/etc/ld.so.conf".into()]);

    let mut folders = vec![PathBuf::from("/usr/local/lib")];
    for text in settings.filter_map(|file| text::read(&file).ok()) {
        let lines = text.lines().map(str::trim);
        folders.extend(
            lines
                .filter(|line| line.starts_with('/'))
                .map(PathBuf::from),
        );
    }
    folders
});

pub(super) fn libraries(
    root: &Path,
    commands: &[PlannedCommand],
    touched: &[&str],
) -> BTreeSet<PathBuf> {
    let mut binaries = Vec::from_iter(touched.iter().map(|name| root.join(name)));

    // Where no read is seen, a program that the gate only runs is not among `touched`.
    let named = commands.iter().flat_map(PlannedCommand::paths);
    binaries.extend(named.filter(|path| path.starts_with(root)));
    binaries.retain(|path| may_be_loaded(path));
    if binaries.is_empty() {
        return BTreeSet::new();
    }

    let mut search = Search::new(commands);
    for path in binaries {
        search.add_original_of(&path);
        search.pending.push((path, Vec::new()));
    }

    while let Some((path, inherited)) = search.pending.pop() {
        search.add_needs_of(&path, inherited);
    }
    search.found
}

fn may_be_loaded(path: &Path) -> bool {
    let name = path.to_string_lossy();
    if is_shared_library(&name) || has_ending(&name, ".exe") {
        return true;
    }

    // To read a static library is to read each of its members.
    Os::HERE == Os::Linux
        && !name.ends_with(".a")
        && Stamp::of_target(path).is_ok_and(|stamp| stamp.kind == Kind::Executable)
}

#[derive(Default)]
struct Search {
    /// The `search` of a `bundle`, among other folders that actions name.
    of_actions: BTreeSet<PathBuf>,
    /// Where any ELF file's libraries may be.
    for_elf: BTreeSet<PathBuf>,
    /// Where any DLL may be.
    for_pe: BTreeSet<PathBuf>,
    /// Binaries that are still to be read, each with the run paths of those that load it.
    pending: Vec<(PathBuf, Vec<PathBuf>)>,
    tried: HashSet<PathBuf>,
    found: BTreeSet<PathBuf>,
}

impl Search {
    fn new(commands: &[PlannedCommand]) -> Search {
        let mut search = Search::default();
        search.for_elf.extend(CONFIGURED_FOLDERS.iter().cloned());

        for command in commands {
            search
                .for_elf
                .extend(folders_in("LD_LIBRARY_PATH", command));
            search.for_pe.extend(folders_in("PATH", command));
            for library in folders_in("LD_PRELOAD", command) {
                search.add(library, &[]);
            }

            if command.program.is_none() {
                search.of_actions.extend(command.paths());
                for toolkit in folders_in("CUDA_PATH", command) {
                    search
                        .of_actions
                        .extend(TOOLKIT_FOLDERS.map(|name| toolkit.join(name)));
                }
            }
        }

        // A `bundle`'s `also`, or a `copy`, may name a library by its path.
        for path in search.of_actions.clone() {
            if is_shared_library(&path.to_string_lossy()) {
                search.add(path, &[]);
            }
        }

        for folders in [
            &mut search.of_actions,
            &mut search.for_elf,
            &mut search.for_pe,
        ] {
            folders.retain(|folder| !system::covers(folder) && folder.is_dir());
        }
        search
    }

    fn add(&mut self, path: PathBuf, inherited: &[PathBuf]) {
        if self.tried.insert(path.clone()) && path.is_file() {
            self.found.insert(path.clone());
            if !system::covers(&path) {
                self.pending.push((path, inherited.to_vec()));
            }
        }
    }

    fn add_from_anywhere(&mut self, name: &str, format: BinaryFormat, run_path: &[PathBuf]) {
        let common = match format {
            BinaryFormat::Elf => &self.for_elf,
            BinaryFormat::Pe => &self.for_pe,
        };

        let folders = run_path.iter().chain(common).chain(&self.of_actions);
        for path in Vec::from_iter(folders.map(|folder| folder.join(name))) {
            self.add(path, run_path);
        }
    }

    /// A library in the checkout may be a copy that no binary names, as for a `bundle`'s `also`.
    fn add_original_of(&mut self, copy: &Path) {
        let name = copy.file_name().unwrap_or_default().to_string_lossy();
        if has_ending(&name, ".dll") {
            self.add_from_anywhere(&name, BinaryFormat::Pe, &[]);
        } else if is_shared_library(&name) {
            self.add_from_anywhere(&name, BinaryFormat::Elf, &[]);
        }
    }

    fn add_needs_of(&mut self, path: &Path, mut run_path: Vec<PathBuf>) {
        let Some(binary) = read(path) else {
            return;
        };

        for folder in own_folders(&binary, path) {
            if !run_path.contains(&folder) {
                run_path.push(folder);
            }
        }

        for name in binary.needs.iter().chain(&binary.delayed_needs) {
            if Path::new(name).is_absolute() {
                self.add(PathBuf::from(name), &run_path);
            } else {
                self.add_from_anywhere(name, binary.format, &run_path);
            }
        }
    }
}

fn folders_in(variable: &str, command: &PlannedCommand) -> Vec<PathBuf> {
    let folders = command.env.folders(variable).into_iter();
    Vec::from_iter(folders.map(|folder| files::normalize(&command.dir.join(folder))))
}

/// `None` for a script, and for a file that the loader could not use either.
fn read(path: &Path) -> Option<Binary> {
    let file = files::open_regular(path).ok()?;
    binary::parse(&file, &path.to_string_lossy()).ok()?
}

/// The folders that the loader searches for this binary in particular.
fn own_folders(binary: &Binary, path: &Path) -> Vec<PathBuf> {
    let origin = path.parent().unwrap_or(path);
    if binary.format == BinaryFormat::Pe {
        return vec![origin.to_owned()];
    }

    let origin = origin.to_string_lossy();
    binary
        .run_path()
        .iter()
        .map(|folder| {
            folder
                .replace("${ORIGIN}", &origin)
                .replace("$ORIGIN", &origin)
        })
        .map(|folder| files::normalize(Path::new(&folder)))
        .filter(|folder| folder.is_absolute())
        .collect()
}
