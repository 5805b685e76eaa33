//! `[tools]`: what the host must have, and where to get it.

use std::collections::BTreeSet;

use gates_host::compilers::TOOLKIT_VARIABLES;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::Effect::ChangesBuild;
use super::by_os::SYSTEMS;
use super::de::{self, Raw};
use super::{
    ByOs, Cell, Condition, Config, DottedName, Gate, Key, Keys, Problem, Shape, Span, Spanned,
    Templated, value,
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

    /// The matrix's keys that the gate reads, or its tools, or a gate that it builds on. `None` if
    /// they read the cell as a whole.
    pub(crate) fn matrix_keys_behind(&self, index: usize) -> Option<BTreeSet<String>> {
        let mut gates = Vec::from_iter(self.needs(index).ones().map(|need| &self.gates[need]));
        gates.retain(|need| !need.only_checks() && !need.once);
        gates.push(&self.gates[index]);

        let mut names = BTreeSet::new();
        for gate in gates {
            names.extend(self.template_uses_of(gate, gate.steps.iter().chain(&gate.cleanup)));
            let tools = self.tools_of(gate).filter_map(|name| self.tools.get(name));
            names.extend(self.uses(tools.flat_map(Tool::exprs)));
        }

        let mut keys = BTreeSet::new();
        for name in names.iter().flat_map(|name| self.matrix_names_behind(name)) {
            keys.insert(DottedName::of(&name).key?.to_owned());
        }
        Some(keys)
    }

    /// The names of the matrix on which a dotted name depends.
    pub(crate) fn matrix_names_behind(&self, name: &str) -> BTreeSet<String> {
        let mut names = BTreeSet::from([name.to_owned()]);

        // The facts about the toolkit follow the cell if the choice of toolkit does.
        if DottedName::of(name).first == "cuda"
            && let Some(cuda) = self.tools.get("cuda")
        {
            names = self.uses(cuda.exprs());
        }

        names.retain(|name| is_of_matrix(name));
        names
    }

    /// Whether a dotted name has no value in this cell, or outside the cells.
    pub(crate) fn is_missing_in(&self, cell: Option<&Cell>, name: &str) -> bool {
        self.matrix_names_behind(name).iter().any(|name| {
            let key = DottedName::of(name).key;
            cell.is_none_or(|cell| key.is_some_and(|key| cell.hidden.contains(key)))
        })
    }

    /// Whether the expressions read anything that has no value in this cell, or outside the cells.
    pub fn reads_beyond<'a>(
        &self,
        cell: Option<&Cell>,
        exprs: impl IntoIterator<Item = (&'a Expr, &'a Span)>,
    ) -> bool {
        if cell.is_some_and(|cell| cell.hidden.is_empty()) {
            return false;
        }

        let names = self.uses(exprs);
        names.iter().any(|name| self.is_missing_in(cell, name))
    }

    /// Whether the expressions read anything that has a value only in a cell of the matrix.
    pub fn reads_cell<'a>(&self, exprs: impl IntoIterator<Item = (&'a Expr, &'a Span)>) -> bool {
        self.reads_beyond(None, exprs)
    }

    /// Whether a tool's entry reads what this cell lacks, or what only cells have. There is then no
    /// such tool.
    pub fn tool_is_beyond(&self, cell: Option<&Cell>, name: &str) -> bool {
        self.tools
            .get(name)
            .is_some_and(|tool| self.reads_beyond(cell, tool.exprs()))
    }

    /// Whether the cells may each find another program for a tool.
    pub fn tool_differs_by_cell(&self, name: &str) -> bool {
        if self.tool_is_beyond(None, name) {
            return true;
        }

        for (variable, value) in self.env.iter() {
            if guides_search_for(name, variable) && self.reads_cell(value.exprs()) {
                return true;
            }
        }

        // The toolkit limits which versions of MSVC will do.
        name == "msvc" && self.tool_differs_by_cell("cuda")
    }
}

/// A build uses these without naming them, and they are too large to install for a chore.
fn is_compiler(tool: &str) -> bool {
    tool == "cuda" || tool == "msvc"
}

fn is_of_matrix(name: &str) -> bool {
    matches!(DottedName::of(name).first, "cell" | "matrix")
}

/// Whether a variable says where a tool is looked for.
fn guides_search_for(tool: &str, variable: &str) -> bool {
    variable == "PATH" || (tool == "cuda" && TOOLKIT_VARIABLES.contains(&variable))
}
