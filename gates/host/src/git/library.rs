//! A repository through libgit2, which starts no process.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use git2::{ErrorCode, ObjectType, Repository};

use super::entry::{Entry, Id};
use super::error::GitError;
use super::index_file::FolderIds;
use super::reader::{CommitWithParents, Listing, ObjectKind, Reader, Status, Untracked};
use crate::files::At;
use crate::{RelPath, lock};

/// The libgit2 backend.
pub(super) struct Library {
    top: PathBuf,
    repo: Mutex<Repository>,
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// `None` where the name that was asked for leads to nothing.
fn if_found<T>(result: Result<T, git2::Error>) -> Result<Option<T>, git2::Error> {
    use ErrorCode::{Ambiguous, InvalidSpec, NotFound, Peel, UnbornBranch};
    match result {
        Err(error)
            if matches!(
                error.code(),
                NotFound | InvalidSpec | Peel | Ambiguous | UnbornBranch
            ) =>
        {
            Ok(None)
        }
        other => other.map(Some),
    }
}

fn index_of(repo: &Repository, file: Option<&Path>) -> Result<git2::Index, git2::Error> {
    let mut index = match file {
        Some(file) => git2::Index::open(file)?,
        None => repo.index()?,
    };

    // libgit2 keeps what it has read before, and a hook may have staged more since.
    index.read(true)?;
    Ok(index)
}

fn new_path(delta: git2::DiffDelta) -> Option<RelPath> {
    delta.new_file().path_bytes().map(RelPath::from)
}

impl Library {
    /// `None` for a repository that libgit2 cannot open: reftable, SHA-256, or another user's.
    pub fn open(top: &Path) -> Option<Library> {
        match Repository::open(top) {
            Ok(repo) => Some(Library {
                top: top.to_owned(),
                repo: Mutex::new(repo),
            }),
            Err(error) => {
                tracing::debug!("libgit2 cannot open {}: {}", top.display(), error.message());
                None
            }
        }
    }

    pub fn init(folder: &Path) -> io::Result<()> {
        let made = Repository::init(folder)
            .and_then(|repo| repo.config()?.set_bool("core.longpaths", true));
        made.map_err(io::Error::other)
            .at("create a repository in", folder)
    }

    fn with<T>(&self, work: impl FnOnce(&Repository) -> Result<T, git2::Error>) -> io::Result<T> {
        work(&lock(&self.repo))
            .map_err(|error| io::Error::from(GitError::Library(error)))
            .at("use the repository", &self.top)
    }

    /// Whether objects may be missing that only the git program can fetch. If in doubt, they may.
    pub fn is_partial_clone(&self) -> bool {
        let has_promisor = self.with(|repo| {
            let config = repo.config()?;
            let mut promisors = config.entries(Some(super::PROMISORS))?;
            Ok(promisors.next().is_some())
        });
        has_promisor.unwrap_or(true)
    }

    pub fn setting(&self, key: &str) -> io::Result<Option<String>> {
        self.with(|repo| if_found(repo.config()?.get_string(key)))
    }

    pub fn renamed_since(
        &self,
        commit: &str,
        index_file: Option<&Path>,
    ) -> io::Result<HashSet<RelPath>> {
        self.with(|repo| {
            let tree = repo.revparse_single(commit)?.peel_to_tree()?;
            let index = index_of(repo, index_file)?;
            let mut diff = repo.diff_tree_to_index(Some(&tree), Some(&index), None)?;
            diff.find_similar(Some(git2::DiffFindOptions::new().renames(true)))?;

            let renamed = diff
                .deltas()
                .filter(|delta| delta.status() == git2::Delta::Renamed);
            Ok(renamed.filter_map(new_path).collect())
        })
    }

    pub fn unstaged(&self, index_file: Option<&Path>, what: Status) -> io::Result<Vec<RelPath>> {
        let mut options = git2::DiffOptions::new();
        options
            .include_untracked(what == Status::Everything)
            .ignore_submodules(what == Status::TrackedFiles);

        self.with(|repo| {
            let index = index_of(repo, index_file)?;
            let diff = repo.diff_index_to_workdir(Some(&index), Some(&mut options))?;
            Ok(diff.deltas().filter_map(new_path).collect())
        })
    }

    pub fn untracked(&self) -> io::Result<Vec<RelPath>> {
        let mut options = git2::DiffOptions::new();
        options.include_untracked(true).recurse_untracked_dirs(true);

        self.with(|repo| {
            let index = index_of(repo, None)?;
            let diff = repo.diff_index_to_workdir(Some(&index), Some(&mut options))?;
            let untracked = diff
                .deltas()
                .filter(|delta| delta.status() == git2::Delta::Untracked);
            Ok(untracked.filter_map(new_path).collect())
        })
    }

    pub fn update_index(&self, removed: &[Entry], paths: &[&RelPath]) -> io::Result<()> {
        self.with(|repo| {
            let mut index = index_of(repo, None)?;
            for entry in removed {
                index.remove_path(&entry.path.as_path())?;
            }
            for path in paths {
                if_found(index.add_path(&path.as_path()))?;
            }
            index.write()
        })
    }

    pub fn write_tree(&self, index_file: Option<&Path>) -> io::Result<String> {
        self.with(|repo| Ok(index_of(repo, index_file)?.write_tree_to(repo)?.to_string()))
    }

    /// Makes the index and the working tree hold `tree`.
    pub fn reset_to(&self, tree: &str, untracked: Untracked) -> io::Result<()> {
        let mut options = git2::build::CheckoutBuilder::new();
        options
            .force()
            .remove_untracked(untracked != Untracked::Keep)
            .remove_ignored(untracked == Untracked::Remove);

        self.with(|repo| {
            let tree = repo.revparse_single(tree)?.peel_to_tree()?;
            repo.checkout_tree(tree.as_object(), Some(&mut options))?;

            let mut index = repo.index()?;
            index.read_tree(&tree)?;
            index.write()?;
            repo.checkout_index(Some(&mut index), Some(&mut options))
        })
    }
}

/// Adds the tree `id` to `listing`. `folder` is its path, which ends in `/` or is empty.
fn list_folder(
    repo: &Repository,
    id: git2::Oid,
    folder: Vec<u8>,
    known: &FolderIds,
    listing: &mut Listing,
) -> Result<(), git2::Error> {
    if known
        .get(&folder)
        .is_some_and(|known| known == id.as_bytes())
    {
        listing.known_folders.push(folder);
        return Ok(());
    }

    for found in &repo.find_tree(id)? {
        let path = [&folder, found.name_bytes()].concat();
        if found.kind() == Some(ObjectType::Tree) {
            list_folder(repo, found.id(), [&path[..], b"/"].concat(), known, listing)?;
        } else {
            let id = match found.id().as_bytes().try_into() {
                Ok(bytes) => Id::Sha1(bytes),
                Err(_) => Id::Text(found.id().to_string()),
            };
            listing.entries.push(Entry {
                path: path.into(),
                mode: found.filemode() as u32,
                id,
                ..Entry::default()
            });
        }
    }
    Ok(())
}

impl Reader for Library {
    fn peel(&self, revision: &str, kind: ObjectKind) -> io::Result<Option<String>> {
        let kind = match kind {
            ObjectKind::Commit => ObjectType::Commit,
            ObjectKind::Tree => ObjectType::Tree,
        };

        self.with(|repo| {
            let peeled = repo
                .revparse_single(revision)
                .and_then(|found| found.peel(kind));
            Ok(if_found(peeled)?.map(|object| object.id().to_string()))
        })
    }

    fn blob(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        self.with(|repo| {
            // An object that is named and cannot be read is an error, never "no such file".
            let id = match name.split_once(':') {
                Some((tree, path)) => {
                    let tree = repo.revparse_single(tree)?.peel_to_tree()?;
                    match tree.get_path(Path::new(path)) {
                        Err(error) if error.class() == git2::ErrorClass::Tree => return Ok(None),
                        entry => entry?.id(),
                    }
                }
                None if name.is_empty() => return Ok(None),
                None => name.parse()?,
            };
            Ok(Some(repo.find_blob(id)?.content().to_owned()))
        })
    }

    fn symbolic_target(&self, name: &str) -> io::Result<Option<String>> {
        self.with(|repo| {
            let Some(reference) = if_found(repo.find_reference(name))? else {
                return Ok(None);
            };
            Ok(reference.symbolic_target_bytes().map(text))
        })
    }

    fn tags_at(&self, commit: &str) -> io::Result<Vec<String>> {
        self.with(|repo| {
            let mut names = Vec::new();

            // Git passes over a broken reference too, and a tag need not lead to a commit.
            for tag in repo.references_glob("refs/tags/*")?.flatten() {
                if tag
                    .peel_to_commit()
                    .is_ok_and(|target| target.id().to_string() == commit)
                {
                    names.push(text(&tag.name_bytes()["refs/tags/".len()..]));
                }
            }
            Ok(names)
        })
    }

    fn merge_base(&self, one: &str, other: &str) -> io::Result<Option<String>> {
        self.with(|repo| {
            let base = if_found(repo.merge_base(one.parse()?, other.parse()?))?;
            Ok(base.map(|id| id.to_string()))
        })
    }

    fn commits_beyond(
        &self,
        commit: &str,
        known: &[String],
        glob: &str,
    ) -> io::Result<Vec<CommitWithParents>> {
        self.with(|repo| {
            let mut walk = repo.revwalk()?;
            walk.push(commit.parse()?)?;

            // One by one, since `hide_glob` fails on a branch whose target is gone, as that of
            // `origin/HEAD` may be.
            for reference in repo.references_glob(glob)?.flatten() {
                if let Ok(tip) = reference.peel_to_commit() {
                    walk.hide(tip.id())?;
                }
            }

            for id in known {
                walk.hide(id.parse()?)?;
            }

            let mut commits = Vec::new();
            for id in walk {
                let commit = repo.find_commit(id?)?;
                let parents = commit
                    .parent_ids()
                    .map(|parent| parent.to_string())
                    .collect();
                commits.push(CommitWithParents {
                    id: commit.id().to_string(),
                    parents,
                });
            }
            Ok(commits)
        })
    }

    fn subject(&self, commit: &str) -> io::Result<String> {
        self.with(|repo| {
            let commit = repo.find_commit(commit.parse()?)?;
            Ok(commit.summary_bytes().map(text).unwrap_or_default())
        })
    }

    fn list(&self, id: &str, known: &FolderIds) -> io::Result<Listing> {
        self.with(|repo| {
            let tree = repo.revparse_single(id)?.peel_to_tree()?;
            let mut listing = Listing::default();
            list_folder(repo, tree.id(), Vec::new(), known, &mut listing)?;
            Ok(listing)
        })
    }

    fn attribute(&self, name: &str, paths: &[&RelPath]) -> io::Result<Vec<String>> {
        self.with(|repo| {
            let mut values = Vec::new();
            for path in paths {
                let flags = git2::AttrCheckFlags::FILE_THEN_INDEX;
                let bytes = repo.get_attr_bytes(&path.as_path(), name, flags)?;
                let value = match git2::AttrValue::from_bytes(bytes) {
                    git2::AttrValue::True => "set",
                    git2::AttrValue::False => "unset",
                    git2::AttrValue::String(text) => text,
                    git2::AttrValue::Bytes(_) | git2::AttrValue::Unspecified => "unspecified",
                };

                values.push(value.to_owned());
            }
            Ok(values)
        })
    }

    fn references(&self) -> io::Result<String> {
        self.with(|repo| {
            let mut lines = String::new();
            for reference in repo.references()?.flatten() {
                if let Some(target) = reference.target()
                    && (reference.is_tag() || reference.is_remote())
                {
                    lines += &format!("{target} {}\n", text(reference.name_bytes()));
                }
            }
            Ok(lines)
        })
    }

    fn is_on(&self, key: &str) -> bool {
        self.with(|repo| repo.config()?.get_bool(key))
            .unwrap_or(true)
    }
}
