//! The text of a hook: a short sh script, which Git for Windows runs too, with one line for each
//! project.

use std::path::PathBuf;

use gates_config::HookKind;
use gates_config::syntax::quote;
use gates_host::{files, hash};

/// The second line of our scripts. It holds their format's version.
const MARK: &str =
    "# xtask-hook 1: written by `xtask hook install`; `xtask hook uninstall` undoes it.";
const PROJECT_LINE: &str = "project ";
/// The project lines come before this one.
const AFTER_PROJECTS: &str = "[ -x \"$kept\" ]";
pub const KEPT_SUFFIX: &str = "before-xtask";
pub const FIRST_SUFFIX: &str = "runs-first";
/// The `Script::digest` of what earlier releases have written.
const EARLIER_TEXTS: [&str; 1] = ["c8e6a7bf0b98c3a202dd837b35d96da9"];

/// How a hook starts xtask for one project.
pub struct Launch {
    /// The project's folder from the top of the repository.
    pub folder: String,
    pub binary: PathBuf,
    /// Set if `cargo xtask` builds the binary from this checkout. The hook then rebuilds a stale
    /// one.
    pub cargo: Option<PathBuf>,
}

pub struct Script {
    kind: HookKind,
    /// Bytes, since a user may have added lines in any encoding.
    lines: Vec<Vec<u8>>,
}

#[derive(Debug, thiserror::Error)]
pub enum ScriptError {
    #[error("a path with a line break cannot go into a hook")]
    LineBreakInPath,
    #[error("it has been edited so that the project's line has no place; move it away")]
    NoPlaceForProject,
}

/// The words of a project's line: `project`, its folder, the binary and cargo.
fn project_words(line: &[u8]) -> Option<Vec<String>> {
    let line = str::from_utf8(line).ok()?;
    if !line.starts_with(PROJECT_LINE) {
        return None;
    }
    shlex::split(line)
}

fn is_project_line(line: &[u8]) -> bool {
    project_words(line).is_some()
}

impl Script {
    pub fn new(kind: HookKind) -> Script {
        let text = include_str!("hook.sh")
            .replace("# MARK", MARK)
            .replace("HOOK_NAME", kind.name())
            .replace("KEPT_SUFFIX", KEPT_SUFFIX)
            .replace("FIRST_SUFFIX", FIRST_SUFFIX)
            .replace("# PROJECTS\n", "");
        Script {
            kind,
            lines: text
                .split('\n')
                .map(|line| line.as_bytes().to_owned())
                .collect(),
        }
    }

    /// `None` for somebody else's script.
    pub fn parse(kind: HookKind, text: &[u8]) -> Option<Script> {
        let lines: Vec<Vec<u8>> = text
            .split(|&byte| byte == b'\n')
            .map(<[u8]>::to_vec)
            .collect();
        lines
            .iter()
            .any(|line| line.starts_with(b"# xtask-hook "))
            .then_some(Script { kind, lines })
    }

    pub fn text(&self) -> Vec<u8> {
        self.lines.join(&b'\n')
    }

    /// A digest of the lines that are the same in every hook of one release.
    fn digest(&self) -> String {
        let name = format!("name={}", self.kind.name());
        let common = self
            .lines
            .iter()
            .filter(|line| !line.is_empty() && **line != name.as_bytes() && !is_project_line(line));

        hash::of_texts(common)
    }

    pub fn is_edited(&self) -> bool {
        let digest = self.digest();
        digest != Script::new(self.kind).digest() && !EARLIER_TEXTS.contains(&digest.as_str())
    }

    pub fn has_projects(&self) -> bool {
        self.lines.iter().any(|line| is_project_line(line))
    }

    fn position_of(&self, folder: &str) -> Option<usize> {
        self.lines.iter().position(|line| {
            project_words(line).is_some_and(|words| words.get(1).is_some_and(|own| own == folder))
        })
    }

    /// The binary that the script calls for the project in `folder`.
    pub fn binary_for(&self, folder: &str) -> Option<PathBuf> {
        let words = project_words(&self.lines[self.position_of(folder)?])?;
        words.get(2).map(PathBuf::from)
    }

    /// Removes a project's line, and says whether there was one.
    pub fn remove(&mut self, folder: &str) -> bool {
        let Some(position) = self.position_of(folder) else {
            return false;
        };

        self.lines.remove(position);
        true
    }

    /// Adds a project, or renews its line. The rest is renewed too, unless the user has edited it.
    pub fn set(&mut self, launch: &Launch) -> Result<(), ScriptError> {
        let cargo = match &launch.cargo {
            Some(cargo) => files::slashed(cargo),
            None => String::new(),
        };
        let words = [&launch.folder, &files::slashed(&launch.binary), &cargo]
            .map(|word| quote(word))
            .join(" ");
        if words.contains('\n') {
            return Err(ScriptError::LineBreakInPath);
        }

        if !self.is_edited() {
            let earlier = std::mem::replace(self, Script::new(self.kind));
            for line in earlier.lines {
                if is_project_line(&line) {
                    self.insert(line)?;
                }
            }
        }

        let line = format!("{PROJECT_LINE}{words} \"$@\"").into_bytes();
        let Some(position) = self.position_of(&launch.folder) else {
            return self.insert(line);
        };

        // What the user has put after the arguments stays.
        let old = String::from_utf8_lossy(&self.lines[position]).into_owned();
        let rest = old.split_once(" \"$@\"").map_or("", |(_, rest)| rest);
        self.lines[position] = [line, rest.into()].concat();
        Ok(())
    }

    fn insert(&mut self, line: Vec<u8>) -> Result<(), ScriptError> {
        let Some(position) = self
            .lines
            .iter()
            .position(|line| line.starts_with(AFTER_PROJECTS.as_bytes()))
        else {
            return Err(ScriptError::NoPlaceForProject);
        };

        self.lines.insert(position, line);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_of_the_first_release_is_not_taken_for_an_edited_one() {
        let stored = Script::parse(
            HookKind::PrePush,
            include_bytes!("../../../tests/stored/pre-push"),
        )
        .unwrap();
        assert!(!stored.is_edited(), "{}", stored.digest());
    }
}
