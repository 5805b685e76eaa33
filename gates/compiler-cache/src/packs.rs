//! A ccache folder in the remote store, as a few large packs.
//!
//! Each run adds one pack of what is new, under a name of its own, so runs never spoil each other.
//! When there are too many packs, a run replaces those that it has read by one pack of its whole
//! folder, whose size ccache limits.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufReader, Seek};
use std::path::PathBuf;

use gates_exec::remote::Store;
use gates_exec::step::Context;
use gates_host::files::{self, At};
use gates_host::store::Format;
use gates_host::tar_reader::TarReader;
use gates_host::{Os, RelPath, pack, time, unpack};
use serde::{Deserialize, Serialize};
use tracing::{debug, trace};

const MOST_PACKS: usize = 16;
/// The lowest, since ccache has compressed its entries already.
const ZSTD_LEVEL: i32 = 1;

const SEEN_FILE: &str = "xtask-packs.json";
const SEEN_FORMAT: Format = Format::with_version_field(1);

/// The sizes of cache entries, by their paths in the folder. A name alone would not do, since
/// ccache extends a manifest under the same name.
type Entries = BTreeMap<String, u64>;

/// What a folder has seen of the store. Losing this costs only a repeated transfer.
#[derive(Default, Serialize, Deserialize)]
struct Seen {
    packs: BTreeSet<String>,
    files: Entries,
}

impl Seen {
    fn has_entry(&self, name: &str, size: u64) -> bool {
        self.files.get(name) == Some(&size)
    }
}

#[derive(Debug, thiserror::Error)]
enum CorruptPack {
    #[error("it is empty")]
    Empty,
    #[error("it holds something else than cache entries")]
    ForeignEntry,
}

impl From<CorruptPack> for io::Error {
    fn from(error: CorruptPack) -> io::Error {
        io::Error::other(error)
    }
}

/// A ccache folder, and its limit.
pub(crate) struct Packs {
    pub folder: PathBuf,
    pub most_bytes: u64,
}

impl Packs {
    /// Unpacks the store's packs that this folder has not seen, and says whether there were any.
    pub fn restore(&self, context: &Context, store: &Store) -> io::Result<bool> {
        let mut seen = self.read_seen();
        let mut listed = store.bucket.list(&key_prefix(store), context.cancel())?;

        // If the store was emptied, all that is here is new to it.
        if listed.is_empty() {
            seen.files.clear();
        }
        seen.packs
            .retain(|known| listed.iter().any(|pack| pack.key == *known));

        listed.retain(|pack| !seen.packs.contains(&pack.key));
        debug!(
            "the remote store has {} new packs, and {} that ccache's folder has seen",
            listed.len(),
            seen.packs.len()
        );

        let total = listed.iter().map(|pack| pack.size).sum();
        let meter = context.meter("restoring the compiler cache".to_owned(), total);
        let mut corrupt = Vec::new();
        for pack in &listed {
            let mut file = scratch_file(context)?;
            let is_there = pack.size == 0 || store.bucket.get(&pack.key, &mut file, &meter)?;

            if !is_there {
                debug!("another run has merged the pack {} meanwhile", pack.key);
            } else if let Err(error) = self.unpack(context, &file, &mut seen) {
                context.cancel().check()?;
                debug!("cannot unpack the pack {}: {error}", pack.key);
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

        self.write_seen(&seen)?;
        Ok(!listed.is_empty())
    }

    fn unpack(&self, context: &Context, mut file: &File, seen: &mut Seen) -> io::Result<()> {
        // The whole pack is checked before any of it is used.
        file.rewind()?;
        let mut whole = zstd::Decoder::new(context.cancel().reader(file))?;
        if io::copy(&mut whole, &mut io::sink())? == 0 {
            return Err(CorruptPack::Empty.into());
        }
        drop(whole);

        file.rewind()?;
        let decoder = zstd::Decoder::new(context.cancel().reader(file))?;
        let mut archive = TarReader::new(BufReader::new(decoder));
        let staged = context.scratch.unused_path("");

        for entry in archive.entries()? {
            let mut entry = entry?;
            let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            if !is_entry(&name) || !entry.header().entry_type().is_file() {
                return Err(CorruptPack::ForeignEntry.into());
            }

            let path = self.folder.join(&name);
            let is_here_already = path.metadata().is_ok_and(|own| own.len() >= entry.size());
            if !is_here_already {
                // The entry arrives by a rename, since another run's ccache may be reading.
                unpack::write_file(&staged, 0o666, &mut entry)?;
                context
                    .scratch
                    .move_file(&staged, &path, context.cancel())?;
            }
            seen.files.insert(name, entry.size());
        }
        Ok(())
    }

    /// Uploads a pack of the entries that the store lacks, or one that replaces the earlier packs.
    pub fn save(&self, context: &Context, store: &Store) -> io::Result<()> {
        let mut seen = self.read_seen();

        // Another run's ccache may remove files meanwhile, which only ends the list early.
        let mut entries = Entries::new();
        let listing = self.list_entries(context, &mut entries);
        if let Err(error) = &listing {
            debug!("ccache's folder was listed only in part, so no packs are merged: {error}");
        }

        if entries
            .iter()
            .all(|(name, size)| seen.has_entry(name, *size))
        {
            debug!("ccache has nothing that is new to the remote store");
            return Ok(());
        }

        let listed = store.bucket.list(&key_prefix(store), context.cancel())?;
        let stored_bytes = listed.iter().map(|pack| pack.size).sum();
        let merges = listing.is_ok() && self.needs_merging(listed.len(), stored_bytes);

        let mut names = Vec::new();
        for (name, size) in &entries {
            if merges || !seen.has_entry(name, *size) {
                names.push(name.as_str());
            }
        }
        let key = self.upload(context, store, &names)?;

        if merges {
            debug!("{key} replaces the packs that this folder has seen");
            for old in listed.iter().filter(|old| seen.packs.contains(&old.key)) {
                store.bucket.delete(&old.key, context.cancel())?;
            }
        }

        seen.packs.insert(key);
        seen.files = entries;
        self.write_seen(&seen)
    }

    /// After an error, `entries` has those that were found before it.
    fn list_entries(&self, context: &Context, entries: &mut Entries) -> io::Result<()> {
        files::walk(&self.folder, &mut |path, meta| {
            let inside = RelPath::of(path, &self.folder);
            if meta.is_file()
                && let Some(name) = inside.to_str()
                && is_entry(name)
            {
                entries.insert(name.to_owned(), meta.len());
            }

            Ok(context.cancel().check()?)
        })
    }

    fn needs_merging(&self, pack_count: usize, stored_bytes: u64) -> bool {
        pack_count >= MOST_PACKS || stored_bytes > self.most_bytes + self.most_bytes / 2
    }

    /// Puts a pack of these entries into the store, and returns its key.
    fn upload(&self, context: &Context, store: &Store, names: &[&str]) -> io::Result<String> {
        let mut file = scratch_file(context)?;
        self.write_pack(context, names, &file)?;
        let size = file.stream_position()?;
        file.rewind()?;

        let key = format!(
            "{}{:013}-{:016x}.tar.zst",
            key_prefix(store),
            time::since_epoch().as_millis(),
            gates_host::random()
        );
        debug!("saving {} of ccache's entries as {key}", names.len());

        let meter = context.meter("saving the compiler cache".to_owned(), size);
        store
            .bucket
            .put(&key, &mut file, "application/zstd", &meter)?;
        Ok(key)
    }

    fn write_pack(&self, context: &Context, names: &[&str], file: &File) -> io::Result<()> {
        let mut pack = pack::writer(file, ZSTD_LEVEL)?;
        for name in names {
            context.cancel().check()?;

            // Another run's ccache may have removed the entry since it was listed.
            let entry = match File::open(self.folder.join(name)) {
                Ok(entry) => entry,
                Err(error) => {
                    trace!("{name} is left out of the pack: {error}");
                    continue;
                }
            };

            let mut header = pack::new_header(entry.metadata()?.len(), 0o644);
            pack.append_data(&mut header, name, entry)?;
        }

        pack.into_inner()?.finish()?;
        Ok(())
    }

    fn read_seen(&self) -> Seen {
        let stored = SEEN_FORMAT.read_if_usable(&self.folder.join(SEEN_FILE));
        stored.unwrap_or_default()
    }

    fn write_seen(&self, seen: &Seen) -> io::Result<()> {
        SEEN_FORMAT.write(&self.folder.join(SEEN_FILE), seen)
    }
}

/// What the keys of this system's packs start with. The `1` is the version of their format.
fn key_prefix(store: &Store) -> String {
    let os = Os::HERE.name();
    let arch = std::env::consts::ARCH;
    format!("{}ccache/1/{os}-{arch}/", store.prefix)
}

fn scratch_file(context: &Context) -> io::Result<File> {
    let folder = context.scratch.path();
    tempfile::tempfile_in(folder).at("write in", folder)
}

/// Whether the path is that of a cache entry, such as `a/b/0123456789abcdefgR`. Only entries
/// travel, since a `ccache.conf` from elsewhere could name a program to run.
fn is_entry(path: &str) -> bool {
    let Some((folders, file)) = path.rsplit_once('/') else {
        return false;
    };

    let is_deep_enough = folders.contains('/');
    is_deep_enough && folders.split('/').all(is_one_character) && is_hash(file)
}

fn is_one_character(folder: &str) -> bool {
    matches!(folder.as_bytes(), [only] if only.is_ascii_alphanumeric())
}

fn is_hash(name: &str) -> bool {
    let mut bytes = name.bytes();
    name.len() > 16 && bytes.all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
