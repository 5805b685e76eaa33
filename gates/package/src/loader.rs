//! What the loader would do with each binary of a package, on a machine that has only its system's libraries.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;

use globset::GlobMatcher;

use super::{Package, split_path, system};
use gates_host::binary::{Binary, BinaryFormat, BinaryKind, NeededVersion};
use gates_host::glob;

/// Names or globs of libraries, in any case.
pub struct LibraryNames(Vec<GlobMatcher>);

impl LibraryNames {
    pub fn new(patterns: &[String]) -> std::io::Result<LibraryNames> {
        let compile =
            |pattern: &String| Ok(glob::compile(&pattern.to_lowercase())?.compile_matcher());
        patterns
            .iter()
            .map(compile)
            .collect::<Result<_, globset::Error>>()
            .map(LibraryNames)
            .map_err(std::io::Error::other)
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.iter().any(|glob| glob.is_match(name.to_lowercase()))
    }
}

/// Why a binary would not start.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LoadError {
    Missing(String),
    /// The package has the library at `path`, where the loader does not look.
    OutOfReach {
        name: String,
        path: String,
    },
    /// What has that name is no library for this processor.
    Unusable(String),
    LacksVersion {
        path: String,
        version: String,
    },
    /// Windows has no links unless it is in Developer Mode.
    LinkedDll(String),
    NotExecutable,
    ForeignLoader(String),
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            LoadError::Missing(name) => write!(f, "will not find {name}: it is not in the package"),
            LoadError::OutOfReach { name, path } if name.to_lowercase().ends_with(".dll") => {
                write!(f, "will not find {name}: {path} is not beside the program")
            }
            LoadError::OutOfReach { name, path } => write!(
                f,
                "will not find {name}: its run path does not lead from $ORIGIN to {path} \
                 (in CMake, set CMAKE_INSTALL_RPATH or CMAKE_BUILD_RPATH)"
            ),
            LoadError::Unusable(path) => {
                write!(
                    f,
                    "cannot load {path}: it leads nowhere, or is no library for this processor"
                )
            }
            LoadError::LacksVersion { path, version } => {
                write!(f, "needs {version}, and {path} is too old to have it")
            }
            LoadError::LinkedDll(path) => write!(
                f,
                "cannot load {path}: it is a link, which Windows will not unpack"
            ),
            LoadError::NotExecutable => f.write_str("will not start: it is not executable"),
            LoadError::ForeignLoader(path) => write!(
                f,
                "will not start: it names the loader {path}, which users lack"
            ),
        }
    }
}

#[derive(Default)]
pub struct Loading<'a> {
    /// Each with the path of the binary that has it.
    pub errors: BTreeSet<(&'a str, LoadError)>,
    /// As `errors`, for DLLs that are loaded only when they are first called.
    pub delayed_errors: BTreeSet<(&'a str, LoadError)>,
    /// The libraries that the user's machine must have.
    pub outside: BTreeSet<&'a str>,
    /// The symbol versions that those must have, each with a binary that needs it.
    pub outside_versions: Vec<(&'a str, &'a NeededVersion)>,
}

/// A binary that has been loaded, and whose own needs come next.
struct Loaded<'a> {
    path: &'a str,
    binary: &'a Binary,
    /// The folder in which it was found, before any link was followed.
    origin: String,
    /// What the binaries that led to it add to its search: their RPATH, or on Windows the program's folder.
    inherited: Vec<String>,
}

/// The package's files that a process has, by the names that were asked for. `None` for a library from outside.
type InProcess<'a> = BTreeMap<&'a str, Option<&'a str>>;

struct Loader<'a, 'b> {
    package: &'a Package,
    users_bring: &'b LibraryNames,
    /// The paths of all files and links, by their names in lower case.
    by_name: BTreeMap<String, Vec<&'a str>>,
    ever_loaded: BTreeSet<&'a str>,
    loading: Loading<'a>,
}

impl<'a> Loading<'a> {
    pub fn of(package: &'a Package, users_bring: &LibraryNames) -> Loading<'a> {
        let mut by_name: BTreeMap<String, Vec<&str>> = BTreeMap::new();
        for path in package.files.keys().chain(package.links.keys()) {
            by_name
                .entry(split_path(path).1.to_lowercase())
                .or_default()
                .push(path);
        }

        let mut loader = Loader {
            package,
            users_bring,
            by_name,
            ever_loaded: BTreeSet::new(),
            loading: Loading::default(),
        };
        let needed: BTreeSet<&String> = package
            .binaries()
            .flat_map(|(_, binary)| &binary.needs)
            .collect();
        let mut binaries = Vec::from_iter(
            package
                .binaries()
                .filter(|(_, binary)| binary.kind != BinaryKind::NeverLoaded),
        );

        // A library may rely on what loads it, so it stands by itself only if nothing in the package does.
        binaries.sort_by_key(|(path, binary)| {
            let name = binary
                .soname
                .clone()
                .unwrap_or_else(|| split_path(path).1.to_owned());
            (binary.kind != BinaryKind::Program, needed.contains(&name))
        });
        for (path, binary) in binaries {
            if !loader.ever_loaded.contains(path) {
                loader.start(path, binary);
            }
        }
        loader.loading
    }

    /// Describes each system library of this machine that is too old for the package.
    pub fn too_new_for_this_machine(&self, package: &Package) -> Vec<String> {
        let mut copies = BTreeMap::new();
        let mut lines = BTreeMap::new();
        for (path, NeededVersion { library, version }) in &self.outside_versions {
            let Some(user) = &package.files[*path].binary else {
                continue;
            };

            let copy = copies
                .entry((library, user.machine))
                .or_insert_with(|| system::own_copy(library, user));
            if copy
                .as_ref()
                .is_some_and(|copy| !copy.defined_versions.contains(version))
            {
                let line = format!(
                    "{path} needs a newer {library} than this machine's, one with {version}"
                );
                lines.entry(library).or_insert(line);
            }
        }

        lines.into_values().collect()
    }
}

impl<'a> Loader<'a, '_> {
    /// One process: a program, or a library that somebody opens. Needs are loaded breadth first, each name once.
    fn start(&mut self, path: &'a str, binary: &'a Binary) {
        if binary.format == BinaryFormat::Elf && binary.kind == BinaryKind::Program {
            self.check_program(path, binary);
        }

        let origin = split_path(path).0.to_owned();
        let inherited = match (binary.format, binary.kind) {
            (BinaryFormat::Elf, _) => Vec::new(),
            (BinaryFormat::Pe, BinaryKind::Program) => vec![origin.clone()],
            // Whoever opens a DLL also says where its own are, as a wheel does with `os.add_dll_directory`.
            (BinaryFormat::Pe, _) => self
                .package
                .binaries()
                .map(|(path, _)| split_path(path).0.to_owned())
                .collect(),
        };

        let mut in_process = InProcess::new();
        in_process.extend(binary.soname.as_deref().map(|soname| (soname, Some(path))));
        let mut queue = VecDeque::from([Loaded {
            path,
            binary,
            origin,
            inherited,
        }]);
        let mut loaded = Vec::new();

        // Delayed needs come last, so that a DLL which is also needed at the start counts as that.
        while !queue.is_empty() {
            while let Some(user) = queue.pop_front() {
                self.ever_loaded.insert(user.path);
                queue.extend(self.load_all(&user, &user.binary.needs, &mut in_process));
                for needed in &user.binary.needed_versions {
                    self.check_version(
                        user.path,
                        needed,
                        in_process.get(needed.library.as_str()).copied().flatten(),
                    );
                }
                loaded.push(user);
            }
            for user in loaded.drain(..) {
                queue.extend(self.load_all(&user, &user.binary.delayed_needs, &mut in_process));
            }
        }
    }

    /// Returns those of the package that the process did not have yet.
    fn load_all(
        &mut self,
        user: &Loaded<'a>,
        names: &'a [String],
        in_process: &mut InProcess<'a>,
    ) -> Vec<Loaded<'a>> {
        let mut added = Vec::new();
        for name in names {
            if !in_process.contains_key(name.as_str()) {
                let library = self.load(user, name);
                in_process.insert(name, library.as_ref().map(|library| library.path));
                added.extend(library);
            }
        }
        added
    }

    fn check_program(&mut self, path: &'a str, binary: &Binary) {
        if self.package.files[path]
            .mode
            .is_some_and(|mode| mode & 0o100 == 0)
        {
            self.loading.errors.insert((path, LoadError::NotExecutable));
        }
        if let Some(loader) = &binary.interpreter
            && !["/lib", "/lib64", "/usr/lib", "/usr/lib64"].contains(&split_path(loader).0)
            && !self.users_bring.contains(split_path(loader).1)
        {
            self.loading
                .errors
                .insert((path, LoadError::ForeignLoader(loader.clone())));
        }
    }

    fn check_version(&mut self, user: &'a str, needed: &'a NeededVersion, library: Option<&str>) {
        let Some(path) = library else {
            return self.loading.outside_versions.push((user, needed));
        };
        let Some(library) = &self.package.files[path].binary else {
            return;
        };

        // Of a library that needs versions and defines none, the loader only warns.
        let is_tolerated =
            library.defined_versions.is_empty() && !library.needed_versions.is_empty();
        if !is_tolerated && !library.defined_versions.contains(&needed.version) {
            let error = LoadError::LacksVersion {
                path: path.to_owned(),
                version: needed.version.clone(),
            };
            self.loading.errors.insert((user, error));
        }
    }

    /// `None` if the library is not the package's. That is noted, as a need of the machine or as a error.
    fn load(&mut self, user: &Loaded<'a>, name: &'a str) -> Option<Loaded<'a>> {
        let Binary {
            format,
            machine,
            rpath,
            ..
        } = user.binary;
        let mut inherited = folders_from_origin(rpath, &user.origin);
        inherited.extend_from_slice(&user.inherited);
        let (folders, name) = match split_path(name) {
            (folder, file) if folder.starts_with("$ORIGIN") => (
                folders_from_origin(&[folder.to_owned()], &user.origin),
                file,
            ),
            _ if user.binary.uses_rpath() => (inherited.clone(), name),
            _ => (
                folders_from_origin(user.binary.run_path(), &user.origin),
                name,
            ),
        };

        let is_named = |path: &&str| *format == BinaryFormat::Pe || split_path(path).1 == name;
        let namesakes = Vec::from_iter(
            self.by_name
                .get(&name.to_lowercase())
                .into_iter()
                .flatten()
                .copied()
                .filter(is_named),
        );

        let mut error = match namesakes.first() {
            Some(path) => LoadError::OutOfReach {
                name: name.to_owned(),
                path: (*path).to_owned(),
            },
            None => LoadError::Missing(name.to_owned()),
        };

        for origin in folders
            .iter()
            .filter_map(|folder| self.package.resolve(folder))
        {
            let Some(found) = namesakes.iter().find(|path| split_path(path).0 == origin) else {
                continue;
            };

            let file = self
                .package
                .resolve(found)
                .and_then(|real| self.package.files.get_key_value(&real));
            match file.and_then(|(path, file)| Some((path, file.binary.as_ref()?))) {
                Some(_)
                    if *format == BinaryFormat::Pe && self.package.links.contains_key(*found) =>
                {
                    error = LoadError::LinkedDll((*found).to_owned());
                }
                Some((path, binary))
                    if binary.machine == *machine && binary.kind != BinaryKind::NeverLoaded =>
                {
                    return Some(Loaded {
                        path,
                        binary,
                        origin,
                        inherited,
                    });
                }
                _ => error = LoadError::Unusable((*found).to_owned()),
            }
        }

        self.loading.outside.insert(name);
        if system::provides(name, *format)
            || self.users_bring.contains(name)
            || self.comes_with_python(name)
        {
            return None;
        }

        let is_delayed =
            *format == BinaryFormat::Pe && !user.binary.needs.iter().any(|need| need == name);
        let errors = if is_delayed {
            &mut self.loading.delayed_errors
        } else {
            &mut self.loading.errors
        };

        errors.insert((user.path, error));
        None
    }

    fn comes_with_python(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        self.package.is_wheel
            && name.ends_with(".dll")
            && (name.starts_with("python3") || name.starts_with("vcruntime140"))
    }
}

/// The entries of a run path that do not depend on where the package is unpacked.
fn folders_from_origin(run_path: &[String], origin: &str) -> Vec<String> {
    run_path
        .iter()
        .filter_map(|folder| Some(format!("{origin}{}", folder.strip_prefix("$ORIGIN")?)))
        .collect()
}
