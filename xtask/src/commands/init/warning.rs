//! All that `init` warns of. A project that is hard to read gets a warning, and never an error.

use std::io;

use gates_host::process::ProcessError;

/// Something that the new gates leave unchecked or undone. It is printed, and also stands at the
/// top of the config.
#[derive(Debug, thiserror::Error)]
pub(super) enum Warning {
    #[error("nothing is built or tested: add a [[gate]] with your commands")]
    NothingIsBuilt,

    #[error("the gate `build` fails until you write its steps")]
    BuildHasNoSteps,

    #[error(
        "the tests are skipped on a host without a GPU; \
         if they need none, take `gpu.found` and `gpus` out"
    )]
    TestsNeedGpu,

    #[error("no package is made: add a gate with `copy` and `archive` for what you ship")]
    NoCargoPackage,

    #[error("no preset is used, since {0}")]
    NoPreset(PresetError),

    #[error("the package is built with the preset `{name}`, since there is none for a release")]
    NoReleasePreset { name: String },

    #[error(
        "CUDA is optional in this project, and the gates do not ask for it; \
         to require it, add `cuda` to [tools]"
    )]
    CudaIsOptional,

    #[error("the tests use `assert`, so NDEBUG is left undefined, also in what is shipped")]
    AssertsStayOn,

    #[error("no test is run, since the project has no `enable_testing` with an `add_test`")]
    NoCmakeTests,

    #[error("the project has no install rules, so {file} ships its programs and libraries")]
    NoInstallRules { file: &'static str },

    #[error("no test is run, since there is no test_*.py in tests/ or test/")]
    NoPythonTests,

    #[error("the wheel is not imported, since the name of its package is unknown")]
    UnknownPythonPackage,

    #[error(transparent)]
    NoDryRun(DryRunError),

    #[error(
        "make was not seen to compile anything, \
         so check that the gate `build` builds your project"
    )]
    MakeCompilesNothing,

    #[error("no test is run, since the Makefile has no target `test` or `check`")]
    NoTestTarget,

    #[error("`make {target}` was not seen to run anything, so check that the gate `test` does")]
    TestTargetRunsNothing { target: &'static str },

    #[error(
        "no package is made, since make was not seen to link anything; \
         add a gate with `copy` and `archive`"
    )]
    NothingToPackage,

    #[error("the package is not audited, since make was not seen to link anything")]
    NothingToAudit,

    #[error("the Makefile sets a run path of its own; if the audit fails, add {wanted} to it")]
    FixedRunPath { wanted: &'static str },

    #[error("`make install` is not used, since it may write outside DESTDIR")]
    InstallMayEscape,

    #[error("the package holds {}; add anything else to `copy`", .0.join(", "))]
    PackageHolds(Vec<String>),

    #[error(
        "the package holds {}, and nothing that an inner `make` links; \
         add anything else to `copy`",
        .0.join(", ")
    )]
    PackageMissesInnerMake(Vec<String>),
}

/// Why a project's CMake presets are of no use.
#[derive(Debug, thiserror::Error)]
pub(super) enum PresetError {
    #[error("{file} cannot be read")]
    Unreadable { file: String },

    #[error("{file} is no JSON: {source}")]
    NotJson {
        file: String,
        source: serde_json::Error,
    },

    #[error("{file} has none for this system")]
    NoneForThisSystem { file: &'static str },
}

/// Why make could not be asked what it would do.
#[derive(Debug, thiserror::Error)]
pub(super) enum DryRunError {
    #[error("the project could not be copied for a dry run: {0}")]
    CannotCopy(io::Error),

    #[error("make is not on PATH")]
    NoMake(#[source] io::Error),

    #[error("`make --dry-run` failed: {0}")]
    CannotRun(ProcessError),

    /// `message` is the last line of make's standard error.
    #[error("`make --dry-run` failed: {message}")]
    Failed { message: String },
}
