//! The native hooks that ask git, or compare files with one another.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, hash_map};
use std::io;

use fancy_regex::Regex;
use gates_host::RelPath;
use gates_host::git::{self, Entry, Repo};

use super::check::RepositoryCheck;
use crate::pre_commit::hook_run::HookRun;
use crate::pre_commit::result::{HookResult, Violation};
use crate::pre_commit::tree::TrackedFile;

/// A path, and each folder above it.
fn with_folders(name: &str) -> impl Iterator<Item = &str> {
    std::iter::once(name).chain(name.rmatch_indices('/').map(|(end, _)| &name[..end]))
}

fn violation(file: &str, message: impl Into<String>) -> Violation {
    Violation {
        file: file.to_owned(),
        line: None,
        message: message.into(),
    }
}

impl HookRun<'_> {
    pub(super) fn repository_check(
        &self,
        check: &RepositoryCheck,
        files: &[&TrackedFile],
    ) -> io::Result<HookResult> {
        match check {
            RepositoryCheck::BrokenLinks => Ok(broken_links(files)),
            RepositoryCheck::CaseConflict => {
                let mut result = HookResult::default();
                for (name, other) in case_conflicts(&self.tree.files, files) {
                    result.fail(violation(
                        name,
                        format!("differs from {other} only by case"),
                    ));
                }
                Ok(result)
            }
            RepositoryCheck::LargeFiles {
                max_kb,
                enforce_all,
            } => self.large_files(files, *max_kb, *enforce_all),
            RepositoryCheck::DestroyedLinks => self.destroyed_links(files),
            RepositoryCheck::Branch { names, patterns } => self.protected_branch(names, patterns),
        }
    }

    /// The commits that decide whether a file is new: those of `--since` or of a push, or else HEAD.
    fn bases(&self, repo: &Repo) -> io::Result<Vec<String>> {
        if self.checked.bases.is_empty() {
            repo.resolve("HEAD").map(Vec::from_iter)
        } else {
            Ok(self.checked.bases.clone())
        }
    }

    /// The paths that are not new: a base has them, or git takes them for renamed.
    fn known_paths(&self, repo: &Repo) -> io::Result<HashSet<RelPath>> {
        let mut known = HashSet::new();
        for base in self.bases(repo)? {
            known.extend(
                repo.tree_entries(&base)?
                    .into_iter()
                    .map(|entry| entry.path),
            );
            known.extend(repo.renamed_since(&base)?);
        }
        Ok(known)
    }

    fn large_files(
        &self,
        files: &[&TrackedFile],
        max_kb: u64,
        enforce_all: bool,
    ) -> io::Result<HookResult> {
        let kb = |file: &TrackedFile| file.stamp.map_or(0, |stamp| stamp.size.div_ceil(1024));
        let mut large: Vec<&TrackedFile> = files
            .iter()
            .copied()
            .filter(|file| kb(file) > max_kb)
            .collect();
        let mut result = HookResult::default();
        if large.is_empty() {
            return Ok(result);
        }

        let mut known = HashSet::new();
        if let Some(repo) = &self.tree.repo {
            if !enforce_all {
                known = self.known_paths(repo)?;
            }
            large = without_lfs_files(repo, large)?;
        }

        for file in large {
            if !known.contains(&file.entry.path) {
                result.fail(violation(
                    &file.name,
                    format!("{} KB is above the limit of {max_kb} KB", kb(file)),
                ));
            } else if self.checked.bases.is_empty() {
                // HEAD has the file, but the remote may not, so a push must check it again.
                result.partial = true;
            }
        }
        Ok(result)
    }

    fn destroyed_links(&self, files: &[&TrackedFile]) -> io::Result<HookResult> {
        let mut result = HookResult::default();
        let Some(repo) = &self.tree.repo else {
            return Ok(result);
        };

        let index = repo.whole_index()?;
        let mut old_links = HashMap::new();
        for base in self.bases(repo)? {
            let replaced = repo
                .staged_since(Some(&base), &index)?
                .into_values()
                .flatten();
            old_links.extend(
                replaced
                    .filter(|old| old.mode == git::LINK)
                    .map(|link| (link.path.clone(), link)),
            );
        }

        let text = |entry: &Entry| {
            repo.blob(&entry.id())
                .map(|blob| blob.unwrap_or_default().trim_ascii_end().to_owned())
        };

        for file in files.iter().filter(|file| file.entry.mode != git::LINK) {
            // HEAD may already have it as a plain file, where the remote has the link.
            result.partial |= self.checked.bases.is_empty() && could_be_a_links_text(file);
            let Some(link) = old_links.get(&file.entry.path) else {
                continue;
            };

            if text(link)? == text(&file.entry)? {
                let message =
                    "this link has become a plain file; unstage it, and set core.symlinks to false";
                result.fail(violation(&file.name, message));
            }
        }
        Ok(result)
    }

    fn protected_branch(&self, names: &[String], patterns: &[Regex]) -> io::Result<HookResult> {
        let mut result = HookResult::default();
        let Some(repo) = &self.tree.repo else {
            return Ok(result);
        };
        let Some(branch) = repo.branch()? else {
            return Ok(result);
        };
        let matches_start = |pattern: &Regex| matches!(pattern.find(branch.as_str()), Ok(Some(found)) if found.start() == 0);
        if names.contains(&branch) || patterns.iter().any(matches_start) {
            result.failed = true;
            result.output = format!("the branch {branch} takes no direct commits");
        }
        Ok(result)
    }
}

fn could_be_a_links_text(file: &TrackedFile) -> bool {
    const LONGEST_LINK: u64 = 256;
    if !file
        .stamp
        .is_some_and(|stamp| stamp.is_file() && stamp.size <= LONGEST_LINK)
    {
        return false;
    }

    let content = std::fs::read_to_string(&file.path).unwrap_or_default();
    let text = content.trim_end();
    let is_path =
        text.starts_with("../") || text.starts_with('/') || file.path.with_file_name(text).exists();
    !text.is_empty() && !text.contains('\n') && is_path
}

fn broken_links(links: &[&TrackedFile]) -> HookResult {
    let mut result = HookResult::default();
    for link in links {
        if !link.path.exists() {
            result.fail(violation(&link.name, "broken link"));
        }
    }
    result
}

fn without_lfs_files<'a>(
    repo: &Repo,
    files: Vec<&'a TrackedFile>,
) -> io::Result<Vec<&'a TrackedFile>> {
    let paths: Vec<&RelPath> = files.iter().map(|file| &file.entry.path).collect();
    let filters = repo.attribute("filter", &paths)?;
    Ok(files
        .into_iter()
        .zip(filters)
        .filter(|(_, filter)| filter != "lfs")
        .map(|(file, _)| file)
        .collect())
}

/// Maps each path to one that differs from it only by case, if either is a `chosen` file or a folder above one.
fn case_conflicts<'a>(
    all: &'a [TrackedFile],
    chosen: &[&'a TrackedFile],
) -> BTreeMap<&'a str, &'a str> {
    let mut first_by_key: HashMap<String, &str> = HashMap::with_capacity(all.len() * 2);
    let mut conflicts = BTreeMap::new();
    let mut previous_folder = "";
    for file in all {
        let folder = &file.name[..file.name.rfind('/').unwrap_or(0)];
        for name in with_folders(&file.name) {
            match first_by_key.entry(name.to_lowercase()) {
                hash_map::Entry::Vacant(vacant) => {
                    vacant.insert(name);
                }
                // The folders above this one were seen with it.
                hash_map::Entry::Occupied(first) if *first.get() == name => break,
                hash_map::Entry::Occupied(first) => {
                    conflicts.insert(name, *first.get());
                    conflicts.insert(*first.get(), name);
                }
            }
            // Most files are in the same folder as the one before, and that folder is already checked.
            if folder == previous_folder {
                break;
            }
        }

        previous_folder = folder;
    }

    if !conflicts.is_empty() {
        let relevant: BTreeSet<String> = chosen
            .iter()
            .flat_map(|file| with_folders(&file.name))
            .map(str::to_lowercase)
            .collect();
        conflicts.retain(|name, _| relevant.contains(&name.to_lowercase()));
    }
    conflicts
}
