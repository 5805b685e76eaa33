//! Commits, references and objects.

use std::io;

use super::{Repo, line};

impl Repo {
    fn peel(&self, revision: &str, kind: git2::ObjectType) -> io::Result<Option<String>> {
        let found = self.library(|repo| Ok(repo.revparse_single(revision)?.peel(kind)?.id().to_string()));
        if found.is_some() || (self.library.is_some() && !self.has_program()) {
            return Ok(found);
        }
        let output = self
            .command()?
            .args(["rev-parse", "--quiet", "--verify", "--end-of-options", &format!("{revision}^{{{kind}}}")])
            .output(b"")?;
        Ok(line(output.stdout).filter(|_| output.status.success()))
    }

    /// The commit that a revision names, through any tag. `None` if there is none.
    pub fn resolve(&self, revision: &str) -> io::Result<Option<String>> {
        self.peel(revision, git2::ObjectType::Commit)
    }

    pub fn tree_of(&self, commit: &str) -> io::Result<String> {
        self.peel(commit, git2::ObjectType::Tree)?
            .ok_or_else(|| io::Error::other(format!("the commit {commit} has no tree here")))
    }

    /// The content of an object id, or of `<tree>:<path>`.
    pub fn blob(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        let found = self.library(|repo| Ok(repo.revparse_single(name)?.peel_to_blob()?.content().to_owned()));
        if found.is_some() || (self.library.is_some() && !self.has_program()) {
            return Ok(found);
        }
        // An object that is named and cannot be read is an error, never "no such file".
        let Some(id) =
            self.ask_git(["rev-parse", "--quiet", "--verify", "--end-of-options", name], b"")?.and_then(line)
        else {
            return Ok(None);
        };
        self.git(["cat-file", "blob", &id], b"").map(Some)
    }

    /// The branch that is checked out, even before its first commit.
    pub fn branch(&self) -> io::Result<Option<String>> {
        let target = self.library(|repo| Ok(repo.find_reference("HEAD")?.symbolic_target_bytes().map(<[u8]>::to_vec)));
        let target = target.map_or_else(|| self.ask_git(["symbolic-ref", "--quiet", "HEAD"], b""), Ok)?;
        Ok(target.and_then(line).and_then(|name| name.strip_prefix("refs/heads/").map(str::to_owned)))
    }

    /// Of the tags on a commit, the last by name.
    pub fn tag_at(&self, commit: &str) -> io::Result<Option<String>> {
        let found = self.library(|repo| {
            let tags = repo.references_glob("refs/tags/*")?.flatten();
            let here = tags.filter(|tag| tag.peel_to_commit().is_ok_and(|target| target.id().to_string() == commit));
            Ok(here.map(|tag| String::from_utf8_lossy(&tag.name_bytes()["refs/tags/".len()..]).into_owned()).max())
        });
        let ask = || {
            self.git(
                ["for-each-ref", "--sort=-refname", "--format=%(refname:strip=2)", "--points-at", commit, "refs/tags"],
                b"",
            )
        };
        found.map_or_else(|| ask().map(line), Ok)
    }

    /// `None` when there is none here, as in a shallow clone.
    pub fn merge_base(&self, one: &str, other: &str) -> io::Result<Option<String>> {
        match self.library(|repo| Ok(repo.merge_base(one.parse()?, other.parse()?)?.to_string())) {
            None if self.has_program() => Ok(self.ask_git(["merge-base", one, other], b"")?.and_then(line)),
            found => Ok(found),
        }
    }

    /// What `commit` adds to the `known` commits and to a remote's tracking branches.
    pub fn new_commits(&self, commit: &str, known: &[String], remote: &str) -> io::Result<NewCommits> {
        let tracking = format!("refs/remotes/{remote}/*");
        let found = self.library(|repo| {
            let mut walk = repo.revwalk()?;
            walk.push(commit.parse()?)?;
            walk.hide_glob(&tracking)?;
            known.iter().try_for_each(|id| walk.hide(id.parse()?))?;
            let with_parents = |id: Result<git2::Oid, _>| {
                let commit = repo.find_commit(id?)?;
                Ok(std::iter::once(commit.id()).chain(commit.parent_ids()).map(|id| id.to_string()).collect())
            };
            walk.map(with_parents).collect()
        });
        let commits: Vec<Vec<String>> = match found {
            Some(found) => found,
            None => {
                let words =
                    ["rev-list", "--parents", commit, "--not", &format!("--glob={tracking}")].map(str::to_owned);
                let listed = self.git(words.iter().chain(known), b"")?;
                String::from_utf8_lossy(&listed)
                    .lines()
                    .map(|line| line.split(' ').map(str::to_owned).collect())
                    .collect()
            }
        };
        let new: std::collections::HashSet<&String> = commits.iter().map(|ids| &ids[0]).collect();
        let mut bases: Vec<String> =
            commits.iter().flat_map(|ids| &ids[1..]).filter(|parent| !new.contains(parent)).cloned().collect();
        bases.sort();
        bases.dedup();
        if commits.iter().any(|ids| ids.len() == 1) {
            bases.clear();
        }
        Ok(NewCommits { count: commits.len(), bases })
    }

    pub fn subject(&self, commit: &str) -> String {
        let found =
            self.library(|repo| Ok(repo.find_commit(commit.parse()?)?.summary_bytes().unwrap_or_default().to_owned()));
        found
            .or_else(|| self.git(["log", "-1", "--no-show-signature", "--format=%s", commit], b"").ok())
            .and_then(line)
            .unwrap_or_default()
    }

    /// Whether a merge or a rebase has stopped for the user.
    pub fn is_merging(&self) -> bool {
        let has = |name: &str| self.git_dir.join(name).exists();
        has("MERGE_MSG") && ["MERGE_HEAD", "rebase-apply", "rebase-merge"].into_iter().any(has)
    }
}

pub struct NewCommits {
    pub count: usize,
    /// The known commits that they grow from. Empty when one of them has no parent.
    pub bases: Vec<String>,
}
