//! The values of params: from `-p`, else from `GATES_PARAM_<NAME>`, else the default.

use std::collections::BTreeMap;

use gates_host::env::Env;
use serde_json::Value;
use tracing::debug;

use crate::model::{Config, Param, ParamValueError};
use crate::syntax;

/// The params that have a value, by name.
pub type Params = BTreeMap<String, Value>;

/// A mistake in a `-p` flag, or in a param's variable.
#[derive(Debug, thiserror::Error)]
pub enum ParamError {
    #[error("unknown param `{name}`; {hint}")]
    Unknown { name: String, hint: String },
    #[error("-p {name}: {cause}")]
    BadFlag {
        name: String,
        cause: ParamValueError,
    },
    #[error("{variable}: {cause}")]
    BadVariable {
        variable: String,
        cause: ParamValueError,
    },
    #[error("{variable} is not valid Unicode")]
    NotUnicode { variable: String },
}

/// The environment variable that sets a param.
pub fn param_variable(param: &str) -> String {
    format!("GATES_PARAM_{}", param.to_uppercase())
}

/// The value of each param. `given` holds the names and values of the `-p` flags.
///
/// A required param that has no value is left out: only a gate that uses it may complain.
pub fn resolve_params(
    config: &Config,
    given: &[(String, String)],
    env: &Env,
) -> Result<Params, ParamError> {
    for (name, _) in given {
        if config.params.get(name).is_none() {
            return Err(ParamError::Unknown {
                name: name.clone(),
                hint: syntax::suggest(name, config.params.keys()),
            });
        }
    }

    let mut values = Params::new();
    for (name, param) in config.params.iter() {
        if let Some(value) = value_of(name, param, given, env)? {
            values.insert(name.to_owned(), value);
        }
    }

    Ok(values)
}

fn value_of(
    name: &str,
    param: &Param,
    given: &[(String, String)],
    env: &Env,
) -> Result<Option<Value>, ParamError> {
    // The last flag wins.
    if let Some((_, text)) = given.iter().rfind(|(flag, _)| flag == name) {
        debug!("param {name} comes from the command line");
        let value = param.parse(text).map_err(|cause| ParamError::BadFlag {
            name: name.to_owned(),
            cause,
        })?;
        return Ok(Some(value));
    }

    let variable = param_variable(name);
    let Some(text) = env.get(&variable) else {
        debug!("param {name} is not given, so it has its default, if any");
        return Ok(param.default());
    };

    debug!("param {name} comes from {variable}");
    let Some(text) = text.to_str() else {
        return Err(ParamError::NotUnicode { variable });
    };
    let value = param
        .parse(text)
        .map_err(|cause| ParamError::BadVariable { variable, cause })?;

    Ok(Some(value))
}
