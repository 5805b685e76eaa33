//! Python environments, for hooks and for tools from PyPI.

use std::io;
use std::path::{Path, PathBuf};

use gates_exec::step::{Context, Failure};
use gates_host::env::Env;
use gates_host::process::Command;
use gates_host::store::InstallDir;
use gates_host::{Os, files};
use tracing::debug;

use crate::version::starts_with_digit;

/// Holds the folder in which the environment was built, since its scripts name that folder.
const PLACE_FILE: &str = "xtask-place";
const DEFAULT_PYTHON: &str = "python3";

/// These would send the packages elsewhere, or leave some out.
const STRAY_VARIABLES: [&str; 10] = [
    "PIP_USER",
    "PIP_TARGET",
    "PIP_PREFIX",
    "PIP_ROOT",
    "PIP_PYTHON",
    "PIP_DRY_RUN",
    "PIP_NO_DEPS",
    "PIP_REQUIRE_HASHES",
    "PYTHONHOME",
    "PYTHONPATH",
];

#[derive(Debug, thiserror::Error)]
#[error("{0} is needed and is not on PATH; install it, or uv")]
struct NoInterpreter(String);

impl From<NoInterpreter> for Failure {
    fn from(error: NoInterpreter) -> Failure {
        Failure::cannot_start(error)
    }
}

/// Why an environment must be built again.
#[derive(Debug, thiserror::Error)]
enum Broken {
    #[error("the Python that it was made from is gone")]
    PythonGone,
    #[error("its Python has changed to another version")]
    OtherVersion,
    #[error("it was built in another folder")]
    Moved,
}

pub(crate) fn programs_in(environment: &Path) -> PathBuf {
    match Os::HERE {
        Os::Windows => environment.join("Scripts"),
        Os::Linux => environment.join("bin"),
    }
}

fn interpreter_in(environment: &Path) -> PathBuf {
    programs_in(environment).join(format!("python{}", Os::HERE.exe_suffix()))
}

/// False once the environment has moved, or its Python is gone or has another version.
pub fn is_usable(environment: &Path) -> bool {
    check(environment)
        .inspect_err(|why| debug!("{} is not usable: {why}", environment.display()))
        .is_ok()
}

fn check(environment: &Path) -> Result<(), Broken> {
    let python = files::canonical(&interpreter_in(environment)).map_err(|_| Broken::PythonGone)?;

    // The packages are in a folder such as `lib/python3.11`, which no other version reads.
    if let Some(name) = python.file_name()
        && name.as_encoded_bytes().starts_with(b"python3.")
        && !environment.join("lib").join(name).is_dir()
    {
        return Err(Broken::OtherVersion);
    }

    if let Some(settings) = read_if_exact(&environment.join("pyvenv.cfg"))
        && let Some(base) = settings
            .lines()
            .find_map(|line| line.strip_prefix("home = "))
        && !Path::new(base).is_dir()
    {
        return Err(Broken::PythonGone);
    }

    if let Some(place) = read_if_exact(&environment.join(PLACE_FILE))
        && place != files::slashed(environment)
    {
        return Err(Broken::Moved);
    }
    Ok(())
}

/// Reads a file that names a folder. Unlike `text::read`, it replaces no byte, since that would
/// name another folder, and a valid environment would be rebuilt.
fn read_if_exact(path: &Path) -> Option<String> {
    std::fs::read_to_string(path)
        .inspect_err(|error| debug!("{} is not checked: {error}", path.display()))
        .ok()
}

/// Changes `env` so that programs run inside the environment.
pub fn activate(environment: &Path, env: &mut Env) -> io::Result<()> {
    env.set("VIRTUAL_ENV", environment);
    env.remove("PYTHONHOME");
    env.prepend_path([programs_in(environment)])
}

/// Opens the environment in `folder`, after building it with these packages if nobody has.
///
/// `version` is a name such as `python3.11`, a number, or a path. A package that is a relative path
/// starts at `from`.
pub fn ensure(
    context: &Context,
    folder: &Path,
    version: Option<&str>,
    packages: &[String],
    from: &Path,
) -> Result<InstallDir, Failure> {
    context.install_once(folder, &is_usable, |folder| {
        build(context, folder, version, packages, from)
    })
}

/// As [`ensure`], for a caller that holds the folder's lock already.
pub(crate) fn build(
    context: &Context,
    folder: &Path,
    version: Option<&str>,
    packages: &[String],
    from: &Path,
) -> Result<(), Failure> {
    let listed = packages.join(" ");
    context.say(&format!("installing a Python environment with: {listed}"));

    let mut env = context.env.clone();
    for name in STRAY_VARIABLES {
        env.remove(name);
    }
    let context = &Context { env, ..*context };

    create(context, folder, version)?;
    files::write_atomic(&folder.join(PLACE_FILE), files::slashed(folder).as_bytes())?;

    if packages.is_empty() {
        return Ok(());
    }
    install_packages(context, folder, packages, from)
}

fn install_packages(
    context: &Context,
    folder: &Path,
    packages: &[String],
    from: &Path,
) -> Result<(), Failure> {
    let python = interpreter_in(folder);
    let pip = Command::new(&python, from, &context.env).args(["-m", "pip"]);

    // uv is faster, but reads none of pip's settings, such as a company's index.
    if let Ok(mut uv) = context.command("uv")
        && !has_settings(context, &pip)?
    {
        debug!("installing with uv, since pip has no settings");
        uv.dir = from.to_owned();
        let install = uv.args(["pip", "install", "--python"]).arg(python);
        return context.run_quietly(&install.args(packages));
    }

    debug!("installing with pip, since it has settings or there is no uv");
    let install = pip
        .args(["install", "--disable-pip-version-check", "--no-user"])
        .args(packages);
    context
        .run_quietly(&install)
        .inspect_err(|_| mention_pip_variables(context))
}

/// Whether pip's files or variables say anything that bears on an install.
fn has_settings(context: &Context, pip: &Command) -> Result<bool, Failure> {
    let (exit, listed) = context.collect(&pip.clone().args(["config", "list"]))?;
    if !exit.success() {
        return Ok(false);
    }

    Ok(String::from_utf8_lossy(&listed)
        .lines()
        .any(|line| !line.contains(".disable-pip-version-check=")))
}

fn mention_pip_variables(context: &Context) {
    let names: Vec<_> = context
        .env
        .iter()
        .map(|(name, _)| name.to_string_lossy())
        .filter(|name| name.starts_with("PIP_"))
        .collect();

    if !names.is_empty() {
        let listed = names.join(", ");
        context.say(&format!("these variables override pip.conf: {listed}"));
    }
}

/// Makes an environment with pip in it, which hooks such as mypy call.
fn create(context: &Context, folder: &Path, version: Option<&str>) -> Result<(), Failure> {
    let python = find_interpreter(context, version);
    let Ok(uv) = context.command("uv") else {
        return context.run_quietly(&venv_command(python?, folder));
    };

    // Python's own venv may fail, since Debian keeps it in a package of its own.
    if let Ok(python) = &python
        && succeeds(context, &venv_command(python.clone(), folder))?
    {
        return Ok(());
    }

    debug!("uv makes the environment, since Python or its venv is missing");
    let mut uv_venv = uv.args(["venv", "--no-project"]);
    if let Ok(python) = python
        && python.args.is_empty()
    {
        uv_venv = uv_venv.arg("--python").arg(python.program);
    } else if let Some(version) = version {
        // uv finds or fetches that version.
        uv_venv = uv_venv.args(["--python", version]);
    }

    files::remove(folder)?;
    if succeeds(context, &uv_venv.clone().arg("--seed").arg(folder))? {
        return Ok(());
    }

    context.say("uv cannot fetch pip, so this environment has none");
    files::remove(folder)?;
    context.run_quietly(&uv_venv.arg(folder))
}

fn venv_command(python: Command, folder: &Path) -> Command {
    python.args(["-m", "venv"]).arg(folder)
}

fn succeeds(context: &Context, command: &Command) -> Result<bool, Failure> {
    let (exit, _) = context.collect(command)?;
    Ok(exit.success())
}

fn find_interpreter(context: &Context, version: Option<&str>) -> Result<Command, NoInterpreter> {
    let name = interpreter_name(version);

    let mut found = context.command(&name);
    if found.is_err() && name == DEFAULT_PYTHON {
        found = context.command("python");
    }
    found.map_err(|_| NoInterpreter(name))
}

fn interpreter_name(version: Option<&str>) -> String {
    let Some(version) = version else {
        return DEFAULT_PYTHON.to_owned();
    };

    let number = version.trim_start_matches("python");
    if starts_with_digit(number) {
        format!("python{number}")
    } else {
        version.to_owned()
    }
}
