//! GPU architectures, as CMake spells them.

use std::fmt;

/// A compute capability, such as `86`, `90a` or `100f`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Architecture {
    pub number: u32,
    /// `a` for code that only this one GPU runs, and `f` for code that only its family does.
    pub variant: Option<char>,
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.number, String::from_iter(self.variant))
    }
}

/// The code that a binary holds for an architecture.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CodeKind {
    /// `-real`
    MachineCode,
    /// `-virtual`
    Ptx,
    Both,
}

/// Reads a list such as `80-real;90a`.
pub fn parse_architectures(list: &str) -> Option<Vec<(Architecture, CodeKind)>> {
    list.split(';').map(str::trim).map(parse_entry).collect()
}

fn parse_entry(entry: &str) -> Option<(Architecture, CodeKind)> {
    let (name, kind) = match entry.split_once('-') {
        None => (entry, CodeKind::Both),
        Some((name, "real")) => (name, CodeKind::MachineCode),
        Some((name, "virtual")) => (name, CodeKind::Ptx),
        Some(_) => return None,
    };

    let (digits, variant) = match name.strip_suffix(['a', 'f']) {
        Some(digits) => (digits, name.chars().last()),
        None => (name, None),
    };

    let number = digits.parse().ok()?;
    if number < 10 {
        return None;
    }

    Some((Architecture { number, variant }, kind))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cmakes_spellings_are_read_and_others_refused() {
        let read = parse_architectures("80-real; 90a;100f-virtual").unwrap();
        let read = Vec::from_iter(
            read.iter()
                .map(|(architecture, kind)| format!("{architecture} {kind:?}")),
        );
        assert_eq!(read, ["80 MachineCode", "90a Both", "100f Ptx"]);
        for list in [
            "", "sm_80", "8.6", "8", "all", "native", "80-", "80+PTX", "80,86", "90b",
        ] {
            assert_eq!(parse_architectures(list), None, "{list}");
        }
    }
}
