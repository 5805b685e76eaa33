//! Keeping `GATES_HOME` from growing for good where nobody prunes it.

use std::io;
use std::path::PathBuf;

use tracing::debug;

use super::home::Home;
use super::prune::{self, DAY};
use crate::cancel::CancelToken;
use crate::files;
use crate::threads::{self, Task};

/// Works beside a run, and stops when it is dropped, so it never holds the run up. A sweep that
/// was cut short goes on in the next run.
pub struct Sweep {
    cancel: CancelToken,
    task: Option<Task<()>>,
}

/// Its time says when the last sweep ended.
fn marker(home: &Home) -> PathBuf {
    home.path().join("last-sweep")
}

impl Sweep {
    /// `None` if there has been one within a day.
    pub fn start_if_due(home: &Home) -> io::Result<Option<Sweep>> {
        let marker = marker(home);
        if !marker.exists() {
            files::write_atomic(&marker, b"")?;
        }
        if prune::was_used_within(&marker, DAY) {
            return Ok(None);
        }

        let cancel = CancelToken::default();
        let token = cancel.clone();
        let home = home.clone();
        let task = threads::spawn(move || {
            let swept = prune::sweep(&home, &token);
            if token.is_stopped() {
                debug!("the sweep of the state folder goes on in the next run");
            } else if let Err(error) = files::write_atomic(&marker, b"").and(swept) {
                debug!("the sweep of the state folder has failed: {error}");
            }
        })?;

        Ok(Some(Sweep {
            cancel,
            task: Some(task),
        }))
    }
}

impl Drop for Sweep {
    fn drop(&mut self) {
        self.cancel.cancel();
        if let Some(task) = self.task.take() {
            task.join();
        }
    }
}
