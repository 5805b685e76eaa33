//! The checks that run without Python, with their options.

use fancy_regex::Regex;

use crate::pre_commit::regex::ContentRegex;

pub enum Check {
    /// Reads one file at a time, and nothing else.
    File(FileCheck),
    /// Asks git, or compares files with one another.
    Repository(RepositoryCheck),
}

pub enum FileCheck {
    TrailingWhitespace {
        markdown: Vec<String>,
        chars: Vec<u8>,
    },
    EndOfFile,
    LineEndings(Endings),
    ByteOrderMark,
    MergeConflict {
        assume_in_merge: bool,
    },
    PrivateKey,
    ExecutableHasShebang,
    ShebangIsExecutable,
    Json,
    Toml,
    Xml,
    Yaml {
        multiple_documents: bool,
        syntax_only: bool,
    },
    Grep {
        regex: Box<ContentRegex>,
        multiline: bool,
        negate: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Endings {
    /// Fails on mixed endings, and fixes nothing.
    Report,
    MostCommon,
    Force(&'static [u8]),
}

pub enum RepositoryCheck {
    LargeFiles {
        max_kb: u64,
        enforce_all: bool,
    },
    CaseConflict,
    BrokenLinks,
    DestroyedLinks,
    Branch {
        names: Vec<String>,
        patterns: Vec<Regex>,
    },
}
