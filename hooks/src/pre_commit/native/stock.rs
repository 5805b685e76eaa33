//! From a hook's id and arguments to its native check.

use file_identify::TagSet;

use super::check::{Check, Endings, FileCheck, RepositoryCheck};
use super::text;
use crate::pre_commit::config::{HookKeys, Stage, Types};
use crate::pre_commit::regex;

/// Arguments as `(flag, value)`. `None` if one is not among `switches` and `options`.
fn parse<'a>(args: &'a [String], switches: &[&str], options: &[&str]) -> Option<Vec<(&'a str, &'a str)>> {
    let mut words = args.iter();
    let mut found = Vec::new();
    while let Some(word) = words.next() {
        found.push(match word.split_once('=') {
            Some((flag, value)) if options.contains(&flag) => (flag, value),
            None if options.contains(&word.as_str()) => {
                (word.as_str(), words.next().filter(|value| !value.starts_with('-'))?.as_str())
            }
            None if switches.contains(&word.as_str()) => (word.as_str(), ""),
            _ => return None,
        });
    }
    Some(found)
}

fn values<'a>(found: &[(&str, &'a str)], flags: &[&str]) -> Vec<&'a str> {
    found.iter().filter(|(flag, _)| flags.contains(flag)).map(|(_, value)| *value).collect()
}

fn file_check(id: &str, args: &[String]) -> Option<FileCheck> {
    Some(match id {
        "trailing-whitespace" => {
            let found = parse(args, &[], &["--markdown-linebreak-ext", "--chars"])?;
            let extensions = values(&found, &["--markdown-linebreak-ext"]).into_iter().flat_map(|list| list.split(','));
            let markdown: Vec<String> =
                extensions.map(|ending| ending.trim_start_matches('.').to_lowercase()).collect();
            if markdown.iter().any(|ending| ending.is_empty() || ending.contains(['.', '/', '\\', ':'])) {
                return None;
            }
            FileCheck::TrailingWhitespace {
                markdown,
                chars: values(&found, &["--chars"]).pop().map_or(text::WHITESPACE, str::as_bytes).to_vec(),
            }
        }
        "mixed-line-ending" => {
            FileCheck::LineEndings(match values(&parse(args, &[], &["-f", "--fix"])?, &["-f", "--fix"]).pop() {
                None | Some("auto") => Endings::MostCommon,
                Some("no") => Endings::Report,
                Some("lf") => Endings::Force(b"\n"),
                Some("crlf") => Endings::Force(b"\r\n"),
                Some("cr") => Endings::Force(b"\r"),
                Some(_) => return None,
            })
        }
        "check-merge-conflict" => {
            FileCheck::MergeConflict { always: !parse(args, &["--assume-in-merge"], &[])?.is_empty() }
        }
        "check-yaml" => {
            let found = parse(args, &["-m", "--multi", "--allow-multiple-documents", "--unsafe"], &[])?;
            FileCheck::Yaml {
                multiple_documents: !found.is_empty(),
                syntax_only: !values(&found, &["--unsafe"]).is_empty(),
            }
        }
        _ if !args.is_empty() => return None,
        "end-of-file-fixer" => FileCheck::EndOfFile,
        "fix-byte-order-marker" => FileCheck::ByteOrderMark,
        "detect-private-key" => FileCheck::PrivateKey,
        "check-executables-have-shebangs" => FileCheck::ExecutableHasShebang,
        "check-shebang-scripts-are-executable" => FileCheck::ShebangIsExecutable,
        "check-json" => FileCheck::Json,
        "check-toml" => FileCheck::Toml,
        "check-xml" => FileCheck::Xml,
        _ => return None,
    })
}

fn repository_check(id: &str, args: &[String]) -> Option<RepositoryCheck> {
    Some(match id {
        "check-added-large-files" => {
            let found = parse(args, &["--enforce-all"], &["--maxkb"])?;
            let max_kb = values(&found, &["--maxkb"]).pop().map_or(Some(500), |text| text.parse().ok())?;
            RepositoryCheck::LargeFiles { max_kb, all: !values(&found, &["--enforce-all"]).is_empty() }
        }
        "no-commit-to-branch" => {
            let found = parse(args, &[], &["-b", "--branch", "-p", "--pattern"])?;
            let names = Some(values(&found, &["-b", "--branch"]))
                .filter(|names| !names.is_empty())
                .unwrap_or_else(|| vec!["master", "main"]);
            let patterns = values(&found, &["-p", "--pattern"])
                .into_iter()
                .map(|pattern| regex::for_names(pattern).ok())
                .collect::<Option<_>>()?;
            RepositoryCheck::Branch { names: names.into_iter().map(str::to_owned).collect(), patterns }
        }
        _ if !args.is_empty() => return None,
        "check-case-conflict" => RepositoryCheck::CaseConflict,
        "check-symlinks" => RepositoryCheck::BrokenLinks,
        "destroyed-symlinks" => RepositoryCheck::DestroyedLinks,
        _ => return None,
    })
}

/// A stock hook, with the keys that its manifest gives it.
pub fn find(id: &str, args: &[String]) -> Option<(HookKeys, Check)> {
    let check = file_check(id, args).map(Check::File).or_else(|| repository_check(id, args).map(Check::Repository))?;
    let types: &[&str] = match &check {
        Check::File(FileCheck::Json) => &["json"],
        Check::File(FileCheck::Toml) => &["toml"],
        Check::File(FileCheck::Xml) => &["xml"],
        Check::File(FileCheck::Yaml { .. }) => &["yaml"],
        Check::File(FileCheck::ExecutableHasShebang) => &["text", "executable"],
        Check::File(_) => &["text"],
        Check::Repository(RepositoryCheck::BrokenLinks) => &["symlink"],
        Check::Repository(_) => &["file"],
    };
    let has_stages = matches!(
        check,
        Check::File(
            FileCheck::TrailingWhitespace { .. }
                | FileCheck::EndOfFile
                | FileCheck::ExecutableHasShebang
                | FileCheck::ShebangIsExecutable
        ) | Check::Repository(RepositoryCheck::LargeFiles { .. } | RepositoryCheck::DestroyedLinks)
    );
    let keys = HookKeys {
        types: Some(Types(TagSet::from_names(types).ok()?)),
        stages: has_stages.then(|| vec![Stage::PreCommit, Stage::PrePush, Stage::Manual]),
        always_run: Some(matches!(check, Check::Repository(RepositoryCheck::Branch { .. }))),
        ..HookKeys::default()
    };
    Some((keys, check))
}

pub fn pygrep(pattern: &str, args: &[String]) -> Result<Check, String> {
    let found = parse(args, &["-i", "--ignore-case", "--multiline", "--negate"], &[])
        .ok_or("pygrep takes only -i, --multiline and --negate")?;
    let has = |flags: &[&str]| !values(&found, flags).is_empty();
    let regex = Box::new(regex::for_bytes(pattern, has(&["-i", "--ignore-case"]), has(&["--multiline"]))?);
    Ok(Check::File(FileCheck::Grep { regex, multiline: has(&["--multiline"]), negate: has(&["--negate"]) }))
}
