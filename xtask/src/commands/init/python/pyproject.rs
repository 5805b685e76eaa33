//! What pyproject.toml and setup.py say of a project.

use toml::{Table, Value};
use tracing::debug;

use crate::commands::init::scan::Scan;

pub(crate) struct PyProject {
    /// Empty for a project with just a setup.py.
    table: Table,
    setup_py: Option<String>,
}

impl PyProject {
    /// `None` if there is neither a pyproject.toml nor a setup.py.
    pub(crate) fn find(scan: &Scan) -> Option<PyProject> {
        let setup_py = scan.read_build_file("setup.py");
        let table = match scan.read_build_file("pyproject.toml") {
            Some(text) => parse(&text),
            None if setup_py.is_some() => Table::new(),
            None => return None,
        };

        Some(PyProject { table, setup_py })
    }

    /// Whether there is something to build, and not just settings for tools.
    pub(crate) fn is_package(&self) -> bool {
        self.setup_py.is_some()
            || self.get("project").is_some()
            || self.get("build-system").is_some()
    }

    pub(crate) fn drives_cmake(&self) -> bool {
        self.is_built_with("scikit-build-core")
    }

    pub(super) fn is_built_with(&self, package: &str) -> bool {
        self.build_requirements()
            .iter()
            .any(|name| name.replace('_', "-").starts_with(package))
    }

    pub(super) fn build_requirements(&self) -> Vec<&str> {
        self.strings("build-system.requires")
    }

    pub(crate) fn builds_torch_extension(&self) -> bool {
        self.setup_py().contains("torch.utils") && self.setup_py().contains("cpp_extension")
    }

    /// Empty if there is none.
    pub(super) fn setup_py(&self) -> &str {
        self.setup_py.as_deref().unwrap_or_default()
    }

    /// The name that the project's module has by convention.
    pub(super) fn module_name(&self) -> Option<String> {
        let name = self.get("project.name")?.as_str()?;
        Some(name.to_lowercase().replace(['-', '.'], "_"))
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
