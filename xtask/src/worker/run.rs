//! A client's part of a run. It goes the way of any other, in the mirror.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use gates_config::plan::{Label, Mirrored, Purpose};
use gates_engine::RunReport;
use gates_exec::events::{Level, Outcome};
use gates_host::{RelPath, files};
use gates_link::{Content, Ending, JobEnding, Listed, RunOrder, Trouble, Worker};
use gates_reuse::results::first_few;

use crate::invocation::{Conclusion, Invocation};
use crate::project::Project;
use crate::report;
use crate::target::{Mode, Target};

pub(super) fn run(worker: &mut Worker, order: Arc<RunOrder>) -> io::Result<()> {
    let sent = worker.take_sent_files()?;
    let worker = &*worker;
    let top = worker.top()?;
    let engine = super::new_engine(worker, &order.variables)?;
    let mut project = Project::at(files::normalize(&order.project.under(top)), &engine);
    for (name, value) in &order.variables {
        project.env.set(name, value);
    }

    let target = Target::working_tree().with_mode(Mode::Order(order.clone()));
    let (withhold, withheld) = mpsc::channel();
    let mut conclusion = Conclusion::default();

    let result = report::with_client(worker.event_sender(&order.top), withhold, &engine, || {
        files::create_dir_all(&project.root)?;
        let config = target.require_config(&project)?;
        conclusion = invocation(&project, &target, &order, top, &sent).run(config, |_| {})?;
        Ok(conclusion.exit_code)
    });

    let mut ending = Ending {
        exit_code: conclusion.exit_code,
        ..Ending::default()
    };
    if engine.cancelled_by().is_some() {
        ending.trouble = Some(Trouble::Cancelled);
    } else if let Err(error) = result {
        ending.exit_code = error.exit_code();
        ending.trouble = Some(Trouble::Error(error.to_string()));
    }

    if let Some((report, labels)) = &conclusion.report {
        for log in files::if_present(gates_engine::logs_in(&report.logs))?.unwrap_or_default() {
            worker.send_log(&log.label, log.content, &order.top)?;
        }

        let withheld = withheld
            .try_iter()
            .map(|name| files::normalize(&project.root.join(name)));
        let results = Results {
            worker,
            sent: &sent,
            withheld: withheld.collect(),
        };
        ending.jobs = results.of_jobs(report, labels, ending.trouble.is_none())?;
        ending
            .jobs
            .extend(conclusion.skipped.iter().map(|label| JobEnding {
                label: (**label).clone(),
                outcome: Outcome::Skipped,
                exit_code: None,
                artifacts: Vec::new(),
            }));
        ending.captures = (*report.captures).clone();

        if order.request.purpose == Purpose::Work && ending.trouble.is_none() {
            results.warn_of_changed_sources()?;
        }
    }

    worker.finish(ending, &order.top);
    Ok(())
}

fn invocation<'a>(
    project: &'a Project,
    target: &'a Target,
    order: &RunOrder,
    top: &Path,
    sent: &Content,
) -> Invocation<'a> {
    let mut request = order.request.clone();
    request.handover.captures = order.captures_in(top);
    request.handover.keeps_files = order.is_followed;
    if order.is_first {
        let prefix = RelPath::of(&project.root, top).join("").to_string();
        let names = sent.listed().map(|file| file.path.to_string_lossy());
        let inside = names.filter_map(|name| Some(name.strip_prefix(&prefix)?.to_owned()));

        request.handover.mirrored = Some(Mirrored {
            files: inside.collect(),
            is_working_tree: order.is_working_tree,
        });
    }

    let mut invocation = Invocation::new(project, target, request);
    invocation.options.keep_going = order.keep_going;
    invocation.options.force = order.force;
    invocation
}

/// What a run has left in the mirror.
struct Results<'a> {
    worker: &'a Worker,
    /// The client's files, as they were before the run.
    sent: &'a Content,
    /// The artifacts that hold a secret.
    withheld: HashSet<PathBuf>,
}

impl Results<'_> {
    fn of_jobs(
        &self,
        report: &RunReport,
        labels: &[Arc<Label>],
        has_verdict: bool,
    ) -> io::Result<Vec<JobEnding>> {
        let mut jobs = Vec::new();
        for (index, gate) in &report.gates {
            let artifacts = match report.artifacts.get(index) {
                Some(paths) if has_verdict => self.list(paths.iter())?,
                _ => Vec::new(),
            };
            jobs.push(JobEnding {
                label: (*labels[*index]).clone(),
                outcome: gate.outcome,
                exit_code: gate.exit_code,
                artifacts,
            });
        }
        Ok(jobs)
    }

    /// Leaves out the sources that no step has written, which the user may have edited since.
    fn list<'p>(&self, paths: impl Iterator<Item = &'p PathBuf>) -> io::Result<Vec<Listed>> {
        let top = self.worker.top()?;
        let mut inside = Vec::new();
        for path in paths.filter(|path| !self.withheld.contains(*path)) {
            if path.starts_with(top) {
                inside.push(RelPath::of(path, top));
            } else if path.exists() {
                let host = gates_host::host_name();
                let path = files::slashed(path);
                let message = format!("{path} lies outside the checkout, so it stays on {host}");
                self.worker.replies.notice(Level::Warning, message);
            }
        }

        let content = Content::of(top, &inside, None, &self.worker.cancel)?;
        let made = content
            .listed()
            .filter(|&file| self.sent.get(&file.path) != Some(file));
        Ok(made.cloned().collect())
    }

    /// A task such as `format` would otherwise seem to have done its work.
    fn warn_of_changed_sources(&self) -> io::Result<()> {
        let now = self.worker.sent_files()?;
        let changed = self
            .sent
            .listed()
            .filter(|&file| now.get(&file.path) != Some(file));
        let mut names = Vec::from_iter(changed.map(|file| file.path.to_string()));
        names.retain(|name| !name.split('/').any(|part| part == ".git"));

        if !names.is_empty() {
            let message = format!(
                "steps have changed {}, and only artifacts come back",
                first_few(&names)
            );
            self.worker.replies.notice(Level::Warning, message);
        }
        Ok(())
    }
}
