//! The files that a mirror is to hold, and how two hosts find out where theirs differ.
//!
//! Each side sorts its files into buckets by their paths, and they compare one digest for each bucket.
//! So an edit costs a few kilobytes however large the tree is, and neither side has to remember what
//! the other holds.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use gates_host::RelPath;
use gates_host::cancel::CancelToken;
use gates_host::files::{self, At};
use gates_host::hash::{self, Digest};
use gates_host::stamp::{Kind, Stamp};
use gates_host::store::StatCache;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum FileKind {
    Plain,
    Executable,
    /// Its content is its target.
    Link,
    Folder,
}

/// A file as both hosts know it. The lists of artifacts that have arrived store it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listed {
    /// From the top of the checkout.
    pub path: RelPath,
    pub kind: FileKind,
    pub size: u64,
    pub digest: u128,
}

/// A file, and where it lies on this host.
#[derive(Clone)]
pub(crate) struct Source {
    pub listed: Listed,
    pub file: PathBuf,
}

#[derive(Clone, Default)]
pub struct Content {
    sources: BTreeMap<RelPath, Source>,
    /// The copies get the times of these files. Otherwise they are new, so that builds see them.
    pub(crate) keeps_times: bool,
}

impl Content {
    /// Lists those of `paths` that are in `folder`. `hashes` is a file that remembers their digests.
    pub fn of<'a>(
        folder: &Path,
        paths: impl IntoIterator<Item = &'a RelPath>,
        hashes: Option<&Path>,
        cancel: &CancelToken,
    ) -> io::Result<Content> {
        let mut cache = StatCache::<Digest>::open(hashes.unwrap_or("".as_ref()));

        let paths = Vec::from_iter(paths);
        let stamps = Stamp::of_each(&Vec::from_iter(paths.iter().map(|it| it.under(folder))));
        let mut found = Vec::new();
        for (path, stamp) in paths.into_iter().zip(stamps) {
            if let Some(stamp) = files::if_present(stamp).at("read", &path.under(folder))? {
                found.push((path, stamp));
            }
        }

        let digests = cache.hashes(folder, &found, cancel)?;
        if hashes.is_some() {
            cache.save();
        }

        let sources = found
            .into_iter()
            .zip(digests)
            .filter_map(|((path, stamp), digest)| {
                let source = Source {
                    listed: Listed::of(path, &stamp, &digest)?,
                    file: path.under(folder),
                };
                Some((path.clone(), source))
            });
        Ok(Content {
            sources: sources.collect(),
            keeps_times: false,
        })
    }

    /// All that lies in `folder`.
    pub fn of_folder(
        folder: &Path,
        hashes: Option<&Path>,
        cancel: &CancelToken,
    ) -> io::Result<Content> {
        let mut paths = Vec::new();
        files::walk(folder, &mut |path, _| {
            paths.push(RelPath::of(path, folder));
            Ok(())
        })?;

        paths.retain(|path| !path.is_root());
        paths.sort();
        Content::of(folder, &paths, hashes, cancel)
    }

    /// For a build that moves to another node, and must not look outdated there.
    pub fn with_times(mut self) -> Content {
        self.keeps_times = true;
        self
    }

    /// Adds the files of `other`, which go into the folder `place`.
    pub fn insert_below(&mut self, place: &RelPath, other: Content) {
        for (path, mut source) in other.sources {
            source.listed.path = place.join(&path);
            self.sources.insert(source.listed.path.clone(), source);
        }
    }

    /// For a file system that has no modes or no links, where git or the sender knows better.
    pub fn set_kinds<'a>(&mut self, kinds: impl IntoIterator<Item = (&'a RelPath, FileKind)>) {
        for (path, kind) in kinds {
            if let Some(source) = self.sources.get_mut(path) {
                source.listed.kind = kind;
            }
        }
    }

    pub(crate) fn remove<'a>(&mut self, paths: impl Iterator<Item = &'a RelPath>) {
        for path in paths {
            self.sources.remove(path);
        }
    }

    pub fn get(&self, path: &RelPath) -> Option<&Listed> {
        Some(&self.sources.get(path)?.listed)
    }

    pub(crate) fn has(&self, path: &RelPath) -> bool {
        self.sources.contains_key(path)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.sources.is_empty()
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.listed().map(|file| file.size).sum()
    }

    pub(crate) fn sources(&self) -> impl Iterator<Item = &Source> {
        self.sources.values()
    }

    pub fn listed(&self) -> impl Iterator<Item = &Listed> {
        self.sources().map(|source| &source.listed)
    }

    pub(crate) fn filtered(&self, is_kept: impl Fn(&Listed) -> bool) -> Content {
        let kept = self
            .sources
            .iter()
            .filter(|(_, source)| is_kept(&source.listed));
        Content {
            sources: kept
                .map(|(path, source)| (path.clone(), source.clone()))
                .collect(),
            keeps_times: self.keeps_times,
        }
    }
}

impl Listed {
    /// `None` for a socket or a device.
    fn of(path: &RelPath, stamp: &Stamp, digest: &Digest) -> Option<Listed> {
        let kind = match stamp.kind {
            Kind::File => FileKind::Plain,
            Kind::Executable => FileKind::Executable,
            Kind::Link => FileKind::Link,
            Kind::Folder => FileKind::Folder,
            Kind::Other => return None,
        };

        Some(Listed {
            path: path.clone(),
            kind,
            // The size of a folder or a link differs between file systems.
            size: if stamp.is_file() { stamp.size } else { 0 },
            digest: shortened(digest),
        })
    }
}

fn shortened(digest: &Digest) -> u128 {
    u128::from_le_bytes(*digest.first_chunk().expect("a digest has 32 bytes"))
}

pub(crate) fn bucket_of(path: &RelPath) -> u8 {
    let bytes = path.as_bytes().iter();
    bytes.fold(0, |sum: u8, &byte| sum.wrapping_mul(31).wrapping_add(byte))
}

/// A digest for each bucket.
pub(crate) fn buckets<'a>(files: impl Iterator<Item = &'a Listed>) -> Vec<u128> {
    let mut buckets = vec![0u128; 256];
    for file in files {
        let parts = [
            &file.digest.to_le_bytes(),
            &[file.kind as u8][..],
            file.path.as_bytes(),
        ];
        let sum = &mut buckets[usize::from(bucket_of(&file.path))];
        *sum = sum.wrapping_add(shortened(&hash::digest(&parts.concat())));
    }
    buckets
}
