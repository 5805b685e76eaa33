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
    file: JournalFile,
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

enum JournalFile {
    /// A run that has nothing to do never gets one. This is its first line.
    NotCreated(String),
    Open(File),
}

/// Whether a record must survive a power cut.
#[derive(Clone, Copy, PartialEq)]
enum Durability {
    Synced,
    Buffered,
}

impl Journal {
    /// The file is created by `open`, or by the first record.
    pub fn for_new_run(
        lock: &CheckoutLock,
        header: &Header,
        events: &Events,
    ) -> io::Result<Journal> {
        let name = JournalName::new(&lock.origin, &lock.root, header.run);
        let path = lock.home.journals().join(name.to_string());

        let first_line = serde_json::to_string(header)? + "\n";
        Ok(Journal::new(
            JournalFile::NotCreated(first_line),
            &path,
            events,
        ))
    }

    pub fn open(&self) -> io::Result<()> {
        lock(&self.writer).file.open(&self.path).map(drop)
    }

    fn new(file: JournalFile, path: &Path, events: &Events) -> Journal {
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
        let journal = Journal::new(JournalFile::Open(file), path, events);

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

        let mut file = writer.file.open(&self.path)?;
        writer.torn = true;
        file.seek(SeekFrom::End(0)).at("write", &self.path)?;
        file.write_all(text.as_bytes()).at("write", &self.path)?;
        writer.torn = false;

        if durability == Durability::Synced {
            file.sync_data().at("write", &self.path)?;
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
                included: scope.config.files.included(),
                facts: scope.facts().clone(),
                params: (*scope.values.params).clone(),
            })));
            records.extend_from_slice(&writer.unwritten);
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
            writer.unwritten.clear();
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

        let JournalFile::Open(file) = &lock(&self.writer).file else {
            return;
        };

        // The file is emptied first, for whoever already has it open. If either call fails, a
        // recovery finds nothing pending, and removes the file.
        let emptied = file.set_len(0).at("empty", &self.path);
        if let Err(error) = emptied.and(files::remove(&self.path)) {
            debug!("the journal is left to a recovery: {error}");
        }
    }
}

impl JournalFile {
    fn open(&mut self, path: &Path) -> io::Result<&File> {
        match self {
            JournalFile::Open(file) => Ok(file),
            JournalFile::NotCreated(first_line) => {
                *self = JournalFile::Open(create_locked(path, first_line)?);
                self.open(path)
            }
        }
    }
}

fn create_locked(path: &Path, first_line: &str) -> io::Result<File> {
    if let Some(folder) = path.parent() {
        files::create_private_dir(folder).at("create", folder)?;
    }

    // The file takes its name only once it is locked, or it would look like a dead run's.
    let unnamed = path.with_extension("new");
    let mut file = File::options()
        .read(true)
        .write(true)
        .create_new(true)
        .open(&unnamed)
        .at("create", &unnamed)?;

    let named = file
        .lock()
        .and_then(|()| file.write_all(first_line.as_bytes()))
        .and_then(|()| files::rename(&unnamed, path));
    if let Err(error) = named.at("write", path) {
        files::remove_if_possible(&unnamed);
        return Err(error);
    }
    Ok(file)
}
