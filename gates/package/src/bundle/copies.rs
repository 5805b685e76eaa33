//! Which files of a package `bundle` has put there. It refreshes those, and never touches the
//! project's own.

use std::io;
use std::path::{Path, PathBuf};

use gates_exec::step::Context;
use gates_host::store::{self, Format};
use gates_host::{binary, files, hash};
use serde::{Deserialize, Serialize};
use tracing::debug;

const FORMAT: Format = Format::with_version_field(1);

/// The record of one copy, in a file of its own in the checkout's state.
#[derive(Serialize, Deserialize)]
pub(super) struct CopyRecord {
    digest: String,
    /// The gate that made the copy.
    gate: String,
    /// Tells the job that made the copy from all others, in this run and in other runs.
    #[serde(rename = "occasion")]
    job_id: String,
    /// The copy took the place of the project's own link to this file.
    pub link_target: Option<PathBuf>,
}

impl CopyRecord {
    /// `None` unless the file is a copy that is still as `bundle` left it.
    pub fn of(context: &Context, copy: &Path) -> Option<CopyRecord> {
        let record: CopyRecord = FORMAT.read_if_usable(&record_file(context, copy))?;

        if digest_if_readable(context, copy)? != record.digest {
            let copy = copy.display();
            debug!("{copy} has changed since it was copied, so it counts as the project's own");
            return None;
        }
        Some(record)
    }

    pub fn save(context: &Context, copy: &Path, link_target: Option<PathBuf>) -> io::Result<()> {
        let record = CopyRecord {
            digest: digest(context, copy)?,
            gate: context.label.gate.clone(),
            job_id: job_id(context),
            link_target,
        };
        FORMAT.write(&record_file(context, copy), &record)
    }

    /// Whether an earlier job of this gate made the copy. A copy that another gate made, or another
    /// step of this job, may still be wanted.
    pub fn is_left_over(&self, context: &Context) -> bool {
        self.gate == context.label.gate && self.job_id != job_id(context)
    }
}

fn record_file(context: &Context, copy: &Path) -> PathBuf {
    let state = context.home.checkout(context.root());
    state.join("bundled").join(store::key_of(copy))
}

/// Each run has a scratch folder of its own.
fn job_id(context: &Context) -> String {
    let run = files::slashed(context.scratch.path());
    hash::of_texts([run, context.label.to_string()])
}

fn digest(context: &Context, path: &Path) -> io::Result<String> {
    let real = files::canonical(path)?;
    Ok(hash::hex(hash::digest_of_file(&real, context.cancel())?))
}

/// For comparisons, in which a file that cannot be read differs from every file that can.
fn digest_if_readable(context: &Context, path: &Path) -> Option<String> {
    digest(context, path)
        .inspect_err(|error| debug!("a library has no digest: {error}"))
        .ok()
}

/// True also where one of the two has been stripped or has got another run path, as happens in
/// `cmake --install`.
pub(super) fn is_same_library(context: &Context, one: &Path, other: &Path) -> bool {
    if one == other {
        return true;
    }

    if let (Ok(Some(one)), Ok(Some(other))) = (binary::read(one), binary::read(other))
        && let (Some(one), Some(other)) = (one.build_id, other.build_id)
    {
        return one == other;
    }
    digest_if_readable(context, one) == digest_if_readable(context, other)
}
