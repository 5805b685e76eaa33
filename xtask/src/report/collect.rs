//! `--collect`: the artifacts and the logs in one folder, for a CI service that must be told of their
//! paths before the run.

use std::io;
use std::path::{Component, Path, PathBuf};

use gates_exec::events::{Event, Timed};
use gates_host::files::{self, At};

use super::Reporter;
use super::summary::Summary;

pub(super) struct Collect {
    folder: PathBuf,
    root: PathBuf,
    summary: Summary,
    copied: io::Result<()>,
}

impl Collect {
    pub(super) fn new(folder: PathBuf) -> Collect {
        Collect {
            folder,
            root: PathBuf::new(),
            summary: Summary::default(),
            copied: Ok(()),
        }
    }

    fn copy_all(&self, logs: &Path) -> io::Result<()> {
        // A run in which no step has started has none.
        for entry in files::if_present(files::list(logs))?.unwrap_or_default() {
            if entry
                .path()
                .extension()
                .is_some_and(|ending| ending == "log")
            {
                copy(
                    &entry.path(),
                    &self.folder.join("logs").join(entry.file_name()),
                )?;
            }
        }

        for artifact in &self.summary.artifacts {
            // One from outside the project must still land inside the folder.
            let parts = Path::new(&artifact.path).components();
            let name: PathBuf = parts
                .filter(|part| matches!(part, Component::Normal(_)))
                .collect();

            // `[cleanup]` may have removed it.
            let from = self.root.join(&artifact.path);
            if from.is_file() {
                copy(&from, &self.folder.join("artifacts").join(name))?;
            }
        }
        Ok(())
    }
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    // An earlier copy may be read-only.
    if to.is_file() {
        files::remove(to)?;
    }

    files::create_parent(to)?;
    std::fs::copy(from, to).at("write", to).map(drop)
}

impl Reporter for Collect {
    fn event(&mut self, timed: &Timed) {
        self.summary.update(timed);

        match &timed.event {
            Event::RunStarted { root, .. } => self.root = root.into(),
            Event::RunFinished { logs, .. } => self.copied = self.copy_all(logs),
            _ => {}
        }
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        self.copied
    }
}
