//! The journal's format: a header, and then one JSON record a line.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use gates_config::eval::{Container, EmptyValue, Facts, Params, Status};
use gates_config::plan::Label;
use gates_exec::events::Secrets;
use gates_host::env::Env;
use gates_host::process::RunId;

pub(crate) const VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Header {
    #[serde(rename = "journal")]
    pub version: u32,
    pub run: RunId,
    pub host: String,
    pub root: PathBuf,
    pub logs: PathBuf,
}

impl Header {
    pub fn new(run: RunId, root: PathBuf, logs: PathBuf) -> Header {
        Header {
            version: VERSION,
            run,
            host: gates_host::host_name(),
            root,
            logs,
        }
    }
}

/// The number of one gate's cleanup within its run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct CleanupId(pub usize);

/// What the cleanup steps are evaluated with.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct SavedConfig {
    pub config_name: String,
    pub config: String,
    pub facts: Facts,
    pub params: Params,
}

#[derive(Debug, Serialize, Deserialize)]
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
    /// It must be removed, until a `Removed` names it.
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
    /// With each secret replaced by its variable's name.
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
    /// Secrets that records refer to and the environment lacks. A variable that held one is unset, and any
    /// other such record is left out.
    pub missing_secrets: BTreeSet<String>,
}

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
        let mut value: Value = serde_json::from_slice(line).unwrap_or_default();
        let mut missing = Vec::new();
        for text in texts_in(&mut value) {
            match Secrets::reveal(text, env) {
                Ok(revealed) => *text = revealed,
                Err(name) => {
                    text.clear();
                    missing.push(name);
                }
            }
        }

        match serde_json::from_value(value) {
            Ok(record @ Record::Registered { .. }) => parsed.records.push(record),
            _ if !missing.is_empty() => {}
            Ok(record) => parsed.records.push(record),
            Err(_) => parsed.torn_at = parsed.torn_at.or(Some(number)),
        }

        parsed.missing_secrets.extend(missing);
    }
    parsed
}
