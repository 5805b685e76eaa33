//! Reading a version out of what a program prints.

use std::time::Duration;

use semver::Version;

/// The time limit for a program that is only asked something.
pub(crate) const PROBE_TIMEOUT: Duration = Duration::from_secs(15);

/// The version in a program's answer: as a rule, its first dotted number.
///
/// When this changes, raise the number in `version_cache.rs`.
pub fn parse(text: &str) -> Option<Version> {
    // nvcc gives its full version last, after a `V`.
    let text = match text.split_once(", V") {
        Some((_, rest)) if starts_with_digit(rest) => rest,
        _ => text,
    };

    let first_line = text.trim_start().lines().next()?;
    first_dotted_number(&without_packager(first_line)).or_else(|| first_dotted_number(text))
}

/// Drops what is in parentheses, and the program's name too if the version follows them directly.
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

        let closes_after_name = c == ')' && depth == 0 && !outside.trim().contains(' ');
        if closes_after_name && starts_with_digit(line[index + 1..].trim_start()) {
            outside.clear();
        }
    }
    outside
}

pub(crate) fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
}

fn first_dotted_number(text: &str) -> Option<Version> {
    for word in text.split(|c: char| !c.is_ascii_digit() && c != '.') {
        let mut numbers = word.split('.').map_while(|part| part.parse::<u64>().ok());
        if let Some(major) = numbers.next()
            && let Some(minor) = numbers.next()
        {
            return Some(Version::new(major, minor, numbers.next().unwrap_or(0)));
        }
    }
    None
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
                "nvcc: NVIDIA (R)\nCopyright (c) 2005-2024\n\
                 Cuda compilation tools, release 12.4, V12.4.131\nBuild cuda_12.4.r12.4",
                "12.4.131",
            ),
            (
                "Microsoft (R) C/C++ Optimizing Compiler Version 19.40.33811 for x64",
                "19.40.33811",
            ),
            ("tool 1.4\nApache License, Version 2.0", "1.4.0"),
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
