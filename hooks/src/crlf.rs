//! Text with Windows' line ends.

/// The text with LF for each CRLF. A CR on its own stays.
pub(crate) fn to_lf(text: &[u8]) -> Vec<u8> {
    let mut converted = Vec::with_capacity(text.len());
    let mut done = 0;
    for cr in memchr::memmem::find_iter(text, b"\r\n") {
        converted.extend_from_slice(&text[done..cr]);
        done = cr + 1;
    }

    converted.extend_from_slice(&text[done..]);
    converted
}
