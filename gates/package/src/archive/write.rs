//! The tar and zip containers.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};

use zip::write::SimpleFileOptions;

use super::gzip::ParallelGzip;
use super::{ArchiveEntry, EntryKind};
use gates_config::ArchiveFormat;
use gates_exec::step::Context;
use gates_host::files::At;
use gates_host::meter::Meter;
use gates_host::pack::zstd_encoder;

/// 1980-01-01. It is the default for tar too, since GNU tar warns about 0.
pub(super) const EARLIEST_ZIP_TIME: u32 = 315_532_800;
const ZSTD_LEVEL: i32 = 9;

pub(super) fn write(
    context: &Context,
    format: ArchiveFormat,
    entries: &[ArchiveEntry],
    time: u32,
    name: &str,
    out: &File,
) -> io::Result<()> {
    let total = entries
        .iter()
        .map(|entry| {
            if let EntryKind::File { size } = entry.kind {
                size
            } else {
                0
            }
        })
        .sum();
    let meter = context.meter(format!("packing {name}"), total);
    match format {
        ArchiveFormat::TarGz => tar(entries, time, &meter, ParallelGzip::new(out)?)?.finish(),
        ArchiveFormat::TarZst => tar(entries, time, &meter, zstd_encoder(out, ZSTD_LEVEL)?)?
            .finish()
            .map(drop),
        ArchiveFormat::Zip => zip(entries, time, &meter, out),
    }
}

/// Reads exactly the size that the header states.
struct SizedFile<'a> {
    file: File,
    left: u64,
    entry: &'a ArchiveEntry,
}

impl Read for SizedFile<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer).at("read", &self.entry.path)?;
        match self.left.checked_sub(count as u64) {
            Some(left) if count > 0 || left == 0 || buffer.is_empty() => self.left = left,
            _ => {
                return Err(io::Error::other(format!(
                    "{} changed while it was being packed",
                    self.entry.name
                )));
            }
        }
        Ok(count)
    }
}

fn content<'a>(entry: &'a ArchiveEntry, size: u64, meter: &'a Meter) -> io::Result<impl Read + 'a> {
    let file = File::open(&entry.path).at("read", &entry.path)?;
    Ok(io::BufReader::with_capacity(
        size.clamp(1, 128 << 10) as usize,
        meter.reader(SizedFile {
            file,
            left: size,
            entry,
        }),
    ))
}

fn tar<W: Write>(entries: &[ArchiveEntry], time: u32, meter: &Meter, out: W) -> io::Result<W> {
    let mut builder = tar::Builder::new(out);
    for entry in entries {
        let mut header = tar::Header::new_gnu();
        header.set_mtime(time.into());
        header.set_uid(0);
        header.set_gid(0);
        header.set_mode(entry.mode);
        header.set_size(0);
        match &entry.kind {
            EntryKind::Folder => {
                header.set_entry_type(tar::EntryType::Directory);
                builder.append_data(&mut header, format!("{}/", entry.name), io::empty())?;
            }
            EntryKind::Link { target } => {
                header.set_entry_type(tar::EntryType::Symlink);
                builder.append_link(&mut header, &entry.name, target)?;
            }
            EntryKind::File { size } => {
                header.set_entry_type(tar::EntryType::Regular);
                header.set_size(*size);
                builder.append_data(&mut header, &entry.name, content(entry, *size, meter)?)?;
            }
        }
    }
    builder.into_inner()
}

/// In UTC, since zip states no time zone.
fn zip_time(seconds: u32) -> io::Result<zip::DateTime> {
    let moment = jiff::Timestamp::from_second(seconds.max(EARLIEST_ZIP_TIME).into())
        .map_err(io::Error::other)?;
    let utc = jiff::tz::Offset::UTC.to_datetime(moment);
    let [month, day, hour, minute, second] = [
        utc.month(),
        utc.day(),
        utc.hour(),
        utc.minute(),
        utc.second(),
    ]
    .map(|part| part as u8);
    zip::DateTime::from_date_and_time(utc.year() as u16, month, day, hour, minute, second)
        .map_err(io::Error::other)
}

fn zip(entries: &[ArchiveEntry], time: u32, meter: &Meter, out: &File) -> io::Result<()> {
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
                // Below 4 GiB by a margin, since deflate makes random data a little larger.
                zip.start_file(&entry.name, options.large_file(*size > 0xf000_0000))?;
                io::copy(&mut content(entry, *size, meter)?, &mut zip)?;
            }
        }
    }
    zip.finish()?.flush()
}
