//! CMake's build folders.

use std::path::{Path, PathBuf};

use super::kinds::{self, file_name, is_within, parent};

use gates_config::plan::commands::PlannedCommand;
use gates_host::scan::{Scan, join};

pub const CACHE: &str = "CMakeCache.txt";

/// A folder comes before those inside it.
pub(crate) fn folders_in(scan: &Scan) -> Vec<String> {
    let caches = scan.files.keys().filter(|name| file_name(name) == CACHE);
    let mut folders: Vec<String> = caches.map(|cache| parent(cache).to_owned()).collect();
    folders.sort();
    folders
}

/// The preset that a command configures, or the workflow that it starts with a configure.
pub(crate) fn preset_of(command: &PlannedCommand) -> Option<&str> {
    if command.name() != "cmake" || command.arguments.iter().any(|word| word == "--build") {
        return None;
    }

    let mut words = command.arguments.iter();
    match words.find_map(|word| word.strip_prefix("--preset"))? {
        "" => words.next().map(String::as_str),
        joined => joined.strip_prefix('='),
    }
}

/// The file that CMake writes each time that it configures a folder.
pub(crate) fn configure_file(folder: &str) -> String {
    join(folder, "CMakeFiles/cmake.check_cache")
}

/// When CMake last finished generating the folder, in nanoseconds since 1970.
pub(crate) fn generated_at(scan: &Scan, folder: &str) -> Option<i64> {
    let last_written = [
        configure_file(folder),
        join(folder, "build.ninja"),
        join(folder, "CMakeFiles/Makefile.cmake"),
    ];
    last_written
        .iter()
        .filter_map(|name| scan.stamp(name))
        .map(|stamp| stamp.mtime)
        .max()
}

/// The file that CMake writes only when it configures a folder that has no cache.
pub(crate) fn first_configure_file(scan: &Scan, folder: &str) -> Option<String> {
    let own = join(folder, "CMakeFiles");
    let mut names = scan.below(&own).map(|(name, _)| name);
    names
        .find(|name| file_name(name) == "CMakeSystem.cmake" && parent(parent(name)) == own)
        .cloned()
}

pub(crate) fn is_cmakes_own(name: &str) -> bool {
    name.split('/').any(|part| part == "CMakeFiles") || file_name(name) == CACHE
}

/// Whether a file in the folder can stay when it is configured anew: it takes long to make, and the
/// build tool checks it by itself. `name` is from the folder.
pub(crate) fn outlasts_a_configure(name: &str) -> bool {
    let is_fetched = name
        .split('/')
        .any(|part| part == "_deps" || part.ends_with("-prefix"));
    let is_detection = name
        .strip_prefix("CMakeFiles/")
        .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    let is_for_objects = name
        .split('/')
        .any(|part| part == "CMakeFiles" || part.ends_with(".dir"));
    is_fetched || name.starts_with(".ninja_") || (is_for_objects && !is_detection)
}

/// Whether a file that was written after the configure could be the output of a custom command.
pub(crate) fn may_be_custom_output(name: &str) -> bool {
    let by_the_generator = ["cmake", "ninja", "vcxproj", "filters", "sln"]
        .contains(&kinds::extension(name))
        || kinds::is_makefile(name)
        || name == "compile_commands.json"
        || is_within(name, ".cmake");
    !by_the_generator
        && !outlasts_a_configure(name)
        && !is_cmakes_own(name)
        && !is_within(name, "Testing")
}

/// The compilers that the folder uses, and the files that make it configure again. CMake's own
/// modules are left out, since they change with the program.
pub(crate) fn inputs_of(folder: &Path) -> Vec<PathBuf> {
    let read = |name: &str| {
        String::from_utf8_lossy(&std::fs::read(folder.join(name)).unwrap_or_default()).into_owned()
    };

    let mut written = compilers_in(&read(CACHE));
    written.extend(listed_for_ninja(&read("build.ninja")));
    written.extend(listed_for_make(&read("CMakeFiles/Makefile.cmake")));

    // Visual Studio's.
    written.extend(
        read("CMakeFiles/generate.stamp.depend")
            .lines()
            .skip(1)
            .map(str::to_owned),
    );
    let is_cmakes_module = |path: &String| {
        path.contains("/share/cmake")
            && (path.contains("/Modules/") || path.contains("/Templates/"))
    };

    written
        .iter()
        .filter(|path| !is_cmakes_module(path))
        .map(|path| folder.join(path))
        .collect()
}

fn compilers_in(cache: &str) -> Vec<String> {
    let compiler = |line: &str| {
        let (name, rest) = line.strip_prefix("CMAKE_")?.split_once(':')?;
        let path = rest.split_once('=')?.1;
        (name.ends_with("_COMPILER") && Path::new(path).is_absolute()).then(|| path.to_owned())
    };
    cache.lines().filter_map(compiler).collect()
}

fn listed_for_ninja(manifest: &str) -> Vec<String> {
    let rule = manifest
        .split_once(": RERUN_CMAKE ")
        .and_then(|(_, rest)| rest.lines().next())
        .unwrap_or_default();

    // A NUL stands for a space inside a name.
    let rule = rule
        .replace("$ ", "\0")
        .replace("$:", ":")
        .replace("$$", "$");
    rule.split(' ')
        .filter(|word| !["|", ""].contains(word))
        .map(|word| word.replace('\0', " "))
        .collect()
}

fn listed_for_make(script: &str) -> Vec<String> {
    let list = script
        .split_once("set(CMAKE_MAKEFILE_DEPENDS")
        .map_or("", |(_, rest)| rest);
    let quoted = list
        .lines()
        .skip(1)
        .map_while(|line| line.trim().strip_prefix('"')?.strip_suffix('"'));
    quoted.map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_generators_list_is_read() {
        let ninja = "build build.ninja: RERUN_CMAKE | C$:/my$ app/CMakeLists.txt CMakeCache.txt\n  pool = console\n";
        assert_eq!(
            listed_for_ninja(ninja),
            ["C:/my app/CMakeLists.txt", "CMakeCache.txt"]
        );
        let make = "set(CMAKE_MAKEFILE_DEPENDS\n  \"CMakeCache.txt\"\n  \"/my app/v.h.in\"\n  )\nset(OTHER\n  \"x\"\n";
        assert_eq!(listed_for_make(make), ["CMakeCache.txt", "/my app/v.h.in"]);
    }

    #[test]
    fn only_a_configure_names_a_folder() {
        let folder_of = |line: &str| {
            let arguments = line.split(' ').map(str::to_owned).collect();
            let program = Some("cmake".to_owned());
            let command = PlannedCommand {
                program,
                arguments,
                dir: "here".into(),
                env: Default::default(),
                is_certain: true,
                has_unknown_program: false,
            };
            command
                .cmake_build_folder()
                .map(|folder| gates_host::files::slashed(&folder))
        };

        let found = ["-S . -B out", "-Bout", "..", "--preset x", "--build out"].map(folder_of);
        assert_eq!(
            found.each_ref().map(Option::as_deref),
            [Some("here/out"), Some("here/out"), Some("here"), None, None]
        );
    }
}
