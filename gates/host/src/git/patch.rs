//! The difference between two texts, as git prints it.

use std::path::Path;

/// A change to one file, as a patch that `git apply` takes.
pub fn exact_patch(path: &str, before: &[u8], after: &[u8]) -> Vec<u8> {
    patch_with(
        path,
        before,
        after,
        git2::DiffOptions::new().show_binary(true).id_abbrev(40),
    )
}

fn patch_with(path: &str, before: &[u8], after: &[u8], options: &mut git2::DiffOptions) -> Vec<u8> {
    let name = Some(Path::new(path));
    let text = git2::Patch::from_buffers(before, name, after, name, Some(options))
        .and_then(|mut patch| patch.to_buf());
    text.map(|text| text.to_vec()).unwrap_or_default()
}

/// The same, for people to read.
pub fn patch(path: &str, before: &[u8], after: &[u8]) -> String {
    let text = String::from_utf8_lossy(&patch_with(
        path,
        before,
        after,
        &mut git2::DiffOptions::new(),
    ))
    .into_owned();
    text.split_inclusive('\n')
        .skip_while(|line| line.starts_with("diff ") || line.starts_with("index "))
        .collect()
}
