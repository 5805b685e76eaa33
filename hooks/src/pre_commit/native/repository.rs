//! The native hooks that ask git, or compare files with one another.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;

use gates::host::git::{self, Entry, Repo};

use super::check::RepositoryCheck;
use crate::pre_commit::hook_run::HookRun;
use crate::pre_commit::result::{HookResult, Violation};
use crate::pre_commit::tree::TrackedFile;

/// A path, and each folder above it.
fn with_folders(name: &str) -> impl Iterator<Item = &str> {
    std::iter::once(name).chain(name.rmatch_indices('/').map(|(end, _)| &name[..end]))
}

impl HookRun<'_> {
    /// The trees that new files are new against: those of `--since` or of a push, or else HEAD's.
    fn earlier_trees(&self, repo: &Repo) -> io::Result<Vec<HashMap<Vec<u8>, Entry>>> {
        let head = if self.checked.bases.is_empty() { repo.resolve("HEAD")? } else { None };
        self.checked.bases.iter().chain(&head).map(|commit| repo.tree_by_path(commit)).collect()
    }

    pub(super) fn repository_check(&self, check: &RepositoryCheck, files: &[&TrackedFile]) -> io::Result<HookResult> {
        let (mut result, mut partial) = (HookResult::default(), false);
        let mut fail =
            |file: &str, message: String| result.fail(Violation { file: file.to_owned(), line: None, message });
        match (check, &self.tree.repo) {
            (RepositoryCheck::BrokenLinks, _) => {
                files
                    .iter()
                    .filter(|file| !file.path.exists())
                    .for_each(|file| fail(&file.name, "broken link".to_owned()));
            }
            (RepositoryCheck::CaseConflict, _) => {
                case_conflicts(&self.tree.files, files)
                    .into_iter()
                    .for_each(|(name, twin)| fail(name, format!("differs from {twin} only by case")));
            }
            (RepositoryCheck::LargeFiles { max_kb, all }, repo) => {
                let kb = |file: &TrackedFile| file.stamp.map_or(0, |stamp| stamp.size.div_ceil(1024));
                let mut large: Vec<&TrackedFile> = files.iter().copied().filter(|file| kb(file) > *max_kb).collect();
                if let Some(repo) = repo.as_ref().filter(|_| !large.is_empty()) {
                    let earlier = if *all { Vec::new() } else { self.earlier_trees(repo)? };
                    // By content too, since git takes a moved file for a rename and not for a new one.
                    let is_old = |file: &TrackedFile| {
                        earlier.iter().any(|tree| {
                            tree.contains_key(&file.entry.path) || tree.values().any(|old| old.id() == file.entry.id())
                        })
                    };
                    let filters =
                        repo.attribute("filter", &large.iter().map(|file| &file.entry.path[..]).collect::<Vec<_>>())?;
                    // Against HEAD a file is old that a push would bring as new, so this pass must not stand for one.
                    partial = self.checked.bases.is_empty()
                        && large.iter().zip(&filters).any(|(file, filter)| filter != "lfs" && is_old(file));

                    large = large
                        .into_iter()
                        .zip(filters)
                        .filter(|(file, filter)| filter != "lfs" && !is_old(file))
                        .map(|(file, _)| file)
                        .collect();
                }
                large
                    .into_iter()
                    .for_each(|file| fail(&file.name, format!("{} KB is above the limit of {max_kb} KB", kb(file))));
            }
            (RepositoryCheck::DestroyedLinks, Some(repo)) => {
                let earlier = self.earlier_trees(repo)?;
                let text = |entry: &Entry| {
                    repo.blob(&entry.id()).map(|blob| blob.unwrap_or_default().trim_ascii_end().to_owned())
                };
                for file in files.iter().filter(|file| file.entry.mode != git::LINK) {
                    if let Some(link) =
                        earlier.iter().find_map(|tree| tree.get(&file.entry.path).filter(|old| old.mode == git::LINK))
                        && text(link)? == text(&file.entry)?
                    {
                        fail(
                            &file.name,
                            "this link has become a plain file; unstage it, and set core.symlinks to false".to_owned(),
                        );
                    }
                }
            }
            (RepositoryCheck::Branch { names, patterns }, Some(repo)) => {
                let branch = self
                    .checked
                    .origin_state
                    .as_ref()
                    .map_or_else(|| repo.branch(), |(branch, _)| Ok(branch.clone()))?;
                let starts = |branch: &str| {
                    patterns.iter().any(|pattern| matches!(pattern.find(branch), Ok(Some(found)) if found.start() == 0))
                };
                if let Some(branch) = branch.filter(|branch| names.contains(branch) || starts(branch)) {
                    return Ok(HookResult {
                        failed: true,
                        output: format!("the branch {branch} takes no direct commits"),
                        ..HookResult::default()
                    });
                }
            }
            (RepositoryCheck::DestroyedLinks | RepositoryCheck::Branch { .. }, None) => {}
        }
        Ok(HookResult { partial, ..result })
    }
}

/// Each path that has a twin, with one twin, where one of them is among `chosen` or above one.
fn case_conflicts<'a>(all: &'a [TrackedFile], chosen: &[&'a TrackedFile]) -> BTreeMap<&'a str, &'a str> {
    let mut first_by_key: HashMap<String, &str> = HashMap::with_capacity(all.len() * 2);
    let mut conflicts = BTreeMap::new();
    let mut previous = "";
    for file in all {
        // Neighbours mostly share their folder, which then needs no second look.
        let folder = &file.name[..file.name.rfind('/').unwrap_or(0)];
        for name in with_folders(&file.name).take(if std::mem::replace(&mut previous, folder) == folder {
            1
        } else {
            usize::MAX
        }) {
            match first_by_key.entry(name.to_lowercase()) {
                std::collections::hash_map::Entry::Vacant(slot) => drop(slot.insert(name)),
                // The folders above this one were seen with it.
                std::collections::hash_map::Entry::Occupied(first) if *first.get() == name => break,
                std::collections::hash_map::Entry::Occupied(first) => {
                    conflicts.extend([(name, *first.get()), (*first.get(), name)])
                }
            }
        }
    }
    if !conflicts.is_empty() {
        let relevant: BTreeSet<String> =
            chosen.iter().flat_map(|file| with_folders(&file.name)).map(str::to_lowercase).collect();
        conflicts.retain(|name, _| relevant.contains(&name.to_lowercase()));
    }
    conflicts
}
