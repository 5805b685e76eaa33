//! The `bundle` action: copies in the libraries that the binaries of a folder need.

mod bundler;
mod copies;
mod search;

use std::path::{Path, PathBuf};

use self::bundler::Bundler;
use self::search::Search;
use crate::{LibraryNames, LoadError, Loading, Package};
use gates_config::{Bundle, Templated};
use gates_exec::step::{Context, Failure};
use gates_host::{files, letter_case};

pub fn run(context: &Context, bundle: &Bundle) -> Result<(), Failure> {
    let scope = context.scope;
    let dir = scope.path(&bundle.dir)?;
    letter_case::check(context.root(), &dir)?;
    let into = folder_for_libraries(context, bundle.into.as_ref(), &dir)?;
    let dir = files::canonical(&dir)?;
    let excluded = LibraryNames::new(&scope.optional_texts(bundle.exclude.as_ref())?)?;
    let search = Search::new(context, bundle, &dir)?;

    let mut bundler = Bundler::new(
        context,
        &dir,
        into.map(|inside| dir.join(inside)),
        &search,
        &excluded,
    )?;
    for wanted in scope.optional_texts(bundle.also.as_ref())? {
        bundler.add_by_name(&wanted)?;
    }

    let missing = bundler.add_all_needs()?;
    warn_of_what_will_not_start(context, &dir, &excluded)?;
    if !missing.is_empty() {
        let hint = "add its folder to `search`, or its name to `exclude`";
        return Err(Failure::Error(format!(
            "cannot find {}; {hint}",
            missing.join(", ")
        )));
    }
    Ok(())
}

/// `into`, from `dir`. It may be written from there, or like any path from the step's folder.
fn folder_for_libraries(
    context: &Context,
    into: Option<&Templated>,
    dir: &Path,
) -> Result<Option<PathBuf>, Failure> {
    let Some(into) = context.scope.optional_text(into)? else {
        return Ok(None);
    };

    for start in [context.scope.dir(), dir] {
        if let Ok(inside) = files::normalize(&start.join(&into)).strip_prefix(dir) {
            return Ok(Some(inside.to_owned()));
        }
    }

    Err(Failure::Error(format!(
        "`into` is {into}, which is not inside {}",
        context.shown(dir)
    )))
}

/// No binary is ever changed, so a wrong run path is the build's to mend.
fn warn_of_what_will_not_start(
    context: &Context,
    dir: &Path,
    excluded: &LibraryNames,
) -> Result<(), Failure> {
    let package = Package::read(dir, context.scratch.path(), context.cancel())?;
    let loading = Loading::of(&package, excluded);
    for (path, error) in loading.errors.iter().chain(&loading.delayed_errors) {
        // What is missing by now is an error of its own, or a part of this Windows.
        if !matches!(error, LoadError::Missing(_)) {
            context
                .events
                .warn(format!("once unpacked, {path} {error}"));
        }
    }

    for line in package.describe_broken_links() {
        context.events.warn(line);
    }

    for line in loading.too_new_for_this_machine(&package) {
        context.events.warn(format!(
            "{line}; name the newer one in `also`, or link it statically"
        ));
    }
    Ok(())
}
