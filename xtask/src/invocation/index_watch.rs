//! Checking the index: whether the working tree can be checked in its place, and whether the index
//! is still the same afterwards.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use gates_config::Action;
use gates_config::plan::Plan;
use gates_engine::RunReport;
use gates_host::RelPath;
use gates_host::git::{self, Entry, Index, IndexChanges, Repo};
use gates_host::stamp::{KnownStamps, Stamp};
use gates_reuse::clean_tree::Stamps;
use hooks::pre_commit::ConfigFile;
use hooks::{Files, HookInput};

/// Makes sure that a run checks what is going to be committed.
pub struct IndexWatch<'a> {
    repo: &'a Repo,
    index_stamp: Option<Stamp>,
    index: Index,
    /// In a run in place, the stamps of the files that the run can read.
    stamps: Option<Stamps>,
    /// If the run has only hooks, those of the files that only a hook's program would read.
    stamps_for_programs: Vec<(PathBuf, Option<Stamp>)>,
}

impl<'a> IndexWatch<'a> {
    pub fn read(repo: &'a Repo) -> io::Result<IndexWatch<'a>> {
        Ok(IndexWatch {
            repo,
            index_stamp: Stamp::of(&repo.index_path()).ok(),
            index: repo.whole_index()?,
            stamps: None,
            stamps_for_programs: Vec::new(),
        })
    }

    pub fn hook_input(&self) -> io::Result<HookInput> {
        HookInput::staged(self.repo, &self.index)
    }

    /// Whether every file that the plan can read is as the index has it. If not, the run needs a
    /// snapshot.
    pub fn can_run_in_place(&mut self, plan: &Plan, hook_input: &HookInput) -> io::Result<bool> {
        self.stamps = match &hook_input.files {
            Files::Changed(staged) if plan.only_checks() => {
                self.stamps_for_hooks(plan, hook_input, staged)?
            }
            _ => self.stamps_for_builds()?,
        };
        Ok(self.stamps.is_some())
    }

    /// Hooks may have staged their fixes. If all other steps are still to come, the new index is
    /// what the run checks.
    pub fn after_hooks(
        &mut self,
        plan: &Plan,
        hook_input: &HookInput,
        snapshot: Option<&Repo>,
    ) -> io::Result<()> {
        if !plan.starts_with_hooks() || !self.index_has_changed()? {
            return Ok(());
        }

        let mut now = IndexWatch::read(self.repo)?;
        let is_what_steps_see = match snapshot {
            Some(copy) => IndexChanges::between(&copy.index()?, &now.index.entries).is_empty(),
            None => now.can_run_in_place(plan, hook_input)?,
        };

        if is_what_steps_see {
            *self = now;
        }
        Ok(())
    }

    /// Whether the index has changed under the run, or a file that stood for it has.
    pub fn is_outdated(
        &self,
        root: &Path,
        report: &RunReport,
        known: &KnownStamps,
    ) -> io::Result<bool> {
        if self.index_has_changed()? {
            return Ok(true);
        }

        // What happens to these after the last program has ended does not matter.
        let before = &self.stamps_for_programs;
        let after = known.of_each(before.iter().map(|(path, _)| path));
        if !before.iter().map(|(_, stamp)| *stamp).eq(after) {
            return Ok(true);
        }

        let Some(stamps) = &self.stamps else {
            return Ok(false);
        };
        Ok(stamps.first_change(root, &report.gates).is_some())
    }

    fn index_has_changed(&self) -> io::Result<bool> {
        if Stamp::of(&self.repo.index_path()).ok() == self.index_stamp {
            return Ok(false);
        }

        // `git status` writes the file too, so a new stamp proves nothing.
        Ok(!IndexChanges::between(&self.index.entries, &self.repo.index()?).is_empty())
    }

    /// A build could use an untracked file, which the commit would lack, so there may be none.
    ///
    /// Here and below, stamps are taken before files are compared, so that no change can fall
    /// between the two.
    fn stamps_for_builds(&self) -> io::Result<Option<Stamps>> {
        let stamps = Stamps::take(self.repo)?;
        let is_as_staged = self.repo.equals_index(&self.index.entries)?;
        Ok(is_as_staged.then_some(stamps))
    }

    /// Hooks may see untracked files, as they do under pre-commit.
    fn stamps_for_hooks(
        &mut self,
        plan: &Plan,
        hook_input: &HookInput,
        staged: &HashSet<RelPath>,
    ) -> io::Result<Option<Stamps>> {
        let repo = self.repo;
        let entries = &self.index.entries;
        let Some(configs) = hook_configs(plan) else {
            return self.stamps_for_builds();
        };

        let config_paths =
            Vec::from_iter(configs.iter().map(|it| RelPath::of(&it.path, &repo.top)));
        let read: Vec<&Entry> = entries
            .iter()
            .filter(|entry| is_read_by_simple_hooks(&entry.path, staged, &config_paths))
            .collect();
        let mut paths = Vec::from_iter(read.iter().map(|entry| entry.path.under(&repo.top)));
        paths.push(repo.git_dir.join("HEAD"));
        let stamps = Stamps::of(paths);

        let are_simple = configs
            .iter()
            .all(|it| it.reads_only_checked_files(hook_input));
        if are_simple && read.iter().all(|entry| repo.holds_as_stored(entry)) {
            return Ok(Some(stamps));
        }

        let paths = Vec::from_iter(entries.iter().map(|entry| entry.path.under(&repo.top)));
        let of_all = hook_input.known_stamps.of_each(&paths);
        let may_hide_an_edit = read
            .iter()
            .any(|entry| entry.unwatched && staged.contains(&entry.path));
        if may_hide_an_edit || repo.has_edits(&self.index, &of_all)? {
            return Ok(None);
        }

        // A submodule's stamp is a folder's, which changes with any file that a hook makes there.
        let stamped = paths.into_iter().zip(of_all).zip(entries);
        let of_files = stamped.filter(|(_, entry)| entry.mode != git::SUBMODULE);
        self.stamps_for_programs = of_files.map(|(stamped, _)| stamped).collect();
        Ok(Some(stamps))
    }
}

/// A simple hook is one that reads no file but those that it is given.
fn is_read_by_simple_hooks(path: &RelPath, staged: &HashSet<RelPath>, configs: &[RelPath]) -> bool {
    staged.contains(path) || configs.contains(path) || path.as_bytes().ends_with(b".gitattributes")
}

/// The `.pre-commit-config.yaml` files of a plan that has only hooks, if all can be read. The step
/// itself reports a mistake in its file.
fn hook_configs(plan: &Plan) -> Option<Vec<ConfigFile>> {
    let mut configs = Vec::new();

    for job in plan.running_jobs() {
        for step in plan.gate(job).all_steps() {
            let Action::PreCommit(keys) = &step.action else {
                return None;
            };
            configs.push(ConfigFile::for_step(&plan.scope_of_step(job, step)?, keys)?.ok()?);
        }
    }
    Some(configs)
}
