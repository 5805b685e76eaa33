//! The device code in a binary. NVIDIA does not document the format, so tests compare this reader
//! with cuobjdump.
//!
//! A section holds containers, one for each source file or device link. A container holds entries,
//! one for each architecture and kind of code. All numbers are little-endian, and only payloads are
//! ever compressed.

use std::collections::BTreeSet;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use gates_config::Architecture;
use gates_host::binary::FatbinSection;

const MAGIC: u64 = 0xBA55_ED50;
const CONTAINER_HEADER_BYTES: u64 = 16;
/// Entries of CUDA 4 have no more than this.
const SHORTEST_ENTRY_HEADER: u64 = 48;
const ENTRY_HEADER_BYTES: u64 = 64;
/// How much is read at once while looking for the next container.
const PAGE_BYTES: u64 = 4096;

// The kinds of entry.
const PTX: u64 = 1;
const MACHINE_CODE: u64 = 2;

// The flags of an entry.
const DEBUG: u64 = 0x2;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
const VARIANT_A: u64 = 0x10_0000;
const VARIANT_F: u64 = 0x20_0000;

/// Code without a kernel is a few kilobytes of headers. Anything above this is not looked into.
const LARGEST_WITHOUT_KERNELS: u64 = 64 << 10;

#[derive(Debug, thiserror::Error)]
#[error("it is damaged: its device code has {defect} at byte {offset}")]
struct DamagedCode {
    defect: Defect,
    offset: u64,
}

#[derive(Debug, thiserror::Error)]
enum Defect {
    #[error("no known header")]
    UnknownHeader,
    #[error("a part that is cut short")]
    CutShort,
    #[error("a part that cannot be unpacked")]
    BadCompression,
}

fn damaged(defect: Defect, offset: u64) -> io::Error {
    io::Error::other(DamagedCode { defect, offset })
}

/// The architectures for which there is code.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Targets {
    pub machine_code: BTreeSet<Architecture>,
    pub ptx: BTreeSet<Architecture>,
}

impl Targets {
    pub fn add(&mut self, other: &Targets) {
        self.machine_code.extend(&other.machine_code);
        self.ptx.extend(&other.ptx);
    }

    /// Machine code runs on later GPUs of its family, and the driver compiles PTX for any later GPU.
    /// Code of the variant `a` runs on only its own GPU, and that of `f` in only its family.
    pub fn runs_on(&self, gpu: u32) -> bool {
        self.machine_code
            .iter()
            .any(|code| runs_in_family(code, gpu))
            || self.ptx.iter().any(|code| {
                runs_in_family(code, gpu) || (code.variant.is_none() && code.number <= gpu)
            })
    }
}

fn runs_in_family(code: &Architecture, gpu: u32) -> bool {
    match code.variant {
        Some('a') => code.number == gpu,
        _ => code.number / 10 == gpu / 10 && code.number <= gpu,
    }
}

/// A summary of the containers of one binary. Only those that hold a kernel count.
#[derive(Clone, Debug, Default)]
pub(crate) struct DeviceCode {
    pub targets: Targets,
    /// What each container has.
    pub parts: BTreeSet<Targets>,
    /// Some of the code was compiled with `-G`.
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
    /// `is_linked` is false for an object file or a static library.
    pub fn read(
        mut file: impl Read + Seek,
        sections: &[FatbinSection],
        is_linked: bool,
    ) -> io::Result<DeviceCode> {
        let mut code = DeviceCode::default();
        for section in sections {
            // Machine code that was not linked for the device cannot run, but the driver can still
            // compile and link the PTX beside it.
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
        let part = Targets {
            machine_code: architectures_of(container, MACHINE_CODE),
            ptx: architectures_of(container, PTX),
        };
        self.has_debug_code |= container.iter().any(|entry| entry.flags & DEBUG != 0);

        self.targets.add(&part);
        if part != Targets::default() {
            self.parts.insert(part);
        }
    }
}

fn architectures_of(container: &[Entry], kind: u64) -> BTreeSet<Architecture> {
    container
        .iter()
        .filter(|entry| entry.kind == kind)
        .map(|entry| entry.architecture)
        .collect()
}

/// Takes the next container off `rest`, and returns its entries.
fn next_container(
    file: &mut (impl Read + Seek),
    rest: &mut Range<u64>,
) -> io::Result<Option<Vec<Entry>>> {
    let Some(header) = skip_padding(file, rest)? else {
        return Ok(None);
    };

    let magic = field(&header, 0..4);
    let header_size = field(&header, 6..8);
    let body_size = field(&header, 8..16);
    if magic != MAGIC || header_size < CONTAINER_HEADER_BYTES {
        return Err(damaged(Defect::UnknownHeader, rest.start));
    }

    let mut body = take_record(rest, header_size, body_size)?;
    let mut entries = Vec::new();
    while !body.is_empty() {
        entries.push(next_entry(file, &mut body)?);
    }
    Ok(Some(entries))
}

/// Takes the zeros off `rest`, and returns the start of what follows them. Linkers put zeros
/// between containers: a few to align them, and whole pages to link incrementally.
fn skip_padding(
    file: &mut (impl Read + Seek),
    rest: &mut Range<u64>,
) -> io::Result<Option<Vec<u8>>> {
    while !rest.is_empty() {
        let start = read_start(file, rest, PAGE_BYTES)?;
        let zeros = start.iter().take_while(|&&byte| byte == 0).count();
        if zeros == 0 {
            return Ok(Some(start));
        }

        rest.start += zeros as u64;
    }
    Ok(None)
}

fn next_entry(file: &mut (impl Read + Seek), rest: &mut Range<u64>) -> io::Result<Entry> {
    let header = read_start(file, rest, ENTRY_HEADER_BYTES)?;
    let header_size = field(&header, 4..8);
    let payload_size = field(&header, 8..16);
    let flags = field(&header, 40..48);
    if header_size < SHORTEST_ENTRY_HEADER {
        return Err(damaged(Defect::UnknownHeader, rest.start));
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
        payload: take_record(rest, header_size, payload_size)?,
        packed_size: field(&header, 16..20),
        unpacked_size: field(&header, 56..64),
    })
}

/// Takes the next record off `rest`, and returns what follows the record's header.
fn take_record(rest: &mut Range<u64>, header_size: u64, body_size: u64) -> io::Result<Range<u64>> {
    let start = rest.start.saturating_add(header_size);
    match start.checked_add(body_size) {
        Some(end) if end <= rest.end => {
            rest.start = end;
            Ok(start..end)
        }
        _ => Err(damaged(Defect::CutShort, rest.start)),
    }
}

fn has_kernels(file: &mut (impl Read + Seek), container: &[Entry]) -> io::Result<bool> {
    for entry in container {
        if is_too_large_to_be_empty(entry) {
            return Ok(true);
        }

        // Each function of a cubin has a section of its own.
        let markers: &[&[u8]] = match entry.kind {
            PTX => &[b".entry", b".func"],
            _ => &[b".text."],
        };

        let code = read_payload(file, entry)?;
        if markers
            .iter()
            .any(|marker| memchr::memmem::find(&code, marker).is_some())
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn is_packed(entry: &Entry) -> bool {
    entry.flags & (LZ4 | ZSTD) != 0
}

fn is_too_large_to_be_empty(entry: &Entry) -> bool {
    let stored_size = entry.payload.end - entry.payload.start;

    stored_size > LARGEST_WITHOUT_KERNELS
        || (is_packed(entry) && entry.unpacked_size > LARGEST_WITHOUT_KERNELS)
}

/// Only for an entry that is known to be small, since its header decides how much is allocated.
fn read_payload(file: &mut (impl Read + Seek), entry: &Entry) -> io::Result<Vec<u8>> {
    if !is_packed(entry) {
        return read_start(file, &entry.payload, LARGEST_WITHOUT_KERNELS);
    }

    let packed = read_start(file, &entry.payload, entry.packed_size)?;
    let size = entry.unpacked_size as usize;
    let unpacked = if entry.flags & ZSTD != 0 {
        zstd::bulk::decompress(&packed, size).ok()
    } else {
        lz4_flex::block::decompress(&packed, size).ok()
    };

    unpacked.ok_or_else(|| damaged(Defect::BadCompression, entry.payload.start))
}

/// The first bytes of a part of the file, or all of the part if it is shorter than `most`.
fn read_start(file: &mut (impl Read + Seek), part: &Range<u64>, most: u64) -> io::Result<Vec<u8>> {
    let size = (part.end - part.start).min(most);
    let mut bytes = vec![0; size as usize];

    file.seek(SeekFrom::Start(part.start))?;
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}

/// A number of at most eight bytes. It is zero if the header is too short to have the field.
fn field(header: &[u8], place: Range<usize>) -> u64 {
    let mut number = [0; 8];
    if let Some(bytes) = header.get(place) {
        number[..bytes.len()].copy_from_slice(bytes);
    }
    u64::from_le_bytes(number)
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
        assert_eq!(names(&code.targets.machine_code), "80 90a");
        assert_eq!(names(&code.targets.ptx), "100f");
        assert!(code.parts.iter().all(|part| part.runs_on(80)));
        assert!(!code.has_debug_code);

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
            let error = read(&whole[..length], false).unwrap_err();
            assert!(error.to_string().starts_with("it is damaged: "), "{length}");
        }
    }

    #[test]
    fn code_runs_on_the_gpus_that_the_driver_allows() {
        for (list, gpu, runs) in [
            ("80-real", 86, true),
            ("86-real", 80, false),
            ("75-real", 80, false),
            ("75-virtual", 120, true),
            ("90-virtual", 89, false),
            ("90a", 90, true),
            ("100a", 103, false),
            ("100f", 103, true),
            ("100f", 120, false),
        ] {
            let (architecture, kind) = gates_config::parse_architectures(list).unwrap()[0];
            let mut targets = Targets::default();
            if kind != gates_config::CodeKind::Ptx {
                targets.machine_code.insert(architecture);
            }
            if kind != gates_config::CodeKind::MachineCode {
                targets.ptx.insert(architecture);
            }

            assert_eq!(targets.runs_on(gpu), runs, "{list} on {gpu}");
        }
    }
}
