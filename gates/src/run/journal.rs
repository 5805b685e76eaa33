//! The journal: what a run owes, on disk, one JSON record a line.
//!
//! Its owner holds a lock on it for life, so whoever gets that lock knows that the owner is dead. It
//! holds the config's text, so that a recovery depends on no file in the checkout.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::CheckoutLock;
use super::guardian::{self, Guardian};
use crate::eval::{Container, Facts, Scope, Status};
use crate::events::{Events, Secrets};
use crate::host::env::Env;
use crate::host::files::{self, At};
use crate::host::process::RunId;
use crate::host::{self, lock};
use crate::plan::Label;
use crate::step::Session;
use crate::store;

pub(super) const VERSION: u32 = 1;
pub(super) const EXTENSION: &str = "jsonl";

/// The first line.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Header {
    pub journal: u32,
    pub run: RunId,
    pub host: String,
    pub root: PathBuf,
    pub logs: PathBuf,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub(super) enum Record {
    /// What the steps that are owed after it are evaluated with.
    Context {
        config_name: String,
        config: String,
        facts: Box<Facts>,
        params: BTreeMap<String, Value>,
    },
    /// A gate's cleanup, with the inherited variables that it names. An empty one was unset.
    Owed {
        debt: usize,
        job: usize,
        label: Label,
        env: BTreeMap<String, String>,
    },
    Captured {
        id: String,
        value: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        empty_value: Option<crate::eval::EmptyValue>,
    },
    Status {
        debt: usize,
        status: Status,
    },
    Done {
        debt: usize,
        step: usize,
        item: usize,
    },
    /// Its removal is owed, until a `Removed` names it.
    Container {
        label: Label,
        container: Container,
    },
    Removed {
        name: String,
    },
    Settled {
        debt: usize,
    },
}

/// Cleanup that is owed.
pub(super) struct PendingCleanup {
    pub number: usize,
    /// The steps and items that an earlier process finished.
    pub done: BTreeSet<(usize, usize)>,
}

struct Writer {
    file: File,
    debts: usize,
    /// Captures are written only once something is owed, since only cleanup reads them.
    unwritten: Vec<Record>,
    has_context: bool,
    /// The last write failed, perhaps in the middle of a line.
    torn: bool,
}

pub(super) struct Journal {
    pub path: PathBuf,
    writer: Mutex<Writer>,
    events: Events,
    /// Started with the first step or debt: a run in which nothing has changed needs none.
    guardian: Mutex<Option<Guardian>>,
    recovering: bool,
}

/// The file's name tells whose a journal is, since Windows lets nobody read a locked file.
pub(super) struct Name {
    /// The keys of the user's checkout, and of the folder in which the steps ran.
    pub origin: String,
    pub root: String,
    pub run: String,
}

impl Name {
    pub fn of(path: &Path) -> Option<Name> {
        let stem = path.file_stem()?.to_str().filter(|_| path.extension().is_some_and(|ending| ending == EXTENSION))?;
        let mut parts = stem.split('-').map(str::to_owned);
        Some(Name { origin: parts.next()?, root: parts.next()?, run: parts.next()? })
    }
}

fn map_texts(value: &mut Value, change: &mut dyn FnMut(&str) -> String) {
    match value {
        Value::String(text) => *text = change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| map_texts(item, change)),
        Value::Object(fields) => fields.values_mut().for_each(|field| map_texts(field, change)),
        _ => {}
    }
}

impl Journal {
    pub fn create(hold: &CheckoutLock, session: &Session) -> io::Result<Journal> {
        let folder = hold.home.journals();
        let path = folder.join(format!(
            "{}-{}-{}.{EXTENSION}",
            store::key_of(&hold.origin),
            store::key_of(&hold.root),
            hold.run
        ));
        // It takes its name only once it is locked, or another process could take it for a dead run's.
        let unnamed = path.with_extension("new");
        files::create_private_dir(&folder).at("create", &folder)?;
        let mut file = File::options().read(true).write(true).create_new(true).open(&unnamed).at("create", &unnamed)?;
        let header = Header {
            journal: VERSION,
            run: hold.run,
            host: host::host_name(),
            root: hold.root.clone(),
            logs: session.logs.clone(),
        };
        let line = serde_json::to_string(&header)? + "\n";
        (file.lock().and_then(|()| file.write_all(line.as_bytes())).and_then(|()| std::fs::rename(&unnamed, &path)))
            .at("write", &path)
            .inspect_err(|_| drop(std::fs::remove_file(&unnamed)))?;
        Ok(Journal::over(file, &path, &session.events, false))
    }

    /// Takes over a file that the caller has locked.
    pub fn over(file: File, path: &Path, events: &Events, recovering: bool) -> Journal {
        let writer = Writer { file, debts: 0, unwritten: Vec::new(), has_context: recovering, torn: recovering };
        Journal {
            path: path.to_owned(),
            writer: Mutex::new(writer),
            events: events.clone(),
            guardian: Mutex::default(),
            recovering,
        }
    }

    pub fn guard(&self, home: &store::Home) -> io::Result<()> {
        let mut guardian = lock(&self.guardian);
        if guardian.is_none() && !self.recovering {
            *guardian = Some(guardian::start(self, home)?);
        }
        Ok(())
    }

    /// Whether the run may have started any process.
    pub fn is_guarded(&self) -> bool {
        self.recovering || lock(&self.guardian).is_some()
    }

    fn append(&self, writer: &mut Writer, records: &[Record], durable: bool) -> io::Result<()> {
        let secrets = self.events.secrets();
        let mut text = String::from(if writer.torn { "\n" } else { "" });
        for record in records {
            let mut value = serde_json::to_value(record)?;
            map_texts(&mut value, &mut |text| secrets.conceal(text));
            text += &format!("{value}\n");
        }
        writer.torn = true;
        writer
            .file
            .seek(SeekFrom::End(0))
            .and_then(|_| writer.file.write_all(text.as_bytes()))
            .at("write", &self.path)?;
        writer.torn = false;
        if durable { writer.file.sync_data().at("write", &self.path) } else { Ok(()) }
    }

    /// For records whose loss costs at most a repeated cleanup step. The run goes on without them.
    fn note(&self, record: Record, durable: bool) {
        let mut writer = lock(&self.writer);
        if !writer.has_context {
            return writer.unwritten.push(record);
        }
        let warned = writer.torn;
        if let Some(error) = self.append(&mut writer, &[record], durable).err().filter(|_| !warned) {
            self.events.warn(format!("{error}; cleanup still runs, unless xtask itself is killed"));
        }
    }

    pub fn owe_steps(
        &self,
        scope: &Scope,
        job: usize,
        label: &Label,
        env: BTreeMap<String, String>,
    ) -> io::Result<PendingCleanup> {
        let mut writer = lock(&self.writer);
        let first = !writer.has_context;
        let source = &scope.config.source;
        let context = || Record::Context {
            config_name: source.name.clone(),
            config: source.text.clone(),
            facts: Box::new(scope.facts().clone()),
            params: (*scope.values.params).clone(),
        };
        writer.debts += 1;
        let number = writer.debts;
        let mut records: Vec<Record> = first.then(context).into_iter().chain(writer.unwritten.drain(..)).collect();
        records.push(Record::Owed { debt: number, job, label: label.clone(), env });
        self.append(&mut writer, &records, true)?;
        writer.has_context = true;
        if let Some(folder) = self.path.parent().filter(|_| first) {
            files::sync_dir(folder);
        }
        Ok(PendingCleanup { number, done: BTreeSet::new() })
    }

    pub fn owe_container(&self, label: &Label, container: &Container) -> io::Result<()> {
        self.append(
            &mut lock(&self.writer),
            &[Record::Container { label: label.clone(), container: container.clone() }],
            true,
        )?;
        self.path.parent().into_iter().for_each(files::sync_dir);
        Ok(())
    }

    pub fn remove_container(&self, container: &Container, env: &Env) {
        match container.remove(env) {
            Ok(()) => {
                drop(self.append(&mut lock(&self.writer), &[Record::Removed { name: container.name.clone() }], false))
            }
            Err(said) => self.events.warn(format!("the container {} could not be removed: {said}", container.name)),
        }
    }

    pub fn captured(&self, id: &str, capture: &crate::eval::Capture) {
        self.note(
            Record::Captured {
                id: id.to_owned(),
                value: capture.text.clone(),
                empty_value: capture.empty_value.clone(),
            },
            true,
        );
    }

    pub fn status(&self, debt: &PendingCleanup, status: Status) {
        self.note(Record::Status { debt: debt.number, status }, false);
    }

    pub fn done(&self, debt: &PendingCleanup, step: usize, item: usize) {
        self.note(Record::Done { debt: debt.number, step, item }, false);
    }

    pub fn settled(&self, debt: &PendingCleanup) {
        self.note(Record::Settled { debt: debt.number }, false);
    }

    /// Nothing is owed any more. It is emptied too, for whoever already has it open.
    pub fn close(&self) {
        let _ = lock(&self.writer).file.set_len(0);
        let _ = std::fs::remove_file(&self.path);
        lock(&self.guardian).take().into_iter().for_each(Guardian::dismiss);
    }
}

/// What a journal says.
#[derive(Default)]
pub(super) struct Records {
    pub header: Option<Header>,
    pub records: Vec<Record>,
    /// The numbers of lines that make no sense.
    pub torn_lines: Vec<usize>,
    /// Secrets that records refer to and the environment lacks. Those records are left out.
    pub missing_secrets: BTreeSet<String>,
}

/// `None` for a journal that was closed.
pub(super) fn read(mut file: &File, env: &Env) -> io::Result<Option<Records>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok((!bytes.is_empty()).then(|| parse(&bytes, env)))
}

pub(super) fn parse(bytes: &[u8], env: &Env) -> Records {
    let mut lines = bytes.split(|&byte| byte == b'\n').zip(1..);
    let mut content =
        Records { header: lines.next().and_then(|(line, _)| serde_json::from_slice(line).ok()), ..Records::default() };
    for (line, number) in lines.filter(|(line, _)| !line.is_empty()) {
        let mut value: Value = serde_json::from_slice(line).unwrap_or_default();
        let mut missing = Vec::new();
        map_texts(&mut value, &mut |text| {
            Secrets::reveal(text, env).map_err(|name| missing.push(name)).unwrap_or_default()
        });
        match serde_json::from_value(value) {
            _ if !missing.is_empty() => content.missing_secrets.extend(missing),
            Ok(record) => content.records.push(record),
            Err(_) => content.torn_lines.push(number),
        }
    }
    content
}
