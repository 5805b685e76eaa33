//! What a gate's steps made and read, by comparing the checkout before and after them.

use std::collections::BTreeSet;

use super::depends::{self, Depends};
use super::gate::GateHistory;
use super::kinds::{self, Role, file_name, is_above_root, is_within, parent};
use super::{cmake, python};
use crate::contents::is_outside;
use gates_host::files;
use gates_host::opened::Opened;
use gates_host::scan::{Scan, join};
use gates_host::stamp::Kind;

/// What the steps did.
pub(super) struct Work {
    pub after: Scan,
    /// `None` where the system does not tell.
    pub opened: Option<Opened>,
    pub made: BTreeSet<String>,
    /// The CMake folders in which they worked.
    pub cmake_folders: Vec<String>,
}

impl Work {
    pub fn configured_folders(&self) -> impl Iterator<Item = &String> {
        self.cmake_folders
            .iter()
            .filter(|folder| self.made.contains(&cmake::configure_file(folder)))
    }

    pub fn has_opened(&self, name: &str) -> bool {
        self.opened
            .as_ref()
            .is_some_and(|opened| opened.files.contains(name))
    }
}

impl GateHistory<'_> {
    pub(super) fn examine_work(&mut self, mut after: Scan, opened: Option<Opened>) -> Work {
        let mut made = BTreeSet::new();
        for (name, found) in &after.files {
            let is_made = match self.checkout.stamp(name) {
                _ if self.tracked.contains(name) => false,
                None => true,
                Some(before) if before.kind == Kind::Folder => match &opened {
                    Some(opened) => opened
                        .files
                        .range(join(name, "")..)
                        .next()
                        .is_some_and(|file| is_within(file, name)),
                    None => self
                        .context
                        .fingerprint
                        .commands
                        .iter()
                        .any(|command| command.name() == "cargo"),
                },
                Some(before) if before == found.stamp => false,
                // The user may have saved a file of their own meanwhile.
                Some(_) => {
                    !self.is_unknown(name)
                        || self.context.is_output(name)
                        || self.role(name).is_product()
                        || (found.ignored && !self.reads.files.contains_key(name))
                }
            };
            if is_made {
                made.insert(name.clone());
            }
        }

        if !self.context.secrets.is_empty() {
            for name in made.extract_if(.., |name| self.context.secrets.mask_text(name) != *name) {
                after.files.remove(&name);
                self.reads.gap = Some("the name of a file holds a secret".to_owned());
            }
        }

        self.cmake_folders = cmake::folders_in(&after);
        let named: Vec<String> = self.named_paths().collect();
        let mut work = Work {
            after,
            opened,
            made,
            cmake_folders: Vec::new(),
        };
        for folder in &self.cmake_folders {
            let is_used = work.after.below(folder).any(|(name, _)| {
                work.made.contains(name) || (work.has_opened(name) && !self.tracked.contains(name))
            });
            if is_used || (!folder.is_empty() && named.iter().any(|path| is_within(path, folder))) {
                work.cmake_folders.push(folder.clone());
            }
        }
        work
    }

    fn named_paths(&self) -> impl Iterator<Item = String> {
        let paths = self
            .context
            .fingerprint
            .commands
            .iter()
            .flat_map(|command| command.paths());
        paths
            .filter(|path| path.starts_with(self.context.root()))
            .map(|path| depends::name_of(&path, self.context.root()))
    }

    /// What was opened, what the commands name, and what the build's own records list.
    pub(super) fn files_read(&self, work: &Work) -> BTreeSet<String> {
        let root = self.context.root();
        let is_unchanged = |name: &str| {
            work.after.stamp(name).is_some_and(|stamp| {
                Some(stamp) == self.checkout.stamp(name) && stamp.kind != Kind::Folder
            })
        };

        let mut read: BTreeSet<String> = self
            .named_paths()
            .filter(|name| is_unchanged(name) && root.join(name).is_file())
            .collect();
        if let Some(opened) = &work.opened {
            let is_read = |name: &&String| {
                let is_behind_link = || {
                    work.after
                        .stamp(parent(name))
                        .is_some_and(|stamp| stamp.kind == Kind::Link)
                };
                is_unchanged(name)
                    || (opened.read_only.contains(*name)
                        && (work.after.files.contains_key(*name) || is_behind_link()))
            };

            read.extend(opened.files.iter().filter(is_read).cloned());
            let sources = opened
                .files
                .iter()
                .filter_map(|name| python::source_of(name));
            read.extend(sources.filter(|source| work.after.files.contains_key(source)));

            // The scan has only the tracked ones.
            let above = opened
                .read_only
                .iter()
                .filter(|name| is_above_root(name) && root.join(name).is_file());
            read.extend(above.cloned());
        }

        let is_link = |name: &str| {
            work.after
                .stamp(name)
                .is_some_and(|stamp| stamp.kind == Kind::Link)
        };

        let linked = read
            .iter()
            .filter(|name| is_link(name) || is_link(parent(name)));
        let targets: Vec<_> = linked
            .filter_map(|name| files::canonical(&root.join(name)).ok())
            .collect();
        read.extend(
            targets
                .iter()
                .map(|target| depends::name_of(target, root))
                .filter(|name| is_outside(name)),
        );
        let mut depends = Depends::new(root);
        for name in &work.made {
            if file_name(name) == ".ninja_deps" {
                depends.add_ninja_log(name);
            } else if self.role(name) == Role::Depfile {
                depends.add_depfile(name);
            }
        }

        // Ninja's log also holds what other gates have built.
        let built = depends
            .targets
            .iter()
            .filter(|(target, _)| work.made.contains(*target) || self.is_unknown(target));
        let recorded: BTreeSet<&str> = built
            .flat_map(|(_, inputs)| inputs)
            .map(AsRef::as_ref)
            .collect();
        read.extend(recorded.into_iter().map(str::to_owned));
        for folder in work
            .made
            .iter()
            .filter(|name| work.after.files[*name].stamp.kind == Kind::Folder)
        {
            read.extend(
                depends::inputs_of_cargo(root, folder)
                    .into_iter()
                    .filter(|name| work.after.files.contains_key(name)),
            );
        }

        for folder in work.configured_folders() {
            read.extend(
                cmake::inputs_of(&root.join(folder))
                    .iter()
                    .map(|path| depends::name_of(path, root)),
            );
        }

        let touched = work.made.iter().chain(&read).map(String::as_str);
        let touched = Vec::from_iter(touched.filter(|name| {
            !is_outside(name)
                && !matches!(self.role(name), Role::Unit | Role::Header | Role::Object)
        }));
        read.extend(crate::libraries::outside_libraries(
            root,
            &self.context.fingerprint.commands,
            &touched,
        ));

        // A container has files of its own outside the root, and tools in the state folder count by
        // their versions.
        read.retain(|name| {
            !is_outside(name)
                || !(self.context.in_container
                    || std::path::Path::new(name).starts_with(self.context.home.path()))
        });
        read
    }

    pub(super) fn has_run_make(&self, work: &Work) -> bool {
        let mut opened = work.opened.iter().flat_map(|opened| &opened.files);
        // Hooks open every file.
        !self.context.runs_hooks
            && opened.any(|name| kinds::is_makefile(name) && self.cmake_folder_of(name).is_none())
    }
}
