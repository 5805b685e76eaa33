//! Params: the typed inputs of a run.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Spanned;
use super::de::Raw;
use super::{Problem, Span};

/// An input of a run. Without a default, it is required by the gates that use it.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "a table such as { default = \"dev\" }"
)]
pub struct Param {
    /// By default the type of `default`, or else `string`.
    #[serde(rename = "type")]
    declared: Option<ParamType>,
    /// The value when none is given.
    default: Option<Spanned<Raw>>,
    /// The only values allowed; for a list, the only items.
    choices: Option<Vec<Spanned<Raw>>>,
    /// What it is for.
    pub help: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ParamType {
    String,
    Bool,
    Int,
    List,
}

fn unquoted(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

impl Param {
    pub fn kind(&self) -> ParamType {
        self.declared.unwrap_or(match self.default.as_deref() {
            Some(Raw::Bool(_)) => ParamType::Bool,
            Some(Raw::Int(_)) => ParamType::Int,
            Some(Raw::List(_)) => ParamType::List,
            _ => ParamType::String,
        })
    }

    pub fn default(&self) -> Option<Value> {
        self.default.as_deref().map(Raw::to_json)
    }

    pub fn choices(&self) -> Option<Vec<String>> {
        self.choices.as_ref().map(|choices| {
            choices
                .iter()
                .map(|choice| unquoted(&choice.to_json()))
                .collect()
        })
    }

    /// Reads a value from the command line or the environment. A list is `a,b` or a JSON array.
    pub fn parse(&self, text: &str) -> Result<Value, String> {
        let value = match self.kind() {
            ParamType::String => text.into(),
            ParamType::Bool => match text.trim().to_lowercase().as_str() {
                "true" | "1" | "yes" | "on" => true.into(),
                "false" | "0" | "no" | "off" => false.into(),
                _ => return Err("expected true or false".to_owned()),
            },
            ParamType::Int => text
                .trim()
                .parse::<i64>()
                .map_err(|_| "expected a whole number")?
                .into(),
            ParamType::List if text.trim_start().starts_with('[') => serde_json::from_str(text)
                .map_err(|error| format!("expected a JSON array: {error}"))?,
            ParamType::List => text
                .split(',')
                .map(str::trim)
                .filter(|item| !item.is_empty())
                .collect(),
        };

        self.validate(&value)?;
        Ok(value)
    }

    fn validate(&self, value: &Value) -> Result<(), String> {
        let items = match (self.kind(), value) {
            (ParamType::String, Value::String(_))
            | (ParamType::Bool, Value::Bool(_))
            | (ParamType::Int, Value::Number(_)) => std::slice::from_ref(value),
            (ParamType::List, Value::Array(items))
                if items.iter().all(|item| item.is_string() || item.is_i64()) =>
            {
                items
            }
            (ParamType::List, _) => {
                return Err("expected a list of text or whole numbers".to_owned());
            }
            (kind, _) => return Err(format!("expected a value of type {kind:?}").to_lowercase()),
        };

        let Some(choices) = self.choices() else {
            return Ok(());
        };

        match items
            .iter()
            .map(unquoted)
            .find(|item| !choices.contains(item))
        {
            Some(item) => Err(format!(
                "`{item}` is not one of the choices: {}",
                choices.join(", ")
            )),
            None => Ok(()),
        }
    }

    pub(super) fn check(&self, name: &Span) -> Result<(), Problem> {
        if self.choices.as_ref().is_some_and(Vec::is_empty) {
            return Err(Problem::new(
                name,
                "this param has no choices, so no value would do",
                "list some, or remove `choices`",
            ));
        }

        let Some(default) = &self.default else {
            return Ok(());
        };

        if default.looks_like_template() {
            return Err(Problem::new(
                &default.span,
                "a param's default is not a template",
                "compute the value in [vars]",
            ));
        }

        self.validate(&default.to_json()).map_err(|message| {
            Problem::new(
                &default.span,
                message,
                "change the default, the type or the choices",
            )
        })
    }
}
