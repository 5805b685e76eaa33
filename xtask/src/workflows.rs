//! The files in .github/workflows that are generated from a project's config.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gates_ci::{CargoAlias, ConfigLocation, Repository, github};
use gates_config::Config;
use gates_host::{files, git, text};

use crate::error::Error;
use crate::project::Project;

const FOLDER: &str = ".github/workflows";

/// The workflows of one config.
pub struct Workflows {
    config: Arc<Config>,
    root: PathBuf,
    /// The folder that holds .github.
    top: PathBuf,
    location: ConfigLocation,
    /// The workflow files whose first line says that they come from this config.
    own_files: Vec<PathBuf>,
}

/// A workflow as the config has it, and the file that is to hold it.
pub struct WorkflowFile {
    pub path: PathBuf,
    /// The path from the top of the repository.
    pub name: String,
    pub generated: github::Generated,
    /// What the file holds. `None` if there is no file.
    pub found: Option<String>,
    /// Whether the file holds something that was not generated from this config.
    pub is_foreign: bool,
}

impl WorkflowFile {
    pub fn is_current(&self) -> bool {
        match &self.found {
            Some(found) => github::is_same_workflow(found, &self.generated.text),
            None => false,
        }
    }
}

impl From<github::Error> for Error {
    fn from(error: github::Error) -> Error {
        match error {
            github::Error::Plan(error) => error.into(),
            github::Error::Config(error) => Error::Config(error),
            github::Error::FolderIsExpression(_) | github::Error::Yaml(_) => Error::usage(error),
        }
    }
}

impl Workflows {
    /// A project that keeps its workflows in its own folder, as an example does, counts as a
    /// repository.
    pub fn find(project: &Project, config: Arc<Config>) -> Workflows {
        let in_project = Workflows::under(&project.root, project, config.clone());

        match git::top_of(&project.root) {
            Some(top) if top != project.root && in_project.own_files.is_empty() => {
                tracing::debug!(
                    "the workflows belong in the repository at {}",
                    top.display()
                );
                Workflows::under(top, project, config)
            }
            _ => in_project,
        }
    }

    fn under(top: &Path, project: &Project, config: Arc<Config>) -> Workflows {
        let root = &project.root;
        let mut location = ConfigLocation {
            folder: folder_from_top(root, top),
            file: None,
        };

        // The path is relative, since a workflow holds no path of the machine that generated it.
        if project.has_config_override() {
            location.file = Some(files::slashed(&files::relative(&project.config_file, root)));
        }

        Workflows {
            config,
            root: root.clone(),
            top: top.to_owned(),
            own_files: files_with_header(&top.join(FOLDER), &github::header(&location)),
            location,
        }
    }

    /// Whether the project has asked for workflows at all.
    pub fn are_in_use(&self) -> bool {
        !self.own_files.is_empty() || self.has_named_workflows()
    }

    fn has_named_workflows(&self) -> bool {
        !self.config.ci.workflow.0.is_empty()
    }

    pub fn generate(&self, name: &str) -> Result<WorkflowFile, Error> {
        let generated = github::generate(&self.config, &self.repository()?, name)?;

        let path = match &self.own_files[..] {
            // The config does not name its one workflow, so the file's name is the user's choice.
            [only] if !self.has_named_workflows() => only.clone(),
            _ => self.top.join(FOLDER).join(format!("{name}.yml")),
        };

        let found = read_workflow(&path)?;
        let has_content = found.as_ref().is_some_and(|text| !text.is_empty());
        Ok(WorkflowFile {
            name: files::shown(&path, &self.top),
            is_foreign: has_content && !self.own_files.contains(&path),
            path,
            generated,
            found,
        })
    }

    /// The names of this config's files that are not among `all`. GitHub would still run them.
    pub fn left_over(&self, all: &[WorkflowFile]) -> Vec<String> {
        self.own_files
            .iter()
            .filter(|path| all.iter().all(|file| file.path != **path))
            .map(|path| files::shown(path, &self.top))
            .collect()
    }

    fn repository(&self) -> io::Result<Repository> {
        let attributes = text::read_if_present(&self.top.join(".gitattributes"))?;

        Ok(Repository {
            location: self.location.clone(),
            alias: self.cargo_alias()?,
            has_lfs: attributes.is_some_and(|text| text.contains("filter=lfs")),
            has_submodules: self.top.join(".gitmodules").exists(),
        })
    }

    /// The nearest alias, from the project's folder up to the top of the repository.
    fn cargo_alias(&self) -> io::Result<Option<CargoAlias>> {
        for folder in self.root.ancestors() {
            if !folder.starts_with(&self.top) {
                break;
            }

            let path = folder.join(".cargo/config.toml");
            let Some(text) = text::read_if_present(&path)? else {
                continue;
            };

            let from_top = folder_from_top(folder, &self.top);
            if let Some(alias) = CargoAlias::find(&text, from_top.as_deref()) {
                tracing::debug!("found the alias `cargo xtask` in {}", path.display());
                return Ok(Some(alias));
            }
        }
        Ok(None)
    }
}

/// `None` for the top itself.
fn folder_from_top(folder: &Path, top: &Path) -> Option<String> {
    (folder != top).then(|| files::shown(folder, top))
}

/// With LF line ends, whatever git has checked out.
fn read_workflow(path: &Path) -> io::Result<Option<String>> {
    let text = text::read_if_present(path)?;
    Ok(text.map(|text| text.replace("\r\n", "\n")))
}

/// The files of a folder that start with a line, sorted. The folder also holds other people's
/// files, so the search goes on past any that cannot be read.
fn files_with_header(folder: &Path, header: &str) -> Vec<PathBuf> {
    let entries = match files::list(folder) {
        Ok(entries) => entries,
        Err(error) => {
            tracing::debug!("found no workflows: {error}");
            return Vec::new();
        }
    };

    let mut paths = Vec::new();
    for path in entries.iter().map(|entry| entry.path()) {
        match text::read(&path) {
            Ok(text) if text.lines().next() == Some(header) => paths.push(path),
            Ok(_) => tracing::trace!("{} does not come from this config", path.display()),
            Err(error) => tracing::debug!("passing over an entry among the workflows: {error}"),
        }
    }
    paths
}
