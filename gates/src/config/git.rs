//! `[hooks]` and `[checkout]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Config, Spanned};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HookKind {
    PreCommit,
    CommitMsg,
    PrePush,
}

impl HookKind {
    pub const ALL: [HookKind; 3] = [HookKind::PreCommit, HookKind::CommitMsg, HookKind::PrePush];

    pub fn name(self) -> &'static str {
        match self {
            HookKind::PreCommit => "pre-commit",
            HookKind::CommitMsg => "commit-msg",
            HookKind::PrePush => "pre-push",
        }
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
    pub(super) fn all(&self) -> impl Iterator<Item = (HookKind, &Vec<Spanned<String>>)> {
        let lists = [&self.pre_commit, &self.commit_msg, &self.pre_push];
        HookKind::ALL.into_iter().zip(lists).filter_map(|(kind, gates)| Some((kind, gates.as_ref()?)))
    }
}

impl Config {
    /// The gates that a git hook runs.
    pub fn hook_gates(&self, hook: HookKind) -> Vec<String> {
        if let Some((_, gates)) = self.hooks.iter().flat_map(Hooks::all).find(|(kind, _)| *kind == hook) {
            return gates.iter().map(|name| name.value.clone()).collect();
        }
        match (hook, self.gate_names().next()) {
            (HookKind::PrePush, Some(first)) => vec![first.to_owned()],
            _ => Vec::new(),
        }
    }
}
