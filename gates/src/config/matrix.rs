//! `[matrix]`, and the cells that it stands for, by GitHub Actions' rules.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::de::Raw;
use super::identifier::check_identifier;
use super::{At, Map, Problem, Span};
use crate::host::{Os, hash};
use crate::syntax;

/// GitHub's own limit.
const MOST_CELLS: usize = 256;
const MOST_COMBINATIONS: usize = 100_000;
const LONGEST_SLUG: usize = 60;

/// Runs the gates once for each combination of values.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Matrix {
    /// Each axis and its values, which may be tables. A value is not a template.
    axes: Map<Vec<At<Raw>>>,
    /// Values to add to the cells that they fit, or else new cells.
    include: Vec<At<Map<At<Raw>>>>,
    /// Combinations to leave out. Naming some axes leaves out all cells that match them.
    exclude: Vec<At<Map<At<Raw>>>>,
    /// With `false`, the other cells go on after one has failed.
    pub fail_fast: Option<bool>,
    /// How many cells CI runs at once. On one machine they run in turn.
    pub max_parallel: Option<std::num::NonZeroU32>,
}

#[derive(Clone, Debug)]
pub struct Cell {
    /// Stable, and safe in a path.
    pub slug: String,
    pub values: serde_json::Map<String, Value>,
}

type Pairs = Vec<(String, Value)>;

fn pairs(table: &Map<At<Raw>>) -> Pairs {
    table.iter().map(|(key, value)| (key.to_owned(), value.to_json())).collect()
}

/// A table matches one that has more keys.
fn matches(part: &Value, whole: &Value) -> bool {
    part.as_object().map_or(part == whole, |fields| fields.iter().all(|(key, field)| matches(field, &whole[key])))
}

/// A value as the command line and a slug spell it. A table goes by its `name`, if it has one.
pub(crate) fn spelling(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Object(fields) => {
            fields.get("name").map_or_else(|| fields.values().map(spelling).collect::<Vec<_>>().join("-"), spelling)
        }
        Value::Array(items) => items.iter().map(spelling).collect::<Vec<_>>().join("-"),
        other => other.to_string(),
    }
}

impl Cell {
    /// The name of its system, if that is not this one. A runner's label such as `ubuntu-24.04` will do.
    pub fn other_system(&self, here: Os) -> Option<&str> {
        let name = self.values.get("os")?.as_str()?;
        let is = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.to_lowercase().starts_with(prefix));
        let system = if is(&["win"]) { Some(Os::Windows) } else { (!is(&["mac", "darwin"])).then_some(Os::Linux) };
        (system != Some(here)).then_some(name)
    }

    /// `wanted` is a slug, or `KEY=VALUE` with dots into tables.
    pub fn is(&self, wanted: &str) -> bool {
        let Some((path, text)) = wanted.split_once('=') else { return self.slug == wanted };
        let mut keys = path.split('.');
        let first = keys.next().and_then(|key| self.values.get(key));
        first
            .and_then(|first| keys.try_fold(first, |value, key| value.get(key)))
            .is_some_and(|value| spelling(value) == text)
    }
}

impl Matrix {
    fn check(&self, span: &Span) -> Result<(), Problem> {
        for (name, values) in &self.axes.0 {
            if values.is_empty() {
                return Err(Problem::new(&name.span, "this axis has no value", "list some, or remove it"));
            }
        }
        let added = self.include.iter().flat_map(|table| &table.0);
        self.axes
            .0
            .iter()
            .map(|(name, _)| name)
            .chain(added.clone().map(|(name, _)| name))
            .try_for_each(|name| check_identifier(name, "matrix key"))?;
        if let Some(value) = self
            .axes
            .values()
            .flatten()
            .chain(added.map(|(_, value)| value))
            .find(|value| value.to_json().to_string().contains("{{"))
        {
            return Err(Problem::new(&value.span, "a matrix value is not a template", "compute from it in [vars]"));
        }
        if let Some((name, _)) =
            self.exclude.iter().flat_map(|table| &table.0).find(|(name, _)| self.axes.get(name).is_none())
        {
            return Err(Problem::new(
                &name.span,
                format!("unknown axis `{}`", name.value),
                syntax::suggest(name, self.axes.keys()),
            ));
        }
        match self.axes.values().fold(1usize, |count, values| count.saturating_mul(values.len())) {
            0..=MOST_COMBINATIONS => Ok(()),
            _ => Err(too_many(span)),
        }
    }

    pub(super) fn cells(&self, span: &Span) -> Result<Vec<Cell>, Problem> {
        self.check(span)?;
        let mut originals: Vec<Pairs> = if self.axes.0.is_empty() { Vec::new() } else { vec![Vec::new()] };
        for (name, values) in self.axes.iter() {
            originals = originals
                .iter()
                .flat_map(|cell| {
                    values.iter().map(move |value| [&cell[..], &[(name.to_owned(), value.to_json())]].concat())
                })
                .collect();
        }
        for unwanted in self.exclude.iter().map(|table| pairs(table)) {
            originals.retain(|cell| {
                !unwanted.iter().all(|(key, part)| cell.iter().any(|(name, whole)| name == key && matches(part, whole)))
            });
        }
        // Each cell with the values that name it, and all its values.
        let mut cells: Vec<(Pairs, serde_json::Map<String, Value>)> =
            originals.iter().map(|cell| (cell.clone(), cell.iter().cloned().collect())).collect();
        for extra in self.include.iter().map(|table| pairs(table)) {
            let fits = |cell: &Pairs| {
                extra.iter().all(|(key, part)| cell.iter().all(|(name, whole)| name != key || matches(part, whole)))
            };
            let fitting: Vec<usize> = (0..originals.len()).filter(|&index| fits(&originals[index])).collect();
            fitting.iter().for_each(|&index| {
                cells[index].1.extend(extra.iter().filter(|(key, _)| self.axes.get(key).is_none()).cloned())
            });
            if fitting.is_empty() {
                let on_axes: Pairs =
                    self.axes.keys().filter_map(|axis| extra.iter().find(|(key, _)| key == axis).cloned()).collect();
                cells.push((if on_axes.is_empty() { extra.clone() } else { on_axes }, extra.into_iter().collect()));
            }
        }
        match cells.len() {
            0 => Err(Problem::new(span, "this matrix has no cell", "add `axes` or `include`, or exclude less")),
            1..=MOST_CELLS => named(cells, span),
            _ => Err(too_many(span)),
        }
    }
}

fn too_many(span: &Span) -> Problem {
    Problem::new(span, format!("this matrix has more cells than the limit of {MOST_CELLS}"), "drop some values")
}

fn named(cells: Vec<(Pairs, serde_json::Map<String, Value>)>, span: &Span) -> Result<Vec<Cell>, Problem> {
    let plain = |naming: &Pairs| {
        let text = naming.iter().map(|(_, value)| spelling(value)).collect::<Vec<_>>().join("-").to_lowercase();
        text.chars()
            .map(|c| if c.is_ascii_alphanumeric() || "._".contains(c) { c } else { '-' })
            .collect::<String>()
            .trim_matches(['-', '.'])
            .to_owned()
    };
    let plain: Vec<String> = cells.iter().map(|(naming, _)| plain(naming)).collect();
    let mut named: Vec<Cell> = Vec::new();
    for ((_, values), slug) in cells.into_iter().zip(&plain) {
        let is_enough =
            !slug.is_empty() && slug.len() <= LONGEST_SLUG && plain.iter().filter(|other| *other == slug).count() == 1;
        let mark = || hash::short(Value::Object(values.clone()).to_string().as_bytes())[..6].to_owned();
        let slug = if is_enough {
            slug.clone()
        } else {
            format!("{}-{}", &slug[..slug.len().min(LONGEST_SLUG)], mark()).trim_start_matches('-').to_owned()
        };
        if named.iter().any(|cell| cell.slug == slug) {
            return Err(Problem::new(
                span,
                format!("two cells have the same values: {}", Value::Object(values)),
                "remove one",
            ));
        }
        named.push(Cell { slug, values });
    }
    Ok(named)
}
