//! Places in a run of bytes.

/// The number of the line that holds a byte, from 1.
pub fn line_at(bytes: &[u8], offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &bytes[..offset.min(bytes.len())]).count()
}

/// The length of the longest end of `bytes` that could be the start of `needle`, cut short.
pub(crate) fn partial_match(bytes: &[u8], needle: &[u8]) -> usize {
    let end = &bytes[bytes.len().saturating_sub(needle.len() - 1)..];
    memchr::memchr_iter(needle[0], end).find(|&at| needle.starts_with(&end[at..])).map_or(0, |at| end.len() - at)
}
