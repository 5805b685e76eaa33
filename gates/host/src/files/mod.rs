//! File operations that name the file in their errors and behave the same on both systems.

mod atomic;
mod remove;
mod resolve;

use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tracing::debug;

pub(crate) use self::atomic::UNFINISHED;
pub use self::atomic::{AtomicFile, write_atomic};
pub use self::remove::{
    make_writable, remove, remove_if_empty, remove_if_possible, remove_unless_stopped,
};
pub use self::resolve::{
    canonical, is_lossy, link_target, locate, normalize, relative, written_as,
};
use crate::cancel::TICK;
use crate::sys::files as sys;
pub use crate::sys::files::{
    NULL_DEVICE, create_private_dir, create_with_mode, device_of, file_clock, is_private_dir,
    link_to_existing, mode, set_mode, symlink, umask,
};
use crate::{Os, walk};

/// How many links in a row Linux follows.
pub const MOST_LINKS: usize = 40;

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

/// The folder that holds a file.
pub fn folder_of(path: &Path) -> &Path {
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
