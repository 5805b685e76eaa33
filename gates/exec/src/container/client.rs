//! The container engine's command line.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gates_config::ContainerKeys;
use gates_config::eval::Scope;
use gates_host::env::Env;
use gates_host::files;
use gates_host::process::{Command, Owner, Stdio};
use tracing::debug;

use super::Container;
use super::error::{ContainerError, MissingEngine};
use crate::step::{Context, Failure};

const ENGINE_VARIABLE: &str = "GATES_CONTAINER_ENGINE";
/// Followed by an image's name, this prints its id.
const INSPECT_IMAGE: [&str; 5] = ["image", "inspect", "--format", "{{.Id}}", "--"];
const INSPECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The program that `GATES_CONTAINER_ENGINE` names, or else `docker` or `podman`.
pub fn find_engine(scope: &Scope) -> Result<PathBuf, MissingEngine> {
    let names = match scope.env().text(ENGINE_VARIABLE) {
        Some(name) => vec![name],
        None => vec!["docker", "podman"],
    };

    for name in &names {
        if let Some(engine) = scope.env().which(name, scope.root()) {
            debug!("the container engine is {}", engine.display());
            return Ok(engine);
        }
    }

    let tried = names.into_iter().map(str::to_owned).collect();
    Err(MissingEngine { tried })
}

/// The id of the image that a run would use, if that is known without a pull.
pub fn local_image_id(scope: &Scope, keys: &ContainerKeys, owner: &Owner) -> Option<String> {
    // The run itself reports whatever is wrong.
    inspect_local_image(scope, keys, owner).unwrap_or_else(|failure| {
        debug!("the image's id is not known ahead of the run: {failure}");
        None
    })
}

fn inspect_local_image(
    scope: &Scope,
    keys: &ContainerKeys,
    owner: &Owner,
) -> Result<Option<String>, Failure> {
    if scope.optional_text(keys.pull.as_ref())?.as_deref() == Some("always") {
        return Ok(None);
    }

    let engine = find_engine(scope).map_err(ContainerError::NoEngine)?;
    let output = Command::new(engine, Path::new("/"), scope.env())
        .args(INSPECT_IMAGE)
        .arg(scope.text(&keys.image)?)
        .run(&owner.with_timeout(INSPECT_TIMEOUT), Stdio::ANSWER)?;
    if !output.exit.success() {
        return Ok(None);
    }

    let id = String::from_utf8(output.stdout).map_err(Failure::error)?;
    Ok(Some(id))
}

impl Container {
    /// The container engine's client, with no arguments yet.
    pub(super) fn client(&self, env: &Env) -> Command {
        let folder = self.engine.parent().unwrap_or(Path::new("/"));
        Command::new(&self.engine, folder, env)
    }

    /// Runs the client, and returns what it printed. Its standard error matters only if it fails.
    pub(super) fn query(
        &self,
        context: &Context,
        arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Result<String, Failure> {
        let command = self.client(&context.env).args(arguments);
        let output = command.run(context.owner, Stdio::ANSWER)?;
        if output.exit.success() {
            return Ok(trimmed(&output.stdout));
        }

        let mut said = trimmed(&output.stderr);
        if said.is_empty() {
            said = trimmed(&output.stdout);
        }

        let engine = self.engine.file_stem().unwrap_or(self.engine.as_os_str());
        let engine = engine.display().to_string();
        Err(ContainerError::Refused { engine, said }.into())
    }

    /// Runs a script with the container's `sh`, and returns what it printed. The first of
    /// `arguments` is the script's `$0`.
    pub(super) fn query_sh(
        &self,
        context: &Context,
        script: &str,
        arguments: &[&str],
    ) -> Result<String, Failure> {
        let command = ["exec", &self.name, "sh", "-c", script];
        self.query(context, command.iter().chain(arguments))
    }

    pub(super) fn image_id(&self, context: &Context, image: &str) -> Result<String, Failure> {
        self.query(context, INSPECT_IMAGE.into_iter().chain([image]))
    }

    /// Asks the container engine itself, since a `docker` may be Podman under that name.
    pub(super) fn is_podman(&self, context: &Context) -> Result<bool, Failure> {
        let version = self.query(context, ["--version"])?;
        Ok(version.to_lowercase().contains("podman"))
    }

    pub(super) fn is_rootless(&self, context: &Context, is_podman: bool) -> Result<bool, Failure> {
        if is_podman {
            let format = "{{.Host.Security.Rootless}}";
            return Ok(self.query(context, ["info", "--format", format])? != "false");
        }

        let options = self.query(context, ["info", "--format", "{{.SecurityOptions}}"])?;
        Ok(options.contains("rootless"))
    }

    /// Creates the container from `image` without starting it, and copies `paths` out of it.
    pub fn copy_from_image(
        &self,
        context: &Context,
        image: &str,
        paths: &[String],
        into: &Path,
    ) -> Result<(), Failure> {
        self.query(
            context,
            ["create", "--name", &self.name, "--", image, "never-run"],
        )?;
        files::create_dir_all(into)?;

        // Podman always follows a link, and has no flag for it.
        let copy: &[&str] = if self.is_podman(context)? {
            &["cp"]
        } else {
            &["cp", "--follow-link"]
        };

        let into = files::slashed(into);
        for path in paths {
            let from = format!("{}:{path}", self.name);
            self.query(context, [copy, &[&from, &into]].concat())?;
        }
        Ok(())
    }
}

pub(super) fn trimmed(output: &[u8]) -> String {
    String::from_utf8_lossy(output).trim().to_owned()
}
