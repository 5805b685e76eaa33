//! Which cells a command line selects.

use std::collections::BTreeMap;
use std::sync::Arc;

use tracing::debug;

use super::error::RequestError;
use super::request::Request;
use crate::model::{Cell, Config};
use crate::syntax;

/// The cells of a run.
pub(super) struct SelectedCells<'a> {
    pub cells: Vec<&'a Arc<Cell>>,
    /// How many `[matrix] local` has left out.
    pub left_out: usize,
}

pub(super) fn select<'a>(
    config: &'a Config,
    request: &Request,
    is_ci: bool,
) -> Result<SelectedCells<'a>, RequestError> {
    let mut cells = by_selectors(config, &request.cells)?;

    let count = cells.len();
    if !is_ci && !request.all_cells && request.cells.is_empty() {
        cells.retain(|cell| config.is_local(cell));
    }

    let left_out = count - cells.len();
    Ok(SelectedCells { cells, left_out })
}

/// The cells that the `--cell` flags select. With no flag, that is every cell.
fn by_selectors<'a>(
    config: &'a Config,
    selectors: &[String],
) -> Result<Vec<&'a Arc<Cell>>, RequestError> {
    // The selectors of one key are alternatives. Slugs have no key, and are alternatives too.
    let mut by_key: BTreeMap<Option<&str>, Vec<&str>> = BTreeMap::new();
    for selector in selectors {
        let key = selector.split_once('=').map(|(key, _)| key);
        by_key.entry(key).or_default().push(selector);
    }

    let mut cells = Vec::new();
    for cell in &config.cells {
        let mut choices = by_key.values();
        match choices.find(|choices| !choices.iter().any(|choice| selects(config, choice, cell))) {
            None => cells.push(cell),
            Some(choices) => debug!(
                "the cell {} is not selected: it does not match --cell {}",
                cell.slug,
                choices.join(" or ")
            ),
        }
    }

    for selector in selectors {
        if !cells.iter().any(|cell| selects(config, selector, cell)) {
            let slugs = config.all_cells().map(|cell| cell.slug.as_str());
            return Err(RequestError::NoSuchCell {
                selectors: selectors.to_vec(),
                hint: syntax::suggest(selector, slugs),
            });
        }
    }
    Ok(cells)
}

/// The slug of a wide cell selects all the cells that it stands for.
fn selects(config: &Config, selector: &str, cell: &Cell) -> bool {
    let mut wide_cells = config.wide_cells.iter().flatten();
    cell.is(selector) || wide_cells.any(|wide| wide.slug == selector && wide.contains(cell))
}
