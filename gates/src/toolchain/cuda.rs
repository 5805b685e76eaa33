//! CUDA toolkits, their limits on the host compiler, and the GPUs.

use std::path::{Path, PathBuf};

use semver::Version;

use super::version::{self, Versions};
use crate::eval::ToolFacts;
use crate::host::env::Env;
use crate::host::process::{Command, Owner, Stdio};
use crate::host::{Os, files};

fn nvcc_under(root: &Path) -> [PathBuf; 2] {
    ["bin", "Library/bin"].map(|bin| root.join(bin).join(format!("nvcc{}", Os::HERE.exe_suffix())))
}

/// The folders in `parent` whose names start with `prefix`, the newest version first.
fn versioned(parent: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = files::list(parent)
        .unwrap_or_default()
        .into_iter()
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut folders: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    folders.sort_by_key(|folder| {
        version::parse(&folder.file_name().unwrap_or_default().to_string_lossy()).map(std::cmp::Reverse)
    });
    folders
}

/// Every nvcc on this host, the one that the user pointed at first.
pub fn candidates(env: &Env, dir: &Path) -> Vec<PathBuf> {
    let named = |names: &[&str]| {
        names.iter().filter_map(|name| env.get(name)).flat_map(|root| nvcc_under(root.as_ref())).collect::<Vec<_>>()
    };
    let mut found: Vec<PathBuf> = env.get("CUDACXX").and_then(|nvcc| env.which(nvcc, dir)).into_iter().collect();
    found.extend(named(&["CUDA_PATH", "CUDA_HOME", "CUDAToolkit_ROOT", "CUDA_ROOT"]));
    found.extend(env.folders("PATH").iter().map(|folder| folder.join(format!("nvcc{}", Os::HERE.exe_suffix()))));
    let mut by_version: Vec<_> = env
        .iter()
        .filter_map(|(name, root)| {
            Some((version::parse(&name.to_str()?.to_uppercase().strip_prefix("CUDA_PATH_V")?.replace('_', "."))?, root))
        })
        .collect();
    by_version.sort();
    found.extend(by_version.into_iter().rev().flat_map(|(_, root)| nvcc_under(root.as_ref())));
    found.extend(named(&["CONDA_PREFIX"]));
    let standard = match Os::HERE {
        Os::Linux => [versioned("/usr/local".as_ref(), "cuda"), versioned("/opt".as_ref(), "cuda")].concat(),
        Os::Windows => env
            .get("ProgramFiles")
            .map(|programs| versioned(&Path::new(programs).join("NVIDIA GPU Computing Toolkit/CUDA"), "v"))
            .unwrap_or_default(),
    };
    found.extend(standard.iter().flat_map(|root| nvcc_under(root)));
    let mut seen = std::collections::HashSet::new();
    // nvcc finds its own files from where it is, so a link to it elsewhere will not do.
    found
        .iter()
        .filter_map(|nvcc| files::canonical(nvcc).ok())
        .filter(|nvcc| nvcc.is_file() && seen.insert(nvcc.clone()))
        .collect()
}

pub fn root_of(nvcc: &Path) -> &Path {
    nvcc.ancestors().nth(2).unwrap_or(nvcc)
}

/// What steps and CMake get.
pub fn handed(nvcc: &Path, version: &Version, env: &Env) -> ToolFacts {
    let root = files::slashed(root_of(nvcc));
    let mut variables = vec![("CUDACXX".to_owned(), files::slashed(nvcc))];
    variables.extend(["CUDA_PATH", "CUDA_HOME", "CUDAToolkit_ROOT"].map(|name| (name.to_owned(), root.clone())));
    let is_first =
        env.which("nvcc", nvcc).and_then(|first| files::canonical(&first).ok()).is_some_and(|first| first == nvcc);
    // CUDA 13 moved its DLLs to bin\x64.
    let folders = nvcc
        .parent()
        .into_iter()
        .filter(|_| !is_first)
        .map(Path::to_owned)
        .chain(Some(nvcc.with_file_name("x64")).filter(|folder| folder.is_dir()));
    ToolFacts { version: Some(version.to_string()), program: nvcc.to_owned(), path: folders.collect(), env: variables }
}

/// The newest host compilers that a toolkit takes, as its own header states them.
#[derive(Debug, Default, PartialEq)]
struct Limits {
    gcc: Option<u64>,
    clang: Option<u64>,
    /// `_MSC_VER`, the oldest and the newest.
    msvc: Option<(u64, u64)>,
}

fn limits(header: &str) -> Limits {
    let number_after = |line: &str, text: &str| {
        line.split_once(text)?.1.trim_start().split(|c: char| !c.is_ascii_digit()).next()?.parse::<u64>().ok()
    };
    let conditions = || header.lines().filter(|line| line.starts_with("#if") && !line.contains("GRCO"));
    Limits {
        gcc: conditions().find_map(|line| number_after(line, "__GNUC__ > ")),
        clang: conditions().find_map(|line| number_after(line, "__clang_major__ >= ")?.checked_sub(1)),
        msvc: conditions().find_map(|line| {
            Some((
                number_after(line, "_MSC_VER < ")?,
                number_after(line, "_MSC_VER >= ")
                    .and_then(|next| next.checked_sub(1))
                    .or(number_after(line, "_MSC_VER > "))?,
            ))
        }),
    }
}

/// Why the host compiler of `env` will not do for this toolkit, and the fix.
pub fn host_compiler_fault(nvcc: &Path, env: &Env, dir: &Path, versions: &mut Versions) -> Option<(String, String)> {
    if ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "CUDAFLAGS"]
        .iter()
        .any(|name| env.text(name).is_some_and(|flags| flags.contains("allow-unsupported-compiler")))
    {
        return None;
    }
    let root = root_of(nvcc);
    let roots = std::iter::once(root.to_owned()).chain(versioned(&root.join("targets"), ""));
    let limits = limits(
        &roots.into_iter().find_map(|root| std::fs::read_to_string(root.join("include/crt/host_config.h")).ok())?,
    );
    let default = if Os::HERE == Os::Windows { "cl" } else { "gcc" };
    let named = env
        .get("CUDAHOSTCXX")
        .or(env.get("NVCC_CCBIN"))
        .map(PathBuf::from)
        .map(|path| if path.is_dir() { path.join(default) } else { path });
    let Some(program) = env.which(named.as_deref().unwrap_or(default.as_ref()), dir) else {
        // CMake's Visual Studio generators find cl by themselves.
        let name = named.map(|path| files::slashed(&path)).or((Os::HERE == Os::Linux).then(|| default.to_owned()))?;
        return Some((
            format!("nvcc's host compiler {name} is not there"),
            "install g++, or set CUDAHOSTCXX to a compiler".to_owned(),
        ));
    };
    let (version, name) = (versions.of(&program, dir, env)?, program.file_stem()?.to_string_lossy().to_lowercase());
    let toolkit = versions.of(nvcc, dir, env).map(|version| format!("CUDA {}.{}", version.major, version.minor))?;
    if name == "cl" {
        let (oldest, newest) = limits
            .msvc
            .filter(|(oldest, newest)| !(*oldest..=*newest).contains(&(version.major * 100 + version.minor)))?;
        let fix = format!(
            "install an MSVC toolset from 14.{} to 14.{}, and write msvc = \"<14.{}\" in [tools]",
            oldest % 100,
            newest % 100,
            newest % 100 + 1
        );
        return Some((format!("{toolkit} does not support MSVC {version}"), fix));
    }
    let (family, newest) = if name.contains("clang") { ("clang++", limits.clang?) } else { ("g++", limits.gcc?) };
    let fix = match (5..=newest).rev().find_map(|major| env.which(format!("{family}-{major}"), dir)) {
        Some(fitting) => format!("set CUDAHOSTCXX={}", files::slashed(&fitting)),
        None => format!("install {family}-{newest}, and set CUDAHOSTCXX to it"),
    };
    (version.major > newest).then(|| {
        (format!("{toolkit} supports {family} up to {newest}, and {} is {version}", files::slashed(&program)), fix)
    })
}

/// One line for each GPU. Having none, or no driver, is fine.
pub fn gpus(env: &Env, dir: &Path, owner: &Owner) -> Vec<String> {
    let Ok(command) = Command::find("nvidia-smi", dir, env) else { return Vec::new() };
    let query = command.args(["--query-gpu=name,memory.total,driver_version", "--format=csv,noheader"]);
    let answer = match query.run(&owner.with_timeout(version::PROBE_TIMEOUT), Stdio::ANSWER) {
        Ok(output) if output.exit.success() => output.stdout,
        _ => return Vec::new(),
    };
    let describe = |line: &str| line.rsplit_once(", ").map(|(gpu, driver)| format!("{gpu}, driver {}", driver.trim()));
    String::from_utf8_lossy(&answer).lines().filter_map(describe).collect()
}
