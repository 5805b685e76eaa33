//! Telling from a failed step that the host ran out of memory.

/// How a shell reports SIGKILL, which Linux's out-of-memory killer sends.
const KILLED: i32 = 128 + 9;
const STATUS_NO_MEMORY: i32 = 0xC000_0017_u32 as i32;

/// What compilers, Ninja and make print then.
const MESSAGES: [&str; 9] = [
    "Killed signal terminated program",
    "unable to execute command: Killed",
    "died due to signal 9",
    "[code=137]",
    "Error 137",
    "] Killed",
    "virtual memory exhausted",
    "out of memory allocating",
    "out of heap space",
];

/// Whether a failure looks like the way that Linux or Windows answers a lack of memory. Other jobs
/// go on after a compiler is killed, so its message may be in the excerpt alone.
pub fn ran_out_of_memory(
    exit_code: Option<i32>,
    excerpt: &[String],
    last_lines: &[String],
) -> bool {
    matches!(exit_code, Some(KILLED | STATUS_NO_MEMORY))
        || excerpt
            .iter()
            .chain(last_lines)
            .any(|line| is_build_tools_message(line))
        || last_lines.iter().any(|line| is_any_programs_message(line))
}

fn is_build_tools_message(line: &str) -> bool {
    line.trim() == "Killed" || MESSAGES.iter().any(|message| line.contains(message))
}

/// Fewer jobs free no memory on a GPU.
fn is_any_programs_message(line: &str) -> bool {
    line.contains("out of memory") && !line.contains("CUDA") && !line.contains("cudaError")
}
