//! Finding the tools of `[tools]`. Nothing here installs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gates_config::eval::{Cuda, EvalError, Facts, FoundTools, Scope, ToolFacts};
use gates_config::plan::{Job, Plan};
use gates_config::{Cell, Config, Tool};
use gates_host::process::Owner;
use gates_host::store::{Home, InstallDir};
use gates_host::{Os, hash};
use semver::VersionReq;
use tracing::debug;

use crate::cuda::{self, Toolkit};
use crate::missing::{MissingTool, Unfit};
use crate::msvc;
use crate::source::{Candidate, ToolSource};
use crate::version_cache::VersionCache;
use crate::wanted::Wanted;

/// Why tools are looked for.
///
/// Asking for a version starts the tool, which may be a script with effects of its own. So a tool
/// without a range is asked only where its version is used.
#[derive(Clone, Copy, PartialEq)]
pub enum ProbeFor {
    /// A run whose results or passes may be kept, under keys that hold each tool's version.
    KeyedRun,
    /// A run that needs no key.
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

/// What is known of the host's tools. While this lives, no prune removes those that xtask
/// installed.
pub struct ToolProbe {
    /// The plan's facts, with the tools that were found.
    pub facts: Facts,
    pub missing: Vec<MissingTool>,
    purpose: ProbeFor,
    home: Home,
    owner: Owner,
    versions: VersionCache,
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
            versions: VersionCache::new(home, owner),
            in_use: Vec::new(),
        };

        let needed = NeededTools::of(plan);
        probe.facts.found_tools = probe.find_all(&plan.scope, &needed.shared)?;

        if any_tool_differs_by_cell(&plan.config) {
            for (cell, names) in needed.by_cell {
                debug!("looking for the tools of the cell {}", cell.slug);
                let with_shared = plan.scope.with_facts(|facts| *facts = probe.facts.clone());
                let found = probe.find_all(&with_shared.in_cell(Some(cell)), &names)?;
                probe.facts.tools_of_cells.insert(cell.slug.clone(), found);
            }
        }

        if purpose.may_write() {
            probe.versions.save();
        }
        Ok(probe)
    }

    /// The missing tools that a gate which will run needs.
    pub fn lacking(&self, plan: &Plan) -> Vec<&MissingTool> {
        self.lacking_for(plan, |job| job.runs())
    }

    /// The missing tools of the jobs for which `counts` holds.
    pub fn lacking_for(&self, plan: &Plan, counts: impl Fn(&Job) -> bool) -> Vec<&MissingTool> {
        let mut lacking = Vec::new();
        for tool in &self.missing {
            let mut jobs = plan.jobs.iter();
            if jobs.any(|job| counts(job) && tool.is_needed_by(plan, job)) {
                lacking.push(tool);
            }
        }
        lacking
    }

    /// The scope's tools, with those in `names` added.
    fn find_all(&mut self, scope: &Scope, names: &BTreeSet<&str>) -> Result<FoundTools, EvalError> {
        let mut found = scope.found_tools().clone();

        // CUDA comes first, since the conditions of the other tools may ask about it.
        if is_decided_in(scope, "cuda") && needs_toolkit(&scope.config, names) {
            found.cuda = self.find_toolkit(scope, names, &mut found)?;
        }

        for (name, tool) in scope.config.tools.iter() {
            if name == "cuda" || !names.contains(name) || !is_decided_in(scope, name) {
                continue;
            }

            let so_far = scope.with_facts(|facts| {
                facts.found_tools = found.clone();
                facts.tools_of_cells.clear();
            });
            self.look_for(&so_far, name, tool, &mut found)?;
        }

        keep_ahead_of_toolkit(&mut found);
        Ok(found)
    }

    /// Looks for the tool `cuda`, and returns what templates see under that name.
    fn find_toolkit(
        &mut self,
        scope: &Scope,
        names: &BTreeSet<&str>,
        found: &mut FoundTools,
    ) -> Result<Cuda, EvalError> {
        // `[env]` may use `cuda`, and must not steer this search to a toolkit found earlier.
        let scope = scope.with_facts(|facts| facts.found_tools.cuda = Cuda::Unknown);
        let undeclared = Tool::default();
        let tool = scope.config.tools.get("cuda").unwrap_or(&undeclared);

        let already_missing = self.missing.len();
        self.look_for(&scope, "cuda", tool, found)?;
        if let Some(nvcc) = found.tools.get("cuda") {
            return Ok(cuda::template_value(nvcc));
        }

        let newly_missing = &self.missing[already_missing..];
        let will_be_installed =
            names.contains("cuda") && newly_missing.iter().any(MissingTool::installs_itself);
        if will_be_installed {
            Ok(Cuda::Unknown)
        } else {
            Ok(Cuda::Absent)
        }
    }

    /// Adds the tool to the found or to the missing ones, unless it is not needed on this host.
    fn look_for(
        &mut self,
        scope: &Scope,
        name: &str,
        tool: &Tool,
        found: &mut FoundTools,
    ) -> Result<(), EvalError> {
        found.tools.remove(name);
        let Some(mut wanted) = Wanted::of(scope, name, tool, &self.home)? else {
            return Ok(());
        };

        if let Some(source) = &wanted.source {
            wanted.is_installed = self.open_installed(source);
        }

        let chosen = if name == "msvc" {
            let toolkit = declared_toolkit(&scope.config, found);
            msvc::find(
                &wanted.range,
                toolkit,
                &wanted.env,
                &wanted.dir,
                &self.owner,
            )
        } else {
            self.first_that_fits(&wanted, wanted.candidates(scope))
        };

        match chosen {
            Ok(facts) => {
                debug!(
                    "{wanted}: taking {} (version {})",
                    facts.program.display(),
                    facts.version.as_deref().unwrap_or("not asked")
                );
                found.tools.insert(name.to_owned(), facts);
            }
            Err(unfit) => {
                let missing = wanted.into_missing(&unfit);
                debug!("{}", missing.problem.cause);
                self.missing.push(missing);
            }
        }
        Ok(())
    }

    /// Whether the source is installed. For a run, the folder is also kept from being pruned.
    fn open_installed(&mut self, source: &ToolSource) -> bool {
        if !self.purpose.may_write() {
            return InstallDir::is_ready(&source.folder, &|folder| source.is_usable(folder));
        }

        let opened = InstallDir::open(&source.folder, &|folder| source.is_usable(folder));
        let Some(installed) = opened else {
            return false;
        };

        self.in_use.push(installed);
        true
    }

    /// The first candidate that will do, or else what is wrong with each.
    fn first_that_fits(
        &mut self,
        wanted: &Wanted,
        candidates: Vec<Candidate>,
    ) -> Result<ToolFacts, Vec<Unfit>> {
        let mut passed_over = Vec::new();
        for candidate in candidates {
            match self.examine(wanted, candidate) {
                Ok(facts) => return Ok(facts),
                Err(unfit) => {
                    debug!("{wanted}: passing over {unfit}");
                    passed_over.push(unfit);
                }
            }
        }
        Err(passed_over)
    }

    fn examine(&mut self, wanted: &Wanted, candidate: Candidate) -> Result<ToolFacts, Unfit> {
        let is_toolkit = wanted.name == "cuda";
        if wanted.range == VersionReq::STAR && !is_toolkit {
            let version = self.version_without_range(&candidate.program, wanted);
            return Ok(candidate.into_facts(version));
        }

        let program = candidate.program.clone();
        let Some(version) = self.versions.ask(&program, &wanted.dir, &wanted.env) else {
            return Err(Unfit::UnknownVersion { program });
        };
        if !wanted.range.matches(&version) {
            return Err(Unfit::OutOfRange { program, version });
        }
        if !is_toolkit {
            return Ok(candidate.into_facts(Some(version.to_string())));
        }

        let libraries = &wanted.libraries;
        let toolkit = Toolkit::of(&program, libraries, &wanted.env, &wanted.dir, &self.owner);
        if let Some(library) = toolkit.lacking_library() {
            return Err(Unfit::LacksLibrary {
                program,
                version,
                library: library.to_owned(),
            });
        }

        let view = self.open_view(&toolkit);
        Ok(toolkit.facts(&version, view.as_deref(), &wanted.env, &wanted.dir))
    }

    /// The folder of the toolkit's view, if it needs one. Only a run creates the folder.
    fn open_view(&mut self, toolkit: &Toolkit) -> Option<PathBuf> {
        let view = toolkit.view()?;
        let folder = view.folder(&self.home);
        debug!(
            "the toolkit is not laid out as NVIDIA's installer does it, so steps see it through {}",
            folder.display()
        );
        if !self.purpose.may_write() {
            return Some(folder);
        }

        let created = InstallDir::ensure(
            &folder,
            &Path::is_dir,
            &self.owner.cancel,
            || {},
            |folder| view.create(folder),
        );
        match created {
            Ok(in_use) => {
                self.in_use.push(in_use);
                Some(folder)
            }
            // A state folder that cannot be written is reported when the run takes its lock.
            Err(error) => {
                debug!("going on without the toolkit's view: {error}");
                None
            }
        }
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
        match hash::digest_of_file(program, &self.owner.cancel) {
            Ok(digest) => Some(format!("#{}", &hash::hex(digest)[..12])),
            Err(error) => {
                debug!(
                    "{} has neither a version nor a digest: {error}",
                    wanted.name
                );
                None
            }
        }
    }
}

/// The names of the tools that the jobs which will run need.
#[derive(Default)]
struct NeededTools<'a> {
    /// Those that are the same in every cell.
    shared: BTreeSet<&'a str>,
    /// Those that differ between cells. Every cell with a job is listed.
    by_cell: Vec<(&'a Arc<Cell>, BTreeSet<&'a str>)>,
}

impl<'a> NeededTools<'a> {
    fn of(plan: &'a Plan) -> NeededTools<'a> {
        let mut needed = NeededTools::default();
        for job in plan.running_jobs() {
            let names = plan.config.tools_of(plan.gate(job));
            let Some(cell) = &job.cell else {
                needed.shared.extend(names);
                continue;
            };

            let (own, shared): (Vec<&str>, Vec<&str>) =
                names.partition(|name| plan.config.tool_differs_by_cell(name));
            needed.shared.extend(shared);

            let mut listed = needed.by_cell.iter_mut().rev();
            match listed.find(|(other, _)| other.slug == cell.slug) {
                Some((_, names)) => names.extend(own),
                None => needed.by_cell.push((cell, own.into_iter().collect())),
            }
        }
        needed
    }
}

fn any_tool_differs_by_cell(config: &Config) -> bool {
    let mut names = config.tools.keys().chain(["cuda"]);
    names.any(|name| config.tool_differs_by_cell(name))
}

/// A cell looks only for the tools that differ between cells, and the run for those that need no
/// cell.
fn is_decided_in(scope: &Scope, name: &str) -> bool {
    let config = &scope.config;
    let cell = scope.values.cell.as_deref();

    !config.tool_needs_missing_axis(cell, name)
        && (cell.is_none() || config.tool_differs_by_cell(name))
}

fn needs_toolkit(config: &Config, names: &BTreeSet<&str>) -> bool {
    // The toolkit decides which MSVC the gates get, even if none of them uses CUDA.
    let decides_msvc =
        Os::HERE == Os::Windows && names.contains("msvc") && config.tools.get("cuda").is_some();

    names.contains("cuda") || config.may_use("cuda") || decides_msvc
}

/// The root of the toolkit that was found, if `[tools]` asks for one.
fn declared_toolkit<'a>(config: &Config, found: &'a FoundTools) -> Option<&'a Path> {
    match &found.cuda {
        Cuda::Found { root, .. } if config.tools.get("cuda").is_some() => Some(Path::new(root)),
        _ => None,
    }
}

/// A conda toolkit's `bin` may hold a cmake or a python too, and steps must get the one that was
/// checked. So such a tool's own folder goes on PATH as well.
fn keep_ahead_of_toolkit(found: &mut FoundTools) {
    let Some(toolkit) = found.tools.get("cuda").cloned() else {
        return;
    };

    for (name, tool) in &mut found.tools {
        if !tool.path.is_empty() {
            continue;
        }

        let mut toolkit_folders = toolkit.path.iter();
        let is_hidden = toolkit_folders.any(|folder| has_namesake(folder, &tool.program));
        if is_hidden
            && let Some(own_folder) = tool.program.parent()
            && !has_namesake(own_folder, &toolkit.program)
        {
            debug!("the folder of {name} goes on PATH, since the toolkit has another {name}");
            tool.path.push(own_folder.to_owned());
        }
    }
}

/// Whether `folder` has a file with the same name as `program`.
fn has_namesake(folder: &Path, program: &Path) -> bool {
    let name = program.file_name();
    name.is_some_and(|name| folder.join(name).is_file())
}
