//! The names of cells, for those of the matrix and for wide ones.

use std::sync::Arc;

use fixedbitset::FixedBitSet;
use gates_host::hash;
use serde_json::Value;

use super::cell::{Cell, joined_text};
use super::{Problem, Span};

const MAX_SLUG_BYTES: usize = 60;

/// Keys and their values, in order.
pub(super) type Pairs = Vec<(String, Value)>;

/// A cell before it has a slug.
pub(super) struct Combination {
    /// The values from which the slug is made.
    pub naming: Pairs,
    pub cell: Cell,
}

impl Combination {
    pub fn new(naming: Pairs, values: Pairs) -> Combination {
        let cell = Cell {
            values: values.into_iter().collect(),
            ..Cell::default()
        };
        Combination { naming, cell }
    }
}

fn plain_slug(naming: &Pairs) -> String {
    let text = joined_text(naming.iter().map(|(_, value)| value)).to_lowercase();
    let safe = text.replace(
        |c: char| !c.is_ascii_alphanumeric() && !"._".contains(c),
        "-",
    );
    safe.trim_matches(['-', '.']).to_owned()
}

fn hashed_slug(plain: &str, cell: &Cell) -> String {
    let mut text = Value::Object(cell.values.clone()).to_string();
    text.extend(cell.hidden.iter().map(|key| format!(" {key}")));

    let digest = hash::short(text.as_bytes());
    let start = &plain[..plain.len().min(MAX_SLUG_BYTES)];

    let slug = format!("{start}-{}", &digest[..6]);
    slug.trim_start_matches('-').to_owned()
}

/// A slug that is empty or too long gets a hash of the cell's values. So does one that another cell
/// has too, here or among the `taken`, unless both stand for the same cells of the matrix.
pub(super) fn assign_slugs(
    combinations: Vec<Combination>,
    taken: &[Arc<Cell>],
    span: &Span,
) -> Result<Vec<Cell>, Problem> {
    let mut claims = Vec::new();
    for Combination { naming, cell } in &combinations {
        claims.push((plain_slug(naming), cell.covers.clone()));
    }
    claims.extend(
        taken
            .iter()
            .map(|cell| (cell.slug.clone(), cell.covers.clone())),
    );

    let mut cells: Vec<Cell> = Vec::new();
    for (Combination { mut cell, .. }, (plain, _)) in combinations.into_iter().zip(&claims) {
        let differs = |covers: &FixedBitSet| !covers.ones().eq(cell.covers.ones());
        let is_unique = !claims
            .iter()
            .any(|(slug, covers)| slug == plain && differs(covers));
        let slug = if is_unique && !plain.is_empty() && plain.len() <= MAX_SLUG_BYTES {
            plain.clone()
        } else {
            hashed_slug(plain, &cell)
        };

        if cells
            .iter()
            .any(|other| other.slug == slug && differs(&other.covers))
        {
            let values = Value::Object(cell.values);
            let message = format!("two cells have the same values: {values}");
            return Err(Problem::new(span, message, "remove one"));
        }
        cell.slug = slug;
        cells.push(cell);
    }

    Ok(cells)
}
