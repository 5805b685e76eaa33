//! The cells of a gate with `axes`. Each stands for all cells of the matrix that agree on those
//! axes, and is called a wide cell.

use std::collections::BTreeSet;
use std::sync::Arc;

use fixedbitset::FixedBitSet;

use super::cell::{Cell, SYSTEM_KEY};
use super::slug::{Combination, Pairs, assign_slugs};
use super::{Config, Gate, Problem, Span};

/// The cells of the matrix, by their indices, in groups.
type Partition = Vec<Vec<usize>>;

/// Fills in `Config::wide_cells`, and those of each gate.
pub(super) fn assign_cells(config: &mut Config, span: &Span) -> Result<(), Problem> {
    let mut partitions: Vec<(Vec<&str>, Partition)> = Vec::new();
    let mut combinations = Vec::new();
    let mut of_gates = Vec::new();

    for (index, gate) in config.gates.iter().enumerate() {
        let Some(axes) = axes_of(config, gate) else {
            continue;
        };

        let partition = partition_by(&config.cells, &axes);
        let mut all_axes = config.matrix.iter().flat_map(|matrix| matrix.axis_names());
        if partition.len() == config.cells.len() && all_axes.all(|axis| axes.contains(&axis)) {
            continue;
        }

        // Gates with the same axes have the same cells, and so can share a job in CI.
        let known = partitions.iter().position(|(other, _)| *other == axes);
        of_gates.push((index, known.unwrap_or(partitions.len())));
        if known.is_none() {
            combinations.extend(combinations_of(&config.cells, &partition, &axes));
            partitions.push((axes, partition));
        }
    }

    let mut named = assign_slugs(combinations, &config.cells, span)?.into_iter();
    let mut wide_cells = Vec::new();
    for (_, partition) in &partitions {
        let cells = named.by_ref().take(partition.len()).map(Arc::new);
        wide_cells.push(cells.collect());
    }
    config.wide_cells = wide_cells;

    for (index, partition) in of_gates {
        config.gates[index].value.partition = Some(partition);
    }
    Ok(())
}

/// In the matrix's order, so that a slug does not depend on how a gate lists them. `os` always
/// counts, since no gate can run on two systems at once.
fn axes_of<'a>(config: &'a Config, gate: &Gate) -> Option<Vec<&'a str>> {
    if gate.once {
        return None;
    }
    let listed = gate.axes.as_ref()?;

    let mut keys = Vec::from_iter(config.matrix.as_ref()?.axis_names());
    for key in config.matrix_keys()? {
        if !keys.contains(&key) {
            keys.push(key);
        }
    }

    keys.retain(|&key| key == SYSTEM_KEY || listed.iter().any(|axis| axis.value == key));
    Some(keys)
}

fn agree_on(one: &Cell, other: &Cell, key: &str) -> bool {
    one.values.get(key) == other.values.get(key)
}

fn partition_by(cells: &[Arc<Cell>], axes: &[&str]) -> Partition {
    let mut groups = Partition::new();
    for (index, cell) in cells.iter().enumerate() {
        let own = groups.iter_mut().find(|group| {
            let first = &cells[group[0]];
            axes.iter().all(|axis| agree_on(first, cell, axis))
        });

        match own {
            Some(group) => group.push(index),
            None => groups.push(vec![index]),
        }
    }
    groups
}

/// The keys that have several values in some group. The others follow from the axes, as does a
/// compiler that an `include` gives to each toolkit.
fn hidden_keys(cells: &[Arc<Cell>], partition: &Partition) -> BTreeSet<String> {
    let mut hidden = BTreeSet::new();
    for group in partition {
        let first = &cells[group[0]];
        for other in group.iter().map(|&index| &cells[index]) {
            let keys = first.values.keys().chain(other.values.keys());
            hidden.extend(keys.filter(|key| !agree_on(first, other, key)).cloned());
        }
    }
    hidden
}

fn combinations_of(cells: &[Arc<Cell>], partition: &Partition, axes: &[&str]) -> Vec<Combination> {
    let hidden = hidden_keys(cells, partition);

    let mut combinations = Vec::new();
    for group in partition {
        let mut values = cells[group[0]].values.clone();
        values.retain(|key, _| !hidden.contains(key));

        let mut naming = Pairs::new();
        for &axis in axes {
            naming.extend(
                values
                    .get(axis)
                    .map(|value| (axis.to_owned(), value.clone())),
            );
        }

        let cell = Cell {
            slug: String::new(),
            values,
            covers: FixedBitSet::from_iter(group.iter().copied()),
            hidden: hidden.clone(),
        };
        combinations.push(Combination { naming, cell });
    }
    combinations
}

impl Config {
    /// The cells in which a gate runs. It has none without a matrix, or if it runs once.
    pub fn cells_of(&self, gate: &Gate) -> &[Arc<Cell>] {
        if gate.once {
            return &[];
        }

        match gate.partition {
            Some(partition) => &self.wide_cells[partition],
            None => &self.cells,
        }
    }

    /// The matrix's cells, and then the wide ones.
    pub fn all_cells(&self) -> impl Iterator<Item = &Arc<Cell>> {
        self.cells.iter().chain(self.wide_cells.iter().flatten())
    }

    pub fn find_cell(&self, slug: &str) -> Option<&Arc<Cell>> {
        self.all_cells().find(|cell| cell.slug == slug)
    }

    /// As `Cell::is_apart_from`, by slugs. A slug that this config lacks is apart from all others.
    pub fn are_apart(&self, one: &str, other: &str) -> bool {
        if one == other {
            return false;
        }

        match (self.find_cell(one), self.find_cell(other)) {
            (Some(one), Some(other)) => one.is_apart_from(other),
            _ => true,
        }
    }

    /// Whether each cell of `gate` lies within one cell of `other`.
    pub fn runs_within(&self, gate: &Gate, other: &Gate) -> bool {
        let around = self.cells_of(other);
        let own = self.cells_of(gate);
        if around.is_empty() || own.is_empty() {
            return around.is_empty();
        }

        gate.partition == other.partition
            || own
                .iter()
                .all(|cell| around.iter().any(|wide| wide.contains(cell)))
    }
}

#[cfg(test)]
mod tests {
    use crate::eval::testing;

    /// The slugs and the values of the cells of a gate with these axes.
    fn cells(matrix: &str, axes: &str) -> String {
        let text = format!("[matrix]\n{matrix}\n[[gate]]\nname = 'g'\naxes = {axes}");
        let config = testing::config(&text);

        let cells = config.cells_of(&config.gates[0]).iter().map(|cell| {
            let keys = Vec::from_iter(cell.values.keys().map(String::as_str));
            format!("{}:{}", cell.slug, keys.join(","))
        });
        Vec::from_iter(cells).join(" ")
    }

    #[test]
    fn a_wide_cell_has_the_values_that_follow_from_its_axes() {
        let plain = "axes = { a = [1, 2], b = ['x', 'y'] }";
        let with_compilers = format!("{plain}\ninclude = [{{ a = 1, cc = 12 }}]");
        let with_own_row = format!("{plain}\ninclude = [{{ a = 3 }}]");
        let with_systems = "axes = { os = ['linux', 'windows'], a = [1], b = ['x', 'y'] }";

        for (matrix, axes, expected) in [
            (plain, "['a']", "1:a 2:a"),
            (plain, "[]", ""),
            (plain, "['b', 'a']", "1-x:a,b 1-y:a,b 2-x:a,b 2-y:a,b"),
            (&with_compilers, "['a']", "1:a,cc 2:a"),
            (&with_compilers, "['b']", "x:b y:b"),
            ("axes = { a = [1, 2], b = ['x'] }", "['a']", "1:a,b 2:a,b"),
            (&with_own_row, "['a']", "1:a 2:a 3:a"),
            (with_systems, "['a']", "linux-1:a,os windows-1:a,os"),
        ] {
            assert_eq!(cells(matrix, axes), expected, "{axes} of {matrix}");
        }
    }

    #[test]
    fn no_two_cells_have_one_slug() {
        let config = testing::config(
            "[matrix]\naxes = { a = [1, 2], b = [1, 2] }\ninclude = [{ a = 3 }, { a = 3, b = 1 }]\n\
             [[gate]]\nname = 'a'\naxes = ['a']\n[[gate]]\nname = 'b'\naxes = ['b']",
        );

        let mut slugs = Vec::from_iter(config.all_cells().map(|cell| &cell.slug));
        slugs.sort();
        slugs.dedup();
        assert_eq!(slugs.len(), 6 + 3 + 3);
    }
}
