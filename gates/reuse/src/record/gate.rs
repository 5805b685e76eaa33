//! What the config tells of a gate's files.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use gates_config::eval::Scope;
use gates_config::plan::commands::PlannedCommand;
use gates_config::plan::{Job, Label};
use gates_config::{Gate, GateId};
use gates_exec::events::Secrets;
use gates_host::file_set::FileSet;
use gates_host::files;
use gates_host::process::Owner;

use super::names::{self, name_of};
use super::records::Records;
use super::stored::Record;
use crate::contents::{Contents, is_outside};
use crate::fingerprint::Fingerprint;
use crate::mentions::{paths_after, text_of};
use crate::run_kind::RunKind;

/// A larger file is data, and describes no build.
const LARGEST_DESCRIPTION: u64 = 1 << 20;

/// The gate, and where it runs.
pub struct GateContext<'a> {
    pub records: &'a Records<'a>,
    pub contents: &'a Contents,
    /// Its job's, in the plan.
    pub index: usize,
    pub scope: &'a Scope,
    pub owner: Owner,
    pub fingerprint: Fingerprint,
    pub sources: Option<FileSet>,
    pub outputs: Option<FileSet>,
    pub artifacts: Option<FileSet>,
    pub secrets: Arc<Secrets>,
    pub kind: RunKind,
    /// A result or a pass may rest on what the gate reads.
    pub has_keys: bool,
}

impl<'a> GateContext<'a> {
    pub(super) fn root(&self) -> &'a Path {
        self.records.root()
    }

    pub(super) fn job(&self) -> &'a Job {
        &self.records.plan.jobs[self.index]
    }

    pub(super) fn gate(&self) -> &'a Gate {
        self.records.plan.gate(self.job())
    }

    pub(super) fn label(&self) -> &'a Label {
        &self.job().label
    }

    /// Whether no job after it in the plan runs.
    pub(super) fn is_last(&self) -> bool {
        let later = &self.records.plan.jobs[self.index + 1..];
        !later.iter().any(Job::runs)
    }

    /// The jobs that it needs, directly or not.
    pub(super) fn needs(&self) -> Vec<usize> {
        self.records.plan.all_needs(self.job())
    }

    /// Whether the record is of a job that needs this one.
    pub(super) fn is_needed_by(&self, record: &Record) -> bool {
        let plan = self.records.plan;
        let job = plan.jobs.iter().find(|job| record.is_of(&job.label));
        job.is_some_and(|job| plan.all_needs(job).contains(&self.index))
    }

    /// Whether the record is of a gate that the config no longer has.
    pub(super) fn is_orphan(&self, record: &Record) -> bool {
        let config = &self.records.plan.config;
        record.gate != config.name_of(GateId::Setup)
            && !config.gate_names().any(|name| name == record.gate)
    }

    pub(super) fn is_output(&self, name: &str) -> bool {
        self.outputs.as_ref().is_some_and(|set| set.has(name))
    }

    pub(super) fn is_artifact(&self, name: &str) -> bool {
        self.artifacts.as_ref().is_some_and(|set| set.has(name))
    }

    pub(super) fn declares(&self, name: &str) -> bool {
        self.is_output(name) || self.is_artifact(name)
    }

    /// A container has files of its own outside the root, and tools in the state folder count by
    /// their versions.
    pub(super) fn counts(&self, name: &str) -> bool {
        let home = self.records.home.path();
        !is_outside(name) || !(self.gate().container.is_some() || Path::new(name).starts_with(home))
    }

    /// Each word of its commands as a path, their folders, and where its outputs and artifacts start.
    pub(super) fn named_paths(&self) -> BTreeSet<String> {
        let mut paths = BTreeSet::new();
        for command in &self.fingerprint.commands {
            paths.extend(command.paths().chain([command.dir.clone()]));
        }
        for set in self.outputs.iter().chain(&self.artifacts) {
            paths.extend(set.starts().map(Path::to_owned));
        }

        paths.retain(|path| !self.root().starts_with(path));
        paths
            .iter()
            .map(|path| name_of(path, self.root()))
            .collect()
    }

    /// The folders in which it says that it builds, if they may lie behind a link or outside the root.
    pub(super) fn build_folders(&self) -> Vec<String> {
        let commands = self.fingerprint.commands.iter();
        let mut paths = Vec::from_iter(commands.filter_map(PlannedCommand::cmake_build_folder));
        paths.extend(
            self.outputs
                .iter()
                .flat_map(FileSet::starts)
                .map(Path::to_owned),
        );

        let tmp = self.records.home.tmp();
        paths.retain(|path| {
            let real = files::canonical(path).unwrap_or(path.clone());
            !real.starts_with(self.root())
                && !self.root().starts_with(&real)
                && !real.starts_with(&tmp)
        });
        paths
            .iter()
            .map(|path| name_of(path, self.root()))
            .collect()
    }

    /// The folders above the root that a build system has configured since this time, and that the
    /// gate's scripts or presets lead to. No watch sees those.
    pub(super) fn new_build_folders_outside<'n>(
        &self,
        read: impl Iterator<Item = &'n String>,
        since: i64,
    ) -> BTreeSet<String> {
        let text = self.descriptions(read);
        let paths = BTreeSet::from_iter(paths_after(&text, "..").filter(|rest| rest.len() > 1));

        let mut folders = BTreeSet::new();
        for rest in paths {
            // A variable may cut the path short, as in `../build-${preset}`.
            let path = format!("..{rest}");
            let (above, start) = path.rsplit_once('/').unwrap_or_default();
            let above = files::normalize(&self.root().join(above));
            let entries = files::list(&above).unwrap_or_default();

            for entry in entries
                .iter()
                .filter(|entry| entry.file_name().to_string_lossy().starts_with(start))
            {
                let name = name_of(&entry.path(), self.root());
                let is_new = names::born(&entry.path()).is_some_and(|born| born >= since);
                if is_new && names::looks_like_a_build_folder(self.root(), &name) {
                    folders.insert(name);
                }
            }
        }
        folders
    }

    /// The values that may pick its build folder, in lower case.
    pub(super) fn values(&self) -> BTreeSet<String> {
        let mut texts = Vec::new();
        for command in &self.fingerprint.commands {
            texts.extend(command.arguments.iter().cloned());
            texts.push(files::shown(&command.dir, self.root()));
        }

        for set in self.outputs.iter().chain(&self.artifacts) {
            texts.extend(set.starts().map(|start| name_of(start, self.root())));
        }

        let values = &self.scope.values;
        texts.extend(values.params.values().map(ToString::to_string));
        if let Some(cell) = &values.cell {
            texts.extend(cell.values.values().map(ToString::to_string));
            texts.push(cell.slug.clone());
        }

        let words = texts
            .iter()
            .flat_map(|text| text.split(['/', '=', ' ', '"']));
        words
            .filter(|word| !word.is_empty())
            .map(str::to_lowercase)
            .collect()
    }

    /// The words of its commands, one on a line.
    pub(super) fn commands_text(&self) -> Vec<u8> {
        let commands = self.fingerprint.commands.iter();
        let words = commands.flat_map(|command| command.program.iter().chain(&command.arguments));
        words.flat_map(|word| word.bytes().chain(*b"\n")).collect()
    }

    /// Its commands, and of these files the scripts and build descriptions.
    pub(super) fn descriptions<'n>(&self, read: impl Iterator<Item = &'n String>) -> Vec<u8> {
        let mut text = self.commands_text();
        for name in read
            .filter(|name| !names::is_code(name) && !name.ends_with("ignore") && !is_outside(name))
        {
            let path = self.root().join(name);
            if path
                .metadata()
                .is_ok_and(|meta| meta.len() <= LARGEST_DESCRIPTION)
            {
                text.extend(text_of(&path));
                text.push(b'\n');
            }
        }
        text
    }
}
