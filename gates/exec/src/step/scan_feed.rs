//! Getting a step's output to its scan.
//!
//! The scan is a quarter of the work on each byte. So for a step that prints much it moves to a
//! thread of its own, and the step waits only for its log.

use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Mutex};

use gates_host::lock;
use gates_host::threads::{self, Task};

use super::output_scan::OutputScan;

const MOST_BYTES_WITHOUT_A_THREAD: usize = 1 << 20;
const MOST_WAITING_CHUNKS: usize = 16;

pub(super) struct ScanFeed {
    scan: Arc<Mutex<OutputScan>>,
    bytes_so_far: usize,
    thread: Option<(SyncSender<Vec<u8>>, Task<()>)>,
}

impl ScanFeed {
    pub fn new(scan: Arc<Mutex<OutputScan>>) -> ScanFeed {
        ScanFeed {
            scan,
            bytes_so_far: 0,
            thread: None,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        if let Some((sender, _)) = &self.thread {
            // Only a panic ends the thread early, and `finish` passes that on.
            let _ = sender.send(bytes.to_vec());
            return;
        }

        lock(&self.scan).push(bytes);
        self.bytes_so_far += bytes.len();
        if self.bytes_so_far > MOST_BYTES_WITHOUT_A_THREAD {
            self.start_thread();
        }
    }

    /// Waits until the scan has read all that was pushed.
    pub fn finish(&mut self) {
        self.bytes_so_far = 0;
        if let Some((sender, task)) = self.thread.take() {
            drop(sender);
            task.join();
        }
    }

    fn start_thread(&mut self) {
        let (sender, chunks) = mpsc::sync_channel::<Vec<u8>>(MOST_WAITING_CHUNKS);
        let scan = self.scan.clone();
        let read_all = move || {
            for chunk in chunks {
                lock(&scan).push(&chunk);
            }
        };

        match threads::spawn(read_all) {
            Ok(task) => self.thread = Some((sender, task)),
            Err(error) => tracing::debug!("the scan gets no thread: {error}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scan_has_read_all_in_order_once_it_is_finished() {
        let scan = Arc::new(Mutex::new(OutputScan::default()));
        let mut feed = ScanFeed::new(scan.clone());

        let noise = "building\n".repeat(10_000);
        for _ in 0..30 {
            feed.push(noise.as_bytes());
        }
        feed.push(b"a.c:1:1: error: no\n");
        assert!(feed.thread.is_some());
        feed.finish();

        let excerpt = std::mem::take(&mut *lock(&scan)).into_excerpt();
        assert!(excerpt.has_cause);
        assert_eq!(
            excerpt.lines,
            ["[300000 lines left out]", "a.c:1:1: error: no"]
        );
    }
}
