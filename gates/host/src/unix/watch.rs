//! Seeing which files are opened, through inotify.
//!
//! inotify sees every process, so also a compiler cache's server and a container, and costs
//! microseconds for an open. It cannot tell who opened a file, and sees neither `stat` nor an open
//! that fails.

use std::collections::HashMap;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use crate::opened::Opened;
use crate::{lock, scan, threads};

/// Events are left to gather for this long, so that a build does not wake the reader for each one.
const REST: Duration = Duration::from_millis(3);
/// How soon the reader notices that its watch has been dropped.
const LONGEST_POLL: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 100_000_000,
};

/// Notes what is opened in some folders, from its start to its finish.
pub struct Watch {
    descriptor: Arc<OwnedFd>,
    seen: Arc<Mutex<Seen>>,
}

#[derive(Default)]
struct Seen {
    /// Links may give one folder several names.
    names: HashMap<i32, Vec<String>>,
    opened: Opened,
    has_overflowed: bool,
}

#[derive(Debug, thiserror::Error)]
enum InotifyError {
    #[error("the limit fs.inotify.max_user_watches is reached")]
    TooManyWatches,
    #[error("the limit fs.inotify.max_user_instances is reached")]
    TooManyInstances,
    #[error("the limit fs.inotify.max_queued_events is reached")]
    Overflow,
    #[error("inotify failed: {0}")]
    Other(Errno),
}

impl From<InotifyError> for io::Error {
    fn from(error: InotifyError) -> io::Error {
        io::Error::other(error)
    }
}

fn explain(error: Errno) -> InotifyError {
    match error {
        Errno::NOSPC => InotifyError::TooManyWatches,
        Errno::MFILE => InotifyError::TooManyInstances,
        other => InotifyError::Other(other),
    }
}

/// Empties the kernel's queue until the watch is dropped. This thread also closes the descriptor,
/// which takes the kernel several milliseconds.
fn read_events(descriptor: Arc<OwnedFd>, seen: Weak<Mutex<Seen>>) {
    loop {
        // However the wait ends, reading does not block.
        let _ = poll(
            &mut [PollFd::new(&descriptor, PollFlags::IN)],
            Some(&LONGEST_POLL),
        );
        let Some(seen) = seen.upgrade() else { return };

        lock(&seen).take_events(&descriptor);
        std::thread::sleep(REST);
    }
}

impl Watch {
    /// Watches these folders, and what these links lead to. `None` on a system that cannot.
    pub fn start<'a>(
        root: &Path,
        names: impl Iterator<Item = &'a String>,
    ) -> io::Result<Option<Watch>> {
        let descriptor =
            inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).map_err(explain)?;
        let events = WatchFlags::OPEN | WatchFlags::CLOSE_NOWRITE;

        let mut seen = Seen::default();
        for name in names {
            match inotify::add_watch(&descriptor, root.join(name), events) {
                Ok(id) => seen.names.entry(id).or_default().push(name.clone()),
                // No step can open anything there either.
                Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS | Errno::LOOP) => {}
                Err(error) => return Err(explain(error).into()),
            }
        }

        let watch = Watch {
            descriptor: Arc::new(descriptor),
            seen: Arc::new(Mutex::new(seen)),
        };
        let descriptor = watch.descriptor.clone();
        let seen = Arc::downgrade(&watch.seen);
        threads::spawn(move || read_events(descriptor, seen))?;
        Ok(Some(watch))
    }

    /// What has been opened. Fails if some events were lost.
    pub fn finish(self) -> io::Result<Opened> {
        let mut seen = lock(&self.seen);
        seen.take_events(&self.descriptor);
        if seen.has_overflowed {
            return Err(InotifyError::Overflow.into());
        }

        Ok(std::mem::take(&mut seen.opened))
    }
}

impl Seen {
    fn take_events(&mut self, descriptor: &OwnedFd) {
        let mut buffer = [MaybeUninit::uninit(); 32 << 10];
        let mut events = inotify::Reader::new(descriptor, &mut buffer);
        while let Ok(event) = events.next() {
            let flags = event.events();
            self.has_overflowed |= flags.contains(ReadFlags::QUEUE_OVERFLOW);
            if !flags.intersects(ReadFlags::OPEN | ReadFlags::CLOSE_NOWRITE) {
                continue;
            }

            for watched in self.names.get(&event.wd()).into_iter().flatten() {
                let name = match event.file_name() {
                    Some(own) => scan::join(watched, &own.to_string_lossy()),
                    None => watched.clone(),
                };
                if flags.contains(ReadFlags::ISDIR) {
                    self.opened.folders.insert(name);
                } else if flags.contains(ReadFlags::OPEN) {
                    self.opened.files.insert(name);
                } else {
                    self.opened.read_only.insert(name);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_writes_and_listings_are_told_apart() {
        let root = tempfile::tempdir().unwrap();
        let path = |name: &str| root.path().join(name);
        for name in ["read", "written", "sub/unread"] {
            crate::files::write_atomic(&path(name), b"").unwrap();
        }

        let watch = Watch::start(root.path(), [String::new(), "sub".to_owned()].iter())
            .unwrap()
            .unwrap();
        std::fs::read(path("read")).unwrap();
        std::fs::write(path("written"), "").unwrap();
        std::fs::read_dir(path("sub")).unwrap();
        let opened = watch.finish().unwrap();
        assert_eq!(Vec::from_iter(opened.files), ["read", "written"]);
        assert!(!opened.read_only.contains("written"));
        assert_eq!(Vec::from_iter(opened.folders), ["sub"]);
    }

    #[test]
    fn an_overflow_is_an_error() {
        let root = tempfile::tempdir().unwrap();
        std::fs::write(root.path().join("a"), "").unwrap();
        let watch = Watch::start(root.path(), [String::new()].iter())
            .unwrap()
            .unwrap();
        let most: usize = std::fs::read_to_string("/proc/sys/fs/inotify/max_queued_events")
            .unwrap()
            .trim()
            .parse()
            .unwrap();
        let reader_waits = lock(&watch.seen);
        for _ in 0..most {
            std::fs::File::open(root.path().join("a")).unwrap();
        }

        drop(reader_waits);
        assert!(
            watch
                .finish()
                .is_err_and(|error| error.to_string().contains("max_queued_events"))
        );
    }
}
