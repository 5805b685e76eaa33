//! A claim on some of the host's GPUs, and whose turn it is.

use std::collections::BTreeSet;

use gates_host::process::ProcessMarks;
use serde::{Deserialize, Serialize};

/// Other releases of xtask read claims too, so a field may be added and none may change.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Claim {
    /// Claims are served in the order of their ids.
    pub id: String,
    /// For the message of those who wait.
    pub holder: String,
    pub checkout: String,
    /// The UUIDs of the GPUs that would do, the best first.
    pub pool: Vec<String>,
    pub count: usize,
    /// Empty while the claim waits.
    pub granted: Vec<String>,
    /// The leases whose steps led to this run. The claim takes its GPUs from theirs.
    pub enclosing: Vec<String>,
    /// These and the container keep the claim alive after its run has died.
    pub processes: ProcessMarks,
    pub container: Option<String>,
}

pub(super) enum Turn<'a> {
    /// The claim may have the GPUs with these UUIDs.
    Take(Vec<String>),
    /// These claims hold GPUs of its pool, or will get some first.
    WaitFor(Vec<&'a Claim>),
}

impl Claim {
    pub fn is_waiting(&self) -> bool {
        self.granted.is_empty()
    }

    /// A claim gets all its GPUs at once or none, so no two can wait for each other. No claim
    /// passes an earlier one that wants the same GPUs, so small ones cannot starve a large one.
    pub fn turn<'a>(&self, others: &'a [Claim]) -> Turn<'a> {
        let mut unavailable = BTreeSet::new();
        let mut ahead = Vec::new();

        for holder in others {
            if self.enclosing.contains(&holder.id) {
                continue;
            }

            unavailable.extend(&holder.granted);
            if holder.granted.iter().any(|uuid| self.pool.contains(uuid)) {
                ahead.push(holder);
            }
        }

        for waiter in others.iter().filter(|other| self.queues_behind(other)) {
            // A waiter that cannot be served yet may come to want any GPU of its pool.
            let wanted = match waiter.pick(&unavailable) {
                Some(picked) => picked,
                None => waiter.pool.iter().collect(),
            };

            if wanted.iter().any(|uuid| self.pool.contains(uuid)) {
                ahead.push(waiter);
            }
            unavailable.extend(wanted);
        }

        match self.pick(&unavailable) {
            Some(picked) => Turn::Take(picked.into_iter().cloned().collect()),
            None => Turn::WaitFor(ahead),
        }
    }

    /// A claim from inside a lease must not queue behind those that wait for that very lease.
    fn queues_behind(&self, other: &Claim) -> bool {
        other.is_waiting() && other.id < self.id && other.enclosing == self.enclosing
    }

    /// The first available GPUs of the pool, if there are enough.
    fn pick(&self, unavailable: &BTreeSet<&String>) -> Option<Vec<&String>> {
        let available = self.pool.iter().filter(|uuid| !unavailable.contains(uuid));
        let picked: Vec<&String> = available.take(self.count).collect();

        if picked.len() < self.count {
            return None;
        }
        Some(picked)
    }
}

#[cfg(test)]
mod tests {
    use gates_host::process::{Processes, RunId};

    use super::*;

    fn each(letters: &str) -> Vec<String> {
        letters.chars().map(String::from).collect()
    }

    /// Each letter is a GPU, or the id of an enclosing claim.
    fn claim(id: &str, count: usize, pool: &str, granted: &str, enclosing: &str) -> Claim {
        Claim {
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
