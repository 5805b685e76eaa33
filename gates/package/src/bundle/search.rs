//! Finding a library outside the package: the very one that the binary loads here.

use std::path::{Path, PathBuf};

use super::copies::is_same_library;
use crate::{LibraryNames, system};
use gates_config::Bundle;
use gates_config::eval::Cuda;
use gates_exec::step::{Context, Failure};
use gates_host::binary::{self, Binary, BinaryFormat, BinaryKind};
use gates_host::{Os, files};
use gates_toolchain::CUDA_DLL_FOLDERS;

/// A binary in the package.
pub(super) struct Member {
    pub path: PathBuf,
    pub binary: Binary,
    /// The folder that it was copied from, which is what its `$ORIGIN` meant.
    pub origin: PathBuf,
    /// The RPATH of the binaries that need it, which the loader searches for its needs too.
    pub inherited_rpath: Vec<PathBuf>,
    /// The folder of the program or plugin that led to it, which is where Windows looks.
    pub process_folder: PathBuf,
}

impl Member {
    pub fn can_load(&self, library: &Path) -> bool {
        matches!(binary::read(library), Ok(Some(found)) if found.machine == self.binary.machine)
    }

    /// Its own, and the inherited one.
    pub fn rpath(&self) -> Vec<PathBuf> {
        [
            expand_origin(&self.binary.rpath, &self.origin),
            self.inherited_rpath.clone(),
        ]
        .concat()
    }
}

pub(super) struct Search<'a> {
    context: &'a Context<'a>,
    package: &'a Path,
    /// The step's `search`.
    named: Vec<PathBuf>,
    library_path: Vec<PathBuf>,
    toolkit: Vec<PathBuf>,
    /// In conda's layout the toolkit's `lib` holds other packages' libraries too, so it comes last.
    toolkit_prefix: Option<PathBuf>,
}

impl<'a> Search<'a> {
    pub fn new(
        context: &'a Context<'a>,
        bundle: &Bundle,
        package: &'a Path,
    ) -> Result<Search<'a>, Failure> {
        let scope = context.scope;
        let absolute = |folder: &Path| files::normalize(&scope.dir().join(folder));
        let named = scope
            .optional_texts(bundle.search.as_ref())?
            .iter()
            .map(|name| absolute(name.as_ref()))
            .collect();
        let library_path = context
            .env
            .folders("LD_LIBRARY_PATH")
            .iter()
            .map(|folder| absolute(folder))
            .collect();
        let root = match &scope.found_tools().cuda {
            Cuda::Found { root, .. } => Some(root.as_str()),
            _ => context
                .env
                .text("CUDA_PATH")
                .or(context.env.text("CUDA_HOME")),
        };

        let mut toolkit = Vec::new();
        if let Some(root) = root {
            let targets = format!("targets/{}-linux/lib", scope.facts().arch);
            let inside = ["lib64", &targets, "extras/CUPTI/lib64", "bin"]
                .into_iter()
                .chain(CUDA_DLL_FOLDERS);
            toolkit.extend(inside.map(|folder| Path::new(root).join(folder)));
        }

        let toolkit_prefix = root.map(|root| Path::new(root).join("lib"));
        Ok(Search {
            context,
            package,
            named,
            library_path,
            toolkit,
            toolkit_prefix,
        })
    }

    fn usual_folders(&self, format: BinaryFormat) -> Vec<PathBuf> {
        let system = system::folders(format, &self.context.env);
        [
            self.toolkit.clone(),
            system,
            Vec::from_iter(self.toolkit_prefix.clone()),
        ]
        .concat()
    }

    fn first_in(&self, folders: &[PathBuf], user: &Member, name: &str) -> Option<PathBuf> {
        let outside = folders
            .iter()
            .filter(|folder| !folder.starts_with(self.package));
        let mut candidates = outside.filter_map(|folder| find_in(folder, name, user.binary.format));
        candidates.find(|path| user.can_load(path))
    }

    pub fn in_named_folders(&self, user: &Member, name: &str) -> Option<PathBuf> {
        self.first_in(&self.named, user, name)
    }

    pub fn on_run_path(&self, user: &Member, name: &str) -> Option<PathBuf> {
        let folders = if user.binary.uses_rpath() {
            user.rpath()
        } else {
            expand_origin(user.binary.run_path(), &user.origin)
        };
        self.first_in(&folders, user, name)
    }

    pub fn on_library_path(&self, user: &Member, name: &str) -> Option<PathBuf> {
        self.first_in(&self.library_path, user, name)
    }

    /// Warns where the choice is not plain.
    pub fn find(&self, user: &Member, name: &str) -> Option<PathBuf> {
        let named = self.in_named_folders(user, name);
        if user.binary.format == BinaryFormat::Pe {
            let others = [
                vec![user.origin.clone()],
                self.usual_folders(BinaryFormat::Pe),
            ]
            .concat();
            return named.or_else(|| self.first_in(&others, user, name));
        }

        let by_run_path = self.on_run_path(user, name);

        // LD_LIBRARY_PATH comes after an RPATH, and before a RUNPATH.
        let by_variable = if by_run_path.is_some() && user.binary.uses_rpath() {
            None
        } else {
            self.on_library_path(user, name)
        };

        if by_variable.is_some()
            && self
                .context
                .scope
                .environment
                .declared
                .contains("LD_LIBRARY_PATH")
        {
            return by_variable;
        }

        // The caller's shell alone must not decide that a package can be made.
        let usual = by_run_path
            .or(named.clone())
            .or_else(|| self.first_in(&self.usual_folders(BinaryFormat::Elf), user, name))?;
        let is_another = |path: &PathBuf| !is_same_library(self.context, path, &usual);
        let loaded = by_variable.filter(is_another);
        if let (Some(loaded), None) = (&loaded, &named) {
            self.warn_of_choice(
                user,
                loaded,
                &usual,
                "LD_LIBRARY_PATH gives it that one; name its folder in `search`",
            );
            return Some(loaded.clone());
        }

        if let Some(loaded) = loaded {
            self.warn_of_choice(
                user,
                &usual,
                &loaded,
                "but LD_LIBRARY_PATH gives it the other one here",
            );
        } else if let Some(named) = named.filter(is_another) {
            self.warn_of_choice(user, &usual, &named, "its run path leads there");
        }
        Some(usual)
    }

    pub fn warn_of_choice(&self, user: &Member, taken: &Path, other: &Path, why: &str) {
        let [user, taken, other] = [&user.path, taken, other].map(|path| self.context.shown(path));
        self.context.events.warn(format!(
            "{user} gets {taken} and not {other}, which differs ({why})"
        ));
    }

    /// The files that an entry of `also` names, from the first folder that has any.
    pub fn by_pattern(&self, wanted: &str, machine: u32) -> Result<Vec<PathBuf>, Failure> {
        let path = self.context.scope.dir().join(wanted);
        let (folders, pattern) = match (path.parent(), path.file_name()) {
            (Some(folder), Some(name)) if wanted.contains('/') => {
                (vec![folder.to_owned()], name.to_string_lossy())
            }
            _ => {
                let format = if Os::HERE == Os::Windows {
                    BinaryFormat::Pe
                } else {
                    BinaryFormat::Elf
                };
                (
                    [self.named.clone(), self.usual_folders(format)].concat(),
                    wanted.into(),
                )
            }
        };

        let names = LibraryNames::new(&[pattern.into_owned()])?;
        for folder in folders {
            let mut entries = files::list(&folder).unwrap_or_default();
            entries.retain(|entry| names.contains(&entry.file_name().to_string_lossy()));

            // It may be a data file, but not a library for another processor.
            let is_foreign = |path: &Path| matches!(binary::read(path), Ok(Some(found)) if found.machine != machine && found.kind == BinaryKind::Library);
            entries.retain(|entry| entry.path().is_file() && !is_foreign(&entry.path()));
            if !entries.is_empty() {
                return Ok(entries.iter().map(|entry| entry.path()).collect());
            }
        }
        Ok(Vec::new())
    }

    /// Whether every Windows has this DLL, to judge by where it was found.
    pub fn is_part_of_windows(&self, user: &Member, found: &Path, name: &str) -> bool {
        user.binary.format == BinaryFormat::Pe
            && system::folders(BinaryFormat::Pe, &self.context.env)
                .iter()
                .any(|folder| found.starts_with(folder))
            && !system::is_redistributable(name)
    }
}

/// Replaces `$ORIGIN`, and drops the folders that are still relative.
pub(super) fn expand_origin(folders: &[String], origin: &Path) -> Vec<PathBuf> {
    folders
        .iter()
        .map(|folder| {
            files::normalize(Path::new(
                &folder.replace("$ORIGIN", &files::slashed(origin)),
            ))
        })
        .filter(|folder| folder.is_absolute())
        .collect()
}

pub(super) fn find_in(folder: &Path, name: &str, format: BinaryFormat) -> Option<PathBuf> {
    if format == BinaryFormat::Elf {
        return Some(folder.join(name)).filter(|path| path.is_file());
    }

    // Windows ignores case in a DLL's name.
    let entries = files::list(folder).ok()?;
    let entry = entries
        .iter()
        .find(|entry| entry.file_name().eq_ignore_ascii_case(name))?;
    Some(entry.path())
}
