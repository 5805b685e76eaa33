//! Pipelines: running their stages side by side, and making one status of theirs.

use std::{panic, thread};

use gates_config::syntax::command::{Command, Pipeline};

use super::{Shell, ShellError, exit_as_status};

type Status = Result<(), ShellError>;

impl Shell<'_> {
    pub(super) fn pipeline(&mut self, pipeline: &Pipeline) -> Status {
        let statuses = match pipeline.stages.as_slice() {
            [only] => vec![self.command(only, self.streams.try_clone()?)],
            stages => self.run_stages(stages)?,
        };

        match combine(&pipeline.stages, statuses) {
            Ok(()) if pipeline.negated => Err(ShellError::exit_code(1)),
            Err(error) if pipeline.negated && error.means_no() => Ok(()),
            other => other,
        }
    }

    /// Runs each stage on a thread, in a copy of the shell.
    fn run_stages(&self, stages: &[Command]) -> Result<Vec<Status>, ShellError> {
        let mut streams = Vec::new();
        for _ in stages {
            streams.push(self.streams.try_clone()?);
        }

        for index in 1..streams.len() {
            let (reader, writer) = gates_host::pipe::open()?;
            streams[index - 1].stdout = writer;
            streams[index].stdin = Some(reader);
        }

        thread::scope(|threads| {
            let mut running = Vec::new();
            for (stage, io) in stages.iter().zip(streams) {
                let body = move || self.clone().command(stage, io);
                running.push(gates_host::thread().spawn_scoped(threads, body)?);
            }

            let mut statuses = Vec::new();
            for stage in running {
                let status = stage.join().unwrap_or_else(|bug| panic::resume_unwind(bug));
                statuses.push(exit_as_status(status));
            }
            Ok(statuses)
        })
    }
}

/// The last failure is the one reported, as under `pipefail`. But only the last stage can say no:
/// in `if find | grep -q x`, `find` may fail because grep has found an x and closed the pipe.
fn combine(stages: &[Command], mut statuses: Vec<Status>) -> Status {
    let fatal = statuses
        .iter()
        .position(|status| matches!(status, Err(ShellError::Fatal(_))));
    if let Some(fatal) = fatal {
        return statuses.swap_remove(fatal);
    }

    let last = statuses.pop().unwrap_or(Ok(()));
    let mut earlier = Vec::new();
    for (stage, status) in stages.iter().zip(statuses) {
        match status {
            // From cat, code 1 does not mean that it has found nothing.
            Err(error) if is_cat(stage) => earlier.push(error.inconclusive()),
            Err(error) => earlier.push(error),
            Ok(()) => {}
        }
    }

    match last {
        Err(error) if earlier.iter().all(ShellError::is_code_one) => Err(error),
        Err(error) => Err(error.inconclusive()),
        Ok(()) => match earlier.pop() {
            Some(error) => Err(error.inconclusive()),
            None => Ok(()),
        },
    }
}

fn is_cat(stage: &Command) -> bool {
    let words = stage.words();
    words
        .first()
        .is_some_and(|word| word.literal().as_deref() == Some("cat"))
}
