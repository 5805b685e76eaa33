//! What can be read from a Makefile's text.

use crate::commands::init::new_config::is_plain;
use crate::commands::init::scan::Scan;

pub struct Makefile {
    pub text: String,
}

impl Makefile {
    pub fn find(scan: &Scan) -> Option<Makefile> {
        let text = ["GNUmakefile", "makefile", "Makefile"]
            .into_iter()
            .find_map(|name| scan.read(name))?;
        Some(Makefile {
            text: text.replace("\r\n", "\n").replace("\\\n", " "),
        })
    }

    /// Such a Makefile drives the whole build, whatever else is there.
    pub fn has_targets_for_gates(&self) -> bool {
        // CMake's own has a `package` too, after a build in the source folder.
        (self.has_target("package") || self.has_target("build-deps"))
            && !self.text.starts_with("# CMAKE generated")
    }

    /// The targets and the prerequisites of each rule.
    fn rules(&self) -> impl Iterator<Item = (&str, &str)> {
        let split = self.text.lines().filter_map(|line| line.split_once(':'));
        split.filter(|(names, rest)| {
            !rest.starts_with('=') && !names.starts_with(['\t', '#']) && !names.contains('=')
        })
    }

    pub fn has_target(&self, target: &str) -> bool {
        self.rules().any(|(names, _)| has_word(names, target))
    }

    /// The arguments that have make run a target's recipe, even if a folder has the same name.
    pub fn goal(&self, target: &str) -> String {
        if self
            .rules()
            .any(|(names, rest)| names.trim() == ".PHONY" && has_word(rest, target))
        {
            target.to_owned()
        } else {
            format!("--eval=.PHONY:{target} {target}")
        }
    }

    pub fn uses_variable(&self, name: &str) -> bool {
        self.text.contains(&format!("$({name})")) || self.text.contains(&format!("${{{name}}}"))
    }

    /// The variables that are set to a path in `/usr/local/cuda`, each with the rest of that path.
    pub fn fixed_toolkit_paths(&self) -> Vec<(&str, &str)> {
        let mut found = Vec::new();
        for (name, value) in self.text.lines().filter_map(|line| line.split_once('=')) {
            let name = name.trim_end_matches([':', '?']).trim();
            let Some(after) = value.trim().strip_prefix("/usr/local/cuda") else {
                continue;
            };

            let rest = after.find('/').map_or("", |slash| &after[slash..]);
            if is_plain(&format!("{name}{after}")) && !format!("{name}{after}").contains([' ', '+'])
            {
                found.push((name, rest));
            }
        }
        found
    }
}

fn has_word(text: &str, word: &str) -> bool {
    text.split_whitespace().any(|own| own == word)
}
