//! What goes into an archive: each entry's name, kind and mode.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use gates_exec::step::Context;
use gates_host::files::{self, At};
use tracing::trace;

use super::error::{ArchiveError, Unpackable};

pub(super) struct Entry {
    pub path: PathBuf,
    /// With `/`, from the archive's top.
    pub name: String,
    pub kind: EntryKind,
    pub mode: u32,
}

pub(super) enum EntryKind {
    Folder,
    File { size: u64 },
    Link { target: String },
}

impl Entry {
    pub fn content_bytes(&self) -> u64 {
        match self.kind {
            EntryKind::File { size } => size,
            EntryKind::Folder | EntryKind::Link { .. } => 0,
        }
    }
}

/// The folder `from` and all below it, in sorted order. Each name starts with the folder's.
pub(super) fn list(context: &Context, from: &Path) -> io::Result<Vec<Entry>> {
    let real = match files::canonical(from) {
        Ok(real) if real.is_dir() => real,
        _ => return Err(cannot_pack(context, from, Unpackable::NoSuchFolder)),
    };
    let Some(top) = from.file_name().map(Path::new) else {
        return Err(cannot_pack(context, from, Unpackable::NoName));
    };

    let umask = files::umask();
    let mut entries = Vec::new();
    files::walk(&real, &mut |path, meta| {
        context.cancel().check()?;
        let kind = kind_of(context, path, meta)?;
        let inside = path.strip_prefix(&real).unwrap_or(path);
        let name = as_text(context, &top.join(inside), path)?;

        entries.push(Entry {
            path: path.to_owned(),
            name: name.trim_end_matches('/').to_owned(),
            kind,
            mode: mode_of(path, meta, umask),
        });
        Ok(())
    })?;

    let has_only_its_top = entries.len() == 1;
    if has_only_its_top {
        return Err(cannot_pack(context, from, Unpackable::Empty));
    }
    Ok(entries)
}

fn kind_of(context: &Context, path: &Path, meta: &Metadata) -> io::Result<EntryKind> {
    if meta.is_dir() {
        Ok(EntryKind::Folder)
    } else if meta.is_file() {
        Ok(EntryKind::File { size: meta.len() })
    } else if meta.is_symlink() {
        let target = as_text(context, &path.read_link().at("read", path)?, path)?;
        Ok(EntryKind::Link { target })
    } else {
        Err(cannot_pack(context, path, Unpackable::SpecialFile))
    }
}

/// A name or a link's target, as an archive holds it. An error blames `path`.
fn as_text(context: &Context, name: &Path, path: &Path) -> io::Result<String> {
    match name.to_str() {
        Some(_) => Ok(files::slashed(name)),
        None => Err(cannot_pack(context, path, Unpackable::NotUnicode)),
    }
}

fn cannot_pack(context: &Context, path: &Path, reason: Unpackable) -> io::Error {
    let path = context.shown(path);
    ArchiveError::CannotPack { path, reason }.into()
}

/// The mode that the file would have under the usual umask of 022, so that it is the same for every
/// user.
fn mode_of(path: &Path, meta: &Metadata, umask: u32) -> u32 {
    if meta.is_symlink() {
        return 0o777;
    }

    match files::mode(meta) {
        Some(mode) => {
            let is_executable = mode & 0o100 != 0;
            let usual_for_others = if is_executable { 0o055 } else { 0o044 };
            let taken_by_umask = umask & usual_for_others;
            (mode | taken_by_umask) & 0o755
        }
        None if meta.is_dir() || looks_executable(path) => 0o755,
        None => 0o644,
    }
}

/// For Windows, which has no modes.
fn looks_executable(path: &Path) -> bool {
    let mut start = Vec::new();
    match File::open(path).and_then(|file| file.take(4).read_to_end(&mut start)) {
        Ok(_) => files::starts_as_a_program(&start),
        // Packing the file's content reports the error.
        Err(error) => {
            trace!("{} counts as not executable: {error}", path.display());
            false
        }
    }
}
