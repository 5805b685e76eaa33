//! The kinds of git hook.

/// A git hook that can run gates.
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

    /// The name that git gives the hook.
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

    /// Whether the hook checks what is staged.
    pub fn checks_the_index(self) -> bool {
        matches!(self, HookKind::PreCommit | HookKind::PreMergeCommit)
    }

    /// Whether there are no files to check, so that the hooks of `.pre-commit-config.yaml` run only
    /// if they have `always_run`.
    pub fn has_no_files(self) -> bool {
        !self.checks_the_index() && !self.checks_the_message() && self != HookKind::PrePush
    }

    /// Whether git gives the hook a commit message's file.
    pub fn checks_the_message(self) -> bool {
        matches!(self, HookKind::PrepareCommitMsg | HookKind::CommitMsg)
    }
}
