//! Failures, which are kept for the whole machine: no checkout may reuse a pass that another has
//! seen fail.

use std::io;
use std::path::PathBuf;

use gates_host::store::{Home, PASS_FORMAT};
use gates_host::{files, hash};

fn file(home: &Home, key: &str) -> PathBuf {
    home.passes().join(hash::of_texts(["failed", key]))
}

pub fn has_failed(home: &Home, key: &str) -> bool {
    file(home, key).exists()
}

pub fn record_failure(home: &Home, key: &str) -> io::Result<()> {
    let content = [&PASS_FORMAT.header()[..], b"failed\n"].concat();
    files::write_atomic(&file(home, key), &content)
}

pub(crate) fn forget_failure(home: &Home, key: &str) -> io::Result<()> {
    files::remove(&file(home, key))
}
