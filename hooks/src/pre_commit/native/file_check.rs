//! One check on the content of one file.

use std::io::{self, BufReader};

use encoding_rs::{Encoding, UTF_8};
use gates_host::cancel::CancelToken;
use gates_host::git::Repo;

use super::check::{Endings, FileCheck};
use super::content::FileContent;
use super::finding::Problem;
use super::search::Grep;
use super::whitespace::{self, Fix};
use super::{json, markup, search, yaml};
use crate::pre_commit::tree::TrackedFile;

const UTF_8_BOM: &[u8] = b"\xef\xbb\xbf";
/// The parsers cannot be interrupted, so from this size on they run on a thread that a cancel can abandon.
const DETACHED_PARSE_BYTES: usize = 256 << 10;

/// The default is a pass.
#[derive(Default)]
pub struct CheckResult<'a> {
    pub problems: Vec<Problem>,
    pub fix: Option<Fix<'a>>,
}

impl<'a> CheckResult<'a> {
    fn unfixable(problem: Problem) -> Self {
        CheckResult {
            problems: vec![problem],
            fix: None,
        }
    }

    fn fixable(problem: Problem, fix: Fix<'a>) -> Self {
        CheckResult {
            problems: vec![problem],
            fix: Some(fix),
        }
    }

    fn parsed(result: Result<(), Problem>) -> Self {
        match result {
            Ok(()) => CheckResult::default(),
            Err(problem) => CheckResult::unfixable(problem),
        }
    }
}

pub struct FileChecker<'a> {
    pub file: &'a TrackedFile,
    pub content: &'a FileContent,
    pub repo: Option<&'a Repo>,
    pub cancel: &'a CancelToken,
    /// The result depends on git's settings as well as on the file, so it must not be cached.
    pub asked_git: bool,
}

impl FileChecker<'_> {
    pub fn run<'c>(&mut self, check: &'c FileCheck) -> io::Result<CheckResult<'c>> {
        let content = self.content;
        match check {
            FileCheck::TrailingWhitespace { markdown, chars } => {
                self.trailing_whitespace(markdown, chars)
            }
            FileCheck::EndOfFile => self.end_of_file(),
            FileCheck::LineEndings(rule) => self.line_endings(*rule),
            FileCheck::ByteOrderMark => {
                if !content.starts_with(UTF_8_BOM)? {
                    return Ok(CheckResult::default());
                }

                let fix = Fix::Splice {
                    keep: UTF_8_BOM.len() as u64..content.len(),
                    append: b"",
                };
                Ok(CheckResult::fixable(Problem::at(1, "byte order mark"), fix))
            }
            FileCheck::PrivateKey => match search::private_key(content)? {
                Some(line) => Ok(CheckResult::unfixable(Problem::at(line, "private key"))),
                None => Ok(CheckResult::default()),
            },
            FileCheck::ExecutableHasShebang => {
                if content.starts_with(b"#!")? {
                    return Ok(CheckResult::default());
                }

                let message = "executable, but without #!; run `chmod -x`, or `git add --chmod=-x`";
                Ok(CheckResult::unfixable(Problem::at(1, message)))
            }
            FileCheck::ShebangIsExecutable => {
                if !content.starts_with(b"#!")? {
                    return Ok(CheckResult::default());
                }

                let message = "has #!, but is not executable in git; run `git add --chmod=+x`";
                Ok(CheckResult::unfixable(Problem::at(1, message)))
            }
            FileCheck::MergeConflict { .. } => Ok(CheckResult {
                problems: search::conflict_markers(content)?,
                fix: None,
            }),
            &FileCheck::Grep {
                ref regex,
                multiline,
                negate,
            } => self.grep(Grep {
                regex,
                multiline,
                negate,
                as_lf: false,
            }),
            FileCheck::Json => self.json(),
            FileCheck::Toml => self.parse_whole(markup::toml),
            FileCheck::Xml => self.parse_whole(markup::xml),
            &FileCheck::Yaml {
                multiple_documents,
                syntax_only,
            } => self.parse_whole(move |bytes| yaml::check(bytes, multiple_documents, syntax_only)),
        }
    }

    /// Whether git turns this file's CRLF into LF. Such a CRLF is accepted, so that all systems agree.
    fn git_stores_lf(&mut self) -> io::Result<bool> {
        self.asked_git = true;
        match self.repo {
            Some(repo) => repo.stores_lf(&self.file.entry),
            None => Ok(false),
        }
    }

    fn trailing_whitespace<'c>(
        &self,
        markdown_extensions: &[String],
        chars: &'c [u8],
    ) -> io::Result<CheckResult<'c>> {
        let extension = self.file.path.extension().unwrap_or_default();
        let markdown = markdown_extensions
            .iter()
            .any(|known| known == "*" || extension.eq_ignore_ascii_case(known));
        let Some(line) = whitespace::trailing_whitespace(self.content, markdown, chars)? else {
            return Ok(CheckResult::default());
        };

        Ok(CheckResult::fixable(
            Problem::at(line, "trailing whitespace"),
            Fix::Trim { markdown, chars },
        ))
    }

    fn end_of_file(&mut self) -> io::Result<CheckResult<'static>> {
        let content = self.content;
        let missing_ending = || -> io::Result<&'static [u8]> {
            let has_crlf = whitespace::count_endings(content)?.crlf > 0;
            if has_crlf && self.git_stores_lf()? {
                Ok(b"\r\n")
            } else {
                Ok(b"\n")
            }
        };

        let Some(fix) = whitespace::end_of_file(content, missing_ending)? else {
            return Ok(CheckResult::default());
        };

        let last_line = content.line_at(content.len() - 1)?;
        Ok(CheckResult::fixable(
            Problem::at(last_line, "the file must end with exactly one line end"),
            fix,
        ))
    }

    fn line_endings(&mut self, rule: Endings) -> io::Result<CheckResult<'static>> {
        let counts = whitespace::count_endings(self.content)?;
        let Some(wanted) = whitespace::wanted_ending(&counts, rule) else {
            return Ok(CheckResult::default());
        };

        let allows_lf = !matches!(rule, Endings::Force(b"\r" | b"\r\n"));
        if counts.cr == 0 && allows_lf && self.git_stores_lf()? {
            return Ok(CheckResult::default());
        }

        let problem = Problem::in_file("mixed or unwanted line endings");
        if rule == Endings::Report {
            return Ok(CheckResult::unfixable(problem));
        }

        Ok(CheckResult::fixable(problem, Fix::Endings(wanted)))
    }

    fn grep(&mut self, grep: Grep) -> io::Result<CheckResult<'static>> {
        let mut problems = grep.run(self.content, self.cancel)?;
        if self
            .content
            .find(|piece| Ok(memchr::memchr(b'\r', piece.bytes)))?
            .is_some()
        {
            let as_stored = Grep {
                as_lf: true,
                ..grep
            }
            .run(self.content, self.cancel)?;
            // Asking git starts a process, so it is asked only where its answer matters.
            if as_stored.len() != problems.len() && self.git_stores_lf()? {
                problems = as_stored;
            }
        }

        Ok(CheckResult {
            problems,
            fix: None,
        })
    }

    fn json(&self) -> io::Result<CheckResult<'static>> {
        if Encoding::for_bom(&self.content.slice(0, 3)?).is_some() {
            return self.parse_whole(|bytes| json::check(markup::decode(UTF_8, bytes)?.as_bytes()));
        }

        let stream = BufReader::new(self.content.reader(0)?);
        Ok(CheckResult::parsed(json::check(stream)))
    }

    fn parse_whole(
        &self,
        parse: impl FnOnce(&[u8]) -> Result<(), Problem> + Send + 'static,
    ) -> io::Result<CheckResult<'static>> {
        let bytes = self.content.slice(0, u64::MAX)?;
        if bytes.len() < DETACHED_PARSE_BYTES {
            return Ok(CheckResult::parsed(parse(&bytes)));
        }

        let bytes = bytes.into_owned();
        self.cancel
            .detach(move || CheckResult::parsed(parse(&bytes)))
    }
}
