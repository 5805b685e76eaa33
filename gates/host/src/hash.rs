//! Digests: SHA-256 where others must check them, and BLAKE3 for our own keys.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, Read};
use std::path::Path;

use ring::digest::{Context, SHA256};

use crate::cancel::CancelToken;
use crate::files::{self, At};

/// A BLAKE3 digest.
pub type Digest = [u8; 32];

/// The SHA-256 of all that `source` gives, in hex.
pub fn sha256(source: impl Read) -> io::Result<String> {
    let mut source = io::BufReader::with_capacity(128 << 10, source);
    let mut digest = Context::new(&SHA256);

    loop {
        let bytes = source.fill_buf()?;
        if bytes.is_empty() {
            return Ok(hex(digest.finish()));
        }

        let count = bytes.len();
        digest.update(bytes);
        source.consume(count);
    }
}

/// As [`sha256`], for a regular file.
pub fn sha256_of_file(path: &Path, cancel: &CancelToken) -> io::Result<String> {
    let file = files::open_regular(path)?;
    sha256(cancel.reader(file)).at("read", path)
}

/// A short, file-safe name for anything.
pub fn short(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..16].to_owned()
}

pub fn digest(bytes: &[u8]) -> Digest {
    blake3::hash(bytes).into()
}

pub fn digest_of_file(path: &Path, cancel: &CancelToken) -> io::Result<Digest> {
    let mut hasher = blake3::Hasher::new();
    File::open(path)
        .and_then(|file| hasher.update_reader(cancel.reader(file)))
        .at("read", path)?;
    Ok(hasher.finalize().into())
}

/// Digests what is read through it.
pub struct Hashing<R> {
    source: R,
    hasher: blake3::Hasher,
}

impl<R> Hashing<R> {
    pub fn new(source: R) -> Hashing<R> {
        let hasher = blake3::Hasher::new();
        Hashing { source, hasher }
    }

    pub fn digest(&self) -> Digest {
        self.hasher.finalize().into()
    }
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        Ok(count)
    }
}

/// Two lower-case digits for each byte.
pub fn hex(bytes: impl AsRef<[u8]>) -> String {
    const DIGITS: &[u8; 16] = b"0123456789abcdef";

    let mut text = String::with_capacity(2 * bytes.as_ref().len());
    for byte in bytes.as_ref() {
        text.push(DIGITS[usize::from(byte >> 4)].into());
        text.push(DIGITS[usize::from(byte & 15)].into());
    }
    text
}

/// Whether the text is just so many lower-case hex digits, as the names that are made here are.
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
        let bytes = text.as_ref();
        hasher.update(&(bytes.len() as u64).to_le_bytes());
        hasher.update(bytes);
    }

    hasher.finalize().to_hex()[..32].to_owned()
}

/// A number that no other process is likely to pick. Not for cryptography.
pub fn random() -> u64 {
    RandomState::new().hash_one(std::process::id())
}
