//! The `pre-commit` action, and the configs of hooks that other tests use too.

mod checks;
mod config;
mod repositories;

use crate::support::Project;

pub fn with_hooks(yaml: &str) -> Project {
    let project = Project::with_steps("{ pre-commit = true }");
    project.write(".pre-commit-config.yaml", yaml);
    project
}

pub fn stock(hooks: &str) -> String {
    format!(
        "repos:\n\
         - repo: https://github.com/pre-commit/pre-commit-hooks\n  rev: v6.0.0\n  hooks: \
         [{hooks}]\n"
    )
}

/// Local hooks, each given as the keys after its id.
pub fn local(hooks: &[&str]) -> String {
    let mut config = "repos:\n- repo: local\n  hooks:\n".to_owned();
    for (index, keys) in hooks.iter().enumerate() {
        let language = if keys.contains("language:") {
            ""
        } else {
            "language: system, "
        };
        config += &format!("  - {{id: h{index}, name: h{index}, {language}{keys}}}\n");
    }

    config
}
