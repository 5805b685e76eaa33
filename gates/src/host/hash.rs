//! Digests: SHA-256 where others must check them, and BLAKE3 for our own keys.

use std::io::{self, Read};

use sha2::Digest;

pub fn sha256(source: impl Read) -> io::Result<String> {
    let mut digest = sha2::Sha256::new();
    io::copy(&mut io::BufReader::with_capacity(128 << 10, source), &mut digest)?;
    Ok(format!("{:x}", digest.finalize()))
}

/// A short, file-safe name for anything.
pub fn short(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..16].to_owned()
}

pub fn digest(bytes: &[u8]) -> [u8; 32] {
    blake3::hash(bytes).into()
}

pub fn digest_of(source: impl Read) -> io::Result<[u8; 32]> {
    Ok(blake3::Hasher::new().update_reader(source)?.finalize().into())
}

pub fn hex(digest: [u8; 32]) -> String {
    blake3::Hash::from(digest).to_hex().to_string()
}

/// A name for a list of texts that no other list has.
pub fn of_texts(texts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hasher = blake3::Hasher::new();
    for text in texts {
        hasher.update(&(text.as_ref().len() as u64).to_le_bytes()).update(text.as_ref());
    }
    hasher.finalize().to_hex()[..32].to_owned()
}
