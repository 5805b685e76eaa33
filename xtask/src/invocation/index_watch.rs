//! Checking the index: whether the working tree can stand for it, and whether it is still the same afterwards.

use std::io;
use std::path::{Path, PathBuf};

use gates_config::Action;
use gates_config::plan::Plan;
use gates_engine::RunReport;
use gates_host::RelPath;
use gates_host::git::{Entry, Index, IndexChanges, Repo};
use gates_host::stamp::Stamp;
use gates_reuse::clean_tree::Stamps;
use hooks::pre_commit::ConfigFile;
use hooks::{Checked, Files};

/// Watches that a run checks what is going to be committed.
pub struct IndexWatch<'a> {
    repo: &'a Repo,
    index_stamp: Option<Stamp>,
    index: Index,
    /// In a run in place, of the files that it can read.
    stamps: Option<Stamps>,
}

impl<'a> IndexWatch<'a> {
    pub fn read(repo: &'a Repo) -> io::Result<IndexWatch<'a>> {
        Ok(IndexWatch {
            repo,
            index_stamp: Stamp::of(&repo.index_path()).ok(),
            index: repo.whole_index()?,
            stamps: None,
        })
    }

    pub fn checked(&self) -> io::Result<Checked> {
        Checked::staged(self.repo, &self.index)
    }

    /// False if the run needs a snapshot.
    pub fn can_run_in_place(&mut self, plan: &Plan, checked: &Checked) -> io::Result<bool> {
        self.stamps = vouch_for_working_tree(self.repo, &self.index.entries, plan, checked)?;
        Ok(self.stamps.is_some())
    }

    /// Hooks may have staged their fixes. If all other steps are still to come, that is what the run checks.
    pub fn after_hooks(
        &mut self,
        plan: &Plan,
        checked: &Checked,
        snapshot: Option<&Repo>,
    ) -> io::Result<()> {
        if !plan.starts_with_hooks() || !self.index_has_changed()? {
            return Ok(());
        }

        let mut now = IndexWatch::read(self.repo)?;
        let is_what_steps_see = match snapshot {
            Some(copy) => IndexChanges::between(&copy.index()?, &now.index.entries).is_empty(),
            None => now.can_run_in_place(plan, checked)?,
        };

        if is_what_steps_see {
            *self = now;
        }
        Ok(())
    }

    /// Whether the index has changed under the run, or a file that stood for it has.
    pub fn is_outdated(&self, root: &Path, report: &RunReport) -> io::Result<bool> {
        Ok(self.index_has_changed()?
            || self
                .stamps
                .as_ref()
                .is_some_and(|stamps| stamps.first_change(root, &report.gates).is_some()))
    }

    fn index_has_changed(&self) -> io::Result<bool> {
        if Stamp::of(&self.repo.index_path()).ok() == self.index_stamp {
            return Ok(false);
        }
        // `git status` writes the file too.
        Ok(!IndexChanges::between(&self.index.entries, &self.repo.index()?).is_empty())
    }
}

/// The stamps of the files that the plan can read, if all of those are as the index has them. Each is taken
/// before its file is compared, so that no change can fall between the two.
fn vouch_for_working_tree(
    repo: &Repo,
    index: &[Entry],
    plan: &Plan,
    checked: &Checked,
) -> io::Result<Option<Stamps>> {
    let (Files::Changed(staged), true) = (&checked.files, plan.only_checks()) else {
        // A build could use an untracked file, which the commit would lack.
        let stamps = Stamps::take(repo)?;
        return Ok(repo.equals_index(index)?.then_some(stamps));
    };

    if let Some(configs) = configs_of_simple_hooks(plan, checked) {
        let configs = Vec::from_iter(configs.iter().map(|config| RelPath::of(config, &repo.top)));
        let is_read = |entry: &&Entry| {
            staged.contains(&entry.path)
                || configs.contains(&entry.path)
                || entry.path.as_bytes().ends_with(b".gitattributes")
        };

        let read = Vec::from_iter(index.iter().filter(is_read));
        let stamps = Stamps::of(
            read.iter()
                .map(|entry| entry.path.under(&repo.top))
                .collect(),
        );
        if read.iter().all(|entry| repo.holds_as_stored(entry)) {
            return Ok(Some(stamps));
        }
    }

    // Hooks see untracked files, as they do under pre-commit.
    let stamps = Stamps::take(repo)?;
    let may_hide_an_edit = index
        .iter()
        .any(|entry| entry.unwatched && staged.contains(&entry.path));
    Ok((!may_hide_an_edit && repo.edited()?.is_empty()).then_some(stamps))
}

/// The plan's `.pre-commit-config.yaml` files, if no hook of theirs reads any file but those that it is given.
fn configs_of_simple_hooks(plan: &Plan, checked: &Checked) -> Option<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for job in plan.jobs.iter().filter(|job| job.runs()) {
        for step in plan.gate(job).all_steps() {
            let Action::PreCommit(keys) = &step.action else {
                return None;
            };

            let config = ConfigFile::of_step(&plan.scope_of_step(job, step)?, keys)?.ok()?;
            if !config.reads_only_checked_files(checked) {
                return None;
            }

            paths.push(config.path);
        }
    }
    Some(paths)
}
