//! What an ELF or PE file needs, read without running it, and without holding it in memory.

mod elf;
mod pe;

use std::fmt;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;

use object::read::archive::ArchiveFile;
use object::{ReadCache, ReadRef};

use super::files::At;

/// Far above any real name or run path.
const LONGEST_TEXT: usize = 1 << 20;
/// Far above any real table of libraries or versions.
const MOST_ENTRIES: usize = 1 << 16;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum BinaryFormat {
    #[default]
    Elf,
    Pe,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum BinaryKind {
    Program,
    Library,
    /// No loader ever opens it: an object, a static library, a cubin or a file of debug information.
    #[default]
    NeverLoaded,
}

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
    /// It survives `strip` and a change of the run path.
    pub build_id: Option<Vec<u8>>,
    pub fatbins: Vec<FatbinSection>,
}

impl Binary {
    /// A RUNPATH turns every RPATH off: its own, and those of the binaries that load it.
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
#[derive(Debug)]
pub struct Damage(pub String);

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "it is damaged: {}", self.0)
    }
}

impl Damage {
    fn cut_short() -> Damage {
        Damage("it ends before its headers say".to_owned())
    }
}

impl From<object::Error> for Damage {
    fn from(error: object::Error) -> Damage {
        Damage(error.to_string())
    }
}

impl From<Damage> for io::Error {
    fn from(damage: Damage) -> io::Error {
        io::Error::other(damage.to_string())
    }
}

/// Whether a file that starts so is worth reading.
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

/// As `read`. A text may start with `MZ` too, so there the `name` decides whether that is damage.
pub fn parse(file: &File, name: &str) -> Result<Option<Binary>, Damage> {
    let data = &ReadCache::new(file);
    let starts_with = |magic: &[u8]| data.read_bytes_at(0, magic.len() as u64) == Ok(magic);
    let is_named_as_pe = [".exe", ".dll", ".pyd"]
        .iter()
        .any(|ending| name.to_lowercase().ends_with(ending));
    if data.len() == Ok(0) && (is_named_as_pe || name.ends_with(".so")) {
        Err(Damage("it is empty".to_owned()))
    } else if starts_with(&object::elf::ELFMAG) {
        elf::parse(data).map(Some)
    } else if starts_with(&object::archive::MAGIC) {
        static_library(data).map(Some)
    } else if starts_with(b"MZ")
        && (is_named_as_pe || object::read::pe::optional_header_magic(data).is_ok())
    {
        pe::parse(data).map(Some)
    } else {
        Ok(None)
    }
}

/// All that matters of it is the device code of its ELF members.
fn static_library(data: &ReadCache<&File>) -> Result<Binary, Damage> {
    let mut library = Binary::default();
    for member in ArchiveFile::parse(data)?.members() {
        let (start, size) = member?.file_range();
        require_within(data, start, size)?;
        let member = data.range(start, size);
        if member.read_bytes_at(0, 4) != Ok(&object::elf::ELFMAG) {
            continue;
        }

        for FatbinSection {
            bytes,
            is_relocatable,
        } in elf::parse(member)?.fatbins
        {
            library.fatbins.push(FatbinSection {
                bytes: start + bytes.start..start + bytes.end,
                is_relocatable,
            });
        }
    }
    Ok(library)
}

fn require_within<'a>(data: impl ReadRef<'a>, start: u64, size: u64) -> Result<Range<u64>, Damage> {
    match start.checked_add(size) {
        Some(end) if size == 0 || end <= data.len().unwrap_or(0) => Ok(start..end),
        _ => Err(Damage::cut_short()),
    }
}

fn record_at<'a, T: object::Pod>(data: impl ReadRef<'a>, offset: u64) -> Result<&'a T, Damage> {
    data.read_at(offset).map_err(|()| Damage::cut_short())
}

/// Up to a NUL. The reader's own search gives up at 4,096 bytes, and Spack's run paths are longer.
fn text_at<'a>(data: impl ReadRef<'a>, offset: u64) -> Result<String, Damage> {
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

    Err(Damage("a name in it has no end".to_owned()))
}
