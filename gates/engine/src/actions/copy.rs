//! The `copy` action.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use gates_config::{Copy, Templated};
use gates_exec::shell::{Copier, Links};
use gates_exec::step::{Context, Failure, expand_from};
use gates_host::{files, letter_case};

/// A `String` is a path as messages show it.
#[derive(Debug, thiserror::Error)]
enum CopyError {
    #[error("`to` renames one file, and `from` matches {0}; use `into`")]
    NotOneFile(usize),
    #[error("`to` names the new file; for a folder, write `into`")]
    ToIsFolder,
    #[error("{} has no name to copy it under", .0.display())]
    NoName(PathBuf),
    #[error("{first} and {second} would both become {target}")]
    SameName {
        first: String,
        second: String,
        target: String,
    },
}

impl From<CopyError> for Failure {
    fn from(error: CopyError) -> Failure {
        Failure::error(error)
    }
}

pub(super) fn run(context: &Context, copy: &Copy) -> Result<(), Failure> {
    let sources = expand_from(context, &copy.from)?;
    match (&copy.to, &copy.into) {
        (Some(to), _) => copy_to(context, &sources, to),
        (None, Some(into)) => copy_into(context, &sources, &context.scope.path(into)?),
        // Loading the config has refused this.
        (None, None) => Ok(()),
    }
}

fn copy_to(context: &Context, sources: &[PathBuf], to: &Templated) -> Result<(), Failure> {
    let [source] = sources else {
        return Err(CopyError::NotOneFile(sources.len()).into());
    };
    if context.scope.text(to)?.ends_with('/') {
        return Err(CopyError::ToIsFolder.into());
    }

    let to = context.scope.path(to)?;
    files::create_parent(&to)?;
    Ok(copier(context, Links::FollowNamed).copy(source, &to)?)
}

fn copy_into(context: &Context, sources: &[PathBuf], into: &Path) -> Result<(), Failure> {
    let mut by_name: BTreeMap<&OsStr, &Path> = BTreeMap::new();
    for source in sources {
        let Some(name) = source.file_name() else {
            return Err(CopyError::NoName(source.clone()).into());
        };

        if let Some(other) = by_name.insert(name, source) {
            let clash = CopyError::SameName {
                first: context.shown(other),
                second: context.shown(source),
                target: context.shown(&into.join(name)),
            };
            return Err(clash.into());
        }
    }
    letter_case::check_distinct(by_name.keys().map(PathBuf::from))?;

    files::create_dir_all(into)?;
    for (name, source) in &by_name {
        let links = if links_to_copied_sibling(source, &by_name) {
            Links::Keep
        } else {
            Links::FollowNamed
        };
        copier(context, links).copy(source, &into.join(name))?;
    }
    Ok(())
}

/// `libx.so -> libx.so.1` stays a link when both are copied. Alone, the link would dangle.
fn links_to_copied_sibling(source: &Path, copied: &BTreeMap<&OsStr, &Path>) -> bool {
    let Ok(target) = source.read_link() else {
        return false;
    };

    copied
        .get(target.as_os_str())
        .is_some_and(|other| other.parent() == source.parent())
}

fn copier<'a>(context: &'a Context<'a>, links: Links) -> Copier<'a> {
    Copier {
        context,
        links,
        keep_times: false,
    }
}
