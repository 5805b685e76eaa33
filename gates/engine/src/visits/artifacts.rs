//! The artifacts that have come back from other hosts.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gates_config::plan::{Label, Plan, RemoteJob};
use gates_host::cancel::CancelToken;
use gates_host::store::Format;
use gates_host::{RelPath, hash};
use gates_link::{Content, FileKind, Listed};

use super::Checkout;

/// The artifacts of a job's last pass on another host.
const FORMAT: Format = Format::with_first_line("xtask-arrived", 1);

#[derive(Debug, thiserror::Error)]
#[error(
    "it has made {path} differently from {other}; give each cell paths of its own, with \
     {{{{ cell }}}} in them"
)]
struct ArtifactsDiffer {
    path: RelPath,
    other: Arc<Label>,
}

struct Arrival<'a> {
    file: Listed,
    site: usize,
    job: &'a RemoteJob,
    /// The folder into which it was fetched.
    folder: PathBuf,
}

pub(super) struct Artifacts<'a> {
    checkout: &'a dyn Checkout,
    arrivals: BTreeMap<RelPath, Arrival<'a>>,
    /// The checkout's folder in `GATES_HOME`.
    state: PathBuf,
    /// For each job that has passed, where its list is stored, and the new one.
    new_lists: Vec<(PathBuf, Vec<Listed>)>,
}

impl<'a> Artifacts<'a> {
    pub fn new(checkout: &'a dyn Checkout, state: PathBuf) -> Artifacts<'a> {
        Artifacts {
            checkout,
            arrivals: BTreeMap::new(),
            state,
            new_lists: Vec::new(),
        }
    }

    /// Notes that a job has passed, and has no other artifacts than these.
    pub fn note_all_of(&mut self, job: &Label, files: &[Listed]) {
        let name = format!("arrived-{}", hash::short(job.to_string().as_bytes()));
        self.new_lists.push((self.state.join(name), files.to_vec()));
    }

    /// The artifacts that those jobs had before and have no more, unless somebody has changed them.
    pub fn take_outdated(&mut self, cancel: &CancelToken) -> io::Result<Vec<Listed>> {
        let mut outdated = Vec::new();
        for (file, new) in self.new_lists.drain(..) {
            let old: Vec<Listed> = FORMAT.read_if_usable(&file).unwrap_or_default();
            if old != new {
                FORMAT.write(&file, &new)?;
                outdated.extend(old);
            }
        }
        outdated.retain(|file| !self.arrivals.contains_key(&file.path));

        let paths = outdated.iter().map(|file| &file.path);
        let here = Content::of(self.checkout.top(), paths, None, cancel)?;
        outdated.retain(|file| {
            let is_same = here
                .get(&file.path)
                .is_some_and(|it| it.digest == file.digest);
            is_same && file.kind != FileKind::Folder
        });
        Ok(outdated)
    }

    /// Puts a job's `files` in place. `folder` has those that the checkout lacks.
    pub fn accept(
        &mut self,
        site: usize,
        job: &'a RemoteJob,
        files: &[Listed],
        folder: &Path,
    ) -> io::Result<()> {
        for file in files {
            let arrival = Arrival {
                file: file.clone(),
                site,
                job,
                folder: folder.to_owned(),
            };

            // The engine of one site has compared its own cells.
            if let Some(earlier) = self.arrivals.insert(file.path.clone(), arrival)
                && earlier.site != site
                && earlier.file != *file
                && earlier.job.label.cell.is_some()
                && job.label.cell.is_some()
            {
                let path = file.path.clone();
                let other = earlier.job.label.clone();
                return Err(io::Error::other(ArtifactsDiffer { path, other }));
            }
        }

        let paths = Vec::from_iter(files.iter().map(|file| &file.path));
        self.checkout.accept(folder, &paths)
    }

    /// As their hosts had them.
    pub fn kinds(&self) -> impl Iterator<Item = (&RelPath, FileKind)> {
        let arrivals = self.arrivals.iter();
        arrivals.map(|(path, arrival)| (path, arrival.file.kind))
    }

    /// A job can run here after a gate that needs it has run elsewhere, and clean or overwrite that
    /// gate's artifacts. This puts them back once the job `ended` has.
    pub fn restore_after(&self, ended: usize, plan: &Plan, cancel: &CancelToken) -> io::Result<()> {
        let mut by_job: BTreeMap<usize, Vec<&Arrival>> = BTreeMap::new();
        for arrival in self.arrivals.values() {
            by_job.entry(arrival.job.index).or_default().push(arrival);
        }
        by_job.retain(|&job, _| plan.all_needs(&plan.jobs[job]).contains(&ended));

        for arrivals in by_job.values() {
            let files = arrivals.iter().map(|arrival| &arrival.file);
            let paths = files.clone().map(|file| &file.path);
            let here = Content::of(self.checkout.top(), paths, None, cancel)?;

            let lost = files.filter(|&file| here.get(&file.path) != Some(file));
            let lost = Vec::from_iter(lost.map(|file| &file.path));
            self.checkout.accept(&arrivals[0].folder, &lost)?;
        }
        Ok(())
    }
}
