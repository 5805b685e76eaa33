//! Finishing what a dead run left: its processes, its pending cleanup, its containers and its `tmp`.

use gates_exec::step::ContainerCommands;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::journal::{Journal, PendingCleanup};
use super::record::{self, CleanupId, Parsed, Record, SavedConfig};
use crate::state::{Run, Supervision};
use crate::steps::StepRunner;
use crate::{checkout_lock, logs};
use gates_config::eval::{self, Capture, Captures, Container, Scope, Status};
use gates_config::plan::Label;
use gates_config::{Config, GateId, VISIBLE_DEVICES};
use gates_exec::events::Work;
use gates_exec::remote;
use gates_host::env::Env;
use gates_host::files::{self, At};
use gates_host::process::Watched;
use gates_host::store::{self, Home, InUse, JournalName, Section};

/// The engine may still be making a container that the dead run had only just asked for.
const CONTAINER_MAY_APPEAR: Duration = Duration::from_millis(500);

/// Whose journals to finish.
#[derive(Clone, Copy)]
pub enum RecoveryScope<'a> {
    /// Unasked, by the holder of this checkout: only this host's, and only with the secrets that they need.
    BeforeRun(&'a Path),
    /// Asked for: this checkout's and its snapshots'.
    Checkout(&'a Path),
    All,
}

#[derive(Debug, Default)]
pub struct Recovered {
    pub runs: usize,
    pub failed: bool,
}

/// Whether some run has died and left its journal, with nobody at work on it.
pub fn has_abandoned_journals(home: &Home) -> bool {
    let is_free = |path: &Path| File::open(path).is_ok_and(|file| file.try_lock_shared().is_ok());
    JournalName::all(home)
        .unwrap_or_default()
        .iter()
        .any(|(_, path)| is_free(path))
}

pub(crate) struct Recovery<'a> {
    pub supervision: &'a Supervision,
    pub home: &'a Home,
    pub env: &'a Env,
}

/// `None` if it has been closed meanwhile.
fn open(path: &Path) -> io::Result<Option<File>> {
    match File::options().read(true).write(true).open(path) {
        Err(error) if files::is_missing(&error) => Ok(None),
        other => other.at("open", path).map(Some),
    }
}

impl Recovery<'_> {
    pub fn all(&self, scope: RecoveryScope) -> io::Result<Recovered> {
        let (own_key, is_explicit) = match scope {
            RecoveryScope::BeforeRun(root) => (Some(store::key_of(root)), false),
            RecoveryScope::Checkout(root) => (Some(store::key_of(root)), true),
            RecoveryScope::All => (None, true),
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
                // A live run holds its checkout too. If nobody else does, this journal is a guardian's.
                let locked_by_guardian = if is_explicit {
                    !checkout_lock::is_held(self.home, &name.root)
                } else {
                    own_key.as_ref() == Some(&name.root)
                };

                if !locked_by_guardian {
                    continue;
                }

                self.supervision
                    .events
                    .info("waiting for the cleanup of an earlier run to finish");
                file = self
                    .supervision
                    .cancel
                    .detach(move || file.lock().map(|()| file))?
                    .at("lock", &path)?;
            }

            self.finish(file, &path, is_explicit, &mut recovered)?;
        }
        Ok(recovered)
    }

    /// Finishes one journal that its owner has let go of.
    pub fn recover_one(&self, path: &Path) -> io::Result<()> {
        let Some(file) = open(path)? else {
            return Ok(());
        };

        // Whoever has the lock now is a recovery too, whose steps all have timeouts.
        file.lock().at("lock", path)?;
        self.finish(file, path, true, &mut Recovered::default())
    }

    /// `file` is locked.
    fn finish(
        &self,
        mut file: File,
        path: &Path,
        is_explicit: bool,
        recovered: &mut Recovered,
    ) -> io::Result<()> {
        let events = &self.supervision.events;
        let shown = files::slashed(path);
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).at("read", path)?;
        if bytes.is_empty() {
            return files::remove(path);
        }

        let Parsed {
            header,
            records,
            torn_at,
            missing_secrets,
        } = record::parse(&bytes, self.env);
        let Some(header) = header else {
            let aside = path.with_extension("damaged");
            let kept = files::slashed(&aside);
            events.warn(format!(
                "the journal {shown} is damaged, so its cleanup is unknown; it is kept as {kept}"
            ));
            recovered.failed = true;
            return files::rename(path, &aside).at("rename", path);
        };

        if header.version > record::VERSION {
            events
                .warn(format!("a newer xtask left cleanup pending in {shown}; run `xtask cleanup` with that version"));
            recovered.failed = true;
            return Ok(());
        }

        if !is_explicit && header.host != gates_host::host_name() {
            events.warn(format!(
                "a run on {} left cleanup pending; `xtask cleanup` runs it on this host",
                header.host
            ));
            return Ok(());
        }

        if let Some(line) = torn_at {
            events.warn(format!(
                "the journal {shown} is torn at line {line}; running the cleanup that the rest of it records"
            ));
        }

        events.info(format!(
            "finishing the cleanup of an earlier run in {}",
            files::slashed(&header.root)
        ));

        let mut left = Leftovers::replay(records);
        left.missing_secrets.extend(missing_secrets);
        let containers = left
            .containers
            .iter()
            .map(|(_, container)| container.name.clone())
            .collect();
        let journal = Journal::resume(
            file,
            path,
            events,
            left.cleanups.keys().copied().collect(),
            containers,
        );
        let run = Run::resume(self.supervision, self.home, header, journal);
        recovered.runs += 1;
        recovered.failed |= !self.clean_up(&run, left, is_explicit);
        Ok(())
    }

    /// Says whether all went well.
    fn clean_up(&self, run: &Run, mut left: Leftovers, is_explicit: bool) -> bool {
        run.end_processes();
        for (_, container) in &left.containers {
            container.end_processes(None, self.env, &run.owner());
        }

        let missing = left.secrets_missing_from(self.env);
        if !missing.is_empty() && !is_explicit {
            let advice = "set them, or run `xtask cleanup` to go on without";
            run.events.warn(format!(
                "its cleanup may need secrets that are not set here ({missing}); {advice}"
            ));
            return false;
        }

        if !missing.is_empty() {
            run.events
                .warn(format!("going on without these secrets: {missing}"));
        }

        // If this process dies in turn, its own guardian goes on.
        run.guardian.add(Watched::Journal(run.journal.path.clone()));

        // The cleanup may use any of these, and a prune spares them by itself only while the journal is unlocked.
        let items = [Section::Tools, Section::Dirs]
            .into_iter()
            .flat_map(|section| section.items(self.home));
        let _in_use: Vec<InUse> = items
            .filter_map(|item| InUse::try_share(&item).ok()?)
            .collect();
        let _ = run.create_tmp();
        let mut passed = true;
        let mut could_not_run = Vec::new();

        // Innermost first.
        for cleanup in std::mem::take(&mut left.cleanups).into_values().rev() {
            let mut steps = StepRunner::new(
                run,
                logs::FIRST_RECOVERY_LOG + cleanup.job,
                cleanup.label.clone(),
                None,
            );
            let Some((scope, id)) = left.scope_for(&cleanup, &mut steps, self.env) else {
                could_not_run.push(cleanup.pending);
                passed = false;
                continue;
            };

            for cause in super::run_cleanup(&mut steps, &scope, id, cleanup.pending, cleanup.status)
                .failures()
            {
                run.events.warn(format!(
                    "the cleanup of {} failed at `{}`: {}",
                    cleanup.label, cause.command, cause.reason
                ));
                passed = false;
            }

            left.captures.extend(steps.captures);
        }

        if !left.containers.is_empty() {
            std::thread::sleep(CONTAINER_MAY_APPEAR);
        }
        for (_, container) in &left.containers {
            run.remove_container(container, self.env);
        }

        // While the container engine is down, they may still be able to run later.
        if !run.journal.has_pending_containers() {
            for pending in could_not_run {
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
}

/// One gate's cleanup, as the journal left it.
struct LeftCleanup {
    pending: PendingCleanup,
    job: usize,
    label: Arc<Label>,
    variables: BTreeMap<String, String>,
    status: Status,
}

/// What is still to do, after all of a journal's records.
#[derive(Default)]
struct Leftovers {
    config: Option<(Arc<Config>, Box<SavedConfig>)>,
    captures: Captures,
    cleanups: BTreeMap<CleanupId, LeftCleanup>,
    containers: Vec<(Label, Container)>,
    missing_secrets: BTreeSet<String>,
}

impl Leftovers {
    fn replay(records: Vec<Record>) -> Leftovers {
        let mut left = Leftovers::default();
        for record in records {
            match record {
                Record::Config(saved) => {
                    let config = eval::load_config(&saved.config_name, saved.config.as_bytes());
                    left.config = config.ok().map(|config| (Arc::new(config), saved));
                }
                Record::Registered {
                    cleanup: id,
                    job,
                    label,
                    env,
                } => {
                    let pending = PendingCleanup {
                        id,
                        done: BTreeSet::new(),
                    };
                    let label = Arc::new(label);
                    let status = Status::Cancelled;
                    left.cleanups.insert(
                        id,
                        LeftCleanup {
                            pending,
                            job,
                            label,
                            variables: env,
                            status,
                        },
                    );
                }
                Record::Captured {
                    id,
                    value,
                    empty_value,
                } => {
                    left.captures.insert(
                        id,
                        Capture {
                            text: value,
                            empty_value,
                        },
                    );
                }
                Record::Started { cleanup, status } => {
                    if let Some(cleanup) = left.cleanups.get_mut(&cleanup) {
                        cleanup.status = status;
                    }
                }
                Record::StepDone {
                    cleanup,
                    step,
                    item,
                } => {
                    if let Some(cleanup) = left.cleanups.get_mut(&cleanup) {
                        cleanup.pending.done.insert((step, item));
                    }
                }
                Record::Finished { cleanup } => {
                    left.cleanups.remove(&cleanup);
                }
                Record::Container { label, container } => left.containers.push((label, container)),
                Record::Removed { name } => left
                    .containers
                    .retain(|(_, container)| container.name != name),
            }
        }
        left
    }

    fn gate_of(&self, label: &Label) -> Option<GateId> {
        let (config, _) = self.config.as_ref()?;
        config
            .gate_ids()
            .find(|&id| config.name_of(id) == label.gate)
    }

    /// Their names, for a message.
    fn secrets_missing_from(&self, env: &Env) -> String {
        let mut missing: BTreeSet<&str> = self.missing_secrets.iter().map(String::as_str).collect();
        if let Some((config, _)) = &self.config {
            for id in self
                .cleanups
                .values()
                .filter_map(|cleanup| self.gate_of(&cleanup.label))
            {
                missing.extend(
                    config
                        .gate(id)
                        .required_secrets()
                        .filter(|name| env.get(name).is_none()),
                );
            }
        }

        Vec::from_iter(missing).join(", ")
    }

    /// The scope from which the cleanup's gate was entered. `None`, with a warning, if it cannot be had.
    fn scope_for(
        &self,
        cleanup: &LeftCleanup,
        steps: &mut StepRunner,
        env: &Env,
    ) -> Option<(Scope, GateId)> {
        let run = steps.run;
        let label = &*cleanup.label;
        let (Some((config, saved)), Some(id)) = (&self.config, self.gate_of(label)) else {
            run.events
                .warn("the journal's copy of the config cannot be read, so its cleanup is lost");
            return None;
        };

        let mut env = env.clone();
        let secrets = config.secret_names();
        for (name, value) in cleanup
            .variables
            .iter()
            .filter(|(name, _)| !secrets.contains(name.as_str()))
        {
            env.set_or_remove(name, value);
        }

        let mut scope = run.scope_from(&Scope::new(
            config.clone(),
            saved.facts.clone(),
            saved.params.clone(),
            &env,
        ));
        scope.values.cell = config
            .cells
            .iter()
            .find(|cell| Some(&cell.slug) == label.cell.as_ref())
            .cloned();
        scope.values.captures = Arc::new(self.captures.clone());
        if let (Some(_), Some(leased)) = (
            &config.gate(id).gpus,
            cleanup.variables.get(VISIBLE_DEVICES),
        ) {
            scope = scope.with_gpus(&Vec::from_iter(leased.split(',').map(str::to_owned)));
        }

        run.events.add_secrets(&remote::all_secrets(&scope));
        if config.gate(id).container.is_some() {
            // Steps that were written for the container never run on the host.
            let Some(container) = self.restart_container(label, steps, &scope) else {
                run.events.warn(format!(
                    "the container of {label} is gone, so its cleanup cannot run"
                ));
                return None;
            };
            scope.environment.container = Some(Arc::new(container));
        }
        Some((scope, id))
    }

    fn restart_container(
        &self,
        label: &Label,
        steps: &mut StepRunner,
        scope: &Scope,
    ) -> Option<Container> {
        let mut container = self
            .containers
            .iter()
            .find(|(owner, _)| owner == label)?
            .1
            .clone();
        steps
            .internal_step_ignoring_cancel(Work::Container, scope, |context| {
                container.start(context, &[])
            })
            .ok()?;
        Some(container)
    }
}
