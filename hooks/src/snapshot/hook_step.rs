//! A `pre-commit` step in a snapshot. What its hooks change goes to the user, and what any other step changes does not.
//!
//! Before a commit, the hooks also get what they would have in the user's checkout: its repository, with the branch
//! and the settings, and its untracked files.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use gates::host::git::{Entry, Repo};
use gates::host::stamp::{Kind, Stamp};
use gates::host::{self, files};
use gates::step::{Context, Failure, StepReport};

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

/// What hooks have done to the index.
#[derive(Default)]
struct Staged {
    entries: Vec<Entry>,
    removed: Vec<Entry>,
}

impl<'a> HookSteps<'a> {
    /// Before any step has run in `copy`.
    pub fn new(origin: &'a Repo, copy: &'a Repo, content: Content) -> io::Result<HookSteps<'a>> {
        let files = host::parallel(&copy.index()?, |entry| {
            let path = copy.top.join(files::path_from_bytes(&entry.path));
            CheckedOut { entry: entry.clone(), stamp: Stamp::of(&path).ok(), path }
        });
        Ok(HookSteps { origin, copy, content, files, leftovers: Mutex::default() })
    }

    pub fn run(
        &self,
        context: &Context,
        hooks: impl FnOnce() -> Result<StepReport, Failure>,
    ) -> Result<StepReport, Failure> {
        let before = host::parallel(&self.files, |file| {
            let stamp = Stamp::of(&file.path).ok();
            let is_worth_keeping = stamp != file.stamp && stamp.is_some_and(|own| own.size <= LARGEST_KEPT_FILE);
            Before { stamp, content: is_worth_keeping.then(|| std::fs::read(&file.path).ok()).flatten() }
        });
        if self.content == Content::Commit {
            let result = hooks();
            // After a cancel a fixer may have been cut off.
            if !context.cancel().is_stopped()
                && let Err(error) = self.hand_back(context, &before, &Staged::default(), None)
            {
                context.events.warn(format!("the fixes could not be handed back: {error}"));
            }
            return result;
        }

        let index = self.copy.index()?;
        // It lasts until the loans have ended: a snapshot that a kill leaves without its own git folder is emptied.
        let shared = self.origin.share_with(&self.copy.top)?;
        let mut loans = Loans::new(&self.copy.top, &index);
        if let Some(error) = loans.lend(&self.origin.top).first() {
            context.events.warn(format!("hooks do not see all your untracked files: {error}"));
        }
        let result = hooks();
        let staged = self.staged_since(index, context);
        let handed_back = staged.and_then(|staged| {
            context.cancel().check()?;
            self.hand_back(context, &before, &staged, Some(&loans))?;
            self.stage(&staged, &loans)?;
            Ok(staged)
        });
        host::lock(&self.leftovers).extend(loans.new_entries());
        let ended = loans.end();
        drop(shared);
        if ended.is_err() {
            super::distrust(&self.copy.top)?;
        }
        let report = result?;
        ended?;
        let staged =
            handed_back.map_err(|error| Failure::Error(format!("what the hooks did is not handed back: {error}")))?;
        // For the steps that follow.
        if !staged.is_empty() {
            self.copy.stage(&Vec::from_iter(&staged.entries), &Vec::from_iter(&staged.removed))?;
        }
        Ok(report)
    }

    /// After the run.
    pub fn finish(self) -> io::Result<()> {
        let leftovers = host::lock(&self.leftovers);
        if leftovers.iter().any(|path| files::remove(&self.copy.top.join(path)).is_err()) {
            super::distrust(&self.copy.top)?;
        }
        Ok(())
    }

    fn staged_since(&self, before: Vec<Entry>, context: &Context) -> io::Result<Staged> {
        let Some(shared) = Repo::discover(&self.copy.top, &context.env, context.owner)? else {
            return Ok(Staged::default());
        };
        let mut before: HashMap<Vec<u8>, Entry> = before.into_iter().map(|entry| (entry.path.clone(), entry)).collect();
        let mut entries = shared.index()?;
        entries.retain(|entry| {
            !before.remove(&entry.path).is_some_and(|old| old.has_same_content(entry)) && !entry.unmerged
        });
        Ok(Staged { entries, removed: before.into_values().collect() })
    }

    fn hand_back(
        &self,
        context: &Context,
        before: &[Before],
        staged: &Staged,
        loans: Option<&Loans>,
    ) -> io::Result<()> {
        let mut delivery = Delivery::new(context, &self.origin.top, self.content == Content::Index);
        let stamps = host::parallel(&self.files, |file| Stamp::of(&file.path).ok());
        for ((file, before), now) in self.files.iter().zip(before).zip(stamps) {
            if let Some(fix) = self.fix_of(file, before, now)? {
                let is_staged = staged.entries.iter().chain(&staged.removed).any(|entry| entry.path == file.entry.path);
                delivery.fix(&fix, is_staged)?;
            }
        }
        for generated in loans.map(Loans::generated).transpose()?.unwrap_or_default() {
            delivery.generated(&self.copy.top, &generated)?;
        }
        delivery.finish(&context.home.checkout(context.root()))
    }

    fn fix_of(&self, file: &CheckedOut, before: &Before, now: Option<Stamp>) -> io::Result<Option<Fix>> {
        let Some(old) = before.stamp.filter(Stamp::is_file) else { return Ok(None) };
        let is_removed = now.is_none() && self.content == Content::Index;
        if now == Some(old) || !(is_removed || now.is_some_and(|now| now.is_file())) {
            return Ok(None);
        }
        let checked = match &before.content {
            Some(content) => content.clone(),
            None if before.stamp == file.stamp => self.copy.checked_out_form(&file.entry)?,
            None => return Ok(None),
        };
        let fixed = now.map(|_| std::fs::read(&file.path)).transpose()?;
        let is_executable = now.filter(|now| now.kind != old.kind).map(|now| now.kind == Kind::Executable);
        if fixed.as_ref() == Some(&checked) && is_executable.is_none() {
            return Ok(None);
        }
        let (name, path) =
            (String::from_utf8_lossy(&file.entry.path).into_owned(), files::path_from_bytes(&file.entry.path));
        Ok(Some(Fix { name, path, checked, fixed, is_executable }))
    }

    fn stage(&self, staged: &Staged, loans: &Loans) -> io::Result<()> {
        if staged.is_empty() {
            return Ok(());
        }
        // Here git has staged our link, and not the user's file behind it.
        let is_lent = |entry: &&Entry| loans.covers(Path::new(&files::path_from_bytes(&entry.path)));
        let (lent, own): (Vec<&Entry>, Vec<&Entry>) = staged.entries.iter().partition(is_lent);
        self.origin.stage(&own, &Vec::from_iter(&staged.removed))?;
        lent.into_iter().try_for_each(|entry| self.origin.add(&entry.path))
    }
}

impl Staged {
    fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.removed.is_empty()
    }
}
