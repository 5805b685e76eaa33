//! Finding the tools of `[tools]`. Nothing here installs.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use semver::{Version, VersionReq};

use super::cuda::{self, Toolkit};
use super::missing::MissingTool;
use super::msvc;
use super::source::{Candidate, ToolSource};
use super::version::Versions;
use super::wanted::Wanted;
use gates_config::eval::{Cuda, EvalError, Facts, FoundTools, Scope, ToolFacts};
use gates_config::plan::{Job, Plan};
use gates_config::{Cell, Tool};
use gates_host::process::Owner;
use gates_host::store::{Home, InstallDir};
use gates_host::{Os, files, hash};

/// Why tools are looked for. Asking for a version starts the tool, which may be a script with effects of its
/// own. So one that has no range is asked only where its version is used.
#[derive(Clone, Copy, PartialEq)]
pub enum ProbeFor {
    /// A run whose results or passes may be kept, under keys that hold each tool's version.
    KeyedRun,
    Run,
    /// Writes nothing, and predicts keys from the versions that the last run saw.
    Plan,
    /// Writes nothing, and shows every version.
    Doctor,
}

impl ProbeFor {
    fn may_write(self) -> bool {
        matches!(self, ProbeFor::KeyedRun | ProbeFor::Run)
    }
}

/// What is known of the host's tools. The installed ones are in use for as long as this lives.
pub struct ToolProbe {
    /// The scope's facts, with what was found.
    pub facts: Facts,
    pub missing: Vec<MissingTool>,
    purpose: ProbeFor,
    home: Home,
    owner: Owner,
    versions: Versions,
    in_use: Vec<InstallDir>,
}

impl ToolProbe {
    /// Looks for the tools of the gates that will run, and for CUDA if a template asks about it.
    pub fn run(
        plan: &Plan,
        home: &Home,
        owner: &Owner,
        purpose: ProbeFor,
    ) -> Result<ToolProbe, EvalError> {
        let mut probe = ToolProbe {
            facts: plan.scope.facts().clone(),
            missing: Vec::new(),
            purpose,
            home: home.clone(),
            owner: owner.clone(),
            versions: Versions::new(home, owner),
            in_use: Vec::new(),
        };
        let config = &plan.config;
        let mut shared = BTreeSet::new();
        let mut cells = Vec::<(&Arc<Cell>, BTreeSet<&str>)>::new();
        for job in plan.jobs.iter().filter(|job| job.runs()) {
            if let Some(cell) = &job.cell
                && cells.last().is_none_or(|(last, _)| last.slug != cell.slug)
            {
                cells.push((cell, BTreeSet::new()));
            }
            for name in config.tools_of(plan.gate(job)) {
                match cells.last_mut() {
                    Some((_, own)) if job.cell.is_some() && config.tool_differs_by_cell(name) => {
                        own.insert(name)
                    }
                    _ => shared.insert(name),
                };
            }
        }

        probe.facts.found_tools = probe.tools_in(&plan.scope, &shared)?;
        if config
            .tools
            .keys()
            .chain(["cuda"])
            .any(|name| config.tool_differs_by_cell(name))
        {
            for (cell, own) in cells {
                let scope = plan
                    .scope
                    .with_facts(|facts| *facts = probe.facts.clone())
                    .in_cell(Some(cell));
                let found_tools = probe.tools_in(&scope, &own)?;
                probe
                    .facts
                    .tools_of_cells
                    .insert(cell.slug.clone(), found_tools);
            }
        }

        if purpose.may_write() {
            probe.versions.save();
        }
        Ok(probe)
    }

    /// The scope's tools, with those of `names` added. In a cell these are the ones that differ from the others'.
    fn tools_in(&mut self, scope: &Scope, names: &BTreeSet<&str>) -> Result<FoundTools, EvalError> {
        let config = &scope.config;
        let mut found_tools = scope.found_tools().clone();
        let belongs_here = |name: &str| match scope.values.cell {
            Some(_) => config.tool_differs_by_cell(name),
            None => !config.tool_needs_cell(name),
        };

        // Also when only gates without CUDA run, since the toolkit that is there decides which MSVC they get.
        let chooses_msvc =
            Os::HERE == Os::Windows && names.contains("msvc") && config.tools.get("cuda").is_some();

        // First, since the others' conditions may ask about it.
        if belongs_here("cuda")
            && (names.contains("cuda") || config.may_use("cuda") || chooses_msvc)
        {
            let already_missing = self.missing.len();

            // What `[env]` makes of another toolkit's facts must not point at that one.
            let scope = &scope.with_facts(|facts| facts.found_tools.cuda = Cuda::Unknown);
            self.look_for(
                scope,
                "cuda",
                config.tools.get("cuda").unwrap_or(&Tool::default()),
                &mut found_tools,
            )?;
            let will_be_installed = names.contains("cuda")
                && self.missing[already_missing..]
                    .iter()
                    .any(MissingTool::installs_itself);
            found_tools.cuda = match found_tools.tools.get("cuda") {
                Some(nvcc) => cuda::found(nvcc),
                None if will_be_installed => Cuda::Unknown,
                None => Cuda::Absent,
            };
        }

        for (name, tool) in config.tools.iter() {
            if name != "cuda" && names.contains(name) && belongs_here(name) {
                let so_far = scope.with_facts(|facts| {
                    facts.found_tools = found_tools.clone();
                    facts.tools_of_cells.clear();
                });
                self.look_for(&so_far, name, tool, &mut found_tools)?;
            }
        }

        keep_ahead_of_toolkit(&mut found_tools);
        Ok(found_tools)
    }

    /// Adds the tool to the found or to the missing ones, unless it is not needed on this host.
    fn look_for(
        &mut self,
        scope: &Scope,
        name: &str,
        tool: &Tool,
        found_tools: &mut FoundTools,
    ) -> Result<(), EvalError> {
        found_tools.tools.remove(name);
        let Some(wanted) = Wanted::of(scope, name, tool, &self.home)? else {
            return Ok(());
        };

        let is_installed = wanted
            .source
            .as_ref()
            .is_some_and(|source| self.open_installed(source));
        let found = match (name, &found_tools.cuda) {
            ("msvc", Cuda::Found { root, .. }) if scope.config.tools.get("cuda").is_some() => {
                msvc::find(
                    &wanted.range,
                    Some(root.as_ref()),
                    &wanted.env,
                    &wanted.dir,
                    &self.owner,
                )
            }
            ("msvc", _) => msvc::find(&wanted.range, None, &wanted.env, &wanted.dir, &self.owner),
            _ => self.first_in_range(&wanted, wanted.candidates(scope, is_installed)),
        };

        match found {
            Ok(found) => drop(found_tools.tools.insert(name.to_owned(), found)),
            Err(unfit) => self.missing.push(wanted.into_missing(&unfit, is_installed)),
        }
        Ok(())
    }

    fn open_installed(&mut self, source: &ToolSource) -> bool {
        let is_usable = |folder: &Path| source.is_usable(folder);
        if !self.purpose.may_write() {
            return InstallDir::is_ready(&source.folder, &is_usable);
        }
        let Some(installed) = InstallDir::open(&source.folder, &is_usable) else {
            return false;
        };

        self.in_use.push(installed);
        true
    }

    /// The first candidate that will do, or else a description of each.
    fn first_in_range(
        &mut self,
        wanted: &Wanted,
        candidates: Vec<Candidate>,
    ) -> Result<ToolFacts, Vec<String>> {
        let mut unfit = Vec::new();
        for Candidate { program, path } in candidates {
            if wanted.range == VersionReq::STAR && wanted.name != "cuda" {
                let version = self.version_without_range(&program, wanted);
                return Ok(ToolFacts {
                    version,
                    program,
                    path,
                    ..ToolFacts::default()
                });
            }

            let place = files::slashed(&program);
            match self.versions.ask(&program, &wanted.dir, &wanted.env) {
                None => unfit.push(format!("one of no known version at {place}")),
                Some(version) if !wanted.range.matches(&version) => {
                    unfit.push(format!("{version} at {place}"))
                }
                Some(version) if wanted.name == "cuda" => {
                    let mut toolkit = Toolkit::of(&program, &wanted.env, &wanted.dir, &self.owner);
                    toolkit.wanted_libraries.clone_from(&wanted.libraries);
                    match toolkit.lacking_library() {
                        Some(library) => {
                            unfit.push(format!("{version} without {library} at {place}"))
                        }
                        None => return Ok(self.toolkit_facts(&toolkit, &version, wanted)),
                    }
                }
                Some(version) => {
                    return Ok(ToolFacts {
                        version: Some(version.to_string()),
                        program,
                        path,
                        ..ToolFacts::default()
                    });
                }
            }
        }
        Err(unfit)
    }

    fn toolkit_facts(
        &mut self,
        toolkit: &Toolkit,
        version: &Version,
        wanted: &Wanted,
    ) -> ToolFacts {
        let Some(view) = toolkit.view() else {
            return toolkit.facts(version, None, &wanted.env, &wanted.dir);
        };

        let folder = view.folder(&self.home);
        if self.purpose.may_write() {
            // A state folder that cannot be written is reported when the run takes its lock.
            let made = InstallDir::ensure(
                &folder,
                &Path::is_dir,
                &self.owner.cancel,
                || {},
                |folder| view.create(folder),
            );
            let Ok(made) = made else {
                return toolkit.facts(version, None, &wanted.env, &wanted.dir);
            };
            self.in_use.push(made);
        }

        toolkit.facts(version, Some(&folder), &wanted.env, &wanted.dir)
    }

    fn version_without_range(&mut self, program: &Path, wanted: &Wanted) -> Option<String> {
        let version = match self.purpose {
            ProbeFor::Run => return None,
            ProbeFor::Plan => self.versions.last_seen(program),
            ProbeFor::KeyedRun | ProbeFor::Doctor => {
                self.versions.ask(program, &wanted.dir, &wanted.env)
            }
        };

        if let Some(version) = version {
            return Some(version.to_string());
        }

        // A key needs something that changes when the tool does.
        let digest = hash::digest_of_file(program, &self.owner.cancel).ok()?;
        Some(format!("#{}", &hash::hex(digest)[..12]))
    }

    /// The missing tools that a gate which will run needs.
    pub fn lacking(&self, plan: &Plan) -> Vec<&MissingTool> {
        self.lacking_for(plan, |job| job.runs())
    }

    /// The missing tools of some jobs.
    pub fn lacking_for(&self, plan: &Plan, counts: impl Fn(&Job) -> bool) -> Vec<&MissingTool> {
        let is_needed = |tool: &&MissingTool| {
            plan.jobs
                .iter()
                .any(|job| counts(job) && tool.is_needed_by(plan, job))
        };
        self.missing.iter().filter(is_needed).collect()
    }
}

/// A conda toolkit's `bin` may hold a cmake or a python too, and steps must get the one that was checked.
fn keep_ahead_of_toolkit(found: &mut FoundTools) {
    let Some(toolkit) = found.tools.get("cuda").cloned() else {
        return;
    };
    for tool in found.tools.values_mut().filter(|tool| tool.path.is_empty()) {
        let is_hidden = toolkit.path.iter().any(|folder| {
            folder
                .join(tool.program.file_name().unwrap_or_default())
                .is_file()
        });
        let would_hide_nvcc = tool
            .program
            .with_file_name(toolkit.program.file_name().unwrap_or_default())
            .is_file();
        if is_hidden && !would_hide_nvcc {
            tool.path.extend(tool.program.parent().map(Path::to_owned));
        }
    }
}
