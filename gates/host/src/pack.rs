//! Files of the checkout behind a manifest, as a compressed tar.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use crate::file_set::Stamped;
use crate::files::{self, At};
use crate::meter::Meter;
use crate::stamp::Kind;
use crate::{RelPath, threads};

/// The name of a pack's first entry.
pub const MANIFEST: &str = "manifest.json";
/// The folder of a pack that holds the checkout's files.
pub const FILES: &str = "outputs/";

const COMPRESSION_LEVEL: i32 = 3;
const LARGEST_READ_BYTES: u64 = 256 << 10;

#[derive(Debug, thiserror::Error)]
enum PackError {
    #[error("an output's name is not Unicode")]
    NotUnicode,
    #[error("the output {0} is neither a file, a folder nor a link")]
    SpecialFile(RelPath),
}

impl From<PackError> for io::Error {
    fn from(error: PackError) -> io::Error {
        io::Error::other(error)
    }
}

pub fn write(
    file: &File,
    manifest: &[u8],
    root: &Path,
    listed: &[Stamped],
    meter: &Meter,
) -> io::Result<()> {
    let mut packer = Packer {
        tar: writer(file, COMPRESSION_LEVEL)?,
        root,
        meter,
    };

    let mut header = new_header(manifest.len() as u64, 0o644);
    packer.tar.append_data(&mut header, MANIFEST, manifest)?;
    for entry in listed {
        packer.append(entry)?;
    }

    packer.tar.into_inner()?.finish().map(drop)
}

struct Packer<'a> {
    tar: tar::Builder<zstd::Encoder<'static, &'a File>>,
    root: &'a Path,
    meter: &'a Meter<'a>,
}

impl Packer<'_> {
    fn append(&mut self, entry: &Stamped) -> io::Result<()> {
        let text = entry.path.to_str().ok_or(PackError::NotUnicode)?;
        let name = format!("{FILES}{text}");
        let path = entry.path.under(self.root);

        match entry.stamp.kind {
            Kind::Folder => self.append_folder(&name),
            Kind::Link => self.append_link(&name, &path),
            Kind::File | Kind::Executable => self.append_file(&name, &path, entry.stamp.size),
            Kind::Other => Err(PackError::SpecialFile(entry.path.clone()).into()),
        }
    }

    fn append_folder(&mut self, name: &str) -> io::Result<()> {
        let mut header = new_header(0, 0o755);
        header.set_entry_type(tar::EntryType::Directory);
        self.tar.append_data(&mut header, name, io::empty())
    }

    fn append_link(&mut self, name: &str, path: &Path) -> io::Result<()> {
        let target = files::slashed(&path.read_link().at("read", path)?);

        let mut header = new_header(0, 0o755);
        header.set_entry_type(tar::EntryType::Symlink);
        self.tar.append_link(&mut header, name, target)
    }

    fn append_file(&mut self, name: &str, path: &Path, size: u64) -> io::Result<()> {
        let source = File::open(path).at("read", path)?;
        let mode = files::mode(&source.metadata().at("read", path)?).unwrap_or(0o644);

        let capacity = size.clamp(1, LARGEST_READ_BYTES) as usize;
        let content = BufReader::with_capacity(capacity, self.meter.reader(source).take(size));
        self.tar
            .append_data(&mut new_header(size, mode), name, content)
    }
}

/// A zstd-compressed tar, whose checksum is checked when it has been read to the end.
pub fn writer(file: &File, level: i32) -> io::Result<tar::Builder<zstd::Encoder<'static, &File>>> {
    Ok(tar::Builder::new(zstd_encoder(file, level)?))
}

/// A compressor that writes a checksum. It starts worker threads of its own.
pub fn zstd_encoder(file: &File, level: i32) -> io::Result<zstd::Encoder<'static, &File>> {
    let mut encoder = zstd::Encoder::new(file, level)?;
    encoder.include_checksum(true)?;

    // Any number of workers from one up gives the same bytes, and each costs memory.
    encoder.multithread(threads::cores().min(8) as u32)?;
    Ok(encoder)
}

/// A tar header with no time and no owner.
pub fn new_header(size: u64, mode: u32) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_size(size);
    header.set_mode(mode);
    header
}
