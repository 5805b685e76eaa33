//! `--send`: packing artifacts, outputs and captures for later jobs.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::sync::Arc;

use gates_config::GateId;
use gates_config::eval::Capture;
use gates_config::plan::Plan;
use gates_exec::events::{Outcome, Strictness};
use gates_exec::remote;
use gates_exec::step::{Context, Failure};
use gates_host::file_set::Stamped;
use gates_host::files::{self, At};
use gates_host::stamp::{Kind, Stamp};
use gates_host::{RelPath, pack};
use gates_reuse::{GateReport, results};
use tracing::debug;

use super::{HandoverError, MANIFEST_FORMAT, Manifest};
use crate::artifact_links;

/// Packs what the gates of this run leave for later jobs. `context` has their captures.
pub(crate) fn send(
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
