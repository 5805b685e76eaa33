//! Finding the objects of a submodule on this machine, or fetching them.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use super::{Repo, folders};
use crate::RelPath;

impl Repo {
    /// The repository that holds a submodule's objects here, if it was ever initialised. `top` has
    /// the `.gitmodules` that names it.
    pub fn submodule_source(&self, top: &Path, path: &RelPath) -> Option<Repo> {
        let folder = path.under(&self.top);
        let opened = if folder.join(".git").exists() {
            Repo::open(
                &folder,
                folders::git_dir_of(&folder),
                &self.env,
                &self.owner,
            )
        } else {
            let kept = self.kept_submodule_data(top, path)?;
            Repo::open(&kept, kept.clone(), &self.env, &self.owner)
        };

        opened
            .inspect_err(|error| tracing::debug!("the submodule {path} is unusable: {error}"))
            .ok()
    }

    /// Git keeps a submodule's data by its name when the submodule is emptied, or when a branch
    /// without it is checked out.
    fn kept_submodule_data(&self, top: &Path, path: &RelPath) -> Option<PathBuf> {
        let name = submodule_name(&top.join(".gitmodules"), path).unwrap_or_else(|| path.clone());

        [&self.git_dir, &self.common_dir]
            .into_iter()
            .map(|git_dir| name.under(&git_dir.join("modules")))
            .find(|kept| kept.join("objects").is_dir())
    }

    /// Fetches a submodule of this checkout from its remote.
    pub fn fetch_submodule(&self, path: &RelPath) -> io::Result<()> {
        let words = [
            "submodule",
            "update",
            "--init",
            "--force",
            "--checkout",
            "--recursive",
            "--",
        ];
        let path = path.as_path();
        let mut args = Vec::from(words.map(OsStr::new));
        args.push(path.as_os_str());

        self.program()?.run(&args)?;
        Ok(())
    }
}

/// The name is the submodule's path, unless that has changed or the user gave another name.
fn submodule_name(gitmodules: &Path, path: &RelPath) -> Option<RelPath> {
    let config = git2::Config::open(gitmodules).ok()?;
    let mut entries = config.entries(Some(r"^submodule\..*\.path$")).ok()?;

    while let Some(Ok(entry)) = entries.next() {
        if !entry.has_value() || entry.value_bytes() != path.as_bytes() {
            continue;
        }

        let key = entry.name().ok()?;
        let name = key.strip_prefix("submodule.")?.strip_suffix(".path")?;

        // Git refuses a name that leads out of its folder too.
        crate::unpack::place(Path::new("modules"), name).ok()?;
        return Some(RelPath::from(name));
    }
    None
}
