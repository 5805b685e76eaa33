//! Telling how a file is packed, by its first bytes.

use std::io::{self, Read};

/// As a power of two. `zstd --long=31` needs this much, and memory is taken only for the window
/// that a file states.
pub(crate) const LARGEST_ZSTD_WINDOW: u32 = 31;
/// A .deb is an `ar` archive with this first member. Other such archives hold nothing packed.
pub(crate) const DEB_MAGIC: &[u8] = b"!<arch>\ndebian-binary";
/// A tar has `ustar` here, and this much of a file tells every known format.
const TAR_MAGIC_AT: std::ops::Range<usize> = 257..262;

pub(crate) enum Packing {
    Gzip,
    Zstd,
    Xz,
    Tar,
    Deb,
    Zip,
}

impl Packing {
    /// `start` comes from [`start_of`].
    pub fn of(start: &[u8]) -> Option<Packing> {
        match start {
            [0x1f, 0x8b, ..] => Some(Packing::Gzip),
            // pzstd starts with a frame that is to be skipped.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50, 0x2a, 0x4d, 0x18, ..] => Some(Packing::Zstd),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Packing::Xz),
            [b'P', b'K', 3, 4, ..] => Some(Packing::Zip),
            _ if start.starts_with(DEB_MAGIC) => Some(Packing::Deb),
            _ if start.get(TAR_MAGIC_AT) == Some(b"ustar") => Some(Packing::Tar),
            _ => None,
        }
    }
}

/// Reads as many bytes as [`Packing::of`] looks at.
pub(crate) fn start_of(source: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    source
        .take(TAR_MAGIC_AT.end as u64)
        .read_to_end(&mut start)?;
    Ok(start)
}
