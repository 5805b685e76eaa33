//! The link to another host: how xtask gets there, what it says, and how files travel.
//!
//! ```text
//! client ──ssh──> agent ──srun──> worker
//!                       └─srun──> worker
//! ```
//!
//! All three are this program. A client has one agent for each ssh destination, or one on its own
//! machine for a local srun. The agent starts a worker for each [`Session`], and passes messages on. A
//! worker keeps a `mirror` of the client's checkout, and does there what it is told.
//!
//! Each sends a heartbeat to the next. When that stops, or the pipe closes, the agent closes its sessions
//! and a worker cancels its run. No signal is relied on, since ssh and srun pass on the wrong ones or none.
//!
//! This crate knows nothing of how gates run. Start reading at [`Message`], and then at [`Session`].

mod address;
mod agent;
mod channel;
mod client;
mod complaints;
mod content;
mod event;
mod launch;
mod lost;
mod message;
mod mirror;
mod replies;
mod session;
mod slurm;
mod transfer;
mod translation;
mod worker;

pub use address::Address;
pub use agent::{AGENT_COMMAND, act_as_agent};
pub use client::{Link, LinkError, hang_up};
pub use content::{Content, FileKind, Listed};
pub use lost::LostRun;
pub use message::{
    Ending, Examination, ExecOrder, JobEnding, Message, MirrorName, RunOrder, Start, Trouble,
};
pub use replies::{EventSender, Replies};
pub use session::{Entered, Session};
pub use worker::{WORKER_COMMAND, Worker};
