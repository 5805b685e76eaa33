//! The hook files in `.git/hooks`.
//!
//! A hook is a short sh script, which Git for Windows runs too. It has one line for each project of the
//! repository. A hook that was there before is kept beside it, and runs last.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use gates::config::HookKind;
use gates::host::files::{self, At, AtomicFile};
use gates::host::git::{self, Repo};
use gates::syntax::quote;

/// The second line of our scripts. It holds their format's version.
const MARK: &str = "# xtask-hook 1: written by `xtask hook install`; `xtask hook uninstall` undoes it.";
const PROJECT_LINE: &str = "project ";
const KEPT_SUFFIX: &str = "before-xtask";

pub struct HookFile {
    pub kind: HookKind,
    pub path: PathBuf,
}

/// How a hook starts xtask for one project.
pub struct Launch {
    /// The project's folder from the top of the repository.
    pub folder: String,
    pub binary: PathBuf,
    /// Set if `cargo xtask` builds the binary from this checkout. The hook then rebuilds a stale one.
    pub cargo: Option<PathBuf>,
}

impl HookFile {
    pub fn of(repo: &Repo, kind: HookKind) -> io::Result<HookFile> {
        Ok(HookFile { kind, path: repo.hooks_dir()?.join(kind.name()) })
    }

    /// Where the hook that was there before is kept.
    pub fn kept(&self) -> PathBuf {
        self.path.with_added_extension(KEPT_SUFFIX)
    }

    /// The lines for its projects; `None` if the file is missing or somebody else's.
    fn projects(&self) -> Option<Vec<String>> {
        let text = std::fs::read_to_string(&self.path).ok()?;
        if !text.lines().nth(1)?.starts_with("# xtask-hook ") {
            return None;
        }
        Some(text.lines().filter(|line| line.starts_with(PROJECT_LINE)).map(str::to_owned).collect())
    }

    fn is_for(line: &str, folder: &str) -> bool {
        shlex::split(line).is_some_and(|words| words.get(1).is_some_and(|own| own == folder))
    }

    /// The binary that it calls for a project.
    pub fn binary_for(&self, folder: &str) -> Option<PathBuf> {
        let line = self.projects()?.into_iter().find(|line| HookFile::is_for(line, folder))?;
        shlex::split(&line)?.get(2).map(PathBuf::from)
    }

    /// Moves a hook that is not ours out of the way, if there is one.
    fn keep_foreign_hook(&self) -> io::Result<()> {
        if self.path.symlink_metadata().is_err() {
            return Ok(());
        }
        let kept = self.kept();
        if kept.symlink_metadata().is_ok() && std::fs::read(&kept).ok() != std::fs::read(&self.path).ok() {
            let path = files::slashed(&self.path);
            let kept = files::slashed(&kept);
            return Err(io::Error::other(format!(
                "{path} is not xtask's, and {kept} already holds an earlier hook; merge them, or remove one"
            )));
        }
        std::fs::rename(&self.path, kept).at("keep", &self.path)
    }

    pub fn install(&self, launch: &Launch) -> io::Result<()> {
        let mut lines = match self.projects() {
            Some(lines) => lines,
            None => {
                self.keep_foreign_hook()?;
                Vec::new()
            }
        };
        let cargo = launch.cargo.as_deref().map(files::slashed).unwrap_or_default();
        let line = format!(
            "{PROJECT_LINE}{} {} {} \"$@\"",
            quote(&launch.folder),
            quote(&files::slashed(&launch.binary)),
            quote(&cargo)
        );
        if line.contains('\n') {
            return Err(io::Error::other("a path with a line break cannot go into a hook"));
        }
        lines.retain(|old| !HookFile::is_for(old, &launch.folder));
        lines.push(line);
        lines.sort();
        self.write(&lines)
    }

    /// Takes a project out, and says whether it was in. With the last one, the earlier hook comes back.
    pub fn uninstall(&self, folder: &str) -> io::Result<bool> {
        let Some(mut lines) = self.projects() else { return Ok(false) };
        if !lines.iter().any(|line| HookFile::is_for(line, folder)) {
            return Ok(false);
        }
        lines.retain(|line| !HookFile::is_for(line, folder));
        if !lines.is_empty() {
            self.write(&lines)?;
        } else if self.kept().symlink_metadata().is_ok() {
            std::fs::rename(self.kept(), &self.path).at("restore", &self.path)?;
        } else {
            files::remove(&self.path)?;
        }
        Ok(true)
    }

    fn write(&self, projects: &[String]) -> io::Result<()> {
        let script = include_str!("hook.sh")
            .replace("# MARK", MARK)
            .replace("HOOK_NAME", self.kind.name())
            .replace("KEPT_SUFFIX", KEPT_SUFFIX)
            .replace("# PROJECTS", &projects.join("\n"));
        let out = AtomicFile::create(&self.path)?;
        out.file().write_all(script.as_bytes()).at("write", &self.path)?;
        files::set_mode(out.file(), 0o755).at("write", &self.path)?;
        out.commit()
    }
}

/// Whether a pre-push hook of ours is in the usual place. It starts no process.
pub fn has_push_hook(top: &Path) -> bool {
    let hook = HookFile { kind: HookKind::PrePush, path: git::common_dir_of(top).join("hooks/pre-push") };
    hook.projects().is_some()
}
