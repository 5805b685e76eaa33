//! What can be seen of processes from outside, while they run and as they end.

#[derive(Clone, Copy, Default)]
pub struct Observed {
    /// In bytes; 0 where nothing was measured.
    pub peak_memory: u64,
    /// The same for the largest single process.
    pub largest_process: u64,
    /// The system has stopped a process that tried to use the terminal from the background.
    pub waits_for_terminal: bool,
}

impl Observed {
    pub fn add(&mut self, other: Observed) {
        self.peak_memory = self.peak_memory.max(other.peak_memory);
        self.largest_process = self.largest_process.max(other.largest_process);
        self.waits_for_terminal |= other.waits_for_terminal;
    }
}
