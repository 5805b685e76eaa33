//! What `rm` and `mv` refuse to touch, on the host and in a container.

use std::path::{Path, PathBuf};

use gates_config::eval::Argument;
use gates_config::syntax::builtin::Builtin;
use gates_host::files;

use super::error::{Protected, Refusal, UnsafeWord};
use super::{Shell, ShellError};

impl Shell<'_> {
    /// Makes the refusals of `rm` and `mv` for a command that a container will run. The root has
    /// the same path in there, so the protected paths can be checked on the host.
    pub(super) fn check_removal_in_container(
        &self,
        builtin: Builtin,
        name: &str,
        arguments: &[Argument],
    ) -> Result<(), ShellError> {
        if !matches!(builtin, Builtin::Rm | Builtin::Mv) {
            return Ok(());
        }
        self.refuse_unsafe_words(name, arguments)?;

        let mut sources = self.builtin_args(builtin, name, arguments)?.operands;
        if builtin == Builtin::Mv {
            sources.pop();
        }

        for source in sources {
            self.check_removable(name, &self.dir().join(source))?;
        }
        Ok(())
    }

    /// Refuses a word that probably names more than was meant, before its wildcards are expanded.
    pub(super) fn refuse_unsafe_words(
        &self,
        builtin: &str,
        arguments: &[Argument],
    ) -> Result<(), Refusal> {
        for argument in arguments {
            if let Some(word) = self.as_unsafe_word(argument) {
                let builtin = builtin.to_owned();
                return Err(Refusal::UnsafeWord { builtin, word });
            }
        }
        Ok(())
    }

    fn as_unsafe_word(&self, argument: &Argument) -> Option<UnsafeWord> {
        let text = argument.text();
        if let Some(value) = argument.empty_value.clone() {
            return Some(UnsafeWord::HasEmptyValue { text, value });
        }
        if text.is_empty() {
            return Some(UnsafeWord::Empty);
        }

        let is_flag = argument.written && text.starts_with('-');
        let is_relative_path = !is_flag && !Path::new(&text).has_root();
        if is_relative_path && let Some(value) = self.scope.environment.empty_in_dir.clone() {
            return Some(UnsafeWord::FolderHasEmptyValue { text, value });
        }

        let is_item_of_home_loop = self.is_in_loop_over_home && self.is_entry_of_home(argument);
        if is_item_of_home_loop || self.is_all_of_home(argument) {
            return Some(UnsafeWord::AllOfHome { text });
        }
        None
    }

    /// Whether the argument comes from a value, and names something directly in the home folder.
    fn is_entry_of_home(&self, argument: &Argument) -> bool {
        let Some(home) = self.context.env.home() else {
            return false;
        };

        let path = files::normalize(&self.dir().join(argument.text()));
        !argument.written && path.parent() == Some(&files::normalize(&home))
    }

    /// Whether the argument is `~/*`, however it is spelt.
    pub(super) fn is_all_of_home(&self, argument: &Argument) -> bool {
        let text = argument.text();
        let Some(folder) = text.strip_suffix("/*") else {
            return false;
        };
        let Some(home) = self.context.env.home() else {
            return false;
        };

        argument.pattern.is_wild()
            && files::normalize(&home) == files::normalize(&self.dir().join(folder))
    }

    /// Refuses a protected path, and returns the real form of any other.
    pub(super) fn check_removable(&self, builtin: &str, path: &Path) -> Result<PathBuf, Refusal> {
        let path = real_path(path);
        match self.protection_of(&path) {
            None => Ok(path),
            Some(protected) => Err(Refusal::ProtectedPath {
                builtin: builtin.to_owned(),
                path,
                protected,
            }),
        }
    }

    fn protection_of(&self, real: &Path) -> Option<Protected> {
        let root = self.context.root();
        if real == root {
            return Some(Protected::Root);
        }
        if holds(real, root) || real.parent().is_none() {
            return Some(Protected::AboveRoot);
        }

        // A step may set a home folder of its own. The user's stays protected too.
        let homes = [self.context.env.home(), std::env::home_dir()];
        if homes.iter().flatten().any(|home| holds(real, home)) {
            return Some(Protected::Home);
        }

        if is_named_git(real) || is_in_git_folder_of(root, real) {
            return Some(Protected::Git);
        }
        None
    }
}

/// A trailing slash would make the system follow a link.
pub(super) fn without_trailing_slash(path: &Path) -> PathBuf {
    path.components().collect()
}

/// The path with every link resolved but one at its end. Paths are compared in this form, since
/// Windows has several names for one file.
fn real_path(path: &Path) -> PathBuf {
    let path = without_trailing_slash(path);
    if !path.is_symlink()
        && let Ok(real) = files::canonical(&path)
    {
        return real;
    }

    // Where even the folder cannot be resolved, removing the path will report why.
    files::locate(&path).unwrap_or(path)
}

/// Whether `inner` is `folder` or lies in it, as written or once its links are resolved.
fn holds(folder: &Path, inner: &Path) -> bool {
    inner.starts_with(folder) || files::canonical(inner).is_ok_and(|real| real.starts_with(folder))
}

fn is_named_git(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.eq_ignore_ascii_case(".git"))
}

/// Whether `path` lies in the `.git` of the root, or of a folder above the root.
fn is_in_git_folder_of(root: &Path, path: &Path) -> bool {
    path.ancestors()
        .filter(|ancestor| is_named_git(ancestor))
        .filter_map(Path::parent)
        .any(|checkout| root.starts_with(checkout))
}
