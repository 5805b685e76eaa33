//! A git folder that can be copied to another machine as plain files.
//!
//! Builds ask git for the version and the list of files. So the folder has HEAD's commits, the tags on
//! them, and the files of HEAD and of the index, but of earlier commits only the files that were
//! HEAD's at an update. A new commit adds one small pack.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use super::program::{Program, double_quoted};
use super::staging::index_info;
use super::{Entry, IndexChanges, Repo, SUBMODULE, index_file};
use crate::env::Env;
use crate::files::{self, At};
use crate::hash;
use crate::process::{Command, Owner};

/// The index travels under another name, since git rewrites its own with the files' times.
const SENT_INDEX: &str = "xtask-index";
/// A digest of what the folder was last made from, and then a line for each tip that is packed.
const STATE: &str = "xtask-packed";
const STAGED_PACK: &str = "staged";
const MOST_PACKS: usize = 64;

impl Repo {
    /// Makes `folder` such a git folder for this repository.
    pub fn update_portable(&self, folder: &Path) -> io::Result<()> {
        let git = self.program()?;
        let head = self.resolve("HEAD")?;
        let branch = self.branch()?;
        let index = self.index()?;
        let entries = Vec::from_iter(index.iter().flat_map(|entry| index_info(entry.mode, entry)));
        let references = self.references()?;

        let digest = hash::of_texts([
            format!("{head:?} {branch:?}").as_bytes(),
            &entries,
            references.as_bytes(),
        ]);
        let (last_digest, mut tips) = read_state(folder);
        let [own_roots, known_roots] = [self.common_dir.as_path(), folder]
            .map(|it| files::read_if_readable(&it.join("shallow")));
        let has_other_depth = own_roots != known_roots;

        if last_digest != digest || has_other_depth {
            if has_other_depth || tips.len() >= MOST_PACKS || !self.has_all(tips.iter()) {
                tips.clear();
            }
            if tips.is_empty() {
                files::remove(folder)?;
            }

            // An update that is cut short is not built on.
            files::remove(&folder.join(STATE))?;
            files::create_dir_all(&folder.join("objects/pack"))?;
            files::create_dir_all(&folder.join("refs"))?;

            let tags = tags_behind(git, head.as_deref())?;
            if let Some(head) = head.as_ref().filter(|head| !tips.contains(head)) {
                self.add_pack(git, folder, "pack", objects_of_commit(git, head, &tips)?)?;
                tips.push(head.clone());
            }
            self.replace_staged_pack(git, folder, head.as_deref(), &tags, &index)?;
            self.write_settings(folder)?;
            write_references(folder, head.as_deref(), branch.as_deref(), tags)?;
            write_index(git, folder, entries)?;

            let state = format!("{digest}\n{}", tips.join("\n"));
            files::write_atomic(&folder.join(STATE), state.as_bytes())?;
        }
        self.copy_small_files(folder)
    }

    /// After a rebase, `git gc` may have removed a former tip.
    fn has_all<'a>(&self, mut tips: impl Iterator<Item = &'a String>) -> bool {
        tips.all(|tip| matches!(self.resolve(tip), Ok(Some(_))))
    }

    /// Packs the staged files and the tags. The last such pack goes, so that a file which has been
    /// unstaged since is not sent again.
    fn replace_staged_pack(
        &self,
        git: &Program,
        folder: &Path,
        head: Option<&str>,
        tags: &str,
        index: &[Entry],
    ) -> io::Result<()> {
        for entry in files::list(&folder.join("objects/pack"))? {
            if entry.file_name().to_string_lossy().starts_with(STAGED_PACK) {
                files::remove(&entry.path())?;
            }
        }

        let committed = head.map(|head| self.tree_entries(head)).transpose()?;
        let staged = IndexChanges::between(&committed.unwrap_or_default(), index).entries;
        let mut others = BTreeSet::new();
        for entry in staged
            .iter()
            .filter(|it| it.mode != SUBMODULE && !it.unmerged)
        {
            others.insert(entry.id());
        }
        others.extend(
            tags.lines()
                .flat_map(|line| line.split(' ').next())
                .map(str::to_owned),
        );

        let wanted = others.iter().flat_map(|id| id.bytes().chain([b'\n']));
        self.add_pack(git, folder, STAGED_PACK, wanted.collect())
    }

    /// `wanted` has a line for each object.
    fn add_pack(
        &self,
        git: &Program,
        folder: &Path,
        name: &str,
        wanted: Vec<u8>,
    ) -> io::Result<()> {
        // In a list of folders git takes a quoted one whole, whatever separators it holds.
        let own_objects = double_quoted(&files::slashed(&self.common_dir.join("objects")));

        // git writes a pack beside the objects that it reads, and then moves it.
        let packing = git
            .with_env("GIT_OBJECT_DIRECTORY", folder.join("objects"))
            .with_env("GIT_ALTERNATE_OBJECT_DIRECTORIES", own_objects);
        let name = files::slashed(&folder.join("objects/pack").join(name));
        packing.run_with_input(
            &["pack-objects", "-q", "--window=0", "--non-empty", &name],
            wanted,
        )?;
        Ok(())
    }

    /// Only what decides how files compare. Remotes and filters may hold keys.
    fn write_settings(&self, folder: &Path) -> io::Result<()> {
        let mut text = format!("[core]\n\tfilemode = {}\n", self.trusts_modes());
        if self.has_autocrlf()? {
            text += "\tautocrlf = input\n";
        }

        text += &match self.setting("extensions.objectformat")? {
            Some(format) => {
                format!("\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = {format}\n")
            }
            None => "\trepositoryformatversion = 0\n".to_owned(),
        };
        text += "[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n";
        text += "[submodule]\n\tactive = .\n";
        files::write_atomic(&folder.join("config"), text.as_bytes())
    }

    fn copy_small_files(&self, folder: &Path) -> io::Result<()> {
        for name in ["shallow", "info/exclude"] {
            let copy = folder.join(name);
            match files::read_if_readable(&self.common_dir.join(name)) {
                content if content == files::read_if_readable(&copy) => {}
                Some(content) => files::write_atomic(&copy, &content)?,
                None => files::remove(&copy)?,
            }
        }
        Ok(())
    }
}

/// The commits up to `head` and its own files, less what the `packed_tips` have brought.
fn objects_of_commit(git: &Program, head: &str, packed_tips: &[String]) -> io::Result<Vec<u8>> {
    let known = String::from_iter(packed_tips.iter().map(|tip| format!("^{tip}\n")));
    let commits = format!("{head}\n{known}");
    let trees = commits.replace('\n', "^{tree}\n");

    let mut wanted = git.run_with_input(&["rev-list", "--stdin"], commits.into())?;
    wanted.extend(git.run_with_input(&["rev-list", "--objects", "--stdin"], trees.into())?);
    Ok(wanted)
}

fn read_state(folder: &Path) -> (String, Vec<String>) {
    let bytes = files::read_if_readable(&folder.join(STATE)).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let mut lines = text.lines().map(str::to_owned);
    (lines.next().unwrap_or_default(), lines.collect())
}

/// In the format of `packed-refs`.
fn tags_behind(git: &Program, head: Option<&str>) -> io::Result<String> {
    let Some(head) = head else {
        return Ok(String::new());
    };

    let format = "--format=%(objectname) %(refname)";
    let listed = git.run(&["for-each-ref", format, "--merged", head, "refs/tags"])?;
    Ok(String::from_utf8_lossy(&listed).into_owned())
}

fn write_references(
    folder: &Path,
    head: Option<&str>,
    branch: Option<&str>,
    mut packed: String,
) -> io::Result<()> {
    let target = match (head, branch) {
        (Some(head), None) => head.to_owned(),
        (_, branch) => format!("ref: refs/heads/{}", branch.unwrap_or("unborn")),
    };
    if let (Some(head), Some(branch)) = (head, branch) {
        packed.insert_str(0, &format!("{head} refs/heads/{branch}\n"));
    }

    files::write_atomic(&folder.join("HEAD"), (target + "\n").as_bytes())?;
    files::write_atomic(&folder.join("packed-refs"), packed.as_bytes())
}

fn write_index(git: &Program, folder: &Path, entries: Vec<u8>) -> io::Result<()> {
    let file = folder.join(SENT_INDEX);
    files::remove(&file)?;

    let words = "-c core.splitIndex=false -c index.sparse=false -c core.sparseCheckout=false \
                 -c core.fsmonitor=false -c core.untrackedCache=false -c core.hooksPath=no-hooks \
                 update-index --index-version 2 -z --index-info";
    git.with_env("GIT_INDEX_FILE", &file)
        .run_with_input(&Vec::from_iter(words.split_whitespace()), entries)?;
    Ok(())
}

/// On the other machine: gives the copy at `top` the index that was sent, and takes away what steps
/// have committed, tagged or staged there.
pub fn adopt_index(top: &Path, env: &Env, owner: &Owner) -> io::Result<()> {
    let git_dir = top.join(".git");
    for stale in ["refs/heads", "refs/tags", "index.lock"] {
        files::remove(&git_dir.join(stale))?;
    }

    let sent = git_dir.join(SENT_INDEX);
    let own = git_dir.join("index");
    if let (Some(sent), Some(own)) = (index_file::read(&sent), index_file::read(&own))
        && IndexChanges::between(&own.entries, &sent.entries).is_empty()
    {
        return Ok(());
    }

    files::remove(&own)?;
    if files::if_present(std::fs::copy(&sent, &own))
        .at("copy", &sent)?
        .is_none()
    {
        return Ok(());
    }

    // Without the files' times, `git diff-index` takes each for changed.
    if let Ok(git) = Command::find("git", top, env) {
        Program::new(git, owner).query(&["update-index", "-q", "--refresh"])?;
    }
    Ok(())
}
