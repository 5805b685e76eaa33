//! `[cache.remote]`: asked once whether it works, and given up with one warning when it does not.

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use super::s3::{Bucket, Keys};
use crate::eval::{EvalError, Scope};
use crate::events::Events;

pub struct Store {
    pub bucket: Bucket,
    /// Empty, or ends with `/`.
    pub prefix: String,
    pub writable: bool,
}

pub struct Remote {
    scope: Scope,
    events: Events,
    store: OnceLock<Option<Store>>,
    given_up: AtomicBool,
}

impl Remote {
    /// From here on, the keys of the remote store and of every `upload` are masked.
    pub fn new(scope: &Scope, events: &Events) -> Remote {
        let config = &scope.config;
        let stores = config.stores_of(config.gate_ids().map(|id| &config.gate(id).value));
        for keys in stores.filter_map(|access| Keys::find(scope, access.credentials).ok()) {
            events.add_secrets(keys.secret_bytes());
        }
        Remote {
            scope: scope.clone(),
            events: events.clone(),
            store: OnceLock::new(),
            given_up: AtomicBool::new(false),
        }
    }

    /// The store, once it has answered. `None` when the config names none.
    pub fn connect(scope: &Scope) -> Result<Option<Store>, String> {
        let Some(remote) = &scope.config.cache.remote else { return Ok(None) };
        let describe = |fault: EvalError| fault.problem.message;
        let scope = scope.with_env().map_err(describe)?;
        let text = |key| scope.optional_text(key).map_err(describe);
        let bucket = Bucket::configured(&scope, scope.path_text(&remote.bucket).map_err(describe)?, remote.access())?;
        let prefix = text(remote.prefix.as_ref())?
            .map(|prefix| prefix.trim_matches('/').to_owned())
            .filter(|prefix| !prefix.is_empty())
            .map(|prefix| prefix + "/")
            .unwrap_or_default();
        let writable =
            remote.write.as_ref().map(|write| scope.holds(write)).transpose().map_err(describe)?.unwrap_or(false);
        bucket.probe(&prefix).map_err(|error| error.to_string())?;
        Ok(Some(Store { bucket, prefix, writable }))
    }

    pub fn store(&self) -> Option<&Store> {
        let store =
            self.store.get_or_init(|| Remote::connect(&self.scope).unwrap_or_else(|reason| self.give_up(&reason)));
        store.as_ref().filter(|_| !self.given_up.load(Ordering::Relaxed))
    }

    pub(crate) fn give_up<T>(&self, reason: &str) -> Option<T> {
        if !self.given_up.swap(true, Ordering::Relaxed) {
            self.events.warn(format!("the remote cache is not used ({reason}); going on with the local one"));
        }
        None
    }

    /// Works with the store, if there is one that is sound.
    pub fn with<T>(&self, work: impl FnOnce(&Store) -> io::Result<T>) -> Option<T> {
        work(self.store()?).map_or_else(|error| self.give_up(&error.to_string()), Some)
    }
}
