//! The files and folders that a run could see, that no gate made, and that a commit may lack.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::Path;

use gates_config::Gate;
use gates_host::activity::parent;
use gates_host::file_set::FileSet;
use gates_host::{RelPath, files, git};

use super::Passes;
use super::checked::Checked;
use super::content::{Change, Content};
use super::look::{Look, entries_of};
use super::search::Search;
use crate::record::StoredRecords;
use crate::record::names::file_name;

/// A gate that mentions one of these may take its files from git's index.
pub(super) const GIT_WORDS: [&str; 2] = ["git", "ls-files"];

/// A file or a folder that was there before the run, and that a commit may lack.
pub(super) struct Item {
    pub path: String,
    /// What a gate would have to say to reach it.
    pub name: String,
    pub is_folder: bool,
    /// Git does not ignore it.
    pub may_be_a_source: bool,
    pub if_committed: Option<String>,
}

/// Every name is from the top of the repository.
pub(super) struct Uncommitted<'a> {
    pub passes: &'a Passes<'a>,
    pub top: &'a Path,
    pub content: &'a Content,
    /// The files that every commit of this content has.
    pub committed: HashSet<String>,
    /// Where the committed links lead, one a line.
    pub link_targets: String,
    pub records: StoredRecords,
    pub made: HashSet<String>,
    pub items: Vec<Item>,
    /// `None` if there are no items.
    pub search: Option<Search>,
}

impl<'a> Uncommitted<'a> {
    pub fn of(
        passes: &'a Passes,
        checked: &'a Checked,
        content: &'a Content,
    ) -> io::Result<Uncommitted<'a>> {
        let mut uncommitted = Uncommitted {
            passes,
            top: &checked.repo.top,
            content,
            committed: HashSet::new(),
            link_targets: String::new(),
            records: StoredRecords::load(&passes.home.checkout(passes.plan.scope.root())),
            made: HashSet::new(),
            items: Vec::new(),
            search: None,
        };

        match &checked.look {
            Some(look) => uncommitted.take_in(look)?,
            None => {
                let tracked = checked.repo.tracked_files()?;
                uncommitted.committed = tracked.iter().map(RelPath::to_string).collect();
            }
        }
        Ok(uncommitted)
    }

    fn take_in(&mut self, look: &Look) -> io::Result<()> {
        for entry in look.tracked() {
            let name = entry.path.to_string();
            if entry.mode == git::LINK
                && let Ok(target) = entry.path.under(self.top).read_link()
            {
                self.link_targets += &format!("{}\n", files::slashed(&target));
            }
            if self.content.changes.get(&name).is_some_and(Change::is_new) {
                self.items.push(Item::at(name, false, true));
            } else {
                self.committed.insert(name);
            }
        }

        self.add_folders_of_new_files();
        if !look.untracked.is_empty() {
            self.add_untracked(look)?;
        }

        if !self.items.is_empty() {
            let names = self.items.iter().map(|item| item.name.as_str());
            let search = Search::new(names.chain(GIT_WORDS).collect());
            self.search = Some(search.map_err(io::Error::other)?);
        }
        Ok(())
    }

    /// A commit that leaves the staged files out lacks the folders that only they are in.
    fn add_folders_of_new_files(&mut self) {
        let above = self.items.iter().flat_map(|item| folders_above(&item.path));
        let mut folders: BTreeSet<String> = above.map(str::to_owned).collect();
        if folders.is_empty() {
            return;
        }

        for folder in self.committed.iter().flat_map(|name| folders_above(name)) {
            folders.remove(folder);
        }
        self.items
            .extend(folders.into_iter().map(|path| Item::at(path, true, false)));
    }

    fn add_untracked(&mut self, look: &Look) -> io::Result<()> {
        let root = self.passes.plan.scope.root();
        let known = self.records.known_files(root);
        let files = self.all_from_top(&(&known.made - &known.doubtful));
        let folders = self.all_from_top(&known.made_folders);

        let mut holders: HashSet<&str> = HashSet::new();
        holders.extend(
            files
                .iter()
                .chain(&folders)
                .flat_map(|name| folders_above(name)),
        );
        let with_made_files: HashSet<&str> = files.iter().map(|name| parent(name)).collect();
        self.made = files.iter().chain(&folders).cloned().collect();

        let mut pending = Vec::new();
        for entry in &look.untracked {
            let mut item = Item::at(
                entry.path.to_string(),
                entry.is_folder,
                entry.stamp.is_some(),
            );
            if entry.is_nested {
                item.if_committed = Some(parent(&item.path).to_owned());
            }
            pending.push(item);
        }

        while let Some(item) = pending.pop() {
            let is_holder = item.is_folder && holders.contains(item.path.as_str());
            if is_holder && item.if_committed.is_none() {
                pending.extend(self.items_in(&item.path)?);
            }

            // A gate that wrote a file straight into a folder that it did not make may have counted
            // on the folder. One that made folders there would have made this one as well.
            let is_only_a_way = is_holder && !with_made_files.contains(item.path.as_str());
            if !self.made.contains(&item.path) && !is_only_a_way {
                self.items.push(item);
            }
        }

        self.items.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(())
    }

    /// The entries of a folder in which gates have made files. A bare name is too common there.
    fn items_in(&self, folder: &str) -> io::Result<Vec<Item>> {
        let entries = files::if_present(entries_of(self.top, &folder.into()))?;

        let mut items = Vec::new();
        for entry in entries.into_iter().flatten() {
            let mut item = Item::at(entry.path.to_string(), entry.is_folder, false);
            item.name = format!("{}/{}", file_name(folder), item.name);
            items.push(item);
        }
        Ok(items)
    }

    /// `name` is from the project's root, or absolute. `None` if it lies outside the repository.
    pub fn name_from_top(&self, name: impl AsRef<Path>) -> Option<String> {
        let path = files::normalize(&self.passes.plan.scope.root().join(name));
        Some(files::slashed(path.strip_prefix(self.top).ok()?))
    }

    pub fn all_from_top(&self, names: &BTreeSet<String>) -> BTreeSet<String> {
        names
            .iter()
            .filter_map(|name| self.name_from_top(name))
            .collect()
    }

    /// A file behind a link counts if the commit has the link.
    pub fn is_committed(&self, name: &str) -> bool {
        self.committed.contains(name)
            || folders_above(name)
                .any(|above| self.committed.contains(above) && self.top.join(above).is_symlink())
    }

    pub fn gate(&self, job: usize) -> &Gate {
        let plan = self.passes.plan;
        plan.gate(&plan.jobs[job])
    }

    pub fn is_in(&self, sources: &FileSet, name: &str) -> bool {
        match name.strip_prefix(&self.passes.prefix) {
            Some(inside) => sources.has(inside),
            None => {
                let path = files::relative(&self.top.join(name), sources.root());
                sources.has(&files::slashed(&path))
            }
        }
    }
}

impl Item {
    fn at(path: String, is_folder: bool, may_be_a_source: bool) -> Item {
        Item {
            name: file_name(&path).to_owned(),
            path,
            is_folder,
            may_be_a_source,
            if_committed: None,
        }
    }
}

/// Outermost first, without the top.
pub(super) fn folders_above(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end])
}
