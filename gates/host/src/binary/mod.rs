//! What an ELF or PE file needs, read without running it, and without holding it in memory.

mod elf;
mod pe;
mod symbols;

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;

use object::read::archive::ArchiveFile;
use object::{ReadCache, ReadRef};

pub use self::symbols::{NeededSymbol, Symbols};
use crate::files::At;

/// Far above any real name or run path.
const LONGEST_TEXT: usize = 1 << 20;
/// Far above any real table of libraries or versions.
const MOST_ENTRIES: usize = 1 << 16;

/// Linux's format, or Windows'.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum BinaryFormat {
    #[default]
    Elf,
    Pe,
}

/// What the loader takes a file for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum BinaryKind {
    Program,
    Library,
    /// An object, a static library, a cubin or a file of debug information.
    #[default]
    NeverLoaded,
}

/// What the loader reads of a file, and where its device code lies.
#[derive(Clone, Debug, Default)]
pub struct Binary {
    pub format: BinaryFormat,
    pub kind: BinaryKind,
    /// Equal for binaries that can be loaded together: same format, processor and word size.
    pub machine: u32,
    pub needs: Vec<String>,
    /// The DLLs that are loaded only when they are first called.
    pub delayed_needs: Vec<String>,
    pub rpath: Vec<String>,
    pub runpath: Vec<String>,
    pub soname: Option<String>,
    /// The loader that an ELF program names.
    pub interpreter: Option<String>,
    pub needed_versions: Vec<NeededVersion>,
    pub defined_versions: Vec<String>,
    /// This survives `strip` and a change of the run path.
    pub build_id: Option<Vec<u8>>,
    pub fatbins: Vec<FatbinSection>,
    pub has_executable_stack: bool,
    /// 3 if the file is marked as needing x86-64-v3. 0 if it has no such mark.
    pub x86_64_level: u32,
}

impl Binary {
    /// The folders that the loader searches for this binary. A RUNPATH turns every RPATH off: the
    /// binary's own, and those of the binaries that load it.
    pub fn run_path(&self) -> &[String] {
        if self.uses_rpath() {
            &self.rpath
        } else {
            &self.runpath
        }
    }

    pub fn uses_rpath(&self) -> bool {
        self.runpath.is_empty()
    }
}

/// A symbol version such as `GLIBC_2.34`, without which the loader refuses the library.
#[derive(Clone, Debug)]
pub struct NeededVersion {
    pub library: String,
    pub version: String,
}

/// Where in the file nvcc has put device code.
#[derive(Clone, Debug)]
pub struct FatbinSection {
    pub bytes: Range<u64>,
    /// From `nvcc -dc`, and still to be linked.
    pub is_relocatable: bool,
}

/// What is wrong with a file that starts as a binary does.
#[derive(Debug, thiserror::Error)]
pub enum DamagedBinary {
    #[error("it is damaged: it is empty")]
    Empty,
    #[error("it is damaged: it ends before its headers say")]
    CutShort,
    #[error("it is damaged: a name in it has no end")]
    EndlessName,
    #[error("it is damaged: one of the loader's tables lies outside it")]
    TableOutside,
    #[error("it is damaged: it has no table of names")]
    NoStringTable,
    #[error("it is damaged: its list of symbol versions has no end")]
    EndlessVersions,
    #[error("it is damaged: its list of imports or exports lies outside it")]
    ImportsOutside,
    #[error("it is damaged: {0}")]
    Header(object::Error),
}

impl From<object::Error> for DamagedBinary {
    fn from(error: object::Error) -> DamagedBinary {
        DamagedBinary::Header(error)
    }
}

impl From<DamagedBinary> for io::Error {
    fn from(error: DamagedBinary) -> io::Error {
        io::Error::other(error)
    }
}

/// Whether a file that starts with these bytes is worth reading.
pub fn may_be_binary(start: &[u8]) -> bool {
    start.is_empty()
        || [&object::elf::ELFMAG[..], b"MZ", &object::archive::MAGIC]
            .iter()
            .any(|magic| start.starts_with(magic))
}

/// `None` for a file of any other kind.
pub fn read(path: &Path) -> io::Result<Option<Binary>> {
    let file = File::open(path).at("read", path)?;
    parse(&file, &path.to_string_lossy())
        .map_err(io::Error::from)
        .at("read", path)
}

/// As `read`. A text may start with `MZ` too, so there the `name` decides whether the file is a
/// damaged binary.
pub fn parse(file: &File, name: &str) -> Result<Option<Binary>, DamagedBinary> {
    let data = &ReadCache::new(file);
    if data.len() == Ok(0) && (is_named_as_pe(name) || name.ends_with(".so")) {
        return Err(DamagedBinary::Empty);
    }

    if starts_with(data, &object::elf::ELFMAG) {
        return elf::parse(data).map(Some);
    }
    if starts_with(data, &object::archive::MAGIC) {
        return static_library(data).map(Some);
    }
    if starts_with(data, b"MZ")
        && (is_named_as_pe(name) || object::read::pe::optional_header_magic(data).is_ok())
    {
        return pe::parse(data).map(Some);
    }
    Ok(None)
}

/// The symbols of a file in which [`parse`] has found `binary`. They take far longer to read.
pub fn symbols(file: &File, binary: &Binary) -> Result<Symbols, DamagedBinary> {
    let data = &ReadCache::new(file);
    match (binary.kind, binary.format) {
        (BinaryKind::NeverLoaded, _) => Ok(Symbols::default()),
        (_, BinaryFormat::Elf) => elf::symbols(data),
        (_, BinaryFormat::Pe) => pe::symbols(data),
    }
}

/// The value of [`Binary::machine`] for a processor, named as in a wheel's tag.
pub fn machine_named(format: BinaryFormat, processor: &str) -> Option<u32> {
    use object::{elf as e, pe as p};

    Some(match (format, processor) {
        (BinaryFormat::Elf, "x86_64") => elf::machine(e::EM_X86_64, true),
        (BinaryFormat::Elf, "i686") => elf::machine(e::EM_386, false),
        (BinaryFormat::Elf, "aarch64") => elf::machine(e::EM_AARCH64, true),
        (BinaryFormat::Elf, "armv6l" | "armv7l") => elf::machine(e::EM_ARM, false),
        (BinaryFormat::Elf, "ppc64" | "ppc64le") => elf::machine(e::EM_PPC64, true),
        (BinaryFormat::Elf, "riscv64") => elf::machine(e::EM_RISCV, true),
        (BinaryFormat::Elf, "s390x") => elf::machine(e::EM_S390, true),
        (BinaryFormat::Pe, "amd64") => pe::machine(p::IMAGE_FILE_MACHINE_AMD64),
        (BinaryFormat::Pe, "32") => pe::machine(p::IMAGE_FILE_MACHINE_I386),
        (BinaryFormat::Pe, "arm64") => pe::machine(p::IMAGE_FILE_MACHINE_ARM64),
        _ => return None,
    })
}

fn starts_with<'a>(data: impl ReadRef<'a>, magic: &[u8]) -> bool {
    data.read_bytes_at(0, magic.len() as u64) == Ok(magic)
}

fn is_named_as_pe(name: &str) -> bool {
    let name = name.to_lowercase();
    [".exe", ".dll", ".pyd"]
        .iter()
        .any(|ending| name.ends_with(ending))
}

/// All that matters of a static library is the device code of its ELF members.
fn static_library(data: &ReadCache<&File>) -> Result<Binary, DamagedBinary> {
    let mut library = Binary::default();
    for member in ArchiveFile::parse(data)?.members() {
        let (start, size) = member?.file_range();
        require_within(data, start, size)?;
        let member = data.range(start, size);
        if !starts_with(member, &object::elf::ELFMAG) {
            continue;
        }

        // A member's offsets count from its own start.
        for mut fatbin in elf::parse(member)?.fatbins {
            fatbin.bytes = start + fatbin.bytes.start..start + fatbin.bytes.end;
            library.fatbins.push(fatbin);
        }
    }
    Ok(library)
}

fn require_within<'a>(
    data: impl ReadRef<'a>,
    start: u64,
    size: u64,
) -> Result<Range<u64>, DamagedBinary> {
    match start.checked_add(size) {
        Some(end) if size == 0 || end <= data.len().unwrap_or(0) => Ok(start..end),
        _ => Err(DamagedBinary::CutShort),
    }
}

fn record_at<'a, T: object::Pod>(
    data: impl ReadRef<'a>,
    offset: u64,
) -> Result<&'a T, DamagedBinary> {
    data.read_at(offset).map_err(|()| DamagedBinary::CutShort)
}

/// The text up to a NUL. The reader's own search gives up at 4,096 bytes, and Spack's run paths are
/// longer.
fn text_at<'a>(data: impl ReadRef<'a>, offset: u64) -> Result<String, DamagedBinary> {
    let mut text = Vec::new();
    while text.len() < LONGEST_TEXT {
        let start = offset.saturating_add(text.len() as u64);
        let size = data.len().unwrap_or(0).saturating_sub(start).min(256);
        let Ok(piece @ [_, ..]) = data.read_bytes_at(start, size) else {
            break;
        };

        if let Some(end) = memchr::memchr(0, piece) {
            text.extend(&piece[..end]);
            return Ok(String::from_utf8_lossy(&text).into_owned());
        }
        text.extend(piece);
    }

    Err(DamagedBinary::EndlessName)
}
