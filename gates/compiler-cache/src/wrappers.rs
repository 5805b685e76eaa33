//! `wrap-compilers`: a folder, first on PATH, in which each compiler's name is a copy of this very program.
//!
//! A wrapper takes its folder off PATH before it goes on, so nothing below it is wrapped again. `cmake` has one for
//! that alone: CMake then finds the real compilers, and uses the launchers as in any other gate.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use gates_exec::step::{Context, Failure};
use gates_host::compilers::{HOST_COMPILERS, NVCC};
use gates_host::env::Env;
use gates_host::files::{self, At};
use gates_host::process::{self, lookup};
use gates_host::stamp::Stamp;
use gates_host::store::InstallDir;
use gates_host::{Os, hash};

const TABLE: &str = "xtask-wrappers.json";
const OTHER_NAMES: [&str; 2] = [NVCC, "cmake"];

/// The compiler cache's program.
#[derive(Clone)]
pub struct Launcher {
    pub(super) program: PathBuf,
    pub(super) takes_cuda: bool,
}

#[derive(Serialize, Deserialize)]
struct Wrapped {
    program: PathBuf,
    launcher: Option<PathBuf>,
}

impl Launcher {
    /// Keep the result while the step runs. A failure costs only a warning.
    pub fn put_wrappers_on_path(&self, context: &mut Context) -> Option<InstallDir> {
        if context.scope.environment.container.is_some() {
            return None;
        }

        let installed = self.install(context).and_then(|wrappers| {
            context.env.prepend_path([wrappers.folder.join("bin")])?;
            Ok(wrappers)
        });
        match installed {
            Ok(wrappers) => Some(wrappers),
            Err(failure) => {
                context
                    .events
                    .warn(format!("the compilers are not wrapped: {failure}"));
                None
            }
        }
    }

    fn install(&self, context: &Context) -> Result<InstallDir, Failure> {
        let this_program = process::this_program()?;
        let mut table = BTreeMap::new();
        let mut stamps = vec![
            Stamp::of(&files::canonical(&this_program)?)?
                .bytes()
                .to_vec(),
        ];
        for name in HOST_COMPILERS.into_iter().chain(OTHER_NAMES) {
            let Some(program) = context.env.which(name, context.scope.dir()) else {
                continue;
            };

            // The user, or a run around this one, has wrapped it already.
            if lookup::is_compiler_cache(&program) || program.with_file_name(TABLE).exists() {
                continue;
            }

            stamps.push(Stamp::of(&files::canonical(&program)?)?.bytes().to_vec());
            let is_cached = HOST_COMPILERS.contains(&name) || (name == NVCC && self.takes_cuda);
            table.insert(
                name,
                Wrapped {
                    program,
                    launcher: if is_cached {
                        Some(self.program.clone())
                    } else {
                        None
                    },
                },
            );
        }

        let text = serde_json::to_vec(&table).map_err(io::Error::from)?;
        let toolkit = context.env.text("CUDA_HOME").unwrap_or_default();
        let key = hash::of_texts(
            stamps
                .iter()
                .map(Vec::as_slice)
                .chain([&text, toolkit.as_bytes()]),
        );
        let folder = context
            .home
            .tools()
            .join(format!("wrappers-{}", &key[..16]));
        context.install_once(&folder, &Path::is_dir, |folder| {
            files::write_atomic(&folder.join("bin").join(TABLE), &text)?;

            // Many Makefiles look for these beside the folder in which they find nvcc.
            if Os::HERE == Os::Linux && !toolkit.is_empty() {
                for name in ["include", "lib64"] {
                    files::symlink(&Path::new(toolkit).join(name), &folder.join(name))?;
                }
            }

            Ok(create_wrappers(
                &folder.join("bin"),
                &this_program,
                &key,
                table.keys().copied(),
            )?)
        })
    }
}

fn create_wrappers<'a>(
    folder: &Path,
    this_program: &Path,
    key: &str,
    names: impl Iterator<Item = &'a str>,
) -> io::Result<()> {
    let copy = folder.join("xtask-wrapper");
    std::fs::copy(this_program, &copy).at("write", &copy)?;

    // A project's own launcher takes a wrapper for the compiler, so its bytes must change when the compiler does.
    File::options()
        .append(true)
        .open(&copy)
        .and_then(|mut file| file.write_all(key.as_bytes()))
        .at("write", &copy)?;
    for name in names {
        let link = folder.join(format!("{name}{}", Os::HERE.exe_suffix()));
        std::fs::hard_link(&copy, &link).at("create the link", &link)?;
    }
    Ok(())
}

/// If this process was started as a wrapper, runs what it stands for, and returns that one's exit code.
pub fn act_as_wrapper(arguments: &[OsString]) -> Option<io::Result<u8>> {
    let own_path = std::env::current_exe().ok()?;
    let name = own_path.file_stem()?.to_str()?.to_lowercase();
    if !HOST_COMPILERS.contains(&name.as_str()) && !OTHER_NAMES.contains(&name.as_str()) {
        return None;
    }

    Some(run_wrapped(
        &own_path.with_file_name(TABLE),
        &name,
        arguments,
    ))
}

fn run_wrapped(table: &Path, name: &str, arguments: &[OsString]) -> io::Result<u8> {
    let mut all: BTreeMap<String, Wrapped> =
        serde_json::from_slice(&std::fs::read(table).at("read", table)?)?;
    let Wrapped { program, launcher } = all
        .remove(name)
        .ok_or_else(|| io::Error::other(format!("{name} is not wrapped")))?;
    let mut env = Env::default();
    for (name, value) in std::env::vars_os() {
        env.set(name, value);
    }

    let unwrapped = env
        .folders("PATH")
        .into_iter()
        .filter(|folder| !folder.join(TABLE).exists());
    env.set(
        "PATH",
        std::env::join_paths(unwrapped).map_err(io::Error::other)?,
    );

    // A Makefile may have set them.
    env.show_nvcc_variables_to_ccache();
    let exit = match launcher {
        Some(launcher) if is_worth_caching(arguments) => {
            process::become_program(&launcher, &[&[program.into()], arguments].concat(), &env)
                .at("start", &launcher)?
        }
        _ => process::become_program(&program, arguments, &env).at("start", &program)?,
    };

    Ok(u8::try_from(exit.code()).unwrap_or(1))
}

/// Whether this is a compile that no cache has seen yet. Links and queries would only blur the statistics.
fn is_worth_caching(arguments: &[OsString]) -> bool {
    let words = Vec::from_iter(arguments.iter().map(|word| word.to_string_lossy()));
    let compiles = words.iter().any(|word| {
        ["-c", "-dc", "--compile", "--device-c"].contains(&&**word) || word.starts_with('@')
    });
    let is_stage_of_nvcc = words
        .iter()
        .any(|word| word.contains(".cudafe1.") || word.contains("tmpxft_"));
    compiles
        && !is_stage_of_nvcc
        && !process::parent_name().is_some_and(|parent| parent == "ccache" || parent == "sccache")
}
