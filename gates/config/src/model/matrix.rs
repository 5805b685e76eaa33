//! `[matrix]`, and the cells that it stands for, by GitHub Actions' rules.

use gates_host::hash;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::cell::{Cell, joined_text};
use super::de::Raw;
use super::identifier::check_identifier;
use super::{Map, Problem, Span, Spanned};

/// GitHub's own limit.
const MAX_CELLS: usize = 256;
const MAX_COMBINATIONS: usize = 100_000;
const MAX_SLUG_BYTES: usize = 60;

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
    /// With `false`, the other cells go on after one has failed.
    pub fail_fast: Option<bool>,
    /// How many cells CI runs at once. On one machine they run in turn.
    pub max_parallel: Option<std::num::NonZeroU32>,
}

/// Keys and their values, in order.
type Pairs = Vec<(String, Value)>;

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

/// A cell before it has a slug.
struct Combination {
    /// The values from which the slug is made.
    naming: Pairs,
    values: serde_json::Map<String, Value>,
}

impl Matrix {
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

        let combinations = self.with_includes(product);
        match combinations.len() {
            0 => Err(Problem::new(
                span,
                "this matrix has no cell",
                "add `axes` or `include`, or exclude less",
            )),
            1..=MAX_CELLS => assign_slugs(combinations, span),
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
            let values = naming.iter().cloned().collect();
            cells.push(Combination { naming, values });
        }

        let mut added = Vec::new();
        for table in &self.include {
            let entry = pairs(table);
            let mut extra = entry.clone();
            extra.retain(|(key, _)| self.axes.get(key).is_none());

            let mut has_extended = false;
            for cell in &mut cells {
                if agrees_with(&cell.naming, &entry) {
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

        Combination {
            naming,
            values: entry.into_iter().collect(),
        }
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

fn plain_slug(naming: &Pairs) -> String {
    let text = joined_text(naming.iter().map(|(_, value)| value)).to_lowercase();
    let safe = text.replace(
        |c: char| !c.is_ascii_alphanumeric() && !"._".contains(c),
        "-",
    );
    safe.trim_matches(['-', '.']).to_owned()
}

fn hashed_slug(plain: &str, values: &serde_json::Map<String, Value>) -> String {
    let digest = hash::short(Value::Object(values.clone()).to_string().as_bytes());
    let start = &plain[..plain.len().min(MAX_SLUG_BYTES)];

    let slug = format!("{start}-{}", &digest[..6]);
    slug.trim_start_matches('-').to_owned()
}

/// A slug that is empty, too long or not unique gets a hash of the cell's values.
fn assign_slugs(combinations: Vec<Combination>, span: &Span) -> Result<Vec<Cell>, Problem> {
    let plain_slugs: Vec<String> = combinations
        .iter()
        .map(|cell| plain_slug(&cell.naming))
        .collect();

    let mut cells: Vec<Cell> = Vec::new();
    for (Combination { values, .. }, plain) in combinations.into_iter().zip(&plain_slugs) {
        let is_unique = plain_slugs.iter().filter(|other| *other == plain).count() == 1;
        let slug = if is_unique && !plain.is_empty() && plain.len() <= MAX_SLUG_BYTES {
            plain.clone()
        } else {
            hashed_slug(plain, &values)
        };

        if cells.iter().any(|cell| cell.slug == slug) {
            let message = format!("two cells have the same values: {}", Value::Object(values));
            return Err(Problem::new(span, message, "remove one"));
        }

        cells.push(Cell { slug, values });
    }

    Ok(cells)
}
