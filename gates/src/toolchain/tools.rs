//! Finding the tools of `[tools]`. Nothing here installs.

use std::path::{Path, PathBuf};

use semver::VersionReq;

use super::install::Source;
use super::version::Versions;
use super::{cuda, msvc};
use crate::config::{Shape, Tool};
use crate::eval::{Cuda, EvalError, Scope, ToolFacts};
use crate::host::env::Env;
use crate::host::{self, Os, files};
use crate::plan::Plan;
use crate::store::{Home, InstallDir};

/// A tool that is not there in a version that will do.
pub struct Missing {
    pub name: String,
    pub fault: String,
    pub fix: String,
    /// Where xtask can get it by itself.
    pub(super) source: Option<(Source, PathBuf)>,
    pub(super) program: String,
}

impl Missing {
    pub fn installs_itself(&self) -> bool {
        self.source.is_some()
    }
}

/// What is known of the host's tools. The installed ones are in use for as long as this lives.
pub struct ToolProbe {
    /// The scope's facts, with what was found.
    pub facts: crate::eval::Facts,
    pub missing: Vec<Missing>,
    home: Home,
    owner: host::process::Owner,
    versions: Option<Versions>,
    in_use: Vec<InstallDir>,
    /// False for `plan`, which writes nothing.
    may_write: bool,
}

impl ToolProbe {
    /// Looks for the named tools, and for CUDA if a template asks, and puts what it finds into the facts.
    pub fn take(
        scope: &Scope,
        names: &[&str],
        home: &Home,
        owner: &host::process::Owner,
        may_write: bool,
    ) -> Result<ToolProbe, EvalError> {
        let scope = &mut scope.clone();
        let mut survey = ToolProbe {
            facts: scope.facts().clone(),
            missing: Vec::new(),
            home: home.clone(),
            owner: owner.clone(),
            versions: None,
            in_use: Vec::new(),
            may_write,
        };
        let config = scope.config.clone();
        // First, since the others' conditions may ask about it.
        if names.contains(&"cuda") || config.may_use("cuda") {
            let found = survey.look(scope, "cuda", config.tools.get("cuda").unwrap_or(&Tool::default()))?;
            let coming = survey.missing.first().is_some_and(Missing::installs_itself) && names.contains(&"cuda");
            *scope = scope.with_facts(|facts| {
                facts.cuda =
                    found.as_ref().map_or(if coming { Cuda::Unknown } else { Cuda::Absent }, |found| Cuda::Found {
                        version: found
                            .version
                            .iter()
                            .flat_map(|full| full.split('.').take(2))
                            .collect::<Vec<_>>()
                            .join("."),
                        root: files::slashed(cuda::root_of(&found.program)),
                        nvcc: files::slashed(&found.program),
                    });
                facts.tools.extend(found.map(|found| ("cuda".to_owned(), found)));
            });
        }
        for (name, tool) in config.tools.iter().filter(|(name, _)| names.contains(name) && *name != "cuda") {
            let found = survey.look(scope, name, tool)?;
            *scope = scope.with_facts(|facts| facts.tools.extend(found.map(|found| (name.to_owned(), found))));
        }
        survey.facts = scope.facts().clone();
        survey.versions.iter_mut().filter(|_| may_write).for_each(Versions::save);
        Ok(survey)
    }

    fn versions(&mut self) -> &mut Versions {
        self.versions.get_or_insert_with(|| Versions::open(&self.home, &self.owner))
    }

    /// `None` when the tool is missing, or is not needed here.
    fn look(&mut self, scope: &Scope, name: &str, tool: &Tool) -> Result<Option<ToolFacts>, EvalError> {
        let ruled_out =
            scope.rules_out(tool.when.as_ref()).or_else(|error| if error.pending { Ok(None) } else { Err(error) })?;
        let only_elsewhere = tool.version.as_ref().is_some_and(|version| scope.on_this_system(version).is_none());
        if ruled_out.is_some() || only_elsewhere || (name == "msvc" && Os::HERE != Os::Windows) {
            return Ok(None);
        }
        let range = match &tool.version {
            Some(version) => scope.text(version)?.parse().map_err(|_| Shape::Range.problem(&version.span))?,
            None => VersionReq::STAR,
        };
        let program = scope
            .optional_text(tool.bin.as_ref())?
            .unwrap_or_else(|| if name == "cuda" { "nvcc" } else { name }.to_owned());
        let source = Source::of(scope, tool)?
            .map(|source| (source.folder(&self.home, name), source))
            .map(|(folder, source)| (source, folder));
        // `[env]` may point at a toolkit or change PATH. Its own mistakes are the preview's to report.
        let env = &scope.with_env().map_or_else(|_| scope.env().clone(), |scope| scope.environment.variables);
        let root = &scope.root().ancestors().find(|folder| folder.is_dir()).unwrap_or(scope.root()).to_owned();
        let mut seen = Vec::new();
        if name == "msvc" {
            match msvc::find(&range, env) {
                Ok(found) => return Ok(Some(found)),
                Err(versions) => seen = versions,
            }
        }
        let mut places: Vec<(PathBuf, Vec<PathBuf>)> = match name {
            "msvc" => Vec::new(),
            "cuda" => cuda::candidates(env, root).into_iter().map(|nvcc| (nvcc, Vec::new())).collect(),
            _ => on_host(&program, env, root, tool.install.is_some()),
        };
        if let Some((source, folder)) = &source {
            let slot = if self.may_write { InstallDir::open(folder, &|folder| source.is_usable(folder)) } else { None };
            if slot.is_some() || (!self.may_write && InstallDir::is_ready(folder, &|folder| source.is_usable(folder))) {
                places.extend(source.program_in(folder, &program));
            }
            self.in_use.extend(slot);
        }
        for (path, folders) in places {
            let version = self.versions().of(&path, root, env);
            match version {
                Some(version) if name == "cuda" && range.matches(&version) => {
                    return Ok(Some(cuda::handed(&path, &version, env)));
                }
                _ if name != "cuda"
                    && version.as_ref().map_or(range == VersionReq::STAR, |version| range.matches(version)) =>
                {
                    // A result's key needs something that changes when the tool does.
                    let by_content = || {
                        host::hash::digest_of_file(&path, &self.owner.cancel)
                            .ok()
                            .map(|digest| format!("#{}", &host::hash::hex(digest)[..12]))
                    };
                    return Ok(Some(ToolFacts {
                        version: version.map(|version| version.to_string()).or_else(by_content),
                        program: path,
                        path: folders,
                        env: Vec::new(),
                    }));
                }
                _ => seen.push(format!(
                    "{} at {}",
                    version.map_or_else(|| "one of no known version".to_owned(), |version| version.to_string()),
                    files::slashed(&path)
                )),
            }
        }
        let wanted = if range == VersionReq::STAR { name.to_owned() } else { format!("{name} {range}") };
        let fault = if seen.is_empty() {
            format!("{wanted} is not there")
        } else {
            format!("{wanted} is needed, and there is only {}", seen.join(", "))
        };
        let was_installed = source
            .as_ref()
            .is_some_and(|(source, folder)| InstallDir::is_ready(folder, &|folder| source.is_usable(folder)));
        let fix = match &tool.install {
            _ if was_installed => format!(
                "what [tools] installs for it has no such `{program}`; correct its `version`, its `bin` or its source"
            ),
            _ if source.is_some() => "`xtask setup` installs it, as does the first gate that needs it".to_owned(),
            Some(command) if command.on(Os::HERE).is_some() => "run `xtask setup`".to_owned(),
            _ if name == "msvc" => "install Visual Studio's \"Desktop development with C++\"".to_owned(),
            _ => "install it, or say in [tools] where to get it: `pypi`, `conda`, `url` or `install`".to_owned(),
        };
        self.missing.push(Missing {
            name: name.to_owned(),
            fault,
            fix,
            source: source.filter(|_| !was_installed),
            program,
        });
        Ok(None)
    }

    /// The missing tools that a gate which will run needs.
    pub fn lacking(&self, plan: &Plan) -> Vec<&Missing> {
        self.missing
            .iter()
            .filter(|missing| {
                plan.running_gates().any(|gate| plan.config.tools_of(gate).any(|name| name == missing.name))
            })
            .collect()
    }

    /// Why a gate that needs CUDA could not compile with its host compiler, and the fix.
    pub fn host_compiler_fault(&mut self, plan: &Plan) -> Option<(String, String)> {
        let nvcc = &plan.scope.facts().tools.get("cuda")?.program;
        let gates = plan.running_gates().filter(|gate| plan.config.tools_of(gate).any(|name| name == "cuda"));
        let mut scopes = gates.filter_map(|gate| plan.scope.inside(gate).ok());
        let dir = plan.scope.root().ancestors().find(|folder| folder.is_dir())?;
        let fault = scopes.find_map(|scope| cuda::host_compiler_fault(nvcc, scope.env(), dir, self.versions()));
        self.versions.iter_mut().filter(|_| self.may_write).for_each(Versions::save);
        fault
    }
}

/// Where the host has a program, each with the folders that steps need on PATH to get that one.
fn on_host(program: &str, env: &Env, root: &Path, may_be_new: bool) -> Vec<(PathBuf, Vec<PathBuf>)> {
    let beside = |path: PathBuf| (path.clone(), path.parent().map(Path::to_owned).into_iter().collect());
    let first = env
        .which(program, root)
        .map(|path| if program.contains(['/', '\\']) { beside(path) } else { (path, Vec::new()) });
    // An installer on Windows changes PATH for new shells only.
    let mut fresh = Env::default();
    let later = host::stored_path().filter(|_| may_be_new).and_then(|path| {
        fresh.set("PATH", path);
        fresh.which(program, root)
    });
    first.into_iter().chain(later.map(beside)).collect()
}
