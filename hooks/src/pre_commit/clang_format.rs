//! Remembering the files that clang-format has found clean.
//!
//! clang-format reads nothing but a file and its style files, so a clean verdict holds until one of
//! them changes. No other program's verdicts are cached, since it may read any file.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use gates_exec::step::Failure;
use gates_host::files::{self, At};
use gates_host::hash;
use gates_host::process::Command;
use gates_host::stamp::Stamp;
use gates_host::store::{Passed, StatCache};
use tracing::debug;

use super::command::HookCommand;
use super::hook::Hook;
use super::hook_run::HookRun;

const STYLE_FILES: [&str; 3] = [".clang-format", "_clang-format", ".clang-format-ignore"];

impl HookRun<'_> {
    /// The cache of clean verdicts, if the hook is clang-format and checks only the files that it
    /// is given.
    pub(super) fn clang_format_cache(
        &self,
        hook: &Hook,
        hook_command: &HookCommand,
    ) -> Result<Option<StatCache<Passed>>, Failure> {
        let id = hook.id();
        let command = &hook_command.command;
        if !is_clang_format(&command.program) {
            return Ok(None);
        }
        if !hook_command.takes_files || hook.always_runs() {
            debug!("hook {id} has no verdict cache: it takes no files, or has `always_run`");
            return Ok(None);
        }

        let args: Option<Vec<&str>> = command.args.iter().map(|arg| arg.to_str()).collect();
        let Some(args) = args else {
            debug!("hook {id} has no verdict cache: an argument is not Unicode");
            return Ok(None);
        };
        if args.iter().any(|arg| self.names_other_files(arg)) {
            debug!("hook {id} has no verdict cache: its arguments name other files");
            return Ok(None);
        }

        let key = self.clang_format_key(hook_command, &args)?;
        Ok(Some(self.open_verdict_cache(&key)))
    }

    /// Whether an argument is a response file, `--files`, or a file's name.
    fn names_other_files(&self, arg: &str) -> bool {
        arg.starts_with('@')
            || arg.trim_start_matches('-').starts_with("files")
            || self.tree.base.join(arg).is_file()
    }

    /// A hash of the program's version, its arguments and all style files.
    fn clang_format_key(
        &self,
        hook_command: &HookCommand,
        args: &[&str],
    ) -> Result<String, Failure> {
        let mut parts = vec![
            self.program_version(hook_command)?,
            hash::of_texts(args).into_bytes(),
        ];

        let paths = self.style_paths(args);
        let contents = gates_host::parallel(&paths, |path| files::read_if_readable(path));
        for (path, content) in paths.iter().zip(contents) {
            if let Some(content) = content {
                parts.push(files::slashed(path).into_bytes());
                parts.push(content);
            }
        }

        Ok(hash::of_texts(parts))
    }

    /// Bytes that change when the program does.
    fn program_version(&self, hook_command: &HookCommand) -> Result<Vec<u8>, Failure> {
        let command = &hook_command.command;
        if hook_command.is_installed_by_us() {
            let stamp = Stamp::of(&command.program).at("read", &command.program)?;
            return Ok(stamp.bytes().to_vec());
        }

        let ask_version = Command {
            args: vec!["--version".into()],
            ..command.clone()
        };
        let (_, output) = self.context.collect(&ask_version)?;
        Ok(output)
    }

    /// Every path where a style file may be. The list covers the folders of all tracked files, so
    /// that the key does not depend on which files this run checks.
    fn style_paths(&self, args: &[&str]) -> Vec<PathBuf> {
        let base = &self.tree.base;

        let mut paths = Vec::new();
        for subfolder in self.subfolders() {
            let folder = base.join(files::path_from_bytes(subfolder));
            paths.extend(STYLE_FILES.map(|name| folder.join(name)));
        }
        for folder in base.ancestors() {
            paths.extend(STYLE_FILES.map(|name| folder.join(name)));
        }

        // `--style=file:PATH`
        for arg in args {
            if let Some((_, path)) = arg.split_once("file:") {
                paths.push(base.join(path));
            }
        }
        paths
    }

    /// Every folder that has a file of the tree in it or below it, relative to the tree's base.
    fn subfolders(&self) -> BTreeSet<&[u8]> {
        let mut folders = BTreeSet::new();
        for file in &self.tree.files {
            let path = file.relative.as_bytes();
            for end in memchr::memrchr_iter(b'/', path) {
                // The parents of a known folder are known too.
                if !folders.insert(&path[..end]) {
                    break;
                }
            }
        }
        folders
    }
}

/// Whether the program is `clang-format`, with or without a version such as `-18`.
fn is_clang_format(program: &Path) -> bool {
    let Some(name) = program.file_name().and_then(OsStr::to_str) else {
        return false;
    };

    let name = name.to_lowercase();
    let Some(suffix) = name.trim_end_matches(".exe").strip_prefix("clang-format") else {
        return false;
    };

    let version = suffix.trim_start_matches('-');
    version.chars().all(|c| c.is_ascii_digit())
}
