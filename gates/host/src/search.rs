//! Looks for texts in a file, and in whatever the file holds in packed form.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use aho_corasick::AhoCorasick;
use tracing::debug;

use crate::cancel::CancelToken;
use crate::files::{self, At};
use crate::packing::{LARGEST_ZSTD_WINDOW, Packing, start_of};
use crate::tar_reader::TarReader;

const CHUNK_BYTES: usize = 128 << 10;
const AR_MAGIC_BYTES: usize = 8;
const AR_HEADER_BYTES: usize = 60;
const AR_NAME_AT: std::ops::Range<usize> = 0..16;
const AR_SIZE_AT: std::ops::Range<usize> = 48..58;
/// An archive can hold itself. A .tar.gz takes two of these layers.
const MOST_LAYERS: usize = 8;

/// A text that was found.
#[derive(Debug, PartialEq)]
pub struct Found {
    /// The text's index.
    pub needle: usize,
    /// In an archive, the name of the entry that holds it.
    pub entry: Option<String>,
}

/// A search for any of some texts.
pub struct Search<'a> {
    needles: AhoCorasick,
    /// A zip inside an archive is copied to this folder, since a zip is read from its end.
    tmp: &'a Path,
    cancel: &'a CancelToken,
}

impl<'a> Search<'a> {
    pub fn new(
        needles: &[impl AsRef<[u8]>],
        tmp: &'a Path,
        cancel: &'a CancelToken,
    ) -> io::Result<Self> {
        Ok(Search {
            needles: AhoCorasick::new(needles).map_err(io::Error::other)?,
            tmp,
            cancel,
        })
    }

    pub fn in_bytes(&self, bytes: &[u8]) -> Option<Found> {
        Some(Found {
            needle: self.needles.find(bytes)?.pattern().as_usize(),
            entry: None,
        })
    }

    /// Looks through gzip, zstd, xz, tar, zip and deb too.
    pub fn in_file(&self, path: &Path) -> io::Result<Option<Found>> {
        let file = files::open_regular(path)?;
        self.in_open_file(&file).at("read", path)
    }

    fn in_open_file(&self, mut file: &File) -> io::Result<Option<Found>> {
        // This also finds a zip behind a program, as in a self-extracting installer.
        if let Some(found) = unless_damaged(self.in_zip(file, MOST_LAYERS))? {
            return Ok(Some(found));
        }

        file.rewind()?;
        let is_zip = matches!(Packing::of(&start_of(&mut file)?), Some(Packing::Zip));
        file.rewind()?;
        self.in_stream(&mut file, if is_zip { 0 } else { MOST_LAYERS })
    }

    /// In the bytes as they are, and in what they unpack to.
    fn in_stream(&self, source: &mut dyn Read, layers: usize) -> io::Result<Option<Found>> {
        let mut searching = Searching::new(&self.needles, self.cancel.reader(source));

        let mut buffered = io::BufReader::with_capacity(CHUNK_BYTES, &mut searching);
        if layers > 0
            && let Some(found) = unless_damaged(self.in_packed(&mut buffered, layers - 1))?
        {
            return Ok(Some(found));
        }

        // What came before an error counts, as in a file that was cut short.
        let rest = io::copy(&mut buffered, &mut io::sink());
        match searching.found {
            Some(needle) => Ok(Some(Found {
                needle,
                entry: None,
            })),
            None => rest.map(|_| None),
        }
    }

    fn in_packed(&self, source: &mut dyn Read, layers: usize) -> io::Result<Option<Found>> {
        let start = start_of(source)?;
        let mut whole = start.as_slice().chain(source);

        match Packing::of(&start) {
            None => Ok(None),
            Some(Packing::Gzip) => {
                self.in_stream(&mut flate2::read::MultiGzDecoder::new(whole), layers)
            }
            Some(Packing::Zstd) => {
                let mut decoder = zstd::Decoder::new(whole)?;
                decoder.window_log_max(LARGEST_ZSTD_WINDOW)?;
                self.in_stream(&mut decoder, layers)
            }
            Some(Packing::Xz) => {
                let reads_all_streams = true;
                self.in_stream(
                    &mut lzma_rust2::XzReader::new(whole, reads_all_streams),
                    layers,
                )
            }
            Some(Packing::Tar) => self.in_tar(&mut whole, layers),
            Some(Packing::Deb) => self.in_deb(&mut whole, layers),
            Some(Packing::Zip) => {
                let mut copy = tempfile::tempfile_in(self.tmp)?;
                io::copy(&mut whole, &mut copy)?;
                self.in_zip(&copy, layers)
            }
        }
    }

    /// The archive's end is an error like any damage, and ends the search.
    fn in_deb(&self, source: &mut dyn Read, layers: usize) -> io::Result<Option<Found>> {
        source.read_exact(&mut [0; AR_MAGIC_BYTES])?;
        loop {
            let mut header = [0; AR_HEADER_BYTES];
            source.read_exact(&mut header)?;
            let size = String::from_utf8_lossy(&header[AR_SIZE_AT]);
            let size: u64 = size.trim().parse().map_err(io::Error::other)?;

            // A member is padded to an even size.
            let mut member = source.take(size.next_multiple_of(2));
            if let Some(found) = self.in_stream(&mut member, layers)? {
                let name = String::from_utf8_lossy(&header[AR_NAME_AT]);
                let name = name.trim_end_matches([' ', '/']).to_owned();
                let entry = found.entry.or(Some(name));
                return Ok(Some(Found { entry, ..found }));
            }
        }
    }

    fn in_tar(&self, source: &mut dyn Read, layers: usize) -> io::Result<Option<Found>> {
        for entry in TarReader::new(source).entries()? {
            let mut entry = entry?;
            if let Some(found) = self.in_stream(&mut entry, layers)? {
                let entry = Some(String::from_utf8_lossy(&entry.path_bytes()).into_owned());
                return Ok(Some(Found { entry, ..found }));
            }
        }
        Ok(None)
    }

    fn in_zip(&self, file: &File, layers: usize) -> io::Result<Option<Found>> {
        let mut archive = zip::ZipArchive::new(file)?;
        for index in 0..archive.len() {
            if let Some(found) = unless_damaged(self.in_zip_entry(&mut archive, index, layers))? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    fn in_zip_entry(
        &self,
        archive: &mut zip::ZipArchive<&File>,
        index: usize,
        layers: usize,
    ) -> io::Result<Option<Found>> {
        let mut entry = archive.by_index(index)?;
        let found = self.in_stream(&mut entry, layers)?;

        let entry = Some(entry.name().to_owned());
        Ok(found.map(|found| Found { entry, ..found }))
    }
}

/// Bytes that only start like an archive are no error, and are searched as they are. An error of
/// the system's is passed on, and a cancel comes up again with the next read.
fn unless_damaged(result: io::Result<Option<Found>>) -> io::Result<Option<Found>> {
    match result {
        Err(error) if error.raw_os_error().is_none() => {
            debug!("not searching further inside: {}", error.kind());
            Ok(None)
        }
        other => other,
    }
}

/// Searches what passes through a reader.
struct Searching<'a, R> {
    needles: &'a AhoCorasick,
    source: R,
    /// The last read, after enough of the one before it to hold the start of any needle.
    window: Vec<u8>,
    /// The index of the first needle that has passed.
    found: Option<usize>,
}

impl<'a, R> Searching<'a, R> {
    fn new(needles: &'a AhoCorasick, source: R) -> Self {
        Searching {
            needles,
            source,
            window: Vec::new(),
            found: None,
        }
    }
}

impl<R: Read> Read for Searching<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;

        if self.found.is_none() {
            let overlap = self.needles.max_pattern_len();
            self.window
                .drain(..self.window.len().saturating_sub(overlap));
            self.window.extend_from_slice(&buffer[..count]);

            let found = self.needles.find(&self.window);
            self.found = found.map(|found| found.pattern().as_usize());
        }
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::packing::DEB_MAGIC;

    const NEEDLE: &[u8] = b"needle-needle-needle-needle";

    fn search(content: &[u8]) -> Option<Option<String>> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        std::fs::write(&path, content).unwrap();

        let cancel = CancelToken::default();
        let search = Search::new(&[NEEDLE.to_vec()], folder.path(), &cancel).unwrap();
        search.in_file(&path).unwrap().map(|found| found.entry)
    }

    fn gzip(content: &[u8]) -> Vec<u8> {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
        encoder.write_all(content).unwrap();
        encoder.finish().unwrap()
    }

    fn zip(name: &str, content: &[u8]) -> Vec<u8> {
        let mut zip = zip::ZipWriter::new(io::Cursor::new(Vec::new()));
        zip.start_file(name, zip::write::SimpleFileOptions::default())
            .unwrap();
        zip.write_all(content).unwrap();
        zip.finish().unwrap().into_inner()
    }

    fn tar(name: &str, content: &[u8]) -> Vec<u8> {
        let mut tar = tar::Builder::new(Vec::new());
        let mut header = crate::pack::new_header(content.len() as u64, 0o644);
        tar.append_data(&mut header, name, content).unwrap();
        tar.into_inner().unwrap()
    }

    #[test]
    fn a_text_is_found_across_two_reads() {
        let content = [&vec![0; CHUNK_BYTES - 5], NEEDLE].concat();
        assert_eq!(search(&content), Some(None));
        assert_eq!(search(&content[..content.len() - 1]), None);
    }

    #[test]
    fn a_text_is_found_through_every_layer() {
        let wheel = zip("module.py", NEEDLE);
        let packed = zstd::encode_all(&tar("a.whl", &wheel)[..], 1).unwrap();

        assert_eq!(search(&gzip(NEEDLE)), Some(None));
        assert_eq!(search(&wheel), Some(Some("module.py".to_owned())));
        assert_eq!(search(&packed), Some(Some("a.whl".to_owned())));
        assert_eq!(search(&gzip(&tar("a.whl", &zip("b", b"plain")))), None);
    }

    #[test]
    fn a_huge_name_is_not_read_into_memory_and_hides_no_text() {
        let packed = gzip(&tar(&"a".repeat(2 << 20), NEEDLE));
        assert_eq!(search(&packed), Some(None));
    }

    #[test]
    fn what_only_starts_like_an_archive_is_searched_as_it_is() {
        for start in [
            &b"\x1f\x8b"[..],
            b"PK\x03\x04",
            b"\x28\xb5\x2f\xfd",
            b"\xfd7zXZ\0",
            DEB_MAGIC,
        ] {
            assert_eq!(search(start), None);
            assert_eq!(search(&[start, NEEDLE].concat()), Some(None));
        }

        let whole = gzip(NEEDLE);
        assert_eq!(search(&whole[..whole.len() - 4]), Some(None));
    }
}
