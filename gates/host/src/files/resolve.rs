//! Working out where a path leads, by its text or on disk.

use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use super::At;

/// Names are kept as text, in which U+FFFD stands for bytes that are no Unicode. These are the
/// paths that are written as `path` then.
pub fn written_as(path: &Path) -> Vec<PathBuf> {
    let mut found = vec![PathBuf::new()];
    for part in path {
        let Some(lossy) = part.to_str().filter(|text| is_lossy(text)) else {
            for folder in &mut found {
                folder.push(part);
            }
            continue;
        };

        for folder in std::mem::take(&mut found) {
            let mut entries = super::list(&folder).unwrap_or_default();
            entries.retain(|entry| entry.file_name().to_string_lossy() == lossy);
            found.extend(entries.iter().map(fs::DirEntry::path));
        }
    }
    found
}

pub fn is_lossy(name: &str) -> bool {
    name.contains(char::REPLACEMENT_CHARACTER)
}

/// The real path, as most Windows programs need it: without `\\?\`, and on the mapped drive that it
/// was reached by, since cmd.exe cannot work in a folder of a network share.
pub fn canonical(path: &Path) -> io::Result<PathBuf> {
    let real = fs::canonicalize(path).at("find", path)?;
    let Some(text) = real.to_str() else {
        return Ok(real);
    };
    Ok(usual_spelling(text, || MappedDrive::of(path)).into())
}

struct MappedDrive {
    /// Such as `Z:\`.
    letter: String,
    real_path: String,
}

impl MappedDrive {
    fn of(path: &Path) -> Option<MappedDrive> {
        let absolute = std::path::absolute(path).ok()?;
        let letter = absolute.to_str()?.get(..3)?;
        if !letter.ends_with(r":\") {
            return None;
        }

        let real_path = fs::canonicalize(letter).ok()?;
        Some(MappedDrive {
            letter: letter.to_owned(),
            real_path: real_path.to_str()?.to_owned(),
        })
    }
}

/// `drive` is asked only for a path on a network share.
fn usual_spelling(real: &str, drive: impl FnOnce() -> Option<MappedDrive>) -> String {
    let Some(network_path) = real.strip_prefix(r"\\?\UNC\") else {
        return real.strip_prefix(r"\\?\").unwrap_or(real).to_owned();
    };

    if let Some(drive) = drive()
        && let Some(inside) = real.strip_prefix(drive.real_path.trim_end_matches('\\'))
        && (inside.is_empty() || inside.starts_with('\\'))
    {
        return drive.letter + inside.trim_start_matches('\\');
    }
    format!(r"\\{network_path}")
}

/// Resolves `.` and `..` by the text alone.
pub fn normalize(path: &Path) -> PathBuf {
    let mut out = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir
                if matches!(out.components().next_back(), Some(Component::Normal(_))) =>
            {
                out.pop();
            }
            Component::ParentDir if out.has_root() => {}
            other => out.push(other),
        }
    }
    out
}

/// Where the entry itself is: links above it are resolved, and it is not followed.
pub fn locate(path: &Path) -> io::Result<PathBuf> {
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => Ok(canonical(parent)?.join(name)),
        _ => canonical(path),
    }
}

/// The way from `folder` to `path`, with `..` where it must go up. Both are absolute. A path on
/// another drive stays as it is.
pub fn relative(path: &Path, folder: &Path) -> PathBuf {
    let common = folder
        .iter()
        .zip(path)
        .take_while(|(one, other)| one == other)
        .count();
    if common == 0 {
        return path.to_owned();
    }

    let mut way = PathBuf::new();
    way.extend(folder.iter().skip(common).map(|_| ".."));
    way.extend(path.iter().skip(common));
    way
}

/// Where a link with this text leads in one step.
pub fn link_target(link: &Path, text: &Path) -> PathBuf {
    normalize(&link.parent().unwrap_or(link).join(text))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_path_on_a_mapped_drive_keeps_its_letter() {
        let spelt = |real| {
            super::usual_spelling(real, || {
                Some(super::MappedDrive {
                    letter: r"Z:\".to_owned(),
                    real_path: r"\\?\UNC\nas\work\".to_owned(),
                })
            })
        };

        assert_eq!(spelt(r"\\?\UNC\nas\work\a b\c"), r"Z:\a b\c");
        assert_eq!(spelt(r"\\?\UNC\nas\work"), r"Z:\");
        assert_eq!(spelt(r"\\?\UNC\nas\workshop\c"), r"\\nas\workshop\c");
        assert_eq!([spelt(r"\\?\C:\a"), spelt("/a")], [r"C:\a", "/a"]);
    }
}
