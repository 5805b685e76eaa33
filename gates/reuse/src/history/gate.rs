//! One gate's history, from before its steps until after them.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::kinds::{self, Role, is_above_root, is_within};
use super::records::{self, BuiltFile, BuiltFiles, Freshness, Reads, Recipe, stamp_id};
use super::{Histories, cmake, depends};
use crate::contents::Contents;
use crate::fingerprint::Fingerprint;
use gates_config::eval::Scope;
use gates_config::plan::Label;
use gates_config::plan::commands::PlannedCommand;
use gates_exec::events::Secrets;
use gates_host::file_set::FileSet;
use gates_host::process::Owner;
use gates_host::scan::Scan;
use gates_host::stamp::{Kind, Stamp};
use gates_host::store::Home;
use gates_host::{Os, Watch, files, git, hash};

/// The gate, and where it runs.
pub struct GateContext<'a> {
    pub histories: &'a Histories,
    pub contents: &'a Contents,
    pub home: &'a Home,
    pub scope: &'a Scope,
    pub label: &'a Label,
    pub fingerprint: Fingerprint,
    pub outputs: Option<FileSet>,
    pub secrets: Arc<Secrets>,
    /// In a snapshot no file is the user's, so one in doubt is simply removed.
    pub is_snapshot: bool,
    pub in_container: bool,
    pub runs_hooks: bool,
    /// A result or a pass may rest on what the gate reads.
    pub has_keys: bool,
}

/// A file that xtask has given a new time.
#[derive(Clone, Debug)]
pub struct Touch {
    pub name: String,
    pub before: Stamp,
    pub after: Stamp,
}

pub struct GateHistory<'a> {
    pub(super) context: GateContext<'a>,
    /// This run, as the maker of files.
    pub(super) recipe: Recipe,
    /// As the gate's steps find it.
    pub(super) checkout: Scan,
    pub(super) tracked: HashSet<String>,
    pub(super) cmake_folders: Vec<String>,
    /// Those that are still as they were made.
    pub(super) built_files: BuiltFiles,
    pub(super) reads: Reads,
    /// Removed as stale, with a copy kept.
    pub(super) copied: Vec<String>,
    /// Sound files of other cells or values that were made to look old, with their own times.
    pub(super) backdated: Vec<(String, i64)>,
    pub(super) started: i64,
    pub(super) watch: Option<Watch>,
    /// What was done to make the build see a change, for `-v`.
    pub verbose_notes: Vec<String>,
    pub touched: Vec<Touch>,
}

impl GateContext<'_> {
    pub(super) fn root(&self) -> &Path {
        self.scope.root()
    }

    pub(super) fn is_output(&self, name: &str) -> bool {
        self.outputs
            .as_ref()
            .is_some_and(|outputs| outputs.has(name.as_bytes()))
    }

    /// Stands for the presets that the steps configure in every run, if there are any.
    pub(super) fn presets(&self) -> Option<String> {
        let commands = self.fingerprint.commands.iter();
        let presets: Vec<&str> = commands
            .filter(|command| command.is_certain)
            .filter_map(cmake::preset_of)
            .collect();
        if presets.is_empty() {
            None
        } else {
            Some(hash::of_texts(presets))
        }
    }

    /// Holds the time at which a run started, until it has been recorded.
    pub(super) fn run_marker(&self) -> PathBuf {
        self.histories.file("running", &self.label.gate)
    }

    pub(super) fn reads_file(&self) -> PathBuf {
        self.histories.file("reads", &self.label.to_string())
    }

    /// Also looks where the gate builds behind a link or outside the root, and at the tracked files
    /// above it.
    pub(super) fn scan(&self, tracked: &HashSet<String>, owner: &Owner) -> io::Result<Scan> {
        let root = self.root();
        let mut elsewhere: Vec<PathBuf> = self
            .fingerprint
            .commands
            .iter()
            .filter_map(PlannedCommand::cmake_build_folder)
            .collect();
        elsewhere.extend(
            self.outputs
                .iter()
                .flat_map(FileSet::starts)
                .map(Path::to_owned),
        );
        elsewhere.retain(|path| {
            let is_elsewhere = files::canonical(path).is_ok_and(|real| {
                real.is_dir() && !real.starts_with(root) && !root.starts_with(&real)
            });
            is_elsewhere && !path.starts_with(self.home.tmp())
        });
        let mut scan = Scan::of(root, &elsewhere, self.home.path(), self.scope.env(), owner)?;

        // Without a watch, each would count as read.
        if Os::HERE == Os::Linux {
            scan.add_files(root, tracked.iter().filter(|name| is_above_root(name)));
        }
        Ok(scan)
    }
}

impl<'a> GateHistory<'a> {
    pub fn open(context: GateContext<'a>, owner: &Owner) -> io::Result<GateHistory<'a>> {
        let tracked = git::tracked_from(context.root(), context.scope.env(), owner)?;
        let tracked = tracked
            .iter()
            .map(|path| path.to_string_lossy().into_owned())
            .collect();
        let checkout = context.scan(&tracked, owner)?;
        let mut built_files = (*context.histories.built_files(&context.label.gate)).clone();
        let mut any_is_there = false;
        built_files.files.retain(|name, built_file| {
            let stamp = checkout
                .stamp(name)
                .or_else(|| Stamp::of(&context.root().join(name)).ok());
            any_is_there |= stamp.is_some();
            stamp.is_some_and(|stamp| stamp_id(&stamp) == built_file.stamp)
                && !tracked.contains(name)
        });
        let folders: HashSet<&String> = checkout.folders.iter().collect();
        built_files
            .folders
            .retain(|folder| folders.contains(folder));
        let mut reads: Reads = records::load(&context.reads_file());
        if reads.had_built_files && !any_is_there {
            // The build is a cold one, and will read all that it needs.
            reads = Reads::default();
        }

        let mut history = GateHistory {
            recipe: Recipe::of(context.label, &context.fingerprint, context.scope),
            cmake_folders: cmake::folders_in(&checkout),
            context,
            checkout,
            tracked,
            built_files,
            reads,
            copied: Vec::new(),
            backdated: Vec::new(),
            started: 0,
            watch: None,
            verbose_notes: Vec::new(),
            touched: Vec::new(),
        };
        history.adopt_what_a_killed_run_left();
        Ok(history)
    }

    /// It may be half written, and it is not known what it was made from.
    fn adopt_what_a_killed_run_left(&mut self) {
        let Some((since, recipe)) =
            records::load::<Option<(i64, Recipe)>>(&self.context.run_marker())
        else {
            return;
        };

        let earlier = self.context.histories.built_files(&self.context.label.gate);
        for (name, found) in &self.checkout.files {
            if found.stamp.ctime < since || self.tracked.contains(name) {
                continue;
            }

            // Anything else may be the user's work since.
            let role = self.role(name);
            let is_built = role.is_product()
                || role == Role::Depfile
                || cmake::is_cmakes_own(name)
                || kinds::file_name(name).starts_with(".ninja_");
            let earlier = earlier.files.get(name);
            if is_built || earlier.is_some() {
                let BuiltFile {
                    custom, adopted, ..
                } = earlier.copied().unwrap_or_default();
                let built_file =
                    self.built_files
                        .add(name, &found.stamp, &recipe, Freshness::Outdated);
                (built_file.custom, built_file.adopted) = (custom, adopted);
            }
        }
    }

    /// From here on, the gate's steps may start.
    pub(crate) fn start_watching(&mut self) -> io::Result<()> {
        self.started = files::file_clock();
        records::save(
            &self.context.run_marker(),
            &Some((self.started, &self.recipe)),
        )?;
        if !self.needs_watching() {
            return Ok(());
        }

        let links_and_caches = self
            .checkout
            .files
            .iter()
            .filter(|(_, found)| matches!(found.stamp.kind, Kind::Link | Kind::Folder));
        let names = self
            .checkout
            .folders
            .iter()
            .chain(links_and_caches.map(|(name, _)| name));
        match Watch::start(self.context.root(), names) {
            Ok(watch) => self.watch = watch,
            Err(error) => self.reads.gap = Some(error.to_string()),
        }
        Ok(())
    }

    /// A watch takes several milliseconds to end, which is much of a quick check's time.
    pub(super) fn needs_watching(&self) -> bool {
        self.context.has_keys || !self.reads.built_nothing
    }

    pub(super) fn compiles(&self) -> bool {
        self.reads
            .files
            .keys()
            .any(|name| self.role(name) == Role::Unit || name.ends_with(".rs"))
    }

    pub(super) fn role(&self, name: &str) -> Role {
        kinds::role(
            name,
            self.checkout
                .stamp(name)
                .map_or(Kind::File, |stamp| stamp.kind),
        )
    }

    /// The CMake folders that a step configures in every run.
    pub(super) fn configured_folders(&self) -> BTreeSet<String> {
        let certain = self
            .context
            .fingerprint
            .commands
            .iter()
            .filter(|command| command.is_certain);
        let named = certain
            .filter_map(PlannedCommand::cmake_build_folder)
            .map(|folder| depends::name_of(&folder, self.context.root()));
        let of_presets = self
            .context
            .presets()
            .and_then(|presets| self.reads.preset_folders.get(&presets));
        named
            .chain(of_presets.into_iter().flatten().cloned())
            .collect()
    }

    /// The outermost one.
    pub(super) fn cmake_folder_of(&self, name: &str) -> Option<&str> {
        self.cmake_folders
            .iter()
            .find(|folder| is_within(name, folder))
            .map(String::as_str)
    }

    pub(super) fn is_made_by_another_gate(&self, name: &str) -> bool {
        let Some(stamp) = self.checkout.stamp(name) else {
            return false;
        };
        !self.tracked.contains(name)
            && !self
                .context
                .histories
                .other_claims(&self.context.label.gate, name, &stamp)
                .is_empty()
    }

    /// Neither git nor any gate accounts for it.
    pub(super) fn is_unknown(&self, name: &str) -> bool {
        !self.tracked.contains(name)
            && !self.built_files.files.contains_key(name)
            && !self.is_made_by_another_gate(name)
    }

    /// Objects and binaries from a `make` that ran without xtask.
    pub(super) fn unknown_products(&self) -> Vec<String> {
        let is_installed = |name: &str| {
            name.split('/').any(|part| {
                part.starts_with('.')
                    || ["context-packages", "node_modules", "venv"].contains(&part)
            })
        };

        let products = self
            .checkout
            .files
            .iter()
            .filter(|(name, found)| found.stamp.is_file() && self.role(name).is_product());
        let names = products
            .map(|(name, _)| name)
            .filter(|name| !is_installed(name) && self.cmake_folder_of(name).is_none());
        names
            .filter(|name| self.is_unknown(name))
            .cloned()
            .collect()
    }
}
