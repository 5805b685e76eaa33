//! The `copy` action.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use gates_config::{Copy, Templated};
use gates_exec::shell::{Copier, Links};
use gates_exec::step::{Context, Failure, expand_from};
use gates_host::{files, letter_case};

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
        let message = format!(
            "`to` renames one file, and `from` matches {}; use `into`",
            sources.len()
        );
        return Err(Failure::Error(message));
    };

    if context.scope.text(to)?.ends_with('/') {
        return Err(Failure::Error(
            "`to` names the new file; for a folder, write `into`".to_owned(),
        ));
    }

    let to = context.scope.path(to)?;
    files::create_parent(&to)?;
    Ok(Copier {
        context,
        links: Links::FollowNamed,
        keep_times: false,
    }
    .copy(source, &to)?)
}

fn copy_into(context: &Context, sources: &[PathBuf], into: &Path) -> Result<(), Failure> {
    let mut by_name: BTreeMap<&OsStr, &PathBuf> = BTreeMap::new();
    for source in sources {
        let name = source.file_name().ok_or_else(|| {
            Failure::Error(format!("{} has no name to copy it under", source.display()))
        })?;
        if let Some(other) = by_name.insert(name, source) {
            let first = context.shown(other);
            let second = context.shown(source);
            return Err(Failure::Error(format!(
                "{first} and {second} would both become {}",
                context.shown(&into.join(name))
            )));
        }
    }

    letter_case::check_distinct(by_name.keys().map(PathBuf::from))?;
    files::create_dir_all(into)?;
    for (name, source) in &by_name {
        // `libx.so -> libx.so.1` stays a link when both are copied. Alone, it would dangle.
        let to_copied_sibling = |target: PathBuf| {
            by_name
                .get(target.as_os_str())
                .is_some_and(|other| other.parent() == source.parent())
        };

        let links = if Path::read_link(source).is_ok_and(to_copied_sibling) {
            Links::Keep
        } else {
            Links::FollowNamed
        };

        Copier {
            context,
            links,
            keep_times: false,
        }
        .copy(source, &into.join(name))?;
    }
    Ok(())
}
