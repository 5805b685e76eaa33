//! Text files as people save them: UTF-8, with or without a byte order mark, or the UTF-16 that
//! Windows PowerShell's `>` writes.

use std::borrow::Cow;
use std::io;
use std::path::Path;

use crate::files::{self, At};

/// Text whose byte order mark has been taken off. Line ends are as they were.
pub struct Decoded<'a> {
    /// With U+FFFD in place of each malformed sequence.
    pub text: Cow<'a, str>,
    /// The name of the encoding, such as `UTF-8`.
    pub encoding: &'static str,
    pub is_malformed: bool,
}

pub fn decode(bytes: &[u8]) -> Decoded<'_> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    Decoded {
        text,
        encoding: encoding.name(),
        is_malformed,
    }
}

/// Reads a text file. A stray byte, such as Latin-1 in a comment, becomes U+FFFD.
pub fn read(path: &Path) -> io::Result<String> {
    let bytes = std::fs::read(path).at("read", path)?;
    Ok(decode(&bytes).text.into_owned())
}

/// As [`read`], for a file that need not exist.
pub fn read_if_present(path: &Path) -> io::Result<Option<String>> {
    files::if_present(read(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_picks_the_encoding_and_is_dropped() {
        assert_eq!(decode(b"\xef\xbb\xbfa\r\n").text, "a\r\n");
        assert_eq!(decode(b"\xff\xfea\0\xe9\0").text, "aé");
    }

    #[test]
    fn a_stray_byte_is_replaced_and_reported() {
        let decoded = decode(b"caf\xe9");

        assert_eq!(decoded.text, "caf\u{fffd}");
        assert_eq!(decoded.encoding, "UTF-8");
        assert!(decoded.is_malformed);
    }

    #[test]
    fn only_a_missing_file_is_absent() {
        let folder = tempfile::tempdir().unwrap();

        assert_eq!(read_if_present(&folder.path().join("no")).unwrap(), None);
        assert!(read_if_present(folder.path()).is_err());
    }
}
