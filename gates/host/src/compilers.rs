//! The compilers that xtask knows, and the variables that steer them.
//!
//! Keys, the plan, the wrappers and the toolkit search all read these lists, so that none can
//! know of a compiler that another overlooks.

use std::sync::LazyLock;

use crate::Os;

/// The C and C++ compilers that take gcc's options.
pub const HOST_COMPILERS: [&str; 6] = ["cc", "c++", "gcc", "g++", "clang", "clang++"];

pub const NVCC: &str = "nvcc";

/// Each names a compiler, by its path or as a command.
pub const PROGRAM_VARIABLES: [&str; 6] =
    ["CC", "CXX", "FC", "CUDACXX", "CUDAHOSTCXX", "NVCC_CCBIN"];

/// nvcc reads these by itself, so they show on no command line.
pub const NVCC_VARIABLES: [&str; 3] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN"];

/// Each may point at a CUDA toolkit: the first at its nvcc, and the others at its folder.
pub const TOOLKIT_VARIABLES: [&str; 5] = [
    "CUDACXX",
    "CUDA_PATH",
    "CUDA_HOME",
    "CUDAToolkit_ROOT",
    "CUDA_ROOT",
];

/// Flags, search paths, and the settings of build tools.
const OPTION_VARIABLES: &[&str] = &[
    "CFLAGS",
    "CXXFLAGS",
    "CPPFLAGS",
    "LDFLAGS",
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "LIBRARY_PATH",
    "PKG_CONFIG_PATH",
    "CL",
    "_CL_",
    "LINK",
    "INCLUDE",
    "LIB",
    "CUDAFLAGS",
    "CUDAARCHS",
    "TORCH_CUDA_ARCH_LIST",
    "CMAKE_BUILD_TYPE",
    "CMAKE_GENERATOR",
    "CMAKE_PREFIX_PATH",
    "CMAKE_TOOLCHAIN_FILE",
    "VCPKG_DEFAULT_TRIPLET",
    "RUSTFLAGS",
    "SOURCE_DATE_EPOCH",
];

/// What compilers, and the wrappers of MPI, Nix and Cray, read by themselves. A `*` at the end
/// stands for any ending.
const UNSEEN_VARIABLES: &str = "
    CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH OBJC_INCLUDE_PATH COMPILER_PATH GCC_* SOURCE_DATE_EPOCH
    CCC_* CLANG_* SDKROOT NVCC_* CUDAFE_FLAGS PTXAS_FLAGS INCLUDES CUDA_PATH CUDA_HOME
    CL _CL_ INCLUDE EXTERNAL_INCLUDE LIBPATH OMPI_* MPICH_* I_MPI_* HIPCC_* HIP_PATH HIP_PLATFORM
    HIP_CLANG_PATH ROCM_PATH NVHPC_* NVCOMPILER_* ICXCFG ICPXCFG NIX_CFLAGS_* NIX_HARDENING_* CRAY*
    PE_ENV CCACHE_CC CCACHE_COMPILER CCACHE_PATH CCACHE_PREFIX";

/// Whether the variable can change a compile without showing on its command line, as `CFLAGS` does.
pub fn reads_unseen(variable: &str) -> bool {
    static PATTERNS: LazyLock<Vec<&str>> =
        LazyLock::new(|| UNSEEN_VARIABLES.split_ascii_whitespace().collect());

    PATTERNS
        .iter()
        .any(|pattern| match pattern.strip_suffix('*') {
            Some(prefix) => variable.starts_with(prefix),
            None => variable == *pattern,
        })
}

/// The variables that change what a build writes, whether or not a config names them. A name may
/// come twice.
pub fn build_variables() -> impl Iterator<Item = &'static str> {
    PROGRAM_VARIABLES
        .into_iter()
        .chain(NVCC_VARIABLES)
        .chain(TOOLKIT_VARIABLES)
        .chain(OPTION_VARIABLES.iter().copied())
}

/// The host compilers that build tools look for when no variable names one.
pub fn defaults(os: Os) -> &'static [&'static str] {
    match os {
        Os::Linux => &["cc", "c++", "gcc", "g++"],
        Os::Windows => &["cl", "gcc", "g++"],
    }
}

/// Whether a word of a command picks a compiler by name, with or without a target before it and a
/// version after it. `cc` and `c++` pick none: they mean the default, and are common as plain
/// words.
pub fn is_picked_by(word: &str) -> bool {
    if word.starts_with('-') {
        return false;
    }

    word.split('-')
        .filter(|part| !["cc", "c++"].contains(part))
        .any(|part| part == NVCC || HOST_COMPILERS.contains(&part))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compiler_is_known_with_a_target_and_a_version() {
        for word in ["gcc", "nvcc", "clang++-18", "x86_64-linux-gnu-g++-12"] {
            assert!(is_picked_by(word), "{word}");
        }
        for word in ["-static-gcc", "libgcc", "c++", "make"] {
            assert!(!is_picked_by(word), "{word}");
        }
    }
}
