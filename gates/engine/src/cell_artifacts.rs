//! Which cell has written which artifact. The cells share a checkout, so one could overwrite or
//! remove another's, and the run would pass with a package missing.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gates_config::Config;
use gates_config::plan::Label;
use gates_exec::step::Failure;
use gates_host::cancel::CancelToken;
use gates_host::files::{self, At};
use gates_host::hash::{self, Digest};
use gates_host::stamp::Stamp;

#[derive(Debug, thiserror::Error)]
#[error(
    "this cell has {how} {path}, an artifact of {writer}; give each cell paths of its own, with \
     {{{{ cell }}}} in them"
)]
struct LostArtifact {
    how: &'static str,
    path: String,
    writer: Arc<Label>,
}

/// The artifacts that the cells of a run have written so far.
#[derive(Default)]
pub(super) struct CellArtifacts {
    /// By each cell's slug, the file clock when its first job started.
    started: BTreeMap<String, i64>,
    /// By each cell's slug, how many of its jobs have ended.
    ended: BTreeMap<String, usize>,
    written: BTreeMap<PathBuf, Written>,
}

struct Written {
    writer: Arc<Label>,
    content: Content,
}

#[derive(Clone, Copy)]
struct Content {
    digest: Digest,
    /// `None` if the file was so new that another write might leave the stamp as it is.
    stamp: Option<Stamp>,
}

impl Content {
    /// `None` unless a file is there, or a link to one. It is read only if it may differ from `known`.
    fn of(
        path: &Path,
        known: Option<Content>,
        cancel: &CancelToken,
    ) -> io::Result<Option<Content>> {
        let now = files::file_clock();
        let stamp = files::if_present(Stamp::of_target(path)).at("read", path)?;
        let Some(stamp) = stamp.filter(Stamp::is_file) else {
            return Ok(None);
        };
        if known.is_some_and(|known| known.stamp == Some(stamp)) {
            return Ok(known);
        }

        Ok(Some(Content {
            digest: hash::digest_of_file(path, cancel)?,
            stamp: (stamp.ctime < now).then_some(stamp),
        }))
    }
}

/// A job that has ended, with its artifacts.
pub(super) struct EndedJob<'a> {
    pub config: &'a Config,
    pub label: &'a Arc<Label>,
    /// How many jobs of its cell are to run.
    pub jobs_of_cell: usize,
    pub root: &'a Path,
    pub artifacts: &'a BTreeSet<PathBuf>,
    /// Those of them that the gate names without a wildcard.
    pub named: &'a BTreeSet<PathBuf>,
}

impl CellArtifacts {
    pub fn note_start(&mut self, job: &Label) {
        if let Some(cell) = &job.cell {
            self.started
                .entry(cell.clone())
                .or_insert_with(files::file_clock);
        }
    }

    /// Fails if the job has cost another cell an artifact, and notes those that it has written.
    pub fn note_end(&mut self, job: &EndedJob, cancel: &CancelToken) -> Result<(), Failure> {
        let mut may_make_more = job.artifacts.is_empty();
        if let Some(cell) = &job.label.cell {
            let ended = self.ended.entry(cell.clone()).or_default();
            *ended += 1;
            may_make_more &= *ended < job.jobs_of_cell;
        }

        let lost = self.look_again(job, may_make_more, cancel)?;
        self.add(job, cancel)?;

        match lost {
            Some(lost) => Err(Failure::error(lost)),
            None => Ok(()),
        }
    }

    /// Returns the first artifact that was lost. A cell may change its own, and a `once` gate any.
    fn look_again(
        &mut self,
        job: &EndedJob,
        may_make_more: bool,
        cancel: &CancelToken,
    ) -> io::Result<Option<LostArtifact>> {
        let mut lost = None;
        let mut forgotten = Vec::new();

        for (path, written) in &mut self.written {
            let is_of_other_cell = match (&job.label.cell, &written.writer.cell) {
                (Some(own), Some(writers)) => job.config.are_apart(own, writers),
                _ => false,
            };
            let how = match Content::of(path, Some(written.content), cancel)? {
                Some(now) if !is_of_other_cell || now.digest == written.content.digest => {
                    written.content = now;
                    continue;
                }
                Some(_) => "overwritten",
                // The gate that has this cell's artifacts may still make the same file.
                None if is_of_other_cell && may_make_more => continue,
                None => "removed",
            };

            forgotten.push(path.clone());
            if is_of_other_cell && lost.is_none() {
                lost = Some(LostArtifact {
                    how,
                    path: files::shown(path, job.root),
                    writer: written.writer.clone(),
                });
            }
        }

        for path in forgotten {
            self.written.remove(&path);
        }
        Ok(lost)
    }

    fn add(&mut self, job: &EndedJob, cancel: &CancelToken) -> io::Result<()> {
        let Some(&started) = job
            .label
            .cell
            .as_ref()
            .and_then(|cell| self.started.get(cell))
        else {
            return Ok(());
        };

        for path in job.artifacts {
            // `dist/*` also matches what a later cell has left there in an earlier run.
            let is_own = job.named.contains(path)
                || Stamp::of(path).is_ok_and(|stamp| stamp.ctime >= started);

            if is_own
                && !self.written.contains_key(path)
                && let Some(content) = Content::of(path, None, cancel)?
            {
                let writer = job.label.clone();
                self.written
                    .insert(path.clone(), Written { writer, content });
            }
        }
        Ok(())
    }
}
