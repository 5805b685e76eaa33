//! What git tells a pre-push hook, and which commits have to be checked.

use std::io;

use gates_host::git::Repo;

/// One line of the hook's standard input.
#[derive(Debug, PartialEq)]
pub struct Update {
    pub local_ref: String,
    /// `None` when the remote reference is being deleted.
    pub local_id: Option<String>,
    pub remote_ref: String,
    /// `None` when it is being created.
    pub remote_id: Option<String>,
}

/// One tree to check. Several pushed references may point to it.
#[derive(Debug)]
pub struct Pushed {
    pub commit: String,
    pub tree: String,
    /// The commits that the remote already has, and that this one descends from. With none, all
    /// files are checked.
    pub bases: Vec<String>,
    pub updates: Vec<Update>,
}

impl Pushed {
    /// Adds another reference that points to the same tree.
    fn add(&mut self, update: Update, bases: Vec<String>) {
        if bases.is_empty() || self.bases.is_empty() {
            // One of the references needs all files checked.
            self.bases.clear();
        } else {
            self.bases.extend(bases);
            self.bases.sort();
            self.bases.dedup();
        }
        self.updates.push(update);
    }
}

#[derive(Debug, thiserror::Error)]
#[error("line {number} from git is not `<local ref> <id> <remote ref> <id>`: {line}")]
pub struct MalformedLine {
    number: usize,
    line: String,
}

/// A pushed reference that needs no check, with its name on the remote.
#[derive(Debug, thiserror::Error)]
pub enum Skipped<'a> {
    #[error("{0} is being deleted, so there is nothing to check")]
    Deleted(&'a str),
    #[error("{0} points at no commit, so there is nothing to check")]
    NoCommit(&'a str),
    #[error("{0} adds no commit that the remote lacks, so there is nothing to check")]
    NothingNew(&'a str),
}

/// Reads the hook's standard input.
pub fn parse(input: &[u8]) -> Result<Vec<Update>, MalformedLine> {
    let mut updates = Vec::new();

    for (number, line) in (1..).zip(String::from_utf8_lossy(input).lines()) {
        if line.trim().is_empty() {
            continue;
        }

        let Some(update) = parse_line(line) else {
            let line = line.to_owned();
            return Err(MalformedLine { number, line });
        };
        updates.push(update);
    }
    Ok(updates)
}

fn parse_line(line: &str) -> Option<Update> {
    // From the right, since the local name is what the user typed, spaces and all.
    let fields: Vec<&str> = line.trim_end().rsplitn(4, ' ').collect();
    let [remote_id, remote_ref, local_id, local_ref] = fields[..] else {
        return None;
    };
    if !is_object_id(local_id) || !is_object_id(remote_id) {
        return None;
    }

    Some(Update {
        local_ref: local_ref.to_owned(),
        local_id: unless_null(local_id),
        remote_ref: remote_ref.to_owned(),
        remote_id: unless_null(remote_id),
    })
}

fn is_object_id(text: &str) -> bool {
    text.len() >= 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The null id is all zeros. Its length depends on the repository's hash function.
fn unless_null(id: &str) -> Option<String> {
    if id.bytes().all(|byte| byte == b'0') {
        None
    } else {
        Some(id.to_owned())
    }
}

/// The distinct trees that a push brings. `skip` hears of each reference that needs no check.
pub fn trees_to_check(
    repo: &Repo,
    remote: &str,
    updates: Vec<Update>,
    mut skip: impl FnMut(Skipped),
) -> io::Result<Vec<Pushed>> {
    let mut pushed: Vec<Pushed> = Vec::new();
    for update in updates {
        let name = &update.remote_ref;
        let Some(id) = &update.local_id else {
            skip(Skipped::Deleted(name));
            continue;
        };

        let Some(commit) = repo.resolve(id)? else {
            skip(Skipped::NoCommit(name));
            continue;
        };

        // After a forced push by somebody else, the remote's commit may be unknown here.
        let old_tip = match &update.remote_id {
            Some(id) => repo.resolve(id)?,
            None => None,
        };

        let new = repo.new_commits(&commit, old_tip.as_slice(), remote)?;

        // A branch that moves is checked even without new commits: they may have reached another
        // branch unchecked.
        let moves_branch = name.starts_with("refs/heads/") && update.remote_id.is_some();
        if new.count == 0 && !moves_branch {
            skip(Skipped::NothingNew(name));
            continue;
        }

        let bases = match old_tip {
            Some(old_tip) if new.count == 0 || is_default_branch(repo, remote, name)? => {
                vec![old_tip]
            }
            old_tip => bases_of_new_commits(repo, &commit, new.bases, old_tip)?,
        };

        tracing::debug!(
            "{name} is checked against these commits: {}",
            bases.join(" ")
        );

        let tree = repo.tree_of(&commit)?;
        match pushed.iter_mut().find(|earlier| earlier.tree == tree) {
            Some(earlier) => earlier.add(update, bases),
            None => pushed.push(Pushed {
                commit,
                tree,
                bases,
                updates: vec![update],
            }),
        }
    }
    Ok(pushed)
}

/// All that changes on the default branch is checked, even commits that another branch already has.
fn is_default_branch(repo: &Repo, remote: &str, reference: &str) -> io::Result<bool> {
    let Some(branch) = reference.strip_prefix("refs/heads/") else {
        return Ok(false);
    };
    Ok(match repo.default_branch_of(remote)? {
        Some(default) => branch == default,
        None => ["main", "master"].contains(&branch),
    })
}

/// Picks among the remote's commits that the new ones grow from, so that just the branch's own
/// files are left to check.
fn bases_of_new_commits(
    repo: &Repo,
    commit: &str,
    grown_from: Vec<String>,
    old_tip: Option<String>,
) -> io::Result<Vec<String>> {
    let mut bases = Vec::new();
    for base in &grown_from {
        let mut is_newest = true;
        for other in grown_from.iter().filter(|other| *other != base) {
            is_newest &= !repo.descends_from(other, base)?;
        }
        if is_newest {
            bases.push(base.clone());
        }
    }

    match old_tip {
        // After a merge, the old tip lacks the files that other people have changed.
        Some(old_tip) if bases.len() > 1 => bases.retain(|base| *base != old_tip),
        // The commits in between may have reached another branch unchecked. After a rebase there
        // are none.
        Some(old_tip)
            if !bases.is_empty()
                && !grown_from.contains(&old_tip)
                && repo.descends_from(commit, &old_tip)? =>
        {
            bases.push(old_tip);
        }
        _ => {}
    }
    Ok(bases)
}

/// Whether git reaches this remote over SSH, whose server may drop a connection that stays idle.
pub fn is_ssh(url: &str) -> bool {
    match url.split_once("://") {
        Some((scheme, _)) => scheme.contains("ssh"),
        // `host:path`, but not `C:\path`.
        None => url
            .split_once(':')
            .is_some_and(|(host, _)| host.len() > 1 && !host.contains(['/', '\\'])),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_null_id_of_any_length_means_none() {
        for length in [40, 64] {
            let null = "0".repeat(length);
            let id = "a".repeat(length);
            let updates = parse(
                format!("(delete) {null} refs/heads/x {id}\r\n\nHEAD@{{2 days ago}} {id} refs/heads/y {null}\n")
                    .as_bytes(),
            )
            .unwrap();
            assert_eq!(
                (
                    &updates[0].local_id,
                    &updates[1].remote_id,
                    &*updates[1].local_ref
                ),
                (&None, &None, "HEAD@{2 days ago}")
            );
        }
    }

    #[test]
    fn every_cut_or_damaged_line_is_read_or_refused() {
        let line = format!("refs/heads/é {0} refs/heads/é {0}\n", "ab".repeat(20)).into_bytes();
        for at in 1..line.len() - 1 {
            assert_eq!(parse(&line[..at]).unwrap_err().number, 1);
            for byte in [b' ', b'\n', 0, 0xff] {
                let damaged = [&line[..at], &[byte], &line[at + 1..]].concat();
                assert!(parse(&damaged).map_or(true, |updates| updates.len() == 1));
            }
        }
    }

    #[test]
    fn ssh_remotes_are_told_from_others() {
        assert!(
            ["git@host:a/b.git", "ssh://host/a", "host:a"]
                .into_iter()
                .all(is_ssh)
        );
        assert!(
            !["https://host/a", r"C:\repos\a", "../a:b", "/srv/a"]
                .into_iter()
                .any(is_ssh)
        );
    }
}
