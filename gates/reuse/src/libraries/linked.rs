//! The libraries that commands, variables and build descriptions hand to a linker.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use gates_config::plan::commands::PlannedCommand;
use gates_host::{Os, files, text};

use super::words::{self, MakeVariables};
use super::{has_ending, is_shared_library};

const FLAG_VARIABLES: [&str; 6] = [
    "LDFLAGS",
    "LDLIBS",
    "LIBS",
    "NVCC_APPEND_FLAGS",
    "LINK",
    "_LINK_",
];
const FOLDER_VARIABLES: [&str; 2] = ["LIBRARY_PATH", "LIB"];

/// Linkers search these unasked, and the system's packages do not cover them.
const DEFAULT_FOLDERS: [&str; 2] = ["/usr/local/lib", "/usr/local/lib64"];

/// Far above the `build.ninja` of a large project.
const LARGEST_DESCRIPTION: u64 = 256 << 20;

pub(super) fn libraries(
    root: &Path,
    commands: &[PlannedCommand],
    touched: &[&str],
) -> BTreeSet<PathBuf> {
    let mut links = Links::default();
    for command in commands.iter().filter(|command| command.program.is_some()) {
        links.add_command(command);
    }

    let mut makefiles = Vec::new();
    for name in touched {
        let Some(kind) = Description::named(name) else {
            continue;
        };
        let path = root.join(name);
        let Some(text) = read_description(&path) else {
            continue;
        };

        let dir = working_folder(&path).to_owned();
        match kind {
            Description::Makefile => makefiles.push((dir, text)),
            Description::Commands => links.add_text(&text, &dir),
        }
    }

    // One makefile may use the variables of another.
    let variables = MakeVariables::of(makefiles.iter().map(|(_, text)| text.as_str()), commands);
    for (dir, text) in &makefiles {
        for word in variables.words_of(text) {
            links.add_word(&word, dir);
        }
    }

    links.into_files()
}

enum Description {
    Makefile,
    /// Command lines, with their paths written out.
    Commands,
}

impl Description {
    fn named(name: &str) -> Option<Description> {
        let file_name = name.rsplit('/').next()?;
        match file_name.rsplit_once('.') {
            Some((_, "ninja" | "rsp" | "vcxproj") | ("link", "txt")) => Some(Description::Commands),
            Some((_, "mk" | "mak") | ("Makefile" | "Make", _)) => Some(Description::Makefile),
            None if ["Makefile", "makefile", "GNUmakefile"].contains(&file_name) => {
                Some(Description::Makefile)
            }
            _ => None,
        }
    }
}

fn read_description(path: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    let file = files::open_regular(path).ok()?;
    file.take(LARGEST_DESCRIPTION)
        .read_to_end(&mut bytes)
        .ok()?;

    // MSBuild writes its response files in UTF-16.
    Some(text::decode(&bytes).text.into_owned())
}

/// Where the commands of a description run. CMake keeps some in folders below that.
fn working_folder(description: &Path) -> &Path {
    let mut above = description.ancestors();
    let inside = above.find(|folder| folder.ends_with("CMakeFiles"));
    inside
        .unwrap_or(description)
        .parent()
        .unwrap_or(description)
}

/// A flag whose value is the next word.
#[derive(Clone, Copy)]
enum Flag {
    Folder,
    Library,
}

/// What all links of a gate name. Flags and libraries often come from different places, so each
/// name is looked for in each folder.
#[derive(Default)]
struct Links {
    paths: BTreeSet<PathBuf>,
    folders: BTreeSet<PathBuf>,
    file_names: BTreeSet<String>,
    open_flag: Option<Flag>,
}

impl Links {
    fn add_command(&mut self, command: &PlannedCommand) {
        for argument in &command.arguments {
            self.add_word(argument, &command.dir);

            // As in `make LIBS="-L/opt/lib -lz"`, or `sh -c "..."`.
            if argument.contains([' ', '=', ',', ';']) {
                self.add_text(argument, &command.dir);
            }
        }

        for flags in FLAG_VARIABLES
            .iter()
            .filter_map(|name| command.env.text(name))
        {
            self.add_text(flags, &command.dir);
        }
        for folder in FOLDER_VARIABLES
            .iter()
            .flat_map(|name| command.env.folders(name))
        {
            self.folders
                .insert(files::normalize(&command.dir.join(folder)));
        }
    }

    fn add_text(&mut self, text: &str, dir: &Path) {
        for line in words::lines_about_libraries(text) {
            for word in words::split(line) {
                self.add_word(&word, dir);
            }
            self.open_flag = None;
        }
    }

    fn add_word(&mut self, word: &str, dir: &Path) {
        let (flag, value) = match self.open_flag.take() {
            Some(flag) => (Some(flag), word),
            None => split_flag(word),
        };

        match flag {
            Some(_) if value.is_empty() => self.open_flag = flag,
            Some(Flag::Folder) => {
                self.folders.insert(files::normalize(&dir.join(value)));
            }
            Some(Flag::Library) => self.add_name(value),
            None if is_library(word) => {
                self.paths.insert(files::normalize(&dir.join(word)));

                // Microsoft's linker looks for a plain name in its folders.
                if has_ending(word, ".lib") && !word.contains(['/', '\\']) {
                    self.file_names.insert(word.to_owned());
                }
            }
            None => {}
        }
    }

    /// What follows `-l`.
    fn add_name(&mut self, name: &str) {
        if let Some(file_name) = name.strip_prefix(':') {
            self.file_names.insert(file_name.to_owned());
            return;
        }

        self.file_names.insert(format!("lib{name}.a"));
        match Os::HERE {
            Os::Linux => self.file_names.extend([format!("lib{name}.so")]),
            Os::Windows => self
                .file_names
                .extend([format!("{name}.lib"), format!("lib{name}.dll.a")]),
        }
    }

    fn into_files(mut self) -> BTreeSet<PathBuf> {
        if Os::HERE == Os::Linux {
            self.folders.extend(DEFAULT_FOLDERS.map(PathBuf::from));
        }

        if !self.file_names.is_empty() {
            for folder in self.folders.iter().filter(|folder| folder.is_dir()) {
                self.paths
                    .extend(self.file_names.iter().map(|name| folder.join(name)));
            }
        }

        self.paths.retain(|path| path.is_file());
        self.paths
    }
}

fn split_flag(word: &str) -> (Option<Flag>, &str) {
    const MICROSOFTS: &str = "LIBPATH:";

    if let Some(rest) = word.strip_prefix(['-', '/'])
        && let Some((flag, folder)) = rest.split_at_checked(MICROSOFTS.len())
        && flag.eq_ignore_ascii_case(MICROSOFTS)
    {
        return (Some(Flag::Folder), folder);
    }

    match word.split_at_checked(2) {
        Some(("-L", folder)) => (Some(Flag::Folder), folder),
        Some(("-l", name)) => (Some(Flag::Library), name),
        _ => (None, word),
    }
}

fn is_library(word: &str) -> bool {
    word.ends_with(".a") || has_ending(word, ".lib") || is_shared_library(word)
}
