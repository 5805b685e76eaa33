//! The stages of `.pre-commit-config.yaml`.

use std::str::FromStr;

use gates_config::HookKind;
use gates_config::syntax;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Stage {
    Hook(HookKind),
    Manual,
}

impl Stage {
    pub const PRE_COMMIT: Stage = Stage::Hook(HookKind::PreCommit);
    pub const PRE_PUSH: Stage = Stage::Hook(HookKind::PrePush);

    pub fn name(self) -> &'static str {
        match self {
            Stage::Hook(hook) => hook.name(),
            Stage::Manual => "manual",
        }
    }
}

impl FromStr for Stage {
    type Err = String;

    fn from_str(name: &str) -> Result<Stage, String> {
        let all = || {
            HookKind::ALL
                .into_iter()
                .map(Stage::Hook)
                .chain([Stage::Manual])
        };

        // Older configs name three of them without the prefix.
        let is_short = ["commit", "merge-commit", "push"].contains(&name);
        let full_name = if is_short {
            format!("pre-{name}")
        } else {
            name.to_owned()
        };

        let found = all().find(|stage| stage.name() == full_name);
        found.ok_or_else(|| {
            format!(
                "unknown stage `{name}`; {}",
                syntax::suggest(name, all().map(Stage::name))
            )
        })
    }
}

impl TryFrom<String> for Stage {
    type Error = String;

    fn try_from(name: String) -> Result<Stage, String> {
        name.parse()
    }
}
