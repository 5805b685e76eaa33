//! One configure preset: what it sets, where it runs, and how fit it is for a release.

use std::collections::BTreeMap;

use gates_host::Os;
use serde_json::Value;

/// More ancestors than this mean a cycle, which CMake will report.
const MOST_ANCESTORS: usize = 64;

/// Words in a preset's name that say which system it is for.
const LINUX_WORDS: [&str; 3] = ["linux", "ubuntu", "unix"];
const WINDOWS_WORDS: [&str; 6] = ["win", "win32", "win64", "windows", "msvc", "mingw"];
const OTHER_SYSTEM_WORDS: [&str; 7] = ["android", "darwin", "ios", "mac", "macos", "osx", "wasm"];

/// How the names of the generators start that only Windows has.
const WINDOWS_GENERATORS: [&str; 3] = ["Visual Studio", "MinGW", "NMake"];

/// Words in a preset's name that say that its build is for finding bugs.
const INSTRUMENTED_WORDS: [&str; 9] = [
    "asan",
    "cov",
    "coverage",
    "msan",
    "sanitize",
    "sanitizer",
    "tidy",
    "tsan",
    "ubsan",
];

/// A preset, with all that it inherits.
#[derive(Clone, Default)]
pub(super) struct Preset {
    /// Empty if the file gives none. Such a preset is never chosen.
    pub(super) name: String,
    generator: Option<String>,
    condition: Option<Value>,
    /// The cache variables. One that is neither a string nor `true` is empty.
    variables: BTreeMap<String, String>,
    reads_environment: bool,
    /// Whether it or an ancestor names such a compiler flag, in a variable of any kind.
    has_instrumenting_flag: bool,
}

impl Preset {
    /// Merges a preset with its ancestors, which are looked up in `all`.
    pub(super) fn resolve(preset: &Value, all: &[&Value]) -> Preset {
        let mut resolved = Preset::default();
        if let Some(name) = preset["name"].as_str() {
            resolved.name = name.to_owned();
        }

        // Depth first, since a preset's own value wins, and then its first parent's.
        let mut unvisited = vec![preset];
        for _ in 0..MOST_ANCESTORS {
            let Some(next) = unvisited.pop() else { break };
            resolved.inherit(next);

            for parent in items(&next["inherits"]).iter().rev() {
                unvisited.extend(all.iter().find(|other| other["name"] == *parent));
            }
        }
        resolved
    }

    /// Takes from `parent` whatever is not set yet.
    fn inherit(&mut self, parent: &Value) {
        if self.generator.is_none() {
            self.generator = parent["generator"].as_str().map(str::to_owned);
        }
        if self.condition.is_none() {
            self.condition = parent.get("condition").cloned();
        }

        if let Some(variables) = parent["cacheVariables"].as_object() {
            for (name, value) in variables {
                let variable = self.variables.entry(name.clone());
                variable.or_insert_with(|| variable_text(value));
            }
        }

        let text = parent.to_string();
        self.reads_environment |= text.contains("env{");
        self.has_instrumenting_flag |= text.contains("fsanitize") || text.contains("--coverage");
    }

    pub(super) fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    pub(super) fn sets_variable_ending_in(&self, ending: &str) -> bool {
        let mut variables = self.variables.iter();
        variables.any(|(name, value)| name.ends_with(ending) && !value.is_empty())
    }

    /// The C++ or C compiler that the preset names, or that its generator implies.
    pub(super) fn compiler(&self) -> Option<&str> {
        let named = self
            .variable("CMAKE_CXX_COMPILER")
            .or(self.variable("CMAKE_C_COMPILER"));

        match named {
            None if self.has_generator("MinGW Makefiles") => Some("gcc"),
            named => named,
        }
    }

    /// Whether the build type is chosen when building, and not when configuring.
    pub(super) fn is_multi_config(&self) -> bool {
        let Some(generator) = &self.generator else {
            return false;
        };

        generator.starts_with("Visual Studio") || generator.ends_with("Multi-Config")
    }

    /// Goes by the preset's condition if that is about the system, and otherwise guesses.
    pub(super) fn runs_on(&self, os: Os) -> bool {
        if self.has_generator("Xcode") || self.name_has(&OTHER_SYSTEM_WORDS) {
            return false;
        }

        if let Some(condition) = &self.condition
            && let Some(holds) = holds_on(os, condition)
        {
            return holds;
        }

        match os {
            Os::Linux => !self.seems_for_windows(),
            Os::Windows => !self.name_has(&LINUX_WORDS),
        }
    }

    fn seems_for_windows(&self) -> bool {
        self.name_has(&WINDOWS_WORDS)
            || self.generator.as_deref().is_some_and(is_windows_generator)
            || matches!(self.compiler(), Some("cl" | "cl.exe"))
    }

    pub(super) fn is_debug(&self) -> bool {
        self.variable("CMAKE_BUILD_TYPE") == Some("Debug") || self.name_has(&["debug"])
    }

    fn is_release(&self) -> bool {
        self.variable("CMAKE_BUILD_TYPE") == Some("Release") || self.name_has(&["release"])
    }

    pub(super) fn is_instrumented(&self) -> bool {
        let instruments = |(name, value): (&String, &String)| {
            let is_switch = name.contains("SANITIZ") || name.contains("COVERAGE");
            let is_on = ["ON", "TRUE", "1"].contains(&value.to_uppercase().as_str());
            is_switch && is_on
        };
        self.name_has(&INSTRUMENTED_WORDS)
            || self.has_instrumenting_flag
            || self.variables.iter().any(instruments)
    }

    /// How fit the preset is to make a package for users, on a host of which nothing is known.
    /// Each trait outweighs all those after it.
    pub(super) fn fitness(&self) -> i32 {
        let mut score = 0;

        if self.reads_environment {
            score -= 4;
        }
        if self.name_has(&["ci"]) {
            score += 2;
        }
        if self.is_release() {
            score += 1;
        }

        score
    }

    fn has_generator(&self, name: &str) -> bool {
        self.generator.as_deref() == Some(name)
    }

    fn name_has(&self, words: &[&str]) -> bool {
        self.name
            .to_lowercase()
            .split(|c: char| !c.is_alphanumeric())
            .any(|word| words.contains(&word))
    }
}

/// The items of a list. The format lets one value stand for a list of one.
pub(super) fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

/// A cache variable is written as a string, as a bool, or as an object with a `value`.
fn variable_text(variable: &Value) -> String {
    match variable.as_str().or(variable["value"].as_str()) {
        Some(text) => text.to_owned(),
        None if *variable == true => "TRUE".to_owned(),
        None => String::new(),
    }
}

fn is_windows_generator(name: &str) -> bool {
    WINDOWS_GENERATORS
        .iter()
        .any(|start| name.starts_with(start))
}

/// Whether a condition holds on a system. `None` if it is neither constant nor about the system.
fn holds_on(os: Os, condition: &Value) -> Option<bool> {
    let operands = [&condition["lhs"], &condition["rhs"], &condition["string"]];
    if !operands
        .iter()
        .any(|operand| *operand == "${hostSystemName}")
    {
        return condition.as_bool().or(condition["value"].as_bool());
    }

    let system = match os {
        Os::Linux => "Linux",
        Os::Windows => "Windows",
    };
    let mut compared = operands.into_iter().chain(items(&condition["list"]));
    let names_system = compared.any(|operand| operand == system);

    match condition["type"].as_str()? {
        "equals" | "inList" => Some(names_system),
        "notEquals" | "notInList" => Some(!names_system),
        _ => None,
    }
}
