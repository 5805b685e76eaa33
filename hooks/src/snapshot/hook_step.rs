//! A `pre-commit` step in a snapshot. What its hooks change goes to the user, and what any other step changes does not.
//!
//! Before a commit, the hooks also get what they would have in the user's checkout: its repository, with the branch
//! and the settings, and its untracked files.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use gates_exec::step::{Context, Failure, StepReport};
use gates_host::git::{Entry, IndexChanges, Repo};
use gates_host::stamp::{Kind, Stamp};
use gates_host::{RelPath, files};

use super::Content;
use super::fixes::{Delivery, Fix};
use super::loans::Loans;

/// A larger file that an earlier step has changed is not kept in memory, so a fix to it stays in the snapshot.
const LARGEST_KEPT_FILE: u64 = 8 << 20;

/// For all such steps of one run.
pub struct HookSteps<'a> {
    origin: &'a Repo,
    copy: &'a Repo,
    content: Content,
    files: Vec<CheckedOut>,
    /// Untracked entries that hooks have made. Later steps may need them, and the next run must not find them.
    leftovers: Mutex<Vec<PathBuf>>,
    /// Of the fixes that could not be written.
    patch: Mutex<Vec<u8>>,
}

struct CheckedOut {
    entry: Entry,
    path: PathBuf,
    stamp: Option<Stamp>,
}

/// A tracked file when the hooks begin.
struct Before {
    stamp: Option<Stamp>,
    /// Read only if it is no longer as it was checked out.
    content: Option<Vec<u8>>,
}

impl<'a> HookSteps<'a> {
    /// Before any step has run in `copy`.
    pub fn new(origin: &'a Repo, copy: &'a Repo, content: Content) -> io::Result<HookSteps<'a>> {
        let files = gates_host::parallel(&copy.index()?, |entry| {
            let path = entry.path.under(&copy.top);
            CheckedOut {
                entry: entry.clone(),
                stamp: Stamp::of(&path).ok(),
                path,
            }
        });
        Ok(HookSteps {
            origin,
            copy,
            content,
            files,
            leftovers: Mutex::default(),
            patch: Mutex::default(),
        })
    }

    pub fn run(
        &self,
        context: &Context,
        hooks: impl FnOnce() -> Result<StepReport, Failure>,
    ) -> Result<StepReport, Failure> {
        let before = gates_host::parallel(&self.files, |file| {
            let stamp = Stamp::of(&file.path).ok();
            let is_worth_keeping =
                stamp != file.stamp && stamp.is_some_and(|own| own.size <= LARGEST_KEPT_FILE);
            Before {
                stamp,
                content: is_worth_keeping
                    .then(|| std::fs::read(&file.path).ok())
                    .flatten(),
            }
        });
        if self.content == Content::Index {
            return self.run_for_a_commit(context, &before, hooks);
        }

        let result = hooks();

        // After a cancel a fixer may have been cut off.
        if !context.cancel().is_stopped()
            && let Err(error) = self.hand_back(context, &before, &IndexChanges::default(), None)
        {
            context
                .events
                .warn(format!("the fixes could not be handed back: {error}"));
        }
        result
    }

    fn run_for_a_commit(
        &self,
        context: &Context,
        before: &[Before],
        hooks: impl FnOnce() -> Result<StepReport, Failure>,
    ) -> Result<StepReport, Failure> {
        let index = self.copy.index()?;

        // It lasts until the loans have ended: a snapshot that a kill leaves without its own git folder is emptied.
        let worktree = self.origin.attach_worktree(&self.copy.top)?;
        let mut loans = Loans::new(&self.copy.top, &self.origin.top, &index);
        if let Some(error) = loans.lend().first() {
            context.events.warn(format!(
                "hooks do not see all your untracked files: {error}"
            ));
        }

        let result = hooks();
        let handed_back = self
            .staged_by_hooks(context, &index, before, &loans)
            .and_then(|staged| {
                self.hand_back(context, before, &staged, Some(&loans))?;
                self.stage(&staged, &loans)?;
                Ok(staged)
            });
        gates_host::lock(&self.leftovers).extend(loans.foreign_entries());
        let is_staged = |path: &Path| {
            handed_back
                .as_ref()
                .is_ok_and(|staged| staged.has(&RelPath::from(path)))
        };

        let ended = loans.end(is_staged);
        drop(worktree);
        if ended.is_err() {
            super::distrust(&self.copy.top)?;
        }

        context.cancel().check()?;
        let staged = handed_back.map_err(|error| {
            Failure::Error(format!("what the hooks did is not handed back: {error}"))
        })?;
        ended?;

        // For the steps that follow.
        self.copy.stage(&staged)?;
        result
    }

    /// After the run.
    pub fn finish(self) -> io::Result<()> {
        let leftovers = gates_host::lock(&self.leftovers);
        if leftovers
            .iter()
            .any(|path| files::remove(&self.copy.top.join(path)).is_err())
        {
            super::distrust(&self.copy.top)?;
        }
        Ok(())
    }

    /// Without what a `git add --all` has picked up of earlier steps' work.
    fn staged_by_hooks(
        &self,
        context: &Context,
        index: &[Entry],
        before: &[Before],
        loans: &Loans,
    ) -> io::Result<IndexChanges> {
        context.cancel().check()?;
        let shared = Repo::discover(&self.copy.top, &context.env, context.owner)?;
        let mut staged = IndexChanges::between(
            index,
            &shared
                .map(|repo| repo.index())
                .transpose()?
                .unwrap_or_default(),
        );
        let is_new = |entry: &Entry| {
            index
                .binary_search_by(|old| old.path.cmp(&entry.path))
                .is_err()
        };

        staged
            .entries
            .retain(|entry| !is_new(entry) || !loans.is_snapshots_own(&entry.path.as_path()));
        for (file, before) in self.files.iter().zip(before) {
            if !staged.has(&file.entry.path) || before.stamp == file.stamp {
                continue;
            }
            let is_as_staged = |entry: &Entry| self.checked_out_form(entry).ok() == before.content;
            if index
                .iter()
                .find(|entry| entry.path == file.entry.path)
                .is_some_and(is_as_staged)
            {
                continue;
            }

            if Stamp::of(&file.path).ok() != before.stamp {
                let name = &file.entry.path;
                return Err(io::Error::other(format!(
                    "they staged {name}, which an earlier step has changed too"
                )));
            }

            staged.entries.retain(|entry| entry.path != file.entry.path);
            staged.removed.retain(|entry| entry.path != file.entry.path);
        }
        Ok(staged)
    }

    fn hand_back(
        &self,
        context: &Context,
        before: &[Before],
        staged: &IndexChanges,
        loans: Option<&Loans>,
    ) -> io::Result<()> {
        let stamps = gates_host::parallel(&self.files, |file| Stamp::of(&file.path).ok());
        let mut fixes = Vec::new();
        for ((file, before), now) in self.files.iter().zip(before).zip(stamps) {
            fixes.extend(
                self.fix_of(file, before, now)?
                    .map(|fix| (fix, staged.has(&file.entry.path))),
            );
        }

        let mut delivery = Delivery::new(context, &self.origin.top, self.content == Content::Index);
        for (fix, is_staged) in &fixes {
            delivery.fix(fix, *is_staged);
        }
        for generated in loans.map(Loans::generated).transpose()?.unwrap_or_default() {
            delivery.generated(&self.copy.top, &generated);
        }

        delivery.finish(
            &context.home.checkout(context.root()),
            &mut gates_host::lock(&self.patch),
        )
    }

    fn fix_of(
        &self,
        file: &CheckedOut,
        before: &Before,
        now: Option<Stamp>,
    ) -> io::Result<Option<Fix>> {
        let Some(old) = before.stamp.filter(Stamp::is_file) else {
            return Ok(None);
        };

        let is_removed = now.is_none() && self.content == Content::Index;
        if now == Some(old) || !(is_removed || now.is_some_and(|now| now.is_file())) {
            return Ok(None);
        }

        let checked = match &before.content {
            Some(content) => content.clone(),
            None if before.stamp == file.stamp => self.content_as_prepared(file, old)?,
            None => return Ok(None),
        };

        let fixed = now.map(|_| std::fs::read(&file.path)).transpose()?;
        let is_executable = now
            .filter(|now| now.kind != old.kind)
            .map(|now| now.kind == Kind::Executable);
        if fixed.as_ref() == Some(&checked) && is_executable.is_none() {
            return Ok(None);
        }

        let name = file.entry.path.to_string();
        let path = file.entry.path.as_path().into_owned();
        Ok(Some(Fix {
            name,
            path,
            checked,
            fixed,
            is_executable,
        }))
    }

    /// It is as git writes it, unless it was made like a file of the user's that has other line ends.
    fn content_as_prepared(&self, file: &CheckedOut, stamp: Stamp) -> io::Result<Vec<u8>> {
        let checked_out = self.checked_out_form(&file.entry)?;
        if checked_out.len() as u64 == stamp.size {
            return Ok(checked_out);
        }

        let users = file.entry.path.under(&self.origin.top);
        let content = std::fs::read(&users).unwrap_or_default();
        let is_its_model =
            Stamp::of(&users).is_ok_and(|own| (own.size, own.mtime) == (stamp.size, stamp.mtime));
        Ok(if is_its_model { content } else { checked_out })
    }

    /// While the copy is shared, only the git program finds its objects. The origin has them too.
    fn checked_out_form(&self, entry: &Entry) -> io::Result<Vec<u8>> {
        let repo = if self.copy.has_program() {
            self.copy
        } else {
            self.origin
        };
        repo.checked_out_form(entry)
    }

    fn stage(&self, staged: &IndexChanges, loans: &Loans) -> io::Result<()> {
        let mut own = IndexChanges {
            entries: Vec::new(),
            removed: staged.removed.clone(),
        };
        let mut linked = Vec::new();
        for entry in &staged.entries {
            let path = entry.path.as_path();
            // Git has staged our link, and not the user's file behind it.
            match loans.link_at(&path) {
                None => own.entries.push(entry.clone()),
                Some(lent) if lent == path => linked.push(&entry.path),
                Some(lent) => {
                    let lent = files::slashed(&lent);
                    return Err(io::Error::other(format!(
                        "they moved {lent}; commit again without unstaged edits"
                    )));
                }
            }
        }

        self.origin.stage(&own)?;
        for path in linked {
            self.origin.add(path)?;
        }
        Ok(())
    }
}
