//! What comes of loading every binary of a package. `loader.rs` works it out.

use std::collections::{BTreeMap, BTreeSet};

use gates_host::binary::NeededVersion;

use crate::package::Package;
use crate::system;

/// Why a binary would not start. Its text follows the binary's path, and a binary's errors are
/// reported in the order of these variants.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub(crate) enum LoadError {
    #[error("will not find {0}: it is not in the package")]
    Missing(String),
    /// The package has the library at `path`, where the loader does not look.
    #[error("will not find {name}: {}", why_out_of_reach(.name, .path))]
    OutOfReach { name: String, path: String },
    #[error("cannot load {0}: it leads nowhere, or is no library for this processor")]
    Unusable(String),
    #[error("needs {version}, and {path} is too old to have it")]
    LacksVersion { path: String, version: String },
    /// `library` is the file of the package that should have it, if that is known.
    #[error("needs the symbol {name}, which {}", who_lacks(.library))]
    LacksSymbol {
        name: String,
        library: Option<String>,
    },
    #[error("opens {0} at run time, which is not beside it")]
    LacksCompanion(String),
    #[error(
        "asks for an executable stack, so glibc 2.41 and later refuse to open it; link it with `-Wl,-z,noexecstack`"
    )]
    ExecutableStack,
    /// Windows has no links unless it is in Developer Mode.
    #[error("cannot load {0}: it is a link, which Windows will not unpack")]
    LinkedDll(String),
    #[error("will not start: it is not executable")]
    NotExecutable,
    #[error("will not start: it names the loader {0}, which users lack")]
    ForeignLoader(String),
}

fn who_lacks(library: &Option<String>) -> String {
    match library {
        Some(library) => format!("{library} lacks"),
        None => "none of its libraries has".to_owned(),
    }
}

fn why_out_of_reach(name: &str, path: &str) -> String {
    if name.to_lowercase().ends_with(".dll") {
        return format!("{path} is not beside the program or module");
    }

    format!(
        "its run path does not lead from $ORIGIN to {path} (in CMake, set CMAKE_INSTALL_RPATH or \
         CMAKE_BUILD_RPATH)"
    )
}

/// The libraries that a process has, by the names that were asked for. Each has its path in the
/// package, or `None` if it comes from outside.
pub(crate) type Process<'a> = BTreeMap<&'a str, Option<&'a str>>;

/// The outcome for a machine that has only its system's libraries.
#[derive(Default)]
pub(crate) struct Loading<'a> {
    /// Each with the path of the binary that has the error.
    pub errors: BTreeSet<(&'a str, LoadError)>,
    /// As `errors`, for DLLs that are loaded only when they are first called.
    pub delayed_errors: BTreeSet<(&'a str, LoadError)>,
    /// The libraries that the user's machine must have.
    pub outside: BTreeSet<&'a str>,
    /// The symbol versions that those libraries must have, each after a binary that needs it.
    pub outside_versions: Vec<(&'a str, &'a NeededVersion)>,
}

/// A system library of this machine that lacks a symbol version which the binary at `path` needs.
#[derive(Debug, thiserror::Error)]
#[error("{path} needs a newer {library} than this machine's, one with {version}")]
pub(crate) struct OutdatedLibrary<'a> {
    path: &'a str,
    library: &'a str,
    version: &'a str,
}

impl<'a> Loading<'a> {
    /// Each system library of this machine that is too old for the package, once.
    pub fn outdated_on_this_machine(&self, package: &Package) -> Vec<OutdatedLibrary<'a>> {
        let mut installed_copies = BTreeMap::new();
        let mut outdated = BTreeMap::new();

        for &(path, NeededVersion { library, version }) in &self.outside_versions {
            let Some(binary) = &package.files[path].binary else {
                continue;
            };

            let installed_copy = installed_copies
                .entry((library, binary.machine))
                .or_insert_with(|| system::installed_copy(library, binary.machine));
            if let Some((_, installed_copy)) = installed_copy
                && !installed_copy.defined_versions.contains(version)
            {
                outdated.entry(library).or_insert(OutdatedLibrary {
                    path,
                    library,
                    version,
                });
            }
        }

        outdated.into_values().collect()
    }
}
