//! What a wheel's name promises, and where pip puts its files.

use gates_host::binary::{self, Binary, BinaryFormat};

use crate::system::has_word;

/// The older names of manylinux, each with the minor version of its glibc.
const MANYLINUX_ALIASES: [(&str, u32); 3] = [
    ("manylinux1_", 5),
    ("manylinux2010_", 12),
    ("manylinux2014_", 17),
];

/// The libraries that manylinux promises, apart from glibc's and the compiler's.
const MANYLINUX_LIBRARIES: &str = "\
    libX11.so.6 libXext.so.6 libXrender.so.1 libICE.so.6 libSM.so.6 libGL.so.1 \
    libgobject-2.0.so.0 libgthread-2.0.so.0 libglib-2.0.so.0";

#[derive(Default)]
pub(crate) struct Wheel {
    /// Such as `cp312` or `py3`. This and the other tags are empty if the name has none.
    pub python: String,
    /// Such as `cp312`, `abi3` or `none`.
    pub abi: String,
    pub platforms: Vec<Platform>,
    /// Its Python code tells Windows where DLLs are, or loads some by their paths.
    pub locates_dlls: bool,
    /// Its Python code makes the symbols of some library available to all that are loaded later.
    pub shares_symbols: bool,
}

/// One of a wheel's platform tags.
pub(crate) struct Platform {
    pub tag: String,
    pub system: System,
    /// `None` for a processor that is not known here.
    machine: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum System {
    Any,
    Linux,
    /// With the minor version of the oldest glibc.
    Manylinux(u32),
    Musllinux,
    Windows,
    MacOs,
    Unknown,
}

impl Wheel {
    /// `None` unless the file is named as a wheel.
    pub fn named(file_name: &str) -> Option<Wheel> {
        let parts: Vec<&str> = file_name.strip_suffix(".whl")?.split('-').collect();
        let [_, _, .., python, abi, platforms] = parts[..] else {
            return Some(Wheel::default());
        };

        Some(Wheel {
            python: python.to_owned(),
            abi: abi.to_owned(),
            platforms: platforms.split('.').map(Platform::parse).collect(),
            ..Wheel::default()
        })
    }

    /// Where pip puts an entry, from the top of a virtual environment.
    pub fn installed_path(&self, parts: &[&str]) -> String {
        let site_packages = self.site_packages();
        let scripts = if self.is_for_windows() {
            "Scripts"
        } else {
            "bin"
        };

        let mut path = parts.to_vec();
        match parts {
            [data, kind, ..] if data.ends_with(".data") => {
                let folder = match *kind {
                    "platlib" | "purelib" => Some(site_packages.as_str()),
                    "scripts" => Some(scripts),
                    "headers" => Some("include"),
                    _ => None,
                };
                path.splice(..2, folder);
            }
            _ => path.insert(0, &site_packages),
        }
        path.join("/")
    }

    /// A wheel for several versions of Python cannot count on the version in this path.
    fn site_packages(&self) -> String {
        if self.is_for_windows() {
            return "Lib/site-packages".to_owned();
        }

        let minor = self
            .only_python()
            .and_then(|version| version.strip_prefix('3'));
        let minor = minor.unwrap_or("X");
        format!("lib/python3.{minor}/site-packages")
    }

    /// The one CPython on which the wheel installs, as `312` or `313t`.
    pub fn only_python(&self) -> Option<&str> {
        let tag = if self.abi == "none" {
            &self.python
        } else {
            &self.abi
        };
        tag.strip_prefix("cp")
            .filter(|version| !version.contains('.'))
    }

    fn is_for_windows(&self) -> bool {
        let mut platforms = self.platforms.iter();
        platforms.any(|platform| platform.system == System::Windows)
    }

    /// False for a file that is there for other machines, as a debugger has them.
    pub fn is_for(&self, binary: &Binary) -> bool {
        self.platforms.is_empty() || self.platforms.iter().any(|platform| platform.runs(binary))
    }

    /// Whether every machine on which the wheel installs has this library. `is_usual` says that
    /// most do.
    pub fn can_count_on(&self, name: &str, is_usual: bool) -> bool {
        if comes_with_python(name) {
            return true;
        }
        if self.platforms.is_empty() {
            return is_usual;
        }

        self.platforms.iter().all(|platform| match platform.system {
            System::Manylinux(minor) => match name {
                "libcrypt.so.1" => false,
                "libexpat.so.1" => minor >= 12,
                "libmvec.so.1" => minor >= 24,
                _ => is_usual || has_word(MANYLINUX_LIBRARIES, name),
            },
            System::Musllinux => match name {
                "libstdc++.so.6" | "libgcc_s.so.1" | "libatomic.so.1" => false,
                _ => is_usual || name == "libc.so",
            },
            _ => is_usual,
        })
    }
}

impl Platform {
    fn parse(tag: &str) -> Platform {
        let (system, processor) = system_and_processor(tag).unwrap_or((System::Unknown, ""));
        let format = match system {
            System::Windows => BinaryFormat::Pe,
            _ => BinaryFormat::Elf,
        };

        Platform {
            tag: tag.to_owned(),
            system,
            machine: binary::machine_named(format, processor),
        }
    }

    /// True also where that cannot be told.
    pub fn runs(&self, binary: &Binary) -> bool {
        self.system != System::MacOs && self.machine.is_none_or(|it| it == binary.machine)
    }
}

fn system_and_processor(tag: &str) -> Option<(System, &str)> {
    for (alias, minor) in MANYLINUX_ALIASES {
        if let Some(processor) = tag.strip_prefix(alias) {
            return Some((System::Manylinux(minor), processor));
        }
    }

    if let Some(rest) = tag.strip_prefix("manylinux_2_") {
        let (minor, processor) = rest.split_once('_')?;
        Some((System::Manylinux(minor.parse().ok()?), processor))
    } else if let Some(rest) = tag.strip_prefix("musllinux_1_") {
        Some((System::Musllinux, rest.split_once('_')?.1))
    } else if let Some(processor) = tag.strip_prefix("linux_") {
        Some((System::Linux, processor))
    } else if let Some(processor) = tag.strip_prefix("win") {
        Some((System::Windows, processor.trim_start_matches('_')))
    } else if tag.starts_with("macosx_") {
        Some((System::MacOs, ""))
    } else {
        (tag == "any").then_some((System::Any, ""))
    }
}

fn comes_with_python(name: &str) -> bool {
    let name = name.to_lowercase();
    name.ends_with(".dll") && (name.starts_with("python3") || name.starts_with("vcruntime140"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_platform_of_a_name_is_read() {
        let name = "a-1-2build-cp312-abi3-manylinux2014_x86_64.manylinux_2_28_x86_64.win32.whl";
        let wheel = Wheel::named(name).unwrap();

        let systems: Vec<_> = wheel.platforms.iter().map(|it| it.system).collect();
        assert_eq!(
            systems,
            [
                System::Manylinux(17),
                System::Manylinux(28),
                System::Windows
            ]
        );
        assert!(wheel.platforms.iter().all(|it| it.machine.is_some()));
        assert_eq!(wheel.only_python(), None);
    }

    #[test]
    fn files_go_where_pip_puts_them() {
        let wheel = Wheel::named("a-1-cp313-cp313t-linux_x86_64.whl").unwrap();
        for (entry, path) in [
            ("a/x.so", "lib/python3.13t/site-packages/a/x.so"),
            (
                "a-1.data/platlib/x.so",
                "lib/python3.13t/site-packages/x.so",
            ),
            ("a-1.data/scripts/x", "bin/x"),
            ("a-1.data/data/lib/x.so", "lib/x.so"),
        ] {
            let parts: Vec<&str> = entry.split('/').collect();
            assert_eq!(wheel.installed_path(&parts), path);
        }
    }
}
