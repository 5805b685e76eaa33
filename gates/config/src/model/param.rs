//! Params: the typed inputs of a run.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::de::Raw;
use super::{Problem, Span, Spanned};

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

impl fmt::Display for ParamType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            ParamType::String => "string",
            ParamType::Bool => "bool",
            ParamType::Int => "int",
            ParamType::List => "list",
        })
    }
}

/// Why a param cannot have a value.
#[derive(Debug, thiserror::Error)]
pub enum ParamValueError {
    #[error("expected true or false")]
    NotBool,
    #[error("expected a whole number")]
    NotInt,
    #[error("expected a JSON array: {0}")]
    NotJson(serde_json::Error),
    #[error("expected a list of text or whole numbers")]
    NotList,
    #[error("expected a value of type {0}")]
    WrongType(ParamType),
    #[error("`{item}` is not one of the choices: {}", choices.join(", "))]
    NotAChoice { item: String, choices: Vec<String> },
}

fn parse_bool(text: &str) -> Result<Value, ParamValueError> {
    match text.trim().to_lowercase().as_str() {
        "true" | "1" | "yes" | "on" => Ok(true.into()),
        "false" | "0" | "no" | "off" => Ok(false.into()),
        _ => Err(ParamValueError::NotBool),
    }
}

fn parse_int(text: &str) -> Result<Value, ParamValueError> {
    match text.trim().parse::<i64>() {
        Ok(number) => Ok(number.into()),
        Err(_) => Err(ParamValueError::NotInt),
    }
}

fn parse_list(text: &str) -> Result<Value, ParamValueError> {
    if text.trim_start().starts_with('[') {
        return serde_json::from_str(text).map_err(ParamValueError::NotJson);
    }

    let items = text.split(',').map(str::trim);
    Ok(items.filter(|item| !item.is_empty()).collect())
}

/// Text as it is, and any other value as JSON.
pub(crate) fn unquoted(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

impl Param {
    /// The declared type, or else that of the default.
    pub fn kind(&self) -> ParamType {
        if let Some(declared) = self.declared {
            return declared;
        }

        match self.default.as_deref() {
            Some(Raw::Bool(_)) => ParamType::Bool,
            Some(Raw::Int(_)) => ParamType::Int,
            Some(Raw::List(_)) => ParamType::List,
            _ => ParamType::String,
        }
    }

    /// `None` for a param that is required.
    pub fn default(&self) -> Option<Value> {
        self.default.as_deref().map(Raw::to_json)
    }

    /// The choices as the command line spells them. `None` allows any value.
    pub fn choices(&self) -> Option<Vec<String>> {
        let choices = self.choices.as_ref()?.iter();
        Some(choices.map(|choice| unquoted(&choice.to_json())).collect())
    }

    /// Reads a value from the command line or the environment. A list is `a,b` or a JSON array.
    pub fn parse(&self, text: &str) -> Result<Value, ParamValueError> {
        let value = match self.kind() {
            ParamType::String => text.into(),
            ParamType::Bool => parse_bool(text)?,
            ParamType::Int => parse_int(text)?,
            ParamType::List => parse_list(text)?,
        };

        self.validate(&value)?;
        Ok(value)
    }

    fn validate(&self, value: &Value) -> Result<(), ParamValueError> {
        let items = match (self.kind(), value) {
            (ParamType::String, Value::String(_))
            | (ParamType::Bool, Value::Bool(_))
            | (ParamType::Int, Value::Number(_)) => std::slice::from_ref(value),
            (ParamType::List, Value::Array(items))
                if items.iter().all(|item| item.is_string() || item.is_i64()) =>
            {
                items
            }
            (ParamType::List, _) => return Err(ParamValueError::NotList),
            (kind, _) => return Err(ParamValueError::WrongType(kind)),
        };

        let Some(choices) = self.choices() else {
            return Ok(());
        };
        for item in items.iter().map(unquoted) {
            if !choices.contains(&item) {
                return Err(ParamValueError::NotAChoice { item, choices });
            }
        }

        Ok(())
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

        self.validate(&default.to_json()).map_err(|error| {
            Problem::new(
                &default.span,
                error.to_string(),
                "change the default, the type or the choices",
            )
        })
    }
}
