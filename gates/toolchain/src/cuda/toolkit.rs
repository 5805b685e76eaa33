//! Which toolkit an nvcc belongs to, and what steps get of it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gates_config::eval::{Cuda, ToolFacts};
use gates_host::compilers::NVCC;
use gates_host::env::Env;
use gates_host::process::{Owner, lookup};
use gates_host::{Os, files};
use semver::Version;
use tracing::debug;

use super::dry_run::DryRun;
use super::layout::{
    bare_name, companions_of, has_file_for_linking, has_runtime, library_folders_in,
    library_names_in, lowercase_names_in, root_above, target_folders,
};
use super::search::{named_by, nvcc_in};
use super::view::View;

/// Where a toolkit's DLLs are from CUDA 13 on, in place of `bin`. NVIDIA's installer uses the first
/// of these folders, and the wheels the second.
pub const DLL_FOLDERS: [&str; 2] = ["bin/x64", "bin/x86_64"];

/// A CUDA toolkit, in any of the layouts that NVIDIA, its HPC SDK, Debian, conda and PyPI use.
pub(crate) struct Toolkit {
    /// What the search found: the compiler itself, or something that starts it.
    candidate: PathBuf,
    /// What steps call. A wrapper stays, since it may choose the host compiler.
    nvcc: PathBuf,
    root: PathBuf,
    /// The folder of `cuda_runtime.h`.
    headers: Option<PathBuf>,
    /// Only folders that exist, the toolkit's own first.
    library_folders: Vec<PathBuf>,
    /// The tool's `libraries` in the config.
    wanted_libraries: Vec<String>,
}

impl Toolkit {
    pub fn of(
        candidate: &Path,
        wanted_libraries: &[String],
        env: &Env,
        dir: &Path,
        owner: &Owner,
    ) -> Toolkit {
        // A dry run takes longer than a whole run with nothing to do. It is needless for the
        // compiler itself, which has this file beside it.
        if candidate.with_file_name("nvcc.profile").is_file() {
            let toolkit = Toolkit::new(candidate, wanted_libraries, DryRun::default());
            if toolkit.headers.is_some() {
                return toolkit;
            }
        }

        debug!("asking {} where its toolkit is", candidate.display());
        let dry_run = DryRun::ask(candidate, env, dir, owner);
        Toolkit::new(candidate, wanted_libraries, dry_run)
    }

    fn new(candidate: &Path, wanted_libraries: &[String], dry_run: DryRun) -> Toolkit {
        let bin = match dry_run.bin.as_deref().map(files::canonical) {
            Some(Ok(bin)) => bin,
            // A wrapper may start an nvcc whose folder does not exist here, as in a container.
            Some(Err(_)) | None => candidate.with_file_name(""),
        };
        let root = root_above(&bin);
        let targets = target_folders(root);

        let headers = targets
            .iter()
            .map(|target| target.join("include"))
            .chain(dry_run.include_folders)
            .find(|folder| folder.join("cuda_runtime.h").is_file());

        let library_folders = targets
            .iter()
            .flat_map(|target| library_folders_in(target))
            .chain(dry_run.library_folders)
            .filter(|folder| folder.is_dir())
            .collect();

        // Behind xtask's own compiler cache, a second one would see each compile again.
        let compiler = nvcc_in(&bin);
        let nvcc = if lookup::is_compiler_cache(candidate) && compiler.is_file() {
            debug!(
                "{} is a compiler cache, so it is bypassed",
                candidate.display()
            );
            compiler
        } else {
            candidate.to_owned()
        };

        Toolkit {
            candidate: candidate.to_owned(),
            nvcc,
            root: root.to_owned(),
            headers,
            library_folders,
            wanted_libraries: wanted_libraries.to_vec(),
        }
    }

    /// The first of the wanted libraries that the toolkit does not have.
    pub fn lacking_library(&self) -> Option<&str> {
        let mut wanted = self.wanted_libraries.iter().map(String::as_str);
        wanted.find(|name| !self.has_library(name) && self.companion_with(name).is_none())
    }

    /// The folder of the HPC SDK that has a library which the toolkit itself lacks.
    fn companion_with(&self, library: &str) -> Option<PathBuf> {
        if self.has_library(library) {
            return None;
        }

        let mut companions = companions_of(&self.root).into_iter();
        companions.find(|companion| {
            let present = library_names_in(&library_folders_in(companion));
            has_file_for_linking(&present, &bare_name(library))
        })
    }

    /// Only the companions with a wanted library, so that no other hides a copy of the user's.
    fn wanted_companions(&self) -> BTreeSet<PathBuf> {
        let wanted = self.wanted_libraries.iter();
        wanted
            .filter_map(|name| self.companion_with(name))
            .collect()
    }

    /// Whether a program can be built with a library such as `cublas`. Having the library for
    /// running programs is not enough.
    fn has_library(&self, library: &str) -> bool {
        let name = bare_name(library);
        let present = library_names_in(&self.library_folders);
        if has_file_for_linking(&present, &name) {
            return true;
        }

        // NVIDIA's wheels have only the name with the version, so the header must tell.
        let versioned = format!("lib{name}.so.");
        present.iter().any(|file| file.starts_with(&versioned)) && self.has_header(&name)
    }

    fn has_header(&self, library: &str) -> bool {
        let Some(headers) = &self.headers else {
            return false;
        };
        lowercase_names_in(headers).contains(&format!("{library}.h"))
    }

    /// A view, for a toolkit whose headers or libraries are not where Makefiles look.
    pub fn view(&self) -> Option<View> {
        // The compiler and the linker search /usr by themselves.
        if Os::HERE == Os::Windows || self.root == Path::new("/usr") {
            return None;
        }

        let companions = self.wanted_companions();
        if self.has_usual_layout() && companions.is_empty() {
            return None;
        }

        let mut view = View::new(&self.root, self.headers.as_ref()?);
        let mut folders = self.library_folders.iter();
        let runtime_folder = folders.find(|folder| has_runtime(folder))?;
        view.add_libraries(runtime_folder, "");

        // conda keeps cuDNN and NCCL among all its other libraries, which must not take the place
        // of the system's.
        for folder in &self.library_folders {
            for library in &self.wanted_libraries {
                view.add_libraries(folder, &format!("lib{}", bare_name(library)));
            }
        }

        for companion in &companions {
            view.add_headers(&companion.join("include"));
            for folder in library_folders_in(companion) {
                view.add_libraries(&folder, "");
            }
        }
        Some(view)
    }

    fn has_usual_layout(&self) -> bool {
        self.root.join("include/cuda_runtime.h").is_file() && has_runtime(&self.root.join("lib64"))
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
            ("CUDACXX".to_owned(), files::slashed(&self.nvcc)),
            ("CUDA_PATH".to_owned(), home.clone()),
            ("CUDA_HOME".to_owned(), home.clone()),
            // CMake knows every layout, and keeps these paths for longer than a view may last.
            ("CUDAToolkit_ROOT".to_owned(), files::slashed(&self.root)),
        ];

        let mut outranks_env = Vec::new();
        for (name, _) in &variables {
            if named_by(name, env, dir).is_some() {
                outranks_env.push(name.clone());
            }
        }

        if view.is_some() {
            for &name in self.library_path_variables() {
                let folders = match env.text(name) {
                    Some(others) => format!("{home}/lib64:{others}"),
                    None => format!("{home}/lib64"),
                };
                variables.push((name.to_owned(), folders));
            }
        }

        variables.extend(self.include_path(env));

        ToolFacts {
            version: Some(version.to_string()),
            program: self.nvcc.clone(),
            path: self.folders_for_path(env),
            env: variables,
            outranks_env,
        }
    }

    /// nvcc does not look for headers in the toolkit's companions.
    fn include_path(&self, env: &Env) -> Option<(String, String)> {
        let mut folders = Vec::new();
        for companion in self.wanted_companions() {
            folders.push(files::slashed(&companion.join("include")));
        }
        if folders.is_empty() {
            return None;
        }

        folders.extend(env.text("CPATH").map(str::to_owned));
        Some(("CPATH".to_owned(), folders.join(":")))
    }

    /// The variables that must lead to the view's libraries.
    fn library_path_variables(&self) -> &'static [&'static str] {
        if self.headers == Some(self.root.join("include")) {
            // The wheels have no `lib64` and no name to link by. CMake writes no run path to a
            // folder of LIBRARY_PATH, so the loader must be told too.
            &["LIBRARY_PATH", "CMAKE_LIBRARY_PATH", "LD_LIBRARY_PATH"]
        } else if !self.wanted_libraries.is_empty() {
            // conda's nvcc does not look where cuDNN is.
            &["LIBRARY_PATH"]
        } else {
            &[]
        }
    }

    fn folders_for_path(&self, env: &Env) -> Vec<PathBuf> {
        let mut path = Vec::new();
        if !self.is_first_on_path(env) {
            path.extend(self.nvcc.parent().map(Path::to_owned));
        }

        let dll_folders = DLL_FOLDERS.iter().map(|name| self.root.join(name));
        path.extend(dll_folders.filter(|folder| folder.is_dir()));
        path
    }

    fn is_first_on_path(&self, env: &Env) -> bool {
        env.which(NVCC, &self.root)
            .is_some_and(|first| real_folder_of(&first) == real_folder_of(&self.candidate))
    }
}

/// What templates see as `cuda`, from the [`Toolkit::facts`], which set every value read here.
pub(crate) fn template_value(nvcc: &ToolFacts) -> Cuda {
    let version = nvcc.version.as_deref().unwrap_or_default();
    let major_and_minor: Vec<&str> = version.split('.').take(2).collect();
    let home = nvcc.env.iter().find(|(name, _)| name == "CUDA_HOME");

    Cuda::Found {
        version: major_and_minor.join("."),
        root: home.map(|(_, root)| root.clone()).unwrap_or_default(),
        nvcc: files::slashed(&nvcc.program),
    }
}

fn real_folder_of(program: &Path) -> Option<PathBuf> {
    files::canonical(program.parent()?).ok()
}
