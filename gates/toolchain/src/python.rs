//! Python environments, for hooks and for tools from PyPI.

use std::path::{Path, PathBuf};

use gates_exec::step::{Context, Failure};
use gates_host::env::Env;
use gates_host::process::Command;
use gates_host::store::InstallDir;
use gates_host::{Os, files};

pub(crate) fn programs_in(environment: &Path) -> PathBuf {
    environment.join(if Os::HERE == Os::Windows {
        "Scripts"
    } else {
        "bin"
    })
}

fn interpreter_in(environment: &Path) -> PathBuf {
    programs_in(environment).join(format!("python{}", Os::HERE.exe_suffix()))
}

/// Holds the folder in which the environment was built, since its scripts name that.
const PLACE_FILE: &str = "xtask-place";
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

/// False once the Python that it was made from is gone or has another version, or the folder has moved.
pub fn is_usable(environment: &Path) -> bool {
    let Ok(python) = files::canonical(&interpreter_in(environment)) else {
        return false;
    };

    let name = python.file_name().unwrap_or_default().to_string_lossy();
    let has_its_packages =
        !name.starts_with("python3.") || environment.join("lib").join(&*name).is_dir();
    let read = |name: &str| std::fs::read_to_string(environment.join(name));
    let settings = read("pyvenv.cfg").unwrap_or_default();
    let base = settings
        .lines()
        .find_map(|line| line.strip_prefix("home = "));
    has_its_packages
        && base.is_none_or(|base| Path::new(base).is_dir())
        && read(PLACE_FILE)
            .ok()
            .is_none_or(|place| place == files::slashed(environment))
}

/// What running inside the environment takes.
pub fn activate(environment: &Path, env: &mut Env) -> std::io::Result<()> {
    env.set("VIRTUAL_ENV", environment);
    env.remove("PYTHONHOME");
    env.prepend_path([programs_in(environment)])
}

/// `version` is a name such as `python3.11`, a number, or a path.
fn interpreter(context: &Context, version: Option<&str>) -> Result<Command, Failure> {
    let number = version
        .map(|version| version.trim_start_matches("python"))
        .filter(|number| number.starts_with(|c: char| c.is_ascii_digit()));
    let name = match (version, number) {
        (_, Some(number)) => format!("python{number}"),
        (Some(other), None) => other.to_owned(),
        (None, None) => "python3".to_owned(),
    };

    let found = context.command(&name).or_else(|error| {
        if name == "python3" {
            context.command("python")
        } else {
            Err(error)
        }
    });
    found.map_err(|_| {
        Failure::CannotStart(format!(
            "{name} is needed and is not on PATH; install it, or uv"
        ))
    })
}

/// An environment in `folder` with these packages. A path among them is taken from `from`.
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

pub(super) fn build(
    context: &Context,
    folder: &Path,
    version: Option<&str>,
    packages: &[String],
    from: &Path,
) -> Result<(), Failure> {
    context.say(&format!(
        "installing a Python environment with: {}",
        packages.join(" ")
    ));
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

    let pip = Command::new(interpreter_in(folder), from, &context.env).args(["-m", "pip"]);

    // uv is faster, and reads none of pip's settings, such as a company's index.
    if let Ok(uv) = context.command("uv")
        && !has_settings(context, &pip)?
    {
        let install = uv
            .args(["pip", "install", "--python"])
            .arg(interpreter_in(folder))
            .args(packages);
        return context.run_quietly(&Command {
            dir: from.to_owned(),
            ..install
        });
    }

    let install = pip
        .args(["install", "--disable-pip-version-check", "--no-user"])
        .args(packages);
    context.run_quietly(&install).inspect_err(|_| {
        let names = context.env.iter().map(|(name, _)| name.to_string_lossy());
        let names = Vec::from_iter(names.filter(|name| name.starts_with("PIP_")));
        if !names.is_empty() {
            context.say(&format!(
                "these variables override pip.conf: {}",
                names.join(", ")
            ));
        }
    })
}

/// Makes an environment with pip in it, which hooks such as mypy call.
fn create(context: &Context, folder: &Path, version: Option<&str>) -> Result<(), Failure> {
    let python = interpreter(context, version);
    let with_venv = |python: Command| python.args(["-m", "venv"]).arg(folder);
    let Ok(uv) = context.command("uv") else {
        return context.run_quietly(&with_venv(python?));
    };

    let mut with_uv = uv.args(["venv", "--no-project"]);
    match (python, version) {
        (Ok(python), _) if context.collect(&with_venv(python.clone()))?.0.success() => {
            return Ok(());
        }
        // Debian keeps venv in a package of its own.
        (Ok(python), _) if python.args.is_empty() => {
            with_uv = with_uv.arg("--python").arg(python.program)
        }
        // uv finds or fetches it.
        (_, Some(version)) => with_uv = with_uv.args(["--python", version]),
        (_, None) => {}
    }

    files::remove(folder)?;
    if context
        .collect(&with_uv.clone().arg("--seed").arg(folder))?
        .0
        .success()
    {
        return Ok(());
    }

    context.say("uv cannot fetch pip, so this environment has none");
    files::remove(folder)?;
    context.run_quietly(&with_uv.arg(folder))
}

/// Whether pip's files or variables say anything that bears on an install.
fn has_settings(context: &Context, pip: &Command) -> Result<bool, Failure> {
    let (exit, listed) = context.collect(&pip.clone().args(["config", "list"]))?;
    let matters = |line: &str| !line.contains(".disable-pip-version-check=");
    Ok(exit.success() && String::from_utf8_lossy(&listed).lines().any(matters))
}
