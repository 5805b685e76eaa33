//! The journal: the cleanup that a run still has to do, on disk.
//!
//! Its owner holds a lock on it for life, so whoever gets that lock knows that the owner is dead. It
//! holds the config's text, so that a recovery depends on no file in the checkout.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::record::{CleanupId, Header, Record, SavedConfig};
use crate::checkout_lock::CheckoutLock;
use gates_config::eval::{Capture, Container, Scope, Status};
use gates_config::plan::Label;
use gates_exec::events::Events;
use gates_host::files::{self, At};
use gates_host::lock;
use gates_host::store::JournalName;

/// A gate's cleanup that has been registered and has not finished.
pub(crate) struct PendingCleanup {
    pub(super) id: CleanupId,
    /// The steps and items that an earlier process finished.
    pub(super) done: BTreeSet<(usize, usize)>,
}

pub(crate) struct Journal {
    pub path: PathBuf,
    events: Events,
    writer: Mutex<JournalWriter>,
}

struct JournalWriter {
    file: File,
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

        // It takes its name only once it is locked, or another process could take it for a dead run's.
        let unnamed = path.with_extension("new");
        files::create_private_dir(&folder).at("create", &folder)?;
        let mut file = File::options()
            .read(true)
            .write(true)
            .create_new(true)
            .open(&unnamed)
            .at("create", &unnamed)?;
        let mut write = || {
            file.lock()?;
            file.write_all((serde_json::to_string(header)? + "\n").as_bytes())?;
            files::rename(&unnamed, &path)
        };

        if let Err(error) = write().at("write", &path) {
            let _ = files::remove(&unnamed);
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
    pub(super) fn resume(
        file: File,
        path: &Path,
        events: &Events,
        cleanups: BTreeSet<CleanupId>,
        containers: BTreeSet<String>,
    ) -> Journal {
        let journal = Journal::new(file, path, events);
        let mut writer = lock(&journal.writer);
        (writer.pending_cleanups, writer.pending_containers) = (cleanups, containers);

        // The run may have died in the middle of a line.
        (writer.has_config, writer.torn) = (true, true);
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

    /// For records whose loss costs at most a repeated cleanup step. The run goes on without them.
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

    fn sync_folder(&self) {
        if let Some(folder) = self.path.parent() {
            files::sync_dir(folder);
        }
    }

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
                config_name: scope.config.source.name.clone(),
                config: scope.config.source.text.clone(),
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
        Ok(PendingCleanup {
            id,
            done: BTreeSet::new(),
        })
    }

    /// Call it before the container exists.
    pub fn register_container(&self, label: &Label, container: &Container) -> io::Result<()> {
        let mut writer = lock(&self.writer);
        let record = Record::Container {
            label: label.clone(),
            container: container.clone(),
        };
        self.append(&mut writer, &[record], Durability::Synced)?;
        self.sync_folder();
        writer.pending_containers.insert(container.name.clone());
        Ok(())
    }

    pub fn container_removed(&self, container: &Container) {
        lock(&self.writer)
            .pending_containers
            .remove(&container.name);
        self.note(
            Record::Removed {
                name: container.name.clone(),
            },
            Durability::Buffered,
        );
    }

    pub fn captured(&self, key: &str, capture: &Capture) {
        let Capture {
            text: value,
            empty_value,
        } = capture.clone();
        let record = Record::Captured {
            id: key.to_owned(),
            value,
            empty_value,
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
        self.note(
            Record::Started {
                cleanup: pending.id,
                status,
            },
            Durability::Buffered,
        );
    }

    pub(super) fn step_done(&self, pending: &PendingCleanup, step: usize, item: usize) {
        self.note(
            Record::StepDone {
                cleanup: pending.id,
                step,
                item,
            },
            Durability::Buffered,
        );
    }

    pub(super) fn cleanup_finished(&self, pending: PendingCleanup) {
        lock(&self.writer).pending_cleanups.remove(&pending.id);
        self.note(
            Record::Finished {
                cleanup: pending.id,
            },
            Durability::Buffered,
        );
    }

    pub(super) fn has_pending_containers(&self) -> bool {
        !lock(&self.writer).pending_containers.is_empty()
    }

    pub fn has_pending_entries(&self) -> bool {
        self.has_pending_containers() || !lock(&self.writer).pending_cleanups.is_empty()
    }

    /// Removes the journal, unless it has pending entries. It is emptied too, for whoever already has it open.
    pub fn close(&self) {
        if !self.has_pending_entries() {
            let _ = lock(&self.writer).file.set_len(0);
            let _ = files::remove(&self.path);
        }
    }
}
