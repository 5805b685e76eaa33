//! Where a gate's commands and scripts run: on this host, or in a container.
//!
//! The engine calls an [`Executor`] in this order:
//!
//! 1. [`Executor::for_gate`] picks one. Nothing exists yet.
//! 2. [`Executor::fetch_image`] gives the id that goes into the gate's key.
//! 3. The journal and any GPU claim record [`Executor::container`], so that a dead run's can be
//!    found.
//! 4. [`Executor::start`] readies it for the first step.
//! 5. Each attempt runs its commands, and if it fails [`Executor::end_attempt`] ends them.
//!
//! Only `run` and `script` steps use it. Every other action works on the host.

use std::io;
use std::path::Path;

use gates_config::Gate;
use gates_config::eval::Scope;
use gates_config::syntax::quote;
use gates_host::env::Env;
use gates_host::files;
use gates_host::process::{Command, Owner, RunId, Stdio};

use crate::container::{Container, GateContainer, SharedCache};
use crate::step::{Context, Failure};

/// Runs the commands and scripts of one gate.
#[derive(Default)]
pub enum Executor {
    #[default]
    Host,
    Container(GateContainer),
}

impl Executor {
    /// The executor that a gate asks for. `scope` is the gate's own.
    pub fn for_gate(gate: &Gate, scope: &Scope, run: RunId) -> Result<Executor, Failure> {
        if gate.container.is_none() {
            return Ok(Executor::Host);
        }

        let container = Container::with_new_name(scope, run)?;
        Ok(Executor::Container(GateContainer::new(container)))
    }

    /// The executor that a gate had in a dead run, whose journal holds `recorded`.
    ///
    /// `None` if the gate's container is gone: steps that were written for one never run on the
    /// host.
    pub fn for_recovery(gate: &Gate, recorded: Option<&Container>) -> Option<Executor> {
        if gate.container.is_none() {
            return Some(Executor::Host);
        }

        Some(Executor::Container(GateContainer::new(recorded?.clone())))
    }

    /// What would outlive a run that dies. The journal must hold it before [`Executor::start`],
    /// and the run removes it after the gate's cleanup.
    pub fn container(&self) -> Option<&Container> {
        match self {
            Executor::Host => None,
            Executor::Container(inside) => Some(&inside.container),
        }
    }

    /// The name by which other runs can tell that the work of a GPU claim still goes on.
    pub fn name_in_claims(&self) -> Option<&str> {
        self.container().map(Container::name)
    }

    /// Whether `fetch_image`, `start` and `restart` have anything to do. If not, the caller can
    /// save itself the log and the thread behind a `Context`.
    pub fn needs_setup(&self) -> bool {
        matches!(self, Executor::Container(_))
    }

    /// Whether commands are the host's programs, and inherit the step's whole environment.
    pub fn uses_host_programs(&self) -> bool {
        matches!(self, Executor::Host)
    }

    /// Makes sure that the gate's image is here, and returns its id.
    pub fn fetch_image(
        &mut self,
        context: &Context,
        gate: &Gate,
    ) -> Result<Option<String>, Failure> {
        match (self, &gate.container) {
            (Executor::Container(inside), Some(keys)) => {
                inside.fetch_image(context, keys).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Readies the executor for the gate's first step, with the compiler cache if there is one.
    pub fn start(
        &mut self,
        context: &Context,
        gate: &Gate,
        cache: Option<SharedCache>,
    ) -> Result<(), Failure> {
        let (Executor::Container(inside), Some(keys)) = (self, &gate.container) else {
            return Ok(());
        };

        // A step's lease comes later, so the container must have every GPU that a step might get.
        let mut gpus = context.scope.environment.leased_gpus.clone();
        if gpus.is_none() && gate.leases_gpus() {
            gpus = Some(context.scope.facts().gpus.uuids());
        }

        inside.create(context, keys, cache, gpus.as_deref())?;
        inside.start(context)?;

        if gpus.is_some_and(|uuids| !uuids.is_empty()) {
            inside.list_gpus(context);
        }
        if let Some(cache) = cache {
            inside.use_compiler_cache(context, cache);
        }
        if gate.wraps_compilers() {
            inside.wrap_compilers(context)?;
        }
        Ok(())
    }

    /// Readies the executor of a dead run for that run's cleanup.
    pub fn restart(&mut self, context: &Context) -> Result<(), Failure> {
        let Executor::Container(inside) = self else {
            return Ok(());
        };

        inside.start(context)?;
        if context.scope.environment.leased_gpus.is_some() {
            inside.list_gpus(context);
        }
        Ok(())
    }

    /// Brings the executor back if a failed step took it down.
    pub fn revive(&self, context: &Context) -> Result<(), Failure> {
        match self {
            Executor::Host => Ok(()),
            Executor::Container(inside) => inside.revive(context),
        }
    }

    /// The variables that a command starts with.
    pub(crate) fn env(&self, context: &Context) -> io::Result<Env> {
        match self {
            Executor::Host => Ok(context.env.clone()),
            Executor::Container(inside) => inside.env(context),
        }
    }

    /// The command that has `interpreter` run a script in the run's `tmp`, with these streams.
    pub fn script_command(
        &self,
        context: &Context,
        interpreter: &str,
        arguments: &[&str],
        script: &Path,
        stdio: &Stdio,
    ) -> Result<Command, Failure> {
        let Executor::Container(inside) = self else {
            return Ok(context.command(interpreter)?.args(arguments).arg(script));
        };

        let mut words = vec!["exec".to_owned(), quote(interpreter)];
        words.extend(arguments.iter().map(|argument| quote(argument)));
        words.push(quote(&files::slashed(script)));

        let env = inside.env(context)?;
        Ok(inside.sh_command(context, &words.join(" "), context.scope.dir(), &env, stdio))
    }

    /// Ends those processes of an attempt that its owner cannot reach.
    pub fn end_attempt(&self, context: &Context) {
        if let Some(container) = self.container() {
            container.end_attempt(context.mark, context.scope.env(), context.owner);
        }
    }

    /// The most bytes of memory that an attempt's processes used, if that is known.
    pub fn peak_memory(&self, owner: &Owner) -> Option<u64> {
        match self {
            Executor::Host => Some(owner.peak_memory()).filter(|&bytes| bytes > 0),
            // The owner sees only the container engine's client.
            Executor::Container(_) => None,
        }
    }
}
