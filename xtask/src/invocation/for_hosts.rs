//! The folder in which a run takes place, as the gates on other hosts see it.

use std::io;
use std::path::Path;

use gates_engine::Checkout;
use gates_host::RelPath;
use gates_host::git::{self, Repo};
use gates_host::store::Home;
use gates_link::Content;
use hooks::snapshot::{self, Extent, WorkingTree};

use crate::project::Project;

pub struct CheckoutForHosts<'a> {
    project: &'a Project<'a>,
    /// The project's own, or a snapshot's.
    root: &'a Path,
    home: &'a Home,
    /// The folder whose files are sent. A clean copy of the working tree also has ignored files.
    source: &'a Path,
    extent: Extent,
    /// These are not sent.
    pub users_builds: &'a [String],
}

impl<'a> CheckoutForHosts<'a> {
    /// For a run that checks the working tree.
    pub fn new(project: &'a Project, root: &'a Path, home: &'a Home) -> Self {
        CheckoutForHosts {
            project,
            root,
            home,
            source: &project.root,
            extent: Extent::WithUntracked,
            users_builds: &[],
        }
    }

    /// For a run that checks a commit or the index. Other files in `root` are left from earlier runs.
    pub fn of_its_index(mut self) -> Self {
        self.source = self.root;
        self.extent = Extent::Tracked;
        self
    }

    fn with_tree<T>(
        &self,
        root: &Path,
        work: impl FnOnce(&WorkingTree) -> io::Result<T>,
    ) -> io::Result<T> {
        let Project { engine, env, .. } = self.project;
        let repo = Repo::discover(root, env, engine.owner())?;

        work(&WorkingTree {
            repo: repo.as_ref(),
            root,
            users_builds: self.users_builds,
            home: self.home,
            env,
            owner: engine.owner(),
            events: engine.events(),
        })
    }
}

impl Checkout for CheckoutForHosts<'_> {
    fn top(&self) -> &Path {
        git::top_or_itself(self.root)
    }

    fn content(&self) -> io::Result<Content> {
        self.with_tree(self.source, |tree| tree.content(self.extent))
    }

    fn accept(&self, folder: &Path, paths: &[&RelPath]) -> io::Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        self.with_tree(self.root, |tree| {
            snapshot::accept_artifacts(tree, folder, paths)
        })
    }
}
