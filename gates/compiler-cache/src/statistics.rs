//! What a compiler cache did during a run.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use gates_exec::events::{Event, Events};
use gates_host::{Os, files};

use crate::compile::Bypass;

/// Fewer uncacheable compiles than this are not worth a warning.
const MANY_UNCACHEABLE: u64 = 10;

/// The file in the run's folder that has a line for each compile that bypassed the cache.
const BYPASS_LOG: &str = "bypassed";

/// Counts of compiles.
#[derive(Default)]
pub(crate) struct Statistics {
    pub hits: u64,
    pub misses: u64,
    /// Those that the cache itself has turned down.
    pub uncacheable: u64,
    /// The same by reason, in the cache's words.
    pub refusals: BTreeMap<String, u64>,
    /// Those that the launcher has kept from the cache.
    pub bypassed: BTreeMap<Bypass, u64>,
    /// The jobs that a cluster has run, if there is one.
    pub sent: Option<u64>,
    /// Those that ran here, after the cluster had failed at them.
    pub not_sent: u64,
}

impl Statistics {
    /// Sends the counts, with the reasons for compiles that can get no hit.
    pub fn report(&self, name: &'static str, has_compiled: bool, events: &Events) {
        let bypassed: u64 = self.bypassed.values().sum();
        events.send(Event::CompilerCache {
            name: name.to_owned(),
            sent: self.sent,
            hits: self.hits,
            misses: self.misses,
            uncacheable: self.uncacheable + bypassed,
        });

        if self.not_sent > 0 {
            let count = self.not_sent;
            events.warn(format!(
                "{name}: the cluster has failed at {count} compiles, which ran here"
            ));
        }

        let cacheable = self.hits + self.misses;
        if has_compiled && cacheable + self.uncacheable + bypassed == 0 {
            events.info(format!(
                "{name}: no compile went through it. CMake takes its launcher at a build folder's \
                 first configure, with Ninja or make; other builds need wrap-compilers = true"
            ));
        }

        for (&reason, &count) in &self.bypassed {
            // A few of these are errors in the sources, which the compiler has reported.
            if reason != Bypass::PreprocessorFailed || count >= MANY_UNCACHEABLE {
                let compiles = if count == 1 { "compile" } else { "compiles" };
                events.info(format!(
                    "{name}: {count} {compiles} ran without it, since {reason}"
                ));
            }
        }

        if self.uncacheable > cacheable && self.uncacheable >= MANY_UNCACHEABLE {
            events.warn(format!(
                "{name} could not cache most compiles{}",
                self.main_refusal()
            ));
        }
    }

    fn main_refusal(&self) -> String {
        let mut text = String::new();
        if let Some((reason, _)) = self.refusals.iter().max_by_key(|(_, count)| **count) {
            text = format!(" ({reason})");
        }
        if Os::HERE == Os::Windows {
            text += "; with MSVC use /Z7, not a shared PDB";
        }
        text
    }
}

pub(crate) fn note_bypass(run_folder: &Path, reason: Bypass) -> io::Result<()> {
    let line = serde_json::to_string(&reason)? + "\n";

    // One write, so that the lines of compiles that run side by side stay whole.
    let mut log = File::options()
        .create(true)
        .append(true)
        .open(run_folder.join(BYPASS_LOG))?;
    log.write_all(line.as_bytes())
}

pub(crate) fn read_bypasses(run_folder: &Path) -> BTreeMap<Bypass, u64> {
    let mut counts = BTreeMap::new();
    let Some(log) = files::read_if_readable(&run_folder.join(BYPASS_LOG)) else {
        return counts;
    };

    let lines = log.split(|&byte| byte == b'\n');
    for reason in lines.filter_map(|line| serde_json::from_slice(line).ok()) {
        *counts.entry(reason).or_default() += 1;
    }
    counts
}
