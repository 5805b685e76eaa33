//! Finding the tools of `[tools]`. Nothing here installs.

use std::path::{Path, PathBuf};

use semver::VersionReq;

use super::missing::{HostProblem, MissingTool};
use super::source::{Candidate, ToolSource};
use super::version::Versions;
use super::{cuda, host_compiler, msvc};
use crate::config::{Shape, Tool};
use crate::eval::{Cuda, EvalError, Facts, Scope, ToolFacts};
use crate::host::env::Env;
use crate::host::process::{Owner, lookup};
use crate::host::{self, Os, files, hash};
use crate::plan::Plan;
use crate::store::{Home, InstallDir};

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

/// An entry of `[tools]`, with its templates filled in.
struct Wanted<'a> {
    name: &'a str,
    program: String,
    range: VersionReq,
    source: Option<ToolSource>,
    has_install_command: bool,
    env: Env,
    dir: PathBuf,
}

impl ToolProbe {
    /// Looks for the named tools, and for CUDA if a template asks about it.
    pub fn run(
        scope: &Scope,
        names: &[&str],
        home: &Home,
        owner: &Owner,
        purpose: ProbeFor,
    ) -> Result<ToolProbe, EvalError> {
        let mut probe = ToolProbe {
            facts: scope.facts().clone(),
            missing: Vec::new(),
            purpose,
            home: home.clone(),
            owner: owner.clone(),
            versions: Versions::new(home, owner),
            in_use: Vec::new(),
        };
        let config = &scope.config;
        // Also when only gates without CUDA run, since the toolkit that is there decides which MSVC they get.
        let chooses_msvc = Os::HERE == Os::Windows && names.contains(&"msvc") && config.tools.get("cuda").is_some();
        // First, since the others' conditions may ask about it.
        if names.contains(&"cuda") || config.may_use("cuda") || chooses_msvc {
            probe.look_for(scope, "cuda", config.tools.get("cuda").unwrap_or(&Tool::default()))?;
            let will_be_installed = names.contains(&"cuda") && probe.missing.iter().any(MissingTool::installs_itself);
            probe.facts.cuda = match probe.facts.tools.get("cuda") {
                Some(nvcc) => cuda::found(nvcc),
                None if will_be_installed => Cuda::Unknown,
                None => Cuda::Absent,
            };
        }
        for (name, tool) in config.tools.iter() {
            if names.contains(&name) && name != "cuda" {
                probe.look_for(&scope.with_facts(|facts| *facts = probe.facts.clone()), name, tool)?;
            }
        }
        probe.save_versions();
        Ok(probe)
    }

    fn save_versions(&mut self) {
        if self.purpose.may_write() {
            self.versions.save();
        }
    }

    /// Adds the tool to the facts or to the missing ones, unless it is not needed on this host.
    fn look_for(&mut self, scope: &Scope, name: &str, tool: &Tool) -> Result<(), EvalError> {
        let Some(wanted) = Wanted::of(scope, name, tool, &self.home)? else { return Ok(()) };
        let is_installed = wanted.source.as_ref().is_some_and(|source| self.open_installed(source));
        let found = match name {
            "msvc" => {
                let nvcc = if scope.config.tools.get("cuda").is_some() { self.facts.tools.get("cuda") } else { None };
                msvc::find(&wanted.range, nvcc.map(|nvcc| &*nvcc.program), &wanted.env, &wanted.dir, &self.owner)
            }
            _ => self.first_in_range(&wanted, wanted.candidates(is_installed)),
        };
        match found {
            Ok(found) => drop(self.facts.tools.insert(name.to_owned(), found)),
            Err(unfit) => self.missing.push(wanted.into_missing(&unfit, is_installed)),
        }
        Ok(())
    }

    fn open_installed(&mut self, source: &ToolSource) -> bool {
        let is_usable = |folder: &Path| source.is_usable(folder);
        if !self.purpose.may_write() {
            return InstallDir::is_ready(&source.folder, &is_usable);
        }
        let Some(installed) = InstallDir::open(&source.folder, &is_usable) else { return false };
        self.in_use.push(installed);
        true
    }

    /// The first candidate that will do, or else a description of each.
    fn first_in_range(&mut self, wanted: &Wanted, candidates: Vec<Candidate>) -> Result<ToolFacts, Vec<String>> {
        let mut unfit = Vec::new();
        for Candidate { program, path } in candidates {
            if wanted.range == VersionReq::STAR && wanted.name != "cuda" {
                let version = self.version_without_range(&program, wanted);
                return Ok(ToolFacts { version, program, path, env: Vec::new() });
            }
            let place = files::slashed(&program);
            match self.versions.ask(&program, &wanted.dir, &wanted.env) {
                None => unfit.push(format!("one of no known version at {place}")),
                Some(version) if !wanted.range.matches(&version) => unfit.push(format!("{version} at {place}")),
                Some(version) if wanted.name == "cuda" => return Ok(cuda::tool_facts(&program, &version, &wanted.env)),
                Some(version) => {
                    return Ok(ToolFacts { version: Some(version.to_string()), program, path, env: Vec::new() });
                }
            }
        }
        Err(unfit)
    }

    fn version_without_range(&mut self, program: &Path, wanted: &Wanted) -> Option<String> {
        let version = match self.purpose {
            ProbeFor::Run => return None,
            ProbeFor::Plan => self.versions.last_seen(program),
            ProbeFor::KeyedRun | ProbeFor::Doctor => self.versions.ask(program, &wanted.dir, &wanted.env),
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
        let needed: Vec<&str> = plan.running_gates().flat_map(|gate| plan.config.tools_of(gate)).collect();
        self.missing.iter().filter(|tool| needed.contains(&tool.name.as_str())).collect()
    }

    /// Why a gate that needs CUDA could not compile with its host compiler.
    pub fn host_compiler_problem(&mut self, plan: &Plan) -> Option<HostProblem> {
        let nvcc = &plan.scope.facts().tools.get("cuda")?.program;
        let gates = plan.running_gates().filter(|gate| plan.config.tools_of(gate).any(|name| name == "cuda"));
        let mut scopes = gates.filter_map(|gate| plan.scope.inside(gate).ok());
        let dir = nearest_folder(plan.scope.root());
        let problem = scopes.find_map(|scope| host_compiler::check(nvcc, scope.env(), dir, &mut self.versions));
        self.save_versions();
        problem
    }
}

/// The root may be that of a snapshot which is not there yet.
fn nearest_folder(root: &Path) -> &Path {
    root.ancestors().find(|folder| folder.is_dir()).unwrap_or(root)
}

impl<'a> Wanted<'a> {
    /// `None` when the tool is not needed on this host.
    fn of(scope: &Scope, name: &'a str, tool: &Tool, home: &Home) -> Result<Option<Wanted<'a>>, EvalError> {
        let is_ruled_out = match scope.rules_out(tool.when.as_ref()) {
            Ok(reason) => reason.is_some(),
            Err(error) if error.pending => false,
            Err(error) => return Err(error),
        };
        let is_for_elsewhere = tool.version.as_ref().is_some_and(|version| scope.on_this_system(version).is_none());
        if is_ruled_out || is_for_elsewhere || (name == "msvc" && Os::HERE != Os::Windows) {
            return Ok(None);
        }
        let range = match &tool.version {
            Some(version) => scope.text(version)?.parse().map_err(|_| Shape::Range.problem(&version.span))?,
            None => VersionReq::STAR,
        };
        let usual_program = if name == "cuda" { "nvcc" } else { name };
        // `[env]` may point at a toolkit or change PATH. Its own mistakes are the preview's to report.
        let env = match scope.with_env() {
            Ok(scope) => scope.environment.variables,
            Err(_) => scope.env().clone(),
        };
        Ok(Some(Wanted {
            name,
            program: scope.optional_text(tool.bin.as_ref())?.unwrap_or_else(|| usual_program.to_owned()),
            range,
            source: ToolSource::of(scope, name, tool, home)?,
            has_install_command: tool.install.as_ref().is_some_and(|command| command.on(Os::HERE).is_some()),
            env,
            dir: nearest_folder(scope.root()).to_owned(),
        }))
    }

    /// The host's own first.
    fn candidates(&self, is_installed: bool) -> Vec<Candidate> {
        let mut candidates = Vec::new();
        if self.name == "cuda" {
            candidates.extend(cuda::candidates(&self.env, &self.dir).into_iter().map(Candidate::as_it_is));
        } else if let Some(program) = self.on_path() {
            let is_path = self.program.contains(['/', '\\']);
            candidates.push(if is_path { Candidate::with_own_folder(program) } else { Candidate::as_it_is(program) });
        }
        // An installer on Windows changes PATH for new shells only.
        if self.has_install_command
            && let Some(path) = host::stored_path()
        {
            let mut new_shell = Env::default();
            new_shell.set("PATH", path);
            candidates.extend(new_shell.which(&self.program, &self.dir).map(Candidate::with_own_folder));
        }
        if is_installed && let Some(source) = &self.source {
            candidates.extend(source.find(&self.program));
        }
        candidates
    }

    /// A tool that can be installed must have its very name, since a Makefile may call it by that.
    fn on_path(&self) -> Option<PathBuf> {
        match self.source {
            Some(_) => self.env.which(&self.program, &self.dir),
            None => lookup::program(&self.program, &self.dir, &self.env),
        }
    }

    fn into_missing(self, unfit: &[String], is_installed: bool) -> MissingTool {
        let Wanted { name, program, range, source, .. } = self;
        let asked = if range == VersionReq::STAR { name.to_owned() } else { format!("{name} {range}") };
        let cause = match unfit {
            [] => format!("{asked} is not there"),
            _ => format!("{asked} is needed, and there is only {}", unfit.join(", ")),
        };
        let fix = if is_installed {
            &format!(
                "what [tools] installs for it has no such `{program}`; correct its `version`, its `bin` or its source"
            )
        } else if source.is_some() {
            "`xtask setup` installs it, as does the first gate that needs it"
        } else if self.has_install_command {
            "run `xtask setup`"
        } else if name == "msvc" {
            "install Visual Studio's \"Desktop development with C++\""
        } else {
            "install it, or say in [tools] where to get it: `pypi`, `conda`, `url` or `install`"
        };
        // Installing it again would not help.
        let source = if is_installed { None } else { source };
        MissingTool { name: name.to_owned(), problem: HostProblem { cause, fix: fix.to_owned() }, source, program }
    }
}
