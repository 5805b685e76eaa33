//! The variables of the pipeline and of its jobs. Their names start with `GATES_`, which keeps them out
//! of the gates' keys.

use gates_config::ParamType;
use gates_config::eval::param_variable;

use crate::pipeline::{Instance, JobVariable, Pipeline, PipelineParam, WordPiece, text_of};
use crate::yaml::Table;

/// The names of the packs that a job gets, with spaces between them.
pub const PACKS: &str = "GATES_CI_PACKS";

pub const fn variable_name(variable: JobVariable) -> &'static str {
    match variable {
        JobVariable::Cell => "GATES_CI_CELL",
        JobVariable::ExpectedPacks => "GATES_CI_EXPECTED",
        JobVariable::TempFolder => "GATES_CI_TEMP",
        JobVariable::System => "GATES_CI_SYSTEM",
    }
}

/// Text in which GitLab finds no variable.
pub fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

/// `None` for what only the running job knows.
pub fn value_in(instance: &Instance, variable: JobVariable) -> Option<String> {
    match variable {
        JobVariable::Cell => Some(instance.slug().to_owned()),
        JobVariable::ExpectedPacks => Some(instance.expected_packs.to_string()),
        JobVariable::System => Some(instance.os.name().to_owned()),
        JobVariable::TempFolder => None,
    }
}

/// The word as the instance's shell would put it together.
pub fn expanded_in(instance: &Instance, pieces: &[WordPiece]) -> String {
    let mut word = String::new();
    for piece in pieces {
        match piece {
            WordPiece::Text(text) => word += text,
            WordPiece::Variable(variable) => word.extend(value_in(instance, *variable)),
        }
    }
    word
}

/// GitLab shows a variable that has a description in the form for a new pipeline.
pub fn of_params(pipelines: &[Pipeline]) -> Table {
    let mut variables = Table::default();
    for param in pipelines.iter().flat_map(|pipeline| &pipeline.params) {
        variables.set(&param_variable(param.name), form_field(param));
    }
    variables
}

/// For the jobs of an included file. GitLab merges the top-level variables of all files, so one
/// project's default would hold for another.
pub fn defaults_of_params(pipeline: &Pipeline) -> Table {
    let mut variables = Table::default();
    for param in &pipeline.params {
        if let Some(default) = param.definition.default() {
            variables.set(&param_variable(param.name), literal(&text_of(&default)));
        }
    }
    variables
}

fn form_field(param: &PipelineParam) -> Table {
    let definition = param.definition;
    let default = definition.default().map(|value| text_of(&value));

    let mut field = Table::default()
        .with(
            "description",
            definition.help.as_deref().unwrap_or(param.name),
        )
        .with("value", default.clone().unwrap_or_default())
        .with("expand", false);

    // A menu must hold the value.
    let options = match definition.kind() {
        ParamType::Bool => Some(vec!["true".to_owned(), "false".to_owned()]),
        ParamType::List => None,
        ParamType::String | ParamType::Int => definition.choices().map(|choices| choices.to_vec()),
    };
    if default.is_some()
        && let Some(options) = options
    {
        field.set("options", options);
    }
    field
}
