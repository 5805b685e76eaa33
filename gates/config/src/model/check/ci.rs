//! The rules for `[ci]`, and for the keys of a gate that go to GitHub as they are.

use gates_host::unpack;

use super::Checker;
use crate::model::identifier::is_plain_file_name;
use crate::model::{Ci, Problem, Raw, Shape, Spanned, WorkflowKeys, parse_size};

impl Checker<'_> {
    pub(super) fn ci(&mut self, ci: &Ci) {
        if let Some(size) = &ci.cache_size
            && parse_size(size).is_none()
        {
            self.problems.push(Shape::Size.problem(&size.span));
        }

        if let Some(file) = &ci.gitlab.file {
            let is_yaml = file.ends_with(".yml") || file.ends_with(".yaml");
            if !is_yaml || file.contains(':') || unpack::lexical_place("".as_ref(), file).is_err() {
                let hint = "write its path from the top, such as \"ci/gates.yml\"";
                self.report(&file.span, "this is no YAML file of the repository", hint);
            }
        }

        let systems = ["linux", "windows"];
        if let Some(os) = &ci.skip_os
            && !systems.contains(&os.as_str())
        {
            self.problems
                .push(Problem::unknown(&os.span, "system", os, systems));
        }
    }

    pub(super) fn workflow(&mut self, name: &Spanned<String>, workflow: &WorkflowKeys) {
        if !is_plain_file_name(name) || name.starts_with('-') {
            self.report(
                &name.span,
                "this names a file",
                "use letters, digits, `-` and `_`",
            );
        }

        self.permissions(workflow.permissions.as_ref());
        self.name_or_table(workflow.environment.as_ref(), "name");
        self.name_or_table(workflow.concurrency.as_ref(), "group");

        for step in workflow.before.iter().chain(&workflow.after) {
            if step.get("uses").is_some() == step.get("run").is_some() {
                self.report(
                    &step.span,
                    "this step needs either `uses` or `run`",
                    "this is a step of GitHub's, not of a gate",
                );
            }
        }

        self.gate_names(&workflow.gates);
    }

    /// GitHub's `permissions`, of a workflow or a gate.
    pub(super) fn permissions(&mut self, permissions: Option<&Spanned<Raw>>) {
        let Some(permissions) = permissions else {
            return;
        };

        let is_valid = match &permissions.value {
            Raw::Table(scopes) => scopes
                .values()
                .all(|level| is_one_of(level, &["none", "read", "write"])),
            other => is_one_of(other, &["read-all", "write-all"]),
        };
        if !is_valid {
            self.report(
                &permissions.span,
                "these are no permissions of GitHub's",
                "write { contents = \"write\" }",
            );
        }
    }

    /// GitHub's `environment` or `concurrency`: a name, or a table that has one under `key`.
    pub(super) fn name_or_table(&mut self, value: Option<&Spanned<Raw>>, key: &str) {
        let Some(value) = value else {
            return;
        };

        let name = value.get(key).unwrap_or(value);
        if !matches!(name, Raw::Text(name) if !name.is_empty()) {
            let message = format!("expected a name, or a table with `{key}`");
            self.report(&value.span, message, "");
        }
    }
}

fn is_one_of(value: &Raw, known: &[&str]) -> bool {
    matches!(value, Raw::Text(text) if known.contains(&text.as_str()))
}
