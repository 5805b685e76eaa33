//! `[hooks]` and `[checkout]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Config, Gate, HookKind, Spanned};

/// Each list names gates as the command line does, so what they need runs too.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Hooks {
    /// Run on each pushed commit. By default all default gates; an empty list means no hook.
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
    /// `true` fetches submodules that are not initialised; `false` leaves all out. By default, those that are initialised.
    pub submodules: Option<bool>,
    /// `false` leaves Git LFS files as pointers.
    pub lfs: Option<bool>,
}

impl Hooks {
    fn gates_of(&self, hook: HookKind) -> Option<&Vec<Spanned<String>>> {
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
    /// The list that `[hooks]` gives this hook, if it has one.
    pub(super) fn listed_for(&self, hook: HookKind) -> Option<&Vec<Spanned<String>>> {
        self.hooks.as_ref()?.gates_of(hook)
    }

    /// Whether `[hooks]` gives this hook an empty list.
    pub fn turns_off(&self, hook: HookKind) -> bool {
        self.listed_for(hook).is_some_and(Vec::is_empty)
    }

    /// Whether one of these gates, or one that they need, has a `pre-commit` step.
    pub fn any_runs_pre_commit(&self, gates: &[String]) -> bool {
        self.gates_run_for(gates).any(Gate::runs_pre_commit)
    }

    /// Whether a run of these gates would have any step at all.
    pub fn any_has_steps(&self, gates: &[String]) -> bool {
        self.gates_run_for(gates)
            .chain(self.setup.as_deref())
            .any(|gate| !gate.steps.is_empty())
    }

    fn gates_run_for(&self, gates: &[String]) -> impl Iterator<Item = &Gate> {
        let named = gates.iter().filter_map(|name| self.find_gate(name));
        named
            .flat_map(|gate| self.with_needs(gate))
            .map(|gate| &self.gates[gate].value)
    }

    /// The gates that a git hook runs.
    pub fn hook_gates(&self, hook: HookKind) -> Vec<String> {
        if let Some(gates) = self.listed_for(hook) {
            return gates.iter().map(|name| name.value.clone()).collect();
        }

        if hook != HookKind::PrePush {
            return Vec::new();
        }

        // Where no gate is a default one, the first stands in, so that a push is never unchecked.
        let mut gates = Vec::from_iter(self.gates.iter().filter(|gate| gate.is_default()));
        if gates.is_empty() {
            gates.extend(self.gates_without_tasks().next());
        }
        gates.iter().map(|gate| gate.name().to_owned()).collect()
    }
}
