//! Sending a packed result to the remote store.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use gates_exec::remote::Remote;
use gates_exec::step::Context;
use gates_host::files::{self, At};
use gates_host::s3;

use super::parts::Part;
use super::store;

const CONTENT_TYPE: &str = "application/zstd";

pub(super) struct Upload {
    /// In `tmp`. It holds the parts under their ids.
    folder: PathBuf,
    /// The id and the packed size of each.
    parts: Vec<(String, u64)>,
}

impl Upload {
    /// The parts lie in `packed`, from where they may move on into the local store.
    pub fn of(context: &Context, parts: &[Part], packed: &Path) -> io::Result<Upload> {
        let mut upload = Upload {
            folder: context.scratch.unused_path(""),
            parts: Vec::new(),
        };

        files::create_dir_all(&upload.folder)?;
        for part in parts {
            let from = packed.join(&part.id);
            let to = upload.folder.join(&part.id);
            if fs::hard_link(&from, &to).is_err() {
                fs::copy(&from, &to).at("copy", &from)?;
            }
            upload
                .parts
                .push((part.id.clone(), to.metadata().at("read", &to)?.len()));
        }
        Ok(upload)
    }

    /// The manifest goes last, so that nobody finds it before its parts.
    pub fn send(
        self,
        context: &Context,
        remote: &Remote,
        label: &str,
        name: &str,
        mut manifest: &[u8],
    ) -> io::Result<()> {
        let total = self.parts.iter().map(|(_, size)| size).sum();
        let meter = context.meter(format!("uploading {label}"), total);

        remote.with(meter.cancel, |store| {
            let put = |(id, _): &(String, u64)| {
                let path = self.folder.join(id);
                let mut file = File::open(&path).at("read", &path)?;
                let key = store::remote_part(&store.prefix, id);
                store.bucket.put(&key, &mut file, CONTENT_TYPE, &meter)
            };
            s3::overlapped(&self.parts, |(_, size)| *size, put)?;

            let key = store::remote_manifest(&store.prefix, name);
            store.bucket.put(&key, &mut manifest, CONTENT_TYPE, &meter)
        });
        files::remove(&self.folder)
    }
}
