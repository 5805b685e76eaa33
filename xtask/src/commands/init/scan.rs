//! What is in the folder in which `init` runs.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::Arc;

use gates_config::syntax::quote;
use gates_host::env::Env;
use gates_host::file_set::FileSet;
use gates_host::glob::Pattern;
use gates_host::ignored::Rules;
use gates_host::login::Login;
use gates_host::process::Owner;
use gates_host::{RelPath, files, git, text};
use hooks::pre_commit::ConfigFile;
use tracing::debug;

use crate::error::Error;
use crate::installation::Origin;
use crate::project::Project;
use crate::workflows::Provider;

/// Folders that hold other people's code, or a build's, and so say nothing about this project.
/// `gates_list_own` in cmake/gates.cmake goes by the same names.
const VENDORED_FOLDERS: [&str; 14] = [
    "3rdparty",
    "CMakeFiles",
    "_deps",
    "deps",
    "extern",
    "external",
    "externals",
    "submodules",
    "subprojects",
    "third-party",
    "third_party",
    "thirdparty",
    "vcpkg",
    "vendor",
];

/// `gates_add_install_rules` in cmake/gates.cmake goes by the same words.
const TEST_WORDS: [&str; 6] = ["test", "tests", "gtest", "gtests", "unittest", "unittests"];

/// How the names of the folders start whose code is no part of what a project ships.
const UNSHIPPED_FOLDER_PREFIXES: [&str; 7] =
    ["bench", "demo", "doc", "example", "fuzz", "sample", "."];

/// The endings of the files that a C, C++ or CUDA compiler is given.
pub(super) const SOURCE_ENDINGS: [&str; 5] = [".c", ".cc", ".cpp", ".cxx", ".cu"];

/// The facts about a project that every build system's module starts from.
pub(crate) struct Scan<'a> {
    pub(super) root: &'a Path,
    pub(super) env: &'a Env,
    pub(super) owner: &'a Owner,
    /// The folder's name, made fit for a package.
    pub(super) name: String,
    /// Where the build files are: empty for the root, and otherwise with a slash at its end.
    pub(super) folder: String,
    /// The project's own files that git does not ignore, from the root. The paths are text, since
    /// they are compared with the words of build files.
    pub(super) files: BTreeSet<String>,
    /// As `files`, for those in [`VENDORED_FOLDERS`].
    pub(super) vendored_files: BTreeSet<String>,
    pub(super) has_pre_commit_config: bool,
    pub(super) default_branch: String,
    pub(super) provider: Provider,
    /// Where CI can get this xtask.
    pub(super) origin: Option<Origin>,
    tracked: HashSet<RelPath>,
    ignore_rules: Arc<Rules>,
}

impl<'a> Scan<'a> {
    pub(super) fn of(project: &'a Project) -> Result<Scan<'a>, Error> {
        let root = &project.root;
        let env = &project.env;
        let owner = project.engine.owner();
        let top = git::top_or_itself(root);

        let listed = FileSet::new(root, &[Pattern::wild("**")])?.sources(env, owner)?;
        let names = listed.files.iter().map(|file| file.path.to_string());
        let (vendored_files, files): (BTreeSet<String>, _) =
            names.partition(|name| is_vendored(name));
        debug!(
            "found {} files of the project's own, and {} vendored ones",
            files.len(),
            vendored_files.len()
        );

        Ok(Scan {
            root,
            env,
            owner,
            name: package_name(root),
            folder: String::new(),
            files,
            vendored_files,
            has_pre_commit_config: ConfigFile::for_project(root).is_some(),
            default_branch: default_branch(project)?,
            provider: provider_of(project.repo()?)?,
            origin: Origin::of(&std::env::current_exe()?),
            tracked: git::tracked_from(root, env, owner)?,
            ignore_rules: Rules::at_top(top, env, owner),
        })
    }

    /// The folder of the build files, from the root.
    pub(super) fn source(&self) -> &str {
        self.folder.strip_suffix('/').unwrap_or(".")
    }

    /// As `source`, for a command.
    pub(super) fn source_argument(&self) -> String {
        quote(self.source())
    }

    /// The path from the root to a file in the folder of the build files.
    pub(super) fn build_file(&self, name: &str) -> String {
        format!("{}{name}", self.folder)
    }

    /// As `build_file`, for a command.
    pub(super) fn build_file_argument(&self, name: &str) -> String {
        quote(&self.build_file(name))
    }

    /// Whether a build file is there, even if git ignores it.
    pub(super) fn has(&self, name: &str) -> bool {
        self.root.join(self.build_file(name)).is_file()
    }

    pub(super) fn read_build_file(&self, name: &str) -> Option<String> {
        self.read(&self.build_file(name))
    }

    /// A file's text. `init` only guesses from it, so a file that cannot be read counts as absent.
    pub(super) fn read(&self, name: &str) -> Option<String> {
        text::read_if_present(&self.root.join(name)).unwrap_or_else(|error| {
            debug!("going on without {name}: {error}");
            None
        })
    }

    /// The project's own files, in or below the folder of the build files, whose paths have one of these endings.
    pub(super) fn ending_in(&self, endings: &[&str]) -> Vec<&str> {
        self.files
            .iter()
            .map(String::as_str)
            .filter(|name| name.starts_with(&self.folder))
            .filter(|name| endings.iter().any(|ending| name.ends_with(ending)))
            .collect()
    }

    pub(super) fn tracks_files_in(&self, folder: &str) -> bool {
        let folder = RelPath::from(folder);
        self.tracked.iter().any(|path| path.is_within(&folder))
    }

    pub(super) fn ignores_folder(&self, folder: &str) -> bool {
        let path = files::normalize(&self.root.join(folder));
        self.ignore_rules.down_to(&path).is_none()
    }

    pub(super) fn can_commit(&self, file: &str) -> bool {
        let path = files::normalize(&self.root.join(file));
        self.ignore_rules.can_commit(&path)
    }
}

fn provider_of(repo: Option<&git::Repo>) -> std::io::Result<Provider> {
    let Some(repo) = repo else {
        return Ok(Provider::Github);
    };

    // A project with files for both may be a mirror, and then its remote decides.
    let remote = repo.setting("remote.origin.url")?.unwrap_or_default();
    let site = Login::find(&remote).map_or(remote.clone(), |login| login.site);
    let address = site.split_once("://").map_or(&*site, |(_, rest)| rest);
    let host = address.split([':', '/']).next().unwrap_or(address);

    let has_pipeline = repo.top.join(gates_ci::gitlab::USUAL_FILE).exists();
    if !host.contains("github") && (has_pipeline || remote.contains("gitlab")) {
        return Ok(Provider::Gitlab);
    }
    Ok(Provider::Github)
}

/// The branch whose pushes the workflow checks.
fn default_branch(project: &Project) -> Result<String, Error> {
    let Some(repo) = project.repo()? else {
        debug!("taking main for the default branch, since there is no repository");
        return Ok("main".to_owned());
    };

    if let Some(branch) = repo.default_branch_of("origin")? {
        debug!("taking {branch} for the default branch, since it is origin's");
        return Ok(branch);
    }

    for usual in ["main", "master"] {
        if repo.resolve(&format!("refs/heads/{usual}"))?.is_some() {
            debug!("taking {usual} for the default branch, since it exists and origin names none");
            return Ok(usual.to_owned());
        }
    }

    if let Some(branch) = repo.branch()? {
        debug!("taking {branch} for the default branch, since it is checked out");
        return Ok(branch);
    }

    debug!("taking main for the default branch, since no branch is checked out");
    Ok("main".to_owned())
}

/// Whether any word of a path or of a target's name marks it as a test.
pub(super) fn is_named_like_a_test(path: &str) -> bool {
    path.to_lowercase()
        .split(['/', '_', '-', '.'])
        .any(|word| TEST_WORDS.contains(&word))
}

/// Whether a path leads through a folder of tests, examples or the like.
pub(super) fn is_in_unshipped_folder(path: &str) -> bool {
    path.to_lowercase().rsplit('/').skip(1).any(|folder| {
        is_named_like_a_test(folder)
            || UNSHIPPED_FOLDER_PREFIXES
                .iter()
                .any(|start| folder.starts_with(start))
    })
}

fn is_vendored(path: &str) -> bool {
    let Some((folders, _file)) = path.rsplit_once('/') else {
        return false;
    };

    folders.split('/').any(is_vendored_folder)
}

fn is_vendored_folder(folder: &str) -> bool {
    let mut vendored = VENDORED_FOLDERS.iter();
    vendored.any(|name| folder.eq_ignore_ascii_case(name))
}

/// The root's name, with `-` for all but letters, digits and `_`.
fn package_name(root: &Path) -> String {
    const FALLBACK: &str = "package";

    let Some(folder) = root.file_name() else {
        return FALLBACK.to_owned();
    };

    // Bytes that are not Unicode are replaced along with the punctuation.
    let name = folder
        .to_string_lossy()
        .replace(|c: char| !c.is_alphanumeric() && c != '_', "-");

    match name.trim_matches('-') {
        "" => FALLBACK.to_owned(),
        name => name.to_owned(),
    }
}
