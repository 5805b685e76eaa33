//! The one way to start a program: a [`Command`] with an [`Owner`], whose token holds the deadline,
//! and a [`Stdio`] mode.

mod command;
mod error;
mod exit;
mod guardian;
mod id;
pub mod lookup;
mod missing_dll;
mod observed;
mod output;
mod owner;
mod peer;
mod stdio;
mod writes;

pub use std::process::id as own_id;

pub use self::command::{Child, Command, Output, Server, become_program, exit_of, output_of};
pub use self::error::ProcessError;
pub use self::exit::Exit;
pub use self::guardian::{GUARDIAN_COMMAND, Guardian, Watched};
pub use self::id::RunId;
pub(crate) use self::observed::Observed;
pub use self::output::OutputPipe;
pub use self::owner::{Owner, ProcessMarks, Processes};
pub use self::peer::{Peer, PeerPipes};
pub use self::stdio::Stdio;
pub use self::writes::WriteCount;
pub(crate) use self::writes::Written;
pub use crate::sys::process::{parent_name, this_program};
