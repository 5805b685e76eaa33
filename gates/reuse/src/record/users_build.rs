//! Remembering that a gate rests on a build of the user's, so that the next run need not find out.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

use gates_config::plan::{Job, Plan};
use gates_host::store::{Format, Home};
use gates_host::{files, hash};

use super::gate::GateContext;

const FORMAT: Format = Format::with_first_line("xtask-users-build", 1);

fn note_file(home: &Home, plan: &Plan, job: &Job) -> PathBuf {
    let parts = [
        &job.label.to_string(),
        plan.config.written().gate(job.gate),
        &hash::of_texts(plan.scope.values.params.values().map(ToString::to_string)),
    ];
    home.checkout(plan.scope.root())
        .join(format!("users-build-{}", hash::of_texts(parts)))
}

/// Notes the paths on which a gate rests, for the next run.
pub(super) fn note(gate: &GateContext, paths: &[String]) -> io::Result<()> {
    let file = note_file(gate.records.home, gate.records.plan, gate.job());
    if paths.is_empty() {
        return files::remove(&file);
    }
    FORMAT.write(&file, &paths)
}

/// The build folders and built files of the user's that are still there, and on which the gates of
/// the plan rested in their last run.
pub fn known_users_builds(home: &Home, plan: &Plan) -> Vec<String> {
    let jobs = plan.running_jobs();
    let noted =
        jobs.filter_map(|job| FORMAT.read_if_usable::<Vec<String>>(&note_file(home, plan, job)));
    let paths = BTreeSet::from_iter(noted.flatten());
    paths
        .into_iter()
        .filter(|path| plan.scope.root().join(path).exists())
        .collect()
}
