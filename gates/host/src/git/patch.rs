//! The difference between two texts, as git prints it, and the merge of two changes.

use std::path::Path;

use git2::{DiffOptions, Patch};

/// A change to one file, as a patch that `git apply` takes.
pub fn exact_patch(path: &str, before: &[u8], after: &[u8]) -> Vec<u8> {
    let mut options = DiffOptions::new();
    options.show_binary(true).id_abbrev(40);
    patch_with(path, before, after, &mut options)
}

/// A change to one file, for people to read.
pub fn patch(path: &str, before: &[u8], after: &[u8]) -> String {
    let bytes = patch_with(path, before, after, &mut DiffOptions::new());

    String::from_utf8_lossy(&bytes)
        .split_inclusive('\n')
        .skip_while(|line| line.starts_with("diff ") || line.starts_with("index "))
        .collect()
}

/// Empty where libgit2 gives up, as it does on a file of gigabytes.
fn patch_with(path: &str, before: &[u8], after: &[u8], options: &mut DiffOptions) -> Vec<u8> {
    let name = Some(Path::new(path));
    let patch = Patch::from_buffers(before, name, after, name, Some(options));

    match patch.and_then(|mut patch| patch.to_buf()) {
        Ok(text) => text.to_vec(),
        Err(error) => {
            tracing::debug!("there is no patch for {path}: {error}");
            Vec::new()
        }
    }
}

/// Both changes to `base`, unless they touch the same lines.
pub fn merge(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    let merged = git2::merge_file(
        &merge_input(base),
        &merge_input(ours),
        &merge_input(theirs),
        None,
    )
    .inspect_err(|error| tracing::debug!("two changes cannot be merged: {error}"))
    .ok()?;

    if !merged.is_automergeable() {
        return None;
    }
    Some(merged.content().to_owned())
}

fn merge_input(content: &[u8]) -> git2::MergeFileInput<'_> {
    let mut input = git2::MergeFileInput::new();
    input.content(content);
    input
}
