//! `--receive`: unpacking what earlier jobs have sent, and moving it into the checkout.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, FileType};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use gates_config::eval::{Capture, Captures};
use gates_exec::step::{Context, Failure};
use gates_host::files::{self, At};
use gates_host::stamp::Stamp;
use gates_host::{RelPath, hash, pack, unpack, walk};
use tracing::debug;

use super::{HandoverError, MANIFEST_FORMAT, Manifest};

/// Unpacks what earlier jobs have sent. `tree` is what this job has checked out.
///
/// The packs are taken in the order of their names. Those whose names agree up to the first dot are
/// from the cells of one job.
pub(crate) fn receive(
    context: &Context,
    folder: &Path,
    expected: usize,
    tree: Option<&str>,
) -> Result<Received, Failure> {
    // The folder is missing when nothing was downloaded.
    let packs = files::if_present(files::list(folder))?.unwrap_or_default();
    if packs.len() < expected {
        return Err(HandoverError::MissingPacks {
            folder: folder.to_owned(),
            found: packs.len(),
            expected,
        }
        .into());
    }

    let mut received = Received::default();
    for entry in packs {
        let pack = entry.path();
        let job = job_of(&entry.file_name().to_string_lossy());

        debug!("receiving {}, from the job {job}", pack.display());
        received
            .unpack(context, &pack, job, tree)
            .at("unpack", &pack)?;
    }
    Ok(received)
}

fn job_of(pack_name: &str) -> String {
    let end = pack_name.find('.').unwrap_or(pack_name.len());
    pack_name[..end].to_owned()
}

fn read_manifest(staging: &Path) -> io::Result<Manifest> {
    let path = staging.join(pack::MANIFEST);
    let Some(bytes) = files::if_present(std::fs::read(&path)).at("read", &path)? else {
        return Err(HandoverError::UnknownFormat.into());
    };

    MANIFEST_FORMAT
        .decode(&bytes)
        .map_err(|_| HandoverError::UnknownFormat.into())
}

/// For each name so far, the job that it came from.
#[derive(Default)]
struct Senders(BTreeMap<String, String>);

impl Senders {
    /// Says whether the same job has sent the name before, from another cell.
    fn note(&mut self, name: &str, job: &str) -> bool {
        let earlier = self.0.insert(name.to_owned(), job.to_owned());
        earlier.as_deref() == Some(job)
    }
}

/// One pack, in the run's private folder.
struct Unpacked {
    job: String,
    folder: PathBuf,
    removed: Vec<String>,
    artifacts: BTreeSet<String>,
}

/// What earlier jobs have sent. The files are not in the checkout yet.
#[derive(Default)]
pub(crate) struct Received {
    pub captures: Captures,
    capture_senders: Senders,
    packs: Vec<Unpacked>,
}

impl Received {
    fn unpack(
        &mut self,
        context: &Context,
        pack: &Path,
        job: String,
        own_tree: Option<&str>,
    ) -> io::Result<()> {
        let staging = context.scratch.unused_path("");
        files::create_dir_all(&staging)?;
        unpack::unpack(&File::open(pack)?, &staging, context.cancel())?;

        let manifest = read_manifest(&staging)?;
        if let (Some(sent), Some(own)) = (&manifest.tree, own_tree)
            && sent != own
        {
            return Err(HandoverError::OtherCommit.into());
        }

        for (key, (text, empty_value)) in manifest.captures {
            let is_from_same_job = self.capture_senders.note(&key, &job);
            if is_from_same_job && self.captures[&key].text != text {
                return Err(HandoverError::CapturesDiffer { key }.into());
            }
            self.captures.insert(key, Capture { text, empty_value });
        }

        let folder = staging.join(pack::FILES);
        files::create_dir_all(&folder)?;
        self.packs.push(Unpacked {
            job,
            folder,
            removed: manifest.removed,
            artifacts: manifest.artifacts,
        });
        Ok(())
    }

    /// Moves the files into the checkout, and returns their names.
    pub fn put_in_place(self, context: &Context) -> Result<Vec<String>, Failure> {
        // One time for all files, so that no build tool finds one older than another, or than the
        // checkout.
        let time = SystemTime::now();
        let mut senders = Senders::default();

        for pack in &self.packs {
            // A pack may remove only what an earlier pack has brought.
            for name in &pack.removed {
                if senders.0.contains_key(name) {
                    files::remove(&context.root().join(name))?;
                }
            }
            pack.move_files(context, time, &mut senders)?;
        }

        Ok(senders.0.into_keys().collect())
    }
}

impl Unpacked {
    fn move_files(
        &self,
        context: &Context,
        time: SystemTime,
        senders: &mut Senders,
    ) -> io::Result<()> {
        let entries = entries_below(&self.folder)?;
        let plain_files = Vec::from_iter(entries.iter().filter(|(_, kind)| kind.is_file()));
        let timed = gates_host::parallel(&plain_files, |(path, _)| {
            files::set_modified(path, time).at("write", path)
        });
        timed.into_iter().collect::<io::Result<()>>()?;

        // The last folder that has moved as a whole, which is far quicker than a move for each file.
        let mut moved: Option<&Path> = None;
        for (from, kind) in &entries {
            let name = RelPath::of(from, &self.folder);
            let is_from_same_job =
                !kind.is_dir() && senders.note(&name.to_string_lossy(), &self.job);
            if moved.is_some_and(|folder| from.starts_with(folder)) {
                continue;
            }

            let to = files::normalize(&name.under(context.root()));
            if kind.is_dir() {
                if Stamp::of(&to).is_err() && files::rename(from, &to).is_ok() {
                    moved = Some(from);
                } else {
                    files::create_dir_all(&to)?;
                }
                continue;
            }

            if is_from_same_job && differ_in_content(context, from, &to)? {
                if self.artifacts.contains(&*name.to_string_lossy()) {
                    return Err(HandoverError::ArtifactsDiffer(name).into());
                }
                context.events.warn(format!(
                    "several cells have made {name}, and only the last one's is here"
                ));
            }
            context.scratch.move_file(from, &to, context.cancel())?;
        }
        Ok(())
    }
}

/// Each folder comes just before its content.
fn entries_below(folder: &Path) -> io::Result<Vec<(PathBuf, FileType)>> {
    let mut entries = Vec::new();
    let mut walk = walk::Sorted::new();
    walk.enter(folder, ()).at("list", folder)?;

    while let Some((entry, ())) = walk.next() {
        let path = entry.path();
        let kind = entry.inner.file_type().at("read", &path)?;
        if kind.is_dir() {
            walk.enter(&path, ()).at("list", &path)?;
        }
        entries.push((path, kind));
    }
    Ok(entries)
}

/// Links are compared as links, since their targets may have moved on already.
fn differ_in_content(context: &Context, one: &Path, other: &Path) -> io::Result<bool> {
    if one.is_symlink() || other.is_symlink() {
        return Ok(one.read_link().ok() != other.read_link().ok());
    }

    let cancel = context.cancel();
    Ok(hash::digest_of_file(one, cancel)? != hash::digest_of_file(other, cancel)?)
}
