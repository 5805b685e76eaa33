//! Counts of bytes, and places in a run of them.

/// A size as people say it: `80 B`, `4.2 MiB`.
pub fn human(bytes: u64) -> String {
    const UNITS: [(&str, u64); 4] = [
        ("TiB", 1 << 40),
        ("GiB", 1 << 30),
        ("MiB", 1 << 20),
        ("KiB", 1 << 10),
    ];

    for (unit, size) in UNITS {
        if bytes >= size {
            return format!("{:.1} {unit}", bytes as f64 / size as f64);
        }
    }
    format!("{bytes} B")
}

/// The number of the line that holds a byte, from 1.
pub fn line_at(bytes: &[u8], offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &bytes[..offset.min(bytes.len())]).count()
}

/// The length of the longest end of `bytes` that could be the start of `needle`, cut short.
pub fn partial_match(bytes: &[u8], needle: &[u8]) -> usize {
    let end = &bytes[bytes.len().saturating_sub(needle.len() - 1)..];
    for at in memchr::memchr_iter(needle[0], end) {
        if needle.starts_with(&end[at..]) {
            return end.len() - at;
        }
    }
    0
}
