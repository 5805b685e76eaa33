//! The claims of all users of the host, in one folder that anybody may write to.
//!
//! A claim is `ID.json`, beside `ID.lock`, which its runner and that one's guardian hold. When neither does and
//! none of its processes is left, whoever sees that removes it. Only the holder of `queue` adds or changes a claim.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::claim::{Claim, VERSION};
use gates_host::Os;
use gates_host::cancel::{CancelToken, TICK};
use gates_host::env::Env;
use gates_host::files::{self, At};
use gates_host::store;

pub(super) const FOLDER_VARIABLE: &str = "GATES_GPU_LEASES";
const QUEUE_LOCK: &str = "queue";
const LONGEST_SILENCE: Duration = Duration::from_secs(10);

pub(super) struct Queue {
    folder: PathBuf,
}

/// The right to read and change the queue.
pub(super) struct LockedQueue<'a> {
    queue: &'a Queue,
    _lock: File,
}

pub(super) struct ClaimFiles {
    pub lock_path: PathBuf,
    lock: File,
}

impl Queue {
    /// Not under TMPDIR or GATES_HOME, which differ from user to user.
    pub fn open(env: &Env) -> io::Result<Queue> {
        let folder = match (env.get(FOLDER_VARIABLE), Os::HERE) {
            (Some(named), _) => std::path::absolute(env.expand_home(named.as_ref()))?,
            (None, Os::Linux) => "/tmp/xtask-gpus".into(),
            (None, Os::Windows) => {
                Path::new(env.get("ProgramData").unwrap_or("C:/ProgramData".as_ref()))
                    .join("xtask-gpus")
            }
        };

        if !folder.exists() {
            create_shared_folder(&folder)?;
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

    /// Of all claims, living or not, in their order.
    fn ids(&self) -> io::Result<Vec<String>> {
        let names = files::list(&self.folder)?
            .into_iter()
            .filter_map(|entry| entry.file_name().into_string().ok());
        let ids = names.filter_map(|name| name.strip_suffix(".lock").map(str::to_owned));
        Ok(ids.filter(|id| place_of(id).is_some()).collect())
    }

    /// The claims that count, in their order. Without the queue's lock, this is only a hint.
    pub fn living_claims(&self) -> io::Result<Vec<Claim>> {
        self.sort_out(|_| {})
    }

    fn sort_out(&self, on_dead: impl Fn(&Path)) -> io::Result<Vec<Claim>> {
        let mut claims = Vec::new();
        for id in self.ids()? {
            let lock_path = self.folder.join(format!("{id}.lock"));
            let is_held = is_held(&lock_path)?;
            match read_claim(&lock_path.with_extension("json")) {
                Ok(claim) if is_held && claim.granted.is_empty() && is_suspended(&lock_path) => {}
                Ok(claim) if is_held || has_processes(&claim) => claims.push(claim),
                // Going on without it could share its GPUs.
                Err(error) if is_held && !files::is_missing(&error) => return Err(error),
                _ if is_held => {}
                _ => on_dead(&lock_path),
            }
        }
        Ok(claims)
    }
}

/// It appears by rename, so that no other user meets it before it is open to all.
fn create_shared_folder(folder: &Path) -> io::Result<()> {
    let prepared = folder.with_added_extension(format!("{:016x}", gates_host::random()));
    files::create_dir_all(&prepared)?;
    create_readable(&prepared.join(QUEUE_LOCK))?;
    if Os::HERE == Os::Linux {
        files::set_mode(&File::open(&prepared)?, 0o777).at("set the mode of", &prepared)?;
    }

    let placed = files::rename(&prepared, folder).at("create", folder);
    files::remove(&prepared)?;

    // Somebody else may have been first.
    if folder.is_dir() { Ok(()) } else { placed }
}

/// Whatever the umask is. It never follows a link that somebody has put in its place.
fn create_readable(path: &Path) -> io::Result<File> {
    let file = File::create_new(path).at("create", path)?;
    files::set_mode(&file, 0o644).at("set the mode of", path)?;
    Ok(file)
}

impl LockedQueue<'_> {
    /// Gives the claim its id, which is after all others.
    pub fn join(&self, claim: &mut Claim) -> io::Result<ClaimFiles> {
        let last = self
            .queue
            .ids()?
            .iter()
            .filter_map(|id| place_of(id))
            .max()
            .unwrap_or(0);
        claim.id = format!("{:010}-{:016x}", u64::from(last) + 1, gates_host::random());
        let lock_path = self.queue.folder.join(format!("{}.lock", claim.id));
        let lock = create_readable(&lock_path)?;
        lock.lock_shared().at("lock", &lock_path)?;
        self.write(claim)?;
        Ok(ClaimFiles { lock_path, lock })
    }

    pub fn write(&self, claim: &Claim) -> io::Result<()> {
        let path = self.queue.folder.join(format!("{}.json", claim.id));
        files::remove(&path)?;
        create_readable(&path)?
            .write_all(&serde_json::to_vec(claim)?)
            .at("write", &path)
    }

    /// Returns the others, in their order.
    pub fn remove_dead_claims(&self) -> io::Result<Vec<Claim>> {
        self.queue.sort_out(remove_claim)
    }
}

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
    let last_seen = lock_path.metadata().and_then(|meta| meta.modified());
    last_seen.is_ok_and(|time| {
        time.elapsed()
            .is_ok_and(|silence| silence > LONGEST_SILENCE)
    })
}

fn read_claim(path: &Path) -> io::Result<Claim> {
    let claim: Claim = serde_json::from_reader(io::BufReader::new(files::open_regular(path)?))
        .map_err(io::Error::other)
        .at("read", path)?;
    if claim.version > VERSION {
        return Err(io::Error::other(format!(
            "{} is the lease of a newer xtask",
            files::slashed(path)
        )));
    }
    Ok(claim)
}

fn has_processes(claim: &Claim) -> bool {
    !claim.granted.is_empty() && claim.processes.any_remains(claim.container.as_deref())
}

/// Windows lets only its owner do that, and others then pass over it each time.
fn remove_claim(lock_path: &Path) {
    for path in [&lock_path.with_extension("json"), lock_path] {
        if !path.is_dir() {
            let _ = files::remove(path);
        }
    }
}

impl ClaimFiles {
    pub fn show_life(&self) {
        let _ = self.lock.set_modified(SystemTime::now());
    }

    pub fn remove(&self) {
        remove_claim(&self.lock_path);
    }

    /// Leaves the claim to end with its processes. The guardian cannot let go of the lock, so that is replaced.
    pub fn disown(&self) {
        let _ = files::write_atomic(&self.lock_path, b"");
    }
}
