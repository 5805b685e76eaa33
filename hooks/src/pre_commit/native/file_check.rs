//! One check on the content of one file.

use std::io::{self, BufReader};

use encoding_rs::Encoding;
use gates_host::cancel::CancelToken;
use gates_host::git::Repo;

use super::check::FileCheck;
use super::content::FileContent;
use super::finding::FileFinding;
use super::grep::{CrLf, Grep};
use super::whitespace::{EndingCounts, EndingRule, FileEnd, Fix, LineEnding, Trim};
use super::{json, search, toml, xml, yaml};
use crate::pre_commit::tree::TreeFile;

const UTF_8_BOM: &[u8] = b"\xef\xbb\xbf";
/// The parsers cannot be interrupted, so from this size on they run on a thread that a cancel can
/// abandon.
const DETACHED_PARSE_BYTES: usize = 256 << 10;

/// What one check has found in one file.
pub(crate) struct CheckResult<'a> {
    pub findings: Vec<FileFinding>,
    pub fix: Option<Fix<'a>>,
}

impl<'a> CheckResult<'a> {
    fn clean() -> Self {
        CheckResult::unfixable(Vec::new())
    }

    fn unfixable(findings: Vec<FileFinding>) -> Self {
        CheckResult {
            findings,
            fix: None,
        }
    }

    fn fixable(finding: FileFinding, fix: Fix<'a>) -> Self {
        CheckResult {
            findings: vec![finding],
            fix: Some(fix),
        }
    }

    fn of_parser(result: Result<(), FileFinding>) -> Self {
        match result {
            Ok(()) => CheckResult::clean(),
            Err(finding) => CheckResult::unfixable(vec![finding]),
        }
    }
}

/// Runs a check on one file. It writes nothing.
pub(crate) struct FileChecker<'a> {
    pub file: &'a TreeFile,
    pub content: &'a FileContent,
    pub repo: Option<&'a Repo>,
    pub cancel: &'a CancelToken,
    /// Set once the result depends on git's settings as well as on the file, so that it must not be
    /// cached.
    pub asked_git: bool,
}

impl FileChecker<'_> {
    pub(crate) fn run<'c>(&mut self, check: &'c FileCheck) -> io::Result<CheckResult<'c>> {
        let result = match check {
            FileCheck::TrailingWhitespace {
                markdown_extensions,
                chars,
            } => self.trailing_whitespace(markdown_extensions, chars)?,
            FileCheck::EndOfFile => self.end_of_file()?,
            FileCheck::LineEndings(rule) => self.line_endings(*rule)?,
            FileCheck::ByteOrderMark => self.byte_order_mark()?,
            FileCheck::MergeConflict { .. } => {
                CheckResult::unfixable(search::conflict_markers(self.content)?)
            }
            FileCheck::PrivateKey => self.private_key()?,
            FileCheck::ExecutableHasShebang => self.require_shebang()?,
            FileCheck::ShebangIsExecutable => self.forbid_shebang()?,
            FileCheck::Json => self.json()?,
            FileCheck::Toml => self.parse_whole(toml::check)?,
            FileCheck::Xml => self.parse_whole(xml::check)?,
            &FileCheck::Yaml(options) => {
                self.parse_whole(move |bytes| yaml::check(bytes, options))?
            }
            FileCheck::Grep(grep) => self.grep(grep)?,
        };

        // Leave a binary file with a text file's extension alone. The Python hook would corrupt it.
        if result.fix.is_some() && self.content.contains(b'\0')? {
            return Ok(CheckResult::clean());
        }
        Ok(result)
    }

    /// Whether git turns this file's CRLF into LF. The checks accept CRLF in such a file, so that
    /// all systems agree. Asking may start a process, so ask only where the answer matters.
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
        let is_markdown = markdown_extensions
            .iter()
            .any(|extension| extension == "*" || self.has_extension(extension));
        let trim = Trim { chars, is_markdown };

        let Some(line) = trim.first_line_to_trim(self.content)? else {
            return Ok(CheckResult::clean());
        };

        let finding = FileFinding::at(line, "trailing whitespace");
        Ok(CheckResult::fixable(finding, Fix::Trim(trim)))
    }

    fn has_extension(&self, wanted: &str) -> bool {
        let extension = self.file.path.extension();
        extension.is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
    }

    fn end_of_file(&mut self) -> io::Result<CheckResult<'static>> {
        let fix = match FileEnd::of(self.content)? {
            FileEnd::Correct => return Ok(CheckResult::clean()),
            FileEnd::MissingEnding => Fix::Append(self.ending_for_last_line()?),
            FileEnd::ExtraEndings { correct_length } => Fix::Keep(0..correct_length),
        };

        let last_line = self.content.line_at(self.content.len() - 1)?;
        let finding = FileFinding::at(last_line, "the file must end with exactly one line end");
        Ok(CheckResult::fixable(finding, fix))
    }

    /// LF, unless git has checked the file out with CRLF.
    fn ending_for_last_line(&mut self) -> io::Result<LineEnding> {
        let has_crlf = EndingCounts::of(self.content)?.crlf > 0;

        if has_crlf && self.git_stores_lf()? {
            Ok(LineEnding::CrLf)
        } else {
            Ok(LineEnding::Lf)
        }
    }

    fn line_endings(&mut self, rule: EndingRule) -> io::Result<CheckResult<'static>> {
        let counts = EndingCounts::of(self.content)?;
        let Some(ending) = counts.ending_to_set(rule) else {
            return Ok(CheckResult::clean());
        };

        if counts.cr == 0 && rule.allows_lf() && self.git_stores_lf()? {
            return Ok(CheckResult::clean());
        }

        let finding = FileFinding::in_file("mixed or unwanted line endings");
        if rule == EndingRule::Report {
            Ok(CheckResult::unfixable(vec![finding]))
        } else {
            Ok(CheckResult::fixable(finding, Fix::SetEndings(ending)))
        }
    }

    fn byte_order_mark(&self) -> io::Result<CheckResult<'static>> {
        if !self.content.starts_with(UTF_8_BOM)? {
            return Ok(CheckResult::clean());
        }

        let fix = Fix::Keep(UTF_8_BOM.len() as u64..self.content.len());
        Ok(CheckResult::fixable(
            FileFinding::at(1, "byte order mark"),
            fix,
        ))
    }

    fn private_key(&self) -> io::Result<CheckResult<'static>> {
        let Some(line) = search::private_key(self.content)? else {
            return Ok(CheckResult::clean());
        };

        Ok(CheckResult::unfixable(vec![FileFinding::at(
            line,
            "private key",
        )]))
    }

    /// The check for a file that is executable.
    fn require_shebang(&self) -> io::Result<CheckResult<'static>> {
        if self.content.starts_with(b"#!")? {
            return Ok(CheckResult::clean());
        }

        let message = "executable, but without #!; run `chmod -x`, or `git add --chmod=-x`";
        Ok(CheckResult::unfixable(vec![FileFinding::at(1, message)]))
    }

    /// The check for a file that is not executable in git.
    fn forbid_shebang(&self) -> io::Result<CheckResult<'static>> {
        if !self.content.starts_with(b"#!")? {
            return Ok(CheckResult::clean());
        }

        let message = "has #!, but is not executable in git; run `git add --chmod=+x`";
        Ok(CheckResult::unfixable(vec![FileFinding::at(1, message)]))
    }

    fn grep(&mut self, grep: &Grep) -> io::Result<CheckResult<'static>> {
        let mut findings = grep.run(self.content, CrLf::AsItIs, self.cancel)?;

        if self.content.contains(b'\r')? {
            let findings_with_lf = grep.run(self.content, CrLf::AsLf, self.cancel)?;
            if findings_with_lf.len() != findings.len() && self.git_stores_lf()? {
                findings = findings_with_lf;
            }
        }

        Ok(CheckResult::unfixable(findings))
    }

    fn json(&self) -> io::Result<CheckResult<'static>> {
        if Encoding::for_bom(&self.content.slice(0, 3)?).is_some() {
            return self.parse_whole(json::check_with_bom);
        }

        let stream = BufReader::new(self.content.reader(0)?);
        Ok(CheckResult::of_parser(json::check(stream)))
    }

    /// Runs a parser that needs the whole file in memory.
    fn parse_whole(
        &self,
        parse: impl FnOnce(&[u8]) -> Result<(), FileFinding> + Send + 'static,
    ) -> io::Result<CheckResult<'static>> {
        let bytes = self.content.whole()?;

        let result = if bytes.len() < DETACHED_PARSE_BYTES {
            parse(&bytes)
        } else {
            let bytes = bytes.into_owned();
            self.cancel.detach(move || parse(&bytes))?
        };
        Ok(CheckResult::of_parser(result))
    }
}
