//! Which uncommitted files and folders may have mattered to a gate.
//!
//! One matters if the gate read it, or may have tested for it. Nothing sees such a test, but the
//! name must have come from a listing, from a step, or from a file that the gate read.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io;
use std::path::Path;

use gates_config::Gate;
use gates_exec::events::Outcome;
use gates_host::file_set::FileSet;
use gates_host::{RelPath, files, git};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Passes;
use super::content::{Change, Content};
use super::look::{Look, entries_of};
use super::reason::Hint;
use super::record::Checked;
use super::search::Search;
use crate::GateReport;
use crate::history::KnownFiles;
use crate::results;

/// A gate that mentions one of these may take its files from git's index.
const GIT_WORDS: [&str; 2] = ["git", "ls-files"];

/// The keys of a gate or a step whose values no program is given.
const KEYS_FOR_XTASK: [&str; 7] = [
    "name", "help", "needs", "tools", "sources", "outputs", "keep",
];

/// A file or a folder that a commit must have for a pass to stand.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Need {
    pub path: String,
    /// `None` if the gate read it.
    pub hint: Option<Hint>,
    /// An untracked folder around it. A commit without that is judged by the folder's name.
    pub if_committed: Option<String>,
}

pub(super) struct Findings {
    pub needs: Vec<Need>,
    pub skips_untracked: bool,
}

/// A file or a folder that was there before the run, and that a commit may lack.
struct Item {
    path: String,
    /// What a gate would have to say to reach it.
    name: String,
    is_folder: bool,
    /// Git does not ignore it.
    may_be_a_source: bool,
    if_committed: Option<String>,
}

/// What one job was seen to read and list, and what it was told.
struct Trace {
    read: BTreeSet<String>,
    listed: BTreeSet<String>,
    /// One word or value a line.
    words: String,
    /// The files in which it may have found a name.
    texts: BTreeSet<String>,
    /// They stand in for `read` after a restore, which brings no record of what was read.
    assumed_sources: Option<FileSet>,
}

/// Every name is from the top of the repository.
pub(super) struct Uncommitted<'a> {
    passes: &'a Passes<'a>,
    top: &'a Path,
    content: &'a Content,
    /// The files that every commit of this content has.
    committed: HashSet<String>,
    /// Where the committed links lead, one a line.
    link_targets: String,
    made: HashSet<String>,
    items: Vec<Item>,
    /// `None` if there are no items.
    search: Option<Search>,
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
        let known = KnownFiles::load(&self.passes.home.checkout(root), root);
        let files = self.all_from_top(&known.made);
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
    fn name_from_top(&self, name: impl AsRef<Path>) -> Option<String> {
        let path = files::normalize(&self.passes.plan.scope.root().join(name));
        Some(files::slashed(path.strip_prefix(self.top).ok()?))
    }

    fn all_from_top(&self, names: &BTreeSet<String>) -> BTreeSet<String> {
        names
            .iter()
            .filter_map(|name| self.name_from_top(name))
            .collect()
    }

    /// A file behind a link counts if the commit has the link.
    fn is_committed(&self, name: &str) -> bool {
        self.committed.contains(name)
            || folders_above(name)
                .any(|above| self.committed.contains(above) && self.top.join(above).is_symlink())
    }

    /// The findings for each of the jobs, all of which have passed.
    pub fn findings(&self, jobs: &[usize], reports: &BTreeMap<usize, GateReport>) -> Vec<Findings> {
        let mut all: Vec<Findings> = jobs
            .iter()
            .map(|&job| Findings {
                needs: self.needs_by_provenance(&reports[&job]),
                skips_untracked: self.gate(job).runs_pre_commit(),
            })
            .collect();
        let Some(search) = &self.search else {
            return all;
        };

        let traces: Vec<Trace> = jobs
            .iter()
            .map(|&job| self.trace(job, &reports[&job]))
            .collect();
        let texts: BTreeSet<&String> = traces.iter().flat_map(|trace| &trace.texts).collect();
        let texts = Vec::from_iter(texts);
        let top = self.top;
        let found = gates_host::parallel(&texts, |name| search.in_file(&top.join(name)));
        let found: HashMap<&String, Vec<&str>> = texts.into_iter().zip(found).collect();

        for (findings, trace) in all.iter_mut().zip(&traces) {
            let mut hints = HashMap::new();
            for name in search.in_text(trace.words.as_bytes()) {
                hints.insert(name, Hint::Steps);
            }
            for file in &trace.texts {
                for name in &found[file] {
                    hints
                        .entry(*name)
                        .or_insert_with(|| Hint::File(file.clone()));
                }
            }

            findings.skips_untracked |= GIT_WORDS.iter().any(|word| hints.contains_key(word));
            findings.needs.extend(self.needs_by_reads(trace));
            findings.needs.extend(self.needs_by_names(trace, &hints));
            self.shorten(&mut findings.needs);
        }
        all
    }

    fn gate(&self, job: usize) -> &Gate {
        let plan = self.passes.plan;
        plan.gate(&plan.jobs[job])
    }

    fn needs_by_provenance(&self, report: &GateReport) -> Vec<Need> {
        let mut needs = Vec::new();
        for name in &report.provenance.inside {
            let path = self.name_from_top(name).unwrap_or_else(|| name.clone());
            if !self.is_committed(&path) {
                needs.push(Need::read(path));
            }
        }
        needs
    }

    fn needs_by_reads(&self, trace: &Trace) -> Vec<Need> {
        let paths: HashSet<&str> = self.items.iter().map(|item| item.path.as_str()).collect();

        let mut needs = Vec::new();
        for name in trace.read.iter().chain(&trace.listed) {
            let is_uncommitted = paths.contains(name.as_str())
                || folders_above(name).any(|above| paths.contains(above));
            if is_uncommitted && !self.made.contains(name) {
                needs.push(Need::read(name.clone()));
            }
        }
        needs
    }

    fn needs_by_names(&self, trace: &Trace, hints: &HashMap<&str, Hint>) -> Vec<Need> {
        let mut endings: HashMap<&str, HashSet<&str>> = HashMap::new();
        for name in &trace.read {
            endings
                .entry(parent(name))
                .or_default()
                .insert(ending(name));
        }

        let mut needs = Vec::new();
        for item in &self.items {
            let folder = parent(&item.path);
            let mut if_committed = item.if_committed.clone();

            let hint = if let Some(hint) = hints.get(item.name.as_str()) {
                hint.clone()
            } else if trace.listed.contains(folder) && self.may_be_picked(item, endings.get(folder))
            {
                Hint::Listing
            } else if self.is_assumed_source(item, trace) {
                if_committed = None;
                Hint::Sources
            } else {
                continue;
            };

            needs.push(Need {
                path: item.path.clone(),
                hint: Some(hint),
                if_committed,
            });
        }
        needs
    }

    /// make and Python list folders for reasons of their own, so an entry counts only if it is like
    /// the files that were read there. `endings` are theirs.
    fn may_be_picked(&self, item: &Item, endings: Option<&HashSet<&str>>) -> bool {
        if file_name(&item.path).starts_with('.') {
            return false;
        }
        let Some(endings) = endings else {
            return true;
        };

        // A Makefile has no ending, and is like neither a folder nor another file in the root.
        let ending = ending(&item.path);
        let is_in_root = parent(&item.path) == self.passes.prefix.trim_end_matches('/');
        endings.contains(ending) && !(ending.is_empty() && (item.is_folder || is_in_root))
    }

    fn is_assumed_source(&self, item: &Item, trace: &Trace) -> bool {
        item.may_be_a_source
            && trace
                .assumed_sources
                .as_ref()
                .is_some_and(|sources| self.is_in(sources, &item.path))
    }

    fn is_in(&self, sources: &FileSet, name: &str) -> bool {
        match name.strip_prefix(&self.passes.prefix) {
            Some(inside) => sources.has(inside),
            None => {
                let path = files::relative(&self.top.join(name), sources.root());
                sources.has(&files::slashed(&path))
            }
        }
    }

    /// One need that no commit can meet says all.
    fn shorten(&self, needs: &mut Vec<Need>) {
        let unmet = needs.iter().find(|need| {
            let is_behind_a_link = folders_above(&need.path)
                .any(|above| self.content.changes.get(above).is_some_and(Change::is_new));
            need.if_committed.is_none() && !self.content.may_commit(&need.path) && !is_behind_a_link
        });
        if let Some(need) = unmet.cloned() {
            *needs = vec![need];
        }
    }

    fn trace(&self, job: usize, report: &GateReport) -> Trace {
        let plan = self.passes.plan;
        let root = plan.scope.root();
        let gate = self.gate(job);
        let known = KnownFiles::read_by(&self.passes.home.checkout(root), &plan.jobs[job].label);

        let mut trace = Trace {
            read: self.all_from_top(&known.read),
            listed: BTreeSet::new(),
            words: String::new(),
            texts: BTreeSet::new(),
            assumed_sources: None,
        };
        if gate.runs_pre_commit() {
            trace.words += ".pre-commit-config.yaml\n";
        }
        self.add_words(job, &mut trace);

        // Hooks read every file as data, and git lists every folder for them.
        if gate.only_checks() {
            return trace;
        }
        trace.words += &self.link_targets;
        trace.listed = self.all_from_top(&known.listed);
        trace.texts.extend(trace.read.iter().cloned());

        let scope = plan.scope.in_cell(plan.jobs[job].cell.as_ref());
        if trace.read.is_empty()
            && report.outcome == Outcome::Cached
            && let Ok(Some(sources)) = results::source_set(&scope, gate)
        {
            let names = self.committed.iter().chain(self.content.changes.keys());
            trace
                .texts
                .extend(names.filter(|name| self.is_in(&sources, name)).cloned());
            trace.assumed_sources = Some(sources);
        }

        trace.texts.retain(|name| {
            let may_be_committed = self.committed.contains(name) || self.content.may_commit(name);
            may_be_committed && !self.made.contains(name) && file_name(name) != ".gitignore"
        });
        trace
    }

    /// The steps as they are written cover actions, and words that get a value only at run time.
    fn add_words(&self, job: usize, trace: &mut Trace) {
        let plan = self.passes.plan;
        if let Ok(table) = serde_json::from_str(plan.config.written().gate(plan.jobs[job].gate)) {
            add_strings(&table, &mut trace.words);
        }

        let mut values = BTreeSet::new();
        for command in self
            .passes
            .fingerprint(job)
            .iter()
            .flat_map(|taken| &taken.commands)
        {
            values.extend(command.program.iter().chain(&command.arguments).cloned());
            values.insert(files::slashed(&command.dir));

            // No read is seen above the project's root, so a script there is searched all the same.
            trace
                .texts
                .extend(command.paths().filter_map(|path| self.name_from_top(path)));

            // OLDPWD only says where the user was.
            for (_, value) in command.env.iter().filter(|(name, _)| *name != "OLDPWD") {
                values.extend(std::env::split_paths(value).map(|part| files::slashed(&part)));
            }
        }
        trace
            .texts
            .retain(|name| !name.starts_with(&self.passes.prefix) && self.committed.contains(name));

        // The `bin` of /usr/bin is not the checkout's.
        let top = files::slashed(self.top);
        for value in values {
            if value.contains(&top) || value.contains(' ') || !Path::new(&value).is_absolute() {
                trace.words += &format!("{}\n", value.replace(&top, ""));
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

impl Need {
    /// A result's key holds what the gate read, and its `sources`.
    pub fn is_outside_keys(&self) -> bool {
        !matches!(self.hint, None | Some(Hint::Sources))
    }

    fn read(path: String) -> Need {
        Need {
            path,
            hint: None,
            if_committed: None,
        }
    }
}

fn add_strings(value: &Value, words: &mut String) {
    match value {
        Value::String(text) => *words += &format!("{text}\n"),
        Value::Array(values) => values.iter().for_each(|value| add_strings(value, words)),
        Value::Object(table) => {
            for (key, value) in table {
                if !KEYS_FOR_XTASK.contains(&key.as_str()) {
                    add_strings(value, words);
                }
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

/// Outermost first, without the top.
fn folders_above(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end])
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

fn ending(path: &str) -> &str {
    file_name(path)
        .rsplit_once('.')
        .map_or("", |(_, ending)| ending)
}
