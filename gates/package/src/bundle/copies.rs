//! Which files of a package `bundle` has put there. It refreshes those, and never touches the project's own.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use gates_exec::step::Context;
use gates_host::store;
use gates_host::{binary, files, hash};

const VERSION: u32 = 1;

/// Kept in the checkout's state, one file for each copy.
#[derive(Serialize, Deserialize)]
pub(super) struct CopyRecord {
    version: u32,
    digest: String,
    /// The gate that made the copy, and a name for that one time that it ran.
    gate: String,
    occasion: String,
    /// The copy took the place of a link to this file.
    pub link_target: Option<PathBuf>,
}

impl CopyRecord {
    fn file(context: &Context, copy: &Path) -> PathBuf {
        context
            .home
            .checkout(context.root())
            .join("bundled")
            .join(store::key_of(copy))
    }

    /// `None` unless the file is still as `bundle` left it.
    pub fn of(context: &Context, copy: &Path) -> Option<CopyRecord> {
        let record: CopyRecord =
            serde_json::from_slice(&std::fs::read(CopyRecord::file(context, copy)).ok()?).ok()?;
        let is_unchanged =
            record.version == VERSION && digest(context, copy).ok()? == record.digest;
        if is_unchanged { Some(record) } else { None }
    }

    /// Whether this gate made it at an earlier time. Another gate's or step's copy may still be wanted.
    pub fn is_left_over(&self, context: &Context) -> bool {
        self.gate == context.label.gate && self.occasion != occasion(context)
    }

    pub fn save(context: &Context, copy: &Path, link_target: Option<PathBuf>) -> io::Result<()> {
        let record = CopyRecord {
            version: VERSION,
            digest: digest(context, copy)?,
            gate: context.label.gate.clone(),
            occasion: occasion(context),
            link_target,
        };
        files::write_atomic(
            &CopyRecord::file(context, copy),
            &serde_json::to_vec(&record)?,
        )
    }
}

fn occasion(context: &Context) -> String {
    hash::of_texts([
        files::slashed(context.scratch.path()),
        context.label.to_string(),
    ])
}

fn digest(context: &Context, path: &Path) -> io::Result<String> {
    hash::digest_of_file(&files::canonical(path)?, context.cancel()).map(hash::hex)
}

/// Also where one of the two has been stripped, or has got another run path, as `cmake --install` does it.
pub(super) fn is_same_library(context: &Context, one: &Path, other: &Path) -> bool {
    if one == other {
        return true;
    }
    let build_id = |path| binary::read(path).ok()??.build_id;
    match (build_id(one), build_id(other)) {
        (Some(one), Some(other)) => one == other,
        _ => digest(context, one).ok() == digest(context, other).ok(),
    }
}
