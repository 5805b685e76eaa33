//! Reading and writing state files, each of which states the version of its format.

use std::io;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::files::{self, At};

/// One version of one kind of state file. See "Stored formats" in `docs/development.md`.
#[derive(Clone, Copy)]
pub struct Format {
    mark: VersionMark,
    version: u32,
}

#[derive(Clone, Copy)]
enum VersionMark {
    /// A first line such as `xtask-history 1`, of which this is the first word.
    FirstLine(&'static str),
    /// A `version` field in a JSON object.
    Field,
}

#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("it has version {found} of its format, and this xtask reads version {expected}")]
    OtherVersion { found: u32, expected: u32 },
    #[error("it does not state its format")]
    NoVersion,
    #[error(transparent)]
    Json(#[from] serde_json::Error),
}

impl From<FormatError> for io::Error {
    fn from(error: FormatError) -> io::Error {
        io::Error::new(io::ErrorKind::InvalidData, error)
    }
}

#[derive(Serialize, Deserialize)]
struct VersionField {
    version: u32,
}

#[derive(Serialize)]
struct WithVersionField<'a, T> {
    version: u32,
    #[serde(flatten)]
    value: &'a T,
}

impl Format {
    /// A file that starts with the line `<name> <version>`.
    pub const fn with_first_line(name: &'static str, version: u32) -> Format {
        Format {
            mark: VersionMark::FirstLine(name),
            version,
        }
    }

    /// A JSON object with a `version` field, which the stored type itself does not have.
    pub const fn with_version_field(version: u32) -> Format {
        Format {
            mark: VersionMark::Field,
            version,
        }
    }

    /// What comes before the body. For a format whose body is not JSON.
    pub fn header(&self) -> Vec<u8> {
        match self.mark {
            VersionMark::FirstLine(name) => format!("{name} {}\n", self.version).into_bytes(),
            VersionMark::Field => Vec::new(),
        }
    }

    /// What a file of this kind starts with, whatever its version.
    pub(super) fn signature(&self) -> Vec<u8> {
        match self.mark {
            VersionMark::FirstLine(name) => format!("{name} ").into_bytes(),
            VersionMark::Field => Vec::new(),
        }
    }

    /// Checks the version, and returns what follows the [`header`](Self::header).
    pub fn body<'a>(&self, bytes: &'a [u8]) -> Result<&'a [u8], FormatError> {
        let (found, body) = match self.mark {
            VersionMark::FirstLine(name) => {
                split_first_line(bytes, name).ok_or(FormatError::NoVersion)?
            }
            VersionMark::Field => (
                serde_json::from_slice::<VersionField>(bytes)?.version,
                bytes,
            ),
        };

        if found != self.version {
            return Err(FormatError::OtherVersion {
                found,
                expected: self.version,
            });
        }
        Ok(body)
    }

    pub fn encode(&self, value: &impl Serialize) -> Result<Vec<u8>, FormatError> {
        let mut bytes = self.header();
        match self.mark {
            VersionMark::FirstLine(_) => serde_json::to_writer(&mut bytes, value)?,
            VersionMark::Field => {
                let version = self.version;
                serde_json::to_writer(&mut bytes, &WithVersionField { version, value })?;
            }
        }
        Ok(bytes)
    }

    pub fn decode<T: DeserializeOwned>(&self, bytes: &[u8]) -> Result<T, FormatError> {
        Ok(serde_json::from_slice(self.body(bytes)?)?)
    }

    /// The file appears whole or not at all.
    pub fn write(&self, path: &Path, value: &impl Serialize) -> io::Result<()> {
        files::write_atomic(path, &self.encode(value)?)
    }

    /// `None` if there is no such file.
    pub fn read<T: DeserializeOwned>(&self, path: &Path) -> io::Result<Option<T>> {
        let Some(bytes) = files::if_present(std::fs::read(path)).at("read", path)? else {
            return Ok(None);
        };

        let value = self
            .decode(&bytes)
            .map_err(io::Error::from)
            .at("read", path)?;
        Ok(Some(value))
    }

    /// As [`read`](Self::read), for state whose loss costs only repeated work. A file that cannot
    /// be used counts as missing, and the debug log says why.
    pub fn read_if_usable<T: DeserializeOwned>(&self, path: &Path) -> Option<T> {
        self.read(path).unwrap_or_else(|error| {
            tracing::debug!("ignoring a state file: {error}");
            None
        })
    }
}

/// The version in a first line that starts with `name`, and what follows that line.
fn split_first_line<'a>(bytes: &'a [u8], name: &str) -> Option<(u32, &'a [u8])> {
    let rest = bytes.strip_prefix(name.as_bytes())?.strip_prefix(b" ")?;
    let end = memchr::memchr(b'\n', rest)?;
    let version = str::from_utf8(&rest[..end]).ok()?.parse().ok()?;
    Some((version, &rest[end + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Sample {
        count: u32,
    }

    const HEADED: Format = Format::with_first_line("xtask-sample", 2);
    const PLAIN: Format = Format::with_version_field(2);

    #[test]
    fn both_marks_are_written_and_read_back() {
        let sample = Sample { count: 7 };
        let cases = [
            (HEADED, "xtask-sample 2\n{\"count\":7}"),
            (PLAIN, r#"{"version":2,"count":7}"#),
        ];

        for (format, text) in cases {
            assert_eq!(format.encode(&sample).unwrap(), text.as_bytes());
            assert_eq!(format.decode::<Sample>(text.as_bytes()).unwrap(), sample);
        }
    }

    #[test]
    fn another_version_is_named_even_if_its_fields_differ() {
        let cases = [(HEADED, "xtask-sample 3\n[]"), (PLAIN, r#"{"version":3}"#)];

        for (format, text) in cases {
            let error = format.decode::<Sample>(text.as_bytes()).unwrap_err();
            assert!(matches!(error, FormatError::OtherVersion { found: 3, .. }));
        }
    }

    #[test]
    fn a_missing_file_is_none_and_a_damaged_one_an_error_that_names_it() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("sample");
        assert_eq!(HEADED.read::<Sample>(&path).unwrap(), None);

        std::fs::write(&path, "xtask-sample 2\n{\"cou").unwrap();
        let error = HEADED.read::<Sample>(&path).unwrap_err();
        assert!(error.to_string().contains("sample"));
        assert_eq!(HEADED.read_if_usable::<Sample>(&path), None);
    }
}
