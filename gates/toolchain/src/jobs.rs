//! How many compilers the host can run at once.

use gates_config::Config;
use tracing::debug;

const GIB: u64 = 1 << 30;
/// nvcc has been measured at 3 to 5 GB for one heavy kernel.
const PER_CUDA_JOB: u64 = 4 * GIB;
const PER_JOB: u64 = GIB;
/// The most that is left free for the rest of the system.
const HEADROOM: u64 = GIB;

/// Cores and memory that compiles may use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Capacity {
    pub cores: usize,
    /// In bytes. `None` if memory sets no limit.
    pub memory: Option<u64>,
}

impl Capacity {
    /// What is free just now, within any cgroup's limits.
    pub fn of_host() -> Capacity {
        // A small container has no desktop to spare memory for.
        let less_headroom = |free: u64| free - HEADROOM.min(free / 4);

        Capacity {
            cores: gates_host::cores().max(1),
            memory: gates_host::free_memory().map(less_headroom),
        }
    }

    /// How many jobs of this size fit, which may be none.
    pub fn fits(&self, bytes_per_job: u64) -> usize {
        match self.memory {
            Some(memory) => (memory / bytes_per_job.max(1)).min(self.cores as u64) as usize,
            None => self.cores,
        }
    }
}

/// The memory of a compile that no run has measured, in bytes.
pub fn assumed_per_job(config: &Config) -> u64 {
    let compiles_cuda = config.tools.get("cuda").is_some() || config.may_use("cuda");
    if compiles_cuda { PER_CUDA_JOB } else { PER_JOB }
}

/// The value of `jobs` outside a gate's steps: one for each core, or fewer if memory is short.
pub fn jobs(config: &Config) -> usize {
    let capacity = Capacity::of_host();
    let per_job = assumed_per_job(config);

    let jobs = capacity.fits(per_job).max(1);
    debug!("jobs is {jobs}, for {capacity:?} and {per_job} bytes a job");
    jobs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_follow_the_scarcer_of_cores_and_memory() {
        let fits = |cores, memory, per_job| Capacity { cores, memory }.fits(per_job);

        assert_eq!(fits(64, Some(31 * GIB), PER_CUDA_JOB), 7);
        assert_eq!(fits(64, Some(31 * GIB), PER_JOB), 31);
        assert_eq!(fits(4, Some(500 * GIB), PER_CUDA_JOB), 4);
        assert_eq!(fits(8, Some(GIB / 2), PER_CUDA_JOB), 0);
        assert_eq!(fits(8, None, PER_CUDA_JOB), 8);
    }
}
