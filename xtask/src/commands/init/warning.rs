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

    #[error("the gates leave out the builds in {}", .0.join(", "))]
    OtherBuilds(Vec<String>),

    #[error("no gate installs what vcpkg.json or the conanfile names: add one before `build`")]
    DependenciesAreNotInstalled,

    #[error("no test was seen; the gate `test` is shown as skipped until there is one")]
    NoTestsYet,

    #[error("the gate `test` leaves out {0}: add that if it should run")]
    TestsLeftOut(String),

    #[error("no package is made: add a gate with `copy` and `archive` for what you ship")]
    NoCargoPackage,

    #[error("no preset is used, since {0}")]
    NoPreset(PresetError),

    #[error(
        "CUDA is compiled and tested, but the package has the default build; \
         to ship it, give `pre-package` -D{0} too"
    )]
    CudaIsNotShipped(String),

    #[error("no package is made, since meson.build installs nothing")]
    MesonInstallsNothing,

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
