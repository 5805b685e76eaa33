//! File operations that name the file in their errors and behave the same on both systems.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, Instant};

use tracing::debug;

use crate::cancel::{CancelToken, TICK};
use crate::sys::files as sys;
pub use crate::sys::files::{
    NULL_DEVICE, create_private_dir, file_clock, is_private_dir, link_to_existing, mode, set_mode,
    symlink, umask,
};
use crate::{Os, walk};

/// How long another program may keep a file from being changed.
const PATIENCE: Duration = Duration::from_millis(2500);

#[derive(Debug, thiserror::Error)]
enum FileError {
    #[error("cannot {action} {}: {error}", slashed(.path))]
    Failed {
        action: String,
        path: PathBuf,
        error: io::Error,
    },
    #[error("{} is not a regular file", slashed(.0))]
    NotRegular(PathBuf),
}

/// Adds the action and the file to an I/O error, and keeps its kind.
pub trait At<T> {
    fn at(self, action: &str, path: &Path) -> io::Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, action: &str, path: &Path) -> io::Result<T> {
        self.map_err(|error| {
            let kind = error.kind();
            io::Error::new(
                kind,
                FileError::Failed {
                    action: action.to_owned(),
                    path: path.to_owned(),
                    error,
                },
            )
        })
    }
}

/// The path with forward slashes, which every Windows API accepts and CMake needs.
pub fn slashed(path: &Path) -> String {
    match Os::HERE {
        Os::Linux => path.to_string_lossy().into_owned(),
        Os::Windows => path.to_string_lossy().replace('\\', "/"),
    }
}

/// `path` from `root` if it lies inside, for messages.
pub fn shown(path: &Path, root: &Path) -> String {
    match path.strip_prefix(root) {
        Ok(inside) if inside.as_os_str().is_empty() => ".".to_owned(),
        Ok(inside) => slashed(inside),
        Err(_) => slashed(path),
    }
}

/// The real path, as most Windows programs need it: without `\\?\`, and on the mapped drive that it
/// was reached by, since cmd.exe cannot work in a folder of a network share.
pub fn canonical(path: &Path) -> io::Result<PathBuf> {
    let real = fs::canonicalize(path).at("find", path)?;
    let Some(text) = real.to_str() else {
        return Ok(real);
    };
    Ok(usual_spelling(text, || MappedDrive::of(path)).into())
}

struct MappedDrive {
    /// Such as `Z:\`.
    letter: String,
    real_path: String,
}

impl MappedDrive {
    fn of(path: &Path) -> Option<MappedDrive> {
        let absolute = std::path::absolute(path).ok()?;
        let letter = absolute.to_str()?.get(..3)?;
        if !letter.ends_with(r":\") {
            return None;
        }

        let real_path = fs::canonicalize(letter).ok()?;
        Some(MappedDrive {
            letter: letter.to_owned(),
            real_path: real_path.to_str()?.to_owned(),
        })
    }
}

/// `drive` is asked only for a path on a network share.
fn usual_spelling(real: &str, drive: impl FnOnce() -> Option<MappedDrive>) -> String {
    let Some(network_path) = real.strip_prefix(r"\\?\UNC\") else {
        return real.strip_prefix(r"\\?\").unwrap_or(real).to_owned();
    };

    if let Some(drive) = drive()
        && let Some(inside) = real.strip_prefix(drive.real_path.trim_end_matches('\\'))
        && (inside.is_empty() || inside.starts_with('\\'))
    {
        return drive.letter + inside.trim_start_matches('\\');
    }
    format!(r"\\{network_path}")
}

/// Resolves `.` and `..` by the text alone.
pub fn normalize(path: &Path) -> PathBuf {
    let mut out = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir
                if matches!(out.components().next_back(), Some(Component::Normal(_))) =>
            {
                out.pop();
            }
            Component::ParentDir if out.has_root() => {}
            other => out.push(other),
        }
    }
    out
}

/// Where the entry itself is: links above it are resolved, and it is not followed.
pub fn locate(path: &Path) -> io::Result<PathBuf> {
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => Ok(canonical(parent)?.join(name)),
        _ => canonical(path),
    }
}

/// The way from `folder` to `path`, with `..` where it must go up. Both are absolute. A path on
/// another drive stays as it is.
pub fn relative(path: &Path, folder: &Path) -> PathBuf {
    let common = folder
        .iter()
        .zip(path)
        .take_while(|(one, other)| one == other)
        .count();
    if common == 0 {
        return path.to_owned();
    }

    let mut way = PathBuf::new();
    way.extend(folder.iter().skip(common).map(|_| ".."));
    way.extend(path.iter().skip(common));
    way
}

/// The folder that holds a file.
pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("."))
}

/// Creates a folder, and any above it.
pub fn create_dir_all(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path).at("create the folder", path)
}

/// Creates the folder in which `path` is to lie.
pub fn create_parent(path: &Path) -> io::Result<()> {
    match path.parent() {
        Some(parent) => create_dir_all(parent),
        None => Ok(()),
    }
}

/// A path that was kept as bytes, such as a link's target. For a name below a root, see `RelPath`.
pub fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    sys::bytes_as_path(bytes).into_owned()
}

/// The entries of a folder, sorted by the bytes of their names.
pub fn list(dir: &Path) -> io::Result<Vec<fs::DirEntry>> {
    let entries = walk::read_sorted(dir).at("list", dir)?;
    Ok(entries.into_iter().map(|entry| entry.inner).collect())
}

/// Visits `path` and all below it in sorted order, a folder before its content. Links are not
/// followed.
pub fn walk(
    path: &Path,
    visit: &mut dyn FnMut(&Path, &Metadata) -> io::Result<()>,
) -> io::Result<()> {
    let mut walk = walk::Sorted::new();
    let mut path = path.to_owned();
    let mut meta = fs::symlink_metadata(&path).at("read", &path)?;

    loop {
        visit(&path, &meta)?;
        if meta.is_dir() {
            walk.enter(&path, ()).at("list", &path)?;
        }

        let Some((entry, ())) = walk.next() else {
            return Ok(());
        };
        path = entry.path();

        // Asking the open folder is quicker, but on Windows its record of a size may be stale.
        meta = match Os::HERE {
            Os::Linux => entry.inner.metadata().at("read", &path)?,
            Os::Windows => fs::symlink_metadata(&path).at("read", &path)?,
        };
    }
}

/// Repeats an action while it may have failed only because another program has the file open. On
/// Windows, virus scanners and indexers open each new file for a moment.
pub fn retry_while_in_use<T>(mut action: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let started = Instant::now();
    loop {
        match action() {
            Err(error) if sys::may_be_in_use(&error) && started.elapsed() < PATIENCE => {
                std::thread::sleep(TICK)
            }
            result => return result,
        }
    }
}

/// The error does not name the files, since callers have different words for a rename.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    retry_while_in_use(|| rename_at_once(from, to))
}

fn rename_at_once(from: &Path, to: &Path) -> io::Result<()> {
    let Err(error) = fs::rename(from, to) else {
        return Ok(());
    };

    // Windows does not rename onto a read-only file.
    if sys::may_be_in_use(&error)
        && let Ok(old) = fs::symlink_metadata(to)
        && old.is_file()
        && old.permissions().readonly()
    {
        sys::make_removable(to, &old)?;
        return fs::rename(from, to);
    }
    Err(error)
}

/// Removes a file, a link or a whole folder, read-only or not. A missing one is no error.
pub fn remove(path: &Path) -> io::Result<()> {
    retry_while_in_use(|| remove_at_once(path)).at("remove", path)
}

/// As `remove`, for tidying up after another error, which is the one to report.
pub(crate) fn remove_if_possible(path: &Path) {
    if let Err(error) = remove(path) {
        debug!("{error}");
    }
}

fn remove_at_once(path: &Path) -> io::Result<()> {
    match remove_entry(path) {
        Err(error) if is_missing(&error) => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            // Git's objects are read-only on Windows, and Go's module folders are on Linux. If they
            // cannot be made removable, the second attempt gives the error.
            let _ = walk(path, &mut sys::make_removable);
            remove_entry(path)
        }
        other => other,
    }
}

fn remove_entry(path: &Path) -> io::Result<()> {
    let meta = fs::symlink_metadata(path)?;
    if meta.is_dir() {
        fs::remove_dir_all(path)
    } else {
        sys::unlink(path, &meta)
    }
}

/// Whether the error says that there is no such file. Windows calls a name with a `*` in it
/// invalid, where Linux just finds nothing.
pub fn is_missing(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory | io::ErrorKind::InvalidFilename
    )
}

/// Turns the error for a missing file into `None`, and passes every other one on.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if is_missing(&error) => Ok(None),
        other => other.map(Some),
    }
}

/// A file's content, for a caller that can do without it, such as a cache. If the file is there
/// and cannot be read, the debug log says why.
pub fn read_if_readable(path: &Path) -> Option<Vec<u8>> {
    if_present(fs::read(path)).unwrap_or_else(|error| {
        debug!("going on without {}: {error}", path.display());
        None
    })
}

/// As `remove`, but a large folder can be left half removed.
pub fn remove_unless_stopped(path: &Path, cancel: &CancelToken) -> io::Result<()> {
    remove_content(path, cancel)?;
    remove(path)
}

/// Empties a folder entry by entry. Failures are left to `remove`, which can also deal with a
/// read-only folder, and which reports what remains.
fn remove_content(folder: &Path, cancel: &CancelToken) -> io::Result<()> {
    cancel.check()?;

    let mut walk = walk::Sorted::new();
    if is_real_folder(folder) {
        walk.enter_if_readable(folder, ());
    }

    let mut folders = Vec::new();
    while let Some((entry, ())) = walk.next() {
        cancel.check()?;

        let path = entry.path();
        // The listing may be old by now. A link that has since taken a folder's place must not be
        // followed.
        if entry.is_folder() && is_real_folder(&path) {
            walk.enter_if_readable(&path, ());
            folders.push(path);
        } else {
            let _ = remove_at_once(&path);
        }
    }

    for innermost in folders.iter().rev() {
        cancel.check()?;
        let _ = remove_at_once(innermost);
    }
    Ok(())
}

fn is_real_folder(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|meta| meta.is_dir())
}

/// What the name of an `AtomicFile` starts with until it is committed.
pub(crate) const UNFINISHED: &str = ".xtask-";

/// A file that appears under its name whole, or not at all.
pub struct AtomicFile {
    temp: tempfile::NamedTempFile,
    path: PathBuf,
}

impl AtomicFile {
    pub fn create(path: &Path) -> io::Result<AtomicFile> {
        create_parent(path)?;
        AtomicFile::prepared_in(folder_of(path), UNFINISHED, path)
    }

    /// Until it is committed, the file lies in `folder`, under a name that starts with `prefix`.
    pub(crate) fn prepared_in(folder: &Path, prefix: &str, path: &Path) -> io::Result<AtomicFile> {
        // tempfile's own way of opening would give the file mode 600 in place of the usual one.
        let temp = tempfile::Builder::new()
            .prefix(prefix)
            .make_in(folder, |temp| File::create_new(temp))
            .at("write", path)?;

        Ok(AtomicFile {
            temp,
            path: path.to_owned(),
        })
    }

    pub fn file(&self) -> &File {
        self.temp.as_file()
    }

    /// Gives the file its name. Without this, dropping the file removes it.
    pub fn commit(self) -> io::Result<()> {
        rename(&self.temp.into_temp_path(), &self.path).at("write", &self.path)
    }
}

/// Writes a file that appears whole or not at all, and creates its folder.
pub fn write_atomic(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let out = AtomicFile::create(path)?;
    out.file().write_all(bytes).at("write", path)?;
    out.commit()
}

/// Where a link with this text leads in one step.
pub fn link_target(link: &Path, text: &Path) -> PathBuf {
    normalize(&link.parent().unwrap_or(link).join(text))
}

/// Opens a file for reading. Opening a named pipe in its place would wait for good.
pub fn open_regular(path: &Path) -> io::Result<File> {
    if !path.metadata().at("read", path)?.is_file() {
        return Err(io::Error::other(FileError::NotRegular(path.to_owned())));
    }
    File::open(path).at("read", path)
}

/// Sets the mtime, also of a read-only file. The error does not name the file.
pub fn set_modified(path: &Path, time: std::time::SystemTime) -> io::Result<()> {
    sys::open_for_times(path)?.set_modified(time)
}

/// Where there is no mode to go by, a file's first four bytes tell a program or a script.
pub fn starts_as_a_program(start: &[u8]) -> bool {
    [&b"#!"[..], b"\x7fELF", b"MZ\x90\0", b"MZx\0"]
        .iter()
        .any(|magic| start.starts_with(magic))
}

/// Makes a new entry of `dir` survive a power cut.
pub fn sync_dir(dir: &Path) {
    // Windows cannot open a folder this way, and NTFS journals its entries anyway.
    if let Err(error) = File::open(dir).and_then(|folder| folder.sync_all()) {
        tracing::trace!("{} is not synced: {error}", dir.display());
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_path_on_a_mapped_drive_keeps_its_letter() {
        let spelt = |real| {
            super::usual_spelling(real, || {
                Some(super::MappedDrive {
                    letter: r"Z:\".to_owned(),
                    real_path: r"\\?\UNC\nas\work\".to_owned(),
                })
            })
        };

        assert_eq!(spelt(r"\\?\UNC\nas\work\a b\c"), r"Z:\a b\c");
        assert_eq!(spelt(r"\\?\UNC\nas\work"), r"Z:\");
        assert_eq!(spelt(r"\\?\UNC\nas\workshop\c"), r"\\nas\workshop\c");
        assert_eq!([spelt(r"\\?\C:\a"), spelt("/a")], [r"C:\a", "/a"]);
    }
}
