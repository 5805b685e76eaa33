//! Bringing artifacts from a snapshot or another host to the places where a run in the checkout would
//! leave them.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use gates_host::cancel::CancelToken;
use gates_host::files::{self, At, AtomicFile};
use gates_host::git::Repo;
use gates_host::stamp::Stamp;
use gates_host::{RelPath, hash};

use super::returned::Returned;
use super::selection::WorkingTree;

/// Copies the `artifacts` in `copy` to the checkout. `started` is the file clock before the run.
pub fn return_artifacts(
    checkout: &WorkingTree,
    copy: &Repo,
    artifacts: &BTreeSet<PathBuf>,
    started: i64,
) -> io::Result<()> {
    if artifacts.is_empty() {
        return Ok(());
    }

    let copied = copy.tracked_files()?;
    let tracked = checkout.repo.map(Repo::tracked_files).transpose()?;
    let mut returned = Returned::load(checkout.home, checkout.root);

    for from in artifacts.iter().filter(|path| path.starts_with(&copy.top)) {
        let path = RelPath::of(from, &copy.top);
        let to = path.under(checkout.top());

        // Cleanup may have removed it.
        let Some(stamp) = files::if_present(Stamp::of(from))? else {
            continue;
        };

        // A source that no step has written is the user's, who may have edited it since.
        let is_source = copied.contains(&path);
        if is_source && stamp.ctime < started {
            continue;
        }

        if is_same(from, &to, &checkout.owner.cancel)? {
            if is_source {
                continue;
            }
        } else if tracked.as_ref().is_some_and(|names| names.contains(&path)) {
            checkout.events.warn(format!(
                "{path} is tracked, so it is left as you have it; the artifact is {}",
                files::slashed(from)
            ));
            continue;
        } else {
            replace(from, &to)?;
        }
        returned.add(&path, &Stamp::of(&to)?);
    }

    returned.save();
    Ok(())
}

/// Puts artifacts of another host in place, which wait in `folder`. One that is missing there is the same
/// in the checkout already.
pub fn accept_artifacts(
    checkout: &WorkingTree,
    folder: &Path,
    paths: &[&RelPath],
) -> io::Result<()> {
    let tracked = checkout.repo.map(Repo::tracked_files).transpose()?;
    let mut returned = Returned::load(checkout.home, checkout.root);

    for &path in paths {
        let from = path.under(folder);
        let to = path.under(checkout.top());
        if tracked.as_ref().is_some_and(|names| names.contains(path)) {
            let message = format!("{path} is tracked, so it is left as you have it");
            checkout.events.warn(message);
            continue;
        }

        if from.symlink_metadata().is_ok() {
            replace(&from, &to)?;
        }
        returned.add(path, &Stamp::of(&to).at("read", &to)?);
    }

    returned.save();
    Ok(())
}

fn is_same(from: &Path, to: &Path, cancel: &CancelToken) -> io::Result<bool> {
    let new = Stamp::of(from)?;
    if !Stamp::of(to).is_ok_and(|old| old.kind == new.kind && old.size == new.size) {
        return Ok(false);
    }

    if new.is_file() {
        Ok(hash::digest_of_file(from, cancel)? == hash::digest_of_file(to, cancel)?)
    } else {
        Ok(from.read_link().ok() == to.read_link().ok())
    }
}

fn replace(from: &Path, to: &Path) -> io::Result<()> {
    files::create_parent(to)?;

    if let Ok(target) = from.read_link() {
        // A folder in the way is the user's, and makes the link fail.
        if to.is_symlink() || to.is_file() {
            files::remove(to)?;
        }
        return files::symlink(&target, to).at("create the link", to);
    }

    let mut source = files::open_regular(from).at("read", from)?;
    let permissions = source.metadata().at("read", from)?.permissions();

    let out = AtomicFile::create(to)?;
    io::copy(&mut source, &mut out.file()).at("write", to)?;
    out.file().set_permissions(permissions).at("write", to)?;
    out.commit()
}
