//! Around a gate's steps: readying the checkout for them, and ending the gate's turn there.

use std::ffi::OsString;
use std::io;

use gates_exec::events::Compile;
use gates_exec::step::Failure;
use gates_host::process::Owner;
use gates_host::scratch::Scratch;

use super::lookup::Miss;
use super::state::{Key, State};
use super::{GateResult, Needs, Purpose};
use crate::declared::{output_set, pattern_set};
use crate::record::{Ending, Findings, GateContext, OverwrittenFile, Reason, Touch, Turn};

/// A gate whose steps may now run.
#[derive(Default)]
pub struct Started<'a> {
    turn: Option<Turn<'a>>,
    pub(super) findings: Findings,
    /// From just before its steps.
    pub(super) key: Option<Key>,
    /// It runs only tools whose own records tell all that they read.
    pub(super) runs_only_cmake: bool,
    /// Why it runs from clean, if there was anything to take away.
    pub cleaned: Option<Reason>,
    pub touched: Vec<Touch>,
}

impl<'a> Started<'a> {
    pub fn has_record(&self) -> bool {
        self.turn.is_some()
    }

    /// Call this between any two steps.
    pub fn before_next_step(&self) -> io::Result<()> {
        self.turn.as_ref().map_or(Ok(()), Turn::before_next_step)
    }

    /// Call this after the steps, however they ended. If it fails, their pass is no verdict.
    pub fn finish(&mut self, ending: Ending, owner: Owner) -> io::Result<()> {
        if let Some(turn) = self.turn.take() {
            self.findings = turn.finish(ending, owner)?;
        }
        Ok(())
    }

    /// Why the outcome is no verdict, and the gate must run again from clean.
    pub fn must_run_again(&self) -> Option<&Reason> {
        self.findings.again.as_ref()
    }

    /// Why the gate fails, whatever its steps say.
    pub fn overwritten_file(&self) -> Option<&OverwrittenFile> {
        self.findings.overwritten.as_ref()
    }

    /// The build folders and built files of the user's on which the outcome rests.
    pub fn users_builds(&self) -> &[String] {
        &self.findings.users_builds
    }

    /// What the steps' environment needs, so that their use of git is seen.
    pub fn variables(&self) -> Vec<(&'static str, OsString)> {
        self.turn.as_ref().map_or(Vec::new(), Turn::variables)
    }

    /// It was built from clean for want of depfiles, and the user has not been told before.
    pub fn lacks_depfiles(&self) -> bool {
        self.findings.lacks_depfiles
    }

    pub fn compiles(&self) -> &[Compile] {
        &self.findings.compiles
    }

    pub fn is_full_build(&self) -> bool {
        self.findings.is_full_build
    }

    pub fn has_made_objects(&self) -> bool {
        self.findings.has_made_objects
    }
}

impl<'a> GateResult<'a> {
    pub fn has_keys(&self) -> bool {
        self.results.has_keys
    }

    /// Must pass before the gate's first step, or an interrupted run could count as the earlier
    /// pass. With `forced`, the gate runs from clean.
    pub fn begin(
        &self,
        miss: Option<&Miss>,
        forced: Option<Reason>,
        scratch: &'a Scratch,
    ) -> Result<Started<'a>, Failure> {
        let states = &self.results.states;
        let had_key = miss.and_then(|miss| miss.key.as_ref());
        if self.has_keys() {
            let state = State {
                passed_key: String::new(),
                failed_key: had_key.map(|key| key.declared.clone()).unwrap_or_default(),
                caveat: Some(Reason::Unfinished),
                ..states.read(self.index)
            };
            states
                .write(self.index, state)
                .or_else(|_| states.forget(self.index))?;
        }

        let mut started = Started::default();
        match self.start_turn(&mut started, had_key.is_some(), forced, scratch) {
            // The steps would run without xtask, so they run with it.
            Err(error) if self.results.kind.purpose == Purpose::Work => {
                self.owner.cancel.check()?;
                started.turn = None;
                started.findings.caveat = Some(Reason::of_error(error));
            }
            other => other?,
        }
        Ok(started)
    }

    fn start_turn(
        &self,
        started: &mut Started<'a>,
        wants_key: bool,
        forced: Option<Reason>,
        scratch: &'a Scratch,
    ) -> io::Result<()> {
        let results = self.results;
        let gate = self.gate();
        let makes_nothing = gate.steps.is_empty()
            || gate.is_task
            || self.scope.config.is_exec
            || (gate.only_checks() && !self.has_keys());

        if makes_nothing {
            started.findings = Findings::with_every_read();
        } else {
            let fingerprint = results.contents.fingerprinter.of(
                self.scope,
                self.job().gate,
                self.image,
                &self.owner.cancel,
            )?;
            let mut programs = fingerprint.commands.iter().map(|command| command.name());
            started.runs_only_cmake =
                programs.all(|name| ["", "cmake", "ctest", "ninja"].contains(&name.as_str()));

            // A mistake in a pattern is for the key or the artifacts to report.
            let files_of = |key| pattern_set(self.scope, gate, key).ok().flatten();
            let context = GateContext {
                records: &results.records,
                contents: &results.contents,
                index: self.index,
                scope: self.scope,
                owner: self.owner.clone(),
                fingerprint,
                sources: files_of(gate.sources.as_ref()),
                outputs: output_set(self.scope, gate).ok(),
                artifacts: files_of(gate.artifacts.as_ref()),
                secrets: results.secrets.clone(),
                kind: results.kind,
                has_keys: self.has_keys(),
            };

            let turn = started
                .turn
                .insert(Turn::prepare(context, scratch, forced)?);
            started.cleaned = turn.cleaned.clone();
            started.touched = std::mem::take(&mut turn.touched);
        }

        if wants_key {
            // Again, since files may have been touched or saved meanwhile. It comes before the
            // start, which would take its reads for the gate's.
            started.key = self
                .key_builder(Needs::AsFound)
                .declared_key(self.index, self.image)
                .ok();
        }
        started.turn.as_mut().map_or(Ok(()), Turn::start)
    }
}
