//! A claim on some of the host's GPUs, and whose turn it is.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use gates_host::process::ProcessMarks;

pub(super) const VERSION: u32 = 1;

/// Other releases of xtask read this too, so a field may be added and none may change.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Claim {
    pub version: u32,
    /// Claims are served in the order of their ids.
    pub id: String,
    /// For the message of those who wait.
    pub holder: String,
    pub checkout: String,
    /// The UUIDs that would do.
    pub pool: Vec<String>,
    pub count: usize,
    /// Empty while it waits.
    pub granted: Vec<String>,
    /// The leases whose steps led to this run. It takes its GPUs from theirs.
    pub enclosing: Vec<String>,
    pub processes: ProcessMarks,
    pub container: Option<String>,
}

pub(super) enum Turn<'a> {
    Take(Vec<String>),
    WaitFor(Vec<&'a Claim>),
}

impl Claim {
    /// A claim gets all its GPUs at once or none, so no two can wait for each other. None passes an earlier one
    /// that wants the same GPUs, so a large one is not starved by small ones.
    pub fn turn<'a>(&self, others: &'a [Claim]) -> Turn<'a> {
        let mut unavailable = BTreeSet::new();
        let mut ahead = Vec::new();
        for holder in others
            .iter()
            .filter(|other| !self.enclosing.contains(&other.id))
        {
            unavailable.extend(&holder.granted);
            if holder.granted.iter().any(|uuid| self.pool.contains(uuid)) {
                ahead.push(holder);
            }
        }

        // A claim from inside a lease must not queue behind those that wait for that very lease.
        let is_ahead = |other: &&Claim| {
            other.granted.is_empty() && other.id < self.id && other.enclosing == self.enclosing
        };

        for waiter in others.iter().filter(is_ahead) {
            let free = Vec::from_iter(
                waiter
                    .pool
                    .iter()
                    .filter(|uuid| !unavailable.contains(uuid))
                    .take(waiter.count),
            );
            let wanted = if free.len() == waiter.count {
                free
            } else {
                waiter.pool.iter().collect()
            };

            if wanted.iter().any(|uuid| self.pool.contains(uuid)) {
                ahead.push(waiter);
            }

            unavailable.extend(wanted);
        }

        let free = Vec::from_iter(
            self.pool
                .iter()
                .filter(|uuid| !unavailable.contains(uuid))
                .take(self.count)
                .cloned(),
        );
        if free.len() == self.count {
            Turn::Take(free)
        } else {
            Turn::WaitFor(ahead)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use gates_host::process::{Processes, RunId};

    /// Each letter is a GPU, or the id of an enclosing claim.
    fn claim(id: &str, count: usize, pool: &str, granted: &str, enclosing: &str) -> Claim {
        let each = |letters: &str| letters.chars().map(String::from).collect();
        Claim {
            version: VERSION,
            id: id.to_owned(),
            holder: String::new(),
            checkout: String::new(),
            pool: each(pool),
            count,
            granted: each(granted),
            enclosing: each(enclosing),
            processes: Processes::new(RunId::random(), Default::default()).started_from_now(),
            container: None,
        }
    }

    fn turn(own: Claim, others: &[Claim]) -> String {
        match own.turn(others) {
            Turn::Take(uuids) => uuids.concat(),
            Turn::WaitFor(claims) => {
                format!(
                    "waits for {}",
                    String::from_iter(claims.iter().map(|claim| claim.id.as_str()))
                )
            }
        }
    }

    #[test]
    fn a_later_claim_passes_an_earlier_one_only_where_that_loses_nothing() {
        let holder = claim("1", 1, "abc", "a", "");
        let large = claim("3", 2, "ab", "", "");
        assert_eq!(
            turn(
                claim("4", 1, "ab", "", ""),
                &[holder.clone(), large.clone()]
            ),
            "waits for 13"
        );
        assert_eq!(
            turn(
                claim("4", 1, "abc", "", ""),
                &[holder.clone(), large.clone()]
            ),
            "c"
        );
        assert_eq!(
            turn(claim("2", 1, "ab", "", ""), &[holder.clone(), large]),
            "b"
        );
        assert_eq!(
            turn(
                claim("4", 1, "abc", "", ""),
                &[holder, claim("2", 1, "abc", "", "")]
            ),
            "c"
        );
    }

    #[test]
    fn runs_inside_a_lease_share_it_among_themselves() {
        let others = [
            claim("1", 2, "ab", "ab", ""),
            claim("2", 1, "ab", "", ""),
            claim("3", 1, "ab", "a", "1"),
        ];
        assert_eq!(turn(claim("4", 1, "ab", "", "1"), &others), "b");
        assert_eq!(turn(claim("4", 2, "ab", "", "1"), &others), "waits for 3");
        assert_eq!(
            turn(claim("4", 2, "ab", "", ""), &others[2..]),
            "waits for 3"
        );
    }
}
