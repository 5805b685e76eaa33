//! The user's keys that go into a job as they are, and those of GitHub's that GitLab has no form of.

use gates_config::{Problem, Raw, Spanned};
use gates_host::Os;

use super::generator::Generator;
use super::is_included;
use crate::environment::environment_of;
use crate::pipeline::Job;
use crate::yaml::{Table, Value};

/// The keys of a job that xtask writes, and where their values come from.
const GENERATED_KEYS: [(&str, &str); 16] = [
    ("script", "the gates"),
    ("run", "the gates"),
    ("trigger", "the gates"),
    ("stage", "the gates' order"),
    ("only", "`rules` in [ci.gitlab]"),
    ("except", "`rules` in [ci.gitlab]"),
    ("before_script", "`before-script` in [ci.gitlab]"),
    ("after_script", "`after-script` in [ci.gitlab]"),
    ("rules", "`rules` in [ci.gitlab]"),
    ("tags", "`runs-on`"),
    ("needs", "the gates' `needs`"),
    ("dependencies", "the gates' `needs`"),
    ("artifacts", "the gates' `artifacts`"),
    ("cache", "[cache]"),
    ("parallel", "[matrix]"),
    ("extends", "the job's other keys"),
];

impl Generator<'_> {
    pub(super) fn check_settings(&self) -> Result<(), Problem> {
        let gitlab = &self.config.ci.gitlab;

        for (steps, replacement, key) in [
            (&self.keys.before, &gitlab.before_script, "before-script"),
            (&self.keys.after, &gitlab.after_script, "after-script"),
        ] {
            if let (Some(step), None) = (steps.first(), replacement) {
                let hint = format!(
                    "write what takes their place as `{key}` in [ci.gitlab], or {key} = []"
                );
                return Err(Problem::new(
                    &step.span,
                    "GitLab cannot run GitHub's steps",
                    hint,
                ));
            }
        }

        for (key, value) in &gitlab.job.0 {
            // The stages of an included file are the user's.
            if key.value == "stage" && is_included(self.config) {
                continue;
            }
            if let Some((_, source)) = GENERATED_KEYS.iter().find(|(own, _)| *own == key.value) {
                let message = format!("a job's `{}` comes from {source}", key.value);
                return Err(Problem::new(&key.span, message, "remove it here"));
            }
            if key.value == "variables" && !matches!(value.value, Raw::Table(_)) {
                return Err(Problem::new(&value.span, "expected a table", ""));
            }
        }
        Ok(())
    }

    /// What GitLab's runner reads before it clones.
    pub(super) fn checkout_variables(&self) -> Result<Table, Problem> {
        let mut variables = Table::default();
        if self.pipeline.checkout.submodules {
            variables.set("GIT_SUBMODULE_STRATEGY", "recursive");
        }
        if self.config.checkout.lfs == Some(false) {
            variables.set("GIT_LFS_SKIP_SMUDGE", "1");
        }

        for (key, value) in &self.keys.checkout.0 {
            let (name, text) = match (key.as_str(), &value.value) {
                ("fetch-depth", Raw::Int(depth)) => ("GIT_DEPTH", depth.to_string()),
                ("lfs", Raw::Bool(wanted)) => {
                    ("GIT_LFS_SKIP_SMUDGE", u8::from(!wanted).to_string())
                }
                ("submodules", Raw::Bool(true)) => ("GIT_SUBMODULE_STRATEGY", "normal".to_owned()),
                ("submodules", Raw::Bool(false)) => ("GIT_SUBMODULE_STRATEGY", "none".to_owned()),
                ("submodules", Raw::Text(how)) if how == "recursive" => {
                    ("GIT_SUBMODULE_STRATEGY", how.clone())
                }
                _ => {
                    let message =
                        format!("GitLab's checkout has nothing like this `{}`", key.value);
                    let hint = "it clones the pipeline's own commit, and takes only `fetch-depth`, `lfs` and `submodules`";
                    return Err(Problem::new(&key.span, message, hint));
                }
            };
            variables.set(name, text);
        }
        Ok(variables)
    }

    pub(super) fn environment(&self, job: &Job) -> Result<Option<Value>, Problem> {
        let Some(written) = environment_of(&job.gates, self.keys)? else {
            return Ok(None);
        };

        if written.looks_like_template() {
            let message = "GitLab cannot evaluate GitHub's expression";
            return Err(Problem::new(&written.span, message, "write a plain name"));
        }
        Ok(Some(Value::from(&written.value)))
    }

    /// What a run on GitHub does and this one does not.
    pub(super) fn warnings(&self) -> Vec<String> {
        let title = &self.pipeline.title;
        let mut warnings = self.warnings_of_tags();

        if self.rules.has_schedule {
            warnings.push(format!(
                "The workflow {title} runs on every schedule of the project, and GitLab keeps those in its settings."
            ));
        }
        if self.keys.concurrency.is_some() {
            warnings.push(format!(
                "The `concurrency` of the workflow {title} does not apply on GitLab."
            ));
        }
        warnings
    }
}

/// The commands of `before-script` or `after-script` for a system.
pub(super) fn commands_on(written: Option<&Spanned<Raw>>, os: Os) -> Result<Vec<String>, Problem> {
    let Some(written) = written else {
        return Ok(Vec::new());
    };

    match &written.value {
        Raw::Text(command) => Ok(vec![command.clone()]),
        Raw::List(items) => {
            let mut commands = Vec::new();
            for item in items {
                commands.extend(commands_on(Some(item), os)?);
            }
            Ok(commands)
        }
        Raw::Table(by_os) if by_os.keys().all(|key| ["linux", "windows"].contains(&key)) => {
            commands_on(by_os.get(os.name()), os)
        }
        _ => {
            let hint = "write a list of them, or { linux = [...], windows = [...] }";
            Err(Problem::new(&written.span, "expected commands", hint))
        }
    }
}
