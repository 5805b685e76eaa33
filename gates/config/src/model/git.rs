//! `[hooks]` and `[checkout]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::needs::Needs;
use super::{Action, Config, Spanned};
use gates_host::Os;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HookKind {
    PreCommit,
    PreMergeCommit,
    PrepareCommitMsg,
    CommitMsg,
    PostCommit,
    PostCheckout,
    PostMerge,
    PostRewrite,
    PreRebase,
    PrePush,
}

impl HookKind {
    pub const ALL: [HookKind; 10] = [
        HookKind::PreCommit,
        HookKind::PreMergeCommit,
        HookKind::PrepareCommitMsg,
        HookKind::CommitMsg,
        HookKind::PostCommit,
        HookKind::PostCheckout,
        HookKind::PostMerge,
        HookKind::PostRewrite,
        HookKind::PreRebase,
        HookKind::PrePush,
    ];

    pub fn name(self) -> &'static str {
        match self {
            HookKind::PreCommit => "pre-commit",
            HookKind::PreMergeCommit => "pre-merge-commit",
            HookKind::PrepareCommitMsg => "prepare-commit-msg",
            HookKind::CommitMsg => "commit-msg",
            HookKind::PostCommit => "post-commit",
            HookKind::PostCheckout => "post-checkout",
            HookKind::PostMerge => "post-merge",
            HookKind::PostRewrite => "post-rewrite",
            HookKind::PreRebase => "pre-rebase",
            HookKind::PrePush => "pre-push",
        }
    }

    pub fn from_name(name: &str) -> Option<HookKind> {
        HookKind::ALL.into_iter().find(|kind| kind.name() == name)
    }

    pub fn checks_the_index(self) -> bool {
        matches!(self, HookKind::PreCommit | HookKind::PreMergeCommit)
    }

    /// Its hooks of `.pre-commit-config.yaml` run only if they have `always_run`.
    pub fn has_no_files(self) -> bool {
        !self.checks_the_index() && !self.checks_the_message() && self != HookKind::PrePush
    }

    pub fn checks_the_message(self) -> bool {
        matches!(self, HookKind::PrepareCommitMsg | HookKind::CommitMsg)
    }
}

/// Each list names gates as the command line does, so what they need runs too.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Hooks {
    /// Run on each pushed commit. By default the first gate; an empty list means no hook.
    pre_push: Option<Vec<Spanned<String>>>,
    /// Run on what is staged, before a commit.
    pre_commit: Option<Vec<Spanned<String>>>,
    /// Run on a commit's message, whose file is in the variable GATES_COMMIT_MSG_FILE.
    commit_msg: Option<Vec<Spanned<String>>>,
    /// Run on what is staged, before a merge that has no conflicts is committed.
    pre_merge_commit: Option<Vec<Spanned<String>>>,
    /// Run on a commit's message before the editor opens. Its file is in the variable GATES_COMMIT_MSG_FILE.
    prepare_commit_msg: Option<Vec<Spanned<String>>>,
    /// Run in the working tree after a commit.
    post_commit: Option<Vec<Spanned<String>>>,
    /// Run in the working tree after a checkout or a switch.
    post_checkout: Option<Vec<Spanned<String>>>,
    /// Run in the working tree after a merge or a pull.
    post_merge: Option<Vec<Spanned<String>>>,
    /// Run in the working tree after an amend or a rebase.
    post_rewrite: Option<Vec<Spanned<String>>>,
    /// Run in the working tree before a rebase.
    pre_rebase: Option<Vec<Spanned<String>>>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Checkout {
    /// `true` fetches submodules that are not here; `false` leaves all out. By default, those that are here.
    pub submodules: Option<bool>,
    /// `false` leaves Git LFS files as pointers.
    pub lfs: Option<bool>,
}

impl Hooks {
    pub(super) fn gates_of(&self, hook: HookKind) -> Option<&Vec<Spanned<String>>> {
        let gates = match hook {
            HookKind::PreCommit => &self.pre_commit,
            HookKind::PreMergeCommit => &self.pre_merge_commit,
            HookKind::PrepareCommitMsg => &self.prepare_commit_msg,
            HookKind::CommitMsg => &self.commit_msg,
            HookKind::PostCommit => &self.post_commit,
            HookKind::PostCheckout => &self.post_checkout,
            HookKind::PostMerge => &self.post_merge,
            HookKind::PostRewrite => &self.post_rewrite,
            HookKind::PreRebase => &self.pre_rebase,
            HookKind::PrePush => &self.pre_push,
        };
        gates.as_ref()
    }
}

impl Config {
    /// Whether `[hooks]` gives this hook an empty list.
    pub fn turns_off(&self, hook: HookKind) -> bool {
        self.hooks
            .as_ref()
            .and_then(|hooks| hooks.gates_of(hook))
            .is_some_and(Vec::is_empty)
    }

    /// Whether one of these gates, or one that they need, has a `pre-commit` step.
    pub fn any_runs_pre_commit(&self, gates: &[String]) -> bool {
        self.with_needs(gates).any(super::Gate::runs_pre_commit)
    }

    /// Whether a run of these gates would have any step at all.
    pub fn any_has_steps(&self, gates: &[String]) -> bool {
        self.with_needs(gates)
            .chain(self.setup.as_deref())
            .any(|gate| !gate.steps.is_empty())
    }

    fn with_needs(&self, gates: &[String]) -> impl Iterator<Item = &super::Gate> {
        let named = gates.iter().filter_map(|name| self.find_gate(name));
        named
            .flat_map(|gate| self.needs(gate).ones().chain([gate]))
            .map(|gate| &self.gates[gate].value)
    }

    pub fn count_pre_commit_steps(&self) -> usize {
        let steps = self.gates.iter().flat_map(|gate| gate.all_steps());
        steps
            .filter(|step| matches!(step.action, Action::PreCommit(_)))
            .count()
    }

    /// Just the first `pre-commit` step, for all hooks, with the variables and the tools that it has in its gate.
    /// `None` if there is no such step.
    pub fn into_pre_commit_step(mut self) -> Option<Config> {
        let position = |gate: &super::Gate| {
            gate.steps
                .iter()
                .position(|step| matches!(step.action, Action::PreCommit(_)))
        };

        self.has_dropped_pre_commit_steps = self.count_pre_commit_steps() > 1;
        self.other_secrets = self.secret_names().into_iter().map(str::to_owned).collect();
        let (mut gate, index) = self
            .gates
            .drain(..)
            .find_map(|gate| position(&gate).map(|index| (gate, index)))?;
        let mut step = gate.value.steps.swap_remove(index);
        (step.when, step.allow_failure, step.before_retry) = (None, None, Vec::new());
        if let Action::PreCommit(keys) = &mut step.action {
            (keys.only, keys.skip) = (None, None);
        }

        let super::Gate {
            name,
            env,
            path,
            dir,
            tools,
            ..
        } = gate.value;
        gate.value = super::Gate {
            name,
            env,
            path,
            dir,
            tools,
            steps: vec![step],
            ..Default::default()
        };

        // A linter is installed by xtask, or named by its gate. The compilers of the build need not be there.
        let is_named = |name: &str| {
            gate.tools.iter().any(|own| own.as_str() == name) || self.tables_used.contains(name)
        };

        let reads_tools = self.tables_used.contains("tools");
        self.tools.0.retain(|(name, tool)| {
            let installs_itself = tool.url.is_some() || tool.pypi.is_some() || tool.conda.is_some();
            reads_tools || is_named(name) || (installs_itself && name.as_str() != "cuda")
        });
        self.cells
            .sort_by_key(|cell| cell.other_system(Os::HERE).is_some());
        self.cells.truncate(1);
        (self.setup, self.cleanup, self.hooks, self.gates) = (None, None, None, vec![gate]);
        self.needs = Needs::of(&self.gates, &mut Vec::new());
        Some(self)
    }

    /// The gates that a git hook runs.
    pub fn hook_gates(&self, hook: HookKind) -> Vec<String> {
        if let Some(gates) = self.hooks.as_ref().and_then(|hooks| hooks.gates_of(hook)) {
            return gates.iter().map(|name| name.value.clone()).collect();
        }
        match (hook, self.gate_names().next()) {
            (HookKind::PrePush, Some(first)) => vec![first.to_owned()],
            _ => Vec::new(),
        }
    }
}
