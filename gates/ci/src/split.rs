//! Sharing the gates out among jobs.
//!
//! A `once` gate has a job of its own, and so has a gate with `runs-on`. The others share a job, unless one of those
//! stands between them: a job cannot wait halfway.

use std::collections::{BTreeMap, BTreeSet};

use super::expression::slug;
use gates_config::Config;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// The shared jobs are counted from 0.
    Shared(usize),
    /// Of the gate with this index.
    Own(usize),
    Once(usize),
}

/// The gates of one job.
pub struct Share {
    pub kind: Kind,
    pub id: String,
    pub gates: Vec<usize>,
    /// The gates of other jobs that these need, directly or not.
    pub needed_gates: Vec<usize>,
    /// Their shares, by index. All are earlier than this one.
    pub needs: BTreeSet<usize>,
}

impl Share {
    pub fn is_per_cell(&self) -> bool {
        !matches!(self.kind, Kind::Once(_))
    }
}

pub fn split(config: &Config, selected: &[usize]) -> Vec<Share> {
    // A gate has more needs than any gate that it needs.
    let mut ordered = selected.to_vec();
    ordered.sort_by_key(|&gate| (config.needs(gate).count_ones(..), gate));
    let mut kinds: BTreeMap<usize, Kind> = BTreeMap::new();

    // For each gate, the first shared job in which a gate that needs it can run.
    let mut opens: BTreeMap<usize, usize> = BTreeMap::new();
    for &index in &ordered {
        let gate = &config.gates[index];
        let needs = config.needs(index);
        let earliest = needs.ones().map(|need| opens[&need]).max().unwrap_or(0);
        if !gate.once && gate.runs_on.is_none() {
            kinds.insert(index, Kind::Shared(earliest));
            opens.insert(index, earliest);
            continue;
        }

        let after_shared = needs.ones().map(|need| match kinds[&need] {
            Kind::Shared(stage) => stage + 1,
            Kind::Own(_) | Kind::Once(_) => 0,
        });
        opens.insert(index, after_shared.max().unwrap_or(0));
        kinds.insert(
            index,
            if gate.once {
                Kind::Once(index)
            } else {
                Kind::Own(index)
            },
        );
    }

    // A job of one gate comes just before the first shared job that could need it.
    let position = |gate: &usize| (opens[gate], matches!(kinds[gate], Kind::Shared(_)));
    ordered.sort_by_key(position);
    let mut shares: Vec<Share> = Vec::new();
    for gates in ordered.chunk_by(|one, next| kinds[one] == kinds[next]) {
        let kind = kinds[&gates[0]];
        let needed: BTreeSet<usize> = gates
            .iter()
            .flat_map(|&gate| config.needs(gate).ones())
            .collect();
        let needed_gates = Vec::from_iter(needed.into_iter().filter(|need| kinds[need] != kind));
        let share_of = |need: &usize| shares.iter().position(|share| share.kind == kinds[need]);
        let needs = needed_gates.iter().filter_map(share_of).collect();
        let gates = Vec::from_iter(BTreeSet::from_iter(gates.iter().copied()));
        shares.push(Share {
            kind,
            id: id_of(config, kind),
            gates,
            needed_gates,
            needs,
        });
    }
    shares
}

fn id_of(config: &Config, kind: Kind) -> String {
    // The index tells apart the names that have one slug.
    let of_gate = |prefix: &str, index: usize| {
        let name: String = slug(config.gates[index].name()).chars().take(60).collect();
        format!("{prefix}-{index}-{name}")
    };
    match kind {
        Kind::Shared(0) => "gates".to_owned(),
        Kind::Shared(stage) => format!("gates-{}", stage + 1),
        Kind::Own(index) => of_gate("gate", index),
        Kind::Once(index) => of_gate("once", index),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use gates_config::eval::testing;

    /// Each gate is its name, then its other keys.
    fn jobs(gates: &[&str]) -> String {
        let table = |gate: &&str| {
            let (name, keys) = gate.split_once(' ').unwrap_or((gate, ""));
            format!("[[gate]]\nname = '{name}'\n{}\n", keys.replace("; ", "\n"))
        };

        let config = testing::config(&gates.iter().map(table).collect::<String>());
        let shares = split(&config, &Vec::from_iter(0..gates.len()));
        let describe = |share: &Share| {
            let names: String = share
                .gates
                .iter()
                .map(|&gate| config.gates[gate].name())
                .collect();
            let needs = Vec::from_iter(share.needs.iter().map(|need| need.to_string())).join(",");
            format!("{}:{names}<{needs}>", share.id)
        };

        Vec::from_iter(shares.iter().map(describe)).join(" ")
    }

    #[test]
    fn gates_share_a_job_until_one_with_its_own_stands_between() {
        assert_eq!(jobs(&["a", "b"]), "gates:ab<>");
        assert_eq!(
            jobs(&["a once = true", "b", "c once = true"]),
            "once-0-a:a<> gates:b<0> once-2-c:c<0,1>"
        );
        assert_eq!(
            jobs(&["a", "b runs-on = 'gpu'", "c"]),
            "gates:a<> gate-1-b:b<0> gates-2:c<0,1>"
        );
        assert_eq!(
            jobs(&["a", "b runs-on = 'gpu'", "c needs = ['a']"]),
            "gates:ac<> gate-1-b:b<0>"
        );
    }

    #[test]
    fn a_job_comes_after_those_it_needs_whatever_the_order_of_the_file() {
        let gates = [
            "a needs = ['c']",
            "b once = true; needs = ['d']",
            "c once = true; needs = ['b']",
            "d needs = []",
        ];
        assert_eq!(
            jobs(&gates),
            "gates:d<> once-1-b:b<0> once-2-c:c<0,1> gates-2:a<0,1,2>"
        );
    }
}
