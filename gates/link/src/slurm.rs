//! One job of Slurm's, from before it is submitted until it has gone.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use gates_config::VISIBLE_DEVICES;
use gates_host::env::Env;
use gates_host::files;
use gates_host::process::{Command, Output, Owner, Stdio};
use gates_host::store::{Home, Lock};
use tracing::debug;

const QUERY_TIMEOUT: Duration = Duration::from_secs(30);
/// With the first two, srun would rewrite what a job prints. The others are about this machine.
const NOT_FOR_JOBS: [&str; 5] = [
    "SLURM_LABELIO",
    "SLURM_UNBUFFEREDIO",
    VISIBLE_DEVICES,
    "GATES_RUN",
    "GATES_ARTIFACTS",
];

/// The job has a name of its own, since its id is known only once it is in the queue. A locked file
/// of that name shows that an agent looks after it.
pub(crate) struct SlurmJob {
    name: String,
    file: PathBuf,
    _lock: Lock,
    env: Env,
}

impl SlurmJob {
    pub fn new(env: &Env) -> io::Result<SlurmJob> {
        let name = format!("xtask-{:012x}", gates_host::random() >> 16);
        let home = Home::locate(env)?;
        let file = home.slurm_jobs().join(&name);

        // The file takes its name only once it is locked, or it would look abandoned.
        let unnamed = file.with_extension("new");
        let lock = Lock::open(&unnamed).map_err(|error| home.unusable(error))?;
        lock.try_take()?;
        files::rename(&unnamed, &file)?;

        Ok(SlurmJob {
            name,
            file,
            _lock: lock,
            env: env.clone(),
        })
    }

    /// Cancels the jobs of agents that have been killed.
    pub fn cancel_abandoned(env: &Env) -> io::Result<()> {
        let folder = Home::locate(env)?.slurm_jobs();
        for entry in files::if_present(files::list(&folder))?.unwrap_or_default() {
            let file = entry.path();
            if file.extension().is_none() && Lock::open(&file)?.try_take()? {
                cancel(&entry.file_name().to_string_lossy(), env)?;
                files::remove(&file)?;
            }
        }
        Ok(())
    }

    /// Starts `sh` on a node, with these variables.
    pub fn srun(&self, arguments: &[String], env: &Env) -> io::Result<Command> {
        let mut srun = srun(arguments, env)?;
        for name in NOT_FOR_JOBS {
            srun.env.remove(name);
        }
        Ok(srun.arg(format!("--job-name={}", self.name)).arg("sh"))
    }

    /// `None` for a job without a time limit.
    pub fn seconds_left(&self) -> Option<u64> {
        let name = format!("--name={}", self.name);
        let squeue = find("squeue", &self.env).ok()?;
        let output = ask(squeue.args(["--noheader", "--format=%L", &name])).ok()?;
        parse_time(String::from_utf8_lossy(&output.stdout).trim())
    }

    /// Forgets a job that has ended, or else cancels it.
    pub fn end(self, may_remain: bool) {
        let cancelled = if may_remain {
            cancel(&self.name, &self.env)
        } else {
            Ok(())
        };
        if let Err(error) = cancelled.and_then(|()| files::remove(&self.file)) {
            debug!("the job {} is left to the next agent: {error}", self.name);
        }
    }
}

/// Why Slurm would not take a job with these arguments.
pub(crate) fn refusal(arguments: &[String], env: &Env) -> Option<String> {
    let asked = srun(arguments, env).and_then(|srun| ask(srun.args(["--test-only", "true"])));
    asked.err().map(|error| error.to_string())
}

fn srun(arguments: &[String], env: &Env) -> io::Result<Command> {
    Ok(find("srun", env)?
        .args(arguments)
        .args(["--nodes=1", "--ntasks=1"]))
}

fn cancel(name: &str, env: &Env) -> io::Result<()> {
    debug!("cancelling the job {name}");
    ask(find("scancel", env)?.arg(format!("--name={name}"))).map(drop)
}

/// In a folder that every node has.
fn find(program: &str, env: &Env) -> io::Result<Command> {
    Command::find(program, "/".as_ref(), env)
}

fn ask(command: Command) -> io::Result<Output> {
    let output = command.run(
        &Owner::standalone().with_timeout(QUERY_TIMEOUT),
        Stdio::ANSWER,
    )?;
    if !output.exit.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(io::Error::other(Vec::from_iter(said.lines()).join("; ")));
    }
    Ok(output)
}

/// Reads squeue's `[days-][hours:]minutes:seconds`.
fn parse_time(text: &str) -> Option<u64> {
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let mut seconds = 0;
    for part in clock.split(':') {
        seconds = seconds * 60 + part.parse::<u64>().ok()?;
    }
    Some(days.parse::<u64>().ok()? * 24 * 3600 + seconds)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_of_squeues_times_is_read() {
        let times = [
            "0:59",
            "10:00",
            "1:00:01",
            "2-00:00:00",
            "UNLIMITED",
            "NOT_SET",
            "",
        ];
        let expected = [
            Some(59),
            Some(600),
            Some(3601),
            Some(172_800),
            None,
            None,
            None,
        ];
        assert_eq!(times.map(parse_time), expected);
    }
}
