//! The configure presets of CMakePresets.json: which can be offered, and which make a release.

use std::cmp::Reverse;
use std::path::Path;

use gates_host::{Os, files};
use serde_json::Value;
use tracing::{debug, trace};

use super::preset::{Preset, items};
use super::version::Version;
use crate::commands::init::builds;
use crate::commands::init::literal::{is_plain, string};
use crate::commands::init::scan::Scan;
use crate::commands::init::warning::PresetError;
use crate::commands::init::windows_compiler::WindowsCompiler;

const FILE: &str = "CMakePresets.json";

/// More included files than this mean a cycle, which CMake will report.
const MOST_FILES: usize = 64;

/// Empty for a project without presets.
#[derive(Default)]
pub(super) struct Presets {
    /// Those that run on Linux or Windows.
    offered: Vec<Preset>,
    /// For each system, the one for a release. There is none unless this system has one.
    linux: Option<Preset>,
    windows: Option<Preset>,
    /// The first CMake that can read all the files of presets.
    pub(super) oldest_cmake: Version,
}

impl Presets {
    pub(super) fn read(scan: &Scan) -> Result<Presets, PresetError> {
        let mut presets = Presets::default();
        if !scan.has(FILE) {
            debug!("using no preset, since there is no {FILE}");
            return Ok(presets);
        }

        let mut written = Vec::new();
        let documents = read_with_includes(scan)?;
        for document in &documents {
            presets.oldest_cmake = presets.oldest_cmake.max(oldest_cmake_for(document));
            written.extend(items(&document["configurePresets"]));
        }

        for preset in written.iter().filter(|preset| preset["hidden"] != true) {
            let preset = Preset::resolve(preset, &written);
            if can_name_a_folder(&preset.name)
                && (preset.runs_on(Os::Linux) || preset.runs_on(Os::Windows))
            {
                presets.offered.push(preset);
            }
        }

        if best_for(Os::HERE, &presets.offered).is_some() {
            presets.linux = best_for(Os::Linux, &presets.offered);
            presets.windows = best_for(Os::Windows, &presets.offered);
        }
        Ok(presets)
    }

    /// The names that the param `build` takes too.
    pub(super) fn offered(&self) -> Vec<&str> {
        self.offered
            .iter()
            .map(|preset| preset.name.as_str())
            .collect()
    }

    pub(super) fn offered_for_debugging(&self) -> Vec<&str> {
        let presets = self.offered.iter().filter(|preset| preset.is_debug());
        presets.map(|preset| preset.name.as_str()).collect()
    }

    /// The value of `vars.preset`, in TOML.
    pub(super) fn names_for_release(&self) -> Option<String> {
        let names: Vec<String> = self.chosen().map(|preset| string(&preset.name)).collect();

        match names.as_slice() {
            [linux, windows] if linux != windows => {
                Some(format!("{{ linux = {linux}, windows = {windows} }}"))
            }
            _ => names.first().cloned(),
        }
    }

    /// Whether the presets for a release have a build type of their own, such as RelWithDebInfo.
    pub(super) fn choose_the_release_type(&self) -> bool {
        let has_type = |preset: &Preset| preset.variable("CMAKE_BUILD_TYPE").is_some();
        self.chosen().next().is_some() && self.chosen().all(has_type)
    }

    /// The compiler that the preset for Windows names.
    pub(super) fn windows_compiler(&self) -> Option<WindowsCompiler> {
        let program = self.of(Os::Windows)?.compiler()?;
        Some(WindowsCompiler::named(program))
    }

    /// The systems whose preset gives a value to a variable with this ending.
    pub(super) fn systems_that_set(&self, ending: &str) -> Vec<Os> {
        let mut systems = Vec::new();

        for os in [Os::Linux, Os::Windows] {
            if let Some(preset) = self.of(os)
                && preset.sets_variable_ending_in(ending)
            {
                systems.push(os);
            }
        }
        systems
    }

    pub(super) fn any_is_multi_config(&self) -> bool {
        self.offered.iter().any(Preset::is_multi_config)
    }

    pub(super) fn release_is_multi_config(&self) -> bool {
        self.chosen().any(Preset::is_multi_config)
    }

    fn of(&self, os: Os) -> Option<&Preset> {
        match os {
            Os::Linux => self.linux.as_ref(),
            Os::Windows => self.windows.as_ref(),
        }
    }

    fn chosen(&self) -> impl Iterator<Item = &Preset> {
        self.linux.iter().chain(&self.windows)
    }
}

/// Each build has a folder of its name, beside those of the shipped build and the dependencies.
fn can_name_a_folder(name: &str) -> bool {
    is_plain(name) && !name.contains(['/', ',']) && !builds::is_reserved(name)
}

fn read_with_includes(scan: &Scan) -> Result<Vec<Value>, PresetError> {
    let mut documents = Vec::new();
    let mut unread = vec![scan.build_file(FILE)];

    while documents.len() < MOST_FILES
        && let Some(file) = unread.pop()
    {
        let document = read_document(scan, &file)?;

        // An included path starts from the folder of the file that includes it.
        let folder = Path::new(&file).with_file_name("");
        for include in items(&document["include"]).iter().filter_map(Value::as_str) {
            let include = include.replace(
                "${sourceDir}",
                &files::slashed(&scan.root.join(scan.source())),
            );
            unread.push(files::slashed(&folder.join(include)));
        }

        documents.push(document);
    }
    Ok(documents)
}

fn read_document(scan: &Scan, file: &str) -> Result<Value, PresetError> {
    let file = file.to_owned();
    let Some(text) = scan.read(&file) else {
        return Err(PresetError::Unreadable { file });
    };

    serde_json::from_str(&text).map_err(|source| PresetError::NotJson { file, source })
}

/// The first CMake that knows the document's format, or a later one if the document asks for it.
fn oldest_cmake_for(document: &Value) -> Version {
    let for_format = match document["version"].as_u64() {
        None | Some(0..=3) => Version::new(3, 21),
        Some(4) => Version::new(3, 23),
        Some(5) => Version::new(3, 24),
        Some(6) => Version::new(3, 25),
        Some(7) => Version::new(3, 27),
        Some(8) => Version::new(3, 28),
        Some(9) => Version::new(3, 30),
        Some(10) => Version::new(3, 31),
        Some(_) => Version::new(4, 3),
    };

    // The format lets each number be left out.
    let stated = &document["cmakeMinimumRequired"];
    let major = stated["major"].as_u64().unwrap_or(0);
    let minor = stated["minor"].as_u64().unwrap_or(0);

    for_format.max(Version::new(major as u32, minor as u32))
}

/// The fittest preset for a release that runs on a system. Of equally fit ones, the first is taken.
fn best_for(os: Os, candidates: &[Preset]) -> Option<Preset> {
    let system = os.name();

    let mut usable = Vec::new();
    for preset in candidates {
        let name = &preset.name;

        if preset.is_debug() || preset.is_instrumented() {
            debug!("passed over the preset {name}, whose build is not one for users");
        } else if !preset.runs_on(os) {
            debug!("passed over the preset {name} for {system}, since it is for another system");
        } else {
            trace!("the preset {name} scores {} for {system}", preset.fitness());
            usable.push(preset);
        }
    }

    let Some(best) = usable
        .into_iter()
        .min_by_key(|preset| Reverse(preset.fitness()))
    else {
        debug!("found no preset for {system}");
        return None;
    };

    debug!(
        "picked the preset {} for {system}, as the fittest for a release",
        best.name
    );
    Some(best.clone())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn only_on(system: &str) -> Value {
        json!({"type": "equals", "lhs": "${hostSystemName}", "rhs": system})
    }

    #[test]
    fn each_system_gets_an_optimised_preset_that_runs_there() {
        let written = [
            json!({"name": "a", "cacheVariables": {"CMAKE_BUILD_TYPE": "Debug"}}),
            json!({"name": "ci-asan"}),
            json!({"name": "ci-checked", "environment": {"CFLAGS": "-fsanitize=address"}}),
            json!({"name": "ci-release", "toolchainFile": "$env{VCPKG_ROOT}/vcpkg.cmake"}),
            json!({"name": "b", "inherits": ["b", "b"], "condition": only_on("Darwin")}),
            json!({
                "name": "c",
                "inherits": "a",
                "condition": only_on("Windows"),
                "cacheVariables": {"CMAKE_BUILD_TYPE": {"value": "Release"}},
            }),
            json!({"name": "d", "inherits": ["c", "a"], "condition": only_on("Linux")}),
        ];
        let all = Vec::from_iter(&written);
        let candidates = Vec::from_iter(written.iter().map(|preset| Preset::resolve(preset, &all)));

        assert_eq!(best_for(Os::Linux, &candidates).unwrap().name, "d");
        assert_eq!(best_for(Os::Windows, &candidates).unwrap().name, "c");
    }
}
