//! `[matrix]`, and the cells that it stands for, by GitHub Actions' rules.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::cell::{Cell, value_text};
use super::de::Raw;
use super::identifier::check_identifier;
use super::slug::{Combination, Pairs, assign_slugs};
use super::{Config, Map, Problem, Span, Spanned};

/// GitHub's own limit.
const MAX_CELLS: usize = 256;
const MAX_COMBINATIONS: usize = 100_000;

/// Runs the gates once for each combination of values.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Matrix {
    /// Each axis and its values, which may be tables. A value is not a template.
    axes: Map<Vec<Spanned<Raw>>>,
    /// Values to add to the cells that they fit, or else new cells.
    include: Vec<Spanned<Map<Spanned<Raw>>>>,
    /// Combinations to leave out. Naming some axes leaves out all cells that match them.
    exclude: Vec<Spanned<Map<Spanned<Raw>>>>,
    /// The values of the cells that run outside CI, unless `--cell` or `--all-cells` is given. A list means any of its items.
    local: Option<Spanned<Map<Spanned<Raw>>>>,
    /// With `false`, the other cells go on after one has failed.
    pub fail_fast: Option<bool>,
    /// How many cells CI runs at once. On one machine they run in turn.
    pub max_parallel: Option<std::num::NonZeroU32>,
}

fn pairs(table: &Map<Spanned<Raw>>) -> Pairs {
    table
        .iter()
        .map(|(key, value)| (key.to_owned(), value.to_json()))
        .collect()
}

/// Whether two values are equal, where a table also matches one that has more keys.
fn matches(part: &Value, whole: &Value) -> bool {
    match part {
        Value::Object(fields) => fields
            .iter()
            .all(|(key, field)| matches(field, &whole[key])),
        _ => part == whole,
    }
}

impl Config {
    /// Whether the cell runs outside CI by default.
    pub fn is_local(&self, cell: &Cell) -> bool {
        self.matrix.as_ref().is_none_or(|it| it.is_local(cell))
    }

    pub fn has_local_cells(&self) -> bool {
        self.matrix.as_ref().is_some_and(|it| it.local.is_some())
    }
}

/// As `matches`, where a value may also be spelt as for `--cell`, or be one of a list.
fn is_chosen(wanted: &Value, value: &Value) -> bool {
    if matches(wanted, value) {
        return true;
    }

    match wanted {
        Value::Array(choices) => choices.iter().any(|choice| is_chosen(choice, value)),
        Value::Object(_) => false,
        _ => value_text(wanted) == value_text(value),
    }
}

impl Matrix {
    pub(super) fn axis_names(&self) -> impl Iterator<Item = &str> {
        self.axes.keys()
    }

    fn is_local(&self, cell: &Cell) -> bool {
        let mut wanted = self.local.iter().flat_map(|local| local.iter());
        wanted.all(|(key, wanted)| {
            let value = cell.values.get(key);
            value.is_some_and(|value| is_chosen(&wanted.to_json(), value))
        })
    }

    pub(super) fn check_local(&self, config: &Config) -> Result<(), Problem> {
        let (Some(local), Some(keys)) = (&self.local, config.matrix_keys()) else {
            return Ok(());
        };

        for (name, _) in &local.0 {
            if !keys.contains(&name.as_str()) {
                return Err(Problem::unknown(&name.span, "axis", name, keys));
            }
        }

        if !config.cells.iter().any(|cell| self.is_local(cell)) {
            let hint = "name values that some cell has together";
            return Err(Problem::new(&local.span, "no cell has these values", hint));
        }
        Ok(())
    }

    pub(super) fn cells(&self, span: &Span) -> Result<Vec<Cell>, Problem> {
        self.check_names()?;
        self.check_values()?;
        self.check_excludes()?;

        let sizes = self.axes.values().map(Vec::len);
        if sizes.fold(1, usize::saturating_mul) > MAX_COMBINATIONS {
            return Err(too_many(span));
        }

        let mut product = self.product();
        for table in &self.exclude {
            let excluded = pairs(table);
            product.retain(|cell| !has_all(cell, &excluded));
        }

        let mut combinations = self.with_includes(product);
        for (index, combination) in combinations.iter_mut().enumerate() {
            combination.cell.covers.grow_and_insert(index);
        }

        match combinations.len() {
            0 => Err(Problem::new(
                span,
                "this matrix has no cell",
                "add `axes` or `include`, or exclude less",
            )),
            1..=MAX_CELLS => assign_slugs(combinations, &[], span),
            _ => Err(too_many(span)),
        }
    }

    fn check_names(&self) -> Result<(), Problem> {
        for (name, values) in &self.axes.0 {
            if values.is_empty() {
                return Err(Problem::new(
                    &name.span,
                    "this axis has no value",
                    "list some, or remove it",
                ));
            }
        }

        let axis_names = self.axes.0.iter().map(|(name, _)| name);
        let included_names = self
            .include
            .iter()
            .flat_map(|table| &table.0)
            .map(|(name, _)| name);
        for name in axis_names.chain(included_names) {
            check_identifier(name, "matrix key")?;
        }

        Ok(())
    }

    fn check_values(&self) -> Result<(), Problem> {
        let included_values = self.include.iter().flat_map(|table| table.values());
        for value in self.axes.values().flatten().chain(included_values) {
            if value.looks_like_template() {
                return Err(Problem::new(
                    &value.span,
                    "a matrix value is not a template",
                    "compute from it in [vars]",
                ));
            }
        }

        Ok(())
    }

    fn check_excludes(&self) -> Result<(), Problem> {
        for (name, _) in self.exclude.iter().flat_map(|table| &table.0) {
            if self.axes.get(name).is_none() {
                return Err(Problem::unknown(&name.span, "axis", name, self.axes.keys()));
            }
        }

        Ok(())
    }

    /// Every combination of the axes' values. The last axis varies fastest.
    fn product(&self) -> Vec<Pairs> {
        if self.axes.0.is_empty() {
            return Vec::new();
        }

        let mut product = vec![Pairs::new()];
        for (name, values) in self.axes.iter() {
            let mut extended = Vec::new();
            for prefix in &product {
                for value in values {
                    let mut cell = prefix.clone();
                    cell.push((name.to_owned(), value.to_json()));
                    extended.push(cell);
                }
            }
            product = extended;
        }

        product
    }

    /// An `include` entry extends each cell of the product that it agrees with, or else is a new
    /// cell. It never extends a cell that an earlier entry added.
    fn with_includes(&self, product: Vec<Pairs>) -> Vec<Combination> {
        let mut cells = Vec::new();
        for naming in product {
            cells.push(Combination::new(naming.clone(), naming));
        }

        let mut added = Vec::new();
        for table in &self.include {
            let entry = pairs(table);
            let mut extra = entry.clone();
            extra.retain(|(key, _)| self.axes.get(key).is_none());

            let mut has_extended = false;
            for Combination { naming, cell } in &mut cells {
                if agrees_with(naming, &entry) {
                    cell.values.extend(extra.iter().cloned());
                    has_extended = true;
                }
            }

            if !has_extended {
                added.push(self.added_cell(entry));
            }
        }

        cells.extend(added);
        cells
    }

    /// A cell from `include` is named by its values on the axes, or without those by all its
    /// values.
    fn added_cell(&self, entry: Pairs) -> Combination {
        let mut naming = Pairs::new();
        for axis in self.axes.keys() {
            naming.extend(entry.iter().find(|(key, _)| key == axis).cloned());
        }
        if naming.is_empty() {
            naming.clone_from(&entry);
        }

        Combination::new(naming, entry)
    }
}

/// Whether the cell has every key of the entry, with a matching value.
fn has_all(cell: &Pairs, entry: &Pairs) -> bool {
    entry.iter().all(|(key, part)| {
        cell.iter()
            .any(|(name, whole)| name == key && matches(part, whole))
    })
}

/// Whether the values match for the keys that both have.
fn agrees_with(cell: &Pairs, entry: &Pairs) -> bool {
    entry.iter().all(|(key, part)| {
        cell.iter()
            .all(|(name, whole)| name != key || matches(part, whole))
    })
}

fn too_many(span: &Span) -> Problem {
    Problem::new(
        span,
        format!("this matrix has more cells than the limit of {MAX_CELLS}"),
        "drop some values",
    )
}
