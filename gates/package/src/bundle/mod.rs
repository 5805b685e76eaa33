//! The `bundle` action: copies in the libraries that the binaries of a folder need. A binary that
//! needs a library is called its dependent.

mod bundler;
mod copies;
mod error;
mod member;
mod search;

use std::path::{Path, PathBuf};

use gates_config::Bundle;
use gates_exec::step::{Context, Failure};
use gates_host::{files, letter_case};

use self::bundler::Bundler;
use self::error::{BundleError, MissingLibrary};
use self::search::Search;
use crate::library_names::LibraryNames;
use crate::loader;
use crate::loading::LoadError;
use crate::package::Package;

/// Copies in all that can be found, and then fails if any library is still missing.
pub fn run(context: &Context, bundle: &Bundle) -> Result<(), Failure> {
    let scope = context.scope;
    let dir = scope.path(&bundle.dir)?;
    letter_case::check(context.root(), &dir)?;
    let into = match scope.optional_text(bundle.into.as_ref())? {
        Some(into) => Some(path_inside(context, into, &dir)?),
        None => None,
    };

    let dir = files::canonical(&dir)?;
    let into = into.map(|inside| dir.join(inside));
    let excluded = LibraryNames::new(&scope.optional_texts(bundle.exclude.as_ref())?)?;
    let search = Search::new(context, bundle, &dir)?;
    let also = scope.optional_texts(bundle.also.as_ref())?;

    let Some(mut bundler) = Bundler::new(context, &dir, into, &search, &excluded)? else {
        // A static or header-only library leaves nothing to do.
        let package = Package::read(&dir, context.scratch.path(), context.cancel())?;
        if also.is_empty() && package.has_program_or_library() {
            return Ok(());
        }

        let dir = context.shown(&dir);
        return Err(BundleError::NoBinaries { dir }.into());
    };

    for pattern in also {
        bundler.add_by_name(&pattern)?;
    }
    let mut missing = bundler.add_all_needs()?;

    missing.extend(try_loading(context, &dir, &excluded)?);
    if !missing.is_empty() {
        return Err(BundleError::NotFound(missing).into());
    }
    Ok(())
}

/// `into` as a path from `dir`. It may be written from there, or from the step's folder like any
/// other path.
fn path_inside(context: &Context, into: String, dir: &Path) -> Result<PathBuf, BundleError> {
    for start in [context.scope.dir(), dir] {
        if let Ok(inside) = files::normalize(&start.join(&into)).strip_prefix(dir) {
            return Ok(inside.to_owned());
        }
    }

    let dir = context.shown(dir);
    Err(BundleError::IntoIsOutside { into, dir })
}

/// Returns the companions that are missing, and warns of what else would not start. A later step may
/// still mend a run path, so the verdict on that is `audit`'s.
fn try_loading(
    context: &Context,
    dir: &Path,
    excluded: &LibraryNames,
) -> Result<Vec<MissingLibrary>, Failure> {
    let events = context.events;
    let package = Package::read(dir, context.scratch.path(), context.cancel())?;
    let loading = loader::load(&package, excluded);

    let mut missing = Vec::new();
    for (path, error) in loading.errors.iter().chain(&loading.delayed_errors) {
        match error {
            // A library that is still missing fails the step, unless it is a part of Windows.
            LoadError::Missing(_) => {}
            // Only `audit` has the keys that allow these.
            LoadError::LacksSymbol { library: None, .. } | LoadError::ExecutableStack => {}
            LoadError::LacksCompanion(name) => missing.push(MissingLibrary::Needed {
                name: name.clone(),
                dependent: (*path).to_owned(),
                on_library_path: None,
            }),
            _ => events.warn(format!("once unpacked, {path} {error}")),
        }
    }

    for library in loading.outdated_on_this_machine(&package) {
        events.warn(format!(
            "{library}; name the newer one in `also`, or link it statically"
        ));
    }
    Ok(missing)
}
