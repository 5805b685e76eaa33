//! Where xtask can get a tool by itself, and where it then keeps it.

use std::path::{Path, PathBuf};

use super::{conda, python};
use gates_config::eval::{EvalError, Scope};
use gates_config::{Templated, Tool};
use gates_host::store::Home;
use gates_host::{Os, files, hash};

/// Holds just the tool's own programs. All of an environment's would shadow the system's python or openssl.
pub(super) const OWN_PROGRAMS: &str = "xtask-bin";
/// How far below an archive's top its program is looked for.
const DEEPEST_PROGRAM: usize = 6;

pub(super) enum Origin {
    Url { url: String, sha256: String },
    Pypi(Vec<String>),
    Conda(Vec<String>),
}

pub(super) struct ToolSource {
    pub origin: Origin,
    /// Under `GATES_HOME`. It may not be there yet.
    pub folder: PathBuf,
}

/// A program, with the folders that steps need on PATH to get that one.
pub(super) struct Candidate {
    pub program: PathBuf,
    pub path: Vec<PathBuf>,
}

impl Candidate {
    pub fn with_own_folder(program: PathBuf) -> Candidate {
        Candidate {
            path: program.parent().map(Path::to_owned).into_iter().collect(),
            program,
        }
    }

    pub fn as_it_is(program: PathBuf) -> Candidate {
        Candidate {
            program,
            path: Vec::new(),
        }
    }
}

impl Origin {
    fn of(scope: &Scope, tool: &Tool) -> Result<Option<Origin>, EvalError> {
        if let (Some(url), Some(sha256)) = (scope.optional_text(tool.url.as_ref())?, &tool.sha256) {
            return Ok(Some(Origin::Url {
                url,
                sha256: scope.text(sha256)?.trim().to_lowercase(),
            }));
        }

        let packages = |key: &Option<Templated>| {
            let here = key.as_ref().and_then(|value| scope.on_this_system(value));
            here.map(|value| scope.texts(value)).transpose()
        };

        match packages(&tool.pypi)? {
            Some(packages) => Ok(Some(Origin::Pypi(packages))),
            None => Ok(packages(&tool.conda)?.map(Origin::Conda)),
        }
    }

    fn key(&self) -> String {
        let (kind, parts) = match self {
            Origin::Url { url, sha256 } => ("url", vec![url.clone(), sha256.clone()]),
            Origin::Pypi(packages) => ("pypi", packages.clone()),
            Origin::Conda(packages) => ("conda", packages.clone()),
        };
        hash::of_texts(
            [Os::HERE.name(), kind]
                .into_iter()
                .chain(parts.iter().map(String::as_str)),
        )
    }
}

impl ToolSource {
    pub fn of(
        scope: &Scope,
        name: &str,
        tool: &Tool,
        home: &Home,
    ) -> Result<Option<ToolSource>, EvalError> {
        Ok(Origin::of(scope, tool)?.map(|origin| ToolSource::new(origin, name, home)))
    }

    pub fn new(origin: Origin, name: &str, home: &Home) -> ToolSource {
        let name: String = name
            .chars()
            .filter(char::is_ascii_alphanumeric)
            .take(20)
            .collect();
        let folder = home.tools().join(format!("{name}-{}", &origin.key()[..16]));
        ToolSource { origin, folder }
    }

    pub fn is_usable(&self, folder: &Path) -> bool {
        match self.origin {
            Origin::Pypi(_) => python::is_usable(folder),
            Origin::Url { .. } | Origin::Conda(_) => folder.is_dir(),
        }
    }

    /// The program, once it is installed.
    pub fn find(&self, program: &str) -> Option<Candidate> {
        let path = match self.origin {
            Origin::Conda(_) if Os::HERE == Os::Windows => {
                conda::windows_path(&self.folder, program)
            }
            Origin::Conda(_) if program == "nvcc" => vec![self.folder.join("bin")],
            // NVIDIA's wheels put a whole toolkit into site-packages/nvidia/cu13.
            Origin::Pypi(_) if program == "nvcc" => {
                return find_below(&self.folder, "bin/nvcc").map(Candidate::with_own_folder);
            }
            Origin::Conda(_) | Origin::Pypi(_) => vec![self.folder.join(OWN_PROGRAMS)],
            Origin::Url { .. } => {
                return find_below(&self.folder, program).map(Candidate::with_own_folder);
            }
        };

        let program =
            which::which_in(program, std::env::join_paths(&path).ok(), &self.folder).ok()?;
        Some(Candidate { program, path })
    }
}

/// The shallowest file whose path ends with the program's.
fn find_below(top: &Path, program: &str) -> Option<PathBuf> {
    let names = [
        format!("{program}{}", Os::HERE.exe_suffix()),
        program.to_owned(),
    ];
    let mut level = vec![top.to_owned()];
    for _ in 0..DEEPEST_PROGRAM {
        let mut paths = level
            .iter()
            .flat_map(|folder| names.iter().map(move |name| folder.join(name)));
        if let Some(found) = paths.find(|path| path.is_file()) {
            return Some(found);
        }

        let entries = level
            .iter()
            .flat_map(|folder| files::list(folder).unwrap_or_default());
        level = entries
            .map(|entry| entry.path())
            .filter(|path| path.is_dir())
            .collect();
    }
    None
}
