//! From a hook's id and arguments to its native check.

use file_identify::TagSet;

use super::check::{Check, Endings, FileCheck, RepositoryCheck};
use super::whitespace::WHITESPACE;
use crate::Stage;
use crate::pre_commit::config::{HookKeys, Types};
use crate::pre_commit::regex;

/// A hook's arguments, as pairs of a flag and its value. A switch has an empty value.
struct Flags<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Flags<'a> {
    /// `None` if an argument is not among `switches` and `options`, or an option lacks its value.
    fn parse(args: &'a [String], switches: &[&str], options: &[&str]) -> Option<Flags<'a>> {
        let mut words = args.iter().map(String::as_str);
        let mut flags = Vec::new();
        while let Some(word) = words.next() {
            match word.split_once('=') {
                Some((flag, value)) if options.contains(&flag) => flags.push((flag, value)),
                None if options.contains(&word) => {
                    let value = words.next().filter(|value| !value.starts_with('-'))?;
                    flags.push((word, value));
                }
                None if switches.contains(&word) => flags.push((word, "")),
                _ => return None,
            }
        }
        Some(Flags(flags))
    }

    /// Every value of a flag, which may have several `names`.
    fn values(&self, names: &[&str]) -> Vec<&'a str> {
        self.0
            .iter()
            .filter(|(flag, _)| names.contains(flag))
            .map(|(_, value)| *value)
            .collect()
    }

    fn last(&self, names: &[&str]) -> Option<&'a str> {
        self.values(names).pop()
    }

    fn has(&self, names: &[&str]) -> bool {
        self.last(names).is_some()
    }
}

fn trailing_whitespace(args: &[String]) -> Option<FileCheck> {
    let flags = Flags::parse(args, &[], &["--markdown-linebreak-ext", "--chars"])?;
    let mut markdown = Vec::new();
    for list in flags.values(&["--markdown-linebreak-ext"]) {
        for extension in list.split(',') {
            let extension = extension.trim_start_matches('.').to_lowercase();
            if extension.is_empty() || extension.contains(['.', '/', '\\', ':']) {
                return None;
            }

            markdown.push(extension);
        }
    }

    let chars = flags.last(&["--chars"]).map_or(WHITESPACE, str::as_bytes);
    Some(FileCheck::TrailingWhitespace {
        markdown,
        chars: chars.to_vec(),
    })
}

fn file_check(id: &str, args: &[String]) -> Option<FileCheck> {
    Some(match id {
        "trailing-whitespace" => trailing_whitespace(args)?,
        "mixed-line-ending" => {
            let flags = Flags::parse(args, &[], &["-f", "--fix"])?;
            FileCheck::LineEndings(match flags.last(&["-f", "--fix"]) {
                None | Some("auto") => Endings::MostCommon,
                Some("no") => Endings::Report,
                Some("lf") => Endings::Force(b"\n"),
                Some("crlf") => Endings::Force(b"\r\n"),
                Some("cr") => Endings::Force(b"\r"),
                Some(_) => return None,
            })
        }
        "check-merge-conflict" => {
            let flags = Flags::parse(args, &["--assume-in-merge"], &[])?;
            FileCheck::MergeConflict {
                assume_in_merge: flags.has(&["--assume-in-merge"]),
            }
        }
        "check-yaml" => {
            // Each of these allows several documents.
            let switches = ["-m", "--multi", "--allow-multiple-documents", "--unsafe"];
            let flags = Flags::parse(args, &switches, &[])?;
            FileCheck::Yaml {
                multiple_documents: flags.has(&switches),
                syntax_only: flags.has(&["--unsafe"]),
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
            let flags = Flags::parse(args, &["--enforce-all"], &["--maxkb"])?;
            let max_kb = match flags.last(&["--maxkb"]) {
                Some(text) => text.parse().ok()?,
                None => 500,
            };

            RepositoryCheck::LargeFiles {
                max_kb,
                enforce_all: flags.has(&["--enforce-all"]),
            }
        }
        "no-commit-to-branch" => {
            let flags = Flags::parse(args, &[], &["-b", "--branch", "-p", "--pattern"])?;
            let mut names = flags.values(&["-b", "--branch"]);
            if names.is_empty() {
                names = vec!["master", "main"];
            }

            let mut patterns = Vec::new();
            for pattern in flags.values(&["-p", "--pattern"]) {
                patterns.push(regex::for_names(pattern).ok()?);
            }

            RepositoryCheck::Branch {
                names: names.into_iter().map(str::to_owned).collect(),
                patterns,
            }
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
    let check = match file_check(id, args) {
        Some(check) => Check::File(check),
        None => Check::Repository(repository_check(id, args)?),
    };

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
        stages: if has_stages {
            Some(vec![Stage::PRE_COMMIT, Stage::PRE_PUSH, Stage::Manual])
        } else {
            None
        },
        always_run: Some(matches!(
            check,
            Check::Repository(RepositoryCheck::Branch { .. })
        )),
        ..HookKeys::default()
    };
    Some((keys, check))
}

pub fn pygrep(pattern: &str, args: &[String]) -> Result<Check, String> {
    let flags = Flags::parse(
        args,
        &["-i", "--ignore-case", "--multiline", "--negate"],
        &[],
    )
    .ok_or("pygrep takes only -i, --multiline and --negate")?;
    let multiline = flags.has(&["--multiline"]);
    let regex = regex::for_bytes(pattern, flags.has(&["-i", "--ignore-case"]), multiline)?;
    Ok(Check::File(FileCheck::Grep {
        regex: Box::new(regex),
        multiline,
        negate: flags.has(&["--negate"]),
    }))
}
