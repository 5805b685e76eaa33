//! Choosing a configure preset of CMakePresets.json for each system.

use std::collections::BTreeMap;
use std::path::Path;

use gates_host::{Os, files};
use serde_json::Value;

use super::build_files::{Archs, Version};
use crate::commands::init::new_config::{is_plain, string};
use crate::commands::init::scan::Scan;
use crate::commands::init::windows_compiler::WindowsCompiler;

const FILE: &str = "CMakePresets.json";
/// More files or ancestors than this mean a cycle, which CMake will report.
const MOST_INCLUDES_OR_PARENTS: usize = 64;

pub struct Presets {
    linux: Option<Preset>,
    windows: Option<Preset>,
    pub oldest_cmake: Version,
}

/// With what it inherits.
#[derive(Clone, Default)]
struct Preset {
    name: String,
    generator: Option<String>,
    condition: Option<Value>,
    variables: BTreeMap<String, String>,
    has_toolchain_file: bool,
    reads_environment: bool,
}

impl Presets {
    /// `None` if the project has no presets. The error says why those that it has are of no use.
    pub fn choose(scan: &Scan) -> Result<Option<Presets>, String> {
        if !scan.has(FILE) {
            return Ok(None);
        }

        let documents = read_with_includes(scan)?;
        let written = Vec::from_iter(
            documents
                .iter()
                .flat_map(|document| items(&document["configurePresets"])),
        );
        let visible = written.iter().filter(|preset| preset["hidden"] != true);
        let candidates = Vec::from_iter(visible.map(|preset| Preset::resolve(preset, &written)));
        let presets = Presets {
            linux: best_for(Os::Linux, &candidates),
            windows: best_for(Os::Windows, &candidates),
            oldest_cmake: documents.iter().map(oldest_cmake).max().unwrap_or_default(),
        };
        let for_this_host = if Os::HERE == Os::Windows {
            &presets.windows
        } else {
            &presets.linux
        };

        if for_this_host.is_none() {
            return Err(format!("{FILE} has none for this system"));
        }
        Ok(Some(presets))
    }

    fn chosen(&self) -> impl Iterator<Item = &Preset> {
        self.linux.iter().chain(&self.windows)
    }

    /// As a TOML value.
    pub fn names(&self) -> String {
        match (&self.linux, &self.windows) {
            (Some(linux), Some(windows)) if linux.name != windows.name => {
                format!(
                    "{{ linux = {}, windows = {} }}",
                    string(&linux.name),
                    string(&windows.name)
                )
            }
            _ => string(self.chosen().next().map_or("", |preset| &preset.name)),
        }
    }

    /// The name of a chosen preset that makes no build for users.
    pub fn one_for_debugging(&self) -> Option<&str> {
        self.chosen()
            .find(|preset| preset.is_debug() || preset.is_instrumented())
            .map(|preset| preset.name.as_str())
    }

    pub fn windows_compiler(&self) -> Option<WindowsCompiler> {
        self.windows
            .as_ref()?
            .compiler()
            .map(WindowsCompiler::named)
    }

    pub fn archs(&self) -> Option<Archs> {
        self.chosen()
            .find_map(|preset| preset.variables.get("CMAKE_CUDA_ARCHITECTURES"))
            .map(|archs| Archs::default_of(archs))
    }

    /// The systems whose preset gives a value to a variable that has this ending.
    pub fn systems_that_set(&self, ending: &str) -> Vec<&'static str> {
        let sets = |preset: &Preset| {
            preset
                .variables
                .iter()
                .any(|(name, value)| name.ends_with(ending) && !value.is_empty())
        };

        let by_system = [("linux", &self.linux), ("windows", &self.windows)];
        by_system
            .into_iter()
            .filter(|(_, preset)| preset.as_ref().is_some_and(sets))
            .map(|(system, _)| system)
            .collect()
    }

    pub fn is_multi_config(&self) -> bool {
        let mut generators = self
            .chosen()
            .filter_map(|preset| preset.generator.as_deref());
        generators.any(|generator| {
            generator.starts_with("Visual Studio") || generator.ends_with("Multi-Config")
        })
    }

    pub fn depend_on_files_alone(&self) -> bool {
        !self
            .chosen()
            .any(|preset| preset.has_toolchain_file || preset.reads_environment)
    }
}

/// The items of a list, or the one value that stands for it.
fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

fn read_with_includes(scan: &Scan) -> Result<Vec<Value>, String> {
    let mut documents = Vec::new();
    let mut unread = vec![FILE.to_owned()];
    while documents.len() < MOST_INCLUDES_OR_PARENTS
        && let Some(name) = unread.pop()
    {
        let text = scan
            .read(&name)
            .ok_or_else(|| format!("{name} cannot be read"))?;
        let document: Value =
            serde_json::from_str(&text).map_err(|error| format!("{name} is no JSON: {error}"))?;
        for include in items(&document["include"]).iter().filter_map(Value::as_str) {
            let include = include.replace("${sourceDir}", &files::slashed(scan.root));
            unread.push(files::slashed(
                &Path::new(&name).with_file_name("").join(include),
            ));
        }

        documents.push(document);
    }
    Ok(documents)
}

fn oldest_cmake(document: &Value) -> Version {
    let by_format = match document["version"].as_u64().unwrap_or(0) {
        0..=3 => (3, 21),
        4 => (3, 23),
        5 => (3, 24),
        6 => (3, 25),
        7 => (3, 27),
        8 => (3, 28),
        9 => (3, 30),
        10 => (3, 31),
        _ => (4, 3),
    };

    let stated = |part: &str| document["cmakeMinimumRequired"][part].as_u64().unwrap_or(0) as u32;
    by_format.max((stated("major"), stated("minor")))
}

/// Of those that are equally fit, the first.
fn best_for(os: Os, candidates: &[Preset]) -> Option<Preset> {
    let usable = candidates
        .iter()
        .filter(|preset| is_plain(&preset.name) && preset.runs_on(os));
    usable.min_by_key(|preset| -preset.fitness()).cloned()
}

impl Preset {
    fn resolve(preset: &Value, all: &[&Value]) -> Preset {
        let mut resolved = Preset {
            name: preset["name"].as_str().unwrap_or_default().to_owned(),
            ..Preset::default()
        };

        // Depth first, since a preset's own value wins, and then its first parent's.
        let mut unvisited = vec![preset];
        for _ in 0..MOST_INCLUDES_OR_PARENTS {
            let Some(next) = unvisited.pop() else { break };
            resolved.inherit(next);
            for parent in items(&next["inherits"]).iter().rev() {
                unvisited.extend(all.iter().find(|other| other["name"] == *parent));
            }
        }
        resolved
    }

    fn inherit(&mut self, parent: &Value) {
        self.generator = self
            .generator
            .take()
            .or_else(|| parent["generator"].as_str().map(str::to_owned));
        self.condition = self
            .condition
            .take()
            .or_else(|| parent.get("condition").cloned());
        for (name, value) in parent["cacheVariables"].as_object().into_iter().flatten() {
            let text = value
                .as_str()
                .or(value["value"].as_str())
                .unwrap_or_default();
            self.variables
                .entry(name.clone())
                .or_insert_with(|| text.to_owned());
        }

        let text = parent.to_string();
        self.has_toolchain_file |=
            text.contains("toolchainFile") || text.contains("TOOLCHAIN_FILE");
        self.reads_environment |= text.contains("env{");
    }

    fn compiler(&self) -> Option<&str> {
        let named = self
            .variables
            .get("CMAKE_CXX_COMPILER")
            .or(self.variables.get("CMAKE_C_COMPILER"));
        let is_mingw = self.generator.as_deref() == Some("MinGW Makefiles");
        named.map(String::as_str).or(is_mingw.then_some("gcc"))
    }

    fn name_has(&self, words: &[&str]) -> bool {
        self.name
            .to_lowercase()
            .split(|c: char| !c.is_alphanumeric())
            .any(|word| words.contains(&word))
    }

    fn runs_on(&self, os: Os) -> bool {
        let generator = self.generator.as_deref().unwrap_or_default();
        if generator == "Xcode"
            || self.name_has(&["android", "darwin", "ios", "mac", "macos", "osx", "wasm"])
        {
            return false;
        }

        let system = if os == Os::Windows {
            "Windows"
        } else {
            "Linux"
        };

        if let Some(holds) = self
            .condition
            .as_ref()
            .and_then(|condition| holds_on(system, condition))
        {
            return holds;
        }

        let is_for_windows = self.name_has(&["win", "win32", "win64", "windows", "msvc", "mingw"])
            || ["Visual Studio", "MinGW", "NMake"]
                .iter()
                .any(|start| generator.starts_with(start))
            || ["cl", "cl.exe"].contains(&self.compiler().unwrap_or_default());
        let is_for_linux = self.name_has(&["linux", "ubuntu", "unix"]);
        if os == Os::Windows {
            !is_for_linux
        } else {
            !is_for_windows
        }
    }

    fn has_build_type(&self, name: &str) -> bool {
        self.variables
            .get("CMAKE_BUILD_TYPE")
            .is_some_and(|own| own == name)
    }

    fn is_debug(&self) -> bool {
        self.has_build_type("Debug") || self.name_has(&["debug"])
    }

    fn is_instrumented(&self) -> bool {
        self.name_has(&[
            "asan",
            "cov",
            "coverage",
            "msan",
            "sanitize",
            "sanitizer",
            "tidy",
            "tsan",
            "ubsan",
        ])
    }

    /// For making a package that users get, on a host of which nothing is known.
    fn fitness(&self) -> i32 {
        let scores = [
            (self.is_instrumented(), -16),
            (self.is_debug(), -8),
            (self.reads_environment, -4),
            (self.name_has(&["ci"]), 2),
            (
                self.has_build_type("Release") || self.name_has(&["release"]),
                1,
            ),
        ];
        scores
            .iter()
            .filter(|(applies, _)| *applies)
            .map(|(_, score)| score)
            .sum()
    }
}

/// `None` for a condition that is about something else than the system.
fn holds_on(system: &str, condition: &Value) -> Option<bool> {
    const SYSTEM: &str = "${hostSystemName}";
    let sides = [&condition["lhs"], &condition["rhs"], &condition["string"]];
    if !sides.iter().any(|side| *side == SYSTEM) {
        return condition.as_bool().or(condition["value"].as_bool());
    }

    let is_named = sides
        .into_iter()
        .chain(items(&condition["list"]))
        .any(|side| side == system);
    match condition["type"].as_str()? {
        "equals" | "inList" => Some(is_named),
        "notEquals" | "notInList" => Some(!is_named),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_system_gets_an_optimised_preset_that_runs_there() {
        let only_on =
            |system: &str| json!({"type": "equals", "lhs": "${hostSystemName}", "rhs": system});

        let written = [
            json!({"name": "a", "cacheVariables": {"CMAKE_BUILD_TYPE": "Debug"}}),
            json!({"name": "ci-asan"}),
            json!({"name": "ci-release", "toolchainFile": "$env{VCPKG_ROOT}/vcpkg.cmake"}),
            json!({"name": "b", "inherits": ["b", "b"], "condition": only_on("Darwin")}),
            json!({"name": "c", "inherits": "a", "condition": only_on("Windows"), "cacheVariables": {"CMAKE_BUILD_TYPE": {"value": "Release"}}}),
            json!({"name": "d", "inherits": ["c", "a"], "condition": only_on("Linux")}),
        ];
        let all = Vec::from_iter(&written);
        let candidates = Vec::from_iter(written.iter().map(|preset| Preset::resolve(preset, &all)));
        assert_eq!(
            [Os::Linux, Os::Windows].map(|os| best_for(os, &candidates).unwrap().name),
            ["d", "c"]
        );
    }
}
