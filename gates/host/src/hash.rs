//! Digests: SHA-256 where others must check them, and BLAKE3 for our own keys.

use std::fs::File;
use std::io::{self, BufRead, Read};
use std::path::Path;

use ring::digest::{Context, SHA256};

use super::cancel::CancelToken;
use super::files::At;

pub type Digest = [u8; 32];

pub fn sha256(source: impl Read) -> io::Result<String> {
    let mut source = io::BufReader::with_capacity(128 << 10, source);
    let mut digest = Context::new(&SHA256);
    while let bytes @ [_, ..] = source.fill_buf()? {
        let count = bytes.len();
        digest.update(bytes);
        source.consume(count);
    }

    Ok(hex(digest.finish()))
}

pub fn sha256_of_file(path: &Path, cancel: &CancelToken) -> io::Result<String> {
    sha256(cancel.reader(super::files::open_regular(path)?)).at("read", path)
}

/// A short, file-safe name for anything.
pub fn short(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..16].to_owned()
}

pub fn digest(bytes: &[u8]) -> [u8; 32] {
    blake3::hash(bytes).into()
}

pub fn digest_of_file(path: &Path, cancel: &CancelToken) -> io::Result<Digest> {
    let mut hasher = blake3::Hasher::new();
    File::open(path)
        .and_then(|file| hasher.update_reader(cancel.reader(file)))
        .at("read", path)?;
    Ok(hasher.finalize().into())
}

pub fn hex(bytes: impl AsRef<[u8]>) -> String {
    let digits = bytes
        .as_ref()
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15]);
    digits
        .map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)]))
        .collect()
}

/// Whether this could be one of the names that are made here.
pub fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits
        && text
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// A name for a list of texts that no other list has.
pub fn of_texts(texts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hasher = blake3::Hasher::new();
    for text in texts {
        hasher
            .update(&(text.as_ref().len() as u64).to_le_bytes())
            .update(text.as_ref());
    }

    hasher.finalize().to_hex()[..32].to_owned()
}
