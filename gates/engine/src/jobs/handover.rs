//! When a run receives and sends the files that travel from one CI job to the next.

use std::collections::BTreeMap;
use std::sync::Arc;

use gates_config::eval::Scope;
use gates_config::plan::{Label, Plan};
use gates_exec::events::{Event, Outcome, Work};
use gates_exec::step::Failure;
use gates_reuse::GateReport;

use crate::handover::{self, Received};
use crate::logs;
use crate::state::Run;
use crate::steps::StepRunner;

/// What the reports call the work of `--receive` and `--send`.
const HANDOVER: &str = "[handover]";

pub(super) struct Handover<'a> {
    plan: &'a Plan,
    steps: StepRunner<'a>,
    /// The id of the tree that is checked out. Both CI jobs must have the same.
    tree: Option<String>,
    /// Received files wait for `[setup]`, which in a local run comes before the gates that made
    /// them.
    waiting: Option<Received>,
    /// The received files that have been put in place.
    placed: Vec<String>,
    pub has_failed: bool,
}

impl<'a> Handover<'a> {
    pub fn new(run: &'a Run, plan: &'a Plan) -> Handover<'a> {
        Handover {
            plan,
            steps: StepRunner::for_internal_steps(run, logs::number_of_handover(plan), HANDOVER),
            tree: handover::checked_out_tree(plan, &run.owner()),
            waiting: None,
            placed: Vec::new(),
            has_failed: false,
        }
    }

    /// Unpacks what earlier CI jobs sent, and gives `scope` their captures.
    pub fn receive(&mut self, scope: &mut Scope) -> Result<(), Failure> {
        let handover = &self.plan.request.handover;
        self.steps.run.adopt_captures(&handover.captures, scope);
        let Some(folder) = &handover.receive else {
            return Ok(());
        };

        let expected = handover.expected;
        let received = self.steps.internal_step(Work::Handover, scope, |context| {
            handover::receive(context, folder, expected, self.tree.as_deref())
        })?;

        self.steps.run.adopt_captures(&received.captures, scope);
        self.waiting = Some(received);
        Ok(())
    }

    /// Only the first call does anything. Says whether this was it.
    pub fn put_files_in_place(&mut self, scope: &Scope) -> bool {
        let Some(received) = self.waiting.take() else {
            return false;
        };

        let placed = self.steps.internal_step(Work::Handover, scope, |context| {
            received.put_in_place(context)
        });
        match placed {
            Ok(names) => self.placed = names,
            Err(failure) => self.fail(failure),
        }
        true
    }

    pub fn send(&mut self, scope: &Scope, reports: &BTreeMap<usize, GateReport>) {
        let Some(file) = &self.plan.request.handover.send else {
            return;
        };
        if self.has_failed {
            return;
        }

        let tree = self.tree.take();
        let sent = self.steps.internal_step(Work::Handover, scope, |context| {
            handover::send(context, self.plan, reports, tree, &self.placed, file)
        });
        if let Err(failure) = sent {
            self.fail(failure);
        }
    }

    fn fail(&mut self, failure: Failure) {
        let label = Arc::new(Label::of(HANDOVER));
        let event = Event::gate_not_started(&label, Outcome::Failed, failure);

        self.steps.run.events.send(event);
        self.has_failed = true;
    }
}
