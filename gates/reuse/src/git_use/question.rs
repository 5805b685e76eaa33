//! Which parts of a repository's state a git command can see.

use super::Part;

/// These see no commit unless an argument names one. Those that start with `_` are git's ways to
/// start another command, which is traced by itself.
const BLIND: &str = "
    version help init clone fetch remote ls-remote config var grep ls-files check-attr check-ignore
    hash-object add apply update-index checkout-index merge-file stripspace credential submodule
    submodule--helper maintenance gc fsmonitor--daemon index-pack unpack-objects
    _run_dashed_ _run_git_alias_ _run_shell_alias_ _query_";

const COMPARE_FILES: [&str; 3] = ["diff", "diff-index", "diff-files"];
const NAME_BRANCHES: [&str; 5] = [
    "branch",
    "symbolic-ref",
    "name-rev",
    "for-each-ref",
    "show-ref",
];

/// One git process.
pub(super) struct Question<'a> {
    /// Such as `describe`.
    pub command: &'a str,
    /// What follows the command.
    pub arguments: &'a [String],
}

impl Question<'_> {
    pub fn parts(&self) -> Vec<Part> {
        if !self.sees_commits() {
            return Vec::new();
        }

        let mut parts = vec![Part::Head, Part::Tags];
        if self.sees_branch() {
            parts.push(Part::Branch);
        }
        if self.mentions(&[
            "origin",
            "upstream",
            "@{u",
            "--all",
            "--remotes",
            "remotes/",
        ]) {
            parts.push(Part::RemoteBranches);
        }
        if self.command == "describe" && self.mentions(&["--dirty", "--broken"]) {
            parts.push(Part::Dirty);
        }
        if self.command == "status" || COMPARE_FILES.contains(&self.command) {
            parts.push(Part::Edits);
        }
        if self.command == "status" && !self.has_any(&["-uno", "--untracked-files=no"]) {
            parts.push(Part::Untracked);
        }
        parts
    }

    fn sees_commits(&self) -> bool {
        match self.command {
            // Without a revision, it tells where the repository is and of what kind.
            "rev-parse" => {
                self.arguments.iter().any(|word| !word.starts_with('-'))
                    || self.mentions(&["--all", "--tags", "--branches", "--remotes", "--glob"])
            }
            "diff" => !self.has_any(&["--no-index"]),
            command if BLIND.split_whitespace().any(|blind| blind == command) => {
                self.has_any(&["HEAD"])
            }
            _ => true,
        }
    }

    fn sees_branch(&self) -> bool {
        if self.command == "status" {
            let is_short =
                self.has_any(&["-s", "--short", "-z"]) || self.mentions(&["--porcelain"]);
            return !is_short || self.has_any(&["-b", "--branch"]);
        }

        NAME_BRANCHES.contains(&self.command)
            || self.mentions(&[
                "--abbrev-ref",
                "--symbolic",
                "--decorate",
                "--all",
                "%d",
                "%D",
            ])
    }

    fn has_any(&self, words: &[&str]) -> bool {
        self.arguments
            .iter()
            .any(|word| words.contains(&word.as_str()))
    }

    fn mentions(&self, texts: &[&str]) -> bool {
        self.arguments
            .iter()
            .any(|word| texts.iter().any(|text| word.contains(text)))
    }
}
