//! The device code in a binary. NVIDIA does not document the format, so tests compare this with cuobjdump.
//!
//! A section holds containers, one for each source file or device link. A container holds entries, one for each
//! architecture and kind of code. All numbers are little-endian, and only payloads are ever compressed.

use std::collections::BTreeSet;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use gates_config::Architecture;
use gates_host::binary::{Damage, FatbinSection};

const MAGIC: u64 = 0xBA55_ED50;
const CONTAINER_HEADER_BYTES: u64 = 16;
/// Entries of CUDA 4 have no more than this.
const SHORTEST_ENTRY_HEADER: u64 = 48;
const ENTRY_HEADER_BYTES: u64 = 64;

const PTX: u64 = 1;
const MACHINE_CODE: u64 = 2;

const DEBUG: u64 = 0x2;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
const VARIANT_A: u64 = 0x10_0000;
const VARIANT_F: u64 = 0x20_0000;

/// Code without a kernel is a few kilobytes of headers. Anything above this is not looked into.
const LARGEST_WITHOUT_KERNELS: u64 = 64 << 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Targets {
    pub machine_code: BTreeSet<Architecture>,
    pub ptx: BTreeSet<Architecture>,
}

#[derive(Clone, Debug, Default)]
pub struct DeviceCode {
    /// Of all containers that hold a kernel.
    pub targets: Targets,
    /// Of those that have machine code, the architectures for which all of them have it.
    pub machine_code_throughout: Option<BTreeSet<Architecture>>,
    /// Some of it was compiled with `-G`.
    pub has_debug_code: bool,
}

struct Entry {
    kind: u64,
    architecture: Architecture,
    flags: u64,
    payload: Range<u64>,
    /// These two are set only for a compressed payload.
    packed_size: u64,
    unpacked_size: u64,
}

impl DeviceCode {
    pub fn read(
        mut file: impl Read + Seek,
        sections: &[FatbinSection],
        is_linked: bool,
    ) -> io::Result<DeviceCode> {
        let mut code = DeviceCode::default();
        for section in sections {
            // What was not linked for the device cannot run, but the driver can still compile and link its PTX.
            let counts_machine_code = !(is_linked && section.is_relocatable);
            let mut rest = section.bytes.clone();
            while let Some(mut entries) = next_container(&mut file, &mut rest)? {
                entries.retain(|entry| {
                    entry.kind == PTX || (entry.kind == MACHINE_CODE && counts_machine_code)
                });
                // A link by nvcc adds an empty container for its default architecture.
                if has_kernels(&mut file, &entries)? {
                    code.add(&entries);
                }
            }
        }
        Ok(code)
    }

    pub fn is_empty(&self) -> bool {
        self.targets == Targets::default()
    }

    fn add(&mut self, container: &[Entry]) {
        let of_kind = |kind| {
            container
                .iter()
                .filter(move |entry| entry.kind == kind)
                .map(|entry| entry.architecture)
        };

        self.targets.ptx.extend(of_kind(PTX));
        self.has_debug_code |= container.iter().any(|entry| entry.flags & DEBUG != 0);
        let machine_code: BTreeSet<Architecture> = of_kind(MACHINE_CODE).collect();
        if !machine_code.is_empty() {
            self.targets.machine_code.extend(&machine_code);
            let throughout = self
                .machine_code_throughout
                .get_or_insert_with(|| machine_code.clone());
            throughout.retain(|architecture| machine_code.contains(architecture));
        }
    }
}

fn damaged(what: &str, offset: u64) -> io::Error {
    Damage(format!("its device code has {what} at byte {offset}")).into()
}

fn bytes_at(file: &mut (impl Read + Seek), start: u64, size: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; size as usize];
    file.seek(SeekFrom::Start(start))?;
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}

/// Zero for a field that the header is too short to have.
fn field(header: &[u8], bytes: Range<usize>) -> u64 {
    header
        .get(bytes)
        .unwrap_or_default()
        .iter()
        .rev()
        .fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// Splits the next record off `rest`, and returns what follows its header.
fn take_record(rest: &mut Range<u64>, header_size: u64, body_size: u64) -> io::Result<Range<u64>> {
    let start = rest.start.saturating_add(header_size);
    match start.checked_add(body_size) {
        Some(end) if end <= rest.end => {
            rest.start = end;
            Ok(start..end)
        }
        _ => Err(damaged("a part that is cut short", rest.start)),
    }
}

fn next_container(
    file: &mut (impl Read + Seek),
    rest: &mut Range<u64>,
) -> io::Result<Option<Vec<Entry>>> {
    while !rest.is_empty() {
        // Linkers put zeros between containers: a few to align them, and whole pages to link incrementally.
        let header = bytes_at(file, rest.start, (rest.end - rest.start).min(4096))?;
        let padding = header.iter().take_while(|&&byte| byte == 0).count() as u64;
        if padding > 0 {
            rest.start += padding;
            continue;
        }

        let magic = field(&header, 0..4);
        let header_size = field(&header, 6..8);
        let body_size = field(&header, 8..16);
        if magic != MAGIC || header_size < CONTAINER_HEADER_BYTES {
            return Err(damaged("no known header", rest.start));
        }

        let mut body = take_record(rest, header_size, body_size)?;
        let mut entries = Vec::new();
        while !body.is_empty() {
            entries.push(next_entry(file, &mut body)?);
        }

        return Ok(Some(entries));
    }
    Ok(None)
}

fn next_entry(file: &mut (impl Read + Seek), rest: &mut Range<u64>) -> io::Result<Entry> {
    let header = bytes_at(
        file,
        rest.start,
        (rest.end - rest.start).min(ENTRY_HEADER_BYTES),
    )?;
    let header_size = field(&header, 4..8);
    let flags = field(&header, 40..48);
    if header_size < SHORTEST_ENTRY_HEADER {
        return Err(damaged("no known header", rest.start));
    }

    let variant = if flags & VARIANT_A != 0 {
        Some('a')
    } else if flags & VARIANT_F != 0 {
        Some('f')
    } else {
        None
    };

    Ok(Entry {
        kind: field(&header, 0..2),
        architecture: Architecture {
            number: field(&header, 28..32) as u32,
            variant,
        },
        flags,
        payload: take_record(rest, header_size, field(&header, 8..16))?,
        packed_size: field(&header, 16..20),
        unpacked_size: field(&header, 56..64),
    })
}

fn has_kernels(file: &mut (impl Read + Seek), container: &[Entry]) -> io::Result<bool> {
    for entry in container {
        let Some(code) = small_payload(file, entry)? else {
            return Ok(true);
        };

        // Each function of a cubin has a section of its own.
        let signs: &[&str] = if entry.kind == PTX {
            &[".entry", ".func"]
        } else {
            &[".text."]
        };

        if signs
            .iter()
            .any(|sign| memchr::memmem::find(&code, sign.as_bytes()).is_some())
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// `None` for one that is too large to be empty.
fn small_payload(file: &mut (impl Read + Seek), entry: &Entry) -> io::Result<Option<Vec<u8>>> {
    let size = entry.payload.end - entry.payload.start;
    let is_packed = entry.flags & (LZ4 | ZSTD) != 0;
    if size > LARGEST_WITHOUT_KERNELS
        || (is_packed && entry.unpacked_size > LARGEST_WITHOUT_KERNELS)
    {
        return Ok(None);
    }

    if !is_packed {
        return bytes_at(file, entry.payload.start, size).map(Some);
    }

    let packed = bytes_at(file, entry.payload.start, entry.packed_size.min(size))?;
    let unpacked = if entry.flags & ZSTD != 0 {
        zstd::bulk::decompress(&packed, entry.unpacked_size as usize).ok()
    } else {
        lz4_flex::block::decompress(&packed, entry.unpacked_size as usize).ok()
    };

    unpacked
        .map(Some)
        .ok_or_else(|| damaged("a part that cannot be unpacked", entry.payload.start))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(kind: u64, number: u32, flags: u64, code: &str) -> Vec<u8> {
        let payload = match flags & (LZ4 | ZSTD) {
            LZ4 => lz4_flex::block::compress(code.as_bytes()),
            ZSTD => zstd::bulk::compress(code.as_bytes(), 1).unwrap(),
            _ => code.as_bytes().to_vec(),
        };

        let size = payload.len() as u64;
        let words = [
            kind | 64 << 32,
            size,
            size,
            u64::from(number) << 32,
            0,
            flags,
            0,
            code.len() as u64,
        ];
        [words.map(u64::to_le_bytes).concat(), payload].concat()
    }

    fn container(entries: &[Vec<u8>]) -> Vec<u8> {
        let header = [MAGIC | 1 << 32 | 16 << 48, entries.concat().len() as u64];
        [header.map(u64::to_le_bytes).concat(), entries.concat()].concat()
    }

    fn sample() -> Vec<u8> {
        [
            container(&[entry(MACHINE_CODE, 52, ZSTD | DEBUG, "no kernel")]),
            vec![0; 5000],
            container(&[
                entry(MACHINE_CODE, 80, LZ4, ".text.k"),
                entry(MACHINE_CODE, 90, VARIANT_A, ".text.k"),
            ]),
            container(&[
                entry(PTX, 100, ZSTD | VARIANT_F, ".entry k"),
                entry(MACHINE_CODE, 80, 0, ""),
                entry(8, 70, 0, ""),
            ]),
        ]
        .concat()
    }

    fn read(bytes: &[u8], is_relocatable: bool) -> io::Result<DeviceCode> {
        let section = FatbinSection {
            bytes: 0..bytes.len() as u64,
            is_relocatable,
        };
        DeviceCode::read(io::Cursor::new(bytes), &[section], true)
    }

    fn names(architectures: &BTreeSet<Architecture>) -> String {
        Vec::from_iter(architectures.iter().map(Architecture::to_string)).join(" ")
    }

    #[test]
    fn only_containers_with_kernels_count() {
        let code = read(&sample(), false).unwrap();
        let all = [
            &code.targets.machine_code,
            &code.targets.ptx,
            code.machine_code_throughout.as_ref().unwrap(),
        ];
        assert_eq!(
            (all.map(names), code.has_debug_code),
            (["80 90a", "100f", "80"].map(str::to_owned), false)
        );

        let never_linked = read(&sample(), true).unwrap().targets;
        assert_eq!(
            [names(&never_linked.machine_code), names(&never_linked.ptx)],
            ["", "100f"]
        );
    }

    #[test]
    fn a_cut_anywhere_inside_a_container_is_damage() {
        let whole = container(&[
            entry(PTX, 80, LZ4, ".entry k"),
            entry(MACHINE_CODE, 80, 0, ".text.k"),
        ]);
        for length in 1..whole.len() {
            assert!(
                read(&whole[..length], false)
                    .unwrap_err()
                    .to_string()
                    .starts_with("it is damaged: "),
                "{length}"
            );
        }
    }
}
