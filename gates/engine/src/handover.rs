//! What crosses from one job of a workflow to a later one. It travels as one packed file, since GitHub's
//! artifacts keep neither modes nor links.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use gates_config::GateId;
use gates_config::eval::{Capture, Captures, EmptyValue};
use gates_config::plan::Plan;
use gates_exec::events::Outcome;
use gates_exec::remote;
use gates_exec::step::{Context, Failure};
use gates_host::file_set::Stamped;
use gates_host::files::{self, At};
use gates_host::git::Repo;
use gates_host::pack;
use gates_host::process::Owner;
use gates_host::stamp::{Kind, Stamp};
use gates_host::{RelPath, hash, unpack};
use gates_reuse::GateReport;
use gates_reuse::results;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Manifest {
    version: u32,
    /// What the sender had checked out.
    #[serde(default)]
    tree: Option<String>,
    /// Files that the sender had got from earlier jobs, and that its gates have removed.
    #[serde(default)]
    removed: Vec<String>,
    /// By their keys.
    captures: BTreeMap<String, (String, Option<EmptyValue>)>,
}

/// HEAD's tree, in a run that sends or receives. Each job resolves a branch anew, and it may have moved.
pub(super) fn checked_out_tree(plan: &Plan, owner: &Owner) -> Option<String> {
    plan.handover
        .send
        .as_ref()
        .or(plan.handover.receive.as_ref())?;
    Repo::discover(plan.scope.root(), &plan.scope.inherited_env(), owner)
        .ok()??
        .tree_of("HEAD")
        .ok()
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
    let artifacts: BTreeSet<&String> = reports
        .values()
        .flat_map(|report| &report.artifacts)
        .collect();
    let mut listed = BTreeMap::new();
    for name in &artifacts {
        if Path::new(name).is_absolute() {
            return Err(Failure::Error(format!(
                "the artifact {name} lies outside the project"
            )));
        }
        listed.insert(
            RelPath::from(name.as_str()),
            Stamp::of(&root.join(name)).at("read", name.as_ref())?,
        );
    }

    let removed = received_files
        .iter()
        .filter(|name| Stamp::of(&root.join(name)).is_err())
        .cloned()
        .collect();
    let mut manifest = Manifest {
        version: VERSION,
        tree,
        removed,
        captures: BTreeMap::new(),
    };
    let wanted = names_read_elsewhere(plan);
    for (&index, report) in reports {
        let job = &plan.jobs[index];
        if job.gate == GateId::Setup || !matches!(report.outcome, Outcome::Passed | Outcome::Cached)
        {
            continue;
        }

        let gate = plan.gate(job);
        let scope = context.scope.in_cell(job.cell.as_ref());
        if plan.handover.sends_outputs {
            listed.extend(
                results::output_set(&scope, gate)?
                    .outputs(context.cancel())?
                    .files
                    .into_iter()
                    .map(|file| (file.path, file.stamp)),
            );
        }

        for name in gate
            .capture_names()
            .filter(|name| wanted.contains(&format!("captured.{name}")))
        {
            let Some(Capture { text, empty_value }) = scope.captured(name).cloned() else {
                continue;
            };

            context.check_may_outlive_run(name, &text, &credentials)?;
            manifest
                .captures
                .insert(scope.capture_key(name), (text, empty_value));
        }
    }

    for name in listed
        .iter()
        .filter(|(_, stamp)| stamp.kind == Kind::Link)
        .map(|(name, _)| name.as_path())
    {
        if root
            .join(&name)
            .read_link()
            .is_ok_and(|target| target.is_absolute())
        {
            let name = files::slashed(&name);
            return Err(Failure::Error(format!(
                "{name} is a link to an absolute path; make it relative, or leave it out"
            )));
        }
    }

    // The user has asked for the artifacts to be uploaded, whatever they hold.
    let mut needles = Vec::new();
    if listed.len() > artifacts.len() {
        needles.extend(credentials.needles().map(<[u8]>::to_vec));
    }

    let meter = context.meter(
        "packing for later jobs".to_owned(),
        listed.values().map(|stamp| stamp.size).sum(),
    );
    let manifest = serde_json::to_vec(&manifest).map_err(io::Error::from)?;
    let packed = files::AtomicFile::create(to)?;
    if pack::write(
        packed.file(),
        &manifest,
        root,
        &Vec::from_iter(
            listed
                .into_iter()
                .map(|(path, stamp)| Stamped { path, stamp }),
        ),
        &needles,
        &meter,
    )?
    .contains(&true)
    {
        return Err(Failure::Error(
            "the gates' outputs hold a secret".to_owned(),
        ));
    }
    Ok(packed.commit()?)
}

fn names_read_elsewhere(plan: &Plan) -> BTreeSet<String> {
    // `[cleanup]` runs in every job.
    let elsewhere = plan
        .jobs
        .iter()
        .filter(|job| job.is_left_out() || job.gate == GateId::Cleanup);
    let gates = BTreeSet::from_iter(elsewhere.map(|job| job.gate))
        .into_iter()
        .map(|id| plan.config.gate(id));
    gates
        .flat_map(|gate| plan.config.uses_of(gate, gate.all_steps()))
        .collect()
}

/// Unpacks what earlier jobs have sent. `tree` is what this job has checked out.
///
/// The packs are taken in the order of their names. Those that agree up to the first dot are the cells of one job.
pub(super) fn receive(
    context: &Context,
    folder: &Path,
    expected: usize,
    tree: Option<&str>,
) -> Result<Received, Failure> {
    let mut packs: Vec<_> = files::list(folder)
        .unwrap_or_default()
        .iter()
        .map(|entry| entry.path())
        .collect();
    if packs.len() < expected {
        let found = packs.len();
        let place = files::slashed(folder);
        return Err(Failure::Error(format!(
            "{place} holds {found} of the {expected} files of earlier jobs; run all jobs again"
        )));
    }

    packs.sort();
    let mut received = Received::default();
    for pack in packs {
        received.unpack(context, &pack, tree).at("unpack", &pack)?;
    }
    Ok(received)
}

struct Unpacked {
    job: String,
    folder: PathBuf,
    removed: Vec<String>,
}

#[derive(Default)]
pub(super) struct Received {
    pub captures: Captures,
    packs: Vec<Unpacked>,
    /// For each file and each capture so far, the job that it came from.
    senders: BTreeMap<String, String>,
}

impl Received {
    fn unpack(&mut self, context: &Context, pack: &Path, own_tree: Option<&str>) -> io::Result<()> {
        let staging = context.scratch.unused_path("");
        files::create_dir_all(&staging)?;
        unpack::unpack(&File::open(pack)?, &staging, context.cancel())?;
        let manifest = std::fs::read(staging.join(pack::MANIFEST)).unwrap_or_default();
        let Ok(Manifest {
            version: VERSION,
            tree,
            removed,
            captures,
        }) = serde_json::from_slice(&manifest)
        else {
            return Err(io::Error::other(
                "it was not written by `xtask gate --send` of this version",
            ));
        };

        if tree.zip(own_tree).is_some_and(|(sent, own)| sent != own) {
            return Err(io::Error::other(
                "it was built from another commit than this job's; run all jobs again",
            ));
        }

        let name = pack.file_name().unwrap_or_default().to_string_lossy();
        let job = name.split('.').next().unwrap_or_default();
        for (key, (text, empty_value)) in captures {
            let is_from_same_job = self.note_sender(format!("captured.{key}"), job);
            if is_from_same_job && self.captures[&key].text != text {
                return Err(io::Error::other(format!(
                    "Linux and Windows have captured different values as `{key}`"
                )));
            }

            self.captures.insert(key, Capture { text, empty_value });
        }

        let folder = staging.join(pack::FILES);
        files::create_dir_all(&folder)?;
        self.packs.push(Unpacked {
            job: job.to_owned(),
            folder,
            removed,
        });
        Ok(())
    }

    /// Says whether the same job has sent it before.
    fn note_sender(&mut self, name: String, job: &str) -> bool {
        self.senders
            .insert(name, job.to_owned())
            .is_some_and(|earlier| earlier == job)
    }

    /// Returns the names of the files.
    pub fn put_in_place(mut self, context: &Context) -> Result<Vec<String>, Failure> {
        // For every file, so that no build tool finds one older than another, or than the checkout.
        let time = SystemTime::now();
        self.senders.clear();
        for Unpacked {
            job,
            folder,
            removed,
        } in std::mem::take(&mut self.packs)
        {
            // Only what an earlier pack has brought.
            for name in removed
                .iter()
                .filter(|name| self.senders.contains_key(*name))
            {
                files::remove(&context.root().join(name))?;
            }
            self.move_files(context, &folder, &job, time)?;
        }

        Ok(self.senders.into_keys().collect())
    }

    fn move_files(
        &mut self,
        context: &Context,
        staged: &Path,
        job: &str,
        time: SystemTime,
    ) -> io::Result<()> {
        let mut entries = Vec::new();
        files::walk(staged, &mut |path, meta| {
            entries.push((path.to_owned(), meta.file_type()));
            Ok(())
        })?;
        for (from, kind) in entries {
            let name = files::shown(&from, staged);
            let to = files::normalize(&context.root().join(&name));
            if kind.is_dir() {
                files::create_dir_all(&to)?;
                continue;
            }

            let content = |path: &Path| hash::digest_of_file(path, context.cancel()).ok();
            if self.note_sender(name.clone(), job) && content(&from) != content(&to) {
                context.events.warn(format!(
                    "several cells have made {name}, and only the last one's is here"
                ));
            }

            if kind.is_file() {
                files::set_modified(&from, time).at("write", &from)?;
            }

            context.scratch.move_file(&from, &to, context.cancel())?;
        }
        Ok(())
    }
}
