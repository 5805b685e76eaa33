//! Choosing a configure preset of CMakePresets.json for each system.

use std::cmp::Reverse;
use std::path::Path;

use gates_host::{Os, files};
use serde_json::Value;
use tracing::{debug, trace};

use super::build_files::Archs;
use super::preset::{Preset, items};
use super::version::Version;
use crate::commands::init::literal::{is_plain, string};
use crate::commands::init::scan::Scan;
use crate::commands::init::warning::PresetError;
use crate::commands::init::windows_compiler::WindowsCompiler;

const FILE: &str = "CMakePresets.json";

/// More included files than this mean a cycle, which CMake will report.
const MOST_FILES: usize = 64;

/// The chosen presets. There is always one for the system on which `init` runs.
pub(super) struct Presets {
    linux: Option<Preset>,
    windows: Option<Preset>,
    /// The first CMake that can read all the files of presets.
    pub(super) oldest_cmake: Version,
}

impl Presets {
    /// `None` if the project has no presets.
    pub(super) fn choose(scan: &Scan) -> Result<Option<Presets>, PresetError> {
        if !scan.has(FILE) {
            debug!("using no preset, since there is no {FILE}");
            return Ok(None);
        }

        let mut oldest_cmake = Version::new(0, 0);
        let mut written = Vec::new();
        let documents = read_with_includes(scan)?;
        for document in &documents {
            oldest_cmake = oldest_cmake.max(oldest_cmake_for(document));
            written.extend(items(&document["configurePresets"]));
        }

        let candidates: Vec<Preset> = written
            .iter()
            .filter(|preset| preset["hidden"] != true)
            .map(|preset| Preset::resolve(preset, &written))
            .collect();
        let presets = Presets {
            linux: best_for(Os::Linux, &candidates),
            windows: best_for(Os::Windows, &candidates),
            oldest_cmake,
        };

        match presets.of(Os::HERE) {
            Some(_) => Ok(Some(presets)),
            None => Err(PresetError::NoneForThisSystem { file: FILE }),
        }
    }

    /// The value of `vars.preset`, in TOML.
    pub(super) fn names(&self) -> String {
        let names: Vec<String> = self.chosen().map(|preset| string(&preset.name)).collect();

        match names.as_slice() {
            [linux, windows] if linux != windows => {
                format!("{{ linux = {linux}, windows = {windows} }}")
            }
            _ => names[0].clone(),
        }
    }

    /// The name of a chosen preset whose build is not fit for users.
    pub(super) fn one_for_debugging(&self) -> Option<&str> {
        self.chosen()
            .find(|preset| preset.is_debug() || preset.is_instrumented())
            .map(|preset| preset.name.as_str())
    }

    /// The compiler that the preset for Windows names.
    pub(super) fn windows_compiler(&self) -> Option<WindowsCompiler> {
        let program = self.of(Os::Windows)?.compiler()?;
        Some(WindowsCompiler::named(program))
    }

    pub(super) fn archs(&self) -> Archs {
        for preset in self.chosen() {
            if let Some(archs) = preset.variable("CMAKE_CUDA_ARCHITECTURES") {
                return Archs::of_default(archs);
            }
        }
        Archs::Unspecified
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

    pub(super) fn is_multi_config(&self) -> bool {
        self.chosen().any(Preset::is_multi_config)
    }

    /// Whether a chosen preset has inputs besides the project's files.
    pub(super) fn look_outside(&self) -> bool {
        self.chosen().any(Preset::looks_outside)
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

fn read_with_includes(scan: &Scan) -> Result<Vec<Value>, PresetError> {
    let mut documents = Vec::new();
    let mut unread = vec![FILE.to_owned()];

    while documents.len() < MOST_FILES
        && let Some(file) = unread.pop()
    {
        let document = read_document(scan, &file)?;

        // An included path starts from the folder of the file that includes it.
        let folder = Path::new(&file).with_file_name("");
        for include in items(&document["include"]).iter().filter_map(Value::as_str) {
            let include = include.replace("${sourceDir}", &files::slashed(scan.root));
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

/// The fittest preset that runs on a system. Of equally fit ones, the first is taken.
fn best_for(os: Os, candidates: &[Preset]) -> Option<Preset> {
    let system = os.name();

    let mut usable = Vec::new();
    for preset in candidates {
        let name = &preset.name;

        if !is_plain(name) {
            debug!("passed over the preset {name}, whose name cannot stand in a command");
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
