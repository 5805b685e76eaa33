//! All that a client, an agent and a worker say to each other.
//!
//! Both ends have the same version, so nothing here needs to stay as it is.

use std::path::Path;

use gates_config::IncludedTexts;
use gates_config::eval::{Captures, GitFacts};
use gates_config::plan::{Label, Request, Site};
use gates_exec::events::Outcome;
use gates_host::{RelPath, files};
use serde::{Deserialize, Serialize};

use crate::address::Address;
use crate::content::{FileKind, Listed};
use crate::event::SentEvent;
use crate::translation::translate_captures;

/// Those that say so carry bytes beside them, the payload.
#[derive(Serialize, Deserialize)]
pub enum Message {
    Heartbeat,

    // Between the client and the agent.
    /// Asks for a worker. The worker itself answers, with `Opened`.
    Open(Opening),
    /// How many seconds Slurm still gives the worker.
    TimeLeft(u64),
    Close,
    /// The worker has gone, for this reason, and so has its job.
    Closed(String),
    Examine(Address),
    Examined(Examination),

    // Between the client and a worker.
    Opened {
        node: String,
    },
    /// Has the worker take a mirror, which the later messages are about.
    Enter {
        mirror: MirrorName,
        start: Start,
        /// Names this use of the mirror.
        token: u64,
        /// Of the content that the mirror is to hold. Without them, its files are not looked at.
        buckets: Vec<u128>,
    },
    /// The numbers of the buckets that differ, and the mirror's files in those.
    Entered {
        top: String,
        differing: Vec<u8>,
        files: Vec<Listed>,
    },
    /// This node's mirror is not as that token's use has left it.
    Missing,
    /// `File`s follow, up to a `FilesEnd`.
    Changes {
        removed: Vec<RelPath>,
        written: Vec<RelPath>,
    },
    /// Asks for these files, or for all that the mirror holds.
    Fetch(Option<Vec<RelPath>>),
    /// Starts a file. The payload is its first piece, compressed.
    File {
        path: RelPath,
        kind: FileKind,
        /// In nanoseconds since 1970, if the file must keep its time.
        modified: Option<u64>,
    },
    /// The payload is the next piece of the file.
    MoreOfFile,
    FilesEnd,
    Run(Box<RunOrder>),
    Exec(ExecOrder),
    /// Finishes the pending cleanup of the project with this root.
    Recover(String),
    /// Cancels what the worker is doing.
    Stop,
    /// The payload of an `Output` event is its bytes.
    Event(SentEvent),
    /// The payload is a piece of the job's log, compressed.
    Log(Label),
    /// For `Exec`: the payload is input, and an empty one its end. More is sent after `InputTaken`.
    Input,
    InputTaken,
    /// For `Exec`: the payload is output.
    Printed {
        is_error: bool,
    },
    /// The last word on a `Run`, an `Exec` or a `Recover`. Nothing else is a verdict.
    Finished(Box<Ending>),
    /// The worker cannot go on.
    Failed(String),
}

#[derive(Serialize, Deserialize)]
pub struct Opening {
    pub address: Address,
    /// The variables that hold secrets. Slurm records a job's environment.
    pub withheld: Vec<String>,
}

/// What `doctor` learns of a host.
#[derive(Serialize, Deserialize)]
pub struct Examination {
    pub node: String,
    pub gpus: Vec<String>,
    /// Why Slurm would not take a job.
    pub refusal: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct MirrorName {
    /// Differs for each machine, project and cell.
    pub key: String,
    /// Builds put the name of the checkout's folder into packages, so the mirror has it too.
    pub folder: String,
}

impl MirrorName {
    /// For the project in `root`, which lies in the checkout `top`.
    pub fn of(top: &Path, root: &Path, site: &Site) -> MirrorName {
        let cell = site.cell.as_deref().unwrap_or_default();
        let machine = gates_host::host_name();
        let folder = top.file_name().unwrap_or("root".as_ref());

        MirrorName {
            key: format!("{machine}\0{}\0{}\0{cell}", files::slashed(root), site.name),
            folder: folder.to_string_lossy().into_owned(),
        }
    }
}

/// What a worker does with a mirror before it looks at the files.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Start {
    AsItIs,
    /// The mirror must be as the use with this token has left it.
    After(u64),
    Empty,
}

/// The part of a run that a worker is to do.
#[derive(Serialize, Deserialize)]
pub struct RunOrder {
    /// The top of the client's checkout, which reports name in place of the mirror's.
    pub top: String,
    /// The project's folder, from there.
    pub project: RelPath,
    pub config_name: String,
    pub config: String,
    pub included: IncludedTexts,
    pub request: Request,
    pub keep_going: bool,
    pub force: bool,
    pub git: GitFacts,
    pub event: String,
    pub date: String,
    pub ci: bool,
    /// The secrets of this part's gates, and the params that the environment gives.
    pub variables: Vec<(String, String)>,
    pub captures: Captures,
    /// A later part goes on with this part's files.
    pub is_followed: bool,
    /// No earlier part has left files here.
    pub is_first: bool,
    /// The client checks its working tree, and no snapshot.
    pub is_working_tree: bool,
}

#[derive(Serialize, Deserialize)]
pub struct ExecOrder {
    /// From the mirror's top.
    pub dir: RelPath,
    /// For xtask.
    pub arguments: Vec<String>,
    pub variables: Vec<(String, String)>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Ending {
    pub exit_code: u8,
    pub trouble: Option<Trouble>,
    /// Of the jobs that had their turn, or were skipped.
    pub jobs: Vec<JobEnding>,
    pub captures: Captures,
}

/// Why a worker has no verdict.
#[derive(Serialize, Deserialize)]
pub enum Trouble {
    /// By the client, or by a signal there.
    Cancelled,
    /// As for a missing tool. `Ending::exit_code` says of which kind it is.
    Error(String),
}

#[derive(Serialize, Deserialize)]
pub struct JobEnding {
    pub label: Label,
    pub outcome: Outcome,
    pub exit_code: Option<i32>,
    /// Empty if there is `Ending::trouble`.
    pub artifacts: Vec<Listed>,
}

impl Ending {
    pub fn of(&self, label: &Label) -> Option<&JobEnding> {
        self.jobs.iter().find(|job| job.label == *label)
    }
}

impl RunOrder {
    /// The captures, with the paths in them as they are in the mirror.
    pub fn captures_in(&self, mirror: &Path) -> Captures {
        translate_captures(&self.captures, &self.top, &files::slashed(mirror))
    }
}
