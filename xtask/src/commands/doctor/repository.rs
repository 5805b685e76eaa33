//! The checks of the project's files: hook configs, workflows, submodules, LFS and git hooks.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use gates_config::{Action, Gate};
use gates_host::files;
use gates_host::git::{self, Entry, Repo};
use hooks::install::HookFile;
use hooks::pre_commit::{CONFIG_FILE, ConfigFile};

use super::Doctor;
use crate::commands::hook::{self, HookWork};
use crate::error::Error;
use crate::target::Target;
use crate::workflows::{Provider, Workflows};

/// git-lfs takes no larger file for a pointer.
const LFS_POINTER_BYTES: u64 = 1024;

impl Doctor<'_> {
    pub(super) fn check_hook_configs(&mut self) {
        let plan = self.plan;

        let has_hooks = plan.scope.root().join(CONFIG_FILE).exists();
        if has_hooks && !plan.running_gates().any(Gate::runs_pre_commit) {
            let fix = "add the step { pre-commit = true } to a gate";
            self.warning("pre-commit", "no gate runs its hooks", fix);
        }

        for gate in plan.running_gates() {
            for step in gate.all_steps() {
                // A step whose folder depends on the run cannot be checked ahead.
                if let Action::PreCommit(keys) = &step.action
                    && let Ok(scope) = plan.scope.inside(gate)
                    && let Ok(scope) = scope.enter(step.settings())
                    && let Some(Err(problem)) = ConfigFile::for_step(&scope, keys)
                {
                    self.error("pre-commit", problem, "correct that file");
                }
            }
        }
    }

    pub(super) fn check_workflows(&mut self) {
        let config = &self.plan.config;
        let github = Workflows::find(self.project, config.clone(), Provider::Github);
        let gitlab = Workflows::find(self.project, config.clone(), Provider::Gitlab);

        if gitlab.has_files() {
            self.check_files_of(&gitlab);
        }
        if github.has_files() || (github.has_named_workflows() && !gitlab.has_files()) {
            self.check_files_of(&github);
        }
    }

    fn check_files_of(&mut self, workflows: &Workflows) {
        let command = format!("xtask ci {}", workflows.provider.command());
        let Ok(generated) = workflows.generate_all() else {
            let fix = format!("run `{command} --check` to see why");
            self.warning("workflow", "one cannot be generated", &fix);
            return;
        };

        for file in &generated {
            let name = &file.name;
            if file.is_current() {
                self.fine("workflow", format!("{name} is up to date"));
                continue;
            }

            let state = if file.found.is_some() {
                "out of date"
            } else {
                "missing"
            };
            self.warning(
                "workflow",
                format!("{name} is {state}"),
                &format!("run `{command} --write`"),
            );
        }

        for name in workflows.left_over(&generated) {
            self.warning(
                "workflow",
                format!("{name} is no longer in the config"),
                "remove it",
            );
        }
    }

    pub(super) fn check_repository(&mut self) -> Result<(), Error> {
        match self.project.repo() {
            Ok(Some(repo)) => {
                self.check_checkout(repo)?;
                self.check_git_hooks(repo)?;
            }
            Ok(None) => self.fine("git", "no repository"),
            Err(problem) => self.error("git", problem, "do as git says"),
        }
        Ok(())
    }

    fn check_checkout(&mut self, repo: &Repo) -> Result<(), Error> {
        let mut empty_submodules = Vec::new();
        let mut lfs_pointers = Vec::new();
        for entry in repo.index()? {
            let path = entry.path.under(&repo.top);
            if entry.mode == git::SUBMODULE && !entry.unwatched && !path.join(".git").exists() {
                empty_submodules.push(entry);
            } else if is_lfs_pointer(&path) {
                lfs_pointers.push(entry);
            }
        }

        let checkout = self.plan.config.checkout;
        if checkout.submodules != Some(false)
            && let Some(detail) = describe_first(&empty_submodules, "not checked out")
        {
            self.error(
                "submodules",
                detail,
                "run `git submodule update --init --recursive`",
            );
        }

        if checkout.lfs != Some(false)
            && let Some(detail) = describe_first(&lfs_pointers, "only a pointer")
        {
            self.error("lfs", detail, "install git-lfs, and run `git lfs pull`");
        }
        Ok(())
    }

    fn check_git_hooks(&mut self, repo: &Repo) -> Result<(), Error> {
        const FIX: &str = "run `xtask hook install`";
        let project = self.project;
        let config = &self.plan.config;
        let folder = files::shown(&project.root, &repo.top);

        if let Err(problem) = hook::require_committable_config(project, repo) {
            self.warning("git hook", problem.to_string(), hook::FIX_FOR_CONFIG);
            return Ok(());
        }

        for hook in HookFile::all(repo)? {
            if HookWork::of(project, &Target::working_tree(), Some(config), hook.kind)?.is_empty() {
                continue;
            }

            let name = hook.kind.name();
            match hook.binary_for(&folder) {
                Some(binary) if binary.exists() => {
                    self.fine("git hook", format!("{name} is installed"))
                }
                Some(binary) => {
                    let binary = files::slashed(&binary);
                    self.warning(
                        "git hook",
                        format!("{name} calls {binary}, which is gone"),
                        FIX,
                    );
                }
                None => self.warning("git hook", format!("{name} is not installed"), FIX),
            }
        }
        Ok(())
    }
}

/// Names the first entry, and counts the others. `None` if there are none.
fn describe_first(entries: &[Entry], state: &str) -> Option<String> {
    let (first, rest) = entries.split_first()?;

    let mut text = format!("{} is {state}", first.path);
    if !rest.is_empty() {
        text += &format!(", as are {} more", rest.len());
    }
    Some(text)
}

fn is_lfs_pointer(path: &Path) -> bool {
    let is_small_file = path
        .metadata()
        .is_ok_and(|meta| meta.is_file() && meta.len() < LFS_POINTER_BYTES);
    if !is_small_file {
        return false;
    }

    let mut start = [0; 32];
    let read = File::open(path).and_then(|mut file| file.read_exact(&mut start));
    read.is_ok() && start.starts_with(b"version https://git-lfs.")
}
