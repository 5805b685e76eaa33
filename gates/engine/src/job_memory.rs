//! How much memory one job of a gate takes, as earlier runs have shown.
//!
//! Every run shows that a job may take at least so much. Only a full build without cache hits shows
//! that it takes no more.

use std::fmt;
use std::path::PathBuf;

use gates_compiler_cache::HiddenCompiles;
use gates_config::eval::Scope;
use gates_config::plan::Label;
use gates_host::store::{Format, Home};
use gates_host::{bytes, hash};
use serde::{Deserialize, Serialize};
use tracing::debug;

const FORMAT: Format = Format::with_first_line("xtask-job-memory", 1);

/// No job counts as less. The hits of a cache that xtask does not run look like small compiles.
const SMALLEST_JOB: u64 = 256 << 20;

/// What one run, or all runs so far, have shown of a gate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Measured {
    /// The most that a job has taken.
    pub bytes: u64,
    /// How long the last full build took, multiplied by its `jobs`, if there has been one.
    pub full_build_ms: Option<u64>,
}

impl Measured {
    /// `self` is of the earlier runs.
    fn followed_by(self, run: Measured) -> Measured {
        // A build that is suddenly much faster has most likely been answered by some cache.
        let replaces = run
            .full_build_ms
            .is_some_and(|ms| ms >= self.full_build_ms.unwrap_or(0) / 2);
        if replaces {
            return run;
        }

        Measured {
            bytes: self.bytes.max(run.bytes),
            ..self
        }
    }

    /// Adds what the compiler cache knows of the run.
    pub fn with(mut self, hidden: HiddenCompiles) -> Measured {
        self.bytes = self.bytes.max(hidden.largest_bytes);
        if hidden.some_are_unmeasured {
            self.full_build_ms = None;
        }
        self
    }
}

/// The memory that is set aside for each job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct PerJob {
    pub bytes: u64,
    /// `None` if `bytes` is only assumed.
    measured: Option<u64>,
}

impl PerJob {
    fn decide(earlier: Measured, assumed: u64) -> PerJob {
        // Sources grow, and a compiler that was killed had not reached its peak.
        let with_margin = earlier.bytes.saturating_add(earlier.bytes / 4);

        if earlier.full_build_ms.is_some() || with_margin > assumed {
            PerJob {
                bytes: with_margin.max(SMALLEST_JOB),
                measured: Some(earlier.bytes),
            }
        } else {
            PerJob {
                bytes: assumed,
                measured: None,
            }
        }
    }
}

impl fmt::Display for PerJob {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "a job counts as {}", bytes::human(self.bytes))?;
        match self.measured {
            Some(peak) if self.bytes == SMALLEST_JOB => write!(
                f,
                ", the least there is, since earlier runs' took up to {}",
                bytes::human(peak)
            ),
            Some(peak) => write!(f, ", since earlier runs' took up to {}", bytes::human(peak)),
            None => write!(f, " until a full build without cache hits is measured"),
        }
    }
}

/// One gate's file. A snapshot shares that of the user's checkout.
pub(super) struct JobMemory {
    file: PathBuf,
}

impl JobMemory {
    pub fn of(home: &Home, scope: &Scope, label: &Label) -> JobMemory {
        let name = format!("job-memory-{}", hash::short(label.to_string().as_bytes()));
        JobMemory {
            file: home.checkout(scope.checkout()).join(name),
        }
    }

    fn earlier(&self) -> Measured {
        FORMAT.read_if_usable(&self.file).unwrap_or_default()
    }

    pub fn per_job(&self, assumed: u64) -> PerJob {
        PerJob::decide(self.earlier(), assumed)
    }

    pub fn learn(&self, run: Measured) {
        let earlier = self.earlier();
        let learnt = earlier.followed_by(run);
        if learnt == earlier {
            return;
        }

        debug!("{} now holds {learnt:?}", self.file.display());
        if let Err(error) = FORMAT.write(&self.file, &learnt) {
            debug!("the memory of the gate's jobs is not remembered: {error}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ASSUMED_MIB: u64 = 4096;

    /// Each run has the MiB of its largest job, and the time if it was a full build.
    fn mib_after(runs: &[(u64, Option<u64>)]) -> u64 {
        let mut learnt = Measured::default();
        for &(mib, full_build_ms) in runs {
            learnt = learnt.followed_by(Measured {
                bytes: mib << 20,
                full_build_ms,
            });
        }
        PerJob::decide(learnt, ASSUMED_MIB << 20).bytes >> 20
    }

    #[test]
    fn any_run_raises_the_figure_and_only_a_full_build_lowers_it() {
        assert_eq!(mib_after(&[]), ASSUMED_MIB);
        assert_eq!(mib_after(&[(800, None)]), ASSUMED_MIB);
        assert_eq!(mib_after(&[(8000, None), (40, None)]), 10_000);
        assert_eq!(mib_after(&[(800, Some(60)), (40, None)]), 1000);
        assert_eq!(mib_after(&[(800, Some(60)), (1600, None)]), 2000);
        assert_eq!(mib_after(&[(800, Some(60)), (400, Some(50))]), 500);
        assert_eq!(mib_after(&[(800, Some(60)), (40, Some(5))]), 1000);
        assert_eq!(mib_after(&[(40, Some(60))]), 256);
    }
}
