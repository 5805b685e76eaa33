//! The life of a gate's container.

use std::sync::Arc;

use super::Run;
use super::steps::Runner;
use crate::config::Gate;
use crate::eval::{Container, Scope};
use crate::step::Failure;

/// Removes the container when the gate is over, however that comes.
pub(super) struct Lease<'a> {
    run: &'a Run<'a>,
    pub container: Arc<Container>,
    pub image: String,
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.run.journal.remove_container(&self.container, self.run.scope.env());
    }
}

impl Run<'_> {
    /// Has the gate's image at hand, so that its id can be part of the key. Nothing is created yet.
    pub(super) fn lease(&self, gate: &Gate, scope: &Scope, runner: &mut Runner) -> Result<Option<Lease<'_>>, Failure> {
        let Some(keys) = &gate.container else { return Ok(None) };
        runner.own_work(scope, false, |context| {
            let container = Arc::new(Container::reserve(context)?);
            Ok(Some(Lease { run: self, image: container.image(context, keys)?, container }))
        })
    }

    pub(super) fn start_container(
        &self,
        lease: Option<&mut Lease>,
        gate: &Gate,
        scope: &mut Scope,
        runner: &mut Runner,
    ) -> Result<(), Failure> {
        let (Some(lease), Some(keys)) = (lease, &gate.container) else { return Ok(()) };
        // sccache's server is on the host, and would run the host's compilers.
        let cache =
            self.caches.and_then(|caches| caches.compiler.get()?.as_ref()).filter(|cache| cache.name() == "ccache");
        let variables = cache.map(|cache| cache.variables.clone()).unwrap_or_default();
        let folders: Vec<_> =
            variables.iter().filter(|(name, _)| name == "CCACHE_DIR").map(|(_, folder)| folder.into()).collect();
        runner.own_work(scope, false, |context| {
            Arc::make_mut(&mut lease.container).start(context, keys, &lease.image, &folders, &variables)
        })?;
        scope.environment.container = Some(lease.container.clone());
        Ok(())
    }
}
