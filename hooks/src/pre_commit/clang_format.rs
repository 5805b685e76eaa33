//! Caching the files that clang-format has passed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gates_exec::step::Failure;
use gates_host::process::Command;
use gates_host::stamp::Stamp;
use gates_host::store::{Passed, StatCache};
use gates_host::{files, hash};

use super::command::Prepared;
use super::hook::Hook;
use super::hook_run::HookRun;

const STYLE_FILES: [&str; 3] = [".clang-format", "_clang-format", ".clang-format-ignore"];

impl HookRun<'_> {
    /// The cache of passed files, if the hook is clang-format and reads only the files that it is given.
    ///
    /// clang-format reads nothing but a file and its style files, so a pass holds until one of them changes.
    pub(super) fn clang_format_cache(
        &self,
        hook: &Hook,
        prepared: &Prepared,
    ) -> Result<Option<StatCache<Passed>>, Failure> {
        let command = &prepared.command;
        if !is_clang_format(&command.program) || !prepared.takes_files || hook.always_runs() {
            return Ok(None);
        }

        let args: Vec<String> = command
            .args
            .iter()
            .map(|arg| arg.to_string_lossy().into_owned())
            .collect();
        if args.iter().any(|arg| self.names_other_files(arg)) {
            return Ok(None);
        }

        let mut key_parts = vec![
            self.program_version(prepared)?,
            args.join("\0").into_bytes(),
        ];
        let paths = self.style_paths(&args);
        let contents = gates_host::parallel(&paths, |path| std::fs::read(path).ok());
        for (path, content) in paths.iter().zip(contents) {
            if let Some(content) = content {
                key_parts.push(files::slashed(path).into_bytes());
                key_parts.push(content);
            }
        }

        Ok(Some(self.open_cache(&hash::of_texts(key_parts))))
    }

    /// A response file, `--files`, or a file's name.
    fn names_other_files(&self, arg: &str) -> bool {
        arg.starts_with('@')
            || arg.trim_start_matches('-').starts_with("files")
            || self.tree.base.join(arg).is_file()
    }

    /// Bytes that change when the program does.
    fn program_version(&self, prepared: &Prepared) -> Result<Vec<u8>, Failure> {
        let command = &prepared.command;
        if prepared
            .installed
            .iter()
            .any(|environment| command.program.starts_with(&environment.folder))
        {
            return Ok(Stamp::of(&command.program)?.bytes().to_vec());
        }

        let (_, output) = self.context.collect(&Command {
            args: vec!["--version".into()],
            ..command.clone()
        })?;
        Ok(output)
    }

    /// Every path where a style file may be. It covers the folders of all tracked files, so that the key does
    /// not depend on which files this run checks.
    fn style_paths(&self, args: &[String]) -> Vec<PathBuf> {
        let base = &self.tree.base;
        let mut subfolders: BTreeSet<&[u8]> = BTreeSet::new();
        for file in &self.tree.files {
            let path = file.name.as_bytes();
            for end in memchr::memrchr_iter(b'/', path) {
                // The parents of a known folder are known too.
                if !subfolders.insert(&path[..end]) {
                    break;
                }
            }
        }

        let below = subfolders
            .into_iter()
            .map(|folder| base.join(files::path_from_bytes(folder)));
        let above = base.ancestors().map(Path::to_owned);
        let mut paths = Vec::new();
        for folder in below.chain(above) {
            paths.extend(STYLE_FILES.map(|name| folder.join(name)));
        }

        for arg in args {
            if let Some((_, path)) = arg.split_once("file:") {
                paths.push(base.join(path));
            }
        }
        paths
    }
}

/// `clang-format`, with or without a version such as `-18`.
fn is_clang_format(program: &Path) -> bool {
    let name = program
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let Some(suffix) = name.trim_end_matches(".exe").strip_prefix("clang-format") else {
        return false;
    };

    suffix
        .trim_start_matches('-')
        .chars()
        .all(|c| c.is_ascii_digit())
}
