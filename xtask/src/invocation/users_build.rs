//! A build folder that no gate made is the user's, and no verdict may rest on it. The run then
//! moves to a snapshot, which messages call a clean copy.

use std::collections::HashSet;
use std::io;

use gates_config::plan::Plan;
use gates_host::git::Repo;
use gates_host::store::Home;
use gates_host::{RelPath, files};
use gates_reuse::record::known_users_builds;
use gates_reuse::results::{Purpose, first_few};
use hooks::snapshot::WorkingTree;
use hooks::{Files, HookInput};

use super::Invocation;
use crate::error::Error;

/// The build folders and built files that keep a run from happening in place.
pub(super) struct UsersBuilds {
    /// From the root.
    pub paths: Vec<String>,
    /// This run has found them, and not an earlier one.
    pub are_new: bool,
}

impl Invocation<'_> {
    /// What earlier runs have found, and this plan would use again.
    pub(super) fn known_users_builds(&self, home: &Home, plan: &Plan) -> Option<UsersBuilds> {
        // Whoever leaves gates out means to use what is there.
        let is_whole = !self.request.only && self.request.skip.is_empty();
        if !is_whole || self.options.kind.purpose != Purpose::Verdict {
            return None;
        }

        let paths = known_users_builds(home, plan);
        if paths.is_empty() {
            return None;
        }
        Some(UsersBuilds {
            paths,
            are_new: false,
        })
    }

    /// Another machine's checkout is a copy already, in which only `exec` builds outside the gates.
    pub(super) fn remove_from_mirror(&self, builds: &UsersBuilds) -> Result<(), Error> {
        let names = first_few(&builds.paths);
        let paths = builds.paths.iter().map(|path| self.project.root.join(path));
        let present = Vec::from_iter(
            paths.filter(|path| path.starts_with(&self.project.root) && path.exists()),
        );
        if present.is_empty() {
            return Err(Error::host(format!(
                "{names} was not made by a gate, and cannot be removed"
            )));
        }

        self.events()
            .info(format!("removing {names}, which no gate has made"));
        for path in &present {
            files::remove(path)?;
        }
        Ok(())
    }

    pub(super) fn announce_clean_copy(&self, builds: &UsersBuilds) {
        let mut names = Vec::new();
        for path in &builds.paths {
            let is_folder = self.project.root.join(path).is_dir();
            let ending = if is_folder { "/" } else { "" };
            names.push(format!("{}{ending}", path.trim_end_matches('/')));
        }

        let verb = if names.len() == 1 { "was" } else { "were" };
        let names = first_few(&names);
        let mut line =
            format!("{names} {verb} not made by a gate, so the gates run in a clean copy");
        if builds.are_new {
            line += &format!("; remove {names} to run in place");
        }
        self.events().info(line);
    }

    pub(super) fn working_tree<'a>(
        &'a self,
        home: &'a Home,
        users_builds: &'a [String],
    ) -> Result<WorkingTree<'a>, Error> {
        let project = self.project;
        Ok(WorkingTree {
            repo: project.repo()?,
            root: &project.root,
            users_builds,
            home,
            env: &project.env,
            owner: project.engine.owner(),
            events: self.events(),
        })
    }
}

/// The index of the working tree's snapshot also has untracked files, which hooks do not get.
pub(super) fn limit_to_tracked_files(hook_input: &mut HookInput, repo: &Repo) -> io::Result<()> {
    let tracked: HashSet<RelPath> = repo.index()?.into_iter().map(|entry| entry.path).collect();

    match &mut hook_input.files {
        Files::All => hook_input.files = Files::Changed(tracked),
        Files::Changed(paths) => paths.retain(|path| tracked.contains(path)),
        Files::Named(_) | Files::Message(_) => {}
    }
    Ok(())
}
