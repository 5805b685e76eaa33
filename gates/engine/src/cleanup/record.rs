//! The journal's format: a header, and then one JSON record a line.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use gates_config::IncludedTexts;
use gates_config::eval::{EmptyValue, Facts, Params, Status};
use gates_config::plan::Label;
use gates_exec::container::Container;
use gates_exec::events::Secrets;
use gates_host::env::Env;
use gates_host::process::RunId;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const VERSION: u32 = 1;

/// A journal's first line. It states its version under the key `journal`, and an older one must
/// still open, so `store::Format` does not fit.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Header {
    #[serde(rename = "journal")]
    version: u32,
    pub run: RunId,
    pub host: String,
    /// Its cleanup is for that host alone. Version 0.2 wrote journals for any `xtask cleanup` to finish.
    #[serde(default)]
    pub stays_on_host: bool,
    pub root: PathBuf,
    pub logs: PathBuf,
}

impl Header {
    pub fn new(run: RunId, root: PathBuf, logs: PathBuf) -> Header {
        Header {
            version: VERSION,
            run,
            host: gates_host::host_name(),
            stays_on_host: true,
            root,
            logs,
        }
    }

    /// Whether a later xtask wrote the journal, whose records this one may misread.
    pub fn is_newer(&self) -> bool {
        self.version > VERSION
    }
}

/// The number of one gate's cleanup within its run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct CleanupId(pub usize);

/// What the cleanup steps are evaluated with.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct SavedConfig {
    pub config_name: String,
    pub config: String,
    #[serde(default, skip_serializing_if = "IncludedTexts::is_empty")]
    pub included: IncludedTexts,
    pub facts: Facts,
    pub params: Params,
}

/// One line after the header. The `rename`s keep the names that journals on disk have.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub(super) enum Record {
    #[serde(rename = "context")]
    Config(Box<SavedConfig>),
    /// A gate's cleanup, with the inherited variables that it names. An empty one was unset.
    #[serde(rename = "owed")]
    Registered {
        #[serde(rename = "debt")]
        cleanup: CleanupId,
        job: usize,
        label: Label,
        env: BTreeMap<String, String>,
    },
    Captured {
        id: String,
        value: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        empty_value: Option<EmptyValue>,
    },
    #[serde(rename = "status")]
    Started {
        #[serde(rename = "debt")]
        cleanup: CleanupId,
        status: Status,
    },
    #[serde(rename = "done")]
    StepDone {
        #[serde(rename = "debt")]
        cleanup: CleanupId,
        step: usize,
        item: usize,
    },
    #[serde(rename = "settled")]
    Finished {
        #[serde(rename = "debt")]
        cleanup: CleanupId,
    },
    /// A container that must be removed, unless a later `Removed` names it.
    Container {
        label: Label,
        container: Container,
    },
    Removed {
        name: String,
    },
}

fn texts_in(value: &mut Value) -> Vec<&mut String> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter_mut().flat_map(texts_in).collect(),
        Value::Object(fields) => fields.values_mut().flat_map(texts_in).collect(),
        Value::Null | Value::Bool(_) | Value::Number(_) => Vec::new(),
    }
}

impl Record {
    /// The record as JSON, with each secret replaced by its variable's name.
    pub fn to_line(&self, secrets: &Secrets) -> serde_json::Result<String> {
        let mut value = serde_json::to_value(self)?;
        for text in texts_in(&mut value) {
            *text = secrets.conceal(text);
        }

        Ok(format!("{value}\n"))
    }
}

/// What a journal's file holds.
#[derive(Default)]
pub(super) struct Parsed {
    pub header: Option<Header>,
    pub records: Vec<Record>,
    /// The number of the first line that makes no sense.
    pub torn_at: Option<usize>,
    /// Secrets that records refer to and the environment lacks. A variable that held one is unset,
    /// and any other record that held one is left out.
    pub missing_secrets: BTreeSet<String>,
}

/// Reads as much of a journal as makes sense, with its secrets taken from `env`.
pub(super) fn parse(bytes: &[u8], env: &Env) -> Parsed {
    let mut lines = bytes.split(|&byte| byte == b'\n').zip(1..);
    let header = lines
        .next()
        .and_then(|(line, _)| serde_json::from_slice(line).ok());
    let mut parsed = Parsed {
        header,
        ..Parsed::default()
    };

    for (line, number) in lines.filter(|(line, _)| !line.is_empty()) {
        let Ok(mut value) = serde_json::from_slice::<Value>(line) else {
            parsed.torn_at.get_or_insert(number);
            continue;
        };

        let missing = reveal_secrets(&mut value, env);
        match serde_json::from_value(value) {
            Ok(record @ Record::Registered { .. }) => parsed.records.push(record),
            _ if !missing.is_empty() => {}
            Ok(record) => parsed.records.push(record),
            Err(_) => {
                parsed.torn_at.get_or_insert(number);
            }
        }

        parsed.missing_secrets.extend(missing);
    }
    parsed
}

/// Puts the secrets back into a record. Returns the names of those that `env` lacks, and empties
/// the texts that held them.
fn reveal_secrets(record: &mut Value, env: &Env) -> Vec<String> {
    let mut missing = Vec::new();
    for text in texts_in(record) {
        match Secrets::try_reveal(text, env) {
            Ok(revealed) => *text = revealed,
            Err(secret) => {
                text.clear();
                missing.push(secret.name);
            }
        }
    }
    missing
}
