//! Running a step's commands in its gate's container.
//!
//! A command, its folder and its variables travel as shell text in one variable of the engine's client,
//! so no secret is on the engine's command line.

use std::path::{Path, PathBuf};

use super::{Context, Failure, OutputPipe};
use crate::config;
use crate::eval::{Container, Scope};
use crate::host::env::Env;
use crate::host::process::{Command, Streams};
use crate::host::{self, Os, files, git};
use crate::syntax::quote;

const IMAGE_ID: [&str; 5] = ["image", "inspect", "--format", "{{.Id}}", "--"];
const COMMAND_VARIABLE: &str = "XTASK_COMMAND";
/// Marks a step's processes inside, where the host's means of finding them do not reach.
const STEP_VARIABLE: &str = "XTASK_STEP";

/// Asks the marked processes to end, and after a second makes them.
const END_MARKED: &str = r#"for signal in TERM KILL; do
  found=
  for process in /proc/[0-9]*; do
    case $(tr '\0' ' ' <"$process/environ") in *"$0"*) kill -$signal "${process#/proc/}" && found=1 ;; esac
  done 2>/dev/null
  [ -n "$found" ] && [ $signal = TERM ] || exit 0
  sleep 1
done"#;

impl Container {
    fn engine(&self, env: &Env) -> Command {
        Command::new(&self.engine, self.engine.parent().unwrap_or(Path::new("/")), env)
    }

    /// The error says what is missing.
    pub fn find_engine(scope: &Scope) -> Result<PathBuf, String> {
        let named = scope.env().text("GATES_CONTAINER_ENGINE").map_or(vec!["docker", "podman"], |engine| vec![engine]);
        let engine = named.iter().find_map(|name| scope.env().which(name, scope.root()));
        engine.ok_or_else(|| format!("a container engine, and {} is not on PATH", named.join(" or ")))
    }

    /// The id of the image that a run would use, if that is known without a pull.
    pub fn settled_image(scope: &Scope, keys: &config::Container) -> Option<String> {
        let is_pulled = scope.optional_text(keys.pull.as_ref()).ok()?.is_some_and(|pull| pull == "always");
        let engine = Container::find_engine(scope).ok().filter(|_| !is_pulled)?;
        let inspect = Command::new(engine, Path::new("/"), scope.env()).args(IMAGE_ID);
        let output = inspect.arg(scope.text(&keys.image).ok()?).output(b"").ok()?;
        String::from_utf8(output.stdout).ok().filter(|_| output.status.success())
    }

    /// Finds the engine and names a container. It is journalled before it exists.
    pub(crate) fn reserve(context: &Context) -> Result<Container, Failure> {
        let engine =
            Container::find_engine(context.scope).map_err(|what| Failure::CannotStart(format!("this needs {what}")))?;
        let container = Container {
            engine,
            name: format!("xtask-{}-{:08x}", context.session.id, host::random() as u32),
            env: Vec::new(),
        };
        context.session.journal_container.iter().try_for_each(|journal| journal(context.label, &container))?;
        Ok(container)
    }

    /// Runs the engine, and returns its answer. What it says beside that matters only when it fails.
    pub fn ask(
        &self,
        context: &Context,
        words: impl IntoIterator<Item = impl AsRef<std::ffi::OsStr>>,
    ) -> Result<String, Failure> {
        let (answer, remarks) = (OutputPipe::kept()?, OutputPipe::kept()?);
        let streams =
            Streams { stdin: None, stdout: Some(answer.pipe.try_clone()?), stderr: Some(remarks.pipe.try_clone()?) };
        let result = context.run(&self.engine(&context.env).args(words), streams);
        let [answer, remarks] = [answer, remarks].map(|tap| String::from_utf8_lossy(&tap.close()).trim().to_owned());
        match result {
            Err(Failure::Exit(_)) => Err(Failure::CannotStart(format!(
                "{} says: {}",
                self.engine.file_stem().unwrap_or_default().display(),
                if remarks.is_empty() { answer } else { remarks }.replace('\n', " ")
            ))),
            other => other.map(|()| answer),
        }
    }

    /// By its own word, since a `docker` may be Podman under that name.
    pub(crate) fn is_podman(&self, context: &Context) -> Result<bool, Failure> {
        Ok(self.ask(context, ["--version"])?.to_lowercase().contains("podman"))
    }

    /// Rootless Docker maps the calling user to 0, and any other to one who cannot write to the checkout.
    fn calling_user(&self, context: &Context) -> Result<String, Failure> {
        let is_rootless = self.ask(context, ["info", "--format", "{{.SecurityOptions}}"])?.contains("rootless");
        Ok(if is_rootless { "0:0".to_owned() } else { host::user_and_group() })
    }

    /// Has the image at hand as `pull` says, and returns its id.
    pub fn image(&self, context: &Context, keys: &config::Container) -> Result<String, Failure> {
        let (image, pull) = (context.scope.path_text(&keys.image)?, context.scope.optional_text(keys.pull.as_ref())?);
        let id = || self.ask(context, IMAGE_ID.into_iter().chain([image.as_str()]));
        match (pull.as_deref(), id()) {
            (Some("never"), Err(Failure::CannotStart(said))) => {
                Err(Failure::CannotStart(format!("the image {image} is not here, and `pull` is \"never\" ({said})")))
            }
            (Some("always"), _) | (_, Err(Failure::CannotStart(_))) => {
                context.say(&format!("pulling {image}"));
                self.ask(context, ["pull", "--", &image]).and_then(|_| id())
            }
            (_, found) => found,
        }
    }

    /// `shared` are the cache's folders, and `provided` its variables.
    pub fn start(
        &mut self,
        context: &Context,
        keys: &config::Container,
        image: &str,
        shared: &[PathBuf],
        provided: &[(String, String)],
    ) -> Result<(), Failure> {
        let (scope, is_podman) = (context.scope, self.is_podman(context)?);
        if Os::HERE == Os::Windows {
            return Err(Failure::CannotStart(
                "`container` needs a Linux host, since the root must have the same path inside".to_owned(),
            ));
        }
        let home = context.session.tmp.join(format!("{}-home", self.name));
        files::create_dir_all(&home)?;
        let mut words: Vec<String> = [
            "create",
            "--name",
            &self.name,
            "--init",
            "--entrypoint",
            "sh",
            "--env",
            &format!("HOME={}", files::slashed(&home)),
        ]
        .map(str::to_owned)
        .into();
        let mut option = |name: &str, value: String| words.extend([name.to_owned(), value]);
        let folders = [context.root(), &context.session.tmp]
            .into_iter()
            .chain(shared.iter().chain(scope.facts().dirs.values()).map(PathBuf::as_path));
        let borrowed = git::borrowed_folders(context.root());
        for (folder, access) in
            borrowed.iter().map(|folder| (folder.as_path(), ",readonly")).chain(folders.map(|folder| (folder, "")))
        {
            let folder = files::slashed(folder).replace('"', "\"\"");
            option("--mount", format!("type=bind,\"source={folder}\",\"target={folder}\"{access}"));
        }
        for mount in scope.optional_texts(keys.mounts.as_ref())? {
            let (from, rest) = mount.split_once(':').unwrap_or((&mount, &mount));
            let from = files::normalize(&context.root().join(from));
            // The engine would make it too, but as root.
            if !from.exists() {
                files::create_dir_all(&from)?;
            }
            option("--volume", format!("{}:{rest}", files::slashed(&from)));
        }
        match scope.optional_text(keys.user.as_ref())? {
            Some(user) => option("--user", user),
            None if is_podman => option("--userns", "keep-id".to_owned()),
            None => option("--user", self.calling_user(context)?),
        }
        scope.optional_text(keys.shm_size.as_ref())?.into_iter().for_each(|size| option("--shm-size", size));
        for gpus in scope
            .optional_text(keys.gpus.as_ref())?
            .filter(|gpus| !["", "false"].contains(&gpus.as_str()))
            .map(|gpus| gpus.replace("true", "all"))
            .iter()
        {
            if is_podman {
                option("--device", format!("nvidia.com/gpu={gpus}"))
            } else {
                option("--gpus", gpus.clone())
            }
        }
        words.extend(
            scope
                .optional_texts(keys.args.as_ref())?
                .into_iter()
                .chain([image, "-c", "while :; do sleep 3600; done"].map(str::to_owned)),
        );
        self.ask(context, words)?;
        self.attach(context, provided)
    }

    /// Starts the container if it stands still, and reads the image's own variables.
    pub(crate) fn attach(&mut self, context: &Context, provided: &[(String, String)]) -> Result<(), Failure> {
        self.ask(context, ["start", &self.name])?;
        let listed: Vec<String> =
            serde_json::from_str(&self.ask(context, ["inspect", "--format", "{{json .Config.Env}}", &self.name])?)
                .unwrap_or_default();
        self.env = listed
            .iter()
            .filter_map(|entry| entry.split_once('='))
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect();
        // The host's ccache is not inside, so its variables are of use only if the image has one.
        if !provided.is_empty() && self.ask(context, ["exec", &self.name, "sh", "-c", "command -v ccache"]).is_ok() {
            self.env.extend(provided.iter().map(|(name, value)| {
                (name.clone(), if name.ends_with("_LAUNCHER") { "ccache" } else { value }.to_owned())
            }));
        }
        Ok(())
    }

    /// What a command inside sees: the image's variables, the declared ones, the secrets and the cache's.
    pub(crate) fn env_inside(&self, scope: &Scope, outside: &Env) -> std::io::Result<Env> {
        let mut env = Env::default();
        env.set("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
        self.env.iter().for_each(|(name, value)| env.set(name, value));
        for name in scope.environment.declared.iter().chain(scope.secrets().keys()).chain(scope.facts().dirs.keys()) {
            outside.get(name).into_iter().for_each(|value| env.set(name, value));
        }
        env.prepend_path(scope.environment.own_path.clone()).map(|()| env)
    }

    /// `text` is for the container's `sh`.
    pub fn command(&self, context: &Context, text: &str, dir: &Path, env: &Env, reads_input: bool) -> Command {
        let variables = env.iter().filter_map(|(name, value)| {
            Some((name.to_str().filter(|name| crate::syntax::is_identifier(name))?, value.to_str()?))
        });
        let exports: String = variables.map(|(name, value)| format!("export {name}={}; ", quote(value))).collect();
        let engine = self.engine(&context.env).env(
            COMMAND_VARIABLE,
            format!("unset {COMMAND_VARIABLE}; {exports}cd {} && {text}", quote(&files::slashed(dir))),
        );
        let options =
            ["--env", COMMAND_VARIABLE, "--env", &format!("{STEP_VARIABLE}={}.", context.leash.id), &self.name];
        engine.arg("exec").args(reads_input.then_some("--interactive")).args(options).args([
            "sh",
            "-c",
            &format!("eval \"${COMMAND_VARIABLE}\""),
        ])
    }

    /// Ends the processes of one step, or of all. Ending the engine's client leaves them running.
    pub(crate) fn end_processes(&self, step: Option<u64>, env: &Env) {
        let mark = format!("{STEP_VARIABLE}={}", step.map(|id| format!("{id}.")).unwrap_or_default());
        let _ = self.engine(env).args(["exec", &self.name, "sh", "-c", END_MARKED, &mark]).output(b"");
    }

    /// It cannot be cancelled. The error is what the engine said.
    pub fn remove(&self, env: &Env) -> Result<(), String> {
        let output = self
            .engine(env)
            .args(["rm", "--force", "--volumes", &self.name])
            .output(b"")
            .map_err(|error| error.to_string())?;
        let said = String::from_utf8_lossy(&output.stderr).trim().to_owned();
        if output.status.success() || said.to_lowercase().contains("no such container") { Ok(()) } else { Err(said) }
    }
}
