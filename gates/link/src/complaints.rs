//! What ssh and srun write to standard error, which says why they have failed.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use gates_host::{lock, threads};
use tracing::debug;

const LINES_KEPT: usize = 3;
/// A master connection that ssh has left behind keeps the pipe open.
const WAIT_FOR_THE_LAST: Duration = Duration::from_millis(200);

pub(crate) struct Complaints {
    lines: Arc<Mutex<VecDeque<String>>>,
    ended: mpsc::Receiver<()>,
}

impl Complaints {
    /// `hear` gets each line as it comes.
    pub fn collect(
        errors: impl Read + Send + 'static,
        hear: impl Fn(&str) + Send + 'static,
    ) -> io::Result<Complaints> {
        let lines = Arc::new(Mutex::new(VecDeque::new()));
        let (sender, ended) = mpsc::channel();

        let kept = lines.clone();
        threads::spawn(move || {
            let _until_the_end = sender;
            for line in BufReader::new(errors).split(b'\n').map_while(Result::ok) {
                let line = String::from_utf8_lossy(&line).trim().to_owned();
                if line.is_empty() {
                    continue;
                }

                debug!("the peer says: {line}");
                hear(&line);

                let mut kept = lock(&kept);
                if kept.len() == LINES_KEPT {
                    kept.pop_front();
                }
                kept.push_back(line);
            }
        })?;
        Ok(Complaints { lines, ended })
    }

    /// The last lines, or else `otherwise`. Ask once the program has ended.
    pub fn or(self, otherwise: impl ToString) -> String {
        // Nothing is ever sent, so this only waits for the thread.
        let _ = self.ended.recv_timeout(WAIT_FOR_THE_LAST);

        let lines = Vec::from_iter(lock(&self.lines).drain(..));
        if lines.is_empty() {
            return otherwise.to_string();
        }
        lines.join("; ")
    }
}
