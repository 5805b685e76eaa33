//! Whether a commit holds the content that a run checked.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::Path;

use gates_host::git::{self, Entry, Repo};
use gates_host::{RelPath, hash};

use super::content::{Change, Content};

/// The attributes by which a checkout writes other bytes than git stores.
const CONVERSIONS: [&str; 6] = [
    "text",
    "crlf",
    "eol",
    "filter",
    "ident",
    "working-tree-encoding",
];

/// The commit that a pass is looked up for. It is listed only if the id of its tree does not answer.
pub(super) struct Commit<'a> {
    repo: &'a Repo,
    tree: &'a str,
    entries: OnceCell<BTreeMap<RelPath, Entry>>,
    /// The digests of the files that have been asked for.
    digests: RefCell<HashMap<RelPath, String>>,
    has_autocrlf: OnceCell<bool>,
}

impl<'a> Commit<'a> {
    pub fn new(repo: &'a Repo, tree: &'a str) -> Commit<'a> {
        Commit {
            repo,
            tree,
            entries: OnceCell::new(),
            digests: RefCell::default(),
            has_autocrlf: OnceCell::new(),
        }
    }

    fn entries(&self) -> io::Result<&BTreeMap<RelPath, Entry>> {
        if let Some(entries) = self.entries.get() {
            return Ok(entries);
        }

        let listed = self.repo.tree_entries(self.tree)?.into_iter();
        let entries = listed.map(|entry| (entry.path.clone(), entry)).collect();
        Ok(self.entries.get_or_init(|| entries))
    }

    /// Whether it has the file, a file in the folder, or a link that leads there.
    pub fn has(&self, name: &str) -> io::Result<bool> {
        let entries = self.entries()?;
        let path = RelPath::from(name);
        let next = entries.range(path.join("")..).next();
        if entries.contains_key(&path) || next.is_some_and(|(next, _)| next.is_within(&path)) {
            return Ok(true);
        }

        let above = Path::new(name).ancestors().map(RelPath::from);
        Ok(above
            .filter_map(|above| entries.get(&above))
            .any(|entry| entry.mode == git::LINK))
    }

    /// A file of `content` that was untracked, and that the commit has.
    pub fn first_once_untracked<'c>(&self, content: &'c Content) -> io::Result<Option<&'c str>> {
        if content.base.as_deref() == Some(self.tree) {
            return Ok(None);
        }

        for (name, change) in &content.changes {
            if matches!(change, Change::Untracked(_)) && self.has(name)? {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    /// Whether the commit is `content`, with or without each of its new files.
    pub fn holds(&self, content: &Content) -> io::Result<bool> {
        if content.changes.is_empty() {
            return Ok(content.base.as_deref() == Some(self.tree));
        }
        Ok(self.first_difference(content)?.is_none())
    }

    /// A file for which the commit does not hold `content`.
    pub fn first_difference(&self, content: &Content) -> io::Result<Option<String>> {
        let is_base = content.base.as_deref() == Some(self.tree);
        if is_base && content.changes.values().all(Change::is_new) {
            return Ok(None);
        }

        let entries = self.entries()?;
        for (name, change) in &content.changes {
            if !self.fits(entries.get(name.as_bytes()), change)? {
                return Ok(Some(name.clone()));
            }
        }

        let mut base = match &content.base {
            Some(tree) => self.repo.tree_by_path(tree)?,
            None => HashMap::new(),
        };
        let mut differing = Vec::new();
        for (path, entry) in entries {
            if !base
                .remove(path)
                .is_some_and(|old| old.has_same_content(entry))
            {
                differing.push(path);
            }
        }
        differing.extend(base.keys());

        let unexpected = differing.into_iter().filter(|path| {
            path.to_str()
                .is_none_or(|name| !content.changes.contains_key(name))
        });
        Ok(unexpected.min().map(RelPath::to_string))
    }

    fn fits(&self, entry: Option<&Entry>, change: &Change) -> io::Result<bool> {
        let Some(entry) = entry else {
            return Ok(*change == Change::Removed || change.is_new());
        };

        match change.version() {
            Some(version) => {
                Ok(entry.mode == version.mode && self.digest(entry)? == version.digest)
            }
            None => Ok(false),
        }
    }

    fn digest(&self, entry: &Entry) -> io::Result<String> {
        if entry.mode == git::SUBMODULE {
            return Ok(entry.id());
        }
        if let Some(digest) = self.digests.borrow().get(&entry.path) {
            return Ok(digest.clone());
        }

        let bytes = if self.may_be_converted(entry)? {
            self.repo.checked_out_form(entry)?
        } else {
            let missing = || io::Error::other(format!("git lacks the object of {}", entry.path));
            self.repo.blob(&entry.id())?.ok_or_else(missing)?
        };

        let digest = hash::hex(hash::digest(&bytes));
        self.digests
            .borrow_mut()
            .insert(entry.path.clone(), digest.clone());
        Ok(digest)
    }

    /// Converting costs a process for each file.
    fn may_be_converted(&self, entry: &Entry) -> io::Result<bool> {
        if entry.mode == git::LINK {
            return Ok(false);
        }

        let has_autocrlf = self
            .has_autocrlf
            .get_or_init(|| !matches!(self.repo.setting("core.autocrlf"), Ok(None)));
        if *has_autocrlf {
            return Ok(true);
        }

        for name in CONVERSIONS {
            if self.repo.attribute(name, &[&entry.path])? != ["unspecified"] {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
