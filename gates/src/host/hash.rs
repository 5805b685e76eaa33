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
