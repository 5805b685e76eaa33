//! The checks that run without Python, with their options.

use fancy_regex::Regex;

use super::grep::Grep;
use super::whitespace::EndingRule;
use super::yaml;

/// What a native hook checks.
pub(crate) enum Check {
    File(FileCheck),
    Repository(RepositoryCheck),
}

/// A check that reads one file at a time, and nothing else.
pub(crate) enum FileCheck {
    TrailingWhitespace {
        /// The files in which two spaces at a line's end stay. In lower case; `*` means all.
        markdown_extensions: Vec<String>,
        /// The bytes that count as white space.
        chars: Vec<u8>,
    },
    EndOfFile,
    LineEndings(EndingRule),
    ByteOrderMark,
    MergeConflict {
        /// Look for markers even when git is not in a merge.
        assume_in_merge: bool,
    },
    PrivateKey,
    ExecutableHasShebang,
    ShebangIsExecutable,
    Json,
    Toml,
    Xml,
    Yaml(yaml::Options),
    Grep(Box<Grep>),
}

/// A check that asks git, or compares files with one another.
pub(crate) enum RepositoryCheck {
    LargeFiles(SizeLimit),
    CaseConflict,
    BrokenLinks,
    DestroyedLinks,
    ProtectedBranch {
        names: Vec<String>,
        patterns: Vec<Regex>,
    },
}

/// The options of check-added-large-files.
pub(crate) struct SizeLimit {
    pub max_kb: u64,
    /// The limit holds for all files, and not only for new ones.
    pub enforce_all: bool,
}
