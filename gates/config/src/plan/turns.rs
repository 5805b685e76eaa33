//! The order in which the names on a command line take their turns.

use super::request::Purpose;
use crate::model::Config;

/// For each gate of the config, its turn. A gate takes it together with the gates that it needs.
///
/// For a verdict the default gates share a turn, as they do when none is named. Any other may be a
/// chore such as `clean`, which must not run beside them.
pub(super) fn assign(config: &Config, named: &[usize], purpose: Purpose) -> Vec<usize> {
    let mut turns = Turns {
        config,
        of_gates: vec![None; config.gates.len()],
        current: 0,
    };

    let mut may_join = false;
    for &gate in named {
        let shares = purpose == Purpose::Verdict && config.gates[gate].is_default();
        if shares && may_join {
            turns.current -= 1;
        }

        turns.take(gate);
        may_join = shares;
    }

    Vec::from_iter(turns.of_gates.iter().map(|turn| turn.unwrap_or(0)))
}

struct Turns<'a> {
    config: &'a Config,
    of_gates: Vec<Option<usize>>,
    current: usize,
}

impl Turns<'_> {
    fn take(&mut self, gate: usize) {
        // As make does, a task runs its needs in the order in which it lists them.
        if self.config.gates[gate].is_task && self.of_gates[gate].is_none() {
            for &need in self.config.direct_needs(gate) {
                self.take(need);
            }
        }

        for index in self.config.with_needs(gate) {
            self.of_gates[index].get_or_insert(self.current);
        }
        self.current += 1;
    }
}
