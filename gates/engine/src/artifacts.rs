//! The files that CI keeps: those that a gate names, and those of the runs that its steps start.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::state::Run;
use gates_config::Gate;
use gates_config::eval::Scope;
use gates_config::plan::Label;
use gates_exec::events::Event;
use gates_exec::step::Failure;
use gates_host::env::Env;
use gates_host::file_set::FileSet;
use gates_host::files::{self, At};
use gates_host::hash;
use gates_host::stamp::Kind;

/// Names the file to which a run that a step starts adds its artifacts, each ended by a NUL.
const LIST_VARIABLE: &str = "GATES_ARTIFACTS";

fn list_of(run: &Run, job: usize) -> PathBuf {
    run.scratch.path().join(format!("artifacts-{job}"))
}

/// For the environment of a job's steps.
pub(super) fn ask_inner_runs(run: &Run, job: usize, env: &mut Env) {
    env.set(LIST_VARIABLE, list_of(run, job));
}

/// Those inside the root.
pub(super) fn of_inner_runs(run: &Run, job: usize, root: &Path) -> BTreeSet<PathBuf> {
    let listed = std::fs::read(list_of(run, job)).unwrap_or_default();
    let paths = listed
        .split(|byte| *byte == 0)
        .map(|path| files::path_from_bytes(path).to_owned());
    paths
        .filter(|path| path.starts_with(root) && path.is_file())
        .collect()
}

#[derive(Default)]
pub(super) struct Declared {
    pub paths: BTreeSet<PathBuf>,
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

    let matches =
        FileSet::new(scope.root(), &scope.before_gate(gate)?.patterns(key)?)?.all(&run.cancel)?;
    let files = matches
        .files
        .iter()
        .filter(|file| file.stamp.kind != Kind::Folder);
    let paths = files
        .map(|file| files::normalize(&file.path.under(scope.root())))
        .collect();
    Ok(Declared {
        paths,
        unmatched: matches.unmatched.into_iter().next(),
    })
}

/// Tells the reporters of each file that is no link, and the run around this one, if there is one.
pub(super) fn announce(
    run: &Run,
    scope: &Scope,
    label: &Arc<Label>,
    paths: &BTreeSet<PathBuf>,
) -> io::Result<()> {
    let mut listed = Vec::new();
    for file in paths {
        let meta = file.symlink_metadata().at("read", file)?;
        if meta.is_file() {
            let path = files::shown(file, scope.root());
            let sha256 = hash::sha256_of_file(file, &run.cancel)?;
            run.events.send(Event::Artifact {
                label: label.clone(),
                path,
                size: meta.len(),
                sha256,
            });
            listed.extend(file.as_os_str().as_encoded_bytes().iter().chain(&[0]));
        }
    }

    // The outer run may be over, or outside this one's container.
    if let Some(list) = scope.env().get(LIST_VARIABLE)
        && let Ok(mut file) = std::fs::File::options()
            .append(true)
            .create(true)
            .open(list)
    {
        file.write_all(&listed).at("write", list.as_ref())?;
    }
    Ok(())
}
