//! A copy: a second working tree that borrows a repository's objects, and changes nothing in that
//! repository.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::Path;

use super::library::Library;
use super::program::Program;
use super::reader::Untracked;
use super::settings::Borrowed;
use super::{Backend, Entry, IndexChanges, PROMISORS, Repo, SUBMODULE};
use crate::env::Env;
use crate::files::{self, At};
use crate::process::Owner;
use crate::{Os, RelPath, hash};

/// No hook of the user's may run in the copy. The borrowed settings have a file of their own, so
/// that they can be renewed.
const OWN_SETTINGS: &str = "[include]\n\tpath = borrowed\n\
    [core]\n\thooksPath = no-hooks\n\tfsmonitor = false\n\tsparseCheckout = false\n\
    [gc]\n\tauto = 0\n";

/// Holds the digest of the rules by which a copy's files were last written.
const RULES_FILE: &str = "written-by";

/// What is removed from a copy's git folder before each checkout. The caller holds the folder, so a
/// lock can only be left from a run that was killed.
const STALE: [&str; 7] = [
    "index.lock",
    "HEAD.lock",
    "config.lock",
    "packed-refs.lock",
    "refs/heads",
    "refs/tags",
    "refs/remotes",
];

impl Repo {
    /// Makes `folder` hold `tree`, with HEAD at `head`. Files that are already right are not
    /// touched, so builds there stay incremental.
    pub fn check_out(
        &self,
        folder: &Path,
        head: Option<&str>,
        tree: &str,
        lfs: bool,
        untracked: Untracked,
    ) -> io::Result<Repo> {
        let copy = self.open_copy(folder, head)?;
        let entries = self.tree_entries(tree)?;
        copy.remove_former_submodules(&entries)?;

        let Ok(git) = self.program() else {
            self.reset_with_library(folder, tree, untracked)?;
            return Ok(copy);
        };

        // A partial clone always has this backend.
        if let Backend::Program(_) = self.backend {
            fetch_missing_objects(git, tree)?;
        }

        let skips_lfs = if lfs { "0" } else { "1" };
        let in_copy = copy.program()?.with_env("GIT_LFS_SKIP_SMUDGE", skips_lfs);
        let index = copy.git_dir.join("index");
        let has_new_rules = !copy.follows_rules_of(&entries, lfs)?;
        if has_new_rules {
            let digest = digest_of_rules(&copy.git_dir, &entries, lfs)?;
            files::write_atomic(&copy.git_dir.join(RULES_FILE), &digest)?;
        }

        let must_rewrite = has_new_rules && index.exists();
        in_copy.run(&["read-tree", "--reset", "-u", tree])?;

        // Git does not rewrite a file when only the rules for writing it have changed. Without its
        // index, git must. It needed that above, to remove the files that the tree no longer has.
        if must_rewrite {
            tracing::debug!("writing every file of the copy, since the checkout's rules are new");
            files::remove(&index)?;
            in_copy.run(&["read-tree", "--reset", "-u", tree])?;
        }

        match untracked {
            Untracked::Keep => {}
            Untracked::KeepIgnored => drop(in_copy.run(&["clean", "-ffdq"])?),
            Untracked::Remove => drop(in_copy.run(&["clean", "-ffdqx"])?),
        }
        Ok(copy)
    }

    /// Gives `folder` a repository with this one's objects, tags and settings, and HEAD at `head`.
    /// Its files and its index stay as they are.
    pub fn open_copy(&self, folder: &Path, head: Option<&str>) -> io::Result<Repo> {
        let git_dir = folder.join(".git");
        self.prepare_copy(folder, &git_dir, head)?;

        let Ok(git) = self.program() else {
            return Repo::open(folder, git_dir, &self.env, &self.owner);
        };

        let env = self.copy_settings(git, &git_dir)?;
        self.link_folders_of_filters(&git_dir)?;
        Repo::open(folder, git_dir, &env, &self.owner)
    }

    /// As `open_copy`, for the copy of a folder that is in no repository.
    pub fn open_private(folder: &Path, env: &Env, owner: &Owner) -> io::Result<Repo> {
        let git_dir = folder.join(".git");
        if git_dir.join("objects/info/alternates").exists() {
            files::remove(&git_dir)?;
        }

        remove_stale(&git_dir)?;
        Library::init(folder)?;
        Repo::open(folder, git_dir, env, owner)
    }

    /// Whether this copy's files were written by the rules that hold for these entries.
    pub fn follows_rules_of(&self, entries: &[Entry], lfs: bool) -> io::Result<bool> {
        let noted = files::read_if_readable(&self.git_dir.join(RULES_FILE));
        Ok(noted == Some(digest_of_rules(&self.git_dir, entries, lfs)?))
    }

    /// Git leaves a submodule's folder when a tree no longer has it.
    fn remove_former_submodules(&self, entries: &[Entry]) -> io::Result<()> {
        let submodules = HashSet::<&RelPath>::from_iter(
            entries
                .iter()
                .filter(|entry| entry.mode == SUBMODULE)
                .map(|entry| &entry.path),
        );

        for old in self.index()? {
            if old.mode == SUBMODULE && !submodules.contains(&old.path) {
                self.remove_from_copy(&old.path)?;
            }
        }
        Ok(())
    }

    /// Removes a file or a submodule of this copy, and the folders that it leaves empty.
    pub fn remove_from_copy(&self, path: &RelPath) -> io::Result<()> {
        let path = path.under(&self.top);
        let folders = path.ancestors().skip(1);
        let folders = Vec::from_iter(folders.take_while(|folder| *folder != self.top));

        // A step may have put a link in a folder's place. What lies behind that is not the copy's.
        if folders.iter().any(|folder| folder.is_symlink()) {
            return Ok(());
        }

        files::remove(&path)?;
        for folder in folders {
            files::remove_if_empty(folder);
        }
        Ok(())
    }

    /// Makes this copy's index hold `paths` as they are on disk. `changes` apply first: they take
    /// out former paths, and give new ones the modes that a file system may not know.
    pub fn index_copied_files(&self, changes: &IndexChanges, paths: &[&RelPath]) -> io::Result<()> {
        if let Backend::Library(library) = &self.backend {
            library.update_index(&changes.removed, paths)?;
        } else {
            self.stage(changes)?;
            self.reread(paths)?;
        }

        self.remove_unindexed_objects()
    }

    /// Each edit adds an object to the copy. `git prune` would walk the whole borrowed history.
    fn remove_unindexed_objects(&self) -> io::Result<()> {
        let indexed: HashSet<String> = self.index()?.iter().map(Entry::id).collect();

        for folder in files::list(&self.git_dir.join("objects"))? {
            let start = folder.file_name().to_string_lossy().into_owned();
            if !hash::is_hex(&start, 2) {
                continue;
            }

            for object in files::list(&folder.path())? {
                if !indexed.contains(&format!("{start}{}", object.file_name().display())) {
                    files::remove(&object.path())?;
                }
            }
        }
        Ok(())
    }

    fn reset_with_library(
        &self,
        folder: &Path,
        tree: &str,
        untracked: Untracked,
    ) -> io::Result<()> {
        let top = folder.to_owned();
        let tree = tree.to_owned();

        // libgit2 cannot be stopped half way.
        self.owner
            .cancel
            .detach(move || match Library::open(&top) {
                Some(library) => library.reset_to(&tree, untracked),
                None => Err(super::needs_program(&top)),
            })?
    }

    /// Writes everything in the copy's git folder but its index and its borrowed settings.
    fn prepare_copy(&self, folder: &Path, git_dir: &Path, head: Option<&str>) -> io::Result<()> {
        // Written last: a repository without it was interrupted while it was being made.
        let alternates = git_dir.join("objects/info/alternates");
        if !alternates.is_file() {
            files::remove(git_dir)?;
            files::create_dir_all(folder)?;
            self.init_like(folder)?;
        }

        let objects = files::slashed(&self.common_dir.join("objects"));
        files::write_atomic(&alternates, format!("{objects}\n").as_bytes())?;

        for name in ["shallow", "info/exclude", "info/attributes"] {
            // Git too goes on without such a file if it cannot read it.
            match files::read_if_readable(&self.common_dir.join(name)) {
                Some(content) => files::write_atomic(&git_dir.join(name), &content)?,
                None => files::remove(&git_dir.join(name))?,
            }
        }

        remove_stale(git_dir)?;

        let head = head.unwrap_or("ref: refs/heads/unborn");
        files::write_atomic(&git_dir.join("HEAD"), format!("{head}\n").as_bytes())?;

        // `git describe` in a build needs the tags.
        let references = self.reader().references()?;
        files::write_atomic(&git_dir.join("packed-refs"), references.as_bytes())
    }

    /// Creates an empty repository with this one's kind of object ids.
    fn init_like(&self, folder: &Path) -> io::Result<()> {
        let Ok(git) = self.program() else {
            return Library::init(folder);
        };

        let format = git
            .setting("extensions.objectformat")?
            .unwrap_or_else(|| "sha1".to_owned());
        let git = git
            .elsewhere()
            .with_env("GIT_DEFAULT_HASH", format)
            .with_env("GIT_DEFAULT_REF_FORMAT", "files");
        git.run(&[
            "init".as_ref(),
            "--quiet".as_ref(),
            "--template=".as_ref(),
            folder.as_os_str(),
        ])?;

        let config = folder.join(".git/config");
        let initial = std::fs::read_to_string(&config).at("read", &config)?;
        files::write_atomic(&config, (initial + OWN_SETTINGS).as_bytes())
    }

    /// Writes the borrowed settings, and returns the environment for git commands in the copy.
    fn copy_settings(&self, git: &Program, git_dir: &Path) -> io::Result<Env> {
        let mut borrowed = Borrowed::from_repository(git)?;
        let storage = self.setting("lfs.storage")?;
        let storage = self.common_dir.join(storage.as_deref().unwrap_or("lfs"));
        borrowed.add("lfs.storage", &files::slashed(&storage));

        // The copy's paths may be longer than the checkout's.
        if Os::HERE == Os::Windows {
            borrowed.add("core.longpaths", "true");
        }

        self.write_as_private_as_config(&git_dir.join("borrowed"), &borrowed.file)?;

        let mut parameters = borrowed.parameters;
        parameters.extend(self.env.text("GIT_CONFIG_PARAMETERS").map(str::to_owned));

        let mut env = self.env.clone();
        env.set_or_remove("GIT_CONFIG_PARAMETERS", &parameters.join(" "));
        Ok(env)
    }

    /// A filter's command may hold a key, so only those may read it who can read the original.
    fn write_as_private_as_config(&self, path: &Path, text: &str) -> io::Result<()> {
        let out = files::AtomicFile::create(path)?;
        if let Ok(config) = self.common_dir.join("config").metadata() {
            out.file()
                .set_permissions(config.permissions())
                .at("write", path)?;
        }

        out.file().write_all(text.as_bytes()).at("write", path)?;
        out.commit()
    }
}

fn remove_stale(git_dir: &Path) -> io::Result<()> {
    for name in STALE {
        files::remove(&git_dir.join(name))?;
    }
    Ok(())
}

/// The digest of the rules by which git writes a copy's files.
fn digest_of_rules(git_dir: &Path, entries: &[Entry], lfs: bool) -> io::Result<Vec<u8>> {
    let mut rules = Vec::new();
    for entry in entries {
        let path = entry.path.as_bytes();
        if path.ends_with(b".gitattributes") {
            rules.push([entry.id().as_bytes(), path].concat());
        }
    }

    for name in ["borrowed", "info/attributes"] {
        let path = git_dir.join(name);
        let content = files::if_present(std::fs::read(&path)).at("read", &path)?;
        rules.push(content.unwrap_or_default());
    }
    rules.push(vec![u8::from(lfs)]);

    Ok(hash::of_texts(rules).into_bytes())
}

/// A partial clone can fetch what it lacks, and a borrower of its objects cannot.
fn fetch_missing_objects(git: &Program, tree: &str) -> io::Result<()> {
    if git.query(&["config", "--get-regexp", PROMISORS])?.is_none() {
        return Ok(());
    }

    // A diff against the empty tree asks for all the blobs in one fetch.
    let printed = git.run(&["hash-object", "-t", "tree", "--stdin"])?;
    let empty_tree = String::from_utf8_lossy(&printed);
    git.run(&["diff-tree", "-r", "--shortstat", empty_tree.trim(), tree])?;
    Ok(())
}
