//! One entry of `[tools]`: what it asks for, where that may be, and what to say if it is missing.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gates_config::eval::{EvalError, Scope};
use gates_config::{Cell, Shape, Tool};
use gates_host::Os;
use gates_host::compilers::NVCC;
use gates_host::env::Env;
use gates_host::process::lookup;
use gates_host::store::Home;
use semver::VersionReq;
use tracing::debug;

use crate::cuda;
use crate::missing::{HostProblem, MissingTool, Unfit};
use crate::source::{Candidate, ToolSource};

/// An entry of `[tools]`, with its templates filled in.
pub(crate) struct Wanted<'a> {
    pub name: &'a str,
    pub range: VersionReq,
    pub libraries: Vec<String>,
    pub source: Option<ToolSource>,
    /// Whether `source` has been installed already.
    pub is_installed: bool,
    /// The environment and the folder in which candidates are looked for and started.
    pub env: Env,
    pub dir: PathBuf,
    program: String,
    has_install_command: bool,
    cell: Option<Arc<Cell>>,
}

impl<'a> Wanted<'a> {
    /// `None` when the tool is not needed on this host.
    pub fn of(
        scope: &Scope,
        name: &'a str,
        tool: &Tool,
        home: &Home,
    ) -> Result<Option<Wanted<'a>>, EvalError> {
        if !is_needed_here(scope, name, tool)? {
            return Ok(None);
        }

        let range = match &tool.version {
            Some(version) => scope
                .text(version)?
                .parse()
                .map_err(|_| Shape::Range.problem(&version.span))?,
            None => VersionReq::STAR,
        };

        // `[env]` may point at a toolkit or change PATH. The preview reports mistakes in it.
        let env = match scope.with_env() {
            Ok(scope) => scope.environment.variables,
            Err(_) => {
                debug!("{name} is looked for without [env], which cannot be evaluated yet");
                scope.env().clone()
            }
        };

        let program = match scope.optional_text(tool.bin.as_ref())? {
            Some(program) => program,
            None if name == "cuda" => NVCC.to_owned(),
            None => name.to_owned(),
        };
        let install_command = tool.install.as_ref().and_then(|key| key.on(Os::HERE));

        Ok(Some(Wanted {
            name,
            program,
            range,
            libraries: scope.optional_texts(tool.libraries.as_ref())?,
            cell: scope.values.cell.clone(),
            source: ToolSource::of(scope, name, tool, home)?,
            is_installed: false,
            has_install_command: install_command.is_some(),
            env,
            dir: nearest_folder(scope.root()).to_owned(),
        }))
    }

    /// The programs that may be this tool: the host's own first, and the one that xtask installed
    /// last.
    pub fn candidates(&self, scope: &Scope) -> Vec<Candidate> {
        let mut candidates = Vec::new();
        if self.name == "cuda" {
            let compilers = cuda::candidates(scope, &self.env, &self.dir);
            candidates.extend(compilers.into_iter().map(Candidate::leaving_path));
        } else {
            candidates.extend(self.on_path());
        }

        if self.has_install_command {
            candidates.extend(self.on_path_of_new_shell());
        }

        if self.is_installed
            && let Some(source) = &self.source
        {
            candidates.extend(source.find(&self.program));
        }
        candidates
    }

    fn on_path(&self) -> Option<Candidate> {
        // A tool that can be installed must have its exact name, which a Makefile may call it by.
        let program = match self.source {
            Some(_) => self.env.which(&self.program, &self.dir)?,
            None => lookup::program(&self.program, &self.dir, &self.env)?,
        };

        if self.program.contains(['/', '\\']) {
            Some(Candidate::with_own_folder(program))
        } else {
            Some(Candidate::leaving_path(program))
        }
    }

    /// An installer on Windows changes PATH for new shells only.
    fn on_path_of_new_shell(&self) -> Option<Candidate> {
        let mut new_shell = Env::default();
        new_shell.set("PATH", gates_host::stored_path()?);

        let program = new_shell.which(&self.program, &self.dir)?;
        Some(Candidate::with_own_folder(program))
    }

    /// `unfit` are the candidates that were found and passed over.
    pub fn into_missing(self, unfit: &[Unfit]) -> MissingTool {
        let cause = if unfit.is_empty() {
            format!("{self} is not there")
        } else {
            let found: Vec<String> = unfit.iter().map(Unfit::to_string).collect();
            format!("{self} is needed, and there is only {}", found.join(", "))
        };
        let fix = self.fix();

        // Installing the same source again would not help.
        let source = if self.is_installed { None } else { self.source };

        MissingTool {
            name: self.name.to_owned(),
            problem: HostProblem { cause, fix },
            source,
            program: self.program,
            cell: self.cell,
        }
    }

    fn fix(&self) -> String {
        if self.is_installed {
            return format!(
                "what [tools] installs for it has no such `{}`; correct its `version`, its `bin` \
                 or its source",
                self.program
            );
        }

        let fix = if self.source.is_some() {
            "`xtask setup` installs it, as does the first gate that needs it"
        } else if self.has_install_command {
            "run `xtask setup`"
        } else if self.name == "msvc" {
            "install Visual Studio's \"Desktop development with C++\""
        } else {
            "install it, or say in [tools] where to get it: `pypi`, `conda`, `url` or `install`"
        };
        fix.to_owned()
    }
}

/// Such as `cuda >=12 with cublas`.
impl fmt::Display for Wanted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name)?;
        if self.range != VersionReq::STAR {
            write!(f, " {}", self.range)?;
        }
        if !self.libraries.is_empty() {
            write!(f, " with {}", self.libraries.join(", "))?;
        }
        Ok(())
    }
}

fn is_needed_here(scope: &Scope, name: &str, tool: &Tool) -> Result<bool, EvalError> {
    // A condition that cannot be decided yet may still come to hold.
    let is_ruled_out = match scope.rules_out(tool.when.as_ref()) {
        Ok(reason) => reason.is_some(),
        Err(error) if error.pending => false,
        Err(error) => return Err(error),
    };
    if is_ruled_out {
        debug!("{name} is not looked for, since its `when` does not hold");
        return Ok(false);
    }

    let has_no_version_here = tool
        .version
        .as_ref()
        .is_some_and(|version| scope.on_this_system(version).is_none());
    if has_no_version_here || (name == "msvc" && Os::HERE != Os::Windows) {
        debug!("{name} is not looked for, since it is for another system");
        return Ok(false);
    }
    Ok(true)
}

/// The root may be that of a snapshot which does not exist yet.
fn nearest_folder(root: &Path) -> &Path {
    root.ancestors()
        .find(|folder| folder.is_dir())
        .unwrap_or(root)
}
