//! A second working tree that borrows a repository's objects, and changes nothing in that repository.

use std::io;
use std::path::Path;

use super::{Repo, fields};
use crate::host::files::{self, At};
use crate::host::hash;

/// The repository's own settings that decide what a checkout writes, or where it fetches from.
const BORROWED_SETTINGS: &str = r"^(core\.(autocrlf|eol|symlinks|longpaths|attributesfile|excludesfile)|(filter|lfs|url|credential|http)\..*|remote\..*\.url|submodule\..*\.url)$";

impl Repo {
    /// Makes `folder` hold `tree` and nothing else but ignored files, with HEAD at `head`. Files that are
    /// already right keep their times, so builds there stay incremental.
    pub fn check_out(&self, folder: &Path, head: Option<&str>, tree: &str, lfs: bool) -> io::Result<Repo> {
        let git_dir = folder.join(".git");
        // Written last: a repository without it was interrupted while it was being made.
        let alternates = git_dir.join("objects/info/alternates");
        if !alternates.is_file() {
            files::remove(&git_dir)?;
            files::create_dir_all(folder)?;
            self.init_like(folder)?;
        }
        files::write_atomic(&alternates, format!("{}\n", files::slashed(&self.common_dir.join("objects"))).as_bytes())?;
        for name in ["shallow", "info/exclude", "info/attributes"] {
            match std::fs::read(self.common_dir.join(name)) {
                Ok(content) => files::write_atomic(&git_dir.join(name), &content)?,
                Err(_) => files::remove(&git_dir.join(name))?,
            }
        }
        // The caller holds the folder, so these can only be left from a run that was killed.
        for stale in
            ["index.lock", "HEAD.lock", "config.lock", "packed-refs.lock", "refs/heads", "refs/tags", "refs/remotes"]
        {
            files::remove(&git_dir.join(stale))?;
        }
        files::write_atomic(
            &git_dir.join("HEAD"),
            format!("{}\n", head.unwrap_or("ref: refs/heads/unborn")).as_bytes(),
        )?;
        // `git describe` in a build needs the tags.
        files::write_atomic(&git_dir.join("packed-refs"), self.references()?.as_bytes())?;
        let copy = Repo::open(folder, &self.env)?;
        if self.has_program() {
            self.fetch_missing(tree)?;
            self.lend_settings(&git_dir)?;
            // Git does not rewrite a file when only the rules for writing it have changed. Without its index it must.
            let attributes = self
                .tree_entries(tree)?
                .into_iter()
                .filter(|entry| entry.path.ends_with(b".gitattributes"))
                .map(|entry| [entry.id().into_bytes(), entry.path].concat());
            let settings =
                ["borrowed", "info/attributes"].map(|name| std::fs::read(git_dir.join(name)).unwrap_or_default());
            let rules = hash::of_texts(attributes.chain(settings).chain([vec![u8::from(lfs)]]));
            if std::fs::read_to_string(git_dir.join("written-by")).ok().as_ref() != Some(&rules) {
                files::remove(&git_dir.join("index"))?;
                files::write_atomic(&git_dir.join("written-by"), rules.as_bytes())?;
            }
            let git = || Ok::<_, io::Error>(copy.command()?.env("GIT_LFS_SKIP_SMUDGE", if lfs { "0" } else { "1" }));
            copy.run(git()?, ["read-tree", "--reset", "-u", tree], b"")?;
            copy.run(git()?, ["clean", "-ffdq"], b"")?;
        } else {
            copy.library_only(|repo| {
                let mut options = git2::build::CheckoutBuilder::new();
                let tree = repo.revparse_single(tree)?.peel_to_tree()?;
                repo.checkout_tree(tree.as_object(), Some(options.force().remove_untracked(true)))?;
                let mut index = repo.index()?;
                index.read_tree(&tree)?;
                index.write()?;
                repo.checkout_index(Some(&mut index), Some(&mut options))
            })?;
        }
        Ok(copy)
    }

    fn init_like(&self, folder: &Path) -> io::Result<()> {
        if !self.has_program() {
            return git2::Repository::init(folder)
                .map(drop)
                .map_err(io::Error::other)
                .at("create a repository in", folder);
        }
        let format = self.setting("extensions.objectformat")?.unwrap_or_else(|| "sha1".to_owned());
        let git = self.command()?.env("GIT_DEFAULT_HASH", format).env("GIT_DEFAULT_REF_FORMAT", "files");
        self.run(git, ["init".as_ref(), "--quiet".as_ref(), "--template=".as_ref(), folder.as_os_str()], b"")?;
        let config = folder.join(".git/config");
        // No hook of the user's may run here, and what is borrowed is kept apart so that it can be renewed.
        let own = "[include]\n\tpath = borrowed\n[core]\n\thooksPath = no-hooks\n\tfsmonitor = false\n\tsparseCheckout = false\n[gc]\n\tauto = 0\n";
        files::write_atomic(&config, (std::fs::read_to_string(&config).at("read", &config)? + own).as_bytes())
    }

    fn lend_settings(&self, git_dir: &Path) -> io::Result<()> {
        let listed = self.git(["config", "--local", "--includes", "-z", "--get-regexp", BORROWED_SETTINGS], b"")?;
        let mut settings: Vec<String> =
            fields(&listed).map(|record| String::from_utf8_lossy(record).into_owned()).collect();
        let storage = self.common_dir.join(self.setting("lfs.storage")?.unwrap_or_else(|| "lfs".to_owned()));
        settings.push(format!("lfs.storage\n{}", files::slashed(&storage)));
        let quoted =
            |text: &str| format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', "\\n"));
        let mut text = String::new();
        for setting in &settings {
            let (key, value) = setting.split_once('\n').unwrap_or((setting, "true"));
            let Some((section, name)) = key.rsplit_once('.') else { continue };
            let section = section
                .split_once('.')
                .map_or_else(|| section.to_owned(), |(section, sub)| format!("{section} {}", quoted(sub)));
            text += &format!("[{section}]\n\t{name} = {}\n", quoted(value));
        }
        files::write_atomic(&git_dir.join("borrowed"), text.as_bytes())
    }

    /// Tags and remote-tracking branches, in the format of `packed-refs`.
    fn references(&self) -> io::Result<String> {
        let found = self.library(|repo| {
            let line = |found: git2::Reference| {
                let name = String::from_utf8_lossy(found.name_bytes()).into_owned();
                (found.is_tag() || found.is_remote()).then_some(format!("{} {name}\n", found.target()?))
            };
            Ok(repo.references()?.flatten().filter_map(line).collect())
        });
        match found {
            Some(found) => Ok(found),
            None => Ok(String::from_utf8_lossy(
                &self.git(["for-each-ref", "--format=%(objectname) %(refname)", "refs/tags", "refs/remotes"], b"")?,
            )
            .into_owned()),
        }
    }

    /// A partial clone can fetch what it lacks, and a borrower of its objects cannot.
    fn fetch_missing(&self, tree: &str) -> io::Result<()> {
        if self
            .ask_git(["config", "--get-regexp", r"^(remote\..*\.promisor|extensions\.partialclone)$"], b"")?
            .is_some()
        {
            // A diff asks for all the blobs in one fetch.
            let empty = self.git(["hash-object", "-t", "tree", "--stdin"], b"")?;
            self.git(["diff-tree", "-r", "--shortstat", String::from_utf8_lossy(&empty).trim(), tree], b"")?;
        }
        Ok(())
    }

    /// The repository that holds a submodule's objects here, if it was ever initialised.
    pub fn submodule_source(&self, path: &[u8]) -> Option<Repo> {
        let folder = self.top.join(files::path_from_bytes(path));
        if folder.join(".git").exists() {
            return Repo::open(&folder, &self.env).ok();
        }
        // Another branch may be checked out, or the submodule emptied; git keeps its data by name.
        let kept = [&self.git_dir, &self.common_dir].map(|dir| dir.join("modules").join(files::path_from_bytes(path)));
        kept.into_iter().find(|dir| dir.join("objects").is_dir()).map(|dir| Repo::at(&dir, dir.clone(), &self.env))
    }

    /// Fetches a submodule of this checkout from its remote.
    pub fn fetch_submodule(&self, path: &[u8]) -> io::Result<()> {
        let words = ["submodule", "update", "--init", "--force", "--checkout", "--recursive", "--"]
            .map(std::ffi::OsString::from);
        self.git(words.into_iter().chain([files::path_from_bytes(path).into()]), b"").map(drop)
    }
}
