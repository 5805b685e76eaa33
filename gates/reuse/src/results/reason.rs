//! Why a gate runs or is reused.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use gates_config::plan::Label;

const MOST_NAMED: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HitReason {
    Unchanged,
    Restored(Place),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Local,
    Remote,
}

#[derive(Clone, Debug, PartialEq)]
pub enum MissReason {
    Forced,
    NeverPassed,
    LastRunFailed,
    InputsChanged(Vec<Change>),
    OutputsChanged(Vec<Change>),
    /// It has no `outputs`, and what its last run made is no longer as it was.
    WorkGone,
    /// This later gate may need files that the last run left, and that are no longer as they were.
    NeededBy(Arc<Label>),
    /// Its last pass was not one that `xtask gate` can rely on.
    NoVerdict(crate::record::Reason),
    /// No key could be made, for this reason.
    Uncertain(String),
}

/// Why a result that is stored was not used.
#[derive(Clone, Debug, PartialEq)]
pub enum NotRestored {
    /// This file would be overwritten, and is somebody's work.
    Edited(String),
    Tracked(String),
    Failed(String),
    Incomplete,
    InputsChanged,
    /// This later gate may need files that only a run leaves.
    NeededBy(Arc<Label>),
}

/// An input or a file, as users call it, and what happened to it.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Changed(String),
    New(String),
    Gone(String),
}

pub fn changes<V: PartialEq>(
    before: &BTreeMap<String, V>,
    after: &BTreeMap<String, V>,
) -> Vec<Change> {
    let mut changes = Vec::new();
    for (name, value) in after {
        match before.get(name) {
            Some(old) if old == value => {}
            Some(_) => changes.push(Change::Changed(name.clone())),
            None => changes.push(Change::New(name.clone())),
        }
    }

    changes.extend(
        before
            .keys()
            .filter(|name| !after.contains_key(*name))
            .cloned()
            .map(Change::Gone),
    );
    changes
}

pub fn first_few(items: &[impl ToString]) -> String {
    let named: Vec<String> = items
        .iter()
        .take(MOST_NAMED)
        .map(ToString::to_string)
        .collect();
    let more = if items.len() > MOST_NAMED {
        format!(", and {} more", items.len() - MOST_NAMED)
    } else {
        String::new()
    };

    named.join(", ") + &more
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Change::Changed(name) => write!(f, "{name} changed"),
            Change::New(name) => write!(f, "{name} is new"),
            Change::Gone(name) => write!(f, "{name} is gone"),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Place::Local => "local",
            Place::Remote => "remote",
        })
    }
}

impl fmt::Display for HitReason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            HitReason::Unchanged => f.write_str("nothing has changed"),
            HitReason::Restored(place) => write!(f, "restored from the {place} store"),
        }
    }
}

impl fmt::Display for MissReason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            MissReason::Forced => f.write_str("--force"),
            MissReason::NeverPassed => f.write_str("it has not passed here before"),
            MissReason::LastRunFailed => f.write_str("its last run did not pass"),
            MissReason::InputsChanged(changes) => f.write_str(&first_few(changes)),
            MissReason::OutputsChanged(changes) => write!(f, "its output {}", first_few(changes)),
            MissReason::WorkGone => f.write_str("files of its last run are gone or changed"),
            MissReason::NeededBy(later) => write!(
                f,
                "{later} may need files of its last run that are gone or changed"
            ),
            MissReason::NoVerdict(caveat) => write!(f, "in its last run, {caveat}"),
            MissReason::Uncertain(reason) => write!(f, "its inputs are not certain: {reason}"),
        }
    }
}

impl fmt::Display for NotRestored {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let refused = "its stored result is not restored, since";
        match self {
            NotRestored::Edited(name) => {
                write!(f, "{refused} {name} is not as the last run left it")
            }
            NotRestored::Tracked(name) => write!(f, "{refused} git tracks {name}"),
            NotRestored::Failed(error) => write!(f, "{refused} {error}"),
            NotRestored::NeededBy(later) => {
                write!(
                    f,
                    "{refused} {later} may need what a run leaves outside its `outputs`"
                )
            }
            NotRestored::InputsChanged => {
                f.write_str("its inputs changed while its stored result was being restored")
            }
            NotRestored::Incomplete => f.write_str("its stored result could not be restored whole"),
        }
    }
}

impl From<std::io::Error> for NotRestored {
    fn from(error: std::io::Error) -> NotRestored {
        NotRestored::Failed(error.to_string())
    }
}
