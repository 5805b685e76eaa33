//! Python environments, for hooks and for tools from PyPI.

use std::path::{Path, PathBuf};

use crate::host::Os;
use crate::host::env::Env;
use crate::host::process::Command;
use crate::step::{Context, Failure};
use crate::store::InstallDir;

pub(crate) fn programs_in(environment: &Path) -> PathBuf {
    environment.join(if Os::HERE == Os::Windows { "Scripts" } else { "bin" })
}

fn interpreter_in(environment: &Path) -> PathBuf {
    programs_in(environment).join(format!("python{}", Os::HERE.exe_suffix()))
}

/// An upgrade of the system's Python leaves the link to it dangling.
pub fn is_usable(environment: &Path) -> bool {
    interpreter_in(environment).is_file()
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
    let names = match (version, number) {
        // On Windows `python3` is often only the Store's advertisement.
        (None, _) | (_, Some("3")) if Os::HERE == Os::Windows => vec!["python".to_owned(), "python3".to_owned()],
        (None, _) | (_, Some("3")) => vec!["python3".to_owned(), "python".to_owned()],
        (_, Some(number)) => vec![format!("python{number}")],
        (Some(other), None) => vec![other.to_owned()],
    };
    if let Some(python) = names.iter().find_map(|name| context.command(name).ok()) {
        return Ok(python);
    }
    if Os::HERE == Os::Windows
        && let Ok(launcher) = context.command("py")
    {
        return Ok(launcher.arg(format!("-{}", number.unwrap_or("3"))));
    }
    Err(Failure::CannotStart(format!("{} is needed and is not on PATH; install it, or uv", names[0])))
}

/// An environment in `folder` with these packages. A path among them is taken from `from`.
pub fn ensure(
    context: &Context,
    folder: &Path,
    version: Option<&str>,
    packages: &[String],
    from: &Path,
) -> Result<InstallDir, Failure> {
    context.install_once(folder, &is_usable, |folder| build(context, folder, version, packages, from))
}

pub(super) fn build(
    context: &Context,
    folder: &Path,
    version: Option<&str>,
    packages: &[String],
    from: &Path,
) -> Result<(), Failure> {
    context.say(&format!("installing a Python environment with: {}", packages.join(" ")));
    let install = match context.command("uv") {
        Ok(uv) => {
            let mut create = uv.clone().args(["venv", "--no-project"]);
            match (interpreter(context, version), version) {
                (Ok(python), _) if python.args.is_empty() => create = create.arg("--python").arg(python.program),
                // uv finds or fetches it.
                (_, Some(version)) => create = create.args(["--python", version]),
                (_, None) => {}
            }
            context.run_quietly(&create.arg(folder))?;
            uv.args(["pip", "install", "--python"]).arg(interpreter_in(folder))
        }
        Err(_) => {
            context.run_quietly(&interpreter(context, version)?.args(["-m", "venv"]).arg(folder))?;
            Command::new(interpreter_in(folder), from, &context.env).args([
                "-m",
                "pip",
                "install",
                "--disable-pip-version-check",
            ])
        }
    };
    if packages.is_empty() {
        Ok(())
    } else {
        context.run_quietly(&Command { dir: from.to_owned(), ..install }.args(packages))
    }
}
