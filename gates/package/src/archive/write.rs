//! The tar and zip containers.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};

use gates_config::ArchiveFormat;
use gates_host::files::At;
use gates_host::meter::Meter;
use gates_host::pack::zstd_encoder;
use zip::write::SimpleFileOptions;

use super::entries::{Entry, EntryKind};
use super::error::ArchiveError;
use super::gzip::ParallelGzip;

/// 1980-01-01. It is the default for tar too, since GNU tar warns about 0.
pub(super) const EARLIEST_ZIP_TIME: u32 = 315_532_800;
const ZSTD_LEVEL: i32 = 9;
const LARGEST_BUFFER: u64 = 128 << 10;
/// Below 4 GiB by a margin, since deflate makes random data a little larger.
const LARGEST_WITHOUT_ZIP64: u64 = 0xf000_0000;

/// Every entry is dated `time`, in seconds since 1970.
pub(super) fn write(
    format: ArchiveFormat,
    entries: &[Entry],
    time: u32,
    meter: &Meter,
    out: &File,
) -> io::Result<()> {
    match format {
        ArchiveFormat::TarGz => {
            let gzip = ParallelGzip::new(out)?;
            write_tar(entries, time, meter, gzip)?.finish()?;
        }
        ArchiveFormat::TarZst => {
            let zstd = zstd_encoder(out, ZSTD_LEVEL)?;
            write_tar(entries, time, meter, zstd)?.finish()?;
        }
        ArchiveFormat::Zip => write_zip(entries, time, meter, out)?,
    }
    Ok(())
}

fn write_tar<W: Write>(entries: &[Entry], time: u32, meter: &Meter, out: W) -> io::Result<W> {
    let mut builder = tar::Builder::new(out);
    for entry in entries {
        let mut header = tar::Header::new_gnu();
        header.set_mtime(time.into());
        header.set_uid(0);
        header.set_gid(0);
        header.set_mode(entry.mode);
        header.set_size(entry.content_bytes());

        match &entry.kind {
            EntryKind::Folder => {
                header.set_entry_type(tar::EntryType::Directory);
                builder.append_data(&mut header, format!("{}/", entry.name), io::empty())?;
            }
            EntryKind::Link { target } => {
                header.set_entry_type(tar::EntryType::Symlink);
                builder.append_link(&mut header, &entry.name, target)?;
            }
            EntryKind::File { .. } => {
                header.set_entry_type(tar::EntryType::Regular);
                builder.append_data(&mut header, &entry.name, content(entry, meter)?)?;
            }
        }
    }
    builder.into_inner()
}

fn write_zip(entries: &[Entry], time: u32, meter: &Meter, out: &File) -> io::Result<()> {
    let time = zip_time(time)?;

    let mut zip = zip::ZipWriter::new(BufWriter::new(out));
    for entry in entries {
        let options = SimpleFileOptions::default()
            .last_modified_time(time)
            .system(zip::System::Unix)
            .unix_permissions(entry.mode);

        match &entry.kind {
            EntryKind::Folder => zip.add_directory(&entry.name, options)?,
            EntryKind::Link { target } => zip.add_symlink(&entry.name, target, options)?,
            EntryKind::File { size } => {
                let options = options.large_file(*size > LARGEST_WITHOUT_ZIP64);
                zip.start_file(&entry.name, options)?;
                io::copy(&mut content(entry, meter)?, &mut zip)?;
            }
        }
    }
    zip.finish()?.flush()
}

/// In UTC, since zip states no time zone.
fn zip_time(seconds: u32) -> io::Result<zip::DateTime> {
    let seconds = seconds.max(EARLIEST_ZIP_TIME);
    let moment = jiff::Timestamp::from_second(seconds.into()).map_err(io::Error::other)?;
    let utc = jiff::tz::Offset::UTC.to_datetime(moment);

    zip::DateTime::from_date_and_time(
        utc.year() as u16,
        utc.month() as u8,
        utc.day() as u8,
        utc.hour() as u8,
        utc.minute() as u8,
        utc.second() as u8,
    )
    .map_err(io::Error::other)
}

fn content<'a>(entry: &'a Entry, meter: &'a Meter) -> io::Result<impl Read + 'a> {
    let size = entry.content_bytes();
    let file = SizedFile {
        file: File::open(&entry.path).at("read", &entry.path)?,
        left: size,
        entry,
    };

    let capacity = size.clamp(1, LARGEST_BUFFER) as usize;
    Ok(BufReader::with_capacity(capacity, meter.reader(file)))
}

/// A reader that fails unless the file has exactly the size that its entry states.
struct SizedFile<'a> {
    file: File,
    left: u64,
    entry: &'a Entry,
}

impl Read for SizedFile<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer).at("read", &self.entry.path)?;

        let has_grown = count as u64 > self.left;
        let has_shrunk = count == 0 && self.left > 0 && !buffer.is_empty();
        if has_grown || has_shrunk {
            return Err(ArchiveError::Changed(self.entry.name.clone()).into());
        }

        self.left -= count as u64;
        Ok(count)
    }
}
