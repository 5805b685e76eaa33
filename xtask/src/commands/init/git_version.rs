//! Whether the project takes its version from git's history, which CI fetches only if it is asked.

use tracing::debug;

use super::scan::Scan;

/// Of the files that may set a version. `akefile` stands for Makefile, makefile and GNUmakefile.
const FILE_ENDINGS: [&str; 12] = [
    "CMakeLists.txt",
    ".cmake",
    "meson.build",
    "configure.ac",
    "akefile",
    ".mk",
    ".sh",
    "setup.py",
    "setup.cfg",
    "pyproject.toml",
    "conanfile.py",
    "build.rs",
];

/// Tools that ask git for the version, in lower case and with `_` for `-`.
const TOOLS: [&str; 9] = [
    "dynamic_versioning",
    "git_describe",
    "git_version_gen",
    "git_versioning",
    "hatch_vcs",
    "setuptools_scm",
    "vcs_tag",
    "versioneer",
    "versioningit",
];

pub(super) fn is_used(scan: &Scan) -> bool {
    for name in scan.ending_in(&FILE_ENDINGS) {
        if scan.read(name).is_some_and(|text| asks_for_history(&text)) {
            debug!("CI gets the whole history, since {name} seems to take a version from it");
            return true;
        }
    }
    false
}

fn asks_for_history(text: &str) -> bool {
    let text = text.to_lowercase().replace('-', "_");
    if TOOLS.iter().any(|tool| text.contains(tool)) {
        return true;
    }

    // As in `${GIT_EXECUTABLE} describe` and `["git", "rev-list"]`.
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    let words = Vec::from_iter(words.filter(|word| !word.is_empty()));
    words.iter().enumerate().any(|(index, word)| {
        let before = &words[index.saturating_sub(4)..index];
        ["describe", "rev_list"].contains(word) && before.iter().any(|it| it.starts_with("git"))
    })
}

#[cfg(test)]
mod tests {
    use super::asks_for_history;

    #[test]
    fn a_query_of_git_counts_and_a_word_in_prose_does_not() {
        assert!(asks_for_history(
            "execute_process(COMMAND ${GIT_EXECUTABLE} describe --tags)"
        ));
        assert!(asks_for_history("requires = ['setuptools-scm']"));
        assert!(!asks_for_history(
            "# These lines describe how to build. Get the code with git."
        ));
    }
}
