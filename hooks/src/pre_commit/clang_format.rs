//! Remembering the files that clang-format has passed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gates::host::process::Command;
use gates::host::stamp::Stamp;
use gates::host::{self, files, hash};
use gates::step::Failure;
use gates::store::{Passed, StatCache};

use super::command::Prepared;
use super::hook::Hook;
use super::hook_run::HookRun;

impl HookRun<'_> {
    /// clang-format reads nothing but a file and its style files, so a clean result lasts as long as they do.
    pub(super) fn clang_format_cache(
        &self,
        hook: &Hook,
        prepared: &Prepared,
        files: &[usize],
    ) -> Result<Option<StatCache<Passed>>, Failure> {
        let command = &prepared.command;
        let name = command.program.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let is_it = name
            .trim_end_matches(".exe")
            .strip_prefix("clang-format")
            .is_some_and(|rest| rest.trim_start_matches('-').chars().all(|c| c.is_ascii_digit()));
        let words: Vec<String> = command.args.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let names_files = |word: &String| {
            word.starts_with('@')
                || word.trim_start_matches('-').starts_with("files")
                || self.tree.base.join(word).is_file()
        };
        if !is_it || !prepared.takes_files || hook.keys.always_run == Some(true) || words.iter().any(names_files) {
            return Ok(None);
        }
        let version = match &prepared.environment {
            Some(environment) if command.program.starts_with(&environment.folder) => {
                Stamp::of(&command.program)?.bytes().to_vec()
            }
            _ => self.context.collect(&Command { args: vec!["--version".into()], ..command.clone() })?.1,
        };
        // Those of all files, so that the key does not depend on which files this run checks.
        let mut folders: BTreeSet<&[u8]> = BTreeSet::new();
        for file in &self.tree.files {
            let path = file.name.as_bytes();
            let _ = memchr::memrchr_iter(b'/', path).all(|end| folders.insert(&path[..end]));
        }
        let folders = folders
            .into_iter()
            .map(|folder| self.tree.base.join(files::path_from_bytes(folder)))
            .chain(self.tree.base.ancestors().map(Path::to_owned));
        let mut styles: Vec<PathBuf> = folders
            .flat_map(|folder| [".clang-format", "_clang-format", ".clang-format-ignore"].map(|name| folder.join(name)))
            .collect();
        styles.extend(
            words.iter().filter_map(|word| word.split_once("file:")).map(|(_, path)| self.tree.base.join(path)),
        );
        let styles = host::parallel(&styles, |path| {
            std::fs::read(path).ok().map(|content| [files::slashed(path).into_bytes(), content])
        });
        let key = hash::of_texts(
            [version, words.join("\0").into_bytes()].into_iter().chain(styles.into_iter().flatten().flatten()),
        );
        Ok((!files.is_empty()).then(|| self.open_cache(&key)))
    }
}
