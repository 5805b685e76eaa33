//! The hook files in `.git/hooks`.
//!
//! A hook that was there before is kept beside ours, and runs last. One of pre-commit's is kept and does not run,
//! since xtask runs the same hooks.

mod peer;
mod script;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use gates_config::HookKind;
use gates_host::files::{self, At, AtomicFile};
use gates_host::git::{self, Repo};

pub use self::script::Launch;
use self::script::{FIRST_SUFFIX, KEPT_SUFFIX, Script};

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

fn is_pre_commits(path: &Path) -> bool {
    std::fs::read(path).is_ok_and(|script| peer::only_runs_the_config(&script))
}

/// Never onto a file with other content.
fn move_hook(from: &Path, to: &Path) -> io::Result<()> {
    if is_there(to) && std::fs::read(to).ok() != std::fs::read(from).ok() {
        let from = files::slashed(from);
        let to = files::slashed(to);
        return Err(io::Error::other(format!(
            "{from} is not xtask's, and {to} already holds an earlier hook; merge them, or remove one"
        )));
    }
    files::rename(from, to).at("move", from)
}

impl HookFile {
    /// One for each kind.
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

    /// Where we keep that one, since another `pre-commit install` would overwrite it.
    fn first(&self) -> PathBuf {
        self.path.with_added_extension(FIRST_SUFFIX)
    }

    fn script_at(&self, path: &Path) -> Option<Script> {
        Script::parse(self.kind, &std::fs::read(path).ok()?)
    }

    /// The binary that it calls for a project.
    pub fn binary_for(&self, folder: &str) -> Option<PathBuf> {
        self.script_at(&self.path)?.binary_for(folder)
    }

    /// Whether git would run pre-commit's own hook.
    pub fn runs_pre_commit_itself(&self) -> bool {
        is_pre_commits(&self.path) || is_pre_commits(&self.kept())
    }

    pub fn has_replaced_pre_commit(&self) -> bool {
        is_there(&self.replaced())
    }

    /// Takes pre-commit's hook out of use, and takes over the hook that it ran.
    pub fn replace_pre_commit(&self) -> io::Result<()> {
        for place in [self.path.clone(), self.kept()]
            .into_iter()
            .filter(|place| is_pre_commits(place))
        {
            files::rename(&place, &self.replaced()).at("move", &place)?;
            if is_there(&self.legacy()) {
                // An edited script of ours may be older than the lines that run `first`.
                let stays_in_line = self.script_at(&self.legacy()).is_some()
                    || self
                        .script_at(&self.path)
                        .is_some_and(|script| script.is_edited());
                move_hook(
                    &self.legacy(),
                    &if stays_in_line { place } else { self.first() },
                )?;
            }
        }
        Ok(())
    }

    pub fn install(&self, launch: &Launch) -> io::Result<()> {
        let own = self.script_at(&self.path);
        let is_foreign = own.is_none() && is_there(&self.path);
        let mut script = own.unwrap_or_else(|| Script::new(self.kind));
        script.set(launch).at("write", &self.path)?;
        if is_foreign {
            move_hook(&self.path, &self.kept())?;
        }
        self.write(&script)
    }

    /// Takes a project out. With the last one, the earlier hook comes back.
    pub fn uninstall(&self, folder: &str) -> io::Result<Uninstalled> {
        let Some(mut script) = self.script_at(&self.path) else {
            return Ok(Uninstalled::NotThere);
        };
        if !script.remove(folder) {
            return Ok(Uninstalled::NotThere);
        }

        if script.has_projects() || script.is_edited() {
            self.write(&script)?;
            return Ok(if script.has_projects() {
                Uninstalled::Removed
            } else {
                Uninstalled::Edited
            });
        }

        files::remove(&self.path)?;
        if self.has_replaced_pre_commit() {
            move_hook(&self.replaced(), &self.path)?;
        }

        for earlier in [self.first(), self.kept()]
            .iter()
            .filter(|earlier| is_there(earlier))
        {
            move_hook(
                earlier,
                &if is_there(&self.path) {
                    self.legacy()
                } else {
                    self.path.clone()
                },
            )?;
        }

        Ok(if is_there(&self.path) {
            Uninstalled::Restored
        } else {
            Uninstalled::Removed
        })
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
    hook.script_at(&hook.path)
        .is_some_and(|script| script.has_projects())
}
