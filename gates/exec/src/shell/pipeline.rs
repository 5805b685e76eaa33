//! Pipelines: running their stages side by side, and making one status of theirs.

use std::io::Write;
use std::{panic, thread};

use gates_config::syntax::command::{Command, Pipeline, Redirect, Stream};
use gates_host::process::OutputPipe;
use tracing::debug;

use super::{Shell, ShellError, Streams, exit_as_status};

type Status = Result<(), ShellError>;

impl Shell<'_> {
    pub(super) fn pipeline(&mut self, pipeline: &Pipeline) -> Status {
        if !pipeline.negated {
            return self.stages(&pipeline.stages);
        }

        if self.ask(|shell| shell.stages(&pipeline.stages))? {
            return Err(ShellError::exit_code(1));
        }
        Ok(())
    }

    fn stages(&mut self, stages: &[Command]) -> Status {
        match stages {
            [only] => self.command(only, self.streams.try_clone()?),
            _ => combine(self.run_side_by_side(stages)?),
        }
    }

    /// Runs each stage on a thread, in a copy of the shell.
    fn run_side_by_side(&self, stages: &[Command]) -> Result<Vec<Status>, ShellError> {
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
            for (index, (stage, io)) in stages.iter().zip(streams).enumerate() {
                let feeds_an_answer = self.is_in_condition && index + 1 < stages.len();
                let body = move || {
                    if feeds_an_answer {
                        self.clone().stage_before_an_answer(stage, io)
                    } else {
                        exit_as_status(self.clone().command(stage, io))
                    }
                };
                running.push(gates_host::thread().spawn_scoped(threads, body)?);
            }

            let mut statuses = Vec::new();
            for stage in running {
                statuses.push(stage.join().unwrap_or_else(|bug| panic::resume_unwind(bug)));
            }
            Ok(statuses)
        })
    }

    /// Runs a stage of a condition other than the last. Its exit code 1 is a no only if it printed
    /// no error.
    ///
    /// In `! grep x a | grep -v y` and in `! nm missing | grep x`, the first stage exits with 1.
    /// A filter that has found nothing does so silently, and a program in trouble says why.
    fn stage_before_an_answer(&mut self, stage: &Command, io: Streams) -> Status {
        let mut stderr = io.stderr;
        let errors = OutputPipe::open(move |bytes, _, first_byte| {
            if first_byte.is_empty() {
                first_byte.extend(bytes.first());
            }
            if let Err(error) = stderr.write_all(bytes) {
                debug!("a stage's error message is lost: {error}");
            }
        })?;

        let io = Streams {
            stderr: errors.pipe.try_clone()?,
            ..io
        };
        let status = exit_as_status(self.command(stage, io));

        if errors.close().is_empty() && !merges_its_errors(stage) {
            status
        } else {
            status.map_err(ShellError::inconclusive)
        }
    }
}

/// After `2>&1` a stage's message goes down the pipe, so it cannot be known to have been silent.
fn merges_its_errors(stage: &Command) -> bool {
    let redirects = match stage {
        Command::Simple(command) => &command.redirects,
        Command::Compound(_, redirects) => redirects,
    };
    redirects
        .iter()
        .any(|redirect| matches!(redirect, Redirect::Merge(Stream::Err)))
}

/// The last failure is the one reported, as under `pipefail`. But only the last stage can say no:
/// in `if find | grep -q x`, `find` may fail because grep has found an x and closed the pipe.
fn combine(mut statuses: Vec<Status>) -> Status {
    let fatal = statuses
        .iter()
        .position(|status| matches!(status, Err(ShellError::Fatal(_))));
    if let Some(fatal) = fatal {
        return statuses.swap_remove(fatal);
    }

    let last = statuses.pop().unwrap_or(Ok(()));
    let mut earlier = Vec::from_iter(statuses.into_iter().filter_map(Result::err));

    match last {
        Err(error) if earlier.iter().all(ShellError::means_no) => Err(error),
        Err(error) => Err(error.inconclusive()),
        Ok(()) => match earlier.pop() {
            Some(error) => Err(error.inconclusive()),
            None => Ok(()),
        },
    }
}
