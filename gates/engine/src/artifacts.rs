//! The files that CI keeps: those that a gate names, and those of the runs that its steps start.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gates_config::Gate;
use gates_config::eval::Scope;
use gates_config::plan::{Label, Plan};
use gates_exec::events::{Event, Leak, LeakCheck, Level, Strictness};
use gates_exec::step::Failure;
use gates_host::cancel::CancelToken;
use gates_host::env::Env;
use gates_host::file_set::FileSet;
use gates_host::files::{self, At};
use gates_host::stamp::Kind;
use gates_host::{hash, lock};

use super::artifact_links::LinkFollower;
use super::cell_artifacts::EndedJob;
use super::state::Run;

/// Names the file to which a run that a step starts adds its artifacts, each ended by a NUL.
const LIST_VARIABLE: &str = "GATES_ARTIFACTS";

fn list_of(run: &Run, job: usize) -> PathBuf {
    run.scratch.path().join(format!("artifacts-{job}"))
}

/// Asks the runs that a job's steps start to list their artifacts for this run.
pub(super) fn ask_inner_runs(run: &Run, job: usize, env: &mut Env) {
    env.set(LIST_VARIABLE, list_of(run, job));
}

/// The artifacts that a job's inner runs have listed, as far as they lie in the root and still
/// exist.
pub(super) fn of_inner_runs(run: &Run, job: usize, root: &Path) -> BTreeSet<PathBuf> {
    let Some(listed) = files::read_if_readable(&list_of(run, job)) else {
        return BTreeSet::new();
    };

    listed
        .split(|byte| *byte == 0)
        .map(files::path_from_bytes)
        .filter(|path| path.starts_with(root) && (path.is_file() || path.is_symlink()))
        .collect()
}

/// What a gate's `artifacts` match.
#[derive(Default)]
pub(super) struct Declared {
    pub paths: BTreeSet<PathBuf>,
    /// The paths that are written without a wildcard.
    pub named: BTreeSet<PathBuf>,
    /// The first glob that matches nothing.
    pub unmatched: Option<String>,
}

/// `scope` is the run's, in the gate's cell.
pub(super) fn declared(run: &Run, scope: &Scope, gate: &Gate) -> Result<Declared, Failure> {
    let Some(key) = gate
        .artifacts
        .as_ref()
        .and_then(|key| scope.on_this_system(key))
    else {
        return Ok(Declared::default());
    };

    let patterns = scope.before_gate(gate)?.patterns(key)?;
    let matches = FileSet::new(scope.root(), &patterns)?.all(&run.cancel)?;

    let mut paths = BTreeSet::new();
    for file in &matches.files {
        if file.stamp.kind != Kind::Folder {
            paths.insert(files::normalize(&file.path.under(scope.root())));
        }
    }

    let literal = patterns.iter().filter(|pattern| !pattern.is_wild());
    let named = literal.map(|pattern| files::normalize(&scope.root().join(pattern.text())));

    Ok(Declared {
        paths,
        named: named.collect(),
        unmatched: matches.unmatched.into_iter().next(),
    })
}

/// Fails if the job has cost another cell an artifact. Its archives count as artifacts too.
pub(super) fn check_against_other_cells(
    run: &Run,
    plan: &Plan,
    label: &Arc<Label>,
    paths: &BTreeSet<PathBuf>,
    named: &BTreeSet<PathBuf>,
) -> Result<(), Failure> {
    if plan.config.cells.len() < 2 {
        return Ok(());
    }

    let mut artifacts = paths.clone();
    for (job, path) in lock(&run.archives).iter() {
        if job == label && !path.starts_with(run.scratch.path()) {
            artifacts.insert(files::normalize(path));
        }
    }

    let of_cell = plan.jobs.iter().filter(|job| job.label.cell == label.cell);
    let job = EndedJob {
        config: &plan.config,
        label,
        jobs_of_cell: of_cell.filter(|job| job.runs()).count(),
        root: plan.scope.root(),
        artifacts: &artifacts,
        named,
    };
    lock(&run.cell_artifacts).note_end(&job, &run.cancel)
}

/// Takes the files that hold a secret out of `paths`, and says what each holds.
pub(super) fn withhold_leaks(
    run: &Run,
    root: &Path,
    paths: &mut BTreeSet<PathBuf>,
) -> io::Result<Vec<Leak>> {
    let mut leaks = Vec::new();
    if paths.is_empty() {
        return Ok(leaks);
    }

    let check = leak_check(run, root, &run.cancel)?;
    let behind_links = files_behind_links_to_folders(root, paths)?;

    for path in std::mem::take(paths) {
        let known_leaks = leaks.len();
        let behind = behind_links.get(&path).into_iter().flatten();
        for file in behind.chain([&path]) {
            leaks.extend(check.find(file)?);
        }

        if leaks.len() == known_leaks {
            paths.insert(path);
        }
    }
    Ok(leaks)
}

/// By the link. No real folder is an artifact, so each of `paths` that leads to one is a link.
fn files_behind_links_to_folders(
    root: &Path,
    paths: &BTreeSet<PathBuf>,
) -> io::Result<BTreeMap<PathBuf, Vec<PathBuf>>> {
    let mut behind = BTreeMap::new();
    let links = Vec::from_iter(paths.iter().filter(|path| path.is_dir()));
    if links.is_empty() {
        return Ok(behind);
    }

    let follower = LinkFollower::new(root, paths)?;
    for link in links {
        if let Ok(files) = follower.files_of(link)? {
            behind.insert(link.clone(), files);
        }
    }
    Ok(behind)
}

/// CI keeps the artifacts as they are at the end of the run, and a later gate or a cleanup may have
/// written a secret into one. Takes those back, and says whether there were any.
pub(super) fn withhold_late_leaks(run: &Run, root: &Path) -> bool {
    let mut paths = std::mem::take(&mut *lock(&run.announced));
    paths.extend(lock(&run.archives).iter().map(|(_, path)| path.clone()));
    if paths.is_empty() {
        return false;
    }

    // CI uploads after a cancel too.
    let cancel = CancelToken::default();
    let check = leak_check(run, root, &cancel);

    let mut has_withheld = false;
    for path in paths {
        let error = match check.as_ref().map(|check| check.refuse([&path])) {
            Ok(Ok(())) => continue,
            Ok(Err(error)) => error.to_string(),
            Err(error) => error.to_string(),
        };

        let message = format!("an artifact is withheld: {error}");
        run.events.notice(Level::Error, message);
        let path = files::shown(&path, root);
        run.events.send(Event::ArtifactWithheld { path });
        has_withheld = true;
    }
    has_withheld
}

fn leak_check<'a>(
    run: &'a Run,
    root: &'a Path,
    cancel: &'a CancelToken,
) -> io::Result<LeakCheck<'a>> {
    let secrets = run.events.secrets();
    if !secrets.is_empty() {
        run.open()?;
    }
    LeakCheck::new(
        &secrets,
        Strictness::DistinctiveValues,
        root,
        run.scratch.path(),
        cancel,
    )
}

/// Tells the reporters of each artifact, and tells the run around this one, if there is one.
pub(super) fn announce(
    run: &Run,
    scope: &Scope,
    label: &Arc<Label>,
    paths: &BTreeSet<PathBuf>,
) -> io::Result<()> {
    for file in files_to_keep(run, scope, paths)? {
        run.events.send(Event::Artifact {
            label: label.clone(),
            path: files::shown(&file, scope.root()),
            size: file.metadata().at("read", &file)?.len(),
            sha256: hash::sha256_of_file(&file, &run.cancel)?,
        });
        lock(&run.announced).insert(file);
    }

    let mut listed = Vec::new();
    for path in paths {
        listed.extend_from_slice(path.as_os_str().as_encoded_bytes());
        listed.push(0);
    }

    match scope.env().get(LIST_VARIABLE) {
        Some(list) => tell_outer_run(list.as_ref(), &listed),
        None => Ok(()),
    }
}

/// The files among `paths`, and those that the links among them stand for.
fn files_to_keep(run: &Run, scope: &Scope, paths: &BTreeSet<PathBuf>) -> io::Result<Vec<PathBuf>> {
    let mut kept = Vec::new();
    let mut links = Vec::new();
    for path in paths {
        let meta = path.symlink_metadata().at("read", path)?;
        if meta.is_file() {
            kept.push(path.clone());
        } else if meta.is_symlink() {
            links.push(path);
        }
    }
    if links.is_empty() {
        return Ok(kept);
    }

    let follower = LinkFollower::new(scope.root(), paths)?;
    for link in links {
        match follower.files_of(link)? {
            Ok(found) => kept.extend(found),
            Err(reason) if !scope.facts().ci => tracing::debug!("{} {reason}", link.display()),
            Err(reason) => {
                let name = files::shown(link, scope.root());
                run.events.warn(format!(
                    "CI does not keep the artifact {name}: this link {reason}"
                ));
            }
        }
    }

    kept.sort();
    Ok(kept)
}

fn tell_outer_run(list: &Path, listed: &[u8]) -> io::Result<()> {
    match std::fs::File::options()
        .append(true)
        .create(true)
        .open(list)
    {
        Ok(mut file) => file.write_all(listed).at("write", list),
        Err(error) => {
            // The outer run may be over, or outside this run's container.
            tracing::debug!("the outer run does not hear of the artifacts: {error}");
            Ok(())
        }
    }
}
