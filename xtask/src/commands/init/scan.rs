//! What is in the folder in which `init` runs.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::Arc;

use gates_host::RelPath;
use gates_host::env::Env;
use gates_host::file_set::FileSet;
use gates_host::glob::Pattern;
use gates_host::ignored::Rules;
use gates_host::process::Owner;
use gates_host::{files, git};
use hooks::pre_commit::ConfigFile;

use crate::error::Error;
use crate::project::Project;

/// Folders that hold other people's code, or a build's, and so say nothing about this project.
const FOREIGN_FOLDERS: [&str; 12] = [
    "3rdparty",
    "CMakeFiles",
    "_deps",
    "deps",
    "extern",
    "external",
    "externals",
    "submodules",
    "third-party",
    "third_party",
    "thirdparty",
    "vendor",
];

pub const SOURCE_ENDINGS: [&str; 5] = [".c", ".cc", ".cpp", ".cxx", ".cu"];

pub struct Scan<'a> {
    pub root: &'a Path,
    pub env: &'a Env,
    pub owner: &'a Owner,
    /// The folder's name, fit for a package.
    pub name: String,
    /// Paths from the root, without vendored code and without what git ignores.
    pub files: BTreeSet<String>,
    pub vendored_files: BTreeSet<String>,
    pub has_pre_commit_config: bool,
    pub default_branch: String,
    tracked: HashSet<RelPath>,
    ignore_rules: Arc<Rules>,
}

impl<'a> Scan<'a> {
    pub fn of(project: &'a Project) -> Result<Scan<'a>, Error> {
        let root = &project.root;
        let env = &project.env;
        let owner = project.engine.owner();
        let top = git::top_of(root).unwrap_or(root);
        let listed = FileSet::new(root, &[Pattern::wild("**")])?.sources(env, owner)?;
        let names = listed.files.iter().map(|file| file.path.to_string());
        let (foreign, own): (BTreeSet<String>, _) = names.partition(|name| is_foreign(name));
        let mut default_branch = None;
        if let Some(repo) = project.repo()? {
            default_branch = default_branch_of(repo)?;
        }

        Ok(Scan {
            root,
            env,
            owner,
            name: package_name(&root.file_name().unwrap_or_default().to_string_lossy()),
            files: own,
            vendored_files: foreign,
            has_pre_commit_config: ConfigFile::of_project(root).is_some(),
            default_branch: default_branch.unwrap_or_else(|| "main".to_owned()),
            tracked: git::tracked_from(root, env, owner)?,
            ignore_rules: Rules::at_top(top, env, owner),
        })
    }

    pub fn has(&self, name: &str) -> bool {
        self.root.join(name).is_file()
    }

    pub fn read(&self, name: &str) -> Option<String> {
        let bytes = std::fs::read(self.root.join(name)).ok()?;
        Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
    }

    pub fn ending_in(&self, endings: &[&str]) -> Vec<&str> {
        self.files
            .iter()
            .map(String::as_str)
            .filter(|name| endings.iter().any(|end| name.ends_with(end)))
            .collect()
    }

    pub fn tracks_files_in(&self, folder: &str) -> bool {
        self.tracked
            .iter()
            .any(|path| path.as_path().starts_with(folder))
    }

    pub fn ignores_folder(&self, folder: &str) -> bool {
        self.ignore_rules
            .down_to(&files::normalize(&self.root.join(folder)))
            .is_none()
    }
}

fn default_branch_of(repo: &git::Repo) -> Result<Option<String>, Error> {
    if let Some(branch) = repo.default_branch_of("origin")? {
        return Ok(Some(branch));
    }

    for usual in ["main", "master"] {
        if repo.resolve(&format!("refs/heads/{usual}"))?.is_some() {
            return Ok(Some(usual.to_owned()));
        }
    }
    Ok(repo.branch()?)
}

/// As `gates_install_targets` in install.cmake judges it.
pub fn is_named_like_a_test(path: &str) -> bool {
    let words = ["test", "tests", "gtest", "gtests", "unittest", "unittests"];
    path.to_lowercase()
        .split(['/', '_', '-', '.'])
        .any(|word| words.contains(&word))
}

fn is_foreign(name: &str) -> bool {
    let mut folders = name.split('/').rev().skip(1);
    folders.any(|folder| {
        FOREIGN_FOLDERS
            .iter()
            .any(|foreign| folder.eq_ignore_ascii_case(foreign))
    })
}

fn package_name(folder: &str) -> String {
    let name = folder.replace(|c: char| !c.is_alphanumeric() && c != '_', "-");
    match name.trim_matches('-') {
        "" => "package".to_owned(),
        name => name.to_owned(),
    }
}
