//! Scopes for unit tests.

use std::sync::Arc;

use gates_host::Os;
use gates_host::env::Env;

use super::{Facts, Scope, load_saved_config, resolve_params};
use crate::model::Config;

/// A checked config. `text` needs no `version`.
pub fn config(text: &str) -> Arc<Config> {
    let text = format!("version = 1\n{text}");
    Arc::new(
        load_saved_config("gates.toml", &text, &Default::default())
            .unwrap_or_else(|error| panic!("{error}")),
    )
}

/// A Linux host without tools or GPUs.
pub fn facts() -> Facts {
    Facts {
        os: Os::Linux,
        arch: "x86_64".to_owned(),
        root: "/project".into(),
        checkout: None,
        jobs: 2,
        jobs_is_default: false,
        date: "2000-01-01".to_owned(),
        ci: false,
        event: "local".to_owned(),
        args: Vec::new(),
        git: Default::default(),
        found_tools: Default::default(),
        tools_of_cells: Default::default(),
        gpus: Default::default(),
        dirs: Default::default(),
    }
}

/// The scope of a run, with just these variables.
pub fn scope(text: &str, variables: &[(&str, &str)]) -> Scope {
    let config = config(text);
    let mut env = Env::default();
    for (name, value) in variables {
        env.set(name, value);
    }

    let params = resolve_params(&config, &[], &env).unwrap();
    Scope::new(config, facts(), params, &env)
}
