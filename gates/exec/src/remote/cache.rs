//! `[cache.remote]`: asked once whether it works, and given up with one warning when it does not.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::{fmt, io};

use gates_config::Cell;
use gates_config::eval::Scope;
use gates_host::cancel::CancelToken;
use gates_host::env::READ_ONLY_VARIABLE;
use gates_host::process::Owner;
use gates_host::s3::Bucket;
use tracing::debug;

use super::configured_bucket;
use crate::events::Events;
use crate::step::Failure;

/// A place in a bucket that has answered.
pub struct Store {
    pub bucket: Bucket,
    /// Empty, or ends with `/`.
    pub prefix: String,
    pub writable: bool,
}

/// The remote cache of a run, which connects when it is first needed.
pub struct Remote<'a> {
    scope: Scope,
    events: &'a Events,
    /// For a `credential_process`.
    owner: Owner,
    store: OnceLock<Option<Store>>,
    /// One flag for all cells, so that a dead store costs one wait and one warning.
    given_up: Arc<AtomicBool>,
}

impl<'a> Remote<'a> {
    /// Does not connect yet.
    pub fn new(scope: &Scope, events: &'a Events, owner: Owner) -> Remote<'a> {
        Remote {
            scope: scope.clone(),
            events,
            owner,
            store: OnceLock::new(),
            given_up: Arc::default(),
        }
    }

    /// The same cache, at the place that it has for one cell.
    pub fn in_cell(&self, cell: &Arc<Cell>) -> Remote<'a> {
        Remote {
            given_up: self.given_up.clone(),
            ..Remote::new(
                &self.scope.in_cell(Some(cell)),
                self.events,
                self.owner.clone(),
            )
        }
    }

    /// Asks the store whether it works. `None` if the config names none, or one that
    /// depends on more of the matrix than `scope` has.
    pub fn connect(
        scope: &Scope,
        events: &Events,
        owner: &Owner,
        cancel: &CancelToken,
    ) -> Result<Option<Store>, Failure> {
        let Some(remote) = &scope.config.cache.remote else {
            return Ok(None);
        };
        if scope
            .config
            .remote_needs_missing_axis(scope.values.cell.as_deref())
        {
            return Ok(None);
        }

        let scope = scope.with_env()?;
        let name = scope.path_text(&remote.bucket)?;
        let bucket = configured_bucket(&scope, name, remote.access(), events, owner)?;
        let prefix = match scope.optional_text(remote.prefix.as_ref())? {
            Some(prefix) => as_folder(&prefix),
            None => String::new(),
        };
        let is_read_only = scope.env().text(READ_ONLY_VARIABLE) == Some("true");
        let writable = match &remote.write {
            Some(condition) => !is_read_only && scope.holds(condition)?,
            None => false,
        };

        bucket.probe(&prefix, cancel)?;
        debug!(writable, "the remote cache answers");
        Ok(Some(Store {
            bucket,
            prefix,
            writable,
        }))
    }

    /// The store, or `None` if the config names none or it has been given up.
    pub fn store(&self, cancel: &CancelToken) -> Option<&Store> {
        if self.given_up.load(Ordering::Relaxed) {
            return None;
        }

        let store = self.store.get_or_init(|| {
            Remote::connect(&self.scope, self.events, &self.owner, cancel).unwrap_or_else(
                |failure| {
                    self.give_up(failure, cancel);
                    None
                },
            )
        });
        store.as_ref()
    }

    /// Stops using the store for the rest of the run. Only the first call warns.
    pub fn give_up(&self, reason: impl fmt::Display, cancel: &CancelToken) {
        let was_given_up = self.given_up.swap(true, Ordering::Relaxed);

        // After a cancel, the failure is not the store's.
        if !was_given_up && !cancel.is_stopped() {
            self.events.warn(format!(
                "the remote cache is not used ({reason}); going on with the local one"
            ));
        }
    }

    /// Does `work` with the store, if there is one. An error gives the store up.
    pub fn with<T>(
        &self,
        cancel: &CancelToken,
        work: impl FnOnce(&Store) -> io::Result<T>,
    ) -> Option<T> {
        match work(self.store(cancel)?) {
            Ok(value) => Some(value),
            Err(error) => {
                self.give_up(error, cancel);
                None
            }
        }
    }
}

/// `prefix` with a slash at its end and none at its start. The bucket's top is the empty text.
fn as_folder(prefix: &str) -> String {
    match prefix.trim_matches('/') {
        "" => String::new(),
        folder => format!("{folder}/"),
    }
}
