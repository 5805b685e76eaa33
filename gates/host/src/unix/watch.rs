//! Seeing which files are opened and written, through inotify.
//!
//! inotify sees every process, so also a compiler cache's server and a container, and costs
//! microseconds for an open. It cannot tell who opened a file, and sees neither `stat` nor an open
//! that fails.

use std::collections::HashMap;
use std::io::{self, PipeReader, PipeWriter};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use crate::activity::{self, Access, Accesses};
use crate::files;
use crate::{lock, threads};

/// Events are left to gather for this long, so that a build does not wake the reader for each one.
const REST: Duration = Duration::from_millis(3);

/// Notes what is done to the entries of some folders.
pub struct Watch {
    descriptor: Arc<OwnedFd>,
    seen: Arc<Mutex<Seen>>,
    /// It is dropped last, which wakes the reader.
    _lifeline: PipeWriter,
}

#[derive(Default)]
struct Seen {
    /// Links may give one folder several names.
    names: HashMap<i32, Vec<String>>,
    accesses: Accesses,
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
fn read_events(descriptor: Arc<OwnedFd>, seen: Weak<Mutex<Seen>>, lifeline: PipeReader) {
    loop {
        // However the wait ends, reading does not block.
        let mut sources = [
            PollFd::new(&descriptor, PollFlags::IN),
            PollFd::new(&lifeline, PollFlags::IN),
        ];
        let _ = poll(&mut sources, None);
        let Some(seen) = seen.upgrade() else { return };

        lock(&seen).take_events(&descriptor);
        std::thread::sleep(REST);
    }
}

impl Watch {
    /// `None` on a system that cannot watch.
    pub fn start() -> io::Result<Option<Watch>> {
        let descriptor =
            inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).map_err(explain)?;
        let (lifeline, writer) = io::pipe()?;
        let watch = Watch {
            descriptor: Arc::new(descriptor),
            seen: Arc::default(),
            _lifeline: writer,
        };

        let descriptor = watch.descriptor.clone();
        let seen = Arc::downgrade(&watch.seen);
        threads::spawn(move || read_events(descriptor, seen, lifeline))?;
        Ok(Some(watch))
    }

    /// Watches the folder at `path`, or whatever a link there leads to, under this name.
    pub fn add(&self, path: &Path, name: &str) -> io::Result<()> {
        if !files::is_lossy(name) {
            return self.add_one(path, name);
        }
        files::written_as(path)
            .iter()
            .try_for_each(|real| self.add_one(real, name))
    }

    fn add_one(&self, path: &Path, name: &str) -> io::Result<()> {
        let reads = WatchFlags::OPEN | WatchFlags::CLOSE_NOWRITE;
        let writes = WatchFlags::MODIFY | WatchFlags::ATTRIB;
        let renames = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        let flags = reads | writes | renames;

        // The reader must not take an event of this folder before it knows the name.
        let mut seen = lock(&self.seen);
        match inotify::add_watch(&*self.descriptor, path, flags) {
            Ok(id) => {
                let names = seen.names.entry(id).or_default();
                if !names.iter().any(|known| known == name) {
                    names.push(name.to_owned());
                }
                Ok(())
            }
            // No step can open anything there either.
            Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS | Errno::LOOP) => Ok(()),
            Err(error) => Err(explain(error).into()),
        }
    }

    /// What has been done since the last call. Fails if some events were lost.
    pub fn take(&self) -> io::Result<Accesses> {
        let mut seen = lock(&self.seen);
        seen.take_events(&self.descriptor);
        if seen.has_overflowed {
            return Err(InotifyError::Overflow.into());
        }

        Ok(std::mem::take(&mut seen.accesses))
    }
}

impl Seen {
    fn take_events(&mut self, descriptor: &OwnedFd) {
        let mut buffer = [MaybeUninit::uninit(); 32 << 10];
        let mut events = inotify::Reader::new(descriptor, &mut buffer);
        while let Ok(event) = events.next() {
            self.has_overflowed |= event.events().contains(ReadFlags::QUEUE_OVERFLOW);
            let Some(access) = access_of(event.events()) else {
                continue;
            };

            for watched in self.names.get(&event.wd()).into_iter().flatten() {
                let name = match event.file_name() {
                    Some(own) => activity::join(watched, &own.to_string_lossy()),
                    // A write to what a link leads to leaves the link as it is.
                    None if access.written => continue,
                    None => watched.clone(),
                };
                activity::add(&mut self.accesses, &name, access);
            }
        }
    }
}

fn access_of(flags: ReadFlags) -> Option<Access> {
    let is_folder = flags.contains(ReadFlags::ISDIR);
    let is_new = flags.intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO);
    let is_gone = flags.intersects(ReadFlags::DELETE | ReadFlags::MOVED_FROM);
    let is_changed = !is_folder && flags.intersects(ReadFlags::MODIFY | ReadFlags::ATTRIB);
    let read = flags.contains(ReadFlags::CLOSE_NOWRITE);

    let access = Access {
        is_folder,
        is_new,
        created: is_new,
        written: is_new || is_gone || is_changed,
        opened: read || flags.contains(ReadFlags::OPEN),
        read,
        read_first: read,
        ..Access::default()
    };
    (access.written || access.opened).then_some(access)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn watch(root: &Path) -> Watch {
        let watch = Watch::start().unwrap().unwrap();
        watch.add(root, "").unwrap();
        watch
    }

    #[test]
    fn reads_writes_and_their_order_are_told_apart() {
        let root = tempfile::tempdir().unwrap();
        let path = |name: &str| root.path().join(name);
        for name in ["read", "updated", "replaced", "sub/unread"] {
            files::write_atomic(&path(name), b"old").unwrap();
        }

        let watch = watch(root.path());
        for name in ["read", "updated"] {
            std::fs::read(path(name)).unwrap();
        }
        for name in ["updated", "replaced", "new"] {
            std::fs::write(path(name), "new").unwrap();
            std::fs::read(path(name)).unwrap();
        }
        std::fs::read_dir(path("sub")).unwrap();

        let accesses = watch.take().unwrap();
        let facts = ["read", "updated", "replaced", "new", "sub"]
            .map(|name| accesses[name])
            .map(|access| [access.was_used(), access.written, access.is_new].map(u8::from));
        assert_eq!(
            facts,
            [[1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 1, 1], [1, 0, 0]]
        );
        assert!(watch.take().unwrap().is_empty());
    }

    #[test]
    fn an_overflow_is_an_error() {
        let root = tempfile::tempdir().unwrap();
        std::fs::write(root.path().join("a"), "").unwrap();
        let watch = watch(root.path());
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
        let error = watch.take().unwrap_err();
        assert!(error.to_string().contains("max_queued_events"));
    }
}
