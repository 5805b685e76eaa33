//! Before a gate's steps: taking out of a CMake folder what CMake itself would keep.

use std::io;

use super::changes::Changes;
use super::cmake;
use super::gate::GateHistory;
use super::kinds::{Role, is_within};
use super::records::Freshness;
use crate::host::scan::join;

impl GateHistory<'_> {
    pub(super) fn prepare_cmake_folder(&mut self, folder: &str, changes: &Changes) -> io::Result<()> {
        let is_configured = self.site.configured_folders().contains(folder);
        let mark = cmake::first_configure_file(&self.checkout, folder).unwrap_or_default();
        let creator = self.leftovers.files.get(&mark).map(|leftover| self.leftovers.maker(leftover).clone());
        if !is_configured && creator.as_ref().is_none_or(|creator| creator.cell != self.maker.cell) {
            return self.drop_stale_binaries(folder, changes, false);
        }
        let old_compilers = creator.as_ref().map_or(&self.reads.compilers, |creator| &creator.compilers);
        if changes.compiler.is_some() || (!old_compilers.is_empty() && *old_compilers != self.maker.compilers) {
            self.verbose_notes.push(format!("a compiler has changed, so {} is built anew", shown(folder)));
            return self.empty_cmake_folder(folder);
        }
        let reason = match (&creator, &changes.cmake_input) {
            (Some(creator), _) if !creator.builds_like(&self.maker) => {
                "the gate's steps, values or tools have changed".to_owned()
            }
            (Some(_), Some(input)) => format!("{input} has changed"),
            (Some(_), None) if self.leftovers.files[&mark].freshness != Freshness::Current && is_configured => {
                "it was not configured here in full".to_owned()
            }
            _ => return self.drop_stale_binaries(folder, changes, is_configured),
        };
        if is_configured && !self.is_unknown(&join(folder, cmake::CACHE)) {
            // The cache would keep old options, and the folder old programs and headers.
            self.verbose_notes.push(format!("{reason}, so {} is configured anew", shown(folder)));
            self.remove(&join(folder, cmake::CACHE))?;
            self.remove_from_cmake_folder(folder, |_, name| !cmake::outlasts_a_configure(name))
        } else if self.site.is_snapshot {
            self.empty_cmake_folder(folder)
        } else {
            // Whatever configured it may not do so again while it is there.
            self.leftovers.files.entry(mark).and_modify(|leftover| leftover.freshness = Freshness::Obsolete);
            self.drop_stale_binaries(folder, changes, false)
        }
    }

    /// Removes the gate's leftovers that `is_stale` picks by their names from the folder.
    fn remove_from_cmake_folder(&mut self, folder: &str, is_stale: impl Fn(&Self, &str) -> bool) -> io::Result<()> {
        let names: Vec<String> = self.checkout.below(folder).map(|(name, _)| name.clone()).collect();
        for name in names {
            // In the source folder, a file that appeared during a run may be the user's.
            let is_safe = !folder.is_empty() || cmake::is_cmakes_own(&name) || self.role(&name).is_product();
            let is_cache_folder =
                self.checkout.stamp(&name).is_some_and(|stamp| stamp.kind == crate::host::stamp::Kind::Folder);
            if is_safe
                && !is_cache_folder
                && self.leftovers.files.contains_key(&name)
                && is_stale(self, &name[join(folder, "").len()..])
            {
                self.remove(&name)?;
            }
        }
        Ok(())
    }

    fn empty_cmake_folder(&mut self, folder: &str) -> io::Result<()> {
        self.remove_from_cmake_folder(folder, |_, _| true)?;
        let is_own = |name: &&String| {
            cmake::is_cmakes_own(name)
                && self.cmake_folders.iter().rfind(|other| is_within(name, other)).is_some_and(|inner| inner == folder)
        };
        for name in self.checkout.below(folder).map(|(name, _)| name).filter(is_own).cloned().collect::<Vec<_>>() {
            self.remove(&name)?;
        }
        // A script may take the folder's presence to mean that it is configured.
        let mut inside: Vec<&String> =
            self.checkout.folders.iter().filter(|name| !folder.is_empty() && is_within(name, folder)).collect();
        inside.sort();
        for name in inside.into_iter().rev() {
            let _ = std::fs::remove_dir(self.site.root().join(name));
        }
        Ok(())
    }

    /// CMake links again only for a newer library, and reruns a custom command only for the inputs that it lists.
    fn drop_stale_binaries(&mut self, folder: &str, changes: &Changes, is_configured: bool) -> io::Result<()> {
        self.remove_from_cmake_folder(folder, |history, inside| {
            let name = join(folder, inside);
            let leftover = &history.leftovers.files[&name];
            let is_this_cells = history.leftovers.maker(leftover).cell == history.maker.cell;
            let is_binary = history.role(&name) == Role::Binary && !cmake::outlasts_a_configure(inside);
            let is_stale_binary = is_binary && (changes.library.is_some() || leftover.freshness != Freshness::Current);
            is_this_cells
                && (is_stale_binary
                    || (is_configured
                        && leftover.custom
                        && (changes.other.is_some() || leftover.freshness != Freshness::Current)))
        })
    }
}

fn shown(folder: &str) -> &str {
    if folder.is_empty() { "the CMake build" } else { folder }
}
