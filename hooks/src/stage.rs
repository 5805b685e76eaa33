//! The stages of `.pre-commit-config.yaml`.

use std::str::FromStr;

use gates_config::{HookKind, syntax};
use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Stage {
    Hook(HookKind),
    Manual,
}

#[derive(Debug, thiserror::Error)]
#[error("unknown stage `{0}`; {hint}", hint = syntax::suggest(.0, Stage::all().map(Stage::name)))]
pub struct UnknownStage(String);

impl Stage {
    pub const PRE_COMMIT: Stage = Stage::Hook(HookKind::PreCommit);
    pub const PRE_PUSH: Stage = Stage::Hook(HookKind::PrePush);

    fn all() -> impl Iterator<Item = Stage> {
        HookKind::ALL
            .into_iter()
            .map(Stage::Hook)
            .chain([Stage::Manual])
    }

    pub fn name(self) -> &'static str {
        match self {
            Stage::Hook(hook) => hook.name(),
            Stage::Manual => "manual",
        }
    }
}

impl FromStr for Stage {
    type Err = UnknownStage;

    fn from_str(name: &str) -> Result<Stage, UnknownStage> {
        // pre-commit also takes three of the names without their prefix.
        let full_name = match name {
            "commit" => "pre-commit",
            "merge-commit" => "pre-merge-commit",
            "push" => "pre-push",
            other => other,
        };

        let found = Stage::all().find(|stage| stage.name() == full_name);
        found.ok_or_else(|| UnknownStage(name.to_owned()))
    }
}

impl TryFrom<String> for Stage {
    type Error = UnknownStage;

    fn try_from(name: String) -> Result<Stage, UnknownStage> {
        name.parse()
    }
}
