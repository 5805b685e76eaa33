//! The files for GitHub and GitLab that are generated from a project's config.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gates_ci::{CargoAlias, ConfigLocation, Generated, Repository, github, gitlab};
use gates_config::Config;
use gates_host::{files, git, text};

use crate::error::Error;
use crate::project::Project;

const FOLDER: &str = ".github/workflows";

#[derive(Clone, Copy, PartialEq)]
pub enum Provider {
    Github,
    Gitlab,
}

impl Provider {
    /// The word after `xtask ci`.
    pub fn command(self) -> &'static str {
        match self {
            Provider::Github => github::COMMAND,
            Provider::Gitlab => gitlab::COMMAND,
        }
    }
}

/// The workflows of one config, for one provider.
pub struct Workflows {
    pub provider: Provider,
    config: Arc<Config>,
    root: PathBuf,
    /// The folder that holds .github or .gitlab-ci.yml.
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
    pub generated: Generated,
    /// What the file holds. `None` if there is no file.
    pub found: Option<String>,
    /// Whether the file holds something that was not generated from this config.
    pub is_foreign: bool,
}

impl WorkflowFile {
    pub fn is_current(&self) -> bool {
        match &self.found {
            Some(found) => gates_ci::is_same_workflow(found, &self.generated.text),
            None => false,
        }
    }
}

impl From<gates_ci::Error> for Error {
    fn from(error: gates_ci::Error) -> Error {
        match error {
            gates_ci::Error::Plan(error) => error.into(),
            gates_ci::Error::Config(error) => Error::Config(error),
            gates_ci::Error::FolderIsExpression(_) | gates_ci::Error::Yaml(_) => {
                Error::usage(error)
            }
        }
    }
}

impl Workflows {
    /// A project that keeps its workflows in its own folder, as an example does, counts as a
    /// repository.
    pub fn find(project: &Project, config: Arc<Config>, provider: Provider) -> Workflows {
        let in_project = Workflows::under(&project.root, project, config.clone(), provider);

        match git::top_of(&project.root) {
            Some(top) if top != project.root && in_project.own_files.is_empty() => {
                tracing::debug!(
                    "the workflows belong in the repository at {}",
                    top.display()
                );
                Workflows::under(top, project, config, provider)
            }
            _ => in_project,
        }
    }

    fn under(top: &Path, project: &Project, config: Arc<Config>, provider: Provider) -> Workflows {
        let root = &project.root;
        let mut location = ConfigLocation {
            folder: folder_from_top(root, top),
            file: None,
        };

        // The path is relative, since a workflow holds no path of the machine that generated it.
        if project.has_config_override() {
            location.file = Some(files::slashed(&files::relative(&project.config_file, root)));
        }

        let candidates = match provider {
            Provider::Github => files_in(&top.join(FOLDER)),
            Provider::Gitlab => {
                let mut names = vec![gitlab::file_of(&config), gitlab::USUAL_FILE];
                names.dedup();
                names.iter().map(|name| top.join(name)).collect()
            }
        };
        let header = gates_ci::header(provider.command(), &location);

        Workflows {
            provider,
            config,
            root: root.clone(),
            top: top.to_owned(),
            own_files: with_header(candidates, &header),
            location,
        }
    }

    /// Whether some file has been written from this config.
    pub fn has_files(&self) -> bool {
        !self.own_files.is_empty()
    }

    pub fn has_named_workflows(&self) -> bool {
        !self.config.ci.workflow.0.is_empty()
    }

    /// GitHub has a file for each workflow, and GitLab one for all.
    pub fn generate_all(&self) -> Result<Vec<WorkflowFile>, Error> {
        if self.provider == Provider::Github {
            let names = gates_ci::workflow_names(&self.config);
            return names
                .into_iter()
                .map(|name| self.generate_for_github(name))
                .collect();
        }

        let generated = gitlab::generate(&self.config, &self.repository()?)?;
        let path = self.top.join(gitlab::file_of(&self.config));
        Ok(vec![self.file_at(path, generated)?])
    }

    pub fn generate_for_github(&self, name: &str) -> Result<WorkflowFile, Error> {
        let generated = github::generate(&self.config, &self.repository()?, name)?.file;

        let path = match &self.own_files[..] {
            // The config does not name its one workflow, so the file's name is the user's choice.
            [only] if !self.has_named_workflows() => only.clone(),
            _ => self.top.join(FOLDER).join(format!("{name}.yml")),
        };
        self.file_at(path, generated)
    }

    pub fn jobs_digest_for_github(&self, name: &str) -> Result<String, Error> {
        Ok(github::generate(&self.config, &self.repository()?, name)?.jobs_digest)
    }

    fn file_at(&self, path: PathBuf, generated: Generated) -> Result<WorkflowFile, Error> {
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

    /// The names of this config's files that are not among `all`. They would still run.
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

/// Sorted.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    match files::list(folder) {
        Ok(entries) => entries.iter().map(|entry| entry.path()).collect(),
        Err(error) => {
            tracing::debug!("found no workflows: {error}");
            Vec::new()
        }
    }
}

/// The files that start with a line. Some are other people's, so the search goes on past any that
/// cannot be read.
fn with_header(candidates: Vec<PathBuf>, header: &str) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for path in candidates {
        match text::read(&path) {
            Ok(text) if text.lines().next() == Some(header) => paths.push(path),
            Ok(_) => tracing::trace!("{} does not come from this config", path.display()),
            Err(error) => tracing::debug!("passing over an entry among the workflows: {error}"),
        }
    }
    paths
}
