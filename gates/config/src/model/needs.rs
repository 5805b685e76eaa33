//! The order of the gates: which must pass before which.

use std::collections::HashMap;

use fixedbitset::FixedBitSet;

use super::{Gate, Problem, Spanned};

/// For each gate, by its index, the gates that it needs.
#[derive(Debug, Default)]
pub(super) struct Needs {
    /// The edges of the graph.
    pub direct: Vec<Vec<usize>>,
    /// The transitive closure of `direct`.
    pub all: Vec<FixedBitSet>,
}

impl Needs {
    pub fn of(gates: &[Spanned<Gate>], problems: &mut Vec<Problem>) -> Needs {
        let direct = direct_needs(gates, problems);

        let mut all: Vec<FixedBitSet> = Vec::new();
        for (index, gate) in gates.iter().enumerate() {
            let mut found = FixedBitSet::with_capacity(gates.len());
            let mut unvisited = direct[index].clone();
            while let Some(next) = unvisited.pop() {
                if found.put(next) {
                    continue;
                }
                match all.get(next) {
                    Some(known) => found.union_with(known),
                    None => unvisited.extend(&direct[next]),
                }
            }

            if let Some(needs) = &gate.needs
                && found.contains(index)
            {
                let message = format!("gate `{}` needs itself, through a cycle", gate.name());
                let hint = "a gate without `needs` needs every earlier default gate";
                problems.push(Problem::new(&needs.span, message, hint));
            }
            all.push(found);
        }

        Needs { direct, all }
    }
}

fn direct_needs(gates: &[Spanned<Gate>], problems: &mut Vec<Problem>) -> Vec<Vec<usize>> {
    let by_name: HashMap<&str, usize> = gates.iter().map(|gate| gate.name()).zip(0..).collect();

    // A gate without `needs` needs every earlier default gate. This holds only those that are not
    // implied by a later one, which keeps the graph small.
    let mut earlier_defaults = Vec::new();
    let mut direct = Vec::new();
    for (index, gate) in gates.iter().enumerate() {
        if gate.is_task && gate.needs.is_none() {
            direct.push(Vec::new());
            continue;
        }

        let Some(names) = &gate.needs else {
            direct.push(earlier_defaults.clone());
            if gate.is_default() {
                earlier_defaults = vec![index];
            }
            continue;
        };

        let mut needs = Vec::new();
        for name in names.iter() {
            match by_name.get(name.as_str()) {
                Some(&needed) => needs.push(needed),
                None => {
                    let known = gates.iter().map(|gate| gate.name());
                    problems.push(Problem::unknown(&name.span, "gate", name, known));
                }
            }
        }

        direct.push(needs);
        if gate.is_default() {
            earlier_defaults.push(index);
        }
    }

    direct
}
