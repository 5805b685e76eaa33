//! A package as its users get it: its files, its binaries, and what happens when those are loaded.
//! Nothing here runs a binary. `bundle` and `audit` are built on this.

pub mod archive;
pub mod audit;
pub mod bundle;
mod fatbin;
mod loader;
mod read;
pub mod system;

use std::collections::{BTreeMap, BTreeSet};

pub use self::fatbin::DeviceCode;
pub use self::loader::{LibraryNames, LoadError, Loading};
use gates_host::binary::Binary;

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

#[derive(Default)]
pub struct Package {
    /// By their paths from the package's top, with `/`.
    pub files: BTreeMap<String, PackageFile>,
    /// Each link's target, as it is written.
    pub links: BTreeMap<String, String>,
    pub folders: BTreeSet<String>,
    /// Of the archive, or of all files of a folder.
    pub size: u64,
    pub is_wheel: bool,
}

#[derive(Clone)]
pub struct PackageFile {
    pub size: u64,
    /// Where the package has modes.
    pub mode: Option<u32>,
    pub binary: Option<Binary>,
    pub device_code: DeviceCode,
}

impl PackageFile {
    /// One that is no binary.
    pub fn plain(size: u64) -> PackageFile {
        PackageFile {
            size,
            mode: None,
            binary: None,
            device_code: DeviceCode::default(),
        }
    }
}

impl Package {
    pub fn binaries(&self) -> impl Iterator<Item = (&str, &Binary)> {
        self.files
            .iter()
            .filter_map(|(path, file)| Some((path.as_str(), file.binary.as_ref()?)))
    }

    /// The path without links and `..`, whether or not it exists. `None` if it leaves the package, or cannot be followed.
    pub fn resolve(&self, path: &str) -> Option<String> {
        let mut resolved: Vec<&str> = Vec::new();
        let mut rest: Vec<&str> = path.rsplit('/').collect();
        let mut followed = 0;
        while let Some(part) = rest.pop() {
            match part {
                "" | "." => {}
                ".." if !self.folders.contains(&resolved.join("/")) => return None,
                ".." => drop(resolved.pop()?),
                name => resolved.push(name),
            }
            if let Some(target) = self.links.get(&resolved.join("/")) {
                followed += 1;
                if is_absolute(target) || followed > MOST_LINKS {
                    return None;
                }

                resolved.pop();
                rest.extend(target.rsplit('/'));
            }
        }

        Some(resolved.join("/"))
    }

    /// Notes the folders above a path too, since an archive need not list them.
    pub fn add_folder(&mut self, mut folder: &str) {
        while !folder.is_empty() && self.folders.insert(folder.to_owned()) {
            folder = split_path(folder).0;
        }
    }

    /// A line for each link that will lead nowhere on another machine.
    pub fn describe_broken_links(&self) -> Vec<String> {
        let exists = |path: String| {
            path.is_empty() || self.files.contains_key(&path) || self.folders.contains(&path)
        };

        let broken = self
            .links
            .iter()
            .filter(|(link, _)| !self.resolve(link).is_some_and(exists));
        broken
            .map(|(link, target)| {
                format!("the link {link} leads to {target}, which is not in the package")
            })
            .collect()
    }
}

/// By the rules of either system.
fn is_absolute(path: &str) -> bool {
    path.starts_with('/') || path.get(1..3) == Some(":/")
}

/// A path's folder, and its last part.
pub fn split_path(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_are_followed_as_the_kernel_would_and_never_out_of_the_package() {
        let links = [
            ("lib64", "a/lib"),
            ("a/lib/x.so", "x.so.1"),
            ("out", "../x"),
            ("abs", "/lib"),
            ("loop", "loop"),
        ];
        let links = links
            .into_iter()
            .map(|(link, target)| (link.to_owned(), target.to_owned()))
            .collect();
        let mut package = Package {
            links,
            ..Package::default()
        };
        package.add_folder("a/lib");
        assert_eq!(
            package.resolve("a/../lib64/./x.so").unwrap(),
            "a/lib/x.so.1"
        );
        assert_eq!(package.resolve("lib64/../y").unwrap(), "a/y");

        for path in ["a/../../a", "none/../a", "out", "abs", "loop"] {
            assert_eq!(package.resolve(path), None, "{path}");
        }

        assert_eq!(package.describe_broken_links().len(), 4);
    }
}
