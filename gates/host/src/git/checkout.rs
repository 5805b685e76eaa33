//! A second working tree that borrows a repository's objects, and changes nothing in that repository.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::library::Library;
use super::program::Program;
use super::settings::Borrowed;
use super::{Backend, PROMISORS, Repo, folders};
use crate::env::Env;
use crate::files::{self, At};
use crate::{Os, hash};

/// No hook of the user's may run in the copy. What is borrowed is kept apart, so that it can be renewed.
const OWN_SETTINGS: &str = "[include]\n\tpath = borrowed\n[core]\n\thooksPath = no-hooks\n\tfsmonitor = false\n\tsparseCheckout = false\n[gc]\n\tauto = 0\n";

impl Repo {
    /// Makes `folder` hold `tree` and nothing else but ignored files, with HEAD at `head`. Files that are
    /// already right keep their times, so builds there stay incremental.
    pub fn check_out(
        &self,
        folder: &Path,
        head: Option<&str>,
        tree: &str,
        lfs: bool,
    ) -> io::Result<Repo> {
        let git_dir = folder.join(".git");
        self.prepare_copy(folder, &git_dir, head)?;
        let open = |env: &Env| Repo::open(folder, git_dir.clone(), env, &self.owner);
        let Ok(git) = self.program() else {
            // libgit2 cannot be stopped half way.
            let top = folder.to_owned();
            let tree = tree.to_owned();
            let reset = move || {
                Library::open(&top)
                    .ok_or_else(|| super::needs_program(&top))?
                    .reset_to(&tree)
            };

            self.owner.cancel.detach(reset)??;
            return open(&self.env);
        };

        if let Backend::Program(_) = self.backend {
            fetch_missing_objects(git, tree)?;
        }

        let env = self.lend_settings(git, &git_dir)?;
        self.link_folders_of_filters(&git_dir)?;
        self.drop_index_if_rules_changed(&git_dir, tree, lfs)?;
        let copy = open(&env)?;
        let in_copy = copy
            .program()?
            .with_env("GIT_LFS_SKIP_SMUDGE", if lfs { "0" } else { "1" });
        in_copy.run(&["read-tree", "--reset", "-u", tree])?;
        in_copy.run(&["clean", "-ffdq"])?;
        Ok(copy)
    }

    /// Everything in the copy's git folder but its index and its borrowed settings.
    fn prepare_copy(&self, folder: &Path, git_dir: &Path, head: Option<&str>) -> io::Result<()> {
        // Written last: a repository without it was interrupted while it was being made.
        let alternates = git_dir.join("objects/info/alternates");
        if !alternates.is_file() {
            files::remove(git_dir)?;
            files::create_dir_all(folder)?;
            self.init_like(folder)?;
        }

        files::write_atomic(
            &alternates,
            format!("{}\n", files::slashed(&self.common_dir.join("objects"))).as_bytes(),
        )?;
        for name in ["shallow", "info/exclude", "info/attributes"] {
            match std::fs::read(self.common_dir.join(name)) {
                Ok(content) => files::write_atomic(&git_dir.join(name), &content)?,
                Err(_) => files::remove(&git_dir.join(name))?,
            }
        }

        // The caller holds the folder, so a lock can only be left from a run that was killed.
        let locks = ["index.lock", "HEAD.lock", "config.lock", "packed-refs.lock"];
        for stale in locks
            .into_iter()
            .chain(["refs/heads", "refs/tags", "refs/remotes"])
        {
            files::remove(&git_dir.join(stale))?;
        }

        let head = head.unwrap_or("ref: refs/heads/unborn");
        files::write_atomic(&git_dir.join("HEAD"), format!("{head}\n").as_bytes())?;

        // `git describe` in a build needs the tags.
        files::write_atomic(
            &git_dir.join("packed-refs"),
            self.reader().references()?.as_bytes(),
        )
    }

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

    /// Returns the environment for git commands in the copy.
    fn lend_settings(&self, git: &Program, git_dir: &Path) -> io::Result<Env> {
        let mut borrowed = Borrowed::from_repository(git)?;
        let storage = self.common_dir.join(
            self.setting("lfs.storage")?
                .unwrap_or_else(|| "lfs".to_owned()),
        );
        borrowed.add("lfs.storage", &files::slashed(&storage));

        // The copy's paths may be longer than the checkout's.
        if Os::HERE == Os::Windows {
            borrowed.add("core.longpaths", "true");
        }

        // A filter's command may hold a key too, so nobody may read the copy who cannot read the original.
        let original = self.common_dir.join("config");
        let path = git_dir.join("borrowed");
        let copy = files::AtomicFile::create(&path)?;
        if let Ok(meta) = original.metadata() {
            copy.file()
                .set_permissions(meta.permissions())
                .at("write", &path)?;
        }

        copy.file()
            .write_all(borrowed.file.as_bytes())
            .at("write", &path)?;
        copy.commit()?;

        let mut env = self.env.clone();
        borrowed
            .parameters
            .extend(env.text("GIT_CONFIG_PARAMETERS").map(str::to_owned));
        env.set_or_remove("GIT_CONFIG_PARAMETERS", &borrowed.parameters.join(" "));
        Ok(env)
    }

    /// Git does not rewrite a file when only the rules for writing it have changed. Without its index it must.
    fn drop_index_if_rules_changed(&self, git_dir: &Path, tree: &str, lfs: bool) -> io::Result<()> {
        let mut rules = Vec::new();
        for entry in self.tree_entries(tree)? {
            if entry.path.ends_with(b".gitattributes") {
                rules.push([entry.id().into_bytes(), entry.path].concat());
            }
        }

        for name in ["borrowed", "info/attributes"] {
            rules.push(std::fs::read(git_dir.join(name)).unwrap_or_default());
        }

        rules.push(vec![u8::from(lfs)]);
        let digest = hash::of_texts(rules);
        let record = git_dir.join("written-by");
        if std::fs::read_to_string(&record).ok().as_ref() != Some(&digest) {
            files::remove(&git_dir.join("index"))?;
            files::write_atomic(&record, digest.as_bytes())?;
        }
        Ok(())
    }

    /// The repository that holds a submodule's objects here, if it was ever initialised. `top` has its `.gitmodules`.
    pub fn submodule_source(&self, top: &Path, path: &[u8]) -> Option<Repo> {
        let name = submodule_name(&top.join(".gitmodules"), path);
        let path = files::path_from_bytes(path);
        let folder = self.top.join(&path);
        if folder.join(".git").exists() {
            return Repo::open(
                &folder,
                folders::git_dir_of(&folder),
                &self.env,
                &self.owner,
            )
            .ok();
        }

        // Another branch may be checked out, or the submodule emptied; git keeps its data by name.
        let name = name.map_or(path, PathBuf::from);
        let places = [&self.git_dir, &self.common_dir].map(|dir| dir.join("modules").join(&name));
        let kept = places
            .into_iter()
            .find(|dir| dir.join("objects").is_dir())?;
        Repo::open(&kept, kept.clone(), &self.env, &self.owner).ok()
    }

    /// Fetches a submodule of this checkout from its remote.
    pub fn fetch_submodule(&self, path: &[u8]) -> io::Result<()> {
        let words = [
            "submodule",
            "update",
            "--init",
            "--force",
            "--checkout",
            "--recursive",
            "--",
        ]
        .map(OsStr::new);
        self.program()?
            .run(&[&words[..], &[files::path_from_bytes(path).as_os_str()]].concat())?;
        Ok(())
    }
}

/// A partial clone can fetch what it lacks, and a borrower of its objects cannot.
fn fetch_missing_objects(git: &Program, tree: &str) -> io::Result<()> {
    if git.query(&["config", "--get-regexp", PROMISORS])?.is_some() {
        // A diff asks for all the blobs in one fetch.
        let empty = git.run(&["hash-object", "-t", "tree", "--stdin"])?;
        git.run(&[
            "diff-tree",
            "-r",
            "--shortstat",
            String::from_utf8_lossy(&empty).trim(),
            tree,
        ])?;
    }
    Ok(())
}

/// It is the submodule's path, unless that has changed or the user gave a name.
fn submodule_name(gitmodules: &Path, path: &[u8]) -> Option<String> {
    let config = git2::Config::open(gitmodules).ok()?;
    let mut entries = config.entries(Some(r"^submodule\..*\.path$")).ok()?;
    while let Some(Ok(entry)) = entries.next() {
        if entry.has_value() && entry.value_bytes() == path {
            let name = entry
                .name()
                .ok()?
                .strip_prefix("submodule.")?
                .strip_suffix(".path")?;
            // Git refuses a name that leads out of its folder too.
            return Some(name.to_owned())
                .filter(|name| crate::unpack::place(Path::new("modules"), name).is_ok());
        }
    }
    None
}
