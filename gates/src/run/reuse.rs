//! The caches' part in a run: results before and after a gate, and the compiler cache around all gates.

use super::Run;
use super::steps::Runner;
use crate::cache::CompilerCache;
use crate::cache::results::{Key, Lookup, Results};
use crate::eval::{Captures, Scope};
use crate::host::lock;
use crate::plan::{Job, Plan};
use crate::step::{Context, Failure};
use crate::store::Home;

impl Run<'_> {
    /// `None` for a gate without `sources`.
    pub(super) fn consult(&self, job: &Job, scope: &Scope, runner: &mut Runner) -> Result<Option<Lookup>, Failure> {
        let Some(caches) = self.caches.filter(|_| scope.config.gate(job.gate).sources.is_some()) else {
            return Ok(None);
        };
        let consult = |context: Option<&Context>| {
            caches.results.consult(scope, job, caches.force, context).map_err(Failure::Error)
        };
        // The usual answer, that nothing has changed, needs no guardian, log or process tree.
        let lookup = match consult(None)? {
            Lookup::Run { .. } if !caches.force => runner.own_work(scope, false, |context| consult(Some(context)))?,
            lookup => lookup,
        };
        match &lookup {
            Lookup::Reuse { captures, .. } => {
                captures.iter().for_each(|(name, value)| self.capture(&scope.capture_key(name), value.clone()))
            }
            Lookup::Run { key, .. } => caches.results.begin(scope, job, key.as_deref())?,
        }
        Ok(Some(lookup))
    }

    pub(super) fn record(&self, job: &Job, scope: &Scope, key: &Key, runner: &mut Runner) {
        let Some(caches) = self.caches else { return };
        let own = scope.config.gate(job.gate).all_steps().filter_map(|step| step.capture.as_ref());
        let captures: Captures = own
            .filter_map(|name| Some((name.value.clone(), lock(&self.captures).get(&scope.capture_key(name))?.clone())))
            .collect();
        if let Err(Failure::Error(reason)) =
            runner.own_work(scope, false, |context| caches.results.record(context, scope, job, key, &captures))
        {
            self.session.events.warn(format!("the result of {} is not kept: {reason}", job.label));
        }
    }

    /// Starts the compiler cache, for the first gate that could compile.
    pub(super) fn start_compiler_cache(&self, job: &Job, runner: &mut Runner) {
        let only_checks = self.scope.config.gate(job.gate).only_checks();
        let Some(caches) = self.caches.filter(|_| !only_checks) else { return };
        caches.compiler.get_or_init(|| {
            let mut start = || {
                let scope = self.scope.with_env()?;
                let Some((name, program)) = CompilerCache::choose(&scope)? else { return Ok(None) };
                let program = program.ok_or_else(|| {
                    Failure::Error(format!("{name} is not on PATH; install it, or add it to [tools]"))
                })?;
                runner
                    .own_work(&scope, false, |context| CompilerCache::start(context, name, program, caches.remote))
                    .map(Some)
            };
            start().unwrap_or_else(|failure| {
                if let Some(reason) = failure.message() {
                    self.session.events.warn(format!("going on without a compiler cache: {reason}"));
                }
                None
            })
        });
    }

    /// The run's scope, with the compiler cache's variables once it has started.
    pub(super) fn base_scope(&self) -> Scope {
        let mut scope = self.with_captures(&self.scope);
        let cache = self.caches.and_then(|caches| caches.compiler.get()?.as_ref());
        cache
            .iter()
            .flat_map(|cache| &cache.variables)
            .for_each(|(name, value)| scope.environment.variables.set_or_remove(name, value));
        scope
    }

    pub(super) fn stop_compiler_cache(
        &self,
        cache: &CompilerCache,
        remote: &crate::cache::Remote,
        runner: &mut Runner,
    ) {
        if let Some(reason) = runner
            .own_work(&self.scope, true, |context| cache.stop(context, remote))
            .err()
            .and_then(|failure| failure.message())
        {
            self.session.events.warn(format!("{} did not stop in order: {reason}", cache.name()));
        }
    }
}

/// Says in a plan which gates would be reused, and why the others would run. It writes nothing, and
/// does not ask the remote store.
pub fn predict_cache_hits(plan: &Plan, home: &Home, force: bool) -> std::collections::BTreeMap<usize, (bool, String)> {
    let (results, mut scope) = (Results::new(home, plan, None), plan.scope.clone());
    let mut predictions = std::collections::BTreeMap::<usize, (bool, String)>::new();
    for (index, job) in plan.jobs.iter().enumerate().filter(|(_, job)| job.runs() && plan.gate(job).sources.is_some()) {
        let could_change = |need: &usize| {
            predictions.get(need).map_or(plan.jobs[*need].runs(), |(runs, _)| *runs)
                && plan.gate(&plan.jobs[*need]).outputs.is_some()
        };
        let own = scope.in_cell(job.cell.as_ref());
        let prediction =
            match (results.consult(&own, job, force, None), plan.all_needs(job).into_iter().find(could_change)) {
                (Ok(Lookup::Reuse { .. }), Some(need)) => {
                    (true, format!("if the outputs of {} change", plan.jobs[need].label))
                }
                (Ok(Lookup::Reuse { reason, captures }), None) => {
                    std::sync::Arc::make_mut(&mut scope.values.captures)
                        .extend(captures.into_iter().map(|(name, value)| (own.capture_key(&name), value)));
                    (false, reason)
                }
                (Ok(Lookup::Run { reason, .. }) | Err(reason), _) => (true, reason),
            };
        predictions.insert(index, prediction);
    }
    predictions
}
