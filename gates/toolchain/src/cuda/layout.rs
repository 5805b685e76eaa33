//! Where the layouts of CUDA toolkits keep their headers and libraries, and what those are called.

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};

use crate::folder::entries_if_readable;

pub(super) fn root_above(bin: &Path) -> &Path {
    let parent = bin.parent().unwrap_or(bin);

    // Debian keeps the compiler in /usr/lib/nvidia-cuda-toolkit, and the rest directly in /usr.
    if parent.ends_with("lib/nvidia-cuda-toolkit") {
        return parent.ancestors().nth(2).unwrap_or(parent);
    }
    parent
}

/// The folders that may hold the `include` and the `lib` for this processor.
pub(super) fn target_folders(root: &Path) -> Vec<PathBuf> {
    let mut folders = vec![root.join(format!("targets/{ARCH}-linux"))];
    if ARCH == "aarch64" {
        folders.push(root.join("targets/sbsa-linux"));
    }

    folders.push(root.to_owned());
    folders
}

pub(super) fn library_folders_in(target: &Path) -> [PathBuf; 5] {
    [
        target.join("lib64"),
        target.join(format!("lib/{ARCH}-linux-gnu")),
        target.join("lib/x64"),
        target.join("lib"),
        target.join("extras/CUPTI/lib64"),
    ]
}

/// The HPC SDK keeps its toolkit in `cuda/VERSION`, and most libraries for it in folders apart.
pub(super) fn companions_of(root: &Path) -> Vec<PathBuf> {
    let Some(version) = root.file_name() else {
        return Vec::new();
    };
    let Some(toolkits) = root.parent().filter(|parent| parent.ends_with("cuda")) else {
        return Vec::new();
    };

    let math = toolkits.with_file_name("math_libs").join(version);
    let communication = toolkits.with_file_name("comm_libs").join(version);
    vec![
        math,
        communication.join("nccl"),
        communication.join("nvshmem"),
    ]
}

/// In lower case, and with the stubs.
pub(super) fn library_names_in(folders: &[PathBuf]) -> Vec<String> {
    let mut names = Vec::new();
    for folder in folders {
        names.extend(lowercase_names_in(folder));
        names.extend(lowercase_names_in(&folder.join("stubs")));
    }
    names
}

pub(super) fn has_file_for_linking(present: &[String], library: &str) -> bool {
    let for_linking = [
        format!("lib{library}.so"),
        format!("lib{library}.a"),
        format!("lib{library}_static.a"),
        format!("{library}.lib"),
    ];
    for_linking.iter().any(|file| present.contains(file))
}

/// `cublaslt` for `libcublasLt`.
pub(super) fn bare_name(library: &str) -> String {
    library.trim_start_matches("lib").to_lowercase()
}

pub(super) fn has_runtime(folder: &Path) -> bool {
    let names = lowercase_names_in(folder);
    names.iter().any(|name| name.starts_with("libcudart"))
}

pub(super) fn lowercase_names_in(folder: &Path) -> Vec<String> {
    entries_if_readable(folder)
        .iter()
        .map(|entry| entry.file_name().to_string_lossy().to_lowercase())
        .collect()
}
