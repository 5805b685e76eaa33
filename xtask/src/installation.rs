//! How this binary came to its place, as far as its installer has left a note.

use std::path::{Path, PathBuf};

use gates_host::login::Login;
use gates_host::{files, hash, text};
use serde::Deserialize;
use tracing::debug;

pub const PACKAGE: &str = "xtask-gates";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Debug, PartialEq)]
pub enum Origin {
    /// By its name, from an index of Python packages.
    Index,
    /// A wheel at an address.
    Wheel {
        url: String,
    },
    /// A wheel on this machine.
    LocalWheel {
        sha256: String,
    },
    Git {
        url: String,
        commit: String,
    },
}

/// pip's and uv's `direct_url.json`, which a package from an index does not have.
#[derive(Deserialize)]
struct DirectUrl {
    url: String,
    vcs_info: Option<VcsInfo>,
    archive_info: Option<ArchiveInfo>,
}

#[derive(Deserialize)]
struct VcsInfo {
    commit_id: String,
}

#[derive(Deserialize)]
struct ArchiveInfo {
    hashes: Option<Hashes>,
}

#[derive(Deserialize)]
struct Hashes {
    sha256: Option<String>,
}

impl Origin {
    /// `None` for a binary that was copied, or built from a folder.
    pub fn of(binary: &Path) -> Option<Origin> {
        let prefix = binary.parent()?.parent()?;

        let origin = match wheel_metadata(prefix) {
            Some(metadata) => match files::read_if_readable(&metadata.join("direct_url.json")) {
                Some(json) => from_direct_url(serde_json::from_slice(&json).ok()?),
                None => Some(Origin::Index),
            },
            None => from_cargo(&text::read(&prefix.join(".crates.toml")).ok()?),
        };

        debug!(
            "the origin of {} is known: {}",
            binary.display(),
            origin.is_some()
        );
        origin
    }
}

/// The `.dist-info` folder of this version, among the Python packages of a prefix.
fn wheel_metadata(prefix: &Path) -> Option<PathBuf> {
    let mut parents = vec![prefix.to_owned(), prefix.join("Lib")];
    for entry in files::list(&prefix.join("lib")).unwrap_or_default() {
        parents.push(entry.path());
    }

    let name = format!("{}-{VERSION}.dist-info", PACKAGE.replace('-', "_"));
    for parent in parents {
        for packages in ["site-packages", "dist-packages"] {
            let metadata = parent.join(packages).join(&name);
            if metadata.is_dir() {
                return Some(metadata);
            }
        }
    }
    None
}

fn from_direct_url(direct: DirectUrl) -> Option<Origin> {
    let url = without_login(&direct.url);
    if let Some(vcs) = direct.vcs_info {
        let commit = vcs.commit_id;
        return Some(Origin::Git { url, commit });
    }

    if !url.ends_with(".whl") {
        return None;
    }

    let archive = direct.archive_info?;
    let Some(path) = url.strip_prefix("file://") else {
        return Some(Origin::Wheel { url });
    };

    // uv notes no hash, so the file must still be there.
    let noted = archive.hashes.and_then(|hashes| hashes.sha256);
    let sha256 = noted.or_else(|| sha256_of(path))?;
    Some(Origin::LocalWheel { sha256 })
}

/// `path` is that of a `file:` address.
fn sha256_of(path: &str) -> Option<String> {
    let path = percent_encoding::percent_decode_str(path)
        .decode_utf8()
        .ok()?;

    // On Windows, a slash stands before the drive.
    let on_drive = path
        .strip_prefix('/')
        .filter(|rest| Path::new(rest).is_absolute());
    let wheel = std::fs::File::open(on_drive.unwrap_or(&path)).ok()?;
    hash::sha256(wheel).ok()
}

/// Cargo lists each crate that it has installed as `"xtask 0.2.0 (git+URL?QUERY#COMMIT)"`.
fn from_cargo(crates: &str) -> Option<Origin> {
    let crates: toml::Table = crates.parse().ok()?;
    let start = format!("xtask {VERSION} (git+");

    let mut installed = crates.get("v1")?.as_table()?.keys();
    let source = installed.find_map(|name| name.strip_prefix(&start)?.strip_suffix(')'))?;
    let (address, commit) = source.rsplit_once('#')?;
    let url = address.split_once('?').map_or(address, |(url, _)| url);

    Some(Origin::Git {
        url: without_login(url),
        commit: commit.to_owned(),
    })
}

/// The address goes into a committed file. SSH's `git@` is no secret.
fn without_login(url: &str) -> String {
    match Login::find(url) {
        Some(login) if !url.starts_with("ssh://git@") => {
            url.replacen(login.site_with_login, &login.site, 1)
        }
        _ => url.to_owned(),
    }
}

/// Whether `uvx` or `pipx run` has put the binary into a cache, which may be pruned at any time.
pub fn is_in_a_cache(binary: &Path) -> bool {
    let Some(prefix) = binary.parent().and_then(Path::parent) else {
        return false;
    };

    // uv also marks each environment itself as a cache, so only the folders above that count.
    let mut above = prefix.ancestors().skip(1);
    wheel_metadata(prefix).is_some() && above.any(|folder| folder.join("CACHEDIR.TAG").exists())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origin_with(name: &str, content: &str) -> Option<Origin> {
        let prefix = tempfile::tempdir().unwrap();
        files::write_atomic(&prefix.path().join(name), content.as_bytes()).unwrap();
        Origin::of(&prefix.path().join("bin/xtask"))
    }

    fn git(url: &str) -> Option<Origin> {
        Some(Origin::Git {
            url: url.to_owned(),
            commit: "abc".to_owned(),
        })
    }

    #[test]
    fn cargo_tells_of_a_git_address_and_its_login_is_left_out() {
        let of = |source| {
            origin_with(
                ".crates.toml",
                &format!("[v1]\n'xtask {VERSION} ({source})' = ['xtask']"),
            )
        };

        assert_eq!(
            of("git+https://u:token@a.example/x?tag=v1#abc"),
            git("https://a.example/x")
        );
        assert_eq!(
            of("git+ssh://git@a.example/x#abc"),
            git("ssh://git@a.example/x")
        );
        assert_eq!(of("path+file:///src/xtask"), None);
    }

    #[test]
    fn pip_tells_of_an_index_an_address_or_a_file() {
        let metadata = format!("lib/python3.12/site-packages/xtask_gates-{VERSION}.dist-info");
        let of = |json| origin_with(&format!("{metadata}/direct_url.json"), json);

        assert_eq!(
            origin_with(&format!("{metadata}/RECORD"), ""),
            Some(Origin::Index)
        );
        assert_eq!(
            of(r#"{"url": "https://a.example/x", "vcs_info": {"commit_id": "abc"}}"#),
            git("https://a.example/x")
        );
        assert_eq!(
            of(r#"{"url": "https://a.example/x.whl", "archive_info": {}}"#),
            Some(Origin::Wheel {
                url: "https://a.example/x.whl".to_owned()
            })
        );
        assert_eq!(
            of(r#"{"url": "file:///gone.whl", "archive_info": {"hashes": {"sha256": "12"}}}"#),
            Some(Origin::LocalWheel {
                sha256: "12".to_owned()
            })
        );
        assert_eq!(
            of(r#"{"url": "file:///gone.whl", "archive_info": {}}"#),
            None
        );
        assert_eq!(of(r#"{"url": "file:///src", "dir_info": {}}"#), None);
    }
}
