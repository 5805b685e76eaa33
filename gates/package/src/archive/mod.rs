//! The `archive` action. An archive's bytes depend only on names, content, modes, link targets and
//! `SOURCE_DATE_EPOCH`.

mod entries;
mod error;
mod gzip;
mod write;

use std::io::Seek;
use std::path::{Path, PathBuf};

use gates_config::{Archive, ArchiveFormat, Problem};
use gates_exec::events::{Event, Strictness};
use gates_exec::step::{Context, Failure};
use gates_host::files::{self, At};
use gates_host::{hash, letter_case};
use tracing::debug;

use self::entries::{Entry, EntryKind};
use self::error::ArchiveError;
use crate::library_names::LibraryNames;
use crate::package::{Package, PackageFile};

/// Packs a folder, and writes the archive's SHA-256 into a file beside it.
/// Returns the archive and its checksum file.
pub fn run(context: &Context, archive: &Archive) -> Result<[PathBuf; 2], Failure> {
    let from = context.scope.path(&archive.from)?;
    let to = context.scope.path(&archive.to)?;

    let name = to.file_name().unwrap_or_default().to_string_lossy();
    let Some(format) = ArchiveFormat::of(&name) else {
        let message = format!("`{name}` is of no known archive format");
        return Err(Problem::new(&archive.to.span, message, ArchiveFormat::HINT).into());
    };
    if is_inside(&to, &from) {
        return Err(ArchiveError::InsideItsFolder(context.shown(&to)).into());
    }

    letter_case::check(context.root(), &from)?;
    let entries = entries::list(context, &from)?;
    let dangling = context
        .scope
        .optional_texts(archive.allow_dangling.as_ref())?;
    refuse_broken_links(&entries, &LibraryNames::new(&dangling)?)?;
    let time = time_of_entries(context)?;
    debug!("packing {} entries into {name}", entries.len());

    let paths = entries.iter().map(|entry| &entry.path);
    let leak_check = context.leak_check(Strictness::DistinctiveValues)?;
    leak_check.refuse(paths)?;

    files::create_parent(&to)?;
    let out = context.scratch.create_file(&to)?;
    let total = entries.iter().map(Entry::content_bytes).sum();
    let meter = context.meter(format!("packing {name}"), total);
    write::write(format, &entries, time, &meter, out.file()).at("write", &to)?;
    drop(meter);

    let size = out.file().metadata().at("read", &to)?.len();
    out.file().rewind().at("read", &to)?;
    let sha256 = hash::sha256(context.cancel().reader(out.file())).at("read", &to)?;

    // Remove the old checksum first, so that a crash cannot leave it beside the new archive.
    let checksum = to.with_added_extension("sha256");
    files::remove(&checksum)?;
    out.commit()?;
    leak_check.note_packed(&to)?;
    let line = format!("{sha256}  {name}\n");
    context.scratch.write_file(&checksum, line.as_bytes())?;

    context.events.send(Event::Artifact {
        label: context.label.clone(),
        path: context.shown(&to),
        size,
        sha256,
    });
    Ok([to, checksum])
}

/// Whether the archive would be in the folder, by its path or through a link.
fn is_inside(archive: &Path, folder: &Path) -> bool {
    if archive.starts_with(folder) {
        return true;
    }

    // The archive's own folder may not exist yet, and a missing `from` is reported later.
    match (files::locate(archive), files::canonical(folder)) {
        (Ok(archive), Ok(folder)) => archive.starts_with(folder),
        _ => false,
    }
}

/// In seconds since 1970.
fn time_of_entries(context: &Context) -> Result<u32, ArchiveError> {
    let Some(given) = context.env.text("SOURCE_DATE_EPOCH") else {
        debug!("all entries are dated 1980-01-01, since SOURCE_DATE_EPOCH is not set");
        return Ok(write::EARLIEST_ZIP_TIME);
    };

    let seconds = given.trim().parse();
    seconds.map_err(|_| ArchiveError::InvalidEpoch(given.to_owned()))
}

fn refuse_broken_links(entries: &[Entry], allowed: &LibraryNames) -> Result<(), ArchiveError> {
    let mut kinds = entries.iter().map(|entry| &entry.kind);
    if !kinds.any(|kind| matches!(kind, EntryKind::Link { .. })) {
        return Ok(());
    }

    let mut package = Package::default();
    for Entry { name, kind, .. } in entries {
        match kind {
            EntryKind::Folder => package.add_folder(name),
            EntryKind::File { size } => {
                package
                    .files
                    .insert(name.clone(), PackageFile::plain(*size));
            }
            EntryKind::Link { target } => {
                package.links.insert(name.clone(), target.clone());
            }
        }
    }

    match package.broken_links(allowed).first() {
        Some(link) => Err(ArchiveError::BrokenLink(link.to_string())),
        None => Ok(()),
    }
}
