//! Asking a program its version.

use std::ffi::OsStr;
use std::io::Read;
use std::path::Path;

use semver::Version;

use gates_host::env::Env;
use gates_host::files;
use gates_host::process::{Command, Owner, Stdio};
use gates_host::stamp::Stamp;
use gates_host::store::{Home, StatCache};

/// For a program that is only asked something.
pub(super) const PROBE_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(15);

const SHIM_FOLDERS: [&str; 4] = ["shims", ".cargo", "chocolatey", "snap"];

/// The version in a program's answer: as a rule, its first dotted number.
pub fn parse(text: &str) -> Option<Version> {
    // nvcc gives its full one last, after a `V`.
    let text = text.split_once(", V").map_or(text, |(_, rest)| rest);
    let first_line = text.trim_start().lines().next().unwrap_or_default();
    first_dotted_number(&without_packager(first_line)).or_else(|| first_dotted_number(text))
}

/// In `qnx7.1.0-g++ (Buildroot 2022.08) 11.3.0` only the last number is the compiler's.
fn without_packager(line: &str) -> String {
    let mut outside = String::new();
    let mut depth = 0_usize;
    for (index, c) in line.char_indices() {
        match c {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ if depth == 0 => outside.push(c),
            _ => {}
        }

        let is_after_name = c == ')' && depth == 0 && !outside.trim().contains(' ');
        if is_after_name
            && line[index + 1..]
                .trim_start()
                .starts_with(|next: char| next.is_ascii_digit())
        {
            outside.clear();
        }
    }
    outside
}

fn first_dotted_number(text: &str) -> Option<Version> {
    let words = text.split(|c: char| !c.is_ascii_digit() && c != '.');
    let mut numbers = words.map(|word| {
        word.split('.')
            .map_while(|part| part.parse().ok())
            .collect::<Vec<u64>>()
    });
    let parts = numbers.find(|parts| parts.len() > 1)?;
    Some(Version::new(
        parts[0],
        parts[1],
        parts.get(2).copied().unwrap_or(0),
    ))
}

/// Versions, cached for as long as each program is unchanged.
pub struct Versions {
    home: Home,
    owner: Owner,
    /// Opened on first use.
    cache: Option<StatCache<Version>>,
}

impl Versions {
    pub fn new(home: &Home, owner: &Owner) -> Versions {
        Versions {
            home: home.clone(),
            owner: owner.clone(),
            cache: None,
        }
    }

    fn cache(&mut self) -> &mut StatCache<Version> {
        self.cache
            .get_or_insert_with(|| StatCache::open(&self.home.path().join("versions")))
    }

    pub fn save(&mut self) {
        if let Some(cache) = &mut self.cache {
            cache.save();
        }
    }

    /// Starts the program, unless its last answer still holds.
    pub fn ask(&mut self, program: &Path, dir: &Path, env: &Env) -> Option<Version> {
        let real = files::canonical(program).ok()?;

        // Opened before the stamp is taken, as a `StatCache` must be.
        self.cache();
        let stamp = Stamp::of(&real).ok()?;
        if let Some(known) = self.cache().get(&name_of(program), &stamp) {
            return Some(known);
        }

        let owner = self.owner.with_timeout(PROBE_TIMEOUT);
        let command = Command::find(program, dir, env).ok()?;
        let ask = |word: &str| answer_of(&command.clone().arg(word), &owner);
        let version = ask("--version").or_else(|| ask("version"))?;
        if program.starts_with(self.home.tools()) || !may_start_another(program, &real) {
            self.cache().set(&name_of(program), &stamp, &version);
        } else if self.last_seen(program).as_ref() != Some(&version) {
            self.cache()
                .set(&last_seen_name_of(program), &stamp, &version);
        }
        Some(version)
    }

    /// What the program answered last, without starting it. For a script or a shim, that may be out of date.
    pub fn last_seen(&mut self, program: &Path) -> Option<Version> {
        let stamp = Stamp::of(&files::canonical(program).ok()?).ok()?;
        let cache = self.cache();
        cache
            .get(&name_of(program), &stamp)
            .or_else(|| cache.get(&last_seen_name_of(program), &stamp))
    }
}

/// The number rises when `parse` changes, so that older readings are not used.
fn name_of(program: &Path) -> Vec<u8> {
    [b"2\0", program.as_os_str().as_encoded_bytes()].concat()
}

fn last_seen_name_of(program: &Path) -> Vec<u8> {
    [b"last seen\0", &name_of(program)[..]].concat()
}

fn answer_of(question: &Command, owner: &Owner) -> Option<Version> {
    let output = question.run(owner, Stdio::ANSWER).ok()?;
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();

    // MSVC's programs answer any argument with their banner, and an error.
    if output.exit.success() || said.contains("Microsoft (R)") {
        parse(&said)
    } else {
        None
    }
}

/// A script or a shim may start another program tomorrow, and be unchanged itself.
fn may_start_another(program: &Path, real: &Path) -> bool {
    let mut start = [0; 2];
    let was_read = std::fs::File::open(real)
        .and_then(|mut file| file.read_exact(&mut start))
        .is_ok();
    let is_native = was_read && (start == *b"\x7fE" || start == *b"MZ");
    let holds_shims = |folder: &OsStr| {
        SHIM_FOLDERS
            .iter()
            .any(|name| folder.eq_ignore_ascii_case(name))
    };

    let own_name = program.file_stem().unwrap_or_default().to_string_lossy();
    let is_link_to_another = !real
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .contains(&*own_name);
    !is_native || program.iter().any(holds_shims) || is_link_to_another
}

#[cfg(test)]
mod tests {
    #[test]
    fn real_programs_are_understood() {
        for (said, version) in [
            ("cmake version 3.31.6\n", "3.31.6"),
            ("1.13.0.git.kitware.jobserver-pipe-1\n", "1.13.0"),
            (
                "x86_64-linux-gnu-gcc-12 (Debian 12.2.0-14) 12.2.0",
                "12.2.0",
            ),
            (
                "nvcc: NVIDIA (R)\nCopyright (c) 2005-2024\nCuda compilation tools, release 12.4, V12.4.131\nBuild cuda_12.4.r12.4",
                "12.4.131",
            ),
            (
                "Microsoft (R) C/C++ Optimizing Compiler Version 19.40.33811 for x64",
                "19.40.33811",
            ),
            ("GNU Make 4.3", "4.3.0"),
            ("gcc (crosstool-NG 1.26.0) 13.2.0", "13.2.0"),
            (
                "aarch64-buildroot-linux-gnu-g++.br_real (Buildroot 2022.08) 11.3.0",
                "11.3.0",
            ),
            (
                "arm-none-eabi-gcc (Arm GNU Toolchain 13.2.rel1 (Build arm-13.7)) 13.2.1 20231009",
                "13.2.1",
            ),
            ("aarch64-unknown-nto-qnx7.1.0-g++ (GCC) 8.3.0", "8.3.0"),
            ("gcc (GCC) 8.5.0 20210514 (Red Hat 8.5.0-4)", "8.5.0"),
            ("Android (based on r1.2) clang version 17.0.2", "17.0.2"),
            ("\nnvc++ 24.5-1 64-bit target on x86-64 Linux", "24.5.0"),
            ("tool (version 1.2.3)\nApache 2.0", "1.2.3"),
        ] {
            assert_eq!(super::parse(said).unwrap().to_string(), version);
        }
        assert_eq!(super::parse("usage: tool 2"), None);
    }
}
