//! A runner's labels as a job's `tags`.

use gates_config::eval::param_variable;
use gates_config::{Problem, Span};

use super::generator::Generator;
use super::variables::literal;
use crate::pipeline::{Job, Label, LabelPiece, Runner};
use crate::yaml::Table;

/// What follows `ubuntu-` or `windows-` in the label of a runner of GitHub's.
fn is_hosted_version(text: &str) -> bool {
    text == "latest" || text.starts_with(|c: char| c.is_ascii_digit())
}

impl Generator<'_> {
    /// Adds to `variables` the default of each variable that a tag reads.
    pub(super) fn tags(
        &self,
        job: &Job,
        runner: &Runner,
        variables: &mut Table,
    ) -> Result<Vec<String>, Problem> {
        let Runner::Labels(labels) = runner else {
            let own = job.gates.iter().find_map(|gate| gate.runs_on.as_ref());
            let runs_on = own.or(self.config.ci.runs_on.as_ref());
            return Err(Problem::new(
                &runs_on.map_or(Span::default(), |runs_on| runs_on.span),
                "GitLab cannot choose a runner by an expression",
                "use a param or `env.NAME` as it is, as in \"gpu-{{ params.pool }}\"",
            ));
        };

        let mut tags = Vec::new();
        for label in labels {
            match fixed_text(label) {
                Some(text) if let Some(own) = self.config.ci.gitlab.tags.get(text) => {
                    tags.extend(own.iter().cloned());
                }
                _ => tags.push(tag_of(label, variables)),
            }
        }
        Ok(tags)
    }

    /// A job waits for ever if no runner has its tags.
    pub(super) fn warnings_of_tags(&self) -> Vec<String> {
        let mut warnings = Vec::new();

        for instance in self.pipeline.jobs.iter().flat_map(|job| &job.instances) {
            let Runner::Labels(labels) = &instance.runner else {
                continue;
            };

            for text in labels.iter().filter_map(fixed_text) {
                let version = text
                    .strip_prefix("ubuntu-")
                    .or(text.strip_prefix("windows-"));
                let is_githubs = version.is_some_and(is_hosted_version);
                if is_githubs && self.config.ci.gitlab.tags.get(text).is_none() {
                    warnings.push(format!(
                        "Some jobs need a runner with the tag {text}, which is a label of GitHub's. \
                         Write tags.\"{text}\" = [] in [ci.gitlab] for any runner, or list other tags."
                    ));
                }
            }
        }
        warnings
    }
}

fn fixed_text<'a>(label: &'a Label) -> Option<&'a str> {
    match &label.0[..] {
        [LabelPiece::Text(text)] => Some(text),
        _ => None,
    }
}

fn tag_of(label: &Label, variables: &mut Table) -> String {
    let mut tag = String::new();
    for piece in &label.0 {
        match piece {
            LabelPiece::Text(text) => tag += &literal(text),
            LabelPiece::Param(param) => tag += &format!("${{{}}}", param_variable(param.name)),
            LabelPiece::Variable { name, default } => {
                // A variable of the project wins over the job's.
                if let Some(default) = default {
                    variables.set(name, literal(default));
                }
                tag += &format!("${{{name}}}");
            }
        }
    }
    tag
}
