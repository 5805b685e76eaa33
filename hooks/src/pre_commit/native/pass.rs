//! Native hooks that follow one another share one read of each file.
//!
//! Each sees the content as the fixers before it left it, so the result is that of running them in turn.
//! Nothing is written until all files are judged, since `fail_fast` decides how many fixers count.

use std::cell::Cell;
use std::io::{self, BufReader};

use encoding_rs::{Encoding, UTF_8};
use gates::host::files::At;

use gates::host::{self, git};
use gates::step::Failure;
use gates::store::{Cached, StatCache};

use super::check::{Check, Endings, FileCheck};
use super::content::FileContent;
use super::text::{self, Fix, Problem};
use super::{json, markup, yaml};
use crate::pre_commit::changes::LARGEST_DIFFED_FILE;
use crate::pre_commit::hook::{Hook, Runner};
use crate::pre_commit::hook_run::HookRun;
use crate::pre_commit::result::{HookResult, Violation};
use crate::pre_commit::tree::{TrackedFile, Tree};

/// One bit for each hook of a group. Those beyond the last bit are never remembered.
#[derive(Clone, Copy, Default)]
pub struct CleanHooks([u8; 32]);

impl Cached for CleanHooks {
    fn to_bytes(&self) -> Option<[u8; 32]> {
        Some(self.0)
    }

    fn from_bytes(bytes: [u8; 32]) -> Option<CleanHooks> {
        Some(CleanHooks(bytes))
    }
}

impl CleanHooks {
    fn has(&self, index: usize) -> bool {
        self.0.get(index / 8).is_some_and(|byte| byte >> (index % 8) & 1 == 1)
    }

    fn set(&mut self, index: usize) {
        self.0.get_mut(index / 8).into_iter().for_each(|byte| *byte |= 1 << (index % 8));
    }
}

#[derive(Default)]
struct FileOutcome {
    /// The hooks that want this file.
    wanted: Vec<u16>,
    /// Those that are known to pass it as it is on disk.
    clean: CleanHooks,
    cache_changed: bool,
    problems: Vec<(usize, Problem)>,
    /// The first hook that fixed it.
    first_fix: Option<usize>,
}

struct Pass<'a> {
    run: &'a HookRun<'a>,
    hooks: &'a [&'a Hook],
    merging: bool,
}

impl HookRun<'_> {
    /// A result for each hook, or `None` for one that has no files.
    pub(in crate::pre_commit) fn run_native(
        &self,
        hooks: &[&Hook],
        mut cache: StatCache<CleanHooks>,
    ) -> Result<Vec<Option<HookResult>>, Failure> {
        let merging = self
            .checked
            .origin_state
            .as_ref()
            .map_or_else(|| self.tree.repo.as_ref().is_some_and(git::Repo::is_merging), |(_, merging)| *merging);
        let pass = Pass { run: self, hooks, merging };

        let outcome = host::parallel(&self.tree.files, |file| {
            pass.run_hooks(file, cached_passes(&cache, file), hooks.len(), &mut |_, _, _| ())
                .map(|(outcome, _)| outcome)
        });
        self.context.cancel().check()?;

        let mut results: Vec<HookResult> = hooks.iter().map(|_| HookResult::default()).collect();
        let mut chosen: Vec<Vec<&TrackedFile>> = vec![Vec::new(); hooks.len()];
        let mut to_fix = Vec::new();
        for (file, outcome) in self.tree.files.iter().zip(outcome) {
            let outcome = outcome?;
            outcome.wanted.iter().for_each(|&index| chosen[usize::from(index)].push(file));
            outcome.problems.into_iter().for_each(|(index, (line, message))| {
                results[index].fail(Violation { file: file.name.clone(), line, message })
            });
            to_fix.extend(outcome.first_fix.map(|first| (file, first)));
            if let Some(stamp) = file.stamp.filter(|_| outcome.cache_changed) {
                cache.set(&file.entry.path, &stamp, &outcome.clean);
            }
        }
        cache.save();
        let has_run = |index: usize| !chosen[index].is_empty() || hooks[index].keys.always_run == Some(true);
        for (index, hook) in hooks.iter().enumerate().filter(|(index, _)| has_run(*index)) {
            if let Runner::Native(Check::Repository(check)) = &hook.runner {
                results[index] = self.repository_check(check, &chosen[index])?;
            }
        }
        let counted = (0..hooks.len())
            .find(|&index| results[index].failed && self.stops_after(hooks[index]))
            .map_or(hooks.len(), |last| last + 1);
        to_fix.retain(|(_, first)| *first < counted);
        // In runs, so that the diffs which wait for their turn stay small.
        for run in to_fix.chunks(256) {
            for changes in host::parallel(run, |(file, _)| pass.fix(file, counted)) {
                for (index, diff) in changes? {
                    results[index].changed = true;
                    if results[index].has_room_for_a_diff() {
                        results[index].diff += &diff;
                    }
                }
            }
        }
        Ok(results.into_iter().enumerate().map(|(index, result)| has_run(index).then_some(result)).collect())
    }
}

fn cached_passes(cache: &StatCache<CleanHooks>, file: &TrackedFile) -> CleanHooks {
    file.stamp.and_then(|stamp| cache.get(&file.entry.path, &stamp)).unwrap_or_default()
}

impl Pass<'_> {
    /// Runs the first `count` hooks on a file, in memory. `on_fix` sees each fixer's before and after.
    fn run_hooks(
        &self,
        file: &TrackedFile,
        clean: CleanHooks,
        count: usize,
        on_fix: &mut dyn FnMut(usize, &FileContent, &FileContent),
    ) -> io::Result<(FileOutcome, Option<FileContent>)> {
        let mut outcome = FileOutcome { clean, wanted: Vec::with_capacity(count), ..FileOutcome::default() };
        let mut content: Option<FileContent> = None;
        for (index, hook) in self.hooks[..count].iter().enumerate() {
            self.run.context.cancel().check()?;
            if !Tree::selects(&hook.keys, file).map_err(io::Error::other)? {
                continue;
            }
            outcome.wanted.push(index as u16);
            let (Runner::Native(Check::File(check)), Some(stamp)) =
                (&hook.runner, file.stamp.filter(|stamp| stamp.is_file()))
            else {
                continue;
            };
            let is_irrelevant = matches!(check, FileCheck::MergeConflict { always: false } if !self.merging)
                || matches!(check, FileCheck::ShebangIsExecutable if file.entry.mode & 0o100 != 0);
            if is_irrelevant
                || hook.keys.pass_filenames == Some(false)
                || (clean.has(index) && outcome.first_fix.is_none())
            {
                continue;
            }
            let current = match content.take() {
                Some(current) => current,
                None => FileContent::open(&file.path, stamp.size, self.run.context.cancel()).at("read", &file.path)?,
            };
            let asked_git = Cell::new(false);
            let (problems, fix) = self.check(check, file, &current, &asked_git).at("check", &file.path)?;
            // The original corrupts a binary file that has a text file's ending.
            let is_binary = fix.is_some() && current.find(|piece| Ok(memchr::memchr(0, piece.bytes)))?.is_some();
            if (problems.is_empty() || is_binary) && outcome.first_fix.is_none() && !asked_git.get() {
                outcome.clean.set(index);
                outcome.cache_changed = true;
            }
            outcome.problems.extend(problems.into_iter().filter(|_| !is_binary).map(|problem| (index, problem)));
            content = Some(match fix.filter(|_| !is_binary) {
                None => current,
                Some(fix) => {
                    let fixed =
                        current.rewritten(self.run.context.scratch.path(), |out| text::apply(&current, &fix, out))?;
                    on_fix(index, &current, &fixed);
                    outcome.first_fix.get_or_insert(index);
                    fixed
                }
            });
        }
        Ok((outcome, content))
    }

    /// Writes a file as the first `count` hooks leave it, and returns each one's diff.
    fn fix(&self, file: &TrackedFile, count: usize) -> io::Result<Vec<(usize, String)>> {
        let mut diffs = Vec::new();
        let (_, content) = self.run_hooks(file, CleanHooks::default(), count, &mut |index, before, after| {
            diffs.push((
                index,
                match (before, after) {
                    (FileContent::Small(before), FileContent::Small(after))
                        if before.len() as u64 <= LARGEST_DIFFED_FILE =>
                    {
                        git::patch(&file.name, before, after)
                    }
                    _ => String::new(),
                },
            ));
        })?;
        match content.zip(file.stamp) {
            Some((content, stamp))
                if self.run.context.scratch.replace_if_unchanged(&file.path, &stamp, content.reader(0)?)? =>
            {
                Ok(diffs)
            }
            _ => {
                Err(io::Error::other(format!("{} changed while it was being checked, so it was not fixed", file.name)))
            }
        }
    }

    fn check<'c>(
        &self,
        check: &'c FileCheck,
        file: &TrackedFile,
        content: &FileContent,
        asked_git: &Cell<bool>,
    ) -> io::Result<(Vec<Problem>, Option<Fix<'c>>)> {
        // A CRLF that git would not store is no fault, or the result would differ between systems.
        let stores_lf = || {
            asked_git.set(true);
            self.run.tree.repo.as_ref().map_or(Ok(false), |repo| repo.stores_lf(&file.entry))
        };
        let has_shebang = || content.slice(0, 2).map(|start| *start == *b"#!");

        let (line, message, fix) = match check {
            FileCheck::TrailingWhitespace { markdown, chars } => {
                let ending = file.path.extension().unwrap_or_default();
                let markdown = markdown.iter().any(|known| known == "*" || ending.eq_ignore_ascii_case(known));
                let Some(line) = text::trailing_whitespace(content, markdown, chars)? else {
                    return Ok(Default::default());
                };
                (Some(line), "trailing whitespace", Some(Fix::Trim { markdown, chars }))
            }
            FileCheck::EndOfFile => {
                let own_ending = || {
                    Ok::<&[u8], _>(if text::count_endings(content)?[1].1 > 0 && stores_lf()? { b"\r\n" } else { b"\n" })
                };
                let Some(fix) = text::end_of_file(content, own_ending)? else { return Ok(Default::default()) };
                (Some(content.line_at(content.len() - 1)?), "the file must end with exactly one line end", Some(fix))
            }
            FileCheck::LineEndings(rule) => {
                let counts = text::count_endings(content)?;
                let Some(wanted) = text::wanted_ending(&counts, *rule) else { return Ok(Default::default()) };
                if counts[0].1 == 0 && !matches!(rule, Endings::Force(b"\r" | b"\r\n")) && stores_lf()? {
                    return Ok(Default::default());
                }
                (None, "mixed or unwanted line endings", (*rule != Endings::Report).then_some(Fix::Endings(wanted)))
            }
            FileCheck::ByteOrderMark if *content.slice(0, 3)? == *b"\xef\xbb\xbf" => {
                (Some(1), "byte order mark", Some(Fix::Splice(3..content.len(), b"")))
            }
            FileCheck::PrivateKey if let Some(line) = text::private_key(content)? => (Some(line), "private key", None),
            FileCheck::ExecutableHasShebang if !has_shebang()? => {
                (Some(1), "executable, but without #!; run `chmod -x`, or `git add --chmod=-x`", None)
            }
            FileCheck::ShebangIsExecutable if has_shebang()? => {
                (Some(1), "has #!, but is not executable in git; run `git add --chmod=+x`", None)
            }
            FileCheck::ByteOrderMark
            | FileCheck::PrivateKey
            | FileCheck::ExecutableHasShebang
            | FileCheck::ShebangIsExecutable => return Ok(Default::default()),
            FileCheck::MergeConflict { .. } => return Ok((text::conflict_markers(content)?, None)),
            FileCheck::Grep { regex, multiline, negate } => {
                return Ok((text::grep(content, regex, *multiline, *negate, self.run.context.cancel())?, None));
            }
            FileCheck::Json if Encoding::for_bom(&content.slice(0, 3)?).is_some() => {
                return self.parse(content, |bytes| json::check(markup::decode(UTF_8, bytes)?.as_bytes()));
            }
            FileCheck::Json => return Ok(parsed(json::check(BufReader::new(content.reader(0)?)))),
            FileCheck::Toml => return self.parse(content, markup::toml),
            FileCheck::Xml => return self.parse(content, markup::xml),
            &FileCheck::Yaml { multiple_documents, syntax_only } => {
                return self.parse(content, move |bytes| yaml::check(bytes, multiple_documents, syntax_only));
            }
        };
        Ok((vec![(line, message.to_owned())], fix))
    }

    /// The parsers take a whole file and cannot be stopped, which matters only for a large one.
    fn parse(
        &self,
        content: &FileContent,
        check: impl FnOnce(&[u8]) -> Result<(), Problem> + Send + 'static,
    ) -> io::Result<(Vec<Problem>, Option<Fix<'static>>)> {
        let bytes = content.slice(0, u64::MAX)?;
        if bytes.len() < 256 << 10 {
            return Ok(parsed(check(&bytes)));
        }
        let bytes = bytes.into_owned();
        self.run.context.cancel().detach(move || parsed(check(&bytes)))
    }
}

fn parsed(result: Result<(), Problem>) -> (Vec<Problem>, Option<Fix<'static>>) {
    (result.err().into_iter().collect(), None)
}

/// All that the results of a group of hooks depend on, beside each file.
pub fn cache_key(hooks: &[&Hook]) -> String {
    hooks.iter().map(|hook| serde_json::json!([hook.keys.id, hook.keys.entry, hook.keys.args()]).to_string()).collect()
}
