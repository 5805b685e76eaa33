//! What git ignores: the one matcher, for `sources`, `--watch` and every listing of a checkout.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use tracing::debug;

use crate::env::Env;
use crate::process::Owner;
use crate::{RelPath, files, git};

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
        // When the index cannot be read, the file may be tracked.
        let Some(paths) = self.paths.get_or_init(|| self.read_paths()) else {
            return true;
        };

        let name = RelPath::of(path, &self.top).as_bytes().to_ascii_lowercase();
        if paths.binary_search(&name).is_ok() {
            return true;
        }

        let folder = [&name[..], b"/"].concat();
        let first_inside = paths.partition_point(|path| *path < folder);
        paths
            .get(first_inside)
            .is_some_and(|path| path.starts_with(&folder))
    }

    fn read_paths(&self) -> Option<Vec<Vec<u8>>> {
        let entries = git::tracked(&self.top, &self.env, &self.owner)
            .inspect_err(|error| debug!("taking ignored files to be tracked: {error}"))
            .ok()?;

        let mut paths = Vec::from_iter(
            entries
                .iter()
                .map(|entry| entry.path.as_bytes().to_ascii_lowercase()),
        );
        paths.sort();
        Some(paths)
    }
}

/// The rules of some files, the last of which counts most. Where git might read a line otherwise,
/// the line is read so as to ignore less: one file too many costs a rerun, and one too few a false
/// skip.
fn read(folder: &Path, rule_files: impl IntoIterator<Item = PathBuf>) -> Gitignore {
    let mut builder = GitignoreBuilder::new(folder);
    for file in rule_files.into_iter().filter(|file| file.is_file()) {
        let Some(content) = files::read_if_readable(&file) else {
            continue;
        };

        // Not `crate::text`, since git does not read UTF-16.
        let (text, _) = encoding_rs::UTF_8.decode_with_bom_removal(&content);
        for line in text.lines() {
            add_rule(&mut builder, line);
        }
    }

    builder.build().unwrap_or_else(|error| {
        debug!("nothing is ignored in {}: {error}", folder.display());
        Gitignore::empty()
    })
}

fn add_rule(builder: &mut GitignoreBuilder, line: &str) {
    // With `core.ignoreCase`, an exception holds for every spelling. This setter never fails.
    let is_exception = line.starts_with('!');
    let _ = builder.case_insensitive(is_exception);

    // Git has classes such as `[:digit:]`, and the `ignore` crate does not.
    let is_understood =
        !line.contains("[:") && builder.add_line(None, &escape_braces(line)).is_ok();
    if is_exception && !is_understood {
        builder.add_line(None, "!*").expect("a valid rule");
    }
}

/// Git has no `{a,b}`.
fn escape_braces(line: &str) -> String {
    line.replace(r"\{", "{")
        .replace('{', r"\{")
        .replace(r"\}", "}")
        .replace('}', r"\}")
}

/// The user's own rules. If git cannot say where they are, there are none.
fn users_file(top: &Path, env: &Env, owner: &Owner) -> Option<PathBuf> {
    git::excludes_file(top, env, owner).unwrap_or_else(|error| {
        debug!("the user's own ignore rules do not count: {error}");
        None
    })
}

/// A folder's `.gitignore`, unless that is a link, which git does not follow.
fn own_file(folder: &Path) -> Option<PathBuf> {
    Some(folder.join(".gitignore")).filter(|file| !file.is_symlink())
}

impl Rules {
    /// The rules at the top of a working tree.
    pub fn at_top(top: &Path, env: &Env, owner: &Owner) -> Arc<Rules> {
        let mut rule_files = Vec::from_iter(users_file(top, env, owner));
        rule_files.push(git::common_dir_of(top).join("info/exclude"));
        rule_files.extend(own_file(top));

        let repository = Arc::new(Tracked {
            top: top.to_owned(),
            env: env.clone(),
            owner: owner.clone(),
            paths: OnceLock::new(),
        });
        Arc::new(Rules {
            own: read(top, rule_files),
            outer: None,
            repository,
        })
    }

    /// The rules at the top of the working tree that holds `dir`. Outside a repository, `dir` counts
    /// as the top.
    pub(crate) fn at_top_above(dir: &Path, env: &Env, owner: &Owner) -> Arc<Rules> {
        Rules::at_top(git::top_or_itself(dir), env, owner)
    }

    /// From the rules around `folder`, those inside it. `has` says whether the folder holds an
    /// entry of some name.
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

    /// From the rules at the top, those around `folder`. `None` if the folder is ignored, or lies
    /// behind a link.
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

    /// From the rules at the top, whether `git add` would take the file, or has.
    pub fn can_commit(self: &Arc<Rules>, file: &Path) -> bool {
        let folder = file.parent().unwrap_or(file);
        let rules = self.down_to(folder);
        rules.is_some_and(|rules| !rules.inside_on_disk(folder).ignore(file, false))
            || self.tracks_at_or_below(file)
    }

    /// Whether git tracks the file, or a file in the folder.
    pub(crate) fn tracks_at_or_below(&self, path: &Path) -> bool {
        self.repository.has_at_or_below(path)
    }

    /// Whether a rule ignores the path. The folders above it are not looked at.
    pub fn ignore(&self, path: &Path, is_dir: bool) -> bool {
        let mut innermost = Some(self);
        while let Some(rules) = innermost {
            let found = rules.own.matched(path, is_dir);
            if !found.is_none() {
                return found.is_ignore();
            }
            innermost = rules.outer.as_deref();
        }
        false
    }
}
