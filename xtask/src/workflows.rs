//! The files in .github/workflows that are generated from a project's config.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use gates_ci::{CargoAlias, Generated, Repository};
use gates_config::Config;
use gates_host::{files, git};

use crate::error::Error;
use crate::project::Project;

const FOLDER: &str = ".github/workflows";

pub struct Workflows {
    config: Arc<Config>,
    top: PathBuf,
    repository: Repository,
    /// The files there that say that they come from this config.
    own: Vec<PathBuf>,
}

pub struct WorkflowFile {
    pub path: PathBuf,
    /// From the top of the repository.
    pub name: String,
    pub text: String,
    pub warnings: Vec<String>,
    pub needs_xtask_on_path: bool,
    /// What the file holds now.
    pub found: Option<String>,
    pub is_somebody_elses: bool,
}

impl WorkflowFile {
    pub fn is_current(&self) -> bool {
        self.found.as_ref() == Some(&self.text)
    }
}

fn read_text(path: &Path) -> Option<String> {
    Some(
        encoding_rs::UTF_8
            .decode(&std::fs::read(path).ok()?)
            .0
            .replace("\r\n", "\n"),
    )
}

impl Workflows {
    /// A project that keeps its workflows in its own folder, as an example does, counts as a repository.
    pub fn find(project: &Project, config: Arc<Config>) -> Workflows {
        let alone = Workflows::under(&project.root, project, config.clone());
        match git::top_of(&project.root) {
            Some(top) if top != project.root && alone.own.is_empty() => {
                Workflows::under(top, project, config)
            }
            _ => alone,
        }
    }

    fn under(top: &Path, project: &Project, config: Arc<Config>) -> Workflows {
        let root = &project.root;
        let mut up_to_top = root
            .ancestors()
            .take_while(|folder| folder.starts_with(top));
        let alias = up_to_top.find_map(|folder| {
            let from_top = if folder == top {
                String::new()
            } else {
                files::shown(folder, top) + "/"
            };
            CargoAlias::find(&read_text(&folder.join(".cargo/config.toml"))?, &from_top)
        });
        let repository = Repository {
            folder: (root != top).then(|| files::shown(root, top)),
            config_file: project
                .has_config_override()
                .then(|| relative(&project.config_file, root)),
            alias,
            has_lfs: read_text(&top.join(".gitattributes"))
                .is_some_and(|text| text.contains("filter=lfs")),
            has_submodules: top.join(".gitmodules").exists(),
        };
        let header = repository.header();
        let mut own = Vec::from_iter(
            files::list(&top.join(FOLDER))
                .unwrap_or_default()
                .iter()
                .map(|file| file.path()),
        );
        own.retain(|path| read_text(path).is_some_and(|text| text.lines().next() == Some(&header)));
        own.sort();
        Workflows {
            config,
            top: top.to_owned(),
            repository,
            own,
        }
    }

    /// Whether the project has asked for workflows at all.
    pub fn are_in_use(&self) -> bool {
        !self.own.is_empty() || !self.config.ci.workflow.0.is_empty()
    }

    pub fn generate(&self, name: &str) -> Result<WorkflowFile, Error> {
        let Generated {
            text,
            warnings,
            needs_xtask_on_path,
        } = gates_ci::generate(&self.config, &self.repository, name)?;
        let path = match &self.own[..] {
            // The config gives it no name, so the user has chosen one.
            [only] if self.config.ci.workflow.0.is_empty() => only.clone(),
            _ => self.top.join(FOLDER).join(format!("{name}.yml")),
        };

        let found = read_text(&path);
        let is_somebody_elses =
            found.as_ref().is_some_and(|text| !text.is_empty()) && !self.own.contains(&path);
        Ok(WorkflowFile {
            name: files::shown(&path, &self.top),
            path,
            text,
            warnings,
            needs_xtask_on_path,
            found,
            is_somebody_elses,
        })
    }

    /// The names of this config's files that are not among `all`. GitHub would still run them.
    pub fn left_over(&self, all: &[WorkflowFile]) -> Vec<String> {
        let others = self
            .own
            .iter()
            .filter(|path| all.iter().all(|file| file.path != **path));
        others.map(|path| files::shown(path, &self.top)).collect()
    }
}

/// A workflow holds no path of the machine that generated it.
fn relative(path: &Path, root: &Path) -> String {
    files::slashed(&files::relative(path, root))
}
