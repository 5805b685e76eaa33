//! How many compilers the host can run at once.

use gates_config::Config;
use gates_host::bytes;
use tracing::debug;

const GIB: u64 = 1 << 30;
/// nvcc has been measured at 3 to 5 GB for one heavy kernel.
const PER_CUDA_JOB: u64 = 4 * GIB;
const PER_JOB: u64 = GIB;
/// Left free for the rest of the system.
const HEADROOM: u64 = GIB;

/// The value of `jobs`: one for each core, or fewer if free memory is short.
pub fn jobs(config: &Config) -> usize {
    let compiles_cuda = config.tools.get("cuda").is_some() || config.may_use("cuda");
    let per_job = if compiles_cuda { PER_CUDA_JOB } else { PER_JOB };
    let cores = gates_host::cores();
    let free_bytes = gates_host::free_memory();

    let jobs = affordable(cores, free_bytes, per_job);
    match free_bytes {
        Some(free) => debug!(
            "jobs is {jobs}: there are {cores} cores and {} of free memory, of which {} stays \
             free and each {} compile counts as {}",
            bytes::human(free),
            bytes::human(HEADROOM),
            if compiles_cuda { "CUDA" } else { "C++" },
            bytes::human(per_job),
        ),
        None => debug!("jobs is {jobs}, one for each core, since the free memory is unknown"),
    }
    jobs
}

fn affordable(cores: usize, free_bytes: Option<u64>, bytes_per_job: u64) -> usize {
    let by_cores = cores.max(1);
    let Some(free_bytes) = free_bytes else {
        return by_cores;
    };

    let by_memory = free_bytes.saturating_sub(HEADROOM) / bytes_per_job;
    by_memory.clamp(1, by_cores as u64) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_follow_the_scarcer_of_cores_and_memory() {
        assert_eq!(affordable(64, Some(32 * GIB), PER_CUDA_JOB), 7);
        assert_eq!(affordable(64, Some(32 * GIB), PER_JOB), 31);
        assert_eq!(affordable(4, Some(500 * GIB), PER_CUDA_JOB), 4);
        assert_eq!(affordable(8, Some(GIB / 2), PER_CUDA_JOB), 1);
        assert_eq!(affordable(8, None, PER_CUDA_JOB), 8);
    }
}
