//! A `pre-commit` step in a snapshot. What its hooks change goes to the user, and what any other
//! step changes does not.
//!
//! Before a commit, the hooks also get what they would have in the user's checkout: its repository,
//! with the branch and the settings, and its untracked files.

use std::io;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use gates_exec::step::{Context, Failure, StepReport};
use gates_host::files::At;
use gates_host::git::{self, Entry, IndexChanges, Repo};
use gates_host::stamp::{Kind, KnownStamps, Stamp};
use gates_host::{RelPath, files};

use super::Content;
use super::fixes::{Fix, HandBack};
use super::marker::Marker;
use super::untracked_mirror::UntrackedMirror;

/// A larger file that an earlier step has changed is not kept in memory, so a fix to it stays in
/// the snapshot.
const LARGEST_KEPT_FILE: u64 = 8 << 20;

#[derive(Debug, thiserror::Error)]
enum HandBackError {
    #[error("they staged {0}, which an earlier step has changed too")]
    ChangedByEarlierStep(RelPath),
    #[error("they moved {}; commit again without unstaged edits", files::slashed(.0))]
    MovedLink(PathBuf),
    #[error("what the hooks did is not handed back: {0}")]
    Failed(io::Error),
}

/// Runs all the `pre-commit` steps of one run in a snapshot.
pub struct HookSteps<'a> {
    origin: &'a Repo,
    copy: &'a Repo,
    content: Content,
    files: Vec<CheckedOut>,
    known: &'a KnownStamps,
    /// The snapshot had no untracked file, and no hook has done anything that could leave one.
    is_tidy: AtomicBool,
    /// Untracked entries. Later steps may need them, and the next run must not find them.
    made_by_hooks: Mutex<Vec<PathBuf>>,
    /// The fixes that could not be written.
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
    /// Read only if an earlier step has changed the file.
    content: Option<Vec<u8>>,
}

impl Before {
    fn of(file: &CheckedOut, stamp: Option<Stamp>) -> Before {
        let mut content = None;
        if stamp != file.stamp && stamp.is_some_and(|now| now.size <= LARGEST_KEPT_FILE) {
            content = std::fs::read(&file.path).ok();
        }
        Before { stamp, content }
    }
}

impl<'a> HookSteps<'a> {
    /// Call this before any step has run in `copy`.
    pub fn new(
        origin: &'a Repo,
        copy: &'a Repo,
        content: Content,
        known: &'a KnownStamps,
    ) -> io::Result<HookSteps<'a>> {
        let is_tidy = content == Content::Index && Marker::read(&copy.top) == Some(Marker::Tidy);
        if is_tidy {
            Marker::Unknown.write(&copy.top)?;
        }

        let index = copy.index()?;
        let paths = Vec::from_iter(index.iter().map(|entry| entry.path.under(&copy.top)));
        let stamps = known.of_each(&paths);

        let files = index.into_iter().zip(paths).zip(stamps);
        let files = files.map(|((entry, path), stamp)| CheckedOut { entry, path, stamp });
        Ok(HookSteps {
            origin,
            copy,
            content,
            files: files.collect(),
            known,
            is_tidy: AtomicBool::new(is_tidy),
            made_by_hooks: Mutex::default(),
            patch: Mutex::default(),
        })
    }

    pub fn run(
        &self,
        context: &Context,
        hooks: impl FnOnce() -> Result<StepReport, Failure>,
    ) -> Result<StepReport, Failure> {
        let before = self.files.iter().zip(self.stamps());
        let before = Vec::from_iter(before.map(|(file, stamp)| Before::of(file, stamp)));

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

    fn stamps(&self) -> Vec<Option<Stamp>> {
        self.known.of_each(self.files.iter().map(|file| &file.path))
    }

    fn run_for_a_commit(
        &self,
        context: &Context,
        before: &[Before],
        hooks: impl FnOnce() -> Result<StepReport, Failure>,
    ) -> Result<StepReport, Failure> {
        let index = self.copy.index()?;

        // The worktree stays attached until the mirror is cleared. If the run is killed before
        // that, the snapshot lacks its own git folder, and the next run empties it.
        let worktree = self.origin.attach_worktree(&self.copy.top)?;
        let mut mirror = UntrackedMirror::new(&self.copy.top, &self.origin.top, &index);
        if let Some(error) = mirror.fill().first() {
            context.events.warn(format!(
                "hooks do not see all your untracked files: {error}"
            ));
        }

        let result = hooks();
        let handed_back = self.hand_back_and_stage(context, &index, before, &mirror);
        gates_host::lock(&self.made_by_hooks).extend(mirror.added_entries().iter().cloned());

        let cleared = mirror.clear(|path| match &handed_back {
            Ok(staged) => staged.has(&RelPath::from(path)),
            Err(_) => false,
        });
        drop(worktree);

        // A file that has left the index, or has taken a folder's place, is no added entry.
        let has_same_index = handed_back.as_ref().is_ok_and(IndexChanges::is_empty);
        let mut files = self.files.iter().zip(before).zip(self.stamps());
        let has_same_files =
            files.all(|((file, old), now)| file.entry.mode == git::SUBMODULE || old.stamp == now);
        if !has_same_index || !has_same_files || cleared.is_err() {
            self.is_tidy.store(false, Ordering::Relaxed);
        }
        if cleared.is_err() {
            Marker::remove(&self.copy.top)?;
        }

        context.cancel().check()?;
        let staged = handed_back.map_err(|error| Failure::error(HandBackError::Failed(error)))?;
        cleared?;

        // The steps that follow must see what the hooks have staged.
        self.copy.stage(&staged)?;
        result
    }

    /// Removes what the hooks have made. Call this after the run.
    pub fn finish(self) -> io::Result<()> {
        let made_by_hooks = gates_host::lock(&self.made_by_hooks);
        if made_by_hooks
            .iter()
            .any(|path| files::remove(&self.copy.top.join(path)).is_err())
        {
            return Marker::remove(&self.copy.top);
        }

        if self.is_tidy.load(Ordering::Relaxed) {
            Marker::Tidy.write(&self.copy.top)?;
        }
        Ok(())
    }

    /// Returns what the hooks have staged.
    fn hand_back_and_stage(
        &self,
        context: &Context,
        index: &[Entry],
        before: &[Before],
        mirror: &UntrackedMirror,
    ) -> io::Result<IndexChanges> {
        let staged = self.staged_by_hooks(context, index, before, mirror)?;
        self.hand_back(context, before, &staged, Some(mirror))?;
        self.stage(&staged, mirror)?;
        Ok(staged)
    }

    /// What the hooks have staged, less what a `git add --all` has picked up of earlier steps'
    /// work.
    fn staged_by_hooks(
        &self,
        context: &Context,
        index: &[Entry],
        before: &[Before],
        mirror: &UntrackedMirror,
    ) -> io::Result<IndexChanges> {
        context.cancel().check()?;
        let now = match Repo::discover(&self.copy.top, &context.env, context.owner)? {
            Some(worktree) => worktree.index()?,
            None => Vec::new(),
        };

        let mut staged = IndexChanges::between(index, &now);
        staged.entries.retain(|entry| {
            find(index, &entry.path).is_some() || !mirror.was_there_before(&entry.path.as_path())
        });

        for (file, before) in self.files.iter().zip(before) {
            let path = &file.entry.path;
            if !staged.has(path) || before.stamp == file.stamp {
                continue;
            }

            // An earlier step has touched the file. That is harmless if its content is the index's.
            if let Some(entry) = find(index, path)
                && self.checked_out_form(entry).ok() == before.content
            {
                continue;
            }
            if Stamp::of(&file.path).ok() != before.stamp {
                let error = HandBackError::ChangedByEarlierStep(path.clone());
                return Err(io::Error::other(error));
            }

            staged.entries.retain(|entry| entry.path != *path);
            staged.removed.retain(|entry| entry.path != *path);
        }
        Ok(staged)
    }

    fn hand_back(
        &self,
        context: &Context,
        before: &[Before],
        staged: &IndexChanges,
        mirror: Option<&UntrackedMirror>,
    ) -> io::Result<()> {
        let stamps = self.stamps();
        let mut fixes = Vec::new();
        for ((file, before), now) in self.files.iter().zip(before).zip(stamps) {
            fixes.extend(self.fix_of(file, before, now)?);
        }

        let mut hand_back =
            HandBack::new(context, &self.origin.top, self.content == Content::Index);
        for fix in &fixes {
            hand_back.fix(fix, staged.has(&fix.path));
        }
        if let Some(mirror) = mirror {
            for generated in mirror.generated()? {
                hand_back.generated(&self.copy.top, &generated);
            }
        }

        hand_back.finish(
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

        let is_removed = now.is_none() && self.content != Content::Commit;
        if now == Some(old) || !(is_removed || now.is_some_and(|now| now.is_file())) {
            return Ok(None);
        }

        let checked = match &before.content {
            Some(content) => content.clone(),
            None if before.stamp == file.stamp => self.content_as_prepared(file, old)?,
            None => return Ok(None),
        };

        let fixed = match now {
            Some(_) => Some(std::fs::read(&file.path).at("read", &file.path)?),
            None => None,
        };
        let is_executable = now
            .filter(|now| now.kind != old.kind)
            .map(|now| now.kind == Kind::Executable);
        if fixed.as_ref() == Some(&checked) && is_executable.is_none() {
            return Ok(None);
        }

        Ok(Some(Fix {
            path: file.entry.path.clone(),
            checked,
            fixed,
            is_executable,
        }))
    }

    /// The content that the snapshot started with: as git writes it, unless it is a copy of a
    /// file of the user's with other line ends.
    fn content_as_prepared(&self, file: &CheckedOut, stamp: Stamp) -> io::Result<Vec<u8>> {
        let checked_out = self.checked_out_form(&file.entry)?;
        if checked_out.len() as u64 == stamp.size {
            return Ok(checked_out);
        }

        let users = file.entry.path.under(&self.origin.top);
        let content = std::fs::read(&users);

        // The stamp is taken after the read, so that it vouches for what was read.
        match Stamp::of(&users) {
            Ok(own) if self.is_copy_of(&own, &stamp) => content.at("read", &users),
            _ => Ok(checked_out),
        }
    }

    /// `sync_metadata` gives a copy the user's time. One of the working tree has its own.
    fn is_copy_of(&self, users: &Stamp, copy: &Stamp) -> bool {
        let is_unchanged = match self.content {
            Content::WorkingTree => users.ctime <= copy.mtime,
            Content::Commit | Content::Index => users.mtime == copy.mtime,
        };
        is_unchanged && users.size == copy.size
    }

    /// While the copy is attached as a worktree, only the git program finds its objects. Without
    /// that program, the origin has them too.
    fn checked_out_form(&self, entry: &Entry) -> io::Result<Vec<u8>> {
        let repo = if self.copy.has_program() {
            self.copy
        } else {
            self.origin
        };
        repo.checked_out_form(entry)
    }

    fn stage(&self, staged: &IndexChanges, mirror: &UntrackedMirror) -> io::Result<()> {
        let mut own = IndexChanges {
            entries: Vec::new(),
            removed: staged.removed.clone(),
        };
        let mut linked = Vec::new();
        for entry in &staged.entries {
            let path = entry.path.as_path();
            // Git has staged our link, and not the user's file behind it.
            match mirror.link_at(&path) {
                None => own.entries.push(entry.clone()),
                Some(original) if original == path => linked.push(&entry.path),
                Some(original) => return Err(io::Error::other(HandBackError::MovedLink(original))),
            }
        }

        self.origin.stage(&own)?;
        for path in linked {
            self.origin.add(path)?;
        }
        Ok(())
    }
}

/// `index` is sorted by path.
fn find<'a>(index: &'a [Entry], path: &RelPath) -> Option<&'a Entry> {
    let position = index.binary_search_by(|entry| entry.path.cmp(path)).ok()?;
    Some(&index[position])
}
