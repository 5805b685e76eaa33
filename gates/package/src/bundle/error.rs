//! Why `bundle` fails. Paths in these errors are as they are shown to the user.

use std::fmt;

use gates_exec::step::Failure;

#[derive(Debug, thiserror::Error)]
pub(super) enum BundleError {
    #[error("`into` is {into}, which is not inside {dir}")]
    IntoIsOutside { into: String, dir: String },
    #[error("{dir} holds no program and no library")]
    NoBinaries { dir: String },
    #[error(
        "{dependent} names {library} by its path, so no copy would be used; give that library a \
         plain name as its SONAME"
    )]
    NeedIsAPath { dependent: String, library: String },
    #[error(
        "{program} loads {loaded}, but another binary loads {taken}, which differs; give them folders of their own, or name the one to ship in `also`"
    )]
    NameIsTaken {
        program: String,
        loaded: String,
        taken: String,
    },
    #[error("{link} is a link that leads out of the package")]
    LinkLeavesPackage { link: String },
    #[error("cannot find {}; add its folder to `search`, or its name to `exclude`", listed(.0))]
    NotFound(Vec<MissingLibrary>),
}

impl From<BundleError> for Failure {
    fn from(error: BundleError) -> Failure {
        Failure::error(error)
    }
}

/// A library that was not found.
#[derive(Debug)]
pub(super) enum MissingLibrary {
    /// An entry of `also`.
    Named(String),
    Needed {
        name: String,
        dependent: String,
        /// Where the caller's `LD_LIBRARY_PATH` has the library, which alone does not count.
        on_library_path: Option<String>,
    },
}

impl fmt::Display for MissingLibrary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            MissingLibrary::Named(pattern) => write!(f, "{pattern} (named in `also`)"),
            MissingLibrary::Needed {
                name,
                dependent,
                on_library_path,
            } => {
                write!(f, "{name} (needed by {dependent}")?;
                if let Some(path) = on_library_path {
                    write!(f, "; only LD_LIBRARY_PATH has it, as {path}")?;
                }
                f.write_str(")")
            }
        }
    }
}

fn listed(libraries: &[MissingLibrary]) -> String {
    let texts: Vec<String> = libraries.iter().map(ToString::to_string).collect();
    texts.join(", ")
}
