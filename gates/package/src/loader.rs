//! What the loader would do with each binary of a package, on a machine that has only its system's
//! libraries. A binary that needs a library is called its dependent.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};

use gates_host::binary::{Binary, BinaryFormat, BinaryKind, NeededVersion};

use crate::library_names::LibraryNames;
use crate::loading::{LoadError, Loading, Process};
use crate::package::{Package, folder_of, name_of};
use crate::symbols::SymbolCheck;
use crate::{companions, system};

/// Where every Linux has its loader.
const LOADER_FOLDERS: [&str; 4] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64"];
const EXECUTABLE_BY_OWNER: u32 = 0o100;

/// Loads every binary. `users_bring` are the libraries that need not be in the package.
pub(crate) fn load<'a>(package: &'a Package, users_bring: &LibraryNames) -> Loading<'a> {
    let mut loader = Loader {
        package,
        users_bring,
        by_name: paths_by_name(package),
        ever_loaded: BTreeSet::new(),
        loaded_by_hosts: BTreeMap::new(),
        is_in_plugin: false,
        symbols: SymbolCheck::new(package),
        loading: Loading::default(),
    };

    for (path, binary) in in_starting_order(package) {
        // Python opens a module by itself, whatever else links to it.
        if !loader.ever_loaded.contains(path) || package.is_imported(path) {
            loader.start(path, binary);
        }
    }
    loader.loading
}

fn paths_by_name(package: &Package) -> BTreeMap<String, Vec<&str>> {
    let mut by_name: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for path in package.files.keys().chain(package.links.keys()) {
        let name = name_of(path).to_lowercase();
        by_name.entry(name).or_default().push(path);
    }
    by_name
}

/// Programs, then the libraries that nothing needs, and then the others. A library may rely on what
/// loads it, so it is started by itself only if nothing in the package has loaded it.
fn in_starting_order(package: &Package) -> Vec<(&str, &Binary)> {
    let needed: BTreeSet<&str> = package
        .binaries()
        .flat_map(|(_, binary)| &binary.needs)
        .map(String::as_str)
        .collect();

    let mut binaries: Vec<_> = package.loadable_binaries().collect();
    if let Some(wheel) = &package.wheel {
        binaries.retain(|(_, binary)| wheel.is_for(binary));
    }

    binaries.sort_by_key(|(path, binary)| {
        let name = name_as_a_need(path, binary);
        (binary.kind != BinaryKind::Program, needed.contains(name))
    });
    binaries
}

/// The name by which dependents ask for a library.
fn name_as_a_need<'a>(path: &'a str, library: &'a Binary) -> &'a str {
    library.soname.as_deref().unwrap_or(name_of(path))
}

/// A binary that has been loaded, and whose own needs come next.
struct Loaded<'a> {
    path: &'a str,
    binary: &'a Binary,
    /// The folder in which the binary was found, before any link was followed.
    origin: String,
    /// The folders that its dependents add to its search: their RPATH, or on Windows the program's
    /// folder.
    inherited: Vec<String>,
}

impl Loaded<'_> {
    /// The binary's own RPATH, and then the inherited folders. Its libraries inherit all of these.
    fn rpath(&self) -> Vec<String> {
        let mut folders = self.folders_from_origin(&self.binary.rpath);
        folders.extend_from_slice(&self.inherited);
        folders
    }

    /// The folders in which a need is looked for, and the name of the file.
    fn search_for<'n>(&self, need: &'n str) -> (Vec<String>, &'n str) {
        if let Some(folder) = self.expand_origin(folder_of(need)) {
            (vec![folder], name_of(need))
        } else if self.binary.uses_rpath() {
            (self.rpath(), need)
        } else {
            (self.folders_from_origin(self.binary.run_path()), need)
        }
    }

    /// The entries of a run path that do not depend on where the package is unpacked.
    fn folders_from_origin(&self, run_path: &[String]) -> Vec<String> {
        let folders = run_path.iter();
        folders
            .filter_map(|folder| self.expand_origin(folder))
            .collect()
    }

    fn expand_origin(&self, folder: &str) -> Option<String> {
        let rest = folder.strip_prefix("$ORIGIN")?;
        Some(format!("{}{rest}", self.origin))
    }

    fn needs_only_when_called(&self, name: &str) -> bool {
        self.binary.format == BinaryFormat::Pe && !self.binary.needs.iter().any(|need| need == name)
    }
}

struct Loader<'a, 'b> {
    package: &'a Package,
    users_bring: &'b LibraryNames,
    /// The paths of all files and links, by their names in lower case.
    by_name: BTreeMap<String, Vec<&'a str>>,
    ever_loaded: BTreeSet<&'a str>,
    /// The package's libraries that a program with plugins has, by the names that it asks for.
    loaded_by_hosts: BTreeMap<&'a str, &'a str>,
    /// The process that is being started is a plugin's.
    is_in_plugin: bool,
    symbols: SymbolCheck<'a>,
    loading: Loading<'a>,
}

impl<'a> Loader<'a, '_> {
    /// Starts one process: a program, or a library that somebody opens. Needs are loaded breadth
    /// first, each name once.
    fn start(&mut self, path: &'a str, binary: &'a Binary) {
        if binary.format == BinaryFormat::Elf && binary.kind == BinaryKind::Program {
            self.check_program(path, binary);
        }

        self.is_in_plugin = self.package.files[path].is_plugin();

        let mut process = Process::new();
        if let Some(soname) = &binary.soname {
            process.insert(soname, Some(path));
        }

        let mut queue = VecDeque::from([Loaded {
            path,
            binary,
            origin: folder_of(path).to_owned(),
            inherited: self.folders_of_process(path, binary),
        }]);

        while !queue.is_empty() {
            let mut loaded = Vec::new();
            while let Some(dependent) = queue.pop_front() {
                self.ever_loaded.insert(dependent.path);
                queue.extend(self.load_all(&dependent, &dependent.binary.needs, &mut process));
                self.check_versions(&dependent, &process);
                self.check_companions(&dependent);

                if refuses_executable_stack(binary) && dependent.binary.has_executable_stack {
                    self.loading
                        .errors
                        .insert((dependent.path, LoadError::ExecutableStack));
                }
                loaded.push(dependent);
            }

            // Delayed needs come last, so that a DLL which is also needed at once counts as that.
            for dependent in loaded {
                let delayed = &dependent.binary.delayed_needs;
                queue.extend(self.load_all(&dependent, delayed, &mut process));
            }
        }

        let lacking = self.symbols.errors(path, binary, &process);
        self.loading.errors.extend(lacking);

        if binary.kind == BinaryKind::Program {
            self.note_host(path, &process);
        }
    }

    /// A program that opens libraries may be the host of the package's plugins.
    fn note_host(&mut self, program: &'a str, process: &Process<'a>) {
        let mut paths = process.values().flatten().copied().chain([program]);
        if !paths.any(|path| self.package.files[path].opens_libraries()) {
            return;
        }

        for (&name, &path) in process {
            self.loaded_by_hosts.extend(path.map(|path| (name, path)));
        }
    }

    /// The loader does not search for a library that the process has already.
    fn library_of_host(&self, dependent: &Loaded<'a>, need: &str) -> Option<Loaded<'a>> {
        if !self.is_in_plugin {
            return None;
        }

        let found = self.loaded_by_hosts.get(need)?;
        let (path, binary) = self.open(dependent.binary, found).ok()?;
        Some(Loaded {
            path,
            binary,
            origin: folder_of(path).to_owned(),
            inherited: Vec::new(),
        })
    }

    /// The folders that every search of a process includes.
    fn folders_of_process(&self, path: &str, binary: &Binary) -> Vec<String> {
        match (binary.format, binary.kind) {
            (BinaryFormat::Elf, _) => Vec::new(),
            (BinaryFormat::Pe, BinaryKind::Program) => vec![folder_of(path).to_owned()],
            // Whoever opens a DLL also says where that DLL's needs are. Python looks only beside a
            // module, though it keeps what other modules have loaded.
            (BinaryFormat::Pe, _) => {
                let package = self.package;
                let is_left_to_python = package.is_imported(path)
                    && package
                        .wheel
                        .as_ref()
                        .is_some_and(|wheel| !wheel.locates_dlls);

                let others = package.binaries().map(|(other, _)| other);
                let others =
                    others.filter(|other| !is_left_to_python || package.is_imported(other));
                let paths = [path].into_iter().chain(others);
                let mut seen = HashSet::new();
                let folders = paths.map(folder_of).filter(|folder| seen.insert(*folder));
                folders.map(str::to_owned).collect()
            }
        }
    }

    fn check_companions(&mut self, library: &Loaded<'a>) {
        if !self.package.files[library.path].opens_libraries() {
            return;
        }

        for companion in companions::of(name_as_a_need(library.path, library.binary)) {
            let Ok(names) = LibraryNames::new(&[&companion.pattern]) else {
                continue;
            };

            if companion.is_required
                && !self.users_bring.overlaps(&names)
                && !self.is_near(library, &names)
            {
                let error = LoadError::LacksCompanion(companion.pattern);
                self.loading.errors.insert((library.path, error));
            }
        }
    }

    /// Whether a library with one of these names is beside `library`, or where that one looks.
    fn is_near(&self, library: &Loaded<'a>, names: &LibraryNames) -> bool {
        let paths = self.by_name.values().flatten();
        paths
            .filter(|path| names.contains(name_of(path)))
            .any(|path| {
                let (mut folders, name) = library.search_for(name_of(path));
                folders.push(library.origin.clone());
                self.find(library, &folders, name).is_ok()
            })
    }

    fn check_program(&mut self, path: &'a str, binary: &Binary) {
        if let Some(mode) = self.package.files[path].mode
            && mode & EXECUTABLE_BY_OWNER == 0
        {
            self.loading.errors.insert((path, LoadError::NotExecutable));
        }

        if let Some(loader) = &binary.interpreter
            && !LOADER_FOLDERS.contains(&folder_of(loader))
            && !self.users_bring.contains(name_of(loader))
        {
            let error = LoadError::ForeignLoader(loader.clone());
            self.loading.errors.insert((path, error));
        }
    }

    fn check_versions(&mut self, dependent: &Loaded<'a>, process: &Process) {
        for needed in &dependent.binary.needed_versions {
            let Some(&Some(path)) = process.get(needed.library.as_str()) else {
                self.loading.outside_versions.push((dependent.path, needed));
                continue;
            };

            if let Some(library) = &self.package.files[path].binary
                && !satisfies(library, needed)
            {
                let error = LoadError::LacksVersion {
                    path: path.to_owned(),
                    version: needed.version.clone(),
                };
                self.loading.errors.insert((dependent.path, error));
            }
        }
    }

    /// Returns the libraries of the package that the process did not have yet.
    fn load_all(
        &mut self,
        dependent: &Loaded<'a>,
        needs: &'a [String],
        process: &mut Process<'a>,
    ) -> Vec<Loaded<'a>> {
        let mut added = Vec::new();
        for need in needs {
            if process.contains_key(need.as_str()) {
                continue;
            }

            let library = self.load_one(dependent, need);
            process.insert(need, library.as_ref().map(|library| library.path));
            added.extend(library);
        }
        added
    }

    /// `None` if the package does not supply the library. That is noted as a need of the machine,
    /// and as an error unless machines have the library.
    fn load_one(&mut self, dependent: &Loaded<'a>, need: &'a str) -> Option<Loaded<'a>> {
        let (folders, name) = dependent.search_for(need);
        let error = match self.find(dependent, &folders, name) {
            Ok(library) => return Some(library),
            Err(error) => error,
        };

        if let Some(library) = self.library_of_host(dependent, need) {
            return Some(library);
        }

        self.loading.outside.insert(name);
        if self.machine_has(name, dependent.binary.format) {
            return None;
        }

        if dependent.needs_only_when_called(name) {
            self.loading.delayed_errors.insert((dependent.path, error));
        } else {
            self.loading.errors.insert((dependent.path, error));
        }
        None
    }

    /// The first library of this name in `folders` that the dependent can load. The error is about
    /// the last one that it cannot, if there is one.
    fn find(
        &self,
        dependent: &Loaded<'a>,
        folders: &[String],
        name: &str,
    ) -> Result<Loaded<'a>, LoadError> {
        let namesakes = self.namesakes(name, dependent.binary.format);
        let Some(&first) = namesakes.first() else {
            return Err(LoadError::Missing(name.to_owned()));
        };
        let mut error = LoadError::OutOfReach {
            name: name.to_owned(),
            path: first.to_owned(),
        };

        for origin in folders
            .iter()
            .filter_map(|folder| self.package.resolve(folder))
        {
            let Some(found) = namesakes.iter().find(|path| folder_of(path) == origin) else {
                continue;
            };

            match self.open(dependent.binary, found) {
                Ok((path, binary)) => {
                    return Ok(Loaded {
                        path,
                        binary,
                        origin,
                        inherited: dependent.rpath(),
                    });
                }
                Err(refusal) => error = refusal,
            }
        }
        Err(error)
    }

    /// The paths of the files and links of this name. Only Windows ignores case.
    fn namesakes(&self, name: &str, format: BinaryFormat) -> Vec<&'a str> {
        let Some(paths) = self.by_name.get(&name.to_lowercase()) else {
            return Vec::new();
        };

        let mut paths = paths.clone();
        if format == BinaryFormat::Elf {
            paths.retain(|path| name_of(path) == name);
        }
        paths
    }

    /// The library that `found` leads to, with its own path.
    fn open(&self, dependent: &Binary, found: &str) -> Result<(&'a str, &'a Binary), LoadError> {
        let Some((path, library)) = self.package.binary_at(found) else {
            return Err(LoadError::Unusable(found.to_owned()));
        };

        if dependent.format == BinaryFormat::Pe && self.package.links.contains_key(found) {
            return Err(LoadError::LinkedDll(found.to_owned()));
        }
        if library.machine != dependent.machine || library.kind == BinaryKind::NeverLoaded {
            return Err(LoadError::Unusable(found.to_owned()));
        }
        Ok((path, library))
    }

    fn machine_has(&self, name: &str, format: BinaryFormat) -> bool {
        let is_usual = system::provides(name, format);
        let is_there = match &self.package.wheel {
            Some(wheel) => wheel.can_count_on(name, is_usual),
            None => is_usual,
        };
        is_there || self.users_bring.contains(name)
    }
}

/// The kernel gives a program the stack that its libraries ask for. glibc's `dlopen` refuses such a
/// library, and musl's ignores the request.
fn refuses_executable_stack(root: &Binary) -> bool {
    let is_for_musl = root.needs.iter().any(|need| need.starts_with("libc.musl-"));

    root.kind == BinaryKind::Library && !is_for_musl
}

fn satisfies(library: &Binary, needed: &NeededVersion) -> bool {
    // The loader only warns of a library that needs versions and defines none.
    let is_tolerated = library.defined_versions.is_empty() && !library.needed_versions.is_empty();

    is_tolerated || library.defined_versions.contains(&needed.version)
}
