//! Whether the end of a visit fails the run in a way that no job's own outcome shows.

use gates_config::plan::Label;
use gates_link::{Ending, LinkError, Trouble};

/// The exit code for a host that gives no verdict.
const HOST_NOT_READY: u8 = 3;

/// All that is known of how a visit has ended.
pub(super) struct Facts<'a> {
    /// The host, and under Slurm its node.
    pub place: String,
    pub result: &'a Result<Ending, LinkError>,
    /// The jobs that it was sent for, by the labels that the worker has for them.
    pub jobs: Vec<&'a Label>,
    /// The run there has started, and its end was not heard of.
    pub may_have_left_cleanup: bool,
    pub is_out_of_time: bool,
    pub is_cancelled_here: bool,
}

#[derive(Debug, PartialEq)]
pub(super) struct Blame {
    pub exit_code: u8,
    pub message: String,
}

/// With `None`, every job has passed or was skipped, or one has failed, or this run has stopped the visit.
pub(super) fn blame(facts: &Facts) -> Option<Blame> {
    let place = &facts.place;
    let blame = |exit_code, message| Some(Blame { exit_code, message });

    let ending = match facts.result {
        Ok(ending) => ending,
        Err(LinkError::Stopped(_)) => return None,
        Err(error) if facts.may_have_left_cleanup => {
            let advice = "`xtask cleanup` finishes any cleanup that is pending there";
            return blame(
                HOST_NOT_READY,
                format!("lost the host {place}: {error}\n{advice}"),
            );
        }
        Err(error) => {
            return blame(
                HOST_NOT_READY,
                format!("the host {place} gives no verdict: {error}"),
            );
        }
    };

    match &ending.trouble {
        Some(Trouble::Error(error)) => blame(ending.exit_code, format!("on {place}: {error}")),
        Some(Trouble::Cancelled) if facts.is_cancelled_here => None,
        Some(Trouble::Cancelled) if facts.is_out_of_time => blame(
            HOST_NOT_READY,
            format!(
                "the job on {place} was stopped ahead of Slurm's time limit; raise it with --time \
                 in `slurm`"
            ),
        ),
        Some(Trouble::Cancelled) => blame(
            HOST_NOT_READY,
            format!("the run on {place} was cancelled there, so it gives no verdict"),
        ),

        None if ending.jobs.iter().any(|job| job.outcome.is_failure()) => None,
        None if ending.exit_code != 0 => blame(
            ending.exit_code,
            format!("the run on {place} has failed after its gates"),
        ),
        None => {
            let is_ok = |label: &Label| ending.of(label).is_some_and(|job| job.outcome.is_ok());
            let job = facts.jobs.iter().find(|label| !is_ok(label))?;
            blame(
                HOST_NOT_READY,
                format!("the host {place} has not run {job}"),
            )
        }
    }
}

#[cfg(test)]
mod tests {
    use gates_exec::events::Outcome::{self, *};
    use gates_link::JobEnding;

    use super::*;

    /// The exit code that is blamed on a visit for the jobs `a` and `b`.
    fn code(outcomes: &[Outcome], exit_code: u8, trouble: Option<Trouble>) -> Option<u8> {
        let labels = [Label::of("a"), Label::of("b")];
        let jobs = labels
            .iter()
            .zip(outcomes)
            .map(|(label, &outcome)| JobEnding {
                label: label.clone(),
                outcome,
                exit_code: None,
                artifacts: Vec::new(),
            });
        let ending = Ending {
            exit_code,
            trouble,
            jobs: jobs.collect(),
            ..Ending::default()
        };

        let facts = Facts {
            place: "box".to_owned(),
            result: &Ok(ending),
            jobs: labels.iter().collect(),
            may_have_left_cleanup: false,
            is_out_of_time: false,
            is_cancelled_here: false,
        };
        blame(&facts).map(|blame| blame.exit_code)
    }

    #[test]
    fn only_a_full_account_with_exit_code_0_is_a_pass() {
        assert_eq!(code(&[Cached, Skipped], 0, None), None);
        assert_eq!(code(&[Failed], 1, None), None);

        assert_eq!(code(&[Passed], 0, None), Some(3));
        assert_eq!(code(&[Passed, Cancelled], 0, None), Some(3));
        assert_eq!(code(&[Passed, Passed], 1, None), Some(1));
        assert_eq!(
            code(&[Passed, Passed], 0, Some(Trouble::Cancelled)),
            Some(3)
        );
        assert_eq!(code(&[], 2, Some(Trouble::Error(String::new()))), Some(2));
    }
}
