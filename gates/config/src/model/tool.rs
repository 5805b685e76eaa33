//! `[tools]`: what the host must have, and where to get it.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::Effect::ChangesBuild;
use super::by_os::SYSTEMS;
use super::de::{self, Raw};
use super::{
    ByOs, Condition, Config, Gate, Key, Keys, Problem, Shape, Span, Spanned, Templated, value,
};
use crate::syntax::command::Script;
use crate::syntax::expr::Expr;

/// A version range such as ">=3.24", or a table that also says where to get the tool.
#[derive(Debug, Default, JsonSchema)]
#[schemars(deny_unknown_fields, extend("type" = ["string", "object"]))]
pub struct Tool {
    /// The versions that will do, such as ">=12.2, <13". By default, any.
    pub version: Option<Templated>,
    /// The program, if it is not named as the tool is.
    pub bin: Option<Templated>,
    /// A condition. When it is false, the tool is not needed.
    pub when: Option<Condition>,
    /// For `cuda`: the libraries that the toolkit must have, such as ["cublas"].
    pub libraries: Option<Templated>,
    /// A program, or a .tar, .tar.gz, .tar.zst or .zip that holds it, to download on first use.
    pub url: Option<Templated>,
    /// The SHA-256 of the download.
    pub sha256: Option<Templated>,
    /// Packages to install from PyPI on first use.
    pub pypi: Option<Templated>,
    /// Packages to install from conda-forge on first use.
    pub conda: Option<Templated>,
    /// A command that `xtask setup` runs when the tool is missing.
    pub install: Option<ByOs<Spanned<Script>>>,
}

impl Tool {
    fn from_raw(raw: Spanned<Raw>) -> Result<Tool, Problem> {
        let table = match raw.value {
            Raw::Table(table) if !table.keys().any(|key| SYSTEMS.contains(&key)) => table,
            _ => {
                return Ok(Tool {
                    version: Some(Templated::from_raw(raw)?),
                    ..Tool::default()
                });
            }
        };

        let mut tool = Tool::default();
        for (key, raw) in table.0 {
            match key.as_str() {
                "version" => tool.version = Some(Templated::from_raw(raw)?),
                "bin" => tool.bin = Some(Templated::from_raw(raw)?),
                "when" => tool.when = Some(Condition::from_raw(raw)?),
                "libraries" => tool.libraries = Some(Templated::from_raw(raw)?),
                "url" => tool.url = Some(Templated::from_raw(raw)?),
                "sha256" => tool.sha256 = Some(Templated::from_raw(raw)?),
                "pypi" => tool.pypi = Some(Templated::from_raw(raw)?),
                "conda" => tool.conda = Some(Templated::from_raw(raw)?),
                "install" => tool.install = Some(ByOs::from_raw(raw, value::command)?),
                other => {
                    let keys = tool.keys();
                    let known = keys.iter().map(|key| key.name);
                    return Err(Problem::unknown(&key.span, "key", other, known));
                }
            }
        }

        match (&tool.url, &tool.sha256) {
            (Some(url), None) => Err(Problem::new(
                &url.span,
                "a download needs its `sha256`",
                "add the file's SHA-256",
            )),
            (None, Some(sha256)) => Err(Problem::new(
                &sha256.span,
                "`sha256` goes with `url`",
                "add the address, or remove it",
            )),
            _ => Ok(tool),
        }
    }

    /// The declaration of each key.
    pub fn keys(&self) -> Keys<'_> {
        let Self {
            version,
            bin,
            when,
            libraries,
            url,
            sha256,
            pypi,
            conda,
            install,
        } = self;

        Keys(vec![
            Key::templates("version", version, Shape::Range, ChangesBuild),
            Key::templates("bin", bin, Shape::Text, ChangesBuild),
            Key::condition("when", when, ChangesBuild),
            Key::templates("libraries", libraries, Shape::Texts, ChangesBuild),
            Key::templates("url", url, Shape::Text, ChangesBuild),
            Key::templates("sha256", sha256, Shape::Text, ChangesBuild),
            Key::templates("pypi", pypi, Shape::Texts, ChangesBuild),
            Key::templates("conda", conda, Shape::Texts, ChangesBuild),
            Key::commands("install", install.iter().flat_map(ByOs::all), ChangesBuild),
        ])
    }

    /// Whether xtask fetches the tool by itself when it is missing.
    pub(super) fn is_downloaded(&self) -> bool {
        self.url.is_some() || self.pypi.is_some() || self.conda.is_some()
    }

    /// The expressions in all its keys.
    pub fn exprs(&self) -> Vec<(&Expr, &Span)> {
        self.keys().exprs()
    }
}

impl<'de> Deserialize<'de> for Tool {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        de::convert(deserializer, Tool::from_raw)
    }
}

impl Config {
    /// A tool that some gate names is needed by those gates only; one that none names, by all. Of
    /// the latter, a task gets just those that xtask installs by itself.
    pub fn tools_of<'a>(&'a self, gate: &'a Gate) -> impl Iterator<Item = &'a str> {
        self.tools.iter().filter_map(move |(name, tool)| {
            let is_for_all = !self.named_tools.contains(name);
            let is_wanted = !gate.is_task || (tool.is_downloaded() && !is_compiler(name));
            (gate.names_tool(name) || (is_for_all && is_wanted)).then_some(name)
        })
    }

    /// The tools that are not for all gates. A task takes none away that the gates may be using.
    pub(super) fn tools_named_by_some(&self) -> BTreeSet<String> {
        let mut named = BTreeSet::new();
        for gate in self.gate_ids().map(|id| self.gate(id)) {
            for tool in &gate.tools {
                if !gate.is_task || !(is_compiler(tool) || self.gates_mention(tool)) {
                    named.insert(tool.value.clone());
                }
            }
        }
        named
    }
}

/// A build uses these without naming them, and they are too large to install for a chore.
fn is_compiler(tool: &str) -> bool {
    tool == "cuda" || tool == "msvc"
}
