//! Asking a program its version.

use std::io::Read;
use std::path::Path;

use semver::Version;

use crate::host::env::Env;
use crate::host::files;
use crate::host::process::{Command, Owner, Stdio};
use crate::host::stamp::Stamp;
use crate::store::{Cached, Home, StatCache};

/// For a program that is only asked something.
pub(super) const PROBE_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(15);

/// The first dotted number in a program's output. nvcc gives its full one last, after a `V`.
pub fn parse(text: &str) -> Option<Version> {
    let text = text.split_once(", V").map_or(text, |(_, rest)| rest);
    // Compilers name their packager first: `gcc (Debian 12.2.0-14) 12.2.0`. Either will do.
    let numbers = text
        .split(|c: char| !c.is_ascii_digit() && c != '.')
        .map(|word| word.split('.').map_while(|part| part.parse().ok()).collect::<Vec<u64>>());
    let mut numbers = numbers.into_iter().filter(|parts| parts.len() > 1);
    numbers.next().map(|parts| Version::new(parts[0], parts[1], parts.get(2).copied().unwrap_or(0)))
}

impl Cached for Version {
    fn to_bytes(&self) -> Option<[u8; 32]> {
        format!("{:<32}", self.to_string()).as_bytes().try_into().ok()
    }

    fn from_bytes(bytes: [u8; 32]) -> Option<Version> {
        str::from_utf8(&bytes).ok()?.trim_end().parse().ok()
    }
}

/// Versions, remembered for as long as each program is unchanged.
pub struct Versions {
    memory: StatCache<Version>,
    own_tools: std::path::PathBuf,
    owner: Owner,
}

impl Versions {
    pub fn open(home: &Home, owner: &Owner) -> Versions {
        Versions {
            memory: StatCache::open(&home.path().join("versions")),
            own_tools: home.tools(),
            owner: owner.clone(),
        }
    }

    pub fn save(&mut self) {
        self.memory.save();
    }

    /// A script or a shim may start another program tomorrow, and be unchanged itself.
    fn speaks_for_itself(&self, program: &Path, real: &Path) -> bool {
        let mut start = [0; 2];
        let is_native = std::fs::File::open(real).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && (start == *b"\x7fE" || start == *b"MZ");
        let is_shim = program
            .iter()
            .any(|part| ["shims", ".cargo", "chocolatey", "snap"].iter().any(|name| part.eq_ignore_ascii_case(name)));
        let keeps_name = real
            .file_name()
            .zip(program.file_stem())
            .is_some_and(|(real, own)| real.to_string_lossy().contains(&*own.to_string_lossy()));
        program.starts_with(&self.own_tools) || (is_native && !is_shim && keeps_name)
    }

    pub fn of(&mut self, program: &Path, dir: &Path, env: &Env) -> Option<Version> {
        let real = files::canonical(program).ok()?;
        let (name, stamp) = (program.as_os_str().as_encoded_bytes(), Stamp::of(&real).ok()?);
        if let Some(known) = self.memory.get(name, &stamp) {
            return Some(known);
        }
        let owner = self.owner.with_timeout(PROBE_TIMEOUT);
        let ask = |word: &str| {
            let output = Command::new(program, dir, env).arg(word).run(&owner, Stdio::ANSWER).ok()?;
            // MSVC's programs answer any argument with their banner, and an error.
            let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
            parse(&said).filter(|_| output.exit.success() || said.contains("Microsoft (R)"))
        };
        let version = ask("--version").or_else(|| ask("version"));
        if let Some(version) = &version
            && self.speaks_for_itself(program, &real)
        {
            self.memory.set(name, &stamp, version);
        }
        version
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn real_programs_are_understood() {
        for (said, version) in [
            ("cmake version 3.31.6\n", "3.31.6"),
            ("1.13.0.git.kitware.jobserver-pipe-1\n", "1.13.0"),
            ("x86_64-linux-gnu-gcc-12 (Debian 12.2.0-14) 12.2.0", "12.2.0"),
            (
                "nvcc: NVIDIA (R)\nCopyright (c) 2005-2024\nCuda compilation tools, release 12.4, V12.4.131\nBuild cuda_12.4.r12.4",
                "12.4.131",
            ),
            ("Microsoft (R) C/C++ Optimizing Compiler Version 19.40.33811 for x64", "19.40.33811"),
            ("GNU Make 4.3", "4.3.0"),
        ] {
            assert_eq!(super::parse(said).unwrap().to_string(), version);
        }
        assert_eq!(super::parse("usage: tool 2"), None);
    }
}
