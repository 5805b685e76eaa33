//! Whether a CUDA toolkit accepts the host compiler.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use super::cuda;
use super::missing::HostProblem;
use super::version::Versions;
use crate::host::env::Env;
use crate::host::{Os, files};

const USUAL_COMPILER: &str = match Os::HERE {
    Os::Linux => "gcc",
    Os::Windows => "cl",
};

/// The newest host compilers that a toolkit takes, as its own header states them.
#[derive(Debug, Default, PartialEq)]
struct Limits {
    gcc: Option<u64>,
    clang: Option<u64>,
    /// Of `_MSC_VER`.
    msvc: Option<RangeInclusive<u64>>,
}

impl Limits {
    fn of_toolkit(nvcc: &Path) -> Option<Limits> {
        let root = cuda::root_of(nvcc);
        let mut folders = std::iter::once(root.to_owned()).chain(cuda::versioned(&root.join("targets"), ""));
        let header =
            folders.find_map(|folder| std::fs::read_to_string(folder.join("include/crt/host_config.h")).ok())?;
        Some(Limits::parse(&header))
    }

    fn parse(header: &str) -> Limits {
        let conditions = || header.lines().filter(|line| line.starts_with("#if") && !line.contains("GRCO"));
        let msvc_range = |line: &str| {
            let oldest = number_after(line, "_MSC_VER < ")?;
            let newest = match number_after(line, "_MSC_VER >= ") {
                Some(first_refused) => first_refused.checked_sub(1)?,
                None => number_after(line, "_MSC_VER > ")?,
            };
            Some(oldest..=newest)
        };
        Limits {
            gcc: conditions().find_map(|line| number_after(line, "__GNUC__ > ")),
            clang: conditions().find_map(|line| number_after(line, "__clang_major__ >= ")?.checked_sub(1)),
            msvc: conditions().find_map(msvc_range),
        }
    }
}

/// The values of `_MSC_VER` that a toolkit takes.
pub(super) fn accepted_msvc(nvcc: &Path) -> Option<RangeInclusive<u64>> {
    Limits::of_toolkit(nvcc)?.msvc
}

fn number_after(line: &str, text: &str) -> Option<u64> {
    let rest = line.split_once(text)?.1.trim_start();
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// The one that a variable names, if any does.
fn named_compiler(env: &Env) -> Option<PathBuf> {
    let path = PathBuf::from(env.get("CUDAHOSTCXX").or(env.get("NVCC_CCBIN"))?);
    Some(if path.is_dir() { path.join(USUAL_COMPILER) } else { path })
}

/// `None` when the host compiler of `env` will do, or when that cannot be told.
pub fn check(nvcc: &Path, env: &Env, dir: &Path, versions: &mut Versions) -> Option<HostProblem> {
    let allows_any = |name: &str| env.text(name).is_some_and(|flags| flags.contains("allow-unsupported-compiler"));
    if ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "CUDAFLAGS"].into_iter().any(allows_any) {
        return None;
    }
    let limits = Limits::of_toolkit(nvcc)?;
    let named = named_compiler(env);
    let wanted = named.as_deref().unwrap_or(USUAL_COMPILER.as_ref());
    let Some(program) = env.which(wanted, dir) else {
        // CMake's Visual Studio generators find cl by themselves.
        if named.is_none() && Os::HERE == Os::Windows {
            return None;
        }
        return Some(HostProblem {
            cause: format!("nvcc's host compiler {} is not there", files::slashed(wanted)),
            fix: "install g++, or set CUDAHOSTCXX to a compiler".to_owned(),
        });
    };
    let version = versions.ask(&program, dir, env)?;
    let toolkit = versions.ask(nvcc, dir, env).map(|version| format!("CUDA {}.{}", version.major, version.minor))?;
    let name = program.file_stem()?.to_string_lossy().to_lowercase();
    if name == "cl" {
        let accepted = limits.msvc?;
        if accepted.contains(&(version.major * 100 + version.minor)) {
            return None;
        }
        let (oldest, newest) = (accepted.start() % 100, accepted.end() % 100);
        return Some(HostProblem {
            cause: format!("{toolkit} does not support MSVC {version}"),
            fix: format!(
                "install an MSVC toolset from 14.{oldest} to 14.{newest}, and write msvc = \"<14.{}\" in [tools]",
                newest + 1
            ),
        });
    }
    let (family, newest) = if name.contains("clang") { ("clang++", limits.clang?) } else { ("g++", limits.gcc?) };
    if version.major <= newest {
        return None;
    }
    let fix = match (5..=newest).rev().find_map(|major| env.which(format!("{family}-{major}"), dir)) {
        Some(fitting) => format!("set CUDAHOSTCXX={}", files::slashed(&fitting)),
        None => format!("install {family}-{newest}, and set CUDAHOSTCXX to it"),
    };
    let cause = format!("{toolkit} supports {family} up to {newest}, and {} is {version}", files::slashed(&program));
    Some(HostProblem { cause, fix })
}
