//! Telling from a failed step that the host ran out of memory.

/// How a shell reports SIGKILL, which Linux's out-of-memory killer sends.
const KILLED: i32 = 128 + 9;
const STATUS_NO_MEMORY: i32 = 0xC000_0017_u32 as i32;

/// What compilers, Ninja and make print then.
const MESSAGES: [&str; 7] = [
    "Killed signal terminated program",
    "died due to signal 9",
    "[code=137]",
    "Error 137",
    "virtual memory exhausted",
    "out of memory",
    "out of heap space",
];

/// Whether a failure looks like the way that Linux or Windows answers a lack of memory.
pub fn ran_out_of_memory(exit_code: Option<i32>, last_lines: &[String]) -> bool {
    matches!(exit_code, Some(KILLED | STATUS_NO_MEMORY))
        || last_lines.iter().any(|line| reports_lack_of_memory(line))
}

fn reports_lack_of_memory(line: &str) -> bool {
    line.trim() == "Killed" || MESSAGES.iter().any(|message| line.contains(message))
}
