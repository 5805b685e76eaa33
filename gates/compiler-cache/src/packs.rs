//! A ccache folder in the remote store, as a few large packs.
//!
//! Each run adds one pack of what is new, under a name of its own, so runs never spoil each other. When
//! there are too many, a run replaces those that it has read by one pack of its whole, capped folder.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufReader, Seek};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use gates_exec::remote::Store;
use gates_exec::step::Context;
use gates_host::{Os, files, pack, time, unpack};

const MOST_PACKS: usize = 16;

pub(super) struct Packs {
    pub folder: PathBuf,
    pub most_bytes: u64,
}

/// What of the store this folder has seen. Losing it costs only a repeated transfer.
#[derive(Default, Serialize, Deserialize)]
struct Seen {
    version: u32,
    packs: BTreeSet<String>,
    /// With their sizes, since ccache extends a manifest under the same name.
    files: BTreeMap<String, u64>,
}

/// Only entries travel. A `ccache.conf` from elsewhere could name a program to run.
fn is_entry(name: &str) -> bool {
    let parts: Vec<&str> = name.split('/').collect();
    let Some((file, folders @ [_, _, ..])) = parts.split_last() else {
        return false;
    };

    folders
        .iter()
        .all(|folder| folder.len() == 1 && folder.bytes().all(|byte| byte.is_ascii_alphanumeric()))
        && file.len() > 16
        && file
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

impl Packs {
    /// The `1` is the format's version.
    fn prefix(store: &Store) -> String {
        format!(
            "{}ccache/1/{}-{}/",
            store.prefix,
            Os::HERE.name(),
            std::env::consts::ARCH
        )
    }

    fn seen(&self) -> Seen {
        let read = std::fs::read(self.folder.join("xtask-packs.json"))
            .ok()
            .and_then(|bytes| serde_json::from_slice::<Seen>(&bytes).ok());
        read.filter(|seen| seen.version == 1).unwrap_or(Seen {
            version: 1,
            ..Seen::default()
        })
    }

    fn remember(&self, seen: &Seen) -> io::Result<()> {
        files::write_atomic(
            &self.folder.join("xtask-packs.json"),
            &serde_json::to_vec(seen)?,
        )
    }

    /// Says whether anything came.
    pub fn restore(&self, context: &Context, store: &Store) -> io::Result<bool> {
        let mut seen = self.seen();
        let mut listed = store.bucket.list(&Packs::prefix(store), context.cancel())?;
        if listed.is_empty() {
            // The store was emptied, so all that is here is new to it.
            seen.files.clear();
        }

        seen.packs
            .retain(|known| listed.iter().any(|pack| pack.key == *known));
        listed.retain(|pack| !seen.packs.contains(&pack.key));
        let meter = context.meter(
            "restoring the compiler cache".to_owned(),
            listed.iter().map(|pack| pack.size).sum(),
        );
        let mut corrupt = Vec::new();
        for pack in &listed {
            let mut file = tempfile::tempfile_in(context.scratch.path())?;

            // One that has gone was merged into another meanwhile.
            let is_there = pack.size == 0 || store.bucket.get(&pack.key, &mut file, &meter)?;
            if is_there && self.unpack(context, &file, &mut seen).is_err() {
                context.cancel().check()?;
                corrupt.push(pack.key.as_str());
            }

            seen.packs.insert(pack.key.clone());
        }

        if !corrupt.is_empty() {
            context.events.warn(format!(
                "the remote cache's pack {} is corrupt, and is left out",
                corrupt.join(", ")
            ));
        }

        self.remember(&seen)?;
        Ok(!listed.is_empty())
    }

    fn unpack(&self, context: &Context, mut file: &File, seen: &mut Seen) -> io::Result<()> {
        // All of it is checked before any of it is used.
        file.rewind()?;
        if io::copy(
            &mut zstd::Decoder::new(context.cancel().reader(file))?,
            &mut io::sink(),
        )? == 0
        {
            return Err(io::Error::other("it is empty"));
        }

        file.rewind()?;
        let staged = context.scratch.unused_path("");
        for entry in tar::Archive::new(BufReader::new(zstd::Decoder::new(
            context.cancel().reader(file),
        )?))
        .entries()?
        {
            let mut entry = entry?;
            let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            if !is_entry(&name) || !entry.header().entry_type().is_file() {
                return Err(io::Error::other(
                    "it holds something else than cache entries",
                ));
            }

            let path = self.folder.join(&name);
            if path
                .metadata()
                .ok()
                .is_none_or(|own| own.len() < entry.size())
            {
                // By rename, since another run's ccache may be reading.
                unpack::write_file(&staged, 0o666, &mut entry)?;
                context
                    .scratch
                    .move_file(&staged, &path, context.cancel())?;
            }

            seen.files.insert(name, entry.size());
        }
        Ok(())
    }

    pub fn save(&self, context: &Context, store: &Store) -> io::Result<()> {
        let mut seen = self.seen();
        let mut here = BTreeMap::new();

        // Another run's ccache may remove files meanwhile, which only ends the list early.
        let is_whole = files::walk(&self.folder, &mut |path, meta| {
            let name = files::shown(path, &self.folder);
            if meta.is_file() && is_entry(&name) {
                here.insert(name, meta.len());
            }

            Ok(context.cancel().check()?)
        })
        .is_ok();
        if here
            .iter()
            .all(|(name, size)| seen.files.get(name) == Some(size))
        {
            return Ok(());
        }

        let listed = store.bucket.list(&Packs::prefix(store), context.cancel())?;
        let merge = is_whole
            && (listed.len() >= MOST_PACKS
                || listed.iter().map(|pack| pack.size).sum::<u64>()
                    > self.most_bytes + self.most_bytes / 2);
        let mut file = tempfile::tempfile_in(context.scratch.path())?;

        // ccache has compressed its entries already.
        let mut pack = pack::writer(&file, 1)?;
        for (name, _) in here
            .iter()
            .filter(|(name, size)| merge || seen.files.get(*name) != Some(size))
        {
            context.cancel().check()?;
            let Ok(entry) = File::open(self.folder.join(name)) else {
                continue;
            };

            pack.append_data(
                &mut pack::new_header(entry.metadata()?.len(), 0o644),
                name,
                entry,
            )?;
        }

        pack.into_inner()?.finish()?;
        let meter = context.meter(
            "saving the compiler cache".to_owned(),
            file.stream_position()?,
        );
        let key = format!(
            "{}{:013}-{:016x}.tar.zst",
            Packs::prefix(store),
            time::since_epoch().as_millis(),
            gates_host::random()
        );
        file.rewind()?;
        store
            .bucket
            .put(&key, &mut file, "application/zstd", &meter)?;
        if merge {
            for old in listed.iter().filter(|old| seen.packs.contains(&old.key)) {
                store.bucket.delete(&old.key, context.cancel())?;
            }
        }

        seen.packs.insert(key);
        self.remember(&Seen {
            files: here,
            ..seen
        })
    }
}
