//! Files with the hashes of their content.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use gates_host::cancel::CancelToken;
use gates_host::file_set::{Matches, Stamped};
use gates_host::hash::{self, Digest};
use gates_host::stamp::{Kind, Stamp};
use gates_host::store::StatCache;
use gates_host::{RelPath, files, lock};

/// For each file's name, a digest of its kind and content, or [`ABSENT`].
pub type FileDigests = BTreeMap<String, String>;

pub(crate) fn file_digest(kind: Kind, digest: &Digest) -> String {
    format!("{}{}", kind as u8, &hash::hex(*digest)[..32])
}

pub fn is_folder(file_digest: &str) -> bool {
    file_digest.starts_with(&(Kind::Folder as u8).to_string())
}

/// Whether it is that of a file with this content, of whatever kind.
pub(crate) fn has_digest(file_digest: &str, content: &Digest) -> bool {
    file_digest.get(1..) == Some(&hash::hex(content)[..32])
}

#[derive(Default)]
pub struct Listing {
    /// A reading of the file clock from before the stamps were taken.
    pub listed_after: i64,
    /// Sorted by name.
    pub files: Vec<Stamped>,
    digests: Vec<Digest>,
    /// The globs that match nothing.
    pub unmatched: Vec<String>,
}

impl Listing {
    /// A digest of the names, kinds and contents.
    pub fn digest(&self) -> String {
        let mut bytes = Vec::with_capacity(self.files.len() * 100);
        for (Stamped { path, stamp }, digest) in self.files.iter().zip(&self.digests) {
            bytes.extend_from_slice(path.as_bytes());
            bytes.extend_from_slice(&[0, stamp.kind as u8]);
            bytes.extend_from_slice(digest);
        }

        hash::hex(hash::digest(&bytes))
    }

    /// A digest of the stamps, which show a change even if it has been undone since.
    pub(crate) fn digest_of_stamps(&self) -> String {
        let stamps: Vec<[u8; 32]> = self.files.iter().map(|file| file.stamp.bytes()).collect();
        hash::short(stamps.as_flattened())
    }

    pub fn digests(&self) -> FileDigests {
        self.digests_where(|_| true)
    }

    pub(crate) fn digests_where(&self, is_wanted: impl Fn(&str) -> bool) -> FileDigests {
        let mut digests = FileDigests::new();
        for (Stamped { path, stamp }, digest) in self.files.iter().zip(&self.digests) {
            let name = path.to_string_lossy();
            if is_wanted(&name) {
                digests.insert(name.into_owned(), file_digest(stamp.kind, digest));
            }
        }
        digests
    }
}

/// The digest of a file that is not there.
pub(crate) const ABSENT: &str = "absent";

/// A larger file that a gate happens to read goes by its stamp, which holds on this machine only.
const LARGEST_HASHED_READ: u64 = 256 << 20;

/// A larger file has only its ends in its sample.
const LARGEST_WHOLE_SAMPLE: u64 = 1 << 20;
const SAMPLED_END: u64 = 64 << 10;

/// The content hashes of one checkout, which all its gates share; or those of the files outside
/// any.
pub struct FileHashes {
    root: PathBuf,
    file: PathBuf,
    /// Opened on first use.
    cache: Mutex<Option<StatCache<Digest>>>,
}

impl FileHashes {
    pub fn new(root: &Path, file: PathBuf) -> FileHashes {
        FileHashes {
            root: root.to_owned(),
            file,
            cache: Mutex::default(),
        }
    }

    /// Hashes the files that `find` lists.
    pub fn list(
        &self,
        cancel: &CancelToken,
        find: impl FnOnce() -> io::Result<Matches>,
    ) -> io::Result<Listing> {
        let started = files::file_clock();
        let Matches { files, unmatched } = find()?;
        if files.is_empty() {
            return Ok(Listing {
                unmatched,
                ..Listing::default()
            });
        }

        let mut cache = lock(&self.cache);
        let cache = cache.get_or_insert_with(|| StatCache::open(&self.file));
        cache.stamps_taken_after(started);
        let named: Vec<_> = files.iter().map(|file| (&file.path, file.stamp)).collect();
        Ok(Listing {
            listed_after: started,
            digests: cache.hashes(&self.root, &named, cancel)?,
            files,
            unmatched,
        })
    }

    /// The digest of what each name leads to, through any link.
    pub(crate) fn digests_of<'a>(
        &self,
        names: impl IntoIterator<Item = &'a String>,
        cancel: &CancelToken,
    ) -> io::Result<FileDigests> {
        let mut digests = FileDigests::new();
        let mut hashed = Vec::new();
        let listing = self.list(cancel, || {
            let mut files = Vec::new();
            for name in names {
                if files::is_lossy(name) {
                    digests.insert(name.clone(), self.digest_of_lossy(name, cancel));
                    continue;
                }

                match self.follow(name) {
                    Ok((path, stamp)) if stamp.size <= LARGEST_HASHED_READ => {
                        hashed.push(name);
                        files.push(Stamped { path, stamp });
                    }
                    Ok((_, stamp)) => {
                        digests.insert(name.clone(), hash::short(&stamp.bytes()));
                    }
                    Err(_) => {
                        digests.insert(name.clone(), ABSENT.to_owned());
                    }
                }
            }

            Ok(Matches {
                files,
                unmatched: Vec::new(),
            })
        })?;

        let contents = listing.files.iter().zip(&listing.digests);
        for (name, (file, digest)) in hashed.into_iter().zip(contents) {
            digests.insert(name.clone(), file_digest(file.stamp.kind, digest));
        }
        Ok(digests)
    }

    /// A digest of each file's sample, which is all of a small file, and the size and both ends of
    /// a large one. The start of a program holds its build id or the time of its linking. So this
    /// tells apart the gigabytes of programs on a PATH, and unlike a stamp it is the same for each
    /// copy. The stamps are from after the reading `started` of the file clock.
    pub(crate) fn samples_of(
        &self,
        found: &[(PathBuf, Stamp)],
        started: i64,
        cancel: &CancelToken,
    ) -> io::Result<Vec<Digest>> {
        let mut cache = lock(&self.cache);
        let cache = cache.get_or_insert_with(|| StatCache::open(&self.file));
        cache.stamps_taken_after(started);

        let mut digests = Vec::with_capacity(found.len());
        for (path, stamp) in found {
            let name = [path.as_os_str().as_encoded_bytes(), b"\0sample"].concat();
            if let Some(digest) = cache.get(&name, stamp) {
                digests.push(digest);
                continue;
            }

            // Some programs may be run and not read.
            cancel.check()?;
            let sample = read_sample(path, stamp.size).unwrap_or_else(|error| {
                tracing::debug!("{} counts by its stamp: {error}", path.display());
                stamp.bytes().to_vec()
            });

            let digest = hash::digest(&sample);
            cache.set(&name, stamp, &digest);
            digests.push(digest);
        }
        Ok(digests)
    }

    /// Such a name may stand for several files.
    fn digest_of_lossy(&self, name: &str, cancel: &CancelToken) -> String {
        let mut paths = files::written_as(&self.root.join(name));
        paths.retain(|path| path.is_file());
        if paths.is_empty() {
            return ABSENT.to_owned();
        }

        // A file that cannot be read here could not be read by a step either.
        let digests = paths
            .iter()
            .map(|path| hash::digest_of_file(path, cancel).unwrap_or_default());
        hash::of_texts(digests)
    }

    fn follow(&self, name: &str) -> io::Result<(RelPath, Stamp)> {
        let path = self.root.join(name);
        let stamp = Stamp::of(&path)?;
        if stamp.kind != Kind::Link {
            return Ok((name.into(), stamp));
        }

        let real = files::canonical(&path)?;
        Ok((RelPath::from(&*real), Stamp::of(&real)?))
    }

    pub fn save(&self) {
        if let Some(cache) = &mut *lock(&self.cache) {
            cache.save();
        }
    }
}

fn read_sample(path: &Path, size: u64) -> io::Result<Vec<u8>> {
    let mut file = files::open_regular(path)?;
    let mut sample = size.to_le_bytes().to_vec();

    if size > LARGEST_WHOLE_SAMPLE {
        file.by_ref().take(SAMPLED_END).read_to_end(&mut sample)?;
        file.seek(SeekFrom::Start(size - SAMPLED_END))?;
    }

    file.take(LARGEST_WHOLE_SAMPLE).read_to_end(&mut sample)?;
    Ok(sample)
}
