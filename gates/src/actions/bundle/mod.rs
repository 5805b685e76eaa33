//! The `bundle` action: copies in the libraries that the binaries of a folder need.

mod bundler;
mod system;

use std::fs::DirEntry;
use std::path::{Path, PathBuf};

use globset::GlobMatcher;

use self::bundler::Bundler;
use crate::config::Bundle;
use crate::eval::Cuda;
use crate::host::binary::BinaryFormat;
use crate::host::{Os, files, glob, letter_case};
use crate::step::{Context, Failure};
use crate::toolchain::CUDA_DLL_FOLDERS;

pub(super) fn run(context: &Context, bundle: &Bundle) -> Result<(), Failure> {
    let scope = context.scope;
    let search = search_folders(context, bundle)?;
    let mut excluded = Vec::new();
    for pattern in scope.optional_texts(bundle.exclude.as_ref())? {
        excluded.push(lowercase_matcher(&pattern)?);
    }
    let dir = scope.path(&bundle.dir)?;
    letter_case::check(context.root(), &dir)?;
    let dir = files::canonical(&dir)?;
    let mut bundler = Bundler::scan(context, &dir, &search)?;

    let mut missing = Vec::new();
    for wanted in scope.optional_texts(bundle.also.as_ref())? {
        let found = find_also(context, &wanted, &dir, &search)?;
        if found.is_empty() {
            missing.push(format!("{wanted} (named in `also`)"));
        }
        for entry in found {
            bundler.copy_in(&entry.path(), &entry.file_name().to_string_lossy(), None)?;
        }
    }
    missing.extend(bundler.resolve_all(&excluded)?);
    if !missing.is_empty() {
        let hint = "add its folder to `search`, or its name to `exclude`";
        return Err(Failure::Error(format!("cannot find {}; {hint}", missing.join(", "))));
    }
    Ok(())
}

/// The folders in `search`, then the CUDA toolkit's.
fn search_folders(context: &Context, bundle: &Bundle) -> Result<Vec<PathBuf>, Failure> {
    let scope = context.scope;
    let mut folders = Vec::new();
    for folder in scope.optional_texts(bundle.search.as_ref())? {
        folders.push(files::normalize(&scope.dir().join(folder)));
    }
    let toolkit = match &scope.facts().cuda {
        Cuda::Found { root, .. } => Some(root.as_str()),
        _ => context.env.text("CUDA_PATH").or(context.env.text("CUDA_HOME")),
    };
    if let Some(root) = toolkit {
        let targets = format!("targets/{}-linux/lib", scope.facts().arch);
        let inside = ["lib64", &targets, "lib", "bin"].into_iter().chain(CUDA_DLL_FOLDERS);
        folders.extend(inside.map(|folder| Path::new(root).join(folder)));
    }
    Ok(folders)
}

fn lowercase_matcher(pattern: &str) -> Result<GlobMatcher, Failure> {
    let glob = glob::compile(&pattern.to_lowercase()).map_err(|error| Failure::Error(error.to_string()))?;
    Ok(glob.compile_matcher())
}

/// The files that an entry of `also` names, from the first folder that has any.
fn find_also(context: &Context, wanted: &str, dir: &Path, search: &[PathBuf]) -> Result<Vec<DirEntry>, Failure> {
    let path = context.scope.dir().join(wanted);
    if wanted.contains('/')
        && let (Some(folder), Some(name)) = (path.parent(), path.file_name())
    {
        return Ok(matching_entries(folder, &lowercase_matcher(&name.to_string_lossy())?));
    }
    let format = if context.scope.facts().os == Os::Windows { BinaryFormat::Pe } else { BinaryFormat::Elf };
    let mut folders = vec![dir.to_owned()];
    folders.extend_from_slice(search);
    folders.extend(system::folders(format, &context.env));
    let name = lowercase_matcher(wanted)?;
    for folder in &folders {
        let found = matching_entries(folder, &name);
        if !found.is_empty() {
            return Ok(found);
        }
    }
    Ok(Vec::new())
}

fn matching_entries(folder: &Path, name: &GlobMatcher) -> Vec<DirEntry> {
    let mut entries = files::list(folder).unwrap_or_default();
    entries.retain(|entry| name.is_match(entry.file_name().to_ascii_lowercase()));
    entries
}
