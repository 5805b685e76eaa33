//! What is read from a repository's objects and references, by libgit2 or by the git program.

use std::io;

use super::entry::Entry;
use super::index_file::FolderIds;
use crate::RelPath;

#[derive(Clone, Copy)]
pub(super) enum ObjectKind {
    Commit,
    Tree,
}

/// What a comparison of the working tree with the index looks at.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Status {
    TrackedFiles,
    /// Also untracked files, and submodules.
    Everything,
}

pub(super) struct CommitWithParents {
    pub id: String,
    pub parents: Vec<String>,
}

/// Every file, link and submodule of a tree, except those in `known_folders`.
#[derive(Default)]
pub(super) struct Listing {
    pub entries: Vec<Entry>,
    /// Each ends in `/`, or is empty for the top.
    pub known_folders: Vec<Vec<u8>>,
}

/// The queries that both backends answer.
pub(super) trait Reader: Send + Sync {
    /// The object of this kind that a revision leads to, through any tag.
    fn peel(&self, revision: &str, kind: ObjectKind) -> io::Result<Option<String>>;

    /// The content of an object id, or of `<tree>:<path>`.
    fn blob(&self, name: &str) -> io::Result<Option<Vec<u8>>>;

    /// The reference that another one names, as HEAD does unless it is detached.
    fn symbolic_target(&self, name: &str) -> io::Result<Option<String>>;

    fn tags_at(&self, commit: &str) -> io::Result<Vec<String>>;

    fn merge_base(&self, one: &str, other: &str) -> io::Result<Option<String>>;

    /// The commits that `commit` reaches, and that neither `known` nor the references that match
    /// `glob` do.
    fn commits_beyond(
        &self,
        commit: &str,
        known: &[String],
        glob: &str,
    ) -> io::Result<Vec<CommitWithParents>>;

    fn subject(&self, commit: &str) -> io::Result<String>;

    /// Lists a commit or a tree. A folder whose id is the `known` one may be left out.
    fn list(&self, id: &str, known: &FolderIds) -> io::Result<Listing>;

    /// The value of a git attribute for each path: `set`, `unset`, `unspecified` or its text.
    fn attribute(&self, name: &str, paths: &[&RelPath]) -> io::Result<Vec<String>>;

    /// Tags and remote-tracking branches, in the format of `packed-refs`.
    fn references(&self) -> io::Result<String>;

    /// A setting that is true by default.
    fn is_on(&self, key: &str) -> bool;
}

/// What a checkout does with the untracked files of a copy. One in a tracked file's way always goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Untracked {
    Keep,
    KeepIgnored,
    Remove,
}
