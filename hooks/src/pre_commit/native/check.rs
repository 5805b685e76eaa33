//! The checks that run without Python, with their options.

use fancy_regex::Regex;

use crate::pre_commit::regex::ContentRegex;

pub enum Check {
    /// Reads one file at a time, and nothing else.
    File(FileCheck),
    Repository(RepositoryCheck),
}

pub enum FileCheck {
    TrailingWhitespace { markdown: Vec<String>, chars: Vec<u8> },
    EndOfFile,
    LineEndings(Endings),
    ByteOrderMark,
    MergeConflict { always: bool },
    PrivateKey,
    ExecutableHasShebang,
    ShebangIsExecutable,
    Json,
    Toml,
    Xml,
    Yaml { multiple_documents: bool, syntax_only: bool },
    Grep { regex: Box<ContentRegex>, multiline: bool, negate: bool },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Endings {
    Report,
    MostCommon,
    Force(&'static [u8]),
}

pub enum RepositoryCheck {
    LargeFiles { max_kb: u64, all: bool },
    CaseConflict,
    BrokenLinks,
    DestroyedLinks,
    Branch { names: Vec<String>, patterns: Vec<Regex> },
}
