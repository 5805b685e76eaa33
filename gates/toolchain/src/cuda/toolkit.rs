//! Which toolkit an nvcc belongs to, where its parts lie, and what steps get of it.

use std::path::{Path, PathBuf};

use semver::Version;

use super::view::View;
use super::{DLL_FOLDERS, named_by};
use crate::version::PROBE_TIMEOUT;
use gates_config::eval::{Cuda, ToolFacts};
use gates_host::env::Env;
use gates_host::process::{Command, Owner, Stdio, lookup};
use gates_host::{Os, files};

pub struct Toolkit {
    /// What was found: the compiler itself, or something that starts it.
    found: PathBuf,
    /// What steps call. A wrapper stays, since it may choose the host compiler.
    nvcc: PathBuf,
    root: PathBuf,
    headers: Option<PathBuf>,
    /// Those that exist, the toolkit's own first.
    library_folders: Vec<PathBuf>,
    /// Those of `libraries` in the config.
    pub wanted_libraries: Vec<String>,
}

/// What nvcc says of itself in a dry run.
#[derive(Debug, Default, PartialEq)]
struct Settings {
    bin: Option<PathBuf>,
    include_folders: Vec<PathBuf>,
    library_folders: Vec<PathBuf>,
}

impl Settings {
    /// Empty if nvcc has no host compiler to work with.
    fn ask(nvcc: &Path, env: &Env, dir: &Path, owner: &Owner) -> Settings {
        let Ok(command) = Command::find(nvcc, dir, env) else {
            return Settings::default();
        };

        let mut command = command.args(["--dryrun", "-E", "never-read.cu"]);
        if let Some(compiler) = env.get("CUDAHOSTCXX") {
            command = command.arg("-ccbin").arg(compiler);
        }

        let output = command.run(
            &owner.with_timeout(PROBE_TIMEOUT),
            Stdio::CaptureMerged { limit: 1 << 20 },
        );
        Settings::parse(&String::from_utf8_lossy(
            &output.map(|output| output.stdout).unwrap_or_default(),
        ))
    }

    fn parse(said: &str) -> Settings {
        let value = |name: &str| {
            said.lines()
                .find_map(|line| line.strip_prefix("#$ ")?.strip_prefix(name))
        };

        let folders = |name: &str, flag: &str| {
            let words = shlex::split(&value(name).unwrap_or_default().replace('\\', "/"))
                .unwrap_or_default();
            words
                .iter()
                .filter_map(|word| word.strip_prefix(flag))
                .map(PathBuf::from)
                .collect()
        };

        Settings {
            bin: value("_HERE_=").map(|folder| folder.trim().into()),
            include_folders: folders("INCLUDES=", "-I"),
            library_folders: folders("LIBRARIES=", "-L"),
        }
    }
}

impl Toolkit {
    pub fn of(found: &Path, env: &Env, dir: &Path, owner: &Owner) -> Toolkit {
        // Asking takes longer than a run with nothing to do, and the compiler itself has this file beside it.
        if found.with_file_name("nvcc.profile").is_file() {
            let toolkit = Toolkit::with_settings(found, Settings::default());
            if toolkit.headers.is_some() {
                return toolkit;
            }
        }
        Toolkit::with_settings(found, Settings::ask(found, env, dir, owner))
    }

    fn with_settings(found: &Path, settings: Settings) -> Toolkit {
        let bin = settings
            .bin
            .and_then(|bin| files::canonical(&bin).ok())
            .unwrap_or_else(|| found.with_file_name(""));
        let mut root = bin.parent().unwrap_or(&bin);

        // Debian keeps the compiler in /usr/lib/nvidia-cuda-toolkit, and the rest where the system has its own.
        if root.ends_with("lib/nvidia-cuda-toolkit") {
            root = root.ancestors().nth(2).unwrap_or(root);
        }

        let arch = std::env::consts::ARCH;
        let mut tops = vec![root.join(format!("targets/{arch}-linux"))];
        if arch == "aarch64" {
            tops.push(root.join("targets/sbsa-linux"));
        }

        tops.push(root.to_owned());

        let mut include_folders = Vec::from_iter(tops.iter().map(|top| top.join("include")));
        include_folders.extend(settings.include_folders);
        let inside = [
            "lib64",
            &format!("lib/{arch}-linux-gnu"),
            "lib/x64",
            "lib",
            "extras/CUPTI/lib64",
        ]
        .map(PathBuf::from);
        let mut library_folders = Vec::from_iter(
            tops.iter()
                .flat_map(|top| inside.iter().map(|lib| top.join(lib))),
        );
        library_folders.extend(settings.library_folders);
        library_folders.retain(|folder| folder.is_dir());

        let compiler = bin.join(format!("nvcc{}", Os::HERE.exe_suffix()));

        // Behind xtask's own cache, another would see each compile a second time.
        let nvcc = if lookup::is_compiler_cache(found) && compiler.is_file() {
            compiler
        } else {
            found.to_owned()
        };

        Toolkit {
            found: found.to_owned(),
            nvcc,
            root: root.to_owned(),
            headers: include_folders
                .into_iter()
                .find(|folder| folder.join("cuda_runtime.h").is_file()),
            library_folders,
            wanted_libraries: Vec::new(),
        }
    }

    /// The first of the wanted libraries that it does not have.
    pub fn lacking_library(&self) -> Option<&String> {
        self.wanted_libraries
            .iter()
            .find(|name| !self.has_library(name))
    }

    /// Whether a program can be built with a library such as `cublas`. Having it for running is not enough.
    fn has_library(&self, name: &str) -> bool {
        let name = name.trim_start_matches("lib").to_lowercase();
        let folders = self
            .library_folders
            .iter()
            .flat_map(|folder| [folder.clone(), folder.join("stubs")]);
        let libraries = Vec::from_iter(folders.flat_map(|folder| names_in(&folder)));
        let for_linking = [".so", ".a", "_static.a"].map(|ending| format!("lib{name}{ending}"));
        if for_linking
            .iter()
            .chain([&format!("{name}.lib")])
            .any(|file| libraries.contains(file))
        {
            return true;
        }

        // NVIDIA's wheels have only the name with the version.
        libraries
            .iter()
            .any(|file| file.starts_with(&format!("lib{name}.so.")))
            && self
                .headers
                .as_ref()
                .is_some_and(|headers| names_in(headers).contains(&format!("{name}.h")))
    }

    /// For a toolkit whose headers or libraries are not where Makefiles look.
    pub fn view(&self) -> Option<View> {
        // The compiler and the linker search /usr by themselves.
        if Os::HERE == Os::Windows || self.root == Path::new("/usr") {
            return None;
        }

        let has_runtime = |folder: &&PathBuf| {
            names_in(folder)
                .iter()
                .any(|name| name.starts_with("libcudart"))
        };

        let is_usual = self.root.join("include/cuda_runtime.h").is_file()
            && has_runtime(&&self.root.join("lib64"));
        if is_usual {
            return None;
        }

        let mut view = View::new(&self.root, self.headers.as_ref()?);
        view.add_libraries(self.library_folders.iter().find(has_runtime)?, "");

        // conda keeps cuDNN and NCCL among all its other libraries, which must not take the system's place.
        for folder in &self.library_folders {
            for library in &self.wanted_libraries {
                view.add_libraries(
                    folder,
                    &format!("lib{}", library.trim_start_matches("lib").to_lowercase()),
                );
            }
        }
        Some(view)
    }

    /// What steps and CMake get. `view` is the folder of the toolkit's view, if it has one.
    pub fn facts(
        &self,
        version: &Version,
        view: Option<&Path>,
        env: &Env,
        dir: &Path,
    ) -> ToolFacts {
        let home = files::slashed(view.unwrap_or(&self.root));
        let mut variables = vec![
            ("CUDACXX", files::slashed(&self.nvcc)),
            ("CUDA_PATH", home.clone()),
            ("CUDA_HOME", home.clone()),
            // CMake knows every layout, and keeps these paths for longer than a view may last.
            ("CUDAToolkit_ROOT", files::slashed(&self.root)),
        ];
        let names_a_toolkit = |name: &&str| named_by(name, env, dir).is_some();
        let outranks_env = variables
            .iter()
            .map(|(name, _)| *name)
            .filter(names_a_toolkit)
            .map(str::to_owned)
            .collect();
        let has_more_libraries = !self.wanted_libraries.is_empty();

        // The wheels' nvcc links from a `lib64` that they do not have, and conda's does not look where cuDNN is.
        if view.is_some() && (self.headers == Some(self.root.join("include")) || has_more_libraries)
        {
            let others = env
                .text("LIBRARY_PATH")
                .map(|others| format!(":{others}"))
                .unwrap_or_default();
            variables.push(("LIBRARY_PATH", format!("{home}/lib64{others}")));
        }

        let mut path = Vec::new();
        if !self.is_first_on_path(env) {
            path.extend(self.nvcc.parent().map(Path::to_owned));
        }

        path.extend(
            DLL_FOLDERS
                .iter()
                .map(|name| self.root.join(name))
                .filter(|folder| folder.is_dir()),
        );
        let env = variables
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value))
            .collect();
        ToolFacts {
            version: Some(version.to_string()),
            program: self.nvcc.clone(),
            path,
            env,
            outranks_env,
        }
    }

    fn is_first_on_path(&self, env: &Env) -> bool {
        let folder_of = |program: &Path| files::canonical(program.parent()?).ok();
        env.which("nvcc", &self.root)
            .is_some_and(|first| folder_of(&first) == folder_of(&self.found))
    }
}

/// In lower case.
fn names_in(folder: &Path) -> Vec<String> {
    files::list(folder)
        .unwrap_or_default()
        .iter()
        .map(|entry| entry.file_name().to_string_lossy().to_lowercase())
        .collect()
}

/// What templates see as `cuda`.
pub fn found(nvcc: &ToolFacts) -> Cuda {
    let major_and_minor: Vec<&str> = nvcc
        .version
        .as_deref()
        .unwrap_or_default()
        .split('.')
        .take(2)
        .collect();
    let home = nvcc.env.iter().find(|(name, _)| name == "CUDA_HOME");
    Cuda::Found {
        version: major_and_minor.join("."),
        root: home.map(|(_, root)| root.clone()).unwrap_or_default(),
        nvcc: files::slashed(&nvcc.program),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dry_run_is_read_with_spaces_and_backslashes_in_its_paths() {
        let said = "#$ _THERE_=x\r\n#$ _HERE_=C:\\a b\\bin\r\n#$ SYSTEM_INCLUDES=\"-Ino\"\n#$ INCLUDES=\"-IC:\\a b/include\"  \n\
                    #$ LIBRARIES=  \"-L/a b/stubs\" -L/usr/lib\ngcc -E\n";
        let expected = Settings {
            bin: Some("C:\\a b\\bin".into()),
            include_folders: vec!["C:/a b/include".into()],
            library_folders: vec!["/a b/stubs".into(), "/usr/lib".into()],
        };
        assert_eq!(Settings::parse(said), expected);
    }
}
