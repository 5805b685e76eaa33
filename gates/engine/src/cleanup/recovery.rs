//! Finishing what a dead run left: its processes, its pending cleanup, its containers and `tmp`.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use gates_config::GateId;
use gates_config::eval::Scope;
use gates_config::plan::Label;
use gates_exec::events::Work;
use gates_exec::executor::Executor;
use gates_exec::remote;
use gates_host::env::Env;
use gates_host::files::{self, At};
use gates_host::process::Watched;
use gates_host::store::{self, Home, InUse, JournalName, Section};
use tracing::debug;

use super::journal::Journal;
use super::pending::{PendingWork, UnfinishedCleanup};
use super::record::{self, Header};
use crate::state::{Run, Supervision};
use crate::steps::StepRunner;
use crate::{checkout_lock, logs};

/// The container engine may still be making a container that the dead run had only just asked for.
const CONTAINER_MAY_APPEAR: Duration = Duration::from_millis(500);

/// Whose journals to finish.
#[derive(Clone, Copy)]
pub enum RecoveryScope<'a> {
    /// Unasked, by the holder of this checkout: only those whose secrets are set.
    BeforeRun(&'a Path),
    /// Asked for: this checkout's and its snapshots'.
    Checkout(&'a Path),
    /// Asked for: every checkout's.
    All,
}

/// What a recovery has done.
#[derive(Debug, Default)]
pub struct Recovered {
    /// How many dead runs it worked on.
    pub runs: usize,
    /// Some cleanup failed, or could not be run.
    pub failed: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Caution {
    /// Nobody asked for the recovery, so it leaves alone what it might do wrong.
    LeaveIfUnsure,
    /// Also a journal whose secrets are not set is finished.
    FinishAnyway,
}

/// Why a gate's cleanup cannot be run.
#[derive(Debug, thiserror::Error)]
enum CannotResume {
    #[error("the journal's copy of the config cannot be read, so its cleanup is lost")]
    Config,
    #[error("the container of {0} is gone, so its cleanup cannot run")]
    Executor(Arc<Label>),
}

/// Whether some run has died and left its journal, with nobody at work on it.
pub fn has_abandoned_journals(home: &Home) -> bool {
    match JournalName::all(home) {
        Ok(journals) => journals.iter().any(|(_, path)| is_unlocked(path)),
        Err(error) => {
            debug!("no abandoned journal is known: {error}");
            false
        }
    }
}

fn is_unlocked(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| file.try_lock_shared().is_ok())
}

/// `None` if the journal has been closed meanwhile.
fn open(path: &Path) -> io::Result<Option<File>> {
    files::if_present(File::options().read(true).write(true).open(path)).at("open", path)
}

pub(crate) struct Recovery<'a> {
    pub supervision: &'a Supervision,
    pub home: &'a Home,
    pub env: &'a Env,
}

impl Recovery<'_> {
    /// Finishes the journals of all of `host`'s dead runs in `scope`. A shared home holds those of others
    /// too, whose processes and files may be out of this host's reach.
    pub fn all(&self, scope: RecoveryScope, host: &str) -> io::Result<Recovered> {
        let (own_key, caution) = match scope {
            RecoveryScope::BeforeRun(root) => (Some(store::key_of(root)), Caution::LeaveIfUnsure),
            RecoveryScope::Checkout(root) => (Some(store::key_of(root)), Caution::FinishAnyway),
            RecoveryScope::All => (None, Caution::FinishAnyway),
        };
        let enclosing = checkout_lock::enclosing_runs(self.env);

        let mut recovered = Recovered::default();
        for (name, path) in JournalName::all(self.home)? {
            self.supervision.cancel.check()?;

            let is_another_checkouts = own_key
                .as_ref()
                .is_some_and(|own| *own != name.origin && *own != name.root);
            if is_another_checkouts || enclosing.contains(&name.run) {
                continue;
            }
            let Some(mut file) = open(&path)? else {
                continue;
            };

            if !store::try_lock(&file).at("lock", &path)? {
                // A live run holds its checkout too. If nobody else does, a guardian has the lock.
                let is_guardians = match caution {
                    Caution::LeaveIfUnsure => own_key.as_ref() == Some(&name.root),
                    Caution::FinishAnyway => !checkout_lock::is_held(self.home, &name.root),
                };
                if !is_guardians {
                    debug!("leaving the journal of the live run {}", name.run);
                    continue;
                }

                file = self.wait_for_guardian(file, &path)?;
            }

            self.finish(file, &path, caution, Some(host), &mut recovered)?;
        }
        Ok(recovered)
    }

    /// Returns the journal's file once it is locked.
    fn wait_for_guardian(&self, file: File, path: &Path) -> io::Result<File> {
        let Supervision { events, cancel, .. } = self.supervision;
        events.info("waiting for the cleanup of an earlier run to finish");

        let locked = cancel.detach(move || file.lock().map(|()| file))?;
        locked.at("lock", path)
    }

    /// Finishes one journal that its run has let go of.
    pub fn recover_one(&self, path: &Path) -> io::Result<()> {
        let Some(file) = open(path)? else {
            return Ok(());
        };

        // Whoever has the lock now is a recovery too, whose steps all have timeouts.
        file.lock().at("lock", path)?;
        self.finish(
            file,
            path,
            Caution::FinishAnyway,
            None,
            &mut Recovered::default(),
        )
    }

    /// Reads a journal whose `file` is locked, and does what it leaves pending.
    fn finish(
        &self,
        mut file: File,
        path: &Path,
        caution: Caution,
        only_of_host: Option<&str>,
        recovered: &mut Recovered,
    ) -> io::Result<()> {
        let events = &self.supervision.events;
        let shown = files::slashed(path);

        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).at("read", path)?;
        if bytes.is_empty() {
            debug!("the journal {shown} was closed, so nothing is pending");
            return files::remove(path);
        }

        let parsed = record::parse(&bytes, self.env);
        let Some(header) = parsed.header else {
            recovered.failed = true;
            return self.keep_damaged(path);
        };

        if header.is_newer() {
            events.warn(format!(
                "a newer xtask left cleanup pending in {shown}; run `xtask cleanup` with that \
                 version"
            ));
            recovered.failed = true;
            return Ok(());
        }

        let is_of_other_host = only_of_host.is_some_and(|host| host != header.host);
        if is_of_other_host && (header.stays_on_host || caution == Caution::LeaveIfUnsure) {
            let host = &header.host;
            events.warn(format!(
                "a run on {host} left cleanup pending; run `xtask cleanup` there, or, if that host is \
                 gone for good, `xtask cleanup --of {host}` here"
            ));
            recovered.failed = true;
            return Ok(());
        }

        if let Some(line) = parsed.torn_at {
            events.warn(format!(
                "the journal {shown} is torn at line {line}; running the cleanup that the rest of \
                 it records"
            ));
        }
        events.info(format!(
            "finishing the cleanup of an earlier run in {}",
            files::slashed(&header.root)
        ));

        let work = PendingWork::replay(parsed.records, parsed.missing_secrets);
        let run = self.resume_run(file, path, header, &work);
        recovered.runs += 1;
        recovered.failed |= !self.clean_up(&run, work, caution);
        Ok(())
    }

    /// Renames a journal without a header, so that it is reported only once.
    fn keep_damaged(&self, path: &Path) -> io::Result<()> {
        let kept = path.with_extension("damaged");
        self.supervision.events.warn(format!(
            "the journal {} is damaged, so its cleanup is unknown; it is kept as {}",
            files::slashed(path),
            files::slashed(&kept)
        ));

        files::rename(path, &kept).at("rename", path)
    }

    fn resume_run(&self, file: File, path: &Path, header: Header, work: &PendingWork) -> Run {
        debug!(
            "the run {} left {} cleanups and {} containers",
            header.run,
            work.cleanups.len(),
            work.containers().count()
        );

        let cleanups = work.cleanups.keys().copied();
        let events = &self.supervision.events;
        let journal = Journal::resume(file, path, events, cleanups, work.containers());
        Run::resume(self.supervision, self.home, header, journal)
    }

    /// Says whether all went well.
    fn clean_up(&self, run: &Run, mut work: PendingWork, caution: Caution) -> bool {
        run.end_processes();
        for container in work.containers() {
            container.end_all_attempts(self.env, &run.owner());
        }

        if !self.may_go_on_with_secrets(&work, caution) {
            return false;
        }

        // If this process dies in turn, its own guardian goes on.
        run.guardian.add(Watched::Journal(run.journal.path.clone()));

        let _in_use = self.hold_tools_and_dirs();
        if let Err(error) = run.open() {
            debug!("the cleanup goes on without `tmp`: {error}");
        }

        let mut passed = true;
        let mut not_run = Vec::new();

        // The last one registered is the innermost, and goes first.
        for cleanup in std::mem::take(&mut work.cleanups).into_values().rev() {
            let log_number = logs::number_of_recovery(cleanup.job);
            let mut steps = StepRunner::new(run, log_number, cleanup.label.clone(), None);

            match self.resume_gate(&work, &cleanup, &mut steps) {
                Ok((id, scope)) => passed &= run_cleanup(&mut steps, &scope, id, cleanup),
                Err(reason) => {
                    run.events.warn(reason.to_string());
                    not_run.push(cleanup.pending);
                    passed = false;
                }
            }
            work.captures.extend(steps.captures);
        }

        self.remove_containers(run, &work);

        // While the container engine is down, a cleanup that could not run may still do so later.
        if !run.journal.has_pending_containers() {
            for pending in not_run {
                run.journal.cleanup_finished(pending);
            }
        }

        let is_closed = run.finish();
        if !is_closed {
            run.events.warn(
                "some cleanup is still pending; the next run or `xtask cleanup` tries it again",
            );
        }
        passed && is_closed
    }

    /// Warns of any secrets that the cleanup lacks.
    fn may_go_on_with_secrets(&self, work: &PendingWork, caution: Caution) -> bool {
        let missing = work.secrets_missing_from(self.env);
        if missing.is_empty() {
            return true;
        }

        let missing = missing.join(", ");
        self.supervision.events.warn(match caution {
            Caution::LeaveIfUnsure => format!(
                "its cleanup may need secrets that are not set here ({missing}); set them, or run \
                 `xtask cleanup` to go on without"
            ),
            Caution::FinishAnyway => format!("going on without these secrets: {missing}"),
        });
        caution == Caution::FinishAnyway
    }

    /// The cleanup may use any installed tool or lasting folder. A prune spares those by itself
    /// only while the journal is unlocked.
    fn hold_tools_and_dirs(&self) -> Vec<InUse> {
        let mut held = Vec::new();
        for section in [Section::Tools, Section::Dirs] {
            for item in section.items(self.home) {
                match InUse::try_share(&item) {
                    Ok(in_use) => held.extend(in_use),
                    Err(error) => debug!("a prune may remove {}: {error}", item.display()),
                }
            }
        }
        held
    }

    /// Gives `steps` the gate's executor. Returns the gate, and the scope from which it was
    /// entered.
    fn resume_gate(
        &self,
        work: &PendingWork,
        cleanup: &UnfinishedCleanup,
        steps: &mut StepRunner,
    ) -> Result<(GateId, Scope), CannotResume> {
        let label = &cleanup.label;
        let (id, scope) = work
            .scope_of(cleanup, self.env)
            .ok_or(CannotResume::Config)?;
        let scope = steps.run.scope_from(&scope);
        steps.run.events.add_secrets(&remote::all_secrets(&scope));

        let recorded = work.container_of(label);
        let Some(mut executor) = Executor::for_recovery(scope.config.gate(id), recorded) else {
            return Err(CannotResume::Executor(label.clone()));
        };

        if executor.needs_setup() {
            let restarted =
                steps.internal_step_ignoring_cancel(Work::Container, &scope, |context| {
                    executor.restart(context)
                });
            if let Err(failure) = restarted {
                debug!("the container of {label} does not start: {failure}");
                return Err(CannotResume::Executor(label.clone()));
            }
        }

        steps.executor = executor;
        Ok((id, scope))
    }

    fn remove_containers(&self, run: &Run, work: &PendingWork) {
        if work.containers().next().is_some() {
            std::thread::sleep(CONTAINER_MAY_APPEAR);
        }
        for container in work.containers() {
            run.remove_container(container, self.env);
        }
    }
}

/// Runs one gate's cleanup, warns of each failure, and says whether all its steps passed.
fn run_cleanup(
    steps: &mut StepRunner,
    outside: &Scope,
    id: GateId,
    cleanup: UnfinishedCleanup,
) -> bool {
    let outcome = super::run_cleanup(steps, outside, id, cleanup.pending, cleanup.status);

    let failures = outcome.failures();
    for cause in &failures {
        steps.run.events.warn(format!(
            "the cleanup of {} failed at `{}`: {}",
            cleanup.label, cause.command, cause.reason
        ));
    }
    failures.is_empty()
}
