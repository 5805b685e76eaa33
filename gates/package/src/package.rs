//! A package as its users get it: its files, links and folders.
//!
//! Paths in a package are text with `/`, from the package's top. They may come from an archive made
//! on another system, and are never opened here.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::rc::Rc;

use gates_host::binary::{Binary, BinaryFormat, BinaryKind, Symbols};
use gates_host::files::MOST_LINKS;

use crate::fatbin::DeviceCode;
use crate::library_names::LibraryNames;
use crate::wheel::Wheel;

#[derive(Default)]
pub(crate) struct Package {
    pub files: BTreeMap<String, PackageFile>,
    /// Each link's target, as it is written.
    pub links: BTreeMap<String, String>,
    pub folders: BTreeSet<String>,
    /// The size of the archive, or of all files of a folder.
    pub size: u64,
    /// A wheel's paths are those that pip gives its files.
    pub wheel: Option<Wheel>,
    /// The links of a wheel. pip writes each as a file that holds its target's name.
    pub flattened_links: Vec<String>,
    /// The length of all paths of folders, together.
    pub folder_name_bytes: usize,
}

#[derive(Clone)]
pub(crate) struct PackageFile {
    pub size: u64,
    /// Known only for a binary, and only if the package has modes.
    pub mode: Option<u32>,
    pub binary: Option<Binary>,
    /// Shared with the file's hard links.
    pub symbols: Rc<Symbols>,
    pub device_code: DeviceCode,
}

impl PackageFile {
    /// A file that is no binary.
    pub fn plain(size: u64) -> PackageFile {
        PackageFile {
            size,
            mode: None,
            binary: None,
            symbols: Rc::default(),
            device_code: DeviceCode::default(),
        }
    }

    /// An ELF library that is not meant to be linked to, and that Python would not import.
    pub fn is_plugin(&self) -> bool {
        let Some(binary) = &self.binary else {
            return false;
        };

        binary.format == BinaryFormat::Elf
            && binary.kind == BinaryKind::Library
            && binary.soname.is_none()
            && !self.symbols.is_python_module
    }

    pub fn opens_libraries(&self) -> bool {
        let mut names = self.symbols.needed.iter().map(|symbol| &symbol.name);
        names.any(|name| name == "dlopen" || name.starts_with("LoadLibrary"))
    }
}

/// A link that will lead nowhere on another machine.
#[derive(Debug)]
pub(crate) struct BrokenLink<'a> {
    link: &'a str,
    target: &'a str,
}

impl fmt::Display for BrokenLink<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let BrokenLink { link, target } = self;
        write!(
            f,
            "the link {link} leads to {target}, which is not in the package; put its target there, or name the link in `allow-dangling`"
        )
    }
}

impl Package {
    /// Each binary, with its path.
    pub fn binaries(&self) -> impl Iterator<Item = (&str, &Binary)> {
        self.files
            .iter()
            .filter_map(|(path, file)| Some((path.as_str(), file.binary.as_ref()?)))
    }

    /// The programs and shared libraries, without object files and the like.
    pub fn loadable_binaries(&self) -> impl Iterator<Item = (&str, &Binary)> {
        self.binaries()
            .filter(|(_, binary)| binary.kind != BinaryKind::NeverLoaded)
    }

    /// Whether it has something to run, to link or to include. A folder without any is most likely
    /// not the one that was meant.
    pub fn has_program_or_library(&self) -> bool {
        self.binaries().next().is_some()
            || self
                .files
                .keys()
                .any(|path| is_static_library_or_header(path))
    }

    /// Whether the file is a module that Python imports by its name.
    pub fn is_imported(&self, path: &str) -> bool {
        let name = name_of(path);
        let is_tagged =
            name.ends_with(".pyd") || name.contains(".cpython-") || name.contains(".abi3.");
        let is_plain = name.ends_with(".so") && !name.starts_with("lib");

        (is_tagged || is_plain) && self.files[path].symbols.is_python_module
    }

    /// The binary that `path` leads to, with its own path.
    pub fn binary_at(&self, path: &str) -> Option<(&str, &Binary)> {
        let (real, file) = self.files.get_key_value(&self.resolve(path)?)?;
        Some((real, file.binary.as_ref()?))
    }

    /// The path without links and `..`, whether or not it exists. `None` if it leaves the package,
    /// or cannot be followed.
    pub fn resolve(&self, path: &str) -> Option<String> {
        let mut resolved: Vec<&str> = Vec::new();
        let mut rest: Vec<&str> = path.rsplit('/').collect();
        let mut links_followed = 0;

        while let Some(part) = rest.pop() {
            match part {
                "" | "." => {}
                ".." if !self.folders.contains(&resolved.join("/")) => return None,
                ".." => {
                    resolved.pop()?;
                }
                name => resolved.push(name),
            }

            if let Some(target) = self.links.get(&resolved.join("/")) {
                links_followed += 1;
                if is_absolute(target) || links_followed > MOST_LINKS {
                    return None;
                }

                resolved.pop();
                rest.extend(target.rsplit('/'));
            }
        }

        Some(resolved.join("/"))
    }

    /// Adds the folders above it too, since an archive need not list them.
    pub fn add_folder(&mut self, mut folder: &str) {
        while !folder.is_empty() && self.folders.insert(folder.to_owned()) {
            self.folder_name_bytes += folder.len();
            folder = folder_of(folder);
        }
    }

    /// Leaves out those that are `allowed`.
    pub fn broken_links(&self, allowed: &LibraryNames) -> Vec<BrokenLink<'_>> {
        self.links
            .iter()
            .filter(|(link, _)| !self.exists(link) && !allowed.has_file(link))
            .map(|(link, target)| BrokenLink { link, target })
            .collect()
    }

    fn exists(&self, path: &str) -> bool {
        let Some(real) = self.resolve(path) else {
            return false;
        };

        let is_top = real.is_empty();
        is_top || self.files.contains_key(&real) || self.folders.contains(&real)
    }
}

/// By the rules of either system.
fn is_absolute(path: &str) -> bool {
    path.starts_with('/') || path.get(1..3) == Some(":/")
}

/// Empty for an entry at the top.
pub(crate) fn folder_of(path: &str) -> &str {
    match path.rsplit_once('/') {
        Some((folder, _)) => folder,
        None => "",
    }
}

/// Whether a file is a static library or a header. Those of C++ may have no ending.
fn is_static_library_or_header(path: &str) -> bool {
    const ENDINGS: [&str; 8] = [".a", ".lib", ".h", ".hh", ".hpp", ".hxx", ".cuh", ".cppm"];

    ENDINGS.iter().any(|ending| path.ends_with(ending))
        || path.rsplit('/').skip(1).any(|folder| folder == "include")
}

pub(crate) fn name_of(path: &str) -> &str {
    match path.rsplit_once('/') {
        Some((_, name)) => name,
        None => path,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_are_followed_as_the_kernel_would_and_never_out_of_the_package() {
        let mut package = Package::default();
        package.add_folder("a/lib");
        for (link, target) in [
            ("lib64", "a/lib"),
            ("a/lib/x.so", "x.so.1"),
            ("out", "../x"),
            ("abs", "/lib"),
            ("loop", "loop"),
        ] {
            package.links.insert(link.to_owned(), target.to_owned());
        }

        assert_eq!(
            package.resolve("a/../lib64/./x.so").unwrap(),
            "a/lib/x.so.1"
        );
        assert_eq!(package.resolve("lib64/../y").unwrap(), "a/y");
        for path in ["a/../../a", "none/../a", "out", "abs", "loop"] {
            assert_eq!(package.resolve(path), None, "{path}");
        }

        assert_eq!(package.broken_links(&LibraryNames::default()).len(), 4);
    }
}
