//! What a gate has asked git about its repository. Each part of git's state has a name, and counts
//! as a file outside the root does that the gate has read.

mod question;
mod state;
#[cfg(test)]
mod tests;
mod trace;

pub use self::state::GitState;
pub use self::trace::GitTrace;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Head,
    Tags,
    /// The name of the branch that is checked out.
    Branch,
    RemoteBranches,
    /// Whether any tracked file differs from HEAD.
    Dirty,
    /// Which tracked files differ from HEAD.
    Edits,
    Untracked,
}

impl Part {
    const ALL: [Part; 7] = [
        Part::Head,
        Part::Tags,
        Part::Branch,
        Part::RemoteBranches,
        Part::Dirty,
        Part::Edits,
        Part::Untracked,
    ];

    /// Records and passes hold these names.
    fn name(self) -> &'static str {
        match self {
            Part::Head => "git:HEAD",
            Part::Tags => "git:tags",
            Part::Branch => "git:branch",
            Part::RemoteBranches => "git:remotes",
            Part::Dirty => "git:dirty",
            Part::Edits => "git:edits",
            Part::Untracked => "git:untracked",
        }
    }

    fn named(name: &str) -> Option<Part> {
        Part::ALL.into_iter().find(|part| part.name() == name)
    }
}

pub(crate) fn is_git_state(name: &str) -> bool {
    name.starts_with("git:") && Part::named(name).is_some()
}

/// What users call something that a gate has read, as in "... changed". A file keeps its name.
pub fn shown(name: &str) -> &str {
    match Part::named(name) {
        Some(Part::Head) => "git's HEAD",
        Some(Part::Tags) => "a git tag",
        Some(Part::Branch) => "git's branch",
        Some(Part::RemoteBranches) => "a remote's branch",
        Some(Part::Dirty | Part::Edits | Part::Untracked) => "git's status",
        None => name,
    }
}
