//! What a worker is told, and what is kept from it.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use gates_config::LOCAL_HOST;
use gates_config::eval::{Captures, Scope, param_variable};
use gates_config::plan::{Label, Plan, RemoteJob, Site};
use gates_exec::events::Secrets;
use gates_exec::remote::all_secrets;
use gates_host::{RelPath, files};
use gates_link::RunOrder;

use crate::scheduler::Options;

/// A visit's place among those of its site.
pub(super) struct Sequence {
    pub is_first: bool,
    pub is_followed: bool,
}

/// The order for a visit with these jobs. `top` is the folder that the mirror stands for.
pub(super) fn for_jobs(
    plan: &Plan,
    site: &Site,
    jobs: &[&RemoteJob],
    top: &Path,
    options: Options,
    mut captures: Captures,
    sequence: Sequence,
) -> RunOrder {
    let own = BTreeSet::from_iter(jobs.iter().map(|job| job.index));
    let mut request = plan.request.clone();
    request.host = Some(LOCAL_HOST.to_owned());

    let mut gates = Vec::new();
    for (index, job) in plan.jobs.iter().enumerate() {
        if own.contains(&index) || !job.is_gate() {
            gates.push(plan.gate(job));
        } else if site.job(index).is_some() {
            request.left_out.insert((*job.label).clone());
        } else if job.runs_anywhere() {
            request.left_out.insert((*job.label).clone());
            request.in_other_places.insert((*job.label).clone());
        }
    }

    // A capture may hold another gate's secret.
    let uses = gates
        .iter()
        .flat_map(|gate| plan.config.uses_of(gate, gate.all_steps()));
    let uses = BTreeSet::from_iter(uses);
    captures.retain(|key, _| {
        let name = key.rsplit('/').next().unwrap_or(key);
        uses.contains("captured") || uses.contains(&format!("captured.{name}"))
    });

    let mut variables = param_variables(&plan.scope);
    for name in gates.iter().flat_map(|gate| &gate.secrets) {
        let value = plan.scope.secrets().get(name.as_str());
        variables.extend(value.map(|value| (name.value.clone(), value.display().to_string())));
    }

    variables.extend(secrets_within(&captures, &plan.scope));

    let facts = plan.scope.facts();
    let config = plan.config.files.main();
    RunOrder {
        top: files::slashed(top),
        project: RelPath::of(plan.scope.root(), top),
        config_name: config.name.clone(),
        config: config.text.clone(),
        included: plan.config.files.included(),
        request,
        keep_going: options.keep_going,
        force: options.force,
        git: facts.git.clone(),
        event: facts.event.clone(),
        date: facts.date.clone(),
        ci: facts.ci,
        variables,
        captures,
        is_followed: sequence.is_followed,
        is_first: sequence.is_first,
        is_working_tree: !options.kind.is_in_snapshot,
    }
}

/// The secrets that these captures hold. The worker can mask only those that it knows.
fn secrets_within(captures: &Captures, scope: &Scope) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for name in withheld_variables(scope) {
        let declared = scope.secrets().get(&name).map(|value| value.as_os_str());
        let Some(value) = declared.or(scope.env().get(&name)) else {
            continue;
        };

        let mut secret = Secrets::default();
        secret.add(&name, value.as_encoded_bytes());
        let secret = Arc::new(secret);
        if captures
            .values()
            .any(|it| secret.mask_text(&it.text) != it.text)
        {
            found.push((name, value.display().to_string()));
        }
    }
    found
}

/// The jobs of a visit, with `[setup]` and `[cleanup]`, by the labels that the worker has for them.
pub(super) fn labels<'a>(
    plan: &Plan,
    site: &'a Site,
    jobs: &[&RemoteJob],
) -> HashMap<Label, &'a RemoteJob> {
    let mut labels = HashMap::new();
    for remote in &site.jobs {
        let job = &plan.jobs[remote.index];
        if !job.is_gate() || jobs.iter().any(|own| own.index == remote.index) {
            labels.insert((*job.label).clone(), remote);
        }
    }
    labels
}

/// The params that this machine's environment gives.
pub fn param_variables(scope: &Scope) -> Vec<(String, String)> {
    let names = scope.config.params.keys().map(param_variable);
    names
        .filter_map(|name| Some((name.clone(), scope.env().text(&name)?.to_owned())))
        .collect()
}

/// The variables that no job of Slurm's may inherit.
pub fn withheld_variables(scope: &Scope) -> Vec<String> {
    let secrets = all_secrets(scope);
    let mut names = scope.config.secret_names();
    names.extend(secrets.variables());
    names.into_iter().map(str::to_owned).collect()
}
