//! The one type for the name of a file below a root.

use std::borrow::{Borrow, Cow};
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Os, sys};

/// A path from some root, as git spells it: bytes, with `/` on every system. The root itself is the
/// empty path.
///
/// It sorts and hashes as its bytes do, so a set of these can be searched with a `&[u8]`. A file
/// outside the root has an absolute path here, or one that starts with `..`.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RelPath(Vec<u8>);

impl RelPath {
    /// `path` from `root`. A path outside the root stays whole.
    pub fn of(path: &Path, root: &Path) -> RelPath {
        RelPath::from(path.strip_prefix(root).unwrap_or(path))
    }

    /// The full path of the file.
    pub fn under(&self, root: &Path) -> PathBuf {
        root.join(self.as_path())
    }

    /// The path as the system takes it, still relative.
    pub fn as_path(&self) -> Cow<'_, Path> {
        sys::files::bytes_as_path(&self.0)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// `None` for a name that is not Unicode.
    pub fn to_str(&self) -> Option<&str> {
        str::from_utf8(&self.0).ok()
    }

    /// With U+FFFD for bytes that are not Unicode, so the text may name no file.
    pub fn to_string_lossy(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.0)
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// The folder that holds it. `None` for the root.
    pub fn parent(&self) -> Option<RelPath> {
        if self.is_root() {
            return None;
        }

        let end = memchr::memrchr(b'/', &self.0).unwrap_or(0);
        Some(RelPath::from(&self.0[..end]))
    }

    /// The last part.
    pub fn file_name(&self) -> &[u8] {
        match memchr::memrchr(b'/', &self.0) {
            Some(slash) => &self.0[slash + 1..],
            None => &self.0,
        }
    }

    /// What follows the last dot of the file's name, unless the name starts with that dot.
    pub fn extension(&self) -> Option<&[u8]> {
        let name = self.file_name();
        let dot = memchr::memrchr(b'.', name).filter(|&dot| dot > 0)?;
        Some(&name[dot + 1..])
    }

    /// The path of `name` in this folder.
    pub fn join(&self, name: impl AsRef<[u8]>) -> RelPath {
        if self.is_root() || self.0.ends_with(b"/") {
            RelPath([&self.0, name.as_ref()].concat())
        } else {
            RelPath([&self.0[..], b"/", name.as_ref()].concat())
        }
    }

    /// Whether this is `folder`, or lies at any depth in it.
    pub fn is_within(&self, folder: &RelPath) -> bool {
        self.bytes_from(folder).is_some()
    }

    /// The same file, named from `folder`. `None` unless it [`is_within`](Self::is_within) that.
    pub fn strip_prefix(&self, folder: &RelPath) -> Option<RelPath> {
        self.bytes_from(folder).map(RelPath::from)
    }

    fn bytes_from(&self, folder: &RelPath) -> Option<&[u8]> {
        let rest = self.0.strip_prefix(folder.as_bytes())?;
        if folder.is_root() || rest.is_empty() {
            return Some(rest);
        }
        rest.strip_prefix(b"/")
    }
}

/// For a path that is relative already.
impl From<&Path> for RelPath {
    fn from(path: &Path) -> RelPath {
        let mut bytes = path.as_os_str().as_encoded_bytes().to_vec();
        if Os::HERE == Os::Windows {
            for byte in bytes.iter_mut().filter(|byte| **byte == b'\\') {
                *byte = b'/';
            }
        }
        RelPath(bytes)
    }
}

impl From<Vec<u8>> for RelPath {
    fn from(bytes: Vec<u8>) -> RelPath {
        RelPath(bytes)
    }
}

impl From<&[u8]> for RelPath {
    fn from(bytes: &[u8]) -> RelPath {
        RelPath(bytes.to_vec())
    }
}

impl From<&str> for RelPath {
    fn from(text: &str) -> RelPath {
        RelPath(text.into())
    }
}

impl AsRef<[u8]> for RelPath {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Borrow<[u8]> for RelPath {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

/// For messages.
impl fmt::Display for RelPath {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.to_string_lossy())
    }
}

impl fmt::Debug for RelPath {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "\"{}\"", self.0.escape_ascii())
    }
}

/// As a string, or as a list of bytes if it is not Unicode.
impl Serialize for RelPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.to_str() {
            Some(text) => serializer.serialize_str(text),
            None => self.0.serialize(serializer),
        }
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Serialized {
    Text(String),
    Bytes(Vec<u8>),
}

impl<'de> Deserialize<'de> for RelPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<RelPath, D::Error> {
        Ok(RelPath(match Serialized::deserialize(deserializer)? {
            Serialized::Text(text) => text.into_bytes(),
            Serialized::Bytes(bytes) => bytes,
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_comes_apart_at_its_last_slash_and_dot() {
        let path = RelPath::default().join("a.d").join("b.tar.gz");

        assert_eq!(path.parent(), Some("a.d".into()));
        assert_eq!(path.file_name(), b"b.tar.gz");
        assert_eq!(path.extension(), Some(&b"gz"[..]));
        assert_eq!(RelPath::from("a.d/.git").extension(), None);
        assert_eq!(RelPath::from("a").parent().unwrap().parent(), None);
    }

    #[test]
    fn only_whole_parts_make_a_folder() {
        let path = RelPath::from("src/a.c");

        assert!(path.is_within(&RelPath::default()) && path.is_within(&path));
        assert!(!path.is_within(&"sr".into()));
        assert_eq!(path.strip_prefix(&"src".into()), Some("a.c".into()));
    }

    #[test]
    fn it_is_stored_as_a_string_and_never_with_a_loss() {
        let path = RelPath::from("é/a");

        assert_eq!(serde_json::to_string(&path).unwrap(), "\"é/a\"");
        assert_eq!(serde_json::from_str::<RelPath>("\"é/a\"").unwrap(), path);

        let odd = RelPath::from(vec![0xff]);
        let text = serde_json::to_string(&odd).unwrap();
        assert_eq!(serde_json::from_str::<RelPath>(&text).unwrap(), odd);
    }

    #[cfg(unix)]
    #[test]
    fn a_name_that_is_not_unicode_survives_the_way_to_a_path_and_back() {
        let root = Path::new("/root");
        let path = RelPath::from(&b"a\\b/\xff"[..]);

        assert_eq!(RelPath::of(&path.under(root), root), path);
    }
}
