//! What a file is to a build, by its name.

use std::io::Read;
use std::path::{Component, Path};

use gates_host::activity::{join, parent, prefixes};
use gates_host::survey::BUILD_MARKERS;
use gates_host::{binary, files, git};

const UNITS: [&str; 10] = ["c", "cc", "cpp", "cxx", "c++", "cu", "s", "asm", "m", "mm"];
const HEADERS: [&str; 11] = [
    "h", "hh", "hpp", "hxx", "h++", "cuh", "inc", "inl", "ipp", "tpp", "tcc",
];
const LIBRARIES: [&str; 8] = ["a", "so", "lib", "dll", "pyd", "cubin", "fatbin", "ptx"];

/// A file in the repository is named from the root, and any other by its full path.
pub fn name_of(path: &Path, root: &Path) -> String {
    // `..` behind a link does not undo the link.
    let mut path = path.to_owned();
    if path.components().any(|part| part == Component::ParentDir) {
        path = files::locate(&path).unwrap_or(path);
    }

    let path = files::normalize(&path);
    if path.starts_with(root) || git::top_of(root).is_some_and(|top| path.starts_with(top)) {
        files::slashed(&files::relative(&path, root))
    } else {
        files::slashed(&path)
    }
}

pub fn file_name(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

pub fn extension(name: &str) -> &str {
    file_name(name)
        .rsplit_once('.')
        .map_or("", |(_, ending)| ending)
}

/// The file's name up to its first dot.
pub fn stem(name: &str) -> &str {
    file_name(name).split('.').next().unwrap_or(name)
}

fn ends_in(name: &str, endings: &[&str]) -> bool {
    let own = extension(name);
    endings
        .iter()
        .any(|ending| ending.eq_ignore_ascii_case(own))
}

/// The root, whose name is empty, holds every path.
pub fn is_within(name: &str, folder: &str) -> bool {
    let rest = name.strip_prefix(folder);
    folder.is_empty() || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Editors and tools keep their own files under such names.
pub fn is_hidden(name: &str) -> bool {
    file_name(name).starts_with(['.', '#']) || name.ends_with('~')
}

/// A translation unit.
pub fn is_unit(name: &str) -> bool {
    ends_in(name, &UNITS)
}

pub fn is_header(name: &str) -> bool {
    ends_in(name, &HEADERS)
}

pub fn is_code(name: &str) -> bool {
    is_unit(name) || is_header(name)
}

pub fn is_object(name: &str) -> bool {
    ends_in(name, &["o", "obj", "gch", "pch"])
}

pub fn is_package(name: &str) -> bool {
    ends_in(
        name,
        &[
            "gz", "tgz", "xz", "zst", "zip", "whl", "deb", "rpm", "sha256",
        ],
    )
}

pub fn is_depfile(name: &str) -> bool {
    ends_in(name, &["d", "Po", "Plo"])
}

pub fn is_ninja_log(name: &str) -> bool {
    [".ninja_log", ".ninja_deps"].contains(&file_name(name))
}

/// A build tool's own notes, which any gate that runs the tool brings up to date.
pub fn is_build_note(name: &str) -> bool {
    let is_of_cmakes_makefiles = name.contains("CMakeFiles/") && file_name(name).contains("depend");
    is_ninja_log(name) || is_depfile(name) || is_of_cmakes_makefiles
}

pub fn is_makefile(name: &str) -> bool {
    ["Makefile", "makefile", "GNUmakefile"].contains(&file_name(name)) || name.ends_with(".mk")
}

pub fn is_library(name: &str) -> bool {
    ends_in(name, &LIBRARIES) || file_name(name).contains(".so.")
}

/// An object, a library or a program. A `.obj` may also be a model, in text.
pub fn is_built(root: &Path, name: &str) -> bool {
    if is_library(name) || ends_in(name, &["exe"]) {
        return true;
    }

    match extension(name) {
        "obj" => !is_text(root, name),
        "" | "out" | "bin" | "elf" => {
            let start = start_of(&root.join(name));
            !start.is_empty() && binary::may_be_binary(&start)
        }
        _ => is_object(name),
    }
}

pub fn is_text(root: &Path, name: &str) -> bool {
    let start = start_of(&root.join(name));
    !start.is_empty() && !start.contains(&0)
}

/// The `.git` that it is or lies in.
pub fn git_folder_around(name: &str) -> Option<&str> {
    prefixes(name).find(|above| file_name(above) == ".git")
}

/// An editor's swap file or backup, or the folder of an IDE.
pub fn is_an_editors(name: &str, is_folder: bool) -> bool {
    is_hidden(name)
        && (is_folder || extension(name).starts_with("sw") || name.ends_with(['~', '#']))
}

fn start_of(path: &Path) -> Vec<u8> {
    let mut start = Vec::new();
    // A file that cannot be read is not known to be built.
    let _ = files::open_regular(path).and_then(|file| file.take(64).read_to_end(&mut start));
    start
}

/// Python opens `pkg/__pycache__/m.cpython-312.pyc` in place of `pkg/m.py`.
pub fn source_of_bytecode(name: &str) -> Option<String> {
    let folder = parent(name);
    let (module, _) = file_name(name).split_once('.')?;
    (file_name(folder) == "__pycache__").then(|| join(parent(folder), &format!("{module}.py")))
}

/// A build system writes it into each folder that it configures.
pub fn is_build_marker(name: &str) -> bool {
    BUILD_MARKERS.contains(&file_name(name))
}

/// It shows that its folder is a build's.
pub fn is_of_a_build(name: &str) -> bool {
    is_object(name) || is_build_marker(name)
}

/// Goes by its [`first_files`].
pub fn looks_like_a_build_folder(root: &Path, folder: &str) -> bool {
    first_files(root, folder)
        .iter()
        .any(|name| is_of_a_build(name))
}

/// A build shows in the first few files of its folder, and a data set is not gone through.
pub fn first_files(root: &Path, top: &str) -> Vec<String> {
    const MOST_ENTRIES: usize = 300;

    let mut names = vec![top.to_owned()];
    let mut next = 0;
    while next < names.len() && names.len() < MOST_ENTRIES {
        let folder = names[next].clone();
        for entry in std::fs::read_dir(root.join(&folder))
            .into_iter()
            .flatten()
            .flatten()
            .take(MOST_ENTRIES)
        {
            names.push(join(&folder, &entry.file_name().to_string_lossy()));
        }
        next += 1;
    }
    names
}

/// In nanoseconds since 1970, where the file system keeps that.
pub fn born(path: &Path) -> Option<i64> {
    let created = path.symlink_metadata().ok()?.created().ok()?;
    Some(
        created
            .duration_since(std::time::UNIX_EPOCH)
            .ok()?
            .as_nanos() as i64,
    )
}
