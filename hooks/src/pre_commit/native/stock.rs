//! From a hook's id and arguments to its native check.
//!
//! Each function that reads a stock hook's arguments gives `None` for one that it does not know, or
//! that is invalid. The original hook then runs, and reports any mistake in its own words.

use file_identify::TagSet;

use super::check::{Check, FileCheck, RepositoryCheck, SizeLimit};
use super::flags::Flags;
use super::grep::Grep;
use super::whitespace::{EndingRule, LineEnding, WHITESPACE};
use super::yaml;
use crate::Stage;
use crate::pre_commit::config::{HookKeys, Types};
use crate::pre_commit::regex::{self, ContentOptions, ContentRegex, InvalidRegex};

const DEFAULT_MAX_KB: u64 = 500;
const DEFAULT_PROTECTED_BRANCHES: [&str; 2] = ["master", "main"];

/// A hook of pre-commit-hooks that has a native check.
pub(crate) struct StockHook {
    pub check: Check,
    /// The keys that the manifest of pre-commit-hooks gives the hook.
    pub defaults: HookKeys,
}

impl StockHook {
    /// `None` unless there is a native check for this id, and it knows all the arguments.
    pub(crate) fn find(id: &str, args: &[String]) -> Option<StockHook> {
        let check = match file_check(id, args) {
            Some(check) => Check::File(check),
            None => Check::Repository(repository_check(id, args)?),
        };

        let always_runs = matches!(
            check,
            Check::Repository(RepositoryCheck::ProtectedBranch { .. })
        );
        let defaults = HookKeys {
            types: Some(default_types(&check)),
            stages: default_stages(&check),
            always_run: Some(always_runs),
            ..HookKeys::default()
        };

        Some(StockHook { check, defaults })
    }
}

fn default_types(check: &Check) -> Types {
    let names: &[&str] = match check {
        Check::File(FileCheck::Json) => &["json"],
        Check::File(FileCheck::Toml) => &["toml"],
        Check::File(FileCheck::Xml) => &["xml"],
        Check::File(FileCheck::Yaml(_)) => &["yaml"],
        Check::File(FileCheck::ExecutableHasShebang) => &["text", "executable"],
        Check::File(_) => &["text"],
        Check::Repository(RepositoryCheck::BrokenLinks) => &["symlink"],
        Check::Repository(_) => &["file"],
    };

    Types(TagSet::from_names(names).expect("file-identify knows these types"))
}

fn default_stages(check: &Check) -> Option<Vec<Stage>> {
    match check {
        Check::File(
            FileCheck::TrailingWhitespace { .. }
            | FileCheck::EndOfFile
            | FileCheck::ExecutableHasShebang
            | FileCheck::ShebangIsExecutable,
        )
        | Check::Repository(RepositoryCheck::LargeFiles(_) | RepositoryCheck::DestroyedLinks) => {
            Some(vec![Stage::PRE_COMMIT, Stage::PRE_PUSH, Stage::Manual])
        }
        _ => None,
    }
}

fn file_check(id: &str, args: &[String]) -> Option<FileCheck> {
    match (id, args) {
        ("trailing-whitespace", _) => trailing_whitespace(args),
        ("mixed-line-ending", _) => line_endings(args),
        ("check-merge-conflict", _) => merge_conflict(args),
        ("check-yaml", _) => check_yaml(args),
        ("end-of-file-fixer", []) => Some(FileCheck::EndOfFile),
        ("fix-byte-order-marker", []) => Some(FileCheck::ByteOrderMark),
        ("detect-private-key", []) => Some(FileCheck::PrivateKey),
        ("check-executables-have-shebangs", []) => Some(FileCheck::ExecutableHasShebang),
        ("check-shebang-scripts-are-executable", []) => Some(FileCheck::ShebangIsExecutable),
        ("check-json", []) => Some(FileCheck::Json),
        ("check-toml", []) => Some(FileCheck::Toml),
        ("check-xml", []) => Some(FileCheck::Xml),
        _ => None,
    }
}

fn repository_check(id: &str, args: &[String]) -> Option<RepositoryCheck> {
    match (id, args) {
        ("check-added-large-files", _) => large_files(args),
        ("no-commit-to-branch", _) => protected_branch(args),
        ("check-case-conflict", []) => Some(RepositoryCheck::CaseConflict),
        ("check-symlinks", []) => Some(RepositoryCheck::BrokenLinks),
        ("destroyed-symlinks", []) => Some(RepositoryCheck::DestroyedLinks),
        _ => None,
    }
}

fn trailing_whitespace(args: &[String]) -> Option<FileCheck> {
    let flags = Flags::parse(args, &[], &["--markdown-linebreak-ext", "--chars"])?;

    let mut markdown_extensions = Vec::new();
    for list in flags.values(&["--markdown-linebreak-ext"]) {
        for extension in list.split(',') {
            let extension = extension.trim_start_matches('.').to_lowercase();
            if extension.is_empty() || extension.contains(['.', '/', '\\', ':']) {
                return None;
            }
            markdown_extensions.push(extension);
        }
    }

    let chars = match flags.value(&["--chars"]) {
        Some(chars) => chars.as_bytes(),
        None => WHITESPACE,
    };

    Some(FileCheck::TrailingWhitespace {
        markdown_extensions,
        chars: chars.to_vec(),
    })
}

fn line_endings(args: &[String]) -> Option<FileCheck> {
    let flags = Flags::parse(args, &[], &["-f", "--fix"])?;

    let rule = match flags.value(&["-f", "--fix"]) {
        None | Some("auto") => EndingRule::MostCommon,
        Some("no") => EndingRule::Report,
        Some("lf") => EndingRule::Force(LineEnding::Lf),
        Some("crlf") => EndingRule::Force(LineEnding::CrLf),
        Some("cr") => EndingRule::Force(LineEnding::Cr),
        Some(_) => return None,
    };
    Some(FileCheck::LineEndings(rule))
}

fn merge_conflict(args: &[String]) -> Option<FileCheck> {
    let flags = Flags::parse(args, &["--assume-in-merge"], &[])?;

    Some(FileCheck::MergeConflict {
        assume_in_merge: flags.has(&["--assume-in-merge"]),
    })
}

fn check_yaml(args: &[String]) -> Option<FileCheck> {
    // Each of these allows several documents.
    let switches = ["-m", "--multi", "--allow-multiple-documents", "--unsafe"];
    let flags = Flags::parse(args, &switches, &[])?;

    Some(FileCheck::Yaml(yaml::Options {
        multiple_documents: flags.has(&switches),
        syntax_only: flags.has(&["--unsafe"]),
    }))
}

fn large_files(args: &[String]) -> Option<RepositoryCheck> {
    let flags = Flags::parse(args, &["--enforce-all"], &["--maxkb"])?;
    let max_kb = match flags.value(&["--maxkb"]) {
        Some(text) => text.parse().ok()?,
        None => DEFAULT_MAX_KB,
    };

    Some(RepositoryCheck::LargeFiles(SizeLimit {
        max_kb,
        enforce_all: flags.has(&["--enforce-all"]),
    }))
}

fn protected_branch(args: &[String]) -> Option<RepositoryCheck> {
    let flags = Flags::parse(args, &[], &["-b", "--branch", "-p", "--pattern"])?;

    let mut names = flags.values(&["-b", "--branch"]);
    if names.is_empty() {
        names.extend(DEFAULT_PROTECTED_BRANCHES);
    }

    let mut patterns = Vec::new();
    for pattern in flags.values(&["-p", "--pattern"]) {
        patterns.push(regex::for_names(pattern).ok()?);
    }

    Some(RepositoryCheck::ProtectedBranch {
        names: names.into_iter().map(str::to_owned).collect(),
        patterns,
    })
}

/// A mistake in a hook of the language `pygrep`.
#[derive(Debug, thiserror::Error)]
pub(crate) enum PygrepError {
    #[error("pygrep takes only -i, --multiline and --negate")]
    UnknownArgument,
    #[error(transparent)]
    Regex(#[from] InvalidRegex),
}

/// The check of a hook in the language `pygrep`, whose `entry` is `pattern`.
pub(crate) fn pygrep(pattern: &str, args: &[String]) -> Result<Check, PygrepError> {
    let switches = ["-i", "--ignore-case", "--multiline", "--negate"];
    let flags = Flags::parse(args, &switches, &[]).ok_or(PygrepError::UnknownArgument)?;

    let options = ContentOptions {
        ignore_case: flags.has(&["-i", "--ignore-case"]),
        multiline: flags.has(&["--multiline"]),
    };
    let grep = Grep {
        regex: ContentRegex::new(pattern, options)?,
        multiline: options.multiline,
        negate: flags.has(&["--negate"]),
    };

    Ok(Check::File(FileCheck::Grep(Box::new(grep))))
}
