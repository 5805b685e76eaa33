//! The claims of all users of the host, in one folder that anybody may add to.
//!
//! A claim is `ID.json`, beside `ID.lock`, which the runner and its guardian hold. When neither
//! does and none of the claim's processes is left, the claim is dead, and its user's next run
//! removes it. Only the holder of the lock `queue` adds or changes a claim.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use gates_host::Os;
use gates_host::cancel::{CancelToken, TICK};
use gates_host::env::Env;
use gates_host::files::{self, At};
use gates_host::store::{self, Format, FormatError};
use tracing::{debug, trace};

use super::claim::Claim;

pub(super) const FOLDER_VARIABLE: &str = "GATES_GPU_LEASES";
const QUEUE_LOCK: &str = "queue";
/// In a folder with this bit, as in `/tmp`, users cannot remove or replace each other's files.
const STICKY: u32 = 0o1000;
const CLAIM_FORMAT: Format = Format::with_version_field(1);
/// Far more than any claim has. Any user can put a file of any size into the folder.
const MOST_CLAIM_BYTES: u64 = 1 << 20;
/// A waiter that has shown no life for this long counts as suspended.
const LONGEST_SILENCE: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
#[error("{} is the lease of a newer xtask", files::slashed(.0))]
struct NewerClaim(PathBuf);

pub(super) struct Queue {
    folder: PathBuf,
}

/// The right to read and change the queue.
pub(super) struct LockedQueue<'a> {
    queue: &'a Queue,
    _lock: File,
}

/// The files of one of this process's own claims.
pub(super) struct ClaimFiles {
    pub id: String,
    pub lock_path: PathBuf,
    lock: File,
}

impl Queue {
    pub fn open(env: &Env) -> io::Result<Queue> {
        let folder = queue_folder(env)?;
        if !folder.exists() {
            create_shared_folder(&folder)?;
        } else if let Err(error) = make_sticky(&folder) {
            debug!("only its owner can protect {}: {error}", folder.display());
        }

        if let Err(error) = create_readable(&folder.join(QUEUE_LOCK))
            && error.kind() != io::ErrorKind::AlreadyExists
        {
            return Err(error);
        }
        Ok(Queue { folder })
    }

    pub fn lock(&self, cancel: &CancelToken) -> io::Result<LockedQueue<'_>> {
        let path = self.folder.join(QUEUE_LOCK);
        let lock = files::open_regular(&path)?;
        while !store::try_lock(&lock).at("lock", &path)? {
            cancel.sleep(TICK / 5)?;
        }

        Ok(LockedQueue {
            queue: self,
            _lock: lock,
        })
    }

    /// The ids of all claims, living or not, in their order.
    fn ids(&self) -> io::Result<Vec<String>> {
        let mut ids = Vec::new();
        for entry in files::list(&self.folder)? {
            if let Some(name) = entry.file_name().to_str()
                && let Some(id) = name.strip_suffix(".lock")
                && place_of(id).is_some()
            {
                ids.push(id.to_owned());
            }
        }
        Ok(ids)
    }

    /// The claims that count, in their order. Without the queue's lock, this is only a hint.
    pub fn living_claims(&self) -> io::Result<Vec<Claim>> {
        self.sort_out(|_| {})
    }

    /// Returns the living claims, and calls `on_dead` with the lock file of each dead one.
    fn sort_out(&self, on_dead: impl Fn(&Path)) -> io::Result<Vec<Claim>> {
        let mut claims = Vec::new();
        for id in self.ids()? {
            let lock_path = self.folder.join(format!("{id}.lock"));
            let is_held = is_held(&lock_path)?;

            match read_claim(&lock_path.with_extension("json")) {
                Ok(claim) if is_held && claim.is_waiting() && is_suspended(&lock_path) => {}
                Ok(claim) if is_held || has_processes(&claim) => claims.push(claim),
                // Ignoring a live claim could give its GPUs away.
                Err(error) if is_held && !files::is_missing(&error) => return Err(error),
                _ if is_held => {}
                _ => on_dead(&lock_path),
            }
        }
        Ok(claims)
    }
}

/// Not under TMPDIR or GATES_HOME, which differ from user to user.
fn queue_folder(env: &Env) -> io::Result<PathBuf> {
    if let Some(named) = env.get(FOLDER_VARIABLE) {
        return std::path::absolute(env.expand_home(named.as_ref()));
    }

    let parent = match Os::HERE {
        Os::Linux => "/tmp".as_ref(),
        Os::Windows => env.get("ProgramData").unwrap_or("C:/ProgramData".as_ref()),
    };
    Ok(Path::new(parent).join("xtask-gpus"))
}

/// The folder appears by rename, so that no other user meets it before it is open to all.
fn create_shared_folder(folder: &Path) -> io::Result<()> {
    let prepared = folder.with_added_extension(format!("{:016x}", gates_host::random()));
    files::create_dir_all(&prepared)?;
    create_readable(&prepared.join(QUEUE_LOCK))?;
    if Os::HERE == Os::Linux {
        files::set_mode(&File::open(&prepared)?, STICKY | 0o777)
            .at("set the mode of", &prepared)?;
    }

    let placed = files::rename(&prepared, folder).at("create", folder);
    files::remove(&prepared)?;

    // Somebody else may have been first.
    if folder.is_dir() { Ok(()) } else { placed }
}

/// For a folder that an older release, or an administrator, has opened to other users.
fn make_sticky(folder: &Path) -> io::Result<()> {
    match files::mode(&folder.metadata()?) {
        Some(mode) if mode & 0o022 != 0 && mode & STICKY == 0 => {
            files::set_mode(&File::open(folder)?, mode | STICKY)
        }
        _ => Ok(()),
    }
}

/// Creates a file that all users can read, whatever the umask is. This never follows a link that
/// somebody has put in the file's place.
fn create_readable(path: &Path) -> io::Result<File> {
    let file = File::create_new(path).at("create", path)?;
    files::set_mode(&file, 0o644).at("set the mode of", path)?;
    Ok(file)
}

impl LockedQueue<'_> {
    /// Gives the claim its id, which is after all others.
    pub fn join(&self, claim: &mut Claim) -> io::Result<ClaimFiles> {
        let ids = self.queue.ids()?;
        let last = ids.iter().filter_map(|id| place_of(id)).max().unwrap_or(0);
        claim.id = format!("{:010}-{:016x}", u64::from(last) + 1, gates_host::random());

        let lock_path = self.queue.folder.join(format!("{}.lock", claim.id));
        let lock = create_readable(&lock_path)?;
        lock.lock_shared().at("lock", &lock_path)?;

        self.write(claim)?;
        Ok(ClaimFiles {
            id: claim.id.clone(),
            lock_path,
            lock,
        })
    }

    pub fn write(&self, claim: &Claim) -> io::Result<()> {
        let path = self.queue.folder.join(format!("{}.json", claim.id));
        files::remove(&path)?;
        create_readable(&path)?
            .write_all(&CLAIM_FORMAT.encode(claim)?)
            .at("write", &path)
    }

    /// Returns the living claims, in their order.
    pub fn remove_dead_claims(&self) -> io::Result<Vec<Claim>> {
        self.queue.sort_out(|lock_path| {
            debug!("removing the dead claim {}", lock_path.display());
            remove_claim(lock_path);
        })
    }
}

/// The place in the queue, with which an id starts.
fn place_of(id: &str) -> Option<u32> {
    id.split_once('-')?.0.parse().ok()
}

fn is_held(lock_path: &Path) -> io::Result<bool> {
    match files::open_regular(lock_path) {
        Ok(file) => Ok(!store::try_lock(&file).at("lock", lock_path)?),
        // Windows refuses to open a file that is being removed.
        Err(error)
            if files::is_missing(&error) || error.kind() == io::ErrorKind::PermissionDenied =>
        {
            Ok(false)
        }
        Err(error) => Err(error),
    }
}

/// A waiter that was stopped with Ctrl-Z keeps its place, and holds nobody up meanwhile.
fn is_suspended(lock_path: &Path) -> bool {
    let Ok(last_seen) = lock_path.metadata().and_then(|meta| meta.modified()) else {
        return false;
    };

    last_seen
        .elapsed()
        .is_ok_and(|silence| silence > LONGEST_SILENCE)
}

fn read_claim(path: &Path) -> io::Result<Claim> {
    let mut bytes = Vec::new();
    let mut file = files::open_regular(path)?.take(MOST_CLAIM_BYTES);
    file.read_to_end(&mut bytes).at("read", path)?;

    let claim = match CLAIM_FORMAT.decode(&bytes) {
        Err(FormatError::OtherVersion { found, expected }) if found > expected => {
            return Err(io::Error::other(NewerClaim(path.to_owned())));
        }

        other => other,
    };
    claim.map_err(io::Error::from).at("read", path)
}

fn has_processes(claim: &Claim) -> bool {
    !claim.is_waiting() && claim.processes.any_remains(claim.container.as_deref())
}

/// Only a claim's owner may remove it. Others then pass over the dead claim each time.
fn remove_claim(lock_path: &Path) {
    for path in [&lock_path.with_extension("json"), lock_path] {
        if !path.is_dir()
            && let Err(error) = files::remove(path)
        {
            debug!("a dead claim stays: {error}");
        }
    }
}

impl ClaimFiles {
    /// Tells other waiters that this one is not suspended. If that fails, they may pass it.
    pub fn show_life(&self) {
        if let Err(error) = self.lock.set_modified(SystemTime::now()) {
            trace!("the claim {} may seem suspended: {error}", self.id);
        }
    }

    pub fn remove(&self) {
        remove_claim(&self.lock_path);
    }

    /// Leaves the claim to end with its processes. The guardian cannot let go of the lock, so the
    /// lock's file is replaced.
    pub fn disown(&self) {
        if let Err(error) = files::write_atomic(&self.lock_path, b"") {
            debug!(
                "the claim {} lasts as long as the guardian: {error}",
                self.id
            );
        }
    }
}
