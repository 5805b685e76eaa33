//! The native hooks that ask git, or compare files with one another.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, hash_map};
use std::{io, iter};

use fancy_regex::Regex;
use gates_host::git::{self, Entry, Repo};
use gates_host::{RelPath, files};
use tracing::debug;

use super::check::{RepositoryCheck, SizeLimit};
use crate::pre_commit::hook_run::HookRun;
use crate::pre_commit::result::{Finding, HookResult};
use crate::pre_commit::tree::TreeFile;

/// A larger file is not taken for a link that git has written as plain text.
const MAX_LINK_BYTES: u64 = 256;

impl HookRun<'_> {
    /// Runs a check on the files that its hook has selected.
    pub(super) fn repository_check(
        &self,
        check: &RepositoryCheck,
        files: &[&TreeFile],
    ) -> io::Result<HookResult> {
        match check {
            RepositoryCheck::BrokenLinks => Ok(broken_links(files)),
            RepositoryCheck::CaseConflict => Ok(case_conflicts(&self.tree.files, files)),
            RepositoryCheck::LargeFiles(limit) => self.large_files(files, limit),
            RepositoryCheck::DestroyedLinks => self.destroyed_links(files),
            RepositoryCheck::ProtectedBranch { names, patterns } => {
                self.protected_branch(names, patterns)
            }
        }
    }

    /// Whether files are compared with HEAD, for lack of a `--since` or a push.
    fn compares_with_head(&self) -> bool {
        self.hook_input.bases.is_empty()
    }

    /// The commits that decide whether a file is new. There are none before the first commit.
    fn bases(&self, repo: &Repo) -> io::Result<Vec<String>> {
        if self.compares_with_head() {
            let head = repo.resolve("HEAD")?;
            return Ok(Vec::from_iter(head));
        }

        Ok(self.hook_input.bases.clone())
    }

    /// The paths that are not new: a base has them, or git takes them for renamed.
    fn known_paths(&self, repo: &Repo) -> io::Result<HashSet<RelPath>> {
        let mut known = HashSet::new();
        for base in self.bases(repo)? {
            let entries = repo.tree_entries(&base)?;
            known.extend(entries.into_iter().map(|entry| entry.path));
            known.extend(repo.renamed_since(&base)?);
        }
        Ok(known)
    }

    /// check-added-large-files
    fn large_files(&self, files: &[&TreeFile], limit: &SizeLimit) -> io::Result<HookResult> {
        let max_kb = limit.max_kb;
        let mut result = HookResult::default();

        let mut large: Vec<&TreeFile> = files
            .iter()
            .copied()
            .filter(|file| size_in_kb(file) > max_kb)
            .collect();
        if large.is_empty() {
            return Ok(result);
        }

        let mut exempt = HashSet::new();
        if let Some(repo) = &self.tree.repo {
            if !limit.enforce_all {
                exempt = self.known_paths(repo)?;
            }
            large = without_lfs_files(repo, large)?;
        }

        for file in large {
            if !exempt.contains(&file.entry.path) {
                let message = format!("{} KB is above the limit of {max_kb} KB", size_in_kb(file));
                result.fail(Finding::in_file(&file.name, message));
            } else if self.compares_with_head() {
                // HEAD has the file, but the remote may not, so a push must check it again.
                result.partial = true;
            }
        }
        Ok(result)
    }

    /// destroyed-symlinks
    fn destroyed_links(&self, files: &[&TreeFile]) -> io::Result<HookResult> {
        let mut result = HookResult::default();
        let Some(repo) = &self.tree.repo else {
            return Ok(result);
        };
        let old_links = self.changed_links(repo)?;

        for file in files {
            if file.is_link_in_git() {
                continue;
            }

            // HEAD may already have a plain file where the remote has the link.
            if self.compares_with_head() && could_be_text_of_link(file) {
                result.partial = true;
            }

            if let Some(link) = old_links.get(&file.entry.path)
                && trimmed_blob(repo, link)? == trimmed_blob(repo, &file.entry)?
            {
                let message =
                    "this link has become a plain file; unstage it, and set core.symlinks to false";
                result.fail(Finding::in_file(&file.name, message));
            }
        }
        Ok(result)
    }

    /// The links of the bases for which the index has something else.
    fn changed_links(&self, repo: &Repo) -> io::Result<HashMap<RelPath, Entry>> {
        let index = repo.whole_index()?;

        let mut links = HashMap::new();
        for base in self.bases(repo)? {
            for (path, old_entry) in repo.staged_since(Some(&base), &index)? {
                if let Some(entry) = old_entry
                    && entry.mode == git::LINK
                {
                    links.insert(path, entry);
                }
            }
        }
        Ok(links)
    }

    /// no-commit-to-branch
    fn protected_branch(&self, names: &[String], patterns: &[Regex]) -> io::Result<HookResult> {
        let mut result = HookResult::default();
        let Some(repo) = &self.tree.repo else {
            return Ok(result);
        };
        let Some(branch) = repo.branch()? else {
            return Ok(result);
        };

        let is_protected = names.contains(&branch)
            || patterns
                .iter()
                .any(|pattern| matches_at_start(pattern, &branch));
        if is_protected {
            result.failed = true;
            result.output = format!("the branch {branch} takes no direct commits");
        }
        Ok(result)
    }
}

/// As Python's `re.match`.
fn matches_at_start(pattern: &Regex, branch: &str) -> bool {
    match pattern.find(branch) {
        Ok(found) => found.is_some_and(|found| found.start() == 0),
        Err(error) => {
            debug!("a pattern counts as not matching the branch {branch}: {error}");
            false
        }
    }
}

fn size_in_kb(file: &TreeFile) -> u64 {
    match &file.stamp {
        Some(stamp) => stamp.size.div_ceil(1024),
        None => 0,
    }
}

fn without_lfs_files<'a>(repo: &Repo, files: Vec<&'a TreeFile>) -> io::Result<Vec<&'a TreeFile>> {
    let paths: Vec<&RelPath> = files.iter().map(|file| &file.entry.path).collect();
    let filters = repo.attribute("filter", &paths)?;

    let mut others = Vec::new();
    for (file, filter) in files.into_iter().zip(filters) {
        if filter != "lfs" {
            others.push(file);
        }
    }
    Ok(others)
}

/// An entry's content without white space at its end. `None` if git has no such object.
fn trimmed_blob(repo: &Repo, entry: &Entry) -> io::Result<Option<Vec<u8>>> {
    let blob = repo.blob(&entry.id())?;
    Ok(blob.map(|bytes| bytes.trim_ascii_end().to_owned()))
}

/// Whether the file holds one line that looks like the target of a link.
fn could_be_text_of_link(file: &TreeFile) -> bool {
    let is_small = file
        .stamp
        .is_some_and(|stamp| stamp.is_file() && stamp.size <= MAX_LINK_BYTES);
    if !is_small {
        return false;
    }

    let Some(content) = files::read_if_readable(&file.path) else {
        return false;
    };
    let Ok(text) = str::from_utf8(&content) else {
        return false;
    };

    let target = text.trim_end();
    if target.is_empty() || target.contains('\n') {
        return false;
    }
    target.starts_with("../")
        || target.starts_with('/')
        || file.path.with_file_name(target).exists()
}

/// check-symlinks
fn broken_links(links: &[&TreeFile]) -> HookResult {
    let mut result = HookResult::default();
    for link in links {
        if !link.path.exists() {
            result.fail(Finding::in_file(&link.name, "broken link"));
        }
    }
    result
}

/// check-case-conflict. A conflict counts if it involves a `selected` file, or a folder above one.
fn case_conflicts(all: &[TreeFile], selected: &[&TreeFile]) -> HookResult {
    let mut result = HookResult::default();
    let conflicts = paths_that_differ_by_case(all);
    if conflicts.is_empty() {
        return result;
    }

    let selected_in_lower_case: BTreeSet<String> = selected
        .iter()
        .flat_map(|file| with_folders(&file.name))
        .map(str::to_lowercase)
        .collect();

    for (name, other) in conflicts {
        if selected_in_lower_case.contains(&name.to_lowercase()) {
            let message = format!("differs from {other} only by case");
            result.fail(Finding::in_file(name, message));
        }
    }
    result
}

/// Maps each file or folder that differs from another only by case to that other one.
fn paths_that_differ_by_case(files: &[TreeFile]) -> BTreeMap<&str, &str> {
    let mut first_spellings: HashMap<String, &str> = HashMap::with_capacity(files.len() * 2);
    let mut conflicts = BTreeMap::new();
    let mut previous_folder = None;

    for file in files {
        let folder = file.name.rsplit_once('/').map(|(folder, _)| folder);

        for name in with_folders(&file.name) {
            match first_spellings.entry(name.to_lowercase()) {
                hash_map::Entry::Vacant(vacant) => {
                    vacant.insert(name);
                }
                // A path that was seen before was seen with all the folders above it.
                hash_map::Entry::Occupied(first) if *first.get() == name => break,
                hash_map::Entry::Occupied(first) => {
                    conflicts.insert(name, *first.get());
                    conflicts.insert(*first.get(), name);
                }
            }

            // Most files share the folder of the file before, and that folder is already checked.
            if folder == previous_folder {
                break;
            }
        }
        previous_folder = folder;
    }
    conflicts
}

/// A path, and then each folder above it.
fn with_folders(name: &str) -> impl Iterator<Item = &str> {
    let folders = name.rmatch_indices('/').map(|(end, _)| &name[..end]);
    iter::once(name).chain(folders)
}
