//! How many compilers the host can run at once.

const GIB: u64 = 1 << 30;
/// nvcc has been measured at 3 to 5 GB for one heavy kernel.
const PER_CUDA_JOB: u64 = 4 * GIB;
const PER_JOB: u64 = GIB;
const HEADROOM: u64 = GIB;

pub fn affordable(cores: usize, free_bytes: Option<u64>, cuda: bool) -> usize {
    let by_memory = free_bytes.map_or(u64::MAX, |free| {
        free.saturating_sub(HEADROOM) / if cuda { PER_CUDA_JOB } else { PER_JOB }
    });
    by_memory.clamp(1, cores.max(1) as u64) as usize
}

/// Whether a failure looks like the kernel's, or Windows', answer to a lack of memory.
pub fn ran_out_of_memory(exit_code: Option<i32>, last_lines: &[String]) -> bool {
    const STATUS_NO_MEMORY: i32 = 0xC000_0017_u32 as i32;
    let signs = [
        "Killed signal terminated program",
        "died due to signal 9",
        "[code=137]",
        "Error 137",
        "virtual memory exhausted",
        "out of memory",
        "out of heap space",
    ];
    matches!(exit_code, Some(137 | STATUS_NO_MEMORY))
        || last_lines
            .iter()
            .any(|line| line.trim() == "Killed" || signs.iter().any(|sign| line.contains(sign)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_follow_the_scarcer_of_cores_and_memory() {
        assert_eq!(affordable(64, Some(32 * GIB), true), 7);
        assert_eq!(affordable(64, Some(32 * GIB), false), 31);
        assert_eq!(affordable(4, Some(500 * GIB), true), 4);
        assert_eq!(affordable(8, Some(GIB / 2), true), 1);
        assert_eq!(affordable(8, None, true), 8);
    }
}
