//! The `copy` action.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::config::Copy;
use crate::host::files;
use crate::shell::{Copier, Links};
use crate::step::{Context, Failure};

pub(super) fn run(context: &Context, copy: &Copy) -> Result<(), Failure> {
    let sources = super::matches(context, &copy.from)?;
    let copier = |links| Copier { context, links, keep_times: false };
    if let Some(to) = &copy.to {
        let [source] = sources.as_slice() else {
            return Err(Failure::Error(format!(
                "`to` renames one file, and `from` matches {}; use `into`",
                sources.len()
            )));
        };
        if context.scope.text(to)?.ends_with('/') {
            return Err(Failure::Error("`to` names the new file; for a folder, write `into`".to_owned()));
        }
        let to = context.scope.path(to)?;
        files::create_parent(&to)?;
        return Ok(copier(Links::FollowNamed).copy(source, &to)?);
    }
    let Some(into) = &copy.into else { return Ok(()) };
    let into = context.scope.path(into)?;
    let mut by_name: BTreeMap<&OsStr, &PathBuf> = BTreeMap::new();
    for source in &sources {
        let name = source
            .file_name()
            .ok_or_else(|| Failure::Error(format!("{} has no name to copy it under", source.display())))?;
        if let Some(other) = by_name.insert(name, source) {
            let (first, second) = (context.shown(other), context.shown(source));
            return Err(Failure::Error(format!(
                "{first} and {second} would both become {}",
                context.shown(&into.join(name))
            )));
        }
    }
    files::create_dir_all(&into)?;
    for (name, source) in &by_name {
        // `libx.so -> libx.so.1` stays a link when both are copied. Alone, it would dangle.
        let to_copied_sibling =
            |target: PathBuf| by_name.get(target.as_os_str()).is_some_and(|other| other.parent() == source.parent());
        let links = if Path::read_link(source).is_ok_and(to_copied_sibling) { Links::Keep } else { Links::FollowNamed };
        copier(links).copy(source, &into.join(name))?;
    }
    Ok(())
}
