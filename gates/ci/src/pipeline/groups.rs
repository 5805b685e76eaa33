//! Sharing the gates out among jobs.
//!
//! A `once` gate has a job of its own, and so has a gate with `runs-on`. The other gates share a
//! job if they have the same axes, unless a gate of another job stands between them: a job cannot
//! wait halfway.

use std::collections::{BTreeMap, BTreeSet};

use gates_config::{Config, Gate};

use super::model::{JobId, JobKind};

/// How much of a gate's name goes into the id of its job.
const MAX_NAME_CHARS: usize = 60;

/// The gates of one job, by their indices in the config.
pub(super) struct JobGroup {
    pub id: JobId,
    pub gates: Vec<usize>,
    /// The gates of other jobs that these gates need, directly or not.
    pub needed_gates: Vec<usize>,
    /// The indices of the groups that hold `needed_gates`. All are earlier than this one.
    pub needs: BTreeSet<usize>,
}

/// Where one gate runs.
#[derive(Clone, Copy)]
struct Placement {
    kind: JobKind,
    /// The first shared job in which a gate that needs this one can run.
    next_stage: usize,
}

impl Placement {
    /// A job of one gate comes just before the first shared job that could need it.
    fn order(self) -> (usize, bool, Option<usize>) {
        match self.kind {
            JobKind::Shared { partition, .. } => (self.next_stage, true, partition),
            _ => (self.next_stage, false, None),
        }
    }
}

/// Each group comes after the groups that it needs.
pub(super) fn group_gates(config: &Config, selected: &[usize]) -> Vec<JobGroup> {
    // A gate has more needs than any gate that it needs, so this order puts the needs first.
    let mut ordered = selected.to_vec();
    ordered.sort_by_key(|&gate| (config.needs(gate).count_ones(..), gate));

    let mut placements = BTreeMap::new();
    for &gate in &ordered {
        placements.insert(gate, place(config, gate, &placements));
    }
    ordered.sort_by_key(|gate| placements[gate].order());

    let mut groups: Vec<JobGroup> = Vec::new();
    for chunk in ordered.chunk_by(|one, next| placements[one].kind == placements[next].kind) {
        let kind = placements[&chunk[0]].kind;
        let mut gates = chunk.to_vec();
        gates.sort_unstable();

        let mut needed_gates = BTreeSet::new();
        let mut needs = BTreeSet::new();
        for need in gates.iter().flat_map(|&gate| config.needs(gate).ones()) {
            let kind_of_need = placements[&need].kind;
            if kind_of_need != kind {
                needed_gates.insert(need);
                needs.extend(
                    groups
                        .iter()
                        .position(|group| group.id.kind == kind_of_need),
                );
            }
        }

        groups.push(JobGroup {
            id: id_of(config, kind, &config.gates[gates[0]]),
            gates,
            needed_gates: needed_gates.into_iter().collect(),
            needs,
        });
    }
    groups
}

/// `earlier` has every gate that this one needs.
fn place(config: &Config, index: usize, earlier: &BTreeMap<usize, Placement>) -> Placement {
    let gate = &config.gates[index];
    let needs = config.needs(index).ones().map(|need| earlier[&need]);

    if !gate.once && gate.runs_on.is_none() {
        let partition = gate.partition;
        let stages = needs.map(|need| match need.kind {
            JobKind::Shared {
                stage,
                partition: other,
            } if other != partition => stage + 1,
            _ => need.next_stage,
        });

        let stage = stages.max().unwrap_or(0);
        return Placement {
            kind: JobKind::Shared { stage, partition },
            next_stage: stage,
        };
    }

    let mut next_stage = 0;
    for need in needs {
        if let JobKind::Shared { stage, .. } = need.kind {
            next_stage = next_stage.max(stage + 1);
        }
    }

    let kind = if gate.once {
        JobKind::Once { gate: index }
    } else {
        JobKind::OwnRunner { gate: index }
    };
    Placement { kind, next_stage }
}

/// `first` is one of the job's gates.
fn id_of(config: &Config, kind: JobKind, first: &Gate) -> JobId {
    let mut shared = vec!["gates"];
    if first.partition.is_some() {
        shared.extend(first.axis_names());
    }
    let shared = shared.join("-");

    // The gate's index tells apart the names that have one slug.
    let name = match kind {
        JobKind::Shared { stage: 0, .. } => shared,
        JobKind::Shared { stage, .. } => format!("{shared}-{}", stage + 1),
        JobKind::OwnRunner { gate } => format!("gate-{gate}-{}", short_name(config, gate)),
        JobKind::Once { gate } => format!("once-{gate}-{}", short_name(config, gate)),
    };

    JobId {
        name,
        kind,
        is_per_system: false,
        partition: first.partition,
    }
}

fn short_name(config: &Config, gate: usize) -> String {
    let name = slug(config.gates[gate].name());
    name.chars().take(MAX_NAME_CHARS).collect()
}

/// Text as part of an id, an artifact's name or a cache key.
pub fn slug(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii_alphanumeric(), "-")
        .trim_matches('-')
        .to_owned()
}

#[cfg(test)]
mod tests {
    use gates_config::eval::testing;

    use super::*;

    /// Each gate is its name, then its other keys.
    fn jobs(gates: &[&str]) -> String {
        let mut text = String::new();
        for gate in gates {
            let (name, keys) = gate.split_once(' ').unwrap_or((gate, ""));
            text += &format!("[[gate]]\nname = '{name}'\n{}\n", keys.replace("; ", "\n"));
        }

        let config = testing::config(&text);
        let groups = group_gates(&config, &Vec::from_iter(0..gates.len()));
        Vec::from_iter(groups.iter().map(|group| describe(&config, group))).join(" ")
    }

    fn describe(config: &Config, group: &JobGroup) -> String {
        let names = group.gates.iter().map(|&gate| config.gates[gate].name());
        let needs = Vec::from_iter(group.needs.iter().map(usize::to_string)).join(",");

        format!("{}:{}<{needs}>", group.id.name, String::from_iter(names))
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
