//! Where xtask can get a tool by itself, and where it then keeps the tool.

use std::path::{Path, PathBuf};

use gates_config::eval::{EvalError, Scope, ToolFacts};
use gates_config::{Templated, Tool};
use gates_host::compilers::NVCC;
use gates_host::store::Home;
use gates_host::{Os, hash};
use tracing::debug;

use crate::folder::entries_if_readable;
use crate::{conda, python};

/// A folder with just the tool's own programs. With all of an environment's programs on PATH, its
/// python or openssl would hide the system's.
pub(crate) const OWN_PROGRAMS: &str = "xtask-bin";
/// How far below an archive's top its program is looked for.
const DEEPEST_PROGRAM: usize = 6;
/// How much of a tool's name goes into the name of its folder.
const LONGEST_FOLDER_PREFIX: usize = 20;

/// Where a tool is fetched from.
pub(crate) enum Origin {
    Url { url: String, sha256: String },
    Pypi(Vec<String>),
    Conda(Vec<String>),
}

impl Origin {
    fn of(scope: &Scope, tool: &Tool) -> Result<Option<Origin>, EvalError> {
        if let Some(url) = scope.optional_text(tool.url.as_ref())?
            && let Some(sha256) = &tool.sha256
        {
            let sha256 = scope.text(sha256)?.trim().to_lowercase();
            return Ok(Some(Origin::Url { url, sha256 }));
        }

        if let Some(packages) = packages_here(scope, tool.pypi.as_ref())? {
            return Ok(Some(Origin::Pypi(packages)));
        }
        Ok(packages_here(scope, tool.conda.as_ref())?.map(Origin::Conda))
    }

    fn key(&self) -> String {
        let mut parts = vec![Os::HERE.name()];
        match self {
            Origin::Url { url, sha256 } => parts.extend(["url", url, sha256]),
            Origin::Pypi(packages) => {
                parts.push("pypi");
                parts.extend(packages.iter().map(String::as_str));
            }
            Origin::Conda(packages) => {
                parts.push("conda");
                parts.extend(packages.iter().map(String::as_str));
            }
        }
        hash::of_texts(parts)
    }
}

/// `None` if the key is absent, or has a value only for another system.
fn packages_here(scope: &Scope, key: Option<&Templated>) -> Result<Option<Vec<String>>, EvalError> {
    match key.and_then(|key| scope.on_this_system(key)) {
        Some(value) => Ok(Some(scope.texts(value)?)),
        None => Ok(None),
    }
}

/// A tool's origin, and the folder that it is installed in.
pub(crate) struct ToolSource {
    pub origin: Origin,
    /// Under `GATES_HOME`. It may not exist yet.
    pub folder: PathBuf,
}

impl ToolSource {
    /// `None` for a tool that has no `url`, `pypi` or `conda` on this system.
    pub fn of(
        scope: &Scope,
        name: &str,
        tool: &Tool,
        home: &Home,
    ) -> Result<Option<ToolSource>, EvalError> {
        let origin = Origin::of(scope, tool)?;
        Ok(origin.map(|origin| ToolSource::new(origin, name, home)))
    }

    pub fn new(origin: Origin, name: &str, home: &Home) -> ToolSource {
        let prefix: String = name
            .chars()
            .filter(char::is_ascii_alphanumeric)
            .take(LONGEST_FOLDER_PREFIX)
            .collect();
        let key = origin.key();

        let folder = home.tools().join(format!("{prefix}-{}", &key[..16]));
        ToolSource { origin, folder }
    }

    /// Whether a finished installation in `folder` still works.
    pub fn is_usable(&self, folder: &Path) -> bool {
        match self.origin {
            Origin::Pypi(_) => python::is_usable(folder),
            Origin::Url { .. } | Origin::Conda(_) => folder.is_dir(),
        }
    }

    /// The program, once the source is installed.
    pub fn find(&self, program: &str) -> Option<Candidate> {
        let top = &self.folder;
        let found = match self.origin {
            Origin::Url { .. } => find_below(top, program),
            Origin::Conda(_) if Os::HERE == Os::Windows => {
                self.find_in(conda::windows_path(top, program), program)
            }
            Origin::Conda(_) if program == NVCC => self.find_in(vec![top.join("bin")], program),
            // NVIDIA's wheels put a whole toolkit into site-packages/nvidia/cu13.
            Origin::Pypi(_) if program == NVCC => find_below(top, "bin/nvcc"),
            Origin::Conda(_) | Origin::Pypi(_) => {
                self.find_in(vec![top.join(OWN_PROGRAMS)], program)
            }
        };

        if found.is_none() {
            debug!("{} has no program {program}", top.display());
        }
        found
    }

    /// Looks for the program as if `path` were PATH.
    fn find_in(&self, path: Vec<PathBuf>, program: &str) -> Option<Candidate> {
        let search_path = std::env::join_paths(&path)
            .inspect_err(|error| debug!("{} cannot go on PATH: {error}", self.folder.display()))
            .ok();

        let program = which::which_in(program, search_path, &self.folder).ok()?;
        Some(Candidate { program, path })
    }
}

/// The shallowest file whose path ends with `program`. The search goes level by level and follows
/// links, which the host's walker does not.
fn find_below(top: &Path, program: &str) -> Option<Candidate> {
    let with_suffix = format!("{program}{}", Os::HERE.exe_suffix());

    let mut level = vec![top.to_owned()];
    for _ in 0..DEEPEST_PROGRAM {
        for folder in &level {
            let paths = [folder.join(&with_suffix), folder.join(program)];
            if let Some(found) = paths.into_iter().find(|path| path.is_file()) {
                return Some(Candidate::with_own_folder(found));
            }
        }

        level = level
            .iter()
            .flat_map(|folder| entries_if_readable(folder))
            .map(|entry| entry.path())
            .filter(|path| path.is_dir())
            .collect();
    }
    None
}

/// A program that may be the wanted tool.
pub(crate) struct Candidate {
    pub program: PathBuf,
    /// The folders that steps need on PATH to get this very program.
    path: Vec<PathBuf>,
}

impl Candidate {
    /// A program whose folder must be put on PATH.
    pub fn with_own_folder(program: PathBuf) -> Candidate {
        let path = program.parent().map(Path::to_owned).into_iter().collect();
        Candidate { program, path }
    }

    /// A program for which PATH stays as it is.
    pub fn leaving_path(program: PathBuf) -> Candidate {
        let path = Vec::new();
        Candidate { program, path }
    }

    pub fn into_facts(self, version: Option<String>) -> ToolFacts {
        ToolFacts {
            version,
            program: self.program,
            path: self.path,
            ..ToolFacts::default()
        }
    }
}
