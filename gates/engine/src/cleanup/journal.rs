//! The journal: the cleanup that a run still has to do, on disk.
//!
//! A run holds a lock on its journal for life, so whoever gets that lock knows that the run is
//! dead. The journal holds the config's text, so a recovery depends on no file in the checkout.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use gates_config::eval::{Capture, Scope, Status};
use gates_config::plan::Label;
use gates_exec::container::Container;
use gates_exec::events::Events;
use gates_host::files::{self, At};
use gates_host::lock;
use gates_host::store::JournalName;
use tracing::debug;

use super::record::{CleanupId, Header, Record, SavedConfig};
use crate::checkout_lock::CheckoutLock;

/// A gate's cleanup that has been registered and has not finished.
pub(crate) struct PendingCleanup {
    pub(super) id: CleanupId,
    /// What an earlier process finished, each as the index of a step and of one of its items.
    pub(super) done: BTreeSet<(usize, usize)>,
}

impl PendingCleanup {
    pub(super) fn new(id: CleanupId) -> PendingCleanup {
        PendingCleanup {
            id,
            done: BTreeSet::new(),
        }
    }
}

pub(crate) struct Journal {
    pub path: PathBuf,
    events: Events,
    writer: Mutex<JournalWriter>,
}

struct JournalWriter {
    file: File,
    /// How many cleanups have been registered, which gives the next one its id.
    registered: usize,
    pending_cleanups: BTreeSet<CleanupId>,
    pending_containers: BTreeSet<String>,
    /// Captures wait here until some cleanup is registered, since only cleanup reads them.
    unwritten: Vec<Record>,
    has_config: bool,
    /// The last write failed, perhaps in the middle of a line.
    torn: bool,
}

/// Whether a record must survive a power cut.
#[derive(Clone, Copy, PartialEq)]
enum Durability {
    Synced,
    Buffered,
}

impl Journal {
    pub fn create(lock: &CheckoutLock, header: &Header, events: &Events) -> io::Result<Journal> {
        let folder = lock.home.journals();
        let path = folder.join(JournalName::new(&lock.origin, &lock.root, header.run).to_string());
        files::create_private_dir(&folder).at("create", &folder)?;

        // The file takes its name only once it is locked, or it would look like a dead run's.
        let unnamed = path.with_extension("new");
        let mut file = File::options()
            .read(true)
            .write(true)
            .create_new(true)
            .open(&unnamed)
            .at("create", &unnamed)?;

        let named =
            lock_and_write_header(&mut file, header).and_then(|()| files::rename(&unnamed, &path));
        if let Err(error) = named.at("write", &path) {
            if let Err(error) = files::remove(&unnamed) {
                debug!("an unfinished journal stays: {error}");
            }
            return Err(error);
        }

        Ok(Journal::new(file, &path, events))
    }

    fn new(file: File, path: &Path, events: &Events) -> Journal {
        let writer = JournalWriter {
            file,
            registered: 0,
            pending_cleanups: BTreeSet::new(),
            pending_containers: BTreeSet::new(),
            unwritten: Vec::new(),
            has_config: false,
            torn: false,
        };
        Journal {
            path: path.to_owned(),
            events: events.clone(),
            writer: Mutex::new(writer),
        }
    }

    /// Takes over a dead run's file, which the caller has locked and read.
    pub(super) fn resume<'a>(
        file: File,
        path: &Path,
        events: &Events,
        cleanups: impl Iterator<Item = CleanupId>,
        containers: impl Iterator<Item = &'a Container>,
    ) -> Journal {
        let journal = Journal::new(file, path, events);

        let mut writer = lock(&journal.writer);
        writer.pending_cleanups = cleanups.collect();
        writer.pending_containers = containers
            .map(|container| container.name().to_owned())
            .collect();
        writer.has_config = true;

        // The run may have died in the middle of a line.
        writer.torn = true;

        drop(writer);
        journal
    }

    fn append(
        &self,
        writer: &mut JournalWriter,
        records: &[Record],
        durability: Durability,
    ) -> io::Result<()> {
        let secrets = self.events.secrets();
        let mut text = String::from(if writer.torn { "\n" } else { "" });
        for record in records {
            text += &record.to_line(&secrets)?;
        }

        writer.torn = true;
        writer.file.seek(SeekFrom::End(0)).at("write", &self.path)?;
        writer
            .file
            .write_all(text.as_bytes())
            .at("write", &self.path)?;
        writer.torn = false;

        if durability == Durability::Synced {
            writer.file.sync_data().at("write", &self.path)?;
        }
        Ok(())
    }

    /// Appends a record whose loss costs at most a repeated cleanup step, so a failure only warns.
    fn note(&self, record: Record, durability: Durability) {
        let mut writer = lock(&self.writer);
        let has_warned = writer.torn;
        if let Err(error) = self.append(&mut writer, &[record], durability)
            && !has_warned
        {
            self.events.warn(format!(
                "{error}; cleanup still runs, unless xtask itself is killed"
            ));
        }
    }

    /// Makes the journal's name survive a power cut.
    fn sync_folder(&self) {
        if let Some(folder) = self.path.parent() {
            files::sync_dir(folder);
        }
    }

    /// Records a gate's cleanup, and with the first one the config and the captures so far.
    pub(super) fn register_steps(
        &self,
        scope: &Scope,
        job: usize,
        label: &Label,
        env: BTreeMap<String, String>,
    ) -> io::Result<PendingCleanup> {
        let mut writer = lock(&self.writer);
        let mut records = Vec::new();
        if !writer.has_config {
            records.push(Record::Config(Box::new(SavedConfig {
                config_name: scope.config.files.main().name.clone(),
                config: scope.config.files.main().text.clone(),
                facts: scope.facts().clone(),
                params: (*scope.values.params).clone(),
            })));
            records.append(&mut writer.unwritten);
        }

        writer.registered += 1;
        let id = CleanupId(writer.registered);
        records.push(Record::Registered {
            cleanup: id,
            job,
            label: label.clone(),
            env,
        });

        self.append(&mut writer, &records, Durability::Synced)?;
        if !writer.has_config {
            writer.has_config = true;
            self.sync_folder();
        }

        writer.pending_cleanups.insert(id);
        Ok(PendingCleanup::new(id))
    }

    /// Records a container that does not exist yet.
    pub fn register_container(&self, label: &Label, container: &Container) -> io::Result<()> {
        let mut writer = lock(&self.writer);
        let record = Record::Container {
            label: label.clone(),
            container: container.clone(),
        };

        self.append(&mut writer, &[record], Durability::Synced)?;
        self.sync_folder();
        writer
            .pending_containers
            .insert(container.name().to_owned());
        Ok(())
    }

    pub fn container_removed(&self, container: &Container) {
        let name = container.name().to_owned();
        lock(&self.writer).pending_containers.remove(&name);
        self.note(Record::Removed { name }, Durability::Buffered);
    }

    pub fn captured(&self, key: &str, capture: &Capture) {
        let record = Record::Captured {
            id: key.to_owned(),
            value: capture.text.clone(),
            empty_value: capture.empty_value.clone(),
        };

        let mut writer = lock(&self.writer);
        if writer.has_config {
            drop(writer);
            self.note(record, Durability::Synced);
        } else {
            writer.unwritten.push(record);
        }
    }

    pub(super) fn cleanup_started(&self, pending: &PendingCleanup, status: Status) {
        let cleanup = pending.id;
        self.note(Record::Started { cleanup, status }, Durability::Buffered);
    }

    pub(super) fn step_done(&self, pending: &PendingCleanup, step: usize, item: usize) {
        let record = Record::StepDone {
            cleanup: pending.id,
            step,
            item,
        };
        self.note(record, Durability::Buffered);
    }

    pub(super) fn cleanup_finished(&self, pending: PendingCleanup) {
        let cleanup = pending.id;
        lock(&self.writer).pending_cleanups.remove(&cleanup);
        self.note(Record::Finished { cleanup }, Durability::Buffered);
    }

    pub(super) fn has_pending_containers(&self) -> bool {
        !lock(&self.writer).pending_containers.is_empty()
    }

    pub fn has_pending_entries(&self) -> bool {
        self.has_pending_containers() || !lock(&self.writer).pending_cleanups.is_empty()
    }

    /// Removes the journal, unless it has pending entries.
    pub fn close(&self) {
        if self.has_pending_entries() {
            return;
        }

        // The file is emptied first, for whoever already has it open. If either call fails, a
        // recovery finds nothing pending, and removes the file.
        let emptied = lock(&self.writer).file.set_len(0).at("empty", &self.path);
        if let Err(error) = emptied.and(files::remove(&self.path)) {
            debug!("the journal is left to a recovery: {error}");
        }
    }
}

fn lock_and_write_header(file: &mut File, header: &Header) -> io::Result<()> {
    file.lock()?;
    file.write_all((serde_json::to_string(header)? + "\n").as_bytes())
}
