//! What can be read from a Makefile's text.

use tracing::debug;

use crate::commands::init::literal::is_plain;
use crate::commands::init::scan::Scan;

/// The files that GNU make looks for, in its order.
const NAMES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];

pub(crate) struct Makefile {
    /// With continued lines joined.
    text: String,
}

/// A variable that a Makefile sets to a path in `/usr/local/cuda`.
pub(super) struct ToolkitPath<'a> {
    pub(super) variable: &'a str,
    /// What follows the toolkit's folder, such as `/bin/nvcc`. Empty for that folder itself.
    pub(super) rest: &'a str,
}

/// The first line of a rule.
struct Rule<'a> {
    targets: &'a str,
    prerequisites: &'a str,
}

impl Makefile {
    pub(crate) fn find(scan: &Scan) -> Option<Makefile> {
        for name in NAMES {
            if let Some(text) = scan.read_build_file(name) {
                debug!("found {name}");
                return Some(Makefile::of(&with_included_files(scan, text)));
            }
        }
        None
    }

    pub(crate) fn of(text: &str) -> Makefile {
        let text = text.replace("\r\n", "\n").replace("\\\n", " ");
        Makefile { text }
    }

    /// Whether it has targets that are named like gates. Such a Makefile drives the whole build,
    /// whatever other build files there are.
    pub(crate) fn has_targets_for_gates(&self) -> bool {
        // After a build in the source folder, CMake's own Makefile is there, with a `package`.
        if self.text.starts_with("# CMAKE generated") {
            return false;
        }

        self.has_target("package") || self.has_target("build-deps")
    }

    pub(super) fn has_target(&self, target: &str) -> bool {
        self.rules().any(|rule| has_word(rule.targets, target))
    }

    /// The target that runs the tests.
    pub(crate) fn test_target(&self) -> Option<&'static str> {
        self.test_targets().next()
    }

    /// Whether the first rule, which is the default one, is that of the tests.
    pub(super) fn tests_by_default(&self) -> bool {
        let mut targets = self.rules().map(|rule| rule.targets.trim());
        let first = targets.find(|target| !target.starts_with('.'));
        first.is_some() && first == self.test_target()
    }

    /// The targets that may run tests, the likeliest first.
    pub(super) fn test_targets(&self) -> impl Iterator<Item = &'static str> {
        let names = ["test", "check", "tests"].into_iter();
        names.filter(|target| self.has_target(target))
    }

    /// The arguments that have make run a target's recipe, even if a folder has the same name.
    pub(super) fn goal(&self, target: &str) -> String {
        if self.is_phony(target) {
            target.to_owned()
        } else {
            format!("--eval=.PHONY:{target} {target}")
        }
    }

    pub(super) fn words(&self) -> impl Iterator<Item = &str> {
        self.text.split_whitespace()
    }

    /// Whether the text has this anywhere, even as a part of a word.
    pub(super) fn mentions(&self, part: &str) -> bool {
        self.text.contains(part)
    }

    pub(crate) fn uses_variable(&self, name: &str) -> bool {
        self.mentions(&format!("$({name})")) || self.mentions(&format!("${{{name}}}"))
    }

    pub(super) fn fixed_toolkit_paths(&self) -> Vec<ToolkitPath<'_>> {
        self.text.lines().filter_map(ToolkitPath::of_line).collect()
    }

    fn is_phony(&self, target: &str) -> bool {
        self.rules()
            .any(|rule| rule.targets.trim() == ".PHONY" && has_word(rule.prerequisites, target))
    }

    fn rules(&self) -> impl Iterator<Item = Rule<'_>> {
        self.text.lines().filter_map(Rule::of_line)
    }
}

impl Rule<'_> {
    fn of_line(line: &str) -> Option<Rule<'_>> {
        let (targets, prerequisites) = line.split_once(':')?;

        let is_recipe_or_comment = targets.starts_with(['\t', '#']);
        let is_assignment = targets.contains('=') || prerequisites.starts_with('=');
        if is_recipe_or_comment || is_assignment {
            return None;
        }

        Some(Rule {
            targets,
            prerequisites,
        })
    }
}

impl ToolkitPath<'_> {
    fn of_line(line: &str) -> Option<ToolkitPath<'_>> {
        let (before, value) = line.split_once('=')?;
        let variable = before.trim_end_matches([':', '?']).trim();
        let suffix = value.trim().strip_prefix("/usr/local/cuda")?;

        // Only one plain word can be replaced on make's command line, and `+=` cannot be at all.
        let both = format!("{variable}{suffix}");
        if !is_plain(&both) || both.contains([' ', '+']) {
            return None;
        }

        // The folder's name may go on with a version, as in `cuda-12.4`.
        let rest = match suffix.find('/') {
            Some(slash) => &suffix[slash..],
            None => "",
        };
        Some(ToolkitPath { variable, rest })
    }
}

/// Appends the files that the text includes by a plain name.
fn with_included_files(scan: &Scan, text: String) -> String {
    let mut whole = text.clone();
    for line in text.lines() {
        if let Some(names) = line.trim_start_matches('-').strip_prefix("include ") {
            for included in names
                .split_whitespace()
                .filter_map(|name| scan.read_build_file(name))
            {
                whole += "\n";
                whole += &included;
            }
        }
    }
    whole
}

fn has_word(text: &str, word: &str) -> bool {
    text.split_whitespace().any(|own| own == word)
}
