//! Before a gate's steps: taking out of a CMake folder what CMake itself would keep.

use std::collections::BTreeSet;
use std::io;

use super::changes::Changes;
use super::cmake;
use super::gate::GateHistory;
use super::kinds::{Role, is_within};
use super::records::Freshness;
use gates_host::files;
use gates_host::scan::join;
use gates_host::stamp::Kind;

impl GateHistory<'_> {
    pub(super) fn prepare_cmake_folder(
        &mut self,
        folder: &str,
        changes: &Changes,
    ) -> io::Result<()> {
        let is_configured = self.configured_folders().contains(folder);
        if !is_configured
            && self
                .reads
                .preset_folders
                .values()
                .any(|folders| folders.contains(folder))
        {
            // Another preset's. Its next run must not miss what changes meanwhile.
            return self.mark_for_a_configure(folder, changes);
        }

        let mark = cmake::first_configure_file(&self.checkout, folder).unwrap_or_default();
        let creator = self
            .built_files
            .files
            .get(&mark)
            .map(|built_file| self.built_files.recipe(built_file).clone());
        if !is_configured
            && creator
                .as_ref()
                .is_none_or(|creator| creator.cell != self.recipe.cell)
        {
            return self.drop_stale_binaries(folder, changes, false);
        }

        let old_compilers = creator
            .as_ref()
            .map_or(&self.reads.compilers, |creator| &creator.compilers);
        if changes.compiler.is_some()
            || (!old_compilers.is_empty() && *old_compilers != self.recipe.compilers)
        {
            self.verbose_notes.push(format!(
                "a compiler has changed, so {} is built anew",
                shown(folder)
            ));
            return self.empty_cmake_folder(folder);
        }

        let reason = match (&creator, &changes.cmake_input) {
            (Some(creator), _) if !creator.builds_like(&self.recipe) => {
                "the gate's steps, values or tools have changed".to_owned()
            }
            (Some(_), Some(input)) => format!("{input} has changed"),
            (Some(_), None)
                if self.built_files.files[&mark].freshness != Freshness::Current
                    && is_configured =>
            {
                "it was not configured here in full".to_owned()
            }
            _ => return self.drop_stale_binaries(folder, changes, is_configured),
        };

        if is_configured && !self.is_unknown(&join(folder, cmake::CACHE)) {
            // The cache would keep old options, and the folder old programs and headers.
            self.verbose_notes
                .push(format!("{reason}, so {} is configured anew", shown(folder)));
            self.remove(&join(folder, cmake::CACHE))?;
            self.remove_from_cmake_folder(folder, |_, name| !cmake::outlasts_a_configure(name))
        } else if self.context.is_snapshot {
            self.empty_cmake_folder(folder)
        } else {
            // Whatever configured it may not do so again while it is there.
            self.built_files
                .files
                .entry(mark)
                .and_modify(|built_file| built_file.freshness = Freshness::Obsolete);
            self.drop_stale_binaries(folder, changes, false)
        }
    }

    fn mark_for_a_configure(&mut self, folder: &str, changes: &Changes) -> io::Result<()> {
        let first = cmake::first_configure_file(&self.checkout, folder).unwrap_or_default();
        if changes.cmake_input.is_some() {
            self.built_files
                .files
                .entry(first)
                .and_modify(|built_file| built_file.freshness = Freshness::Outdated);
        }

        self.drop_stale_binaries(folder, changes, true)
    }

    /// Removes the files that gates have made in the folder and that `is_stale` picks by their
    /// names from it.
    fn remove_from_cmake_folder(
        &mut self,
        folder: &str,
        is_stale: impl Fn(&Self, &str) -> bool,
    ) -> io::Result<()> {
        let names: Vec<String> = self
            .checkout
            .below(folder)
            .map(|(name, _)| name.clone())
            .collect();

        // Among sources, a file that appeared during a run may be the user's.
        let holds_sources = folder.is_empty()
            || self
                .checkout
                .files
                .contains_key(&join(folder, "CMakeLists.txt"));
        for name in names {
            let is_safe =
                !holds_sources || cmake::is_cmakes_own(&name) || self.role(&name).is_product();
            let is_cache_folder = self
                .checkout
                .stamp(&name)
                .is_some_and(|stamp| stamp.kind == Kind::Folder);
            if is_safe
                && !is_cache_folder
                && is_stale(self, &name[join(folder, "").len()..])
                && (self.built_files.files.contains_key(&name)
                    || (!holds_sources && self.is_made_by_another_gate(&name)))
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
                && self
                    .cmake_folders
                    .iter()
                    .rfind(|other| is_within(name, other))
                    .is_some_and(|inner| inner == folder)
        };

        for name in self
            .checkout
            .below(folder)
            .map(|(name, _)| name)
            .filter(is_own)
            .cloned()
            .collect::<Vec<_>>()
        {
            self.remove(&name)?;
        }

        // A script may take the folder's presence to mean that it is configured.
        let mut inside: Vec<&String> = self
            .checkout
            .folders
            .iter()
            .filter(|name| !folder.is_empty() && is_within(name, folder))
            .collect();
        inside.sort();
        for name in inside.into_iter().rev() {
            files::remove_if_empty(&self.context.root().join(name));
        }
        Ok(())
    }

    /// CMake links again only for a newer library, and reruns a custom command only for the inputs
    /// that it lists.
    fn drop_stale_binaries(
        &mut self,
        folder: &str,
        changes: &Changes,
        is_configured: bool,
    ) -> io::Result<()> {
        let mut stale = BTreeSet::new();
        let names: Vec<String> = self
            .checkout
            .below(folder)
            .map(|(name, _)| name.clone())
            .collect();
        for name in names {
            let Some(built_file) = self.built_files.files.get(&name) else {
                continue;
            };

            let recipe = self.built_files.recipe(built_file);
            let inside = &name[join(folder, "").len()..];
            let is_marked = built_file.freshness != Freshness::Current;
            if recipe.cell != self.recipe.cell {
                continue;
            }

            if self.role(&name) == Role::Binary && !cmake::outlasts_a_configure(inside) {
                if changes.library.is_some() || is_marked {
                    stale.insert(inside.to_owned());
                }
            } else if built_file.custom && (changes.other.is_some() || is_marked) {
                if is_configured || !recipe.has_configured {
                    stale.insert(inside.to_owned());
                } else {
                    // The script that configured the folder may have written it, and may not do so
                    // again.
                    self.built_files
                        .files
                        .entry(name)
                        .and_modify(|built_file| built_file.freshness = Freshness::Obsolete);
                }
            }
        }

        self.remove_from_cmake_folder(folder, |_, inside| stale.contains(inside))
    }
}

fn shown(folder: &str) -> &str {
    if folder.is_empty() {
        "the CMake build"
    } else {
        folder
    }
}
