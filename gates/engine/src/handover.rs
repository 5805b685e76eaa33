//! What passes from one job of a workflow to a later one. It travels as one packed file, since
//! GitHub's artifacts keep neither modes nor links.
//!
//! In this file a job is a workflow's job, on a machine of its own. Only `plan.jobs` are gates in
//! cells.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, FileType};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use gates_config::GateId;
use gates_config::eval::{Capture, Captures, EmptyValue};
use gates_config::plan::Plan;
use gates_exec::events::{Outcome, Strictness};
use gates_exec::remote;
use gates_exec::step::{Context, Failure};
use gates_host::file_set::Stamped;
use gates_host::files::{self, At};
use gates_host::git::Repo;
use gates_host::process::Owner;
use gates_host::stamp::{Kind, Stamp};
use gates_host::store::Format;
use gates_host::{RelPath, hash, pack, unpack, walk};
use gates_reuse::{GateReport, results};
use serde::{Deserialize, Serialize};
use tracing::debug;

use super::artifact_links;

const MANIFEST_FORMAT: Format = Format::with_version_field(1);

#[derive(Serialize, Deserialize)]
struct Manifest {
    /// What the sender had checked out.
    #[serde(default)]
    tree: Option<String>,
    /// Files that the sender had got from earlier jobs, and that its gates have removed.
    #[serde(default)]
    removed: Vec<String>,
    /// Those of the files that are artifacts, and not just outputs.
    #[serde(default)]
    artifacts: BTreeSet<String>,
    /// By their keys.
    captures: BTreeMap<String, (String, Option<EmptyValue>)>,
}

#[derive(Debug, thiserror::Error)]
enum HandoverError {
    #[error("the artifact {0} lies outside the project")]
    ArtifactOutside(String),
    #[error("{0} is a link to an absolute path; make it relative, or leave it out")]
    AbsoluteLink(RelPath),
    #[error(
        "{} holds {found} of the {expected} files of earlier jobs; run all jobs again",
        files::slashed(.folder)
    )]
    MissingPacks {
        folder: PathBuf,
        found: usize,
        expected: usize,
    },
    #[error("it was not written by `xtask gate --send` of this version")]
    UnknownFormat,
    #[error("it was built from another commit than this job's; run all jobs again")]
    OtherCommit,
    #[error("Linux and Windows have captured different values as `{key}`")]
    CapturesDiffer { key: String },
    #[error(
        "several cells have made the artifact {0} differently; give each cell paths of its own, \
         with {{{{ cell }}}} in them"
    )]
    ArtifactsDiffer(RelPath),
}

impl From<HandoverError> for Failure {
    fn from(error: HandoverError) -> Failure {
        Failure::error(error)
    }
}

impl From<HandoverError> for io::Error {
    fn from(error: HandoverError) -> io::Error {
        io::Error::other(error)
    }
}

/// HEAD's tree, in a run that sends or receives. Each job resolves a branch anew, and the branch
/// may have moved. Without a tree, as outside a repository, the jobs' commits are not compared.
pub(super) fn checked_out_tree(plan: &Plan, owner: &Owner) -> Option<String> {
    if plan.request.handover.send.is_none() && plan.request.handover.receive.is_none() {
        return None;
    }

    tree_of_head(plan, owner).unwrap_or_else(|error| {
        debug!("this job's commit is not compared with other jobs': {error}");
        None
    })
}

fn tree_of_head(plan: &Plan, owner: &Owner) -> io::Result<Option<String>> {
    match Repo::discover(plan.scope.root(), &plan.scope.inherited_env(), owner)? {
        Some(repo) => repo.tree_of("HEAD").map(Some),
        None => Ok(None),
    }
}

/// Packs what the gates of this run leave for later jobs. `context` has their captures.
pub(super) fn send(
    context: &Context,
    plan: &Plan,
    reports: &BTreeMap<usize, GateReport>,
    tree: Option<String>,
    received_files: &[String],
    to: &Path,
) -> Result<(), Failure> {
    let root = context.root();
    let credentials = Arc::new(remote::credentials(&plan.scope));
    let wanted = names_read_elsewhere(plan);

    let mut stamps = stamp_artifacts(root, reports)?;
    let mut manifest = Manifest {
        tree,
        removed: missing_among(received_files, root),
        artifacts: stamps
            .keys()
            .map(|name| name.to_string_lossy().into_owned())
            .collect(),
        captures: BTreeMap::new(),
    };

    for (&index, report) in reports {
        let job = &plan.jobs[index];
        if job.gate == GateId::Setup || !matches!(report.outcome, Outcome::Passed | Outcome::Cached)
        {
            continue;
        }

        let gate = plan.gate(job);
        let scope = context.scope.in_cell(job.cell.as_ref());
        if plan.request.handover.sends_outputs {
            let outputs = results::output_set(&scope, gate)?.outputs(context.cancel())?;
            stamps.extend(
                outputs
                    .files
                    .into_iter()
                    .map(|file| (file.path, file.stamp)),
            );
        }

        for name in gate.capture_names() {
            if wanted.contains(&format!("captured.{name}"))
                && let Some(Capture { text, empty_value }) = scope.captured(name).cloned()
            {
                context.check_may_outlive_run(name, &text, &credentials)?;
                manifest
                    .captures
                    .insert(scope.capture_key(name), (text, empty_value));
            }
        }
    }

    let listed = Vec::from_iter(
        stamps
            .into_iter()
            .map(|(path, stamp)| Stamped { path, stamp }),
    );
    require_relative_links(root, &listed)?;

    let paths = listed.iter().map(|file| file.path.under(root));
    context
        .leak_check(Strictness::DistinctiveValues)?
        .refuse(paths)?;

    write_pack(context, &manifest, &listed, to)
}

fn stamp_artifacts(
    root: &Path,
    reports: &BTreeMap<usize, GateReport>,
) -> Result<BTreeMap<RelPath, Stamp>, Failure> {
    let names = BTreeSet::from_iter(reports.values().flat_map(|report| &report.artifacts));

    let mut paths = BTreeSet::new();
    for name in names {
        if Path::new(name).is_absolute() {
            return Err(HandoverError::ArtifactOutside(name.clone()).into());
        }
        paths.insert(root.join(name));
    }

    let mut stamps = BTreeMap::new();
    for path in artifact_links::with_targets(root, paths)? {
        let stamp = Stamp::of(&path).at("read", &path)?;
        stamps.insert(RelPath::of(&path, root), stamp);
    }
    Ok(stamps)
}

fn missing_among(names: &[String], root: &Path) -> Vec<String> {
    names
        .iter()
        .filter(|name| Stamp::of(&root.join(name)).is_err())
        .cloned()
        .collect()
}

/// The names, such as `captured.version`, that the gates of other jobs use.
fn names_read_elsewhere(plan: &Plan) -> BTreeSet<String> {
    // `[cleanup]` runs in every job.
    let elsewhere = plan
        .jobs
        .iter()
        .filter(|job| job.is_left_out() || job.gate == GateId::Cleanup);

    let mut names = BTreeSet::new();
    for id in BTreeSet::from_iter(elsewhere.map(|job| job.gate)) {
        let gate = plan.config.gate(id);
        names.extend(plan.config.uses_of(gate, gate.all_steps()));
    }
    names
}

/// The receiver may have its checkout elsewhere.
fn require_relative_links(root: &Path, listed: &[Stamped]) -> Result<(), Failure> {
    for file in listed.iter().filter(|file| file.stamp.kind == Kind::Link) {
        let link = file.path.under(root);
        if link.read_link().at("read", &link)?.is_absolute() {
            return Err(HandoverError::AbsoluteLink(file.path.clone()).into());
        }
    }
    Ok(())
}

fn write_pack(
    context: &Context,
    manifest: &Manifest,
    listed: &[Stamped],
    to: &Path,
) -> Result<(), Failure> {
    debug!(
        "sending {} files and {} captures",
        listed.len(),
        manifest.captures.len()
    );

    let total_bytes = listed.iter().map(|file| file.stamp.size).sum();
    let meter = context.meter("packing for later jobs".to_owned(), total_bytes);
    let manifest = MANIFEST_FORMAT.encode(manifest).map_err(io::Error::from)?;

    let out = files::AtomicFile::create(to)?;
    pack::write(out.file(), &manifest, context.root(), listed, &meter)?;
    Ok(out.commit()?)
}

/// Unpacks what earlier jobs have sent. `tree` is what this job has checked out.
///
/// The packs are taken in the order of their names. Those whose names agree up to the first dot are
/// from the cells of one job.
pub(super) fn receive(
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
pub(super) struct Received {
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
