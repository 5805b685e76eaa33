//! What pyproject.toml says of a project.

use toml::{Table, Value};
use tracing::debug;

use crate::commands::init::cmake::Archs;
use crate::commands::init::scan::Scan;

pub(crate) struct PyProject {
    /// Empty for a project with just a setup.py.
    table: Table,
    has_setup_py: bool,
}

impl PyProject {
    /// `None` if there is neither a pyproject.toml nor a setup.py.
    pub(crate) fn find(scan: &Scan) -> Option<PyProject> {
        let has_setup_py = scan.has("setup.py");
        let table = match scan.read("pyproject.toml") {
            Some(text) => parse(&text),
            None if has_setup_py => Table::new(),
            None => return None,
        };

        Some(PyProject {
            table,
            has_setup_py,
        })
    }

    /// Whether there is something to build, and not just settings for tools.
    pub(crate) fn is_package(&self) -> bool {
        self.has_setup_py || self.get("project").is_some() || self.get("build-system").is_some()
    }

    pub(crate) fn drives_cmake(&self) -> bool {
        self.strings("build-system.requires")
            .iter()
            .any(|name| name.replace('_', "-").starts_with("scikit-build-core"))
    }

    /// The name that the project's module has by convention.
    pub(super) fn module_name(&self) -> Option<String> {
        let name = self.get("project.name")?.as_str()?;
        Some(name.to_lowercase().replace(['-', '.'], "_"))
    }

    /// What the settings of scikit-build-core say of the GPU architectures.
    pub(super) fn archs(&self) -> Archs {
        if let Some(archs) = self.get("tool.scikit-build.cmake.define.CMAKE_CUDA_ARCHITECTURES") {
            return match archs.as_str() {
                Some(list) => Archs::of_default(list),
                None => Archs::Fixed,
            };
        }

        let arguments = self.strings("tool.scikit-build.cmake.args");
        if arguments
            .iter()
            .any(|own| own.contains("CUDA_ARCHITECTURES"))
        {
            Archs::Fixed
        } else {
            Archs::Unspecified
        }
    }

    /// What the tests need besides pytest.
    pub(super) fn test_requirements(&self) -> Vec<&str> {
        let mut requirements = Vec::new();
        for table in ["dependency-groups", "project.optional-dependencies"] {
            for group in ["test", "tests"] {
                requirements.extend(self.strings(&format!("{table}.{group}")));
            }
        }

        // In a step, a brace could start a template.
        requirements.retain(|requirement| *requirement != "pytest" && !requirement.contains('{'));
        requirements
    }

    /// The value at a dotted key.
    fn get(&self, dotted_key: &str) -> Option<&Value> {
        let mut keys = dotted_key.split('.');
        let mut value = self.table.get(keys.next()?)?;

        for key in keys {
            value = value.get(key)?;
        }
        Some(value)
    }

    /// The strings in the array at a dotted key.
    fn strings(&self, dotted_key: &str) -> Vec<&str> {
        match self.get(dotted_key) {
            Some(Value::Array(items)) => items.iter().filter_map(Value::as_str).collect(),
            _ => Vec::new(),
        }
    }
}

/// A file that is not TOML counts as empty. The build will report it.
fn parse(text: &str) -> Table {
    text.parse().unwrap_or_else(|error: toml::de::Error| {
        debug!("taking pyproject.toml for empty: {}", error.message());
        Table::new()
    })
}
