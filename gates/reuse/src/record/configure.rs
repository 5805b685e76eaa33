//! The files outside the repository that a configure has read. No watch sees those.

use std::path::{Path, PathBuf};

use gates_host::activity::parent;

use super::names::file_name;
use super::ninja::{self, text_of_record};

/// The compilers, or the files that make the folder configure again, if `name` is a list of those.
/// CMake's own modules are left out, since they change with the program.
pub(super) fn inputs_in(root: &Path, name: &str) -> Vec<PathBuf> {
    let text = || text_of_record(&root.join(name));
    let mut folder = parent(name);
    let mut written = match file_name(name) {
        "CMakeCache.txt" => compilers_in(&text()),
        "build.ninja" => ninja::inputs_of_manifest(&text()),
        "Makefile.cmake" => {
            folder = parent(folder);
            listed_for_make(&text())
        }
        // Visual Studio's.
        "generate.stamp.depend" => text().lines().skip(1).map(str::to_owned).collect(),
        _ => Vec::new(),
    };

    written.retain(|path| {
        !(path.contains("/share/cmake")
            && (path.contains("/Modules/") || path.contains("/Templates/")))
    });
    written
        .iter()
        .map(|path| root.join(folder).join(path))
        .collect()
}

fn compilers_in(cache: &str) -> Vec<String> {
    let compilers = cache.lines().filter_map(|line| {
        let (name, rest) = line.strip_prefix("CMAKE_")?.split_once(':')?;
        let path = rest.split_once('=')?.1;
        (name.ends_with("_COMPILER") && Path::new(path).is_absolute()).then(|| path.to_owned())
    });
    compilers.collect()
}

fn listed_for_make(script: &str) -> Vec<String> {
    let list = script
        .split_once("set(CMAKE_MAKEFILE_DEPENDS")
        .map_or("", |(_, rest)| rest);
    let lines = list.lines().skip(1);
    let quoted = lines.map_while(|line| line.trim().strip_prefix('"')?.strip_suffix('"'));
    quoted.map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_list_for_make_ends_at_its_bracket() {
        let script = "set(CMAKE_MAKEFILE_DEPENDS\n  \"CMakeCache.txt\"\n  \"/my app/v.h.in\"\n  )\nset(OTHER\n  \"x\"\n";
        assert_eq!(
            super::listed_for_make(script),
            ["CMakeCache.txt", "/my app/v.h.in"]
        );
    }
}
