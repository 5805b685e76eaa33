//! What can go wrong in a built-in command or in a word.
//!
//! A `String` that names a file is its path as messages show it: from the root, if it lies inside.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use gates_config::eval::EmptyValue;
use gates_host::files;

use crate::step::Failure;

/// A mistake in the config, or something too dangerous to do. A refusal fails the step, and no
/// `|| true` can hide it.
#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("the built-in {builtin} has no flag `{flag}`")]
    UnknownFlag { builtin: String, flag: String },
    #[error("exit takes one number from 0 to 255")]
    ExitCode,
    #[error("`set` takes only -e, -u, -x, +x and -o pipefail")]
    SetOption,
    #[error("sleep: `{}` is not a time such as 2, 0.5 or 1m", .0.display())]
    SleepTime(OsString),
    #[error("test cannot evaluate `{}`", .0.display())]
    TestWords(OsString),
    #[error("this command is too long; pass large data in a file")]
    CommandTooLong,
    #[error("the name {} is not Unicode", .0.display())]
    NameNotUnicode(OsString),
    #[error("{builtin} refuses {word}")]
    UnsafeWord { builtin: String, word: UnsafeWord },
    #[error("{builtin} refuses {}: it is {protected}", files::slashed(path))]
    ProtectedPath {
        builtin: String,
        path: PathBuf,
        protected: Protected,
    },
    #[error("rm refuses `{}`: name the folder itself, not `.` or `..`", .0.display())]
    EndsInDots(OsString),
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Failure {
        Failure::error(refusal)
    }
}

/// A word of `rm` or `mv` that probably names more than its author meant.
#[derive(Debug, thiserror::Error)]
pub(super) enum UnsafeWord {
    #[error("an empty word")]
    Empty,
    #[error("`{text}`: {value} came out empty")]
    HasEmptyValue { text: String, value: EmptyValue },
    #[error("`{text}`: {value} came out empty in the name of the folder that it runs in")]
    FolderHasEmptyValue { text: String, value: EmptyValue },
    #[error("`{text}`: it is all of the home folder")]
    AllOfHome { text: String },
}

/// What `rm` and `mv` never touch.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum Protected {
    #[error("the project's root")]
    Root,
    #[error("a folder above the project's root")]
    AboveRoot,
    #[error("the home folder, or holds it")]
    Home,
    #[error("git's own data")]
    Git,
}

/// Why a built-in did not succeed. Except for a refusal, the built-in prints this after its own
/// name and exits with 1, as the program of that name would.
#[derive(Debug, thiserror::Error)]
pub(super) enum BuiltinError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("no file is named")]
    NoFile,
    #[error("a file's name is empty")]
    EmptyName,
    #[error("name one folder")]
    NotOneFolder,
    #[error("name a source and a destination")]
    NoDestination,
    #[error("{} is not a folder", .0.display())]
    NotAFolder(PathBuf),
    #[error("{0} is a folder; add -r")]
    NotRecursive(String),
    #[error("{link} is a link to {target}, which it would replace")]
    LinkOntoTarget { link: String, target: String },
    #[error("`{0}` cannot name a variable")]
    VariableName(String),
}

/// Why a file or a folder cannot be copied.
#[derive(Debug, thiserror::Error)]
pub(super) enum CopyError {
    #[error("cannot copy {from} onto or into itself ({to})")]
    IntoItself { from: String, to: String },
    #[error("{0} is nested too deep; do its links form a loop?")]
    TooDeep(String),
    #[error("{0} is not a regular file")]
    SpecialFile(String),
    #[error("{0} would be replaced by a link to itself")]
    LinkToItself(String),
    #[error("{0} is in the way, and is not a file")]
    InTheWay(String),
}

impl From<CopyError> for io::Error {
    fn from(error: CopyError) -> io::Error {
        io::Error::other(error)
    }
}
