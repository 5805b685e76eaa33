//! Which of the user's files a snapshot of the working tree gets.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::Path;

use gates_exec::events::Events;
use gates_host::env::Env;
use gates_host::git::{self, Entry, Repo};
use gates_host::process::Owner;
use gates_host::stamp::{Kind, Stamp};
use gates_host::store::Home;
use gates_host::{RelPath, files};
use gates_reuse::record::KnownFiles;
use tracing::debug;

use super::returned::Returned;

/// The user's checkout, as the source of a snapshot.
pub struct WorkingTree<'a> {
    pub repo: Option<&'a Repo>,
    pub root: &'a Path,
    /// The build folders and built files that no gate made, from the root.
    pub users_builds: &'a [String],
    pub home: &'a Home,
    pub env: &'a Env,
    pub owner: &'a Owner,
    pub events: &'a Events,
}

/// Which files count as the checkout's content.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Tracked,
    /// And the untracked files that git does not ignore, unless a gate has made them.
    WithUntracked,
    /// And the ignored files that gates have read.
    WithIgnoredInputs,
}

/// How one path gets into the snapshot.
pub(super) enum Item {
    /// A file or a link.
    Copy,
    /// An ignored folder, which may be huge.
    Link,
    Submodule(Box<Repo>, Selection),
    /// A submodule that is not checked out.
    EmptyFolder,
}

/// What one repository contributes, by paths from its top.
pub(super) struct Selection {
    pub items: BTreeMap<RelPath, Item>,
    /// The repository's own index.
    pub tracked: Vec<Entry>,
}

/// All its paths are from the top of the outermost repository.
struct Selector<'a> {
    source: &'a WorkingTree<'a>,
    extent: Extent,
    /// The user's builds, and the state folder.
    left_out: Vec<RelPath>,
    made: HashSet<RelPath>,
    /// The folders above what gates have made, and above what is left out.
    build_folders: HashSet<RelPath>,
    read: BTreeSet<RelPath>,
    returned: Returned,
}

/// The folders above a path, outermost first and without the top.
pub(super) fn folders_above(path: &RelPath) -> impl Iterator<Item = RelPath> {
    let bytes = path.as_bytes();
    memchr::memchr_iter(b'/', bytes).map(|end| RelPath::from(&bytes[..end]))
}

/// Whether a path lies behind a link or in a submodule, and so comes with that.
fn is_below_an_item(path: &RelPath, items: &BTreeMap<RelPath, Item>) -> bool {
    folders_above(path).any(|folder| items.contains_key(&folder))
}

impl WorkingTree<'_> {
    /// The folder that the snapshot's top stands for.
    pub fn top(&self) -> &Path {
        self.repo.map_or(self.root, |repo| &repo.top)
    }

    pub(super) fn select(&self, extent: Extent) -> io::Result<Selection> {
        let mut known = KnownFiles::load(&self.home.checkout(self.root), self.root);
        if extent != Extent::WithIgnoredInputs {
            known.read.clear();
        }
        let made: HashSet<RelPath> = self.paths_from_top(&known.made).collect();

        // Python writes its bytecode into whatever it imports, so that marks no build folder.
        let built = made
            .iter()
            .filter(|path| !path.to_string_lossy().contains("__pycache__/"));

        let mut left_out = Vec::from_iter(self.paths_from_top(self.users_builds));
        left_out.push(RelPath::of(
            &files::canonical(self.home.path())?,
            self.top(),
        ));

        let selector = Selector {
            source: self,
            extent,
            build_folders: built.chain(&left_out).flat_map(folders_above).collect(),
            left_out,
            read: self.paths_from_top(&known.read).collect(),
            made,
            returned: Returned::load(self.home, self.root),
        };
        selector.select(self.repo, &RelPath::default())
    }

    /// Leaves out the names that lie outside the repository.
    fn paths_from_top<'n>(
        &self,
        names: impl IntoIterator<Item = &'n String>,
    ) -> impl Iterator<Item = RelPath> {
        names
            .into_iter()
            .map(|name| files::normalize(&self.root.join(name)))
            .filter(|path| path.starts_with(self.top()) && !self.root.starts_with(path))
            .map(|path| RelPath::of(&path, self.top()))
    }
}

impl Selector<'_> {
    /// `place` is where the repository lies in the outermost one.
    fn select(&self, repo: Option<&Repo>, place: &RelPath) -> io::Result<Selection> {
        let mut tracked = Vec::new();
        let mut untracked = Vec::new();
        match repo {
            Some(repo) => {
                tracked = repo.index()?;
                if self.extent != Extent::Tracked {
                    untracked = repo.untracked()?;
                }
            }
            None => self.list_files(place, &mut untracked)?,
        }

        let mut items = BTreeMap::new();
        for entry in &tracked {
            let path = place.join(&entry.path);
            let item = match self.item_at(&path)? {
                None if entry.mode == git::SUBMODULE => Some(Item::EmptyFolder),
                found => found,
            };
            items.extend(item.map(|item| (entry.path.clone(), item)));
        }

        for name in untracked {
            let path = place.join(&name);
            if self.is_source(&path)
                && let Some(item) = self.item_at(&path)?
            {
                items.insert(name, item);
            }
        }

        self.add_ignored_inputs(place, &mut items);

        // What lies behind a link comes with the link, and must not be written through it.
        let mut behind_links = Vec::new();
        for name in items.keys() {
            if is_below_an_item(name, &items) {
                behind_links.push(name.clone());
            }
        }
        for name in behind_links {
            items.remove(&name);
        }

        Ok(Selection { items, tracked })
    }

    /// Without git nothing is ignored.
    fn list_files(&self, folder: &RelPath, found: &mut Vec<RelPath>) -> io::Result<()> {
        for entry in files::list(&folder.under(self.source.top()))? {
            let path = folder.join(entry.file_name().as_encoded_bytes());
            if entry.file_name() == ".git" || self.is_left_out(&path) {
                continue;
            }

            if entry.file_type()?.is_dir() {
                self.list_files(&path, found)?;
            } else {
                found.push(path);
            }
        }
        Ok(())
    }

    fn is_left_out(&self, path: &RelPath) -> bool {
        self.left_out.iter().any(|other| path.is_within(other))
    }

    /// Whether an untracked file is the user's own work, and not something that was built.
    fn is_source(&self, path: &RelPath) -> bool {
        !self.is_left_out(path)
            && !self.made.contains(path)
            && !self.returned.has(self.source.top(), path)
    }

    /// `None` for what is gone, and for what git could not hold.
    fn item_at(&self, path: &RelPath) -> io::Result<Option<Item>> {
        let full = path.under(self.source.top());
        let Some(stamp) = files::if_present(Stamp::of(&full))? else {
            return Ok(None);
        };

        match stamp.kind {
            Kind::File | Kind::Executable | Kind::Link => Ok(Some(Item::Copy)),
            Kind::Folder if git::top_of(&full) == Some(&full) => self.submodule(&full, path),
            Kind::Folder | Kind::Other => Ok(None),
        }
    }

    fn submodule(&self, folder: &Path, path: &RelPath) -> io::Result<Option<Item>> {
        let Some(repo) = Repo::discover(folder, self.source.env, self.source.owner)? else {
            return Ok(None);
        };

        // An index cannot hold a repository that has no commit.
        if repo.resolve("HEAD")?.is_none() {
            return Ok(Some(Item::Link));
        }

        let selection = self.select(Some(&repo), path)?;
        Ok(Some(Item::Submodule(Box::new(repo), selection)))
    }

    fn add_ignored_inputs(&self, place: &RelPath, items: &mut BTreeMap<RelPath, Item>) {
        let source_folders: HashSet<RelPath> = items.keys().flat_map(folders_above).collect();

        for path in &self.read {
            let Some(name) = path.strip_prefix(place) else {
                continue;
            };
            if items.contains_key(&name)
                || !self.is_ignored_input(path)
                || is_below_an_item(&name, items)
            {
                continue;
            }

            let ignored_folder = folders_above(&name).find(|above| !source_folders.contains(above));
            match ignored_folder {
                // Its other files belong to that build, and a link would lead gates into it.
                Some(folder) if self.build_folders.contains(&place.join(&folder)) => {
                    debug!("{path} stays out of the snapshot, since {folder} holds a build");
                }
                Some(folder) => {
                    items.insert(folder, Item::Link);
                }
                None => {
                    items.insert(name, Item::Copy);
                }
            }
        }
    }

    fn is_ignored_input(&self, path: &RelPath) -> bool {
        let mut parts = path.as_bytes().split(|&byte| byte == b'/');
        let is_gits = parts.any(|part| part == b".git");

        !is_gits && self.is_source(path) && path.under(self.source.top()).is_file()
    }
}
