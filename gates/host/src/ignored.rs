//! What git ignores, read without git.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::env::Env;
use super::files;
use super::git::{self, Repo};
use super::process::Owner;

/// The ignore rules that hold in one folder, innermost first.
pub struct Rules {
    own: Gitignore,
    outer: Option<Arc<Rules>>,
    repository: Arc<Tracked>,
}

/// Git ignores no file that it tracks. The index is read only if a rule matches something.
struct Tracked {
    top: PathBuf,
    env: Env,
    owner: Owner,
    /// Sorted, and in lower case for the sake of `core.ignoreCase`.
    paths: OnceLock<Option<Vec<Vec<u8>>>>,
}

impl Tracked {
    fn has_at_or_below(&self, path: &Path) -> bool {
        let read = || {
            let mut paths: Vec<Vec<u8>> = git::tracked(&self.top, &self.env, &self.owner)
                .ok()?
                .iter()
                .map(|entry| entry.path.as_bytes().to_ascii_lowercase())
                .collect();
            paths.sort();
            Some(paths)
        };

        // When the index cannot be read, the file may be tracked.
        let Some(paths) = self.paths.get_or_init(read) else {
            return true;
        };

        let name = files::shown(path, &self.top)
            .to_ascii_lowercase()
            .into_bytes();
        let folder = [&name[..], b"/"].concat();
        paths.binary_search(&name).is_ok()
            || paths
                .get(paths.partition_point(|path| *path < folder))
                .is_some_and(|next| next.starts_with(&folder))
    }
}

/// The rules of some files, the last of which counts most. Where git might read a line otherwise, it is
/// read so as to ignore less: one file too many costs a rerun, and one too few a false skip.
fn read(folder: &Path, files: impl IntoIterator<Item = PathBuf>) -> Gitignore {
    let mut builder = GitignoreBuilder::new(folder);
    for content in files
        .into_iter()
        .filter(|file| file.is_file())
        .filter_map(|file| std::fs::read(file).ok())
    {
        // Git does not read UTF-16.
        let (text, _) = encoding_rs::UTF_8.decode_with_bom_removal(&content);
        for line in text.lines() {
            let keeps = line.starts_with('!');

            // For the sake of `core.ignoreCase`.
            let _ = builder.case_insensitive(keeps);

            // Git has classes such as `[:digit:]`, and no `{a,b}`.
            let plain = ["{", "}"].iter().fold(line.to_owned(), |line, brace| {
                line.replace(&format!("\\{brace}"), brace)
                    .replace(brace, &format!("\\{brace}"))
            });
            if (line.contains("[:") || builder.add_line(None, &plain).is_err()) && keeps {
                let _ = builder.add_line(None, "!*");
            }
        }
    }

    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

/// Git follows no link to it.
fn own_file(folder: &Path) -> Option<PathBuf> {
    Some(folder.join(".gitignore")).filter(|file| !file.is_symlink())
}

impl Rules {
    pub fn at_top(top: &Path, env: &Env, owner: &Owner) -> Arc<Rules> {
        let settings = env
            .get("XDG_CONFIG_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(env.home()?.join(".config")));
        let is_the_default = || match Repo::discover(top, env, owner) {
            Ok(Some(repo)) => matches!(repo.setting("core.excludesFile"), Ok(None)),
            other => other.is_ok(),
        };

        let users = settings
            .map(|folder| folder.join("git/ignore"))
            .filter(|file| file.exists() && is_the_default());
        let files = users
            .into_iter()
            .chain([git::common_dir_of(top).join("info/exclude")])
            .chain(own_file(top));
        let repository = Arc::new(Tracked {
            top: top.to_owned(),
            env: env.clone(),
            owner: owner.clone(),
            paths: OnceLock::new(),
        });
        Arc::new(Rules {
            own: read(top, files),
            outer: None,
            repository,
        })
    }

    /// `has` says whether the folder holds an entry of some name.
    pub fn inside(self: &Arc<Rules>, folder: &Path, has: impl Fn(&str) -> bool) -> Arc<Rules> {
        let repository = &self.repository;
        if folder == repository.top {
            self.clone()
        } else if has(".git") {
            Rules::at_top(folder, &repository.env, &repository.owner)
        } else if has(".gitignore") {
            let own = read(folder, own_file(folder));
            Arc::new(Rules {
                own,
                outer: Some(self.clone()),
                repository: repository.clone(),
            })
        } else {
            self.clone()
        }
    }

    /// As `inside`, for a folder that the caller has not listed.
    pub(crate) fn inside_on_disk(self: &Arc<Rules>, folder: &Path) -> Arc<Rules> {
        self.inside(folder, |name| folder.join(name).exists())
    }

    /// From the rules at the top, those around `folder`. `None` if it is ignored, or lies behind a link.
    pub fn down_to(self: &Arc<Rules>, folder: &Path) -> Option<Arc<Rules>> {
        let mut rules = self.clone();
        let mut reached = self.repository.top.clone();
        for part in folder.strip_prefix(&self.repository.top).ok()? {
            rules = rules.inside_on_disk(&reached);
            reached.push(part);
            if reached.is_symlink() || rules.ignore(&reached, true) {
                return None;
            }
        }
        Some(rules)
    }

    pub fn tracks_at_or_below(&self, path: &Path) -> bool {
        self.repository.has_at_or_below(path)
    }

    pub fn ignore(&self, path: &Path, is_dir: bool) -> bool {
        let innermost_first = std::iter::successors(Some(self), |rules| rules.outer.as_deref());
        let mut matches = innermost_first.map(|rules| rules.own.matched(path, is_dir));
        matches
            .find(|found| !found.is_none())
            .is_some_and(|found| found.is_ignore())
    }
}
