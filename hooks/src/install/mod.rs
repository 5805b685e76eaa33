//! The hook files in `.git/hooks`.
//!
//! A hook that was there before is kept beside ours, and runs last. The hook that pre-commit has
//! installed is kept and does not run, since xtask runs the same checks.

mod peer;
mod script;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use gates_config::HookKind;
use gates_host::files::{self, At, AtomicFile};
use gates_host::git::{self, Repo};

pub use self::script::Launch;
use self::script::{FIRST_SUFFIX, KEPT_SUFFIX, Script};

/// The place of one git hook, whoever has written the file there.
pub struct HookFile {
    pub kind: HookKind,
    pub path: PathBuf,
}

#[derive(PartialEq)]
pub enum Uninstalled {
    NotThere,
    Removed,
    /// The hook that was there before is back.
    Restored,
    /// The file stays, for the lines that the user has added.
    Edited,
}

fn is_there(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn is_pre_commits_script(path: &Path) -> bool {
    std::fs::read(path).is_ok_and(|script| peer::only_runs_the_config(&script))
}

#[derive(Debug, thiserror::Error)]
#[error("{} is not xtask's, and {} already holds an earlier hook; merge them, or remove one", files::slashed(.from), files::slashed(.to))]
struct PlaceTaken {
    from: PathBuf,
    to: PathBuf,
}

/// Moves a hook, but never onto a file with other content.
fn move_hook(from: &Path, to: &Path) -> io::Result<()> {
    if is_there(to) && std::fs::read(to).ok() != std::fs::read(from).ok() {
        return Err(io::Error::other(PlaceTaken {
            from: from.to_owned(),
            to: to.to_owned(),
        }));
    }

    files::rename(from, to).at("move", from)
}

impl HookFile {
    /// The file of each kind of hook.
    pub fn all(repo: &Repo) -> io::Result<[HookFile; 10]> {
        let folder = repo.hooks_dir()?;
        Ok(HookKind::ALL.map(|kind| HookFile {
            kind,
            path: folder.join(kind.name()),
        }))
    }

    pub fn of(repo: &Repo, kind: HookKind) -> io::Result<HookFile> {
        Ok(HookFile {
            kind,
            path: repo.hooks_dir()?.join(kind.name()),
        })
    }

    /// Where the hook that was there before is kept.
    pub fn kept(&self) -> PathBuf {
        self.path.with_added_extension(KEPT_SUFFIX)
    }

    /// Where pre-commit's own hook is kept.
    fn replaced(&self) -> PathBuf {
        self.path.with_added_extension("replaced-by-xtask")
    }

    /// Where pre-commit keeps the hook that was there before its own.
    fn legacy(&self) -> PathBuf {
        self.path.with_added_extension("legacy")
    }

    /// Where xtask keeps the `legacy` hook, since another `pre-commit install` would overwrite it.
    fn first(&self) -> PathBuf {
        self.path.with_added_extension(FIRST_SUFFIX)
    }

    fn script_at(&self, path: &Path) -> Option<Script> {
        Script::parse(self.kind, &std::fs::read(path).ok()?)
    }

    /// The binary that the hook calls for the project in `folder`.
    pub fn binary_for(&self, folder: &str) -> Option<PathBuf> {
        self.script_at(&self.path)?.binary_for(folder)
    }

    /// Whether the hook calls xtask for any project.
    pub fn has_projects(&self) -> bool {
        self.script_at(&self.path)
            .is_some_and(|script| script.has_projects())
    }

    /// Whether git would run pre-commit's own hook.
    pub fn runs_pre_commit_itself(&self) -> bool {
        is_pre_commits_script(&self.path) || is_pre_commits_script(&self.kept())
    }

    pub fn has_replaced_pre_commit(&self) -> bool {
        is_there(&self.replaced())
    }

    /// Takes pre-commit's hook out of use, and takes over the hook that it ran.
    pub fn replace_pre_commit(&self) -> io::Result<()> {
        for place in [self.path.clone(), self.kept()] {
            if !is_pre_commits_script(&place) {
                continue;
            }
            files::rename(&place, &self.replaced()).at("move", &place)?;

            let legacy = self.legacy();
            if !is_there(&legacy) {
                continue;
            }

            // An edited script of ours may lack the lines that run `first`.
            let is_ours = self.script_at(&legacy).is_some();
            let is_edited = self
                .script_at(&self.path)
                .is_some_and(|script| script.is_edited());
            let new_place = if is_ours || is_edited {
                place
            } else {
                self.first()
            };
            move_hook(&legacy, &new_place)?;
        }
        Ok(())
    }

    /// Adds a project to the hook. Somebody else's hook is moved, and runs after ours.
    pub fn install(&self, launch: &Launch) -> io::Result<()> {
        let own = self.script_at(&self.path);
        let is_foreign = own.is_none() && is_there(&self.path);

        let mut script = own.unwrap_or_else(|| Script::new(self.kind));
        script
            .set(launch)
            .map_err(io::Error::other)
            .at("write", &self.path)?;

        if is_foreign {
            move_hook(&self.path, &self.kept())?;
        }
        self.write(&script)
    }

    /// Takes a project out. With the last project, the earlier hook comes back.
    pub fn uninstall(&self, folder: &str) -> io::Result<Uninstalled> {
        let Some(mut script) = self.script_at(&self.path) else {
            return Ok(Uninstalled::NotThere);
        };
        if !script.remove(folder) {
            return Ok(Uninstalled::NotThere);
        }

        if script.has_projects() {
            self.write(&script)?;
            return Ok(Uninstalled::Removed);
        }
        if script.is_edited() {
            self.write(&script)?;
            return Ok(Uninstalled::Edited);
        }

        files::remove(&self.path)?;
        self.restore_earlier_hooks()?;
        Ok(if is_there(&self.path) {
            Uninstalled::Restored
        } else {
            Uninstalled::Removed
        })
    }

    fn restore_earlier_hooks(&self) -> io::Result<()> {
        if self.has_replaced_pre_commit() {
            move_hook(&self.replaced(), &self.path)?;
        }

        for earlier in [self.first(), self.kept()] {
            if is_there(&earlier) {
                let place = if is_there(&self.path) {
                    self.legacy()
                } else {
                    self.path.clone()
                };
                move_hook(&earlier, &place)?;
            }
        }
        Ok(())
    }

    fn write(&self, script: &Script) -> io::Result<()> {
        let out = AtomicFile::create(&self.path)?;
        out.file()
            .write_all(&script.text())
            .at("write", &self.path)?;
        files::set_mode(out.file(), 0o755).at("write", &self.path)?;
        out.commit()
    }
}

/// Whether a pre-push hook of ours is in the usual place. It starts no process.
pub fn has_push_hook(top: &Path) -> bool {
    let hook = HookFile {
        kind: HookKind::PrePush,
        path: git::common_dir_of(top).join("hooks/pre-push"),
    };
    hook.has_projects()
}
