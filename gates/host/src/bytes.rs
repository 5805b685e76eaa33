//! Counts of bytes, and places in a run of them.

pub fn human(bytes: u64) -> String {
    let units = ["KiB", "MiB", "GiB", "TiB"];
    match (0..units.len())
        .rev()
        .find(|power| bytes >> (10 * (power + 1)) > 0)
    {
        Some(power) => format!(
            "{:.1} {}",
            bytes as f64 / (1u64 << (10 * (power + 1))) as f64,
            units[power]
        ),
        None => format!("{bytes} B"),
    }
}

/// The number of the line that holds a byte, from 1.
pub fn line_at(bytes: &[u8], offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &bytes[..offset.min(bytes.len())]).count()
}

/// The length of the longest end of `bytes` that could be the start of `needle`, cut short.
pub fn partial_match(bytes: &[u8], needle: &[u8]) -> usize {
    let end = &bytes[bytes.len().saturating_sub(needle.len() - 1)..];
    memchr::memchr_iter(needle[0], end)
        .find(|&at| needle.starts_with(&end[at..]))
        .map_or(0, |at| end.len() - at)
}
