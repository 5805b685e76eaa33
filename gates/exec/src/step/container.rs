//! Running a step's commands in its gate's container.
//!
//! A command, its folder and its variables travel as shell text in one variable of the engine's client,
//! so no secret is on the engine's command line.

use std::ffi::OsStr;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::container_gpus;
use super::context::Context;
use super::report::Failure;
use gates_config::eval::{Container, Scope};
use gates_config::syntax::{self, quote};
use gates_host::cancel::CancelToken;
use gates_host::compilers::HOST_COMPILERS;
use gates_host::env::Env;
use gates_host::process::{Command, Owner, RunId, Stdio};
use gates_host::{Os, files, git};

const IMAGE_ID: [&str; 5] = ["image", "inspect", "--format", "{{.Id}}", "--"];
const COMMAND_VARIABLE: &str = "XTASK_COMMAND";
/// Marks a step's processes inside, where the host's means of finding them do not reach.
const STEP_VARIABLE: &str = "XTASK_STEP";

/// The same in every run, since CMake remembers where its compilers are.
const WRAPPERS_INSIDE: &str = "/tmp/xtask-compilers";

/// Cleanup waits for this, and the script goes on inside even if its client is ended.
const END_TIMEOUT: Duration = Duration::from_millis(2500);
const REMOVE_TIMEOUT: Duration = Duration::from_secs(120);
const INSPECT_TIMEOUT: Duration = Duration::from_secs(10);
const REVIVE_ATTEMPTS: u32 = 50;
const REVIVE_PAUSE: Duration = Duration::from_millis(100);

/// Asks the marked processes to end, and after a second makes them.
const END_MARKED: &str = r#"for signal in TERM KILL; do
  found=
  for process in /proc/[0-9]*; do
    case $(tr '\0' ' ' <"$process/environ") in *"$0"*) kill -$signal "${process#/proc/}" && found=1 ;; esac
  done 2>/dev/null
  [ -n "$found" ] && [ $signal = TERM ] || exit 0
  sleep 1
done"#;

/// What the engine does with a container.
pub trait ContainerCommands {
    /// Finds the engine and picks a name. Nothing is created. The error says what is missing.
    fn with_new_name(scope: &Scope, run: RunId) -> Result<Container, String>;

    /// The error says what is missing.
    fn find_engine(scope: &Scope) -> Result<PathBuf, String>;

    fn engine(&self, env: &Env) -> Command;

    /// The id of the image that a run would use, if that is known without a pull.
    fn local_image_id(
        scope: &Scope,
        keys: &gates_config::ContainerKeys,
        owner: &Owner,
    ) -> Option<String>;

    /// Runs the engine, and returns its answer. What it says beside that matters only when it fails.
    fn query(
        &self,
        context: &Context,
        words: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Result<String, Failure>;

    /// Asks the engine itself, since a `docker` may be Podman under that name.
    fn is_podman(&self, context: &Context) -> Result<bool, Failure>;

    /// Rootless Docker maps the calling user to 0, and any other to one who cannot write to the checkout.
    fn calling_user(&self, context: &Context) -> Result<String, Failure>;

    /// Pulls the image if `pull` says so, and returns its id.
    fn image(
        &self,
        context: &Context,
        keys: &gates_config::ContainerKeys,
    ) -> Result<String, Failure>;

    /// Creates the container, with `cache_folder` mounted too. `leased_gpus` take the place of its own `gpus`.
    fn create(
        &self,
        context: &Context,
        keys: &gates_config::ContainerKeys,
        image: &str,
        cache_folder: Option<&Path>,
        leased_gpus: Option<&[String]>,
    ) -> Result<(), Failure>;

    fn options(
        &self,
        context: &Context,
        keys: &gates_config::ContainerKeys,
        leased_gpus: Option<&[String]>,
    ) -> Result<Vec<(&'static str, String)>, Failure>;

    /// Starts the container, and reads the image's own variables. `ccache` are the compiler cache's.
    fn start(&mut self, context: &Context, ccache: &[(String, String)]) -> Result<(), Failure>;

    /// Puts links to the image's ccache before its compilers. ccache passes over such a link when it is the launcher.
    fn wrap_compilers(&mut self, context: &Context) -> Result<(), Failure>;

    /// Starts the container again if it has stopped, as it does when it runs out of memory or is killed.
    fn revive(&self, context: &Context) -> Result<(), Failure>;

    /// What a command inside sees: the image's variables, the declared ones, the secrets and the cache's.
    fn env_inside(&self, scope: &Scope, outside: &Env) -> io::Result<Env>;

    /// `text` is for the container's `sh`.
    fn command(
        &self,
        context: &Context,
        text: &str,
        dir: &Path,
        env: &Env,
        stdio: &Stdio,
    ) -> Command;

    /// Ends the processes of one attempt, or of all. Ending the engine's client leaves them running.
    fn end_processes(&self, mark: Option<u64>, env: &Env, owner: &Owner);

    /// The error is what the engine said.
    fn remove(&self, env: &Env, owner: &Owner) -> io::Result<()>;
}

impl ContainerCommands for Container {
    fn with_new_name(scope: &Scope, run: RunId) -> Result<Container, String> {
        let name = format!("xtask-{run}-{:08x}", gates_host::random() as u32);
        Ok(Container {
            engine: Container::find_engine(scope)?,
            name,
            env: Vec::new(),
        })
    }

    fn find_engine(scope: &Scope) -> Result<PathBuf, String> {
        let named = scope
            .env()
            .text("GATES_CONTAINER_ENGINE")
            .map_or(vec!["docker", "podman"], |engine| vec![engine]);
        let engine = named
            .iter()
            .find_map(|name| scope.env().which(name, scope.root()));
        engine.ok_or_else(|| {
            format!(
                "a container engine, and {} is not on PATH",
                named.join(" or ")
            )
        })
    }

    fn engine(&self, env: &Env) -> Command {
        Command::new(
            &self.engine,
            self.engine.parent().unwrap_or(Path::new("/")),
            env,
        )
    }

    fn local_image_id(
        scope: &Scope,
        keys: &gates_config::ContainerKeys,
        owner: &Owner,
    ) -> Option<String> {
        if scope
            .optional_text(keys.pull.as_ref())
            .ok()?
            .is_some_and(|pull| pull == "always")
        {
            return None;
        }

        let inspect = Command::new(
            Container::find_engine(scope).ok()?,
            Path::new("/"),
            scope.env(),
        )
        .args(IMAGE_ID);
        let inspect = inspect.arg(scope.text(&keys.image).ok()?);
        let output = inspect
            .run(&owner.with_timeout(INSPECT_TIMEOUT), Stdio::ANSWER)
            .ok()?;
        if output.exit.success() {
            String::from_utf8(output.stdout).ok()
        } else {
            None
        }
    }

    fn query(
        &self,
        context: &Context,
        words: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Result<String, Failure> {
        let output = self
            .engine(&context.env)
            .args(words)
            .run(context.owner, Stdio::ANSWER)?;
        let [answer, remarks] = [output.stdout, output.stderr]
            .map(|said| String::from_utf8_lossy(&said).trim().to_owned());
        if output.exit.success() {
            return Ok(answer);
        }
        let said = if remarks.is_empty() { answer } else { remarks };
        let engine = self.engine.file_stem().unwrap_or_default().display();
        Err(Failure::CannotStart(format!(
            "{engine} says: {}",
            said.replace('\n', " ")
        )))
    }

    fn is_podman(&self, context: &Context) -> Result<bool, Failure> {
        Ok(self
            .query(context, ["--version"])?
            .to_lowercase()
            .contains("podman"))
    }

    fn calling_user(&self, context: &Context) -> Result<String, Failure> {
        let is_rootless = self
            .query(context, ["info", "--format", "{{.SecurityOptions}}"])?
            .contains("rootless");
        Ok(if is_rootless {
            "0:0".to_owned()
        } else {
            gates_host::user_and_group()
        })
    }

    fn image(
        &self,
        context: &Context,
        keys: &gates_config::ContainerKeys,
    ) -> Result<String, Failure> {
        let image = context.scope.path_text(&keys.image)?;
        let pull = context.scope.optional_text(keys.pull.as_ref())?;
        let id = || self.query(context, IMAGE_ID.into_iter().chain([image.as_str()]));
        match (pull.as_deref(), id()) {
            (Some("never"), Err(Failure::CannotStart(said))) => Err(Failure::CannotStart(format!(
                "the image {image} is not here, and `pull` is \"never\" ({said})"
            ))),
            (Some("always"), _) | (_, Err(Failure::CannotStart(_))) => {
                context.say(&format!("pulling {image}"));
                self.query(context, ["pull", "--", &image])?;
                id()
            }
            (_, found) => found,
        }
    }

    fn create(
        &self,
        context: &Context,
        keys: &gates_config::ContainerKeys,
        image: &str,
        cache_folder: Option<&Path>,
        leased_gpus: Option<&[String]>,
    ) -> Result<(), Failure> {
        if Os::HERE == Os::Windows {
            let reason =
                "`container` needs a Linux host, since the root must have the same path inside";
            return Err(Failure::CannotStart(reason.to_owned()));
        }

        let home = context.scratch.path().join(format!("{}-home", self.name));
        files::create_dir_all(&home)?;
        let mut words = Vec::from(
            [
                "create",
                "--name",
                &self.name,
                "--init",
                "--entrypoint",
                "sh",
            ]
            .map(str::to_owned),
        );
        words.extend([
            "--env".to_owned(),
            format!("HOME={}", files::slashed(&home)),
        ]);
        for (option, value) in [
            mounts(context, keys, cache_folder)?,
            self.options(context, keys, leased_gpus)?,
        ]
        .concat()
        {
            words.extend([option.to_owned(), value]);
        }

        words.extend(context.scope.optional_texts(keys.args.as_ref())?);

        // By its last word, another run can tell that this container still holds a lease.
        words.extend([image, "-c", "while :; do sleep 3600; done", &self.name].map(str::to_owned));
        self.query(context, words)?;
        Ok(())
    }

    fn options(
        &self,
        context: &Context,
        keys: &gates_config::ContainerKeys,
        leased_gpus: Option<&[String]>,
    ) -> Result<Vec<(&'static str, String)>, Failure> {
        let scope = context.scope;
        let is_podman = self.is_podman(context)?;
        let mut options = vec![match scope.optional_text(keys.user.as_ref())? {
            Some(user) => ("--user", user),
            None if is_podman => ("--userns", "keep-id".to_owned()),
            None => ("--user", self.calling_user(context)?),
        }];
        if let Some(size) = scope.optional_text(keys.shm_size.as_ref())? {
            options.push(("--shm-size", size));
        }

        let gpus = match leased_gpus {
            Some([]) => String::new(),
            Some(uuids) => format!("\"device={}\"", uuids.join(",")),
            None => scope.optional_text(keys.gpus.as_ref())?.unwrap_or_default(),
        };

        options.extend(container_gpus::options(&gpus, is_podman));
        Ok(options)
    }

    fn start(&mut self, context: &Context, ccache: &[(String, String)]) -> Result<(), Failure> {
        self.query(context, ["start", &self.name])?;
        let listed = self.query(
            context,
            ["inspect", "--format", "{{json .Config.Env}}", &self.name],
        )?;
        let listed: Vec<String> = serde_json::from_str(&listed).unwrap_or_default();
        let pairs = listed.iter().filter_map(|entry| entry.split_once('='));
        self.env = pairs
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect();

        // The host's ccache is not inside, so its variables are of use only if the image has one.
        if !ccache.is_empty()
            && self
                .query(
                    context,
                    ["exec", &self.name, "sh", "-c", "command -v ccache"],
                )
                .is_ok()
        {
            for (name, value) in ccache.iter().filter(|(_, value)| !value.is_empty()) {
                self.env.push((
                    name.clone(),
                    if name.ends_with("_LAUNCHER") {
                        "ccache"
                    } else {
                        value
                    }
                    .to_owned(),
                ));
            }
        }
        Ok(())
    }

    fn wrap_compilers(&mut self, context: &Context) -> Result<(), Failure> {
        let has_launcher = |language: &str| {
            self.env
                .iter()
                .any(|(name, _)| *name == format!("CMAKE_{language}_COMPILER_LAUNCHER"))
        };

        if !has_launcher("C") {
            context.say("the compilers are not wrapped: in a container that needs `compiler = \"ccache\"`, and ccache in the image");
            return Ok(());
        }

        let nvcc = if has_launcher("CUDA") { "nvcc" } else { "" };
        let script = format!(
            "mkdir -p $0 && for name in {} {nvcc}; do ! command -v $name >&2 || ln -sf \"$(command -v ccache)\" $0/$name; done && echo \"$0:$PATH\"",
            HOST_COMPILERS.join(" ")
        );
        let path = self.query(
            context,
            ["exec", &self.name, "sh", "-c", &script, WRAPPERS_INSIDE],
        )?;
        self.env.push(("PATH".to_owned(), path));
        Ok(())
    }

    fn revive(&self, context: &Context) -> Result<(), Failure> {
        // For a moment the engine may still take a dying container for a running one, and not start it.
        for _ in 0..REVIVE_ATTEMPTS {
            if self
                .query(context, ["exec", &self.name, "sh", "-c", ":"])
                .is_ok()
            {
                return Ok(());
            }

            context.cancel().sleep(REVIVE_PAUSE)?;
            self.query(context, ["start", &self.name])?;
        }
        Ok(())
    }

    fn env_inside(&self, scope: &Scope, outside: &Env) -> io::Result<Env> {
        let mut env = Env::default();
        env.set(
            "PATH",
            "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        );
        for (name, value) in &self.env {
            env.set(name, value);
        }

        for name in scope
            .environment
            .declared
            .iter()
            .chain(scope.secrets().keys())
            .chain(scope.facts().dirs.keys())
        {
            if let Some(value) = outside.get(name) {
                env.set(name, value);
            }
        }

        env.prepend_path(scope.environment.own_path.clone())?;
        Ok(env)
    }

    fn command(
        &self,
        context: &Context,
        text: &str,
        dir: &Path,
        env: &Env,
        stdio: &Stdio,
    ) -> Command {
        let mut script = format!("unset {COMMAND_VARIABLE}; ");
        for (name, value) in env.iter() {
            if let (Some(name), Some(value)) = (name.to_str(), value.to_str())
                && syntax::is_identifier(name)
            {
                script += &format!("export {name}={}; ", quote(value));
            }
        }

        script += &format!("cd {} && {text}", quote(&files::slashed(dir)));
        let mut command = self
            .engine(&context.env)
            .env(COMMAND_VARIABLE, script)
            .arg("exec");
        if let Stdio::Files {
            stdin: Some(stdin),
            stdout,
            ..
        } = stdio
        {
            command = command.arg("--interactive");
            if stdin.is_terminal() && stdout.is_terminal() {
                command = command.arg("--tty");
            }
        }

        command
            .args([
                "--env",
                COMMAND_VARIABLE,
                "--env",
                &format!("{STEP_VARIABLE}={}.", context.mark),
                &self.name,
            ])
            .args(["sh", "-c", &format!("eval \"${COMMAND_VARIABLE}\"")])
    }

    fn end_processes(&self, mark: Option<u64>, env: &Env, owner: &Owner) {
        let mark = format!(
            "{STEP_VARIABLE}={}",
            mark.map(|mark| format!("{mark}.")).unwrap_or_default()
        );
        let command = self
            .engine(env)
            .args(["exec", &self.name, "sh", "-c", END_MARKED, &mark]);
        let _ = command.run(&beyond_cancel(owner, END_TIMEOUT), Stdio::ANSWER);
    }

    fn remove(&self, env: &Env, owner: &Owner) -> io::Result<()> {
        // Its containers went with it, or can never be removed by it.
        if !self.engine.exists() {
            return Ok(());
        }

        let command = self
            .engine(env)
            .args(["rm", "--force", "--volumes", &self.name]);
        let output = command.run(&beyond_cancel(owner, REMOVE_TIMEOUT), Stdio::ANSWER)?;
        let said = String::from_utf8_lossy(&output.stderr).trim().to_owned();
        if output.exit.success() || said.to_lowercase().contains("no such container") {
            return Ok(());
        }

        Err(io::Error::other(said))
    }
}

/// For work that follows a cancel, and so must not be stopped by it.
fn beyond_cancel(owner: &Owner, timeout: Duration) -> Owner {
    owner.with_token(CancelToken::default().with_timeout(timeout))
}

/// The root, `tmp` and the caches have the same paths inside. `mounts` adds more.
fn mounts(
    context: &Context,
    keys: &gates_config::ContainerKeys,
    cache_folder: Option<&Path>,
) -> Result<Vec<(&'static str, String)>, Failure> {
    let bind = |folder: &Path, access: &str| {
        let folder = files::slashed(folder).replace('"', "\"\"");
        (
            "--mount",
            format!("type=bind,\"source={folder}\",\"target={folder}\"{access}"),
        )
    };

    let mut mounts: Vec<_> = git::borrowed_folders(context.root())
        .iter()
        .map(|folder| bind(folder, ",readonly"))
        .collect();
    let lasting = context.scope.facts().dirs.values().map(PathBuf::as_path);
    for folder in [context.root(), context.scratch.path()]
        .into_iter()
        .chain(cache_folder)
        .chain(lasting)
    {
        mounts.push(bind(folder, ""));
    }

    for mount in context.scope.optional_texts(keys.mounts.as_ref())? {
        let (from, rest) = mount.split_once(':').unwrap_or((&mount, &mount));
        let from = files::normalize(&context.root().join(from));

        // The engine would make it too, but as root.
        if !from.exists() {
            files::create_dir_all(&from)?;
        }

        mounts.push(("--volume", format!("{}:{rest}", files::slashed(&from))));
    }
    Ok(mounts)
}
