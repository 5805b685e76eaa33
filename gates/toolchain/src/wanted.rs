//! One entry of `[tools]`: what it asks for, where that may be, and what to say if it is not there.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use semver::VersionReq;

use super::cuda;
use super::missing::{HostProblem, MissingTool};
use super::source::{Candidate, ToolSource};
use gates_config::eval::{EvalError, Scope};
use gates_config::{Cell, Shape, Tool};
use gates_host::Os;
use gates_host::env::Env;
use gates_host::process::lookup;
use gates_host::store::Home;

/// With its templates filled in.
pub(super) struct Wanted<'a> {
    pub name: &'a str,
    pub range: VersionReq,
    pub libraries: Vec<String>,
    pub source: Option<ToolSource>,
    pub env: Env,
    pub dir: PathBuf,
    program: String,
    has_install_command: bool,
    cell: Option<Arc<Cell>>,
}

/// The root may be that of a snapshot which is not there yet.
fn nearest_folder(root: &Path) -> &Path {
    root.ancestors()
        .find(|folder| folder.is_dir())
        .unwrap_or(root)
}

impl<'a> Wanted<'a> {
    /// `None` when the tool is not needed on this host.
    pub fn of(
        scope: &Scope,
        name: &'a str,
        tool: &Tool,
        home: &Home,
    ) -> Result<Option<Wanted<'a>>, EvalError> {
        let is_ruled_out = match scope.rules_out(tool.when.as_ref()) {
            Ok(reason) => reason.is_some(),
            Err(error) if error.pending => false,
            Err(error) => return Err(error),
        };

        let is_for_elsewhere = tool
            .version
            .as_ref()
            .is_some_and(|version| scope.on_this_system(version).is_none());
        if is_ruled_out || is_for_elsewhere || (name == "msvc" && Os::HERE != Os::Windows) {
            return Ok(None);
        }

        let range = match &tool.version {
            Some(version) => scope
                .text(version)?
                .parse()
                .map_err(|_| Shape::Range.problem(&version.span))?,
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
            program: scope
                .optional_text(tool.bin.as_ref())?
                .unwrap_or_else(|| usual_program.to_owned()),
            range,
            libraries: scope.optional_texts(tool.libraries.as_ref())?,
            cell: scope.values.cell.clone(),
            source: ToolSource::of(scope, name, tool, home)?,
            has_install_command: tool
                .install
                .as_ref()
                .is_some_and(|command| command.on(Os::HERE).is_some()),
            env,
            dir: nearest_folder(scope.root()).to_owned(),
        }))
    }

    /// The host's own first.
    pub fn candidates(&self, scope: &Scope, is_installed: bool) -> Vec<Candidate> {
        let mut candidates = Vec::new();
        if self.name == "cuda" {
            candidates.extend(
                cuda::candidates(scope, &self.env, &self.dir)
                    .into_iter()
                    .map(Candidate::as_it_is),
            );
        } else if let Some(program) = self.on_path() {
            let is_path = self.program.contains(['/', '\\']);
            candidates.push(if is_path {
                Candidate::with_own_folder(program)
            } else {
                Candidate::as_it_is(program)
            });
        }

        // An installer on Windows changes PATH for new shells only.
        if self.has_install_command
            && let Some(path) = gates_host::stored_path()
        {
            let mut new_shell = Env::default();
            new_shell.set("PATH", path);
            candidates.extend(
                new_shell
                    .which(&self.program, &self.dir)
                    .map(Candidate::with_own_folder),
            );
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

    pub fn into_missing(self, unfit: &[String], is_installed: bool) -> MissingTool {
        let Wanted {
            name,
            program,
            range,
            source,
            cell,
            ..
        } = self;
        let asked = if range == VersionReq::STAR {
            name.to_owned()
        } else {
            format!("{name} {range}")
        };

        let asked = if self.libraries.is_empty() {
            asked
        } else {
            format!("{asked} with {}", self.libraries.join(", "))
        };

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
        MissingTool {
            name: name.to_owned(),
            problem: HostProblem {
                cause,
                fix: fix.to_owned(),
            },
            source,
            program,
            cell,
        }
    }
}
