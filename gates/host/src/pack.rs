//! Files of the checkout behind a manifest, as a compressed tar.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use crate::file_set::Stamped;
use crate::files::{self, At};
use crate::meter::Meter;
use crate::stamp::Kind;

pub const MANIFEST: &str = "manifest.json";
pub const FILES: &str = "outputs/";

pub fn note_found(needles: &[Vec<u8>], found: &mut [bool], bytes: &[u8]) {
    for (needle, found) in needles.iter().zip(found) {
        *found = *found || memchr::memmem::find(bytes, needle).is_some();
    }
}

/// Notes which of some texts pass through a reader.
struct Scan<'a, R> {
    source: R,
    needles: &'a [Vec<u8>],
    found: &'a mut [bool],
    window: Vec<u8>,
}

impl<R: Read> Read for Scan<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        let overlap = self.needles.iter().map(Vec::len).max().unwrap_or(0);
        self.window
            .drain(..self.window.len().saturating_sub(overlap));
        self.window.extend_from_slice(&buffer[..count]);
        note_found(self.needles, self.found, &self.window);
        Ok(count)
    }
}

/// Says for each of `needles` whether the files hold it.
pub fn write(
    file: &File,
    manifest: &[u8],
    root: &Path,
    listed: &[Stamped],
    needles: &[Vec<u8>],
    meter: &Meter,
) -> io::Result<Vec<bool>> {
    let mut found = vec![false; needles.len()];
    let mut pack = writer(file, 3)?;
    pack.append_data(
        &mut new_header(manifest.len() as u64, 0o644),
        MANIFEST,
        manifest,
    )?;
    for (name, stamp) in listed {
        let text = std::str::from_utf8(name)
            .map_err(|_| io::Error::other("an output's name is not Unicode"))?;
        let path = root.join(text);
        let name = format!("{FILES}{text}");
        let mut header = new_header(0, 0o755);
        match stamp.kind {
            Kind::Folder => {
                header.set_entry_type(tar::EntryType::Directory);
                pack.append_data(&mut header, name, io::empty())?;
            }
            Kind::Link => {
                let target = files::slashed(&path.read_link().at("read", &path)?);
                note_found(needles, &mut found, target.as_bytes());
                header.set_entry_type(tar::EntryType::Symlink);
                pack.append_link(&mut header, name, target)?;
            }
            Kind::File | Kind::Executable => {
                let source = File::open(&path).at("read", &path)?;
                let mut header = new_header(
                    stamp.size,
                    files::mode(&source.metadata()?).unwrap_or(0o644),
                );
                let scan = Scan {
                    source: meter.reader(source).take(stamp.size),
                    needles,
                    found: &mut found,
                    window: Vec::new(),
                };
                pack.append_data(
                    &mut header,
                    name,
                    BufReader::with_capacity(stamp.size.clamp(1, 256 << 10) as usize, scan),
                )?;
            }
            Kind::Other => {
                return Err(io::Error::other(format!(
                    "the output {text} is neither a file, a folder nor a link"
                )));
            }
        }
    }

    pack.into_inner()?.finish()?;
    Ok(found)
}

/// A zstd-compressed tar, whose checksum is checked when it has been read to the end.
pub fn writer(file: &File, level: i32) -> io::Result<tar::Builder<zstd::Encoder<'static, &File>>> {
    Ok(tar::Builder::new(zstd_encoder(file, level)?))
}

/// With a checksum. Any number of workers from one up gives the same bytes, and each costs memory.
pub fn zstd_encoder(file: &File, level: i32) -> io::Result<zstd::Encoder<'static, &File>> {
    let mut encoder = zstd::Encoder::new(file, level)?;
    encoder.include_checksum(true)?;
    encoder.multithread(super::cores().min(8) as u32)?;
    Ok(encoder)
}

pub fn new_header(size: u64, mode: u32) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_size(size);
    header.set_mode(mode);
    header
}
