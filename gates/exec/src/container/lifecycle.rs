//! A container from its image to its removal.

use std::time::Duration;

use gates_config::ContainerKeys;
use gates_config::eval::GpuListing;
use gates_host::cancel::CancelToken;
use gates_host::env::Env;
use gates_host::process::{Owner, Stdio};
use gates_host::{Os, files};
use tracing::debug;

use super::client::trimmed;
use super::command::{STEP_VARIABLE, attempt_variable};
use super::error::ContainerError;
use super::{Container, GateContainer, SharedCache, options};
use crate::step::{Context, Failure};

/// Short, since cleanup waits meanwhile. `END_MARKED` goes on inside even if its client is ended.
const END_TIMEOUT: Duration = Duration::from_millis(2500);
const REMOVE_TIMEOUT: Duration = Duration::from_secs(120);
const REVIVE_ATTEMPTS: u32 = 50;
const REVIVE_PAUSE: Duration = Duration::from_millis(100);

/// Asks the processes whose environment holds `$0` to end, and after a second kills them.
const END_MARKED: &str = r#"for signal in TERM KILL; do
  found=
  for process in /proc/[0-9]*; do
    case $(tr '\0' ' ' <"$process/environ") in *"$0"*) kill -$signal "${process#/proc/}" && found=1 ;; esac
  done 2>/dev/null
  [ -n "$found" ] && [ $signal = TERM ] || exit 0
  sleep 1
done"#;

impl GateContainer {
    /// Pulls the image if `pull` says so, and returns its id.
    pub(crate) fn fetch_image(
        &mut self,
        context: &Context,
        keys: &ContainerKeys,
    ) -> Result<String, Failure> {
        let image = context.scope.path_text(&keys.image)?;
        let pull = context.scope.optional_text(keys.pull.as_ref())?;

        let local = match self.container.image_id(context, &image) {
            Err(refusal @ Failure::CannotStart(_)) if pull.as_deref() == Some("never") => {
                let refusal = Box::new(refusal);
                return Err(ContainerError::ImageNotHere { image, refusal }.into());
            }
            other => other,
        };

        let is_absent = matches!(local, Err(Failure::CannotStart(_)));
        let id = if is_absent || pull.as_deref() == Some("always") {
            context.say(&format!("pulling {image}"));
            self.container.query(context, ["pull", "--", &image])?;
            self.container.image_id(context, &image)?
        } else {
            local?
        };

        debug!("the image of {} is {id}", context.label);
        self.image_id = Some(id.clone());
        Ok(id)
    }

    /// Creates the container from the image that was fetched.
    pub(crate) fn create(
        &self,
        context: &Context,
        keys: &ContainerKeys,
        cache: Option<SharedCache>,
        leased_gpus: Option<&[String]>,
    ) -> Result<(), Failure> {
        if Os::HERE == Os::Windows {
            return Err(ContainerError::NotLinux.into());
        }

        let name = self.container.name();
        let image = self.image_id.as_deref().expect("the image comes first");
        let home = context.scratch.path().join(format!("{name}-home"));
        files::create_dir_all(&home)?;

        let home = format!("HOME={}", files::slashed(&home));
        let mounts = options::mounts(context, keys, cache)?;
        let resources = options::resources(&self.container, context, keys, leased_gpus)?;
        let own_arguments = context.scope.optional_texts(keys.args.as_ref())?;

        let mut arguments = vec!["create", "--name", name, "--init"];
        arguments.extend(["--entrypoint", "sh", "--env", &home]);
        for (flag, value) in mounts.iter().chain(&resources) {
            arguments.extend([*flag, value]);
        }
        arguments.extend(own_arguments.iter().map(String::as_str));

        // The name is the last argument of the container's first process. By that, another run
        // can tell that this container still holds a lease.
        arguments.extend([image, "-c", "while :; do sleep 3600; done", name]);

        debug!("creating the container {name} for {}", context.label);
        self.container.query(context, arguments)?;
        Ok(())
    }

    /// Starts the container, reads the image's own variables, and names its user.
    pub(crate) fn start(&mut self, context: &Context) -> Result<(), Failure> {
        let container = &self.container;
        let name = container.name();
        container.query(context, ["start", name])?;

        // An image without variables gives `null`.
        let json = container.query(
            context,
            ["inspect", "--format", "{{json .Config.Env}}", name],
        )?;
        let entries: Vec<String> = serde_json::from_str(&json).unwrap_or_else(|_| {
            debug!("the container {name} lists no variables");
            Vec::new()
        });

        self.variables = entries
            .iter()
            .filter_map(|entry| entry.split_once('='))
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect();
        self.name_user(context)
    }

    /// Asks inside, since a privileged container sees more GPUs than it was given.
    pub(crate) fn list_gpus(&mut self, context: &Context) {
        let command = ["exec", self.container.name(), "nvidia-smi"];
        let arguments = command.into_iter().chain(GpuListing::QUERY);

        match self.container.query(context, arguments) {
            Ok(answer) => self.gpu_listing = GpuListing::parse(&answer),
            Err(failure) => debug!("{} gets its GPUs by UUID: {failure}", context.label),
        }
    }

    /// Starts the container again if it has stopped, as it does when it runs out of memory.
    pub(crate) fn revive(&self, context: &Context) -> Result<(), Failure> {
        let name = self.container.name();

        // For a moment the container engine may take a dying container for a running one, and
        // then `start` does nothing.
        for _ in 0..REVIVE_ATTEMPTS {
            let Err(failure) = self.container.query_sh(context, ":", &[]) else {
                break;
            };

            debug!("starting the container {name} again: {failure}");
            context.cancel().sleep(REVIVE_PAUSE)?;
            self.container.query(context, ["start", name])?;
        }
        Ok(())
    }
}

impl Container {
    /// Ends the processes of one attempt. Ending the client that started them leaves them running.
    pub(crate) fn end_attempt(&self, mark: u64, env: &Env, owner: &Owner) {
        self.end_marked(&attempt_variable(mark), env, owner);
    }

    /// Ends the processes of all attempts.
    pub fn end_all_attempts(&self, env: &Env, owner: &Owner) {
        self.end_marked(&format!("{STEP_VARIABLE}="), env, owner);
    }

    fn end_marked(&self, marker: &str, env: &Env, owner: &Owner) {
        let command = self
            .client(env)
            .args(["exec", &self.name, "sh", "-c", END_MARKED, marker]);

        // Whatever survives this ends when the container is removed.
        if let Err(error) = command.run(&ignoring_cancel(owner, END_TIMEOUT), Stdio::ANSWER) {
            debug!("processes may be left in {}: {error}", self.name);
        }
    }

    /// Removes the container. One that does not exist counts as removed.
    pub fn remove(&self, env: &Env, owner: &Owner) -> Result<(), ContainerError> {
        // The containers of an engine that was uninstalled went with it, or can never be removed.
        if !self.engine.exists() {
            debug!("giving up {}, since its engine is gone", self.name);
            return Ok(());
        }

        let output = self
            .client(env)
            .args(["rm", "--force", "--volumes", &self.name])
            .run(&ignoring_cancel(owner, REMOVE_TIMEOUT), Stdio::ANSWER)?;

        let said = trimmed(&output.stderr);
        if output.exit.success() || said.to_lowercase().contains("no such container") {
            return Ok(());
        }
        Err(ContainerError::NotRemoved { said })
    }
}

/// For work that follows a cancel, and so must not be stopped by it.
fn ignoring_cancel(owner: &Owner, timeout: Duration) -> Owner {
    owner.with_token(CancelToken::default().with_timeout(timeout))
}
