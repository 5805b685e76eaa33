//! One command that a gate will run, and what its words tell.

use std::path::{Path, PathBuf};

use gates_host::env::Env;
use gates_host::files;

/// With any of these, CMake does something other than configure a build folder.
const OTHER_CMAKE_MODES: [&str; 6] = [
    "--build",
    "--install",
    "-E",
    "-P",
    "--workflow",
    "--version",
];

/// A command, as far as it is known before the run.
pub struct PlannedCommand {
    /// `None` for a built-in or an action, which start no program. Empty if only the run can tell
    /// the program's name.
    pub program: Option<String>,
    /// The arguments that already have a value.
    pub arguments: Vec<String>,
    pub dir: PathBuf,
    pub env: Env,
    /// The command runs whenever the steps before it pass.
    pub is_certain: bool,
    /// Only the run can tell which program or compiler is started, as in `$(command -v cc)`.
    pub has_unknown_program: bool,
}

impl PlannedCommand {
    /// The program's name in lower case, without a folder or `.exe`. Empty if there is none.
    pub fn name(&self) -> String {
        match self.program.as_deref().and_then(file_stem) {
            Some(stem) => stem.to_lowercase(),
            None => String::new(),
        }
    }

    /// The folder that the command configures, if it is CMake and its arguments tell the folder.
    pub fn cmake_build_folder(&self) -> Option<PathBuf> {
        if self.name() != "cmake" || self.has_any_of(&OTHER_CMAKE_MODES) {
            return None;
        }

        let mut words = self.arguments.iter();
        let folder = match words.find_map(|word| word.strip_prefix("-B")) {
            Some("") => words.next()?,
            Some(joined) => joined,
            None if self.names_preset() => return None,
            None => ".",
        };

        Some(files::normalize(&self.dir.join(folder)))
    }

    fn has_any_of(&self, flags: &[&str]) -> bool {
        self.arguments
            .iter()
            .any(|word| flags.contains(&word.as_str()))
    }

    fn names_preset(&self) -> bool {
        self.arguments
            .iter()
            .any(|word| word.starts_with("--preset"))
    }

    /// Each word as a path; of a `NAME=value`, the value. Most of these will name no file.
    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        let words = self.program.iter().chain(&self.arguments);
        words
            .filter_map(|word| word.rsplit('=').next())
            .filter(|value| !value.is_empty())
            .map(|value| files::normalize(&self.dir.join(value)))
    }
}

fn file_stem(program: &str) -> Option<&str> {
    Path::new(program).file_stem()?.to_str()
}
