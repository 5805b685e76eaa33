//! A hook that is ready to run.

use gates_host::store::InstallDir;

use super::config::HookKeys;
use super::native::Check;

/// An entry of the config, completed from its manifest.
pub(crate) struct Hook {
    pub keys: HookKeys,
    pub runner: Runner,
    pub source: Source,
}

/// What does a hook's work.
pub(crate) enum Runner {
    Native(Check),
    Meta(Meta),
    /// A program, with the clone of the hook's repository unless the hook is local.
    External(Option<InstallDir>),
}

/// The hooks that look only at the names of files: those of `repo: meta`, and the language `fail`.
#[derive(Clone, Copy)]
pub(crate) enum Meta {
    HooksApply,
    UselessExcludes,
    Identity,
    Fail,
}

/// Where a hook comes from.
pub(crate) struct Source {
    /// An address, a folder, `local`, `meta` or `builtin`.
    pub repo: String,
    pub rev: Option<String>,
}

/// A hook's `language`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Language {
    Python,
    System,
    Script,
    Pygrep,
    Fail,
    /// Any other language. Its hooks are left to prek or pre-commit.
    Other,
}

impl Language {
    /// The language that the keys name, or `Other` if they name none.
    pub(crate) fn of(keys: &HookKeys) -> Language {
        match keys.language.as_deref() {
            Some("python" | "python_venv") => Language::Python,
            Some("system" | "unsupported") => Language::System,
            Some("script" | "unsupported_script") => Language::Script,
            Some("pygrep") => Language::Pygrep,
            Some("fail") => Language::Fail,
            _ => Language::Other,
        }
    }
}

impl Hook {
    pub(crate) fn id(&self) -> &str {
        &self.keys.id
    }

    pub(crate) fn name(&self) -> &str {
        self.keys.display_name()
    }

    pub(crate) fn language(&self) -> Language {
        Language::of(&self.keys)
    }

    pub(crate) fn always_runs(&self) -> bool {
        self.keys.always_run == Some(true)
    }

    pub(crate) fn is_verbose(&self) -> bool {
        self.keys.verbose == Some(true)
    }

    pub(crate) fn passes_filenames(&self) -> bool {
        self.keys.pass_filenames != Some(false)
    }
}
