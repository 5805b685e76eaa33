//! What a gate's result depends on, apart from files: its text, and the values that the text reads.

use std::collections::BTreeMap;
use std::ffi::OsStr;

use super::Scope;
use crate::config::GateId;
use crate::host::{files, hash};

/// Each input by the name that a user knows it by, with a hash of its value. No value is stored, so no
/// secret can be.
pub type Inputs = BTreeMap<String, String>;

/// Inherited variables that change what a compiler writes, whether or not the config names them.
pub const COMPILER_VARIABLES: &[&str] = &[
    "CC",
    "CXX",
    "CFLAGS",
    "CXXFLAGS",
    "CPPFLAGS",
    "LDFLAGS",
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "LIBRARY_PATH",
    "PKG_CONFIG_PATH",
    "CL",
    "_CL_",
    "LINK",
    "INCLUDE",
    "LIB",
    "CUDACXX",
    "CUDAHOSTCXX",
    "CUDAFLAGS",
    "CUDAARCHS",
    "CUDA_PATH",
    "CUDA_HOME",
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "NVCC_CCBIN",
    "TORCH_CUDA_ARCH_LIST",
    "CMAKE_BUILD_TYPE",
    "CMAKE_GENERATOR",
    "CMAKE_PREFIX_PATH",
    "CMAKE_TOOLCHAIN_FILE",
    "VCPKG_DEFAULT_TRIPLET",
    "RUSTFLAGS",
    "SOURCE_DATE_EPOCH",
];

/// Stored keys rest on this text, so it must not change with the compiler, as `Debug`'s may.
fn json(value: impl serde::Serialize) -> String {
    serde_json::to_string(&value).unwrap_or_default()
}

impl Scope {
    /// `self` is the run's scope, in the gate's cell. `root`, `tmp` and `jobs` count by name only, as part of the text.
    pub fn inputs(&self, id: GateId) -> Inputs {
        let (config, facts) = (&self.config, &self.facts);
        let gate = config.gate(id);
        let written = |part: &str| config.written().get(part).cloned().unwrap_or_default();
        let mut inputs = Inputs::new();
        let mut add = |name: &str, value: &str| drop(inputs.insert(name.to_owned(), hash::short(value.as_bytes())));
        add("the system", &format!("{} {}", facts.os.name(), facts.arch));
        add(
            "the gate's steps and keys",
            &written(&if id == GateId::Setup { "[setup]".to_owned() } else { format!("gate {}", gate.name()) }),
        );
        add("[env]", &written("[env]"));
        // A snapshot and a checkout, or two checkouts, must agree on a value that lies inside each.
        let variable = |name: &str| {
            self.env.get(name).unwrap_or_default().to_string_lossy().replace(&files::slashed(&facts.root), "{{ root }}")
        };
        for name in COMPILER_VARIABLES.iter().filter(|name| self.env.get(name).is_some()) {
            add(&format!("env.{name}"), &variable(name));
        }
        for (name, tool) in config.tools_of(gate).filter_map(|name| Some((name, facts.tools.get(name)?))) {
            add(&format!("the version of {name}"), tool.version.as_deref().unwrap_or_default());
        }
        for used in config.uses_of(gate, gate.steps.iter().chain(&gate.cleanup)) {
            let mut parts = used.split('.');
            let (table, key) = (parts.next().unwrap_or_default(), parts.next());
            let value = match (table, key) {
                ("vars", Some(key)) => written(&format!("vars.{key}")),
                ("vars", None) => config.vars.keys().map(|key| written(&format!("vars.{key}"))).collect(),
                ("params", Some(key)) => json(self.params.get(key)),
                ("params", None) => json(&self.params),
                ("env", Some(key)) => variable(key),
                ("env", None) => {
                    hash::of_texts(self.env.iter().flat_map(|(name, value)| [name, value].map(OsStr::as_encoded_bytes)))
                }
                ("secrets", Some(key)) => self.secrets().contains_key(key).to_string(),
                ("captured", Some(key))
                    if !gate.all_steps().any(|step| step.capture.as_ref().is_some_and(|own| own.value == key)) =>
                {
                    json(self.captured(key))
                }
                ("git", Some("sha")) => json(&facts.git.sha),
                ("git", Some("branch")) => facts.git.branch.clone(),
                ("git", Some(_)) => facts.git.tag.clone(),
                ("git", None) => json(&facts.git),
                ("cuda", _) => facts.tools.get("cuda").and_then(|cuda| cuda.version.clone()).unwrap_or_default(),
                ("matrix", Some(key)) => json(self.cell.as_ref().map(|cell| cell.values.get(key))),
                ("matrix" | "cell", _) => json(self.cell.as_ref().map(|cell| (&cell.slug, &cell.values))),
                ("date", _) => facts.date.clone(),
                ("ci", _) => facts.ci.to_string(),
                ("event", _) => facts.event.clone(),
                _ => continue,
            };
            add(&key.map_or_else(|| table.to_owned(), |key| format!("{table}.{key}")), &value);
        }
        inputs
    }
}
