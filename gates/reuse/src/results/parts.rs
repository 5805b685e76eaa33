//! The content of stored results. A part is the bytes of some files, one after another and compressed,
//! and is named by them. So results share all parts in which no file differs.
//!
//! A large file is a part by itself. Small ones go together, since each part is a request to S3.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;
use std::time::SystemTime;

use gates_host::files::{self, At};
use gates_host::hash::{self, Hashing};
use gates_host::meter::Meter;
use gates_host::{pack, unpack};
use serde::{Deserialize, Serialize};

use super::error::{BadEntry, NotStored};
use crate::listing::{FileDigests, has_digest};

pub(super) const COMPRESSION_LEVEL: i32 = 3;

const USUAL_BYTES: u64 = 1 << 20;
/// What a file weighs beside its content, so that a part holds some hundred tiny ones.
const BYTES_FOR_A_NAME: u64 = 2 << 10;
const SAMPLE_BYTES: u64 = 256 << 10;
/// A larger part is compressed on several threads.
const MOST_FOR_ONE_THREAD: u64 = 32 << 20;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Part {
    pub id: String,
    files: Vec<Member>,
}

/// A file in a part. It is stored as a list, since a manifest may have a million.
#[derive(Clone, PartialEq, PartialOrd, Eq, Ord, Serialize, Deserialize)]
#[serde(from = "(String, u64, u32)", into = "(String, u64, u32)")]
pub struct Member {
    pub name: String,
    pub size: u64,
    pub mode: u32,
}

impl From<(String, u64, u32)> for Member {
    fn from((name, size, mode): (String, u64, u32)) -> Member {
        Member { name, size, mode }
    }
}

impl From<Member> for (String, u64, u32) {
    fn from(member: Member) -> Self {
        (member.name, member.size, member.mode)
    }
}

/// Whether a part ends after a file depends on that file alone. So an edit, or a new file, changes
/// only the part that it lies in.
pub(super) fn split(files: Vec<Member>, digests: &FileDigests) -> Vec<Part> {
    let mut parts = vec![Part::default()];
    for file in files {
        let size = file.size;
        if size >= USUAL_BYTES {
            parts.push(Part::default());
        }

        let by_name = u64::from_le_bytes(hash::digest(file.name.as_bytes()).as_chunks().0[0]);
        let last = parts.last_mut().expect("there is always one");
        last.files.push(file);

        // The chance grows with the size, and a large file is sure to end its part.
        if by_name % USUAL_BYTES < size + BYTES_FOR_A_NAME {
            parts.push(Part::default());
        }
    }

    parts.retain(|part| !part.files.is_empty());
    for part in &mut parts {
        part.id = part.id_by(digests);
    }
    parts
}

/// Files with the same content give the same part. The result is sorted by id.
pub(super) fn distinct<'a>(parts: impl IntoIterator<Item = &'a Part>) -> Vec<&'a Part> {
    let mut parts = Vec::from_iter(parts);
    parts.sort_by_key(|part| &part.id);
    parts.dedup_by_key(|part| &part.id);
    parts
}

impl Part {
    /// The share of its size that is left after compression, going by the start of its largest file.
    pub fn likely_ratio(&self, root: &Path) -> io::Result<f64> {
        let mut sample = Vec::new();
        if let Some(largest) = self.files.iter().max_by_key(|file| file.size) {
            let path = root.join(&largest.name);
            File::open(&path)
                .at("read", &path)?
                .take(SAMPLE_BYTES)
                .read_to_end(&mut sample)?;
        }

        let compressed = zstd::bulk::compress(&sample, COMPRESSION_LEVEL)?;
        Ok((compressed.len() as f64 / sample.len().max(1) as f64).min(1.0))
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.files.iter().map(|file| &file.name)
    }

    /// Before compression.
    pub fn bytes(&self) -> u64 {
        self.files
            .iter()
            .fold(0, |sum: u64, file| sum.saturating_add(file.size))
    }

    pub fn is_a_large_file(&self) -> bool {
        matches!(&self.files[..], [file] if file.size >= USUAL_BYTES)
    }

    fn id_by(&self, digests: &FileDigests) -> String {
        hash::of_texts(self.names().map(|name| &digests[name]))
    }

    /// `digests` must have each of its files.
    pub fn has_right_id(&self, digests: &FileDigests) -> bool {
        self.id == self.id_by(digests)
    }

    /// Fails if a file is not as `digests` has it, since other results would trust the part's name.
    pub fn write(
        &self,
        to: &Path,
        root: &Path,
        digests: &FileDigests,
        meter: &Meter,
    ) -> io::Result<()> {
        let out = File::create(to).at("write", to)?;
        let mut encoder = if self.bytes() > MOST_FOR_ONE_THREAD {
            pack::zstd_encoder(&out, COMPRESSION_LEVEL)?
        } else {
            zstd::Encoder::new(&out, COMPRESSION_LEVEL)?
        };
        encoder.include_checksum(true)?;

        for Member { name, size, .. } in &self.files {
            let path = root.join(name);
            let file = File::open(&path).at("read", &path)?;
            let mut source = Hashing::new(meter.reader(file).take(*size));
            io::copy(&mut buffered(&mut source, *size), &mut encoder).at("store", &path)?;

            if !has_digest(&digests[name], &source.digest()) {
                return Err(NotStored::OutputsChanged.into());
            }
        }
        encoder.finish().map(drop).at("write", to)
    }

    /// Writes the wanted files into `staging`, which has no links, and checks every byte of them.
    pub fn unpack(
        &self,
        from: File,
        staging: &Path,
        digests: &FileDigests,
        is_wanted: impl Fn(&str) -> bool,
        time: SystemTime,
        meter: &Meter,
    ) -> io::Result<()> {
        let mut content = buffered(zstd::Decoder::new(meter.reader(from))?, u64::MAX);
        for Member { name, size, mode } in &self.files {
            let mut source = Hashing::new((&mut content).take(*size));
            if is_wanted(name) {
                let path = unpack::lexical_place(staging, name)?;
                let file = files::create_with_mode(&path, *mode).at("write", &path)?;
                io::copy(&mut buffered(&mut source, *size), &mut &file).at("write", &path)?;
                file.set_modified(time).at("write", &path)?;
            } else {
                io::copy(&mut source, &mut io::sink())?;
            }

            if !has_digest(&digests[name], &source.digest()) {
                return Err(BadEntry::WrongContent.into());
            }
        }

        // The checksum comes last.
        io::copy(&mut content, &mut io::sink()).map(drop)
    }
}

/// BLAKE3 is several times as fast on long pieces.
fn buffered<R: Read>(source: R, size: u64) -> BufReader<R> {
    BufReader::with_capacity(size.clamp(1, 256 << 10) as usize, source)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// The parts of 5,000 small files and of `more`, each of which has its size for a digest.
    fn ids(more: &[(&str, u64)]) -> BTreeSet<String> {
        let mut files = Vec::from_iter((0..5000).map(|n| (format!("out/{n}"), 1000 + n)));
        files.retain(|(name, _)| more.iter().all(|(other, _)| other != name));
        files.extend(more.iter().map(|&(name, size)| (name.to_owned(), size)));
        files.sort();

        let digests = files
            .iter()
            .map(|(name, size)| (name.clone(), size.to_string()));
        let digests = FileDigests::from_iter(digests);
        let files = files.into_iter().map(|(name, size)| (name, size, 0).into());
        split(files.collect(), &digests)
            .into_iter()
            .map(|part| part.id)
            .collect()
    }

    #[test]
    fn an_edit_or_a_new_file_changes_only_the_parts_around_it() {
        let before = ids(&[]);
        assert!((10..60).contains(&before.len()), "{}", before.len());

        for change in [
            ("out/2500", 7),
            ("out/2500a", 7),
            ("out/0", 900_000),
            ("out/3", 5 << 20),
        ] {
            let new = ids(&[change]).difference(&before).count();
            assert!((1..=3).contains(&new), "{change:?}: {new}");
        }
    }

    #[test]
    fn a_large_file_has_the_same_part_under_any_name() {
        let [first, second] = ["a", "out/7/b"].map(|name| &ids(&[(name, 5 << 20)]) - &ids(&[]));
        assert_eq!(first.intersection(&second).count(), 1);
    }
}
