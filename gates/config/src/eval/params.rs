//! The values of params: from `-p`, else from `GATES_PARAM_<NAME>`, else the default.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::model::Config;
use crate::syntax;
use gates_host::env::Env;

pub fn param_variable(param: &str) -> String {
    format!("GATES_PARAM_{}", param.to_uppercase())
}

/// A required param that has no value is left out: only a gate that uses it may complain.
pub fn resolve(
    config: &Config,
    given: &[(String, String)],
    env: &Env,
) -> Result<BTreeMap<String, Value>, String> {
    if let Some((name, _)) = given
        .iter()
        .find(|(name, _)| config.params.get(name).is_none())
    {
        return Err(format!(
            "unknown param `{name}`; {}",
            syntax::suggest(name, config.params.keys())
        ));
    }

    let mut values = BTreeMap::new();
    for (name, param) in config.params.iter() {
        let variable = param_variable(name);
        let value = match (
            given.iter().rfind(|(given, _)| given == name),
            env.get(&variable),
        ) {
            (Some((_, text)), _) => Some(
                param
                    .parse(text)
                    .map_err(|cause| format!("-p {name}: {cause}"))?,
            ),
            (None, Some(text)) => {
                let text = text
                    .to_str()
                    .ok_or_else(|| format!("{variable} is not valid Unicode"))?;
                Some(
                    param
                        .parse(text)
                        .map_err(|cause| format!("{variable}: {cause}"))?,
                )
            }
            (None, None) => param.default(),
        };

        values.extend(value.map(|value| (name.to_owned(), value)));
    }
    Ok(values)
}
