//! A result on its way into the stores.
//!
//! A later gate may change the outputs, so it waits until they have been read. Copying is several
//! times as fast as compressing, so large files are copied first and packed beside that gate.

use std::io;
use std::path::{Path, PathBuf};

use gates_exec::remote::Remote;
use gates_exec::step::{Context, Failure};
use gates_host::{files, threads};
use tracing::debug;

use super::manifest::Manifest;
use super::parts::Part;
use super::store;
use super::upload::Upload;

/// The copies take disk space from the later gates.
const MOST_BYTES_COPIED: u64 = 2 << 30;

pub struct PendingResult {
    pub(super) label: String,
    /// The manifest's name in a store.
    pub(super) name: String,
    pub(super) manifest: Manifest,
    /// In `tmp`. It holds the packed parts under their ids.
    pub(super) folder: PathBuf,
    /// The parts that one of the stores lacks.
    pub(super) new: Vec<Part>,
    /// Those of them that are still to be packed, from their copies.
    pub(super) copied: Vec<Part>,
    /// `None` if there is no remote store to write to.
    pub(super) to_upload: Option<Vec<Part>>,
    /// Into the local store.
    pub(super) may_fit: bool,
}

impl PendingResult {
    /// Packs or copies each new part. After this, the checkout is not read again.
    pub(super) fn take_from_checkout(
        &mut self,
        context: &Context,
        is_followed: bool,
    ) -> io::Result<()> {
        files::create_dir_all(&self.folder)?;

        let mut room = if is_followed { MOST_BYTES_COPIED } else { 0 };
        let mut to_copy = Vec::new();
        let mut to_pack = Vec::new();
        for part in &self.new {
            if part.is_a_large_file() && part.bytes() <= room {
                room -= part.bytes();
                to_copy.push(part);
            } else {
                to_pack.push(part.clone());
            }
        }

        let copies = threads::parallel(&to_copy, |part| self.copy(context, part));
        for (part, copy) in to_copy.into_iter().zip(copies) {
            match copy {
                Ok(()) => self.copied.push(part.clone()),
                // The disk may still have room for the packed file.
                Err(error) => {
                    debug!("an output is packed at once: {error}");
                    to_pack.push(part.clone());
                }
            }
        }

        debug!(
            "storing {} of {} parts, {} of them from copies",
            self.new.len(),
            self.manifest.parts.len(),
            self.copied.len()
        );
        self.pack(context, &to_pack, context.root())
    }

    pub(super) fn is_slow_to_finish(&self) -> bool {
        !self.copied.is_empty() || self.to_upload.is_some()
    }

    /// Packs the copies, adds the result to the local store, and sends it to the remote one.
    pub fn finish(self, context: &Context, remote: &Remote) -> Result<(), Failure> {
        self.pack(context, &self.copied, &self.copies())?;

        let encoded = self.manifest.encode()?;
        let mut upload = None;
        if let Some(parts) = &self.to_upload {
            upload = Some(Upload::of(context, parts, &self.folder)?);
        }

        if self.may_fit {
            let new = Vec::from_iter(&self.new);
            store::add(
                context,
                &self.manifest,
                &new,
                &self.folder,
                &self.name,
                &encoded,
            )?;
        }
        files::remove(&self.folder)?;

        if let Some(upload) = upload {
            upload.send(context, remote, &self.label, &self.name, &encoded)?;
        }
        Ok(())
    }

    /// It holds the copies under their paths from the root.
    fn copies(&self) -> PathBuf {
        self.folder.join("copies")
    }

    fn copy(&self, context: &Context, part: &Part) -> io::Result<()> {
        for name in part.names() {
            let from = context.root().join(name);
            let to = self.copies().join(name);
            context
                .scratch
                .copy_file(&from, &to, false, context.cancel())?;
        }
        Ok(())
    }

    /// The parts' files lie below `root`.
    fn pack(&self, context: &Context, parts: &[Part], root: &Path) -> io::Result<()> {
        let total = parts.iter().map(Part::bytes).sum();
        let meter = context.meter(format!("storing {}", self.label), total);

        threads::try_each_on(threads::cores(), parts, |part| {
            let to = self.folder.join(&part.id);
            part.write(&to, root, &self.manifest.outputs, &meter)
        })
    }
}
