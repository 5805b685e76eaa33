//! The `archive` action. The bytes depend on names, content, modes, link targets and `SOURCE_DATE_EPOCH`.

mod gzip;
mod write;

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use crate::{Package, PackageFile};
use gates_config::{Archive, ArchiveFormat, Problem};
use gates_exec::events::Event;
use gates_exec::step::{Context, Failure};
use gates_host::files::{self, At};
use gates_host::hash;
use gates_host::letter_case;

enum EntryKind {
    Folder,
    File { size: u64 },
    Link { target: String },
}

struct ArchiveEntry {
    path: PathBuf,
    /// With `/`, from the archive's top.
    name: String,
    kind: EntryKind,
    mode: u32,
}

pub fn run(context: &Context, archive: &Archive) -> Result<(), Failure> {
    let from = context.scope.path(&archive.from)?;
    let to = context.scope.path(&archive.to)?;
    let name = to.file_name().unwrap_or_default().to_string_lossy();
    let Some(format) = ArchiveFormat::of(&name) else {
        let message = format!("`{name}` is of no known archive format");
        return Err(Problem::new(&archive.to.span, message, ArchiveFormat::HINT).into());
    };

    let is_inside_through_a_link = || {
        Some(
            files::locate(&to)
                .ok()?
                .starts_with(files::canonical(&from).ok()?),
        )
    };

    if to.starts_with(&from) || is_inside_through_a_link() == Some(true) {
        return Err(Failure::Error(format!(
            "the archive {} would be inside the folder that it packs",
            context.shown(&to)
        )));
    }

    letter_case::check(context.root(), &from)?;
    let entries = entries(context, &from)?;
    if entries
        .iter()
        .any(|entry| matches!(entry.kind, EntryKind::Link { .. }))
    {
        warn_of_broken_links(context, &entries);
    }

    let time = time_of_entries(context)?;
    files::create_parent(&to)?;
    let out = context.scratch.create_file(&to)?;
    write::write(context, format, &entries, time, &name, out.file()).at("write", &to)?;
    let size = out.file().metadata()?.len();
    out.file().rewind()?;
    let sha256 = hash::sha256(context.cancel().reader(out.file())).at("read", &to)?;

    // Remove the old checksum first, so that a crash cannot leave it beside the new archive.
    let checksum = to.with_added_extension("sha256");
    files::remove(&checksum)?;
    out.commit()?;
    context
        .scratch
        .write_file(&checksum, format!("{sha256}  {name}\n").as_bytes())?;
    context.events.send(Event::Artifact {
        label: context.label.clone(),
        path: context.shown(&to),
        size,
        sha256,
    });
    Ok(())
}

/// In seconds since 1970.
fn time_of_entries(context: &Context) -> Result<u32, Failure> {
    let Some(given) = context.env.text("SOURCE_DATE_EPOCH") else {
        return Ok(write::EARLIEST_ZIP_TIME);
    };

    let refuse = |_| {
        Failure::Error(format!(
            "SOURCE_DATE_EPOCH is `{given}`; write it as seconds since 1970"
        ))
    };

    given.trim().parse().map_err(refuse)
}

fn warn_of_broken_links(context: &Context, entries: &[ArchiveEntry]) {
    let mut package = Package::default();
    for ArchiveEntry { name, kind, .. } in entries {
        match kind {
            EntryKind::Folder => package.add_folder(name),
            EntryKind::File { size } => drop(
                package
                    .files
                    .insert(name.clone(), PackageFile::plain(*size)),
            ),
            EntryKind::Link { target } => drop(package.links.insert(name.clone(), target.clone())),
        }
    }

    for line in package.describe_broken_links() {
        context.events.warn(line);
    }
}

fn entries(context: &Context, from: &Path) -> io::Result<Vec<ArchiveEntry>> {
    let refuse = |path: &Path, reason: &str| {
        io::Error::other(format!("cannot pack {}: {reason}", context.shown(path)))
    };

    let real = match files::canonical(from) {
        Ok(real) if real.is_dir() => real,
        _ => return Err(refuse(from, "there is no such folder")),
    };

    let top = Path::new(
        from.file_name()
            .ok_or_else(|| refuse(from, "it has no name"))?,
    );
    let unicode = |text: &Path, path: &Path| match text.to_str() {
        Some(_) => Ok(files::slashed(text)),
        None => Err(refuse(path, "its name is not Unicode")),
    };

    let umask = files::umask();
    let mut entries = Vec::new();
    files::walk(&real, &mut |path, meta| {
        context.cancel().check()?;
        let kind = if meta.is_dir() {
            EntryKind::Folder
        } else if meta.is_file() {
            EntryKind::File { size: meta.len() }
        } else if meta.is_symlink() {
            EntryKind::Link {
                target: unicode(&path.read_link().at("read", path)?, path)?,
            }
        } else {
            return Err(refuse(path, "it is neither a file, a folder nor a link"));
        };

        let name = unicode(&top.join(path.strip_prefix(&real).unwrap_or(path)), path)?
            .trim_end_matches('/')
            .to_owned();
        entries.push(ArchiveEntry {
            path: path.to_owned(),
            name,
            kind,
            mode: mode(path, meta, umask),
        });
        Ok(())
    })?;
    if entries.len() == 1 {
        Err(refuse(from, "it is empty"))
    } else {
        Ok(entries)
    }
}

/// The mode that the file would have under the usual umask of 022, so that it is the same for every user.
fn mode(path: &Path, meta: &Metadata, umask: u32) -> u32 {
    if meta.is_symlink() {
        return 0o777;
    }
    match files::mode(meta) {
        Some(mode) => {
            let is_executable = mode & 0o100 != 0;
            let usual_for_others = if is_executable { 0o055 } else { 0o044 };
            (mode | (umask & usual_for_others)) & 0o755
        }
        None if meta.is_dir() || looks_executable(path) => 0o755,
        None => 0o644,
    }
}

/// For Windows, which has no modes.
fn looks_executable(path: &Path) -> bool {
    let mut start = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(4).read_to_end(&mut start));
    files::starts_as_a_program(&start)
}
