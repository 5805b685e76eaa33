//! What a file is to a build, by its name.

use gates_host::stamp::Kind;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// A translation unit. Every build tool knows what depends on one.
    Unit,
    Header,
    Object,
    /// A library or a program.
    Binary,
    Depfile,
    /// It says how to configure a CMake folder.
    CmakeInput,
    Other,
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub fn extension(path: &str) -> &str {
    file_name(path)
        .rsplit_once('.')
        .map_or("", |(_, extension)| extension)
}

pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub(crate) fn is_above_root(path: &str) -> bool {
    path.starts_with("../")
}

/// The root, whose name is empty, holds every relative path.
pub fn is_within(path: &str, folder: &str) -> bool {
    folder.is_empty()
        || path
            .strip_prefix(folder)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub(crate) fn is_makefile(path: &str) -> bool {
    ["Makefile", "makefile", "GNUmakefile"].contains(&file_name(path))
}

pub(crate) fn role(path: &str, kind: Kind) -> Role {
    match extension(path).to_ascii_lowercase().as_str() {
        "c" | "cc" | "cpp" | "cxx" | "c++" | "cu" | "s" | "asm" | "m" | "mm" => Role::Unit,
        "h" | "hh" | "hpp" | "hxx" | "h++" | "cuh" | "inc" | "inl" | "ipp" | "tpp" | "tcc" => {
            Role::Header
        }
        "o" | "obj" | "gch" | "pch" => Role::Object,
        "a" | "so" | "lib" | "dll" | "exe" | "cubin" | "fatbin" | "ptx" => Role::Binary,
        "d" => Role::Depfile,
        "cmake" => Role::CmakeInput,
        "" | "out" if kind == Kind::Executable => Role::Binary,
        _ if file_name(path).contains(".so.") => Role::Binary,
        _ if [
            "CMakeLists.txt",
            "CMakePresets.json",
            "CMakeUserPresets.json",
        ]
        .contains(&file_name(path)) =>
        {
            Role::CmakeInput
        }
        _ => Role::Other,
    }
}

impl Role {
    /// Nobody writes such a file by hand.
    pub(crate) fn is_product(self) -> bool {
        matches!(self, Role::Object | Role::Binary)
    }
}

/// Whether a change to the file can change which files a build makes.
pub fn describes_a_build(path: &str) -> bool {
    role(path, Kind::File) == Role::CmakeInput
        || is_makefile(path)
        || ["mk", "ninja"].contains(&extension(path))
        || [
            "Cargo.toml",
            "build.rs",
            "meson.build",
            "configure",
            "setup.py",
            "pyproject.toml",
        ]
        .contains(&file_name(path))
}
