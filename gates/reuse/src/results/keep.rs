//! Deciding whether a result may be stored, under which name, and which of its parts the stores lack.
//!
//! Only the parts that a store lacks are packed, so the cost follows what has changed.

use std::cmp::Reverse;
use std::io;
use std::path::Path;
use std::sync::Mutex;

use gates_config::eval::Captures;
use gates_exec::events::Strictness;
use gates_exec::remote::Remote;
use gates_exec::step::{Context, Failure};
use gates_host::file_set::Stamped;
use gates_host::files;
use gates_host::search::Search;
use gates_host::store::{Passed, StatCache};
use gates_host::{hash, lock, s3, threads};
use tracing::debug;

use super::manifest::Manifest;
use super::parts::{Part, distinct};
use super::pending::PendingResult;
use super::store;
use crate::listing::Listing;

/// The search for the root ends with the first batch that has it.
const FILES_IN_A_BATCH: usize = 256;
const SAMPLED_PARTS: usize = 32;

/// `is_followed` says that other gates wait for this one. Returns the work that can go on beside them.
pub(super) fn keep(
    context: &Context,
    remote: &Remote,
    key: &str,
    captures: &Captures,
    outputs: &Listing,
    is_followed: bool,
) -> Result<Option<PendingResult>, Failure> {
    let Context { home, scope, .. } = context;
    let root = context.root();
    let manifest = Manifest::of(key, captures, root, outputs)?;
    let parts = distinct(&manifest.parts);

    let most = scope.cache_size(scope.config.cache.results_size.as_ref())?;
    let may_fit = may_fit(&parts, root, most)?;
    let to_upload = lacking_in(remote, &parts, context);
    if !may_fit && to_upload.is_none() {
        debug!("the outputs of {} are larger than the store", context.label);
        return Ok(None);
    }

    let paths = outputs.files.iter().map(|file| file.path.under(root));
    context.leak_check(Strictness::AnyValue)?.refuse(paths)?;
    let name = if holds_root(context, &manifest, outputs)? {
        store::name_for_root(key, root)
    } else {
        store::name_for_any_root(key)
    };

    // What other machines get is packed afresh, since the local store's copy may be damaged or evicted.
    let mut to_pack = to_upload.clone().unwrap_or_default();
    if may_fit {
        to_pack.extend(
            parts
                .iter()
                .filter(|part| !store::local_part(home, part).is_file()),
        );
    }
    let to_pack = distinct(to_pack);

    let mut pending = PendingResult {
        label: context.label.to_string(),
        name,
        folder: context.scratch.unused_path(""),
        new: to_pack.into_iter().cloned().collect(),
        copied: Vec::new(),
        to_upload: to_upload.map(|parts| parts.into_iter().cloned().collect()),
        may_fit,
        manifest,
    };
    pending.take_from_checkout(context, is_followed)?;

    if pending.is_slow_to_finish() {
        return Ok(Some(pending));
    }
    pending.finish(context, remote)?;
    Ok(None)
}

/// Judges by the start of the larger files how well they would compress.
fn may_fit(parts: &[&Part], root: &Path, most: u64) -> io::Result<bool> {
    let total: u64 = parts.iter().map(|part| part.bytes()).sum();
    if total <= most {
        return Ok(true);
    }

    let mut largest = parts.to_vec();
    largest.sort_by_key(|part| Reverse(part.bytes()));

    let mut raw = 0.0;
    let mut compressed = 0.0;
    for part in largest.iter().take(SAMPLED_PARTS) {
        raw += part.bytes() as f64;
        compressed += part.bytes() as f64 * part.likely_ratio(root)?;
    }
    Ok(total as f64 * compressed / raw <= most as f64)
}

/// The parts that the remote store lacks. `None` if there is none to write to.
fn lacking_in<'m>(remote: &Remote, parts: &[&'m Part], context: &Context) -> Option<Vec<&'m Part>> {
    let cancel = context.cancel();
    remote.with(cancel, |store| {
        if !store.writable {
            return Ok(None);
        }

        let lacking = Mutex::new(Vec::new());
        let ask = |part: &&'m Part| {
            if !store
                .bucket
                .has(&store::remote_part(&store.prefix, &part.id), cancel)?
            {
                lock(&lacking).push(*part);
            }
            Ok(())
        };
        s3::overlapped(parts, |_| 0, ask)?;
        Ok(Some(std::mem::take(&mut *lock(&lacking))))
    })?
}

/// Whether the root's path is in an output, even a packed one, or in a capture.
fn holds_root(context: &Context, manifest: &Manifest, outputs: &Listing) -> io::Result<bool> {
    // The root as CMake writes it, as the system does, and as a string literal would hold that.
    let root = context.root();
    let native = root.to_string_lossy();
    let spellings = [
        files::slashed(root),
        native.to_string(),
        native.replace('\\', r"\\"),
    ];
    let search = Search::new(&spellings, context.scratch.path(), context.cancel())?;

    let captured = manifest.captures.values().map(|capture| &capture.text);
    let mut texts = captured.chain(manifest.links.values());
    if texts.any(|text| search.in_bytes(text.as_bytes()).is_some()) {
        return Ok(true);
    }

    // The answer for a file is remembered as a byte behind its name.
    let label = hash::short(context.label.to_string().as_bytes());
    let file = context.home.checkout(root).join(format!("root-in-{label}"));
    let mut known = StatCache::<Passed>::open(&file);
    known.stamps_taken_after(outputs.listed_after);
    let entry =
        |file: &Stamped, has_root: bool| [file.path.as_bytes(), &[0, has_root.into()]].concat();

    let mut unknown = Vec::new();
    for file in outputs.files.iter().filter(|file| file.stamp.is_file()) {
        if known.get(&entry(file, true), &file.stamp).is_some() {
            return Ok(true);
        }
        if known.get(&entry(file, false), &file.stamp).is_none() {
            unknown.push(file);
        }
    }

    let mut has_any = false;
    for batch in unknown.chunks(FILES_IN_A_BATCH) {
        let found = threads::parallel(batch, |file| search.in_file(&file.path.under(root)));
        for (file, found) in batch.iter().zip(found) {
            let has_root = found?.is_some();
            known.set(&entry(file, has_root), &file.stamp, &Passed);
            has_any |= has_root;
        }

        if has_any {
            break;
        }
    }

    known.save();
    Ok(has_any)
}
