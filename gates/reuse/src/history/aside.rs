//! Taking a stale file out of a build's way: by removing it, or by making it look old.

use std::io;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::gate::GateHistory;
use super::records::stamp_id;
use super::work::Work;
use gates_host::files::{self, At};
use gates_host::stamp::Stamp;

/// Files that were removed as stale, and that the run has not made again.
pub struct Kept {
    pub names: Vec<String>,
    /// It holds their copies.
    pub folder: PathBuf,
}

impl GateHistory<'_> {
    fn folder_of_copies(&self) -> PathBuf {
        self.context.histories.folder.join("removed")
    }

    pub(super) fn remove(&mut self, name: &str) -> io::Result<()> {
        if self.tracked.contains(name) {
            return Ok(());
        }

        let path = self.context.root().join(name);
        if self.may_be_users_work(name) {
            let copy = self
                .folder_of_copies()
                .join(name.trim_start_matches(['/', '.']).replace(':', ""));
            files::remove(&copy)?;
            files::create_parent(&copy)?;
            std::fs::copy(&path, &copy).at("keep a copy of", &path)?;
            self.copied.push(name.to_owned());
        }

        files::remove(&path)?;
        self.checkout.files.remove(name);
        self.built_files.files.remove(name);
        Ok(())
    }

    /// A file that the user saves during a run cannot be told from one that the gate makes. A
    /// `.obj` may be a model.
    fn may_be_users_work(&self, name: &str) -> bool {
        const LARGEST: u64 = 64 << 20;
        let is_a_tools = (self.role(name).is_product() && !name.ends_with(".obj"))
            || name.contains("CMakeFiles/");
        !self.context.is_snapshot
            && !is_a_tools
            && self
                .checkout
                .stamp(name)
                .is_some_and(|stamp| stamp.is_file() && stamp.size <= LARGEST)
    }

    /// `time` is in nanoseconds since 1970.
    pub(super) fn set_time(&mut self, name: &str, time: i64) -> io::Result<Stamp> {
        let path = self.context.root().join(name);
        files::set_modified(
            &path,
            SystemTime::UNIX_EPOCH + Duration::from_nanos(time.max(0) as u64),
        )
        .at("set the time of", &path)?;
        let stamp = Stamp::of(&path)?;
        if let Some(found) = self.checkout.files.get_mut(name) {
            found.stamp = stamp;
        }
        if let Some(built_file) = self.built_files.files.get_mut(name) {
            built_file.stamp = stamp_id(&stamp);
        }
        Ok(stamp)
    }

    /// What this run had no use for is then still up to date for the cell or the values that made
    /// it.
    pub(super) fn give_times_back(&mut self, work: &Work) {
        for (name, time) in std::mem::take(&mut self.backdated) {
            if work.after.stamp(&name) == self.checkout.stamp(&name) {
                // At worst it is built again.
                let _ = self.set_time(&name, time);
            }
        }
    }

    pub(super) fn kept_copies(&self, work: &Work) -> Option<Kept> {
        let mut names = self.copied.clone();
        names.retain(|name| !work.after.files.contains_key(name) && !name.contains("Testing/"));
        if names.is_empty() {
            None
        } else {
            Some(Kept {
                names,
                folder: self.folder_of_copies(),
            })
        }
    }
}
