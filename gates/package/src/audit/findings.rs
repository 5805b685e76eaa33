//! All that an audit can say against a package. In the texts, "it" is the package.

use gates_config::Architecture;
use gates_host::bytes;

use crate::loading::{LoadError, OutdatedLibrary};
use crate::package::BrokenLink;

/// The findings about one package, in the order in which they are shown.
#[derive(Default)]
pub(super) struct Findings<'a> {
    pub errors: Vec<AuditError<'a>>,
    pub warnings: Vec<Warning<'a>>,
}

impl<'a> Findings<'a> {
    pub fn fail(&mut self, error: AuditError<'a>) {
        self.errors.push(error);
    }

    pub fn warn(&mut self, warning: Warning<'a>) {
        self.warnings.push(warning);
    }
}

/// A finding that fails the step.
#[derive(Debug, thiserror::Error)]
pub(super) enum AuditError<'a> {
    #[error("it holds no program and no library; an archive inside is not opened")]
    NoBinaries,
    #[error("{path} {error}{}", fix_for(.error))]
    WillNotLoad { path: &'a str, error: &'a LoadError },
    #[error("{0}")]
    BrokenLink(BrokenLink<'a>),
    #[error("{0} is a link, which pip installs as a text file")]
    LinkInWheel(&'a str),
    #[error("{0} is for another processor than its name says, so Python will not import it")]
    MisnamedModule(&'a str),
    #[error("{path} {breach}, which breaks the wheel's tag {tag}")]
    BreaksTag {
        path: &'a str,
        breach: Breach<'a>,
        tag: String,
    },
    #[error("{path} has no code that runs on {}; build it for all of `archs`, or name it in `allow-fewer-archs`", listed(.lacking))]
    BinaryLacks {
        path: &'a str,
        lacking: Vec<Architecture>,
    },
    #[error("it has no PTX for {0}")]
    NoPtx(Architecture),
    #[error("it has no machine code for {0}")]
    NoMachineCode(Architecture),
    #[error("it has no machine code for {0}; its PTX would do for {0}-virtual")]
    OnlyPtx(Architecture),
    #[error("{path} needs glibc {version}, which is newer than `glibc`; build on an older system")]
    GlibcTooNew { path: &'a str, version: &'a str },
    #[error("at {} it is {} over `max-size`", bytes::human(*.size), bytes::human(*.excess))]
    TooLarge { size: u64, excess: u64 },
}

fn fix_for(error: &LoadError) -> &'static str {
    match error {
        LoadError::Missing(_) | LoadError::LacksCompanion(_) => {
            "; `bundle` it, or name it in `allow-missing`"
        }
        LoadError::LacksSymbol { library: None, .. } => {
            "; if a plugin's host has it, name it in `allow-undefined`"
        }
        _ => "",
    }
}

/// A finding with which the step still passes.
#[derive(Debug, thiserror::Error)]
pub(super) enum Warning<'a> {
    #[error("when it first calls that DLL, {path} {error}")]
    DelayedLoad { path: &'a str, error: &'a LoadError },
    #[error("{0}")]
    Outdated(OutdatedLibrary<'a>),
    #[error("{path} has the absolute run path {folder}, where users may have anything")]
    AbsoluteRunPath { path: &'a str, folder: &'a str },
    #[error(
        "{path} has from the current folder the run path {folder}, where users may have anything"
    )]
    RelativeRunPath { path: &'a str, folder: &'a str },
    #[error("it has no PTX for {0}; {0}-real asks for none")]
    NoPtx(Architecture),
    #[error("some kernels of {path} have no code that runs on {}", listed(.incomplete))]
    KernelsLack {
        path: &'a str,
        incomplete: Vec<Architecture>,
    },
    #[error("{path} has debug device code (-G), which runs many times slower")]
    DebugDeviceCode { path: &'a str },
}

fn listed(architectures: &[Architecture]) -> String {
    let names: Vec<String> = architectures.iter().map(ToString::to_string).collect();
    names.join(", ")
}

/// How a binary goes against a wheel's tag. Its text follows the binary's path.
#[derive(Debug, thiserror::Error)]
pub(super) enum Breach<'a> {
    #[error("is for another system or processor")]
    OtherPlatform,
    #[error("is for only one system and processor")]
    OnePlatform,
    #[error("needs {0}")]
    Needs(&'a str),
    #[error("needs a processor with x86-64-v{0}")]
    ProcessorLevel(u32),
    #[error("is imported only by CPython {0}")]
    OnePython(&'a str),
}
