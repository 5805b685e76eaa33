//! `[cache.remote]`: asked once whether it works, and given up with one warning when it does not.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::{fmt, io};

use super::configured_bucket;
use crate::events::Events;
use crate::step::Failure;
use gates_config::Cell;
use gates_config::eval::Scope;
use gates_host::cancel::CancelToken;
use gates_host::s3::Bucket;

pub struct Store {
    pub bucket: Bucket,
    /// Empty, or ends with `/`.
    pub prefix: String,
    pub writable: bool,
}

pub struct Remote<'a> {
    scope: Scope,
    events: &'a Events,
    store: OnceLock<Option<Store>>,
    /// Shared among cells, so that a dead store costs one wait and one warning.
    given_up: Arc<AtomicBool>,
}

impl<'a> Remote<'a> {
    pub fn new(scope: &Scope, events: &'a Events) -> Remote<'a> {
        Remote {
            scope: scope.clone(),
            events,
            store: OnceLock::new(),
            given_up: Arc::default(),
        }
    }

    pub fn in_cell(&self, cell: &Arc<Cell>) -> Remote<'a> {
        Remote {
            given_up: self.given_up.clone(),
            ..Remote::new(&self.scope.in_cell(Some(cell)), self.events)
        }
    }

    /// The store, once it has answered. `None` when the config names none, or only one for each cell.
    pub fn connect(scope: &Scope, cancel: &CancelToken) -> Result<Option<Store>, Failure> {
        let Some(remote) = &scope.config.cache.remote else {
            return Ok(None);
        };
        if scope.values.cell.is_none() && scope.config.has_remote_for_each_cell() {
            return Ok(None);
        }

        let scope = scope.with_env()?;
        let bucket = configured_bucket(&scope, scope.path_text(&remote.bucket)?, remote.access())?;
        let mut prefix = scope
            .optional_text(remote.prefix.as_ref())?
            .unwrap_or_default()
            .trim_matches('/')
            .to_owned();
        if !prefix.is_empty() {
            prefix.push('/');
        }

        let writable = remote
            .write
            .as_ref()
            .map_or(Ok(false), |write| scope.holds(write))?;
        bucket.probe(&prefix, cancel)?;
        Ok(Some(Store {
            bucket,
            prefix,
            writable,
        }))
    }

    /// `None` if there is none, or it has been given up.
    pub fn store(&self, cancel: &CancelToken) -> Option<&Store> {
        if self.given_up.load(Ordering::Relaxed) {
            return None;
        }

        let connect = || {
            Remote::connect(&self.scope, cancel)
                .inspect_err(|failure| self.give_up(failure, cancel))
        };

        self.store.get_or_init(|| connect().ok().flatten()).as_ref()
    }

    pub fn give_up(&self, reason: impl fmt::Display, cancel: &CancelToken) {
        // After a cancel, the failure is not the store's.
        if !self.given_up.swap(true, Ordering::Relaxed) && !cancel.is_stopped() {
            self.events.warn(format!(
                "the remote cache is not used ({reason}); going on with the local one"
            ));
        }
    }

    /// Works with the store, if there is one that is sound.
    pub fn with<T>(
        &self,
        cancel: &CancelToken,
        work: impl FnOnce(&Store) -> io::Result<T>,
    ) -> Option<T> {
        work(self.store(cancel)?)
            .inspect_err(|error| self.give_up(error, cancel))
            .ok()
    }
}
