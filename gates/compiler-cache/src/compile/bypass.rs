//! The reasons for which a compile runs without the cache.

use std::io;

use serde::{Deserialize, Serialize};

/// Each is shown after "since".
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, thiserror::Error,
)]
pub(crate) enum Bypass {
    #[error("the assembler reads a file for `.incbin` or `.include`")]
    AssemblerInput,
    #[error("modules are made or imported")]
    Modules,
    #[error(
        "GCC's modules are on, as CMake's module scanning has them from C++20; a project without \
         modules gets hits with -DCMAKE_CXX_SCAN_FOR_MODULES=OFF"
    )]
    ModuleScanning,
    #[error(
        "a precompiled header differs in each build; -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON gets \
         hits, and so does `-Xclang -fno-pch-timestamp` for clang"
    )]
    PrecompiledHeader,
    #[error("a plugin may read and write any file")]
    Plugin,
    #[error("the compiler looks for profile data by itself")]
    Profile,
    #[error("a flag asks for reports or intermediate files, which a hit would not write")]
    SideOutput,
    #[error("the files that the compiler reads could not be listed")]
    Unreadable,
    #[error("the preprocessor failed")]
    PreprocessorFailed,
}

impl From<io::Error> for Bypass {
    /// The compiler runs next, and reports the error if it is one for the compile too.
    fn from(_: io::Error) -> Bypass {
        Bypass::Unreadable
    }
}
