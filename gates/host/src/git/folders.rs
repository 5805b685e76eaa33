//! Finding a repository's folders without opening it.

use std::path::{Path, PathBuf};

use crate::files;

/// The path that follows `prefix` in a small file of git's, taken from `base`. `None` if there is
/// no such file, or it names nothing that exists.
fn named_in(file: &Path, prefix: &str, base: &Path) -> Option<PathBuf> {
    let text = std::fs::read_to_string(file).ok()?;
    let named = text.strip_prefix(prefix)?.trim_end_matches(['\r', '\n']);
    files::canonical(&base.join(named)).ok()
}

/// The top of the working tree that holds `dir`.
pub fn top_of(dir: &Path) -> Option<&Path> {
    dir.ancestors()
        .find(|folder| folder.join(".git").is_file() || folder.join(".git/HEAD").is_file())
}

/// As [`top_of`], where a folder outside any repository is its own top.
pub fn top_or_itself(dir: &Path) -> &Path {
    top_of(dir).unwrap_or(dir)
}

/// `.git` itself, or the folder that a `.git` file names.
pub(super) fn git_dir_of(top: &Path) -> PathBuf {
    named_in(&top.join(".git"), "gitdir: ", top).unwrap_or_else(|| top.join(".git"))
}

pub(super) fn common_dir_behind(git_dir: &Path) -> PathBuf {
    named_in(&git_dir.join("commondir"), "", git_dir).unwrap_or_else(|| git_dir.to_owned())
}

/// The git folder that all worktrees of a repository have in common.
pub fn common_dir_of(top: &Path) -> PathBuf {
    common_dir_behind(&git_dir_of(top))
}

/// The folders outside a linked worktree or a snapshot that git needs in order to work there.
pub fn borrowed_folders(top: &Path) -> Vec<PathBuf> {
    let objects = top.join(".git/objects");
    let mut folders = Vec::new();

    if let Some(alternate) = named_in(&objects.join("info/alternates"), "", &objects) {
        // With the folder above the objects come those of the submodules.
        folders.extend(alternate.parent().map(Path::to_owned));
    }

    folders.push(common_dir_of(top));
    folders.retain(|folder| !folder.starts_with(top));
    folders
}
