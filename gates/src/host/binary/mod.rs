//! What an ELF or PE file needs, read without running it, and without holding it in memory.

use std::fs::File;
use std::io;
use std::path::Path;

use object::read::elf::{Dyn, FileHeader, ProgramHeader};
use object::read::pe::{ImageNtHeaders, PeFile};
use object::{Endianness, FileKind, LittleEndian, ReadCache, ReadRef, elf, pe};

use super::files::At;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum BinaryFormat {
    #[default]
    Elf,
    Pe,
}

#[derive(Default)]
pub struct Binary {
    pub format: BinaryFormat,
    /// Equal for binaries that can be loaded together: same format, processor and word size.
    pub machine: u32,
    pub needs: Vec<String>,
    /// The DLLs that are loaded only when they are first called.
    pub delayed_needs: Vec<String>,
    pub rpath: Vec<String>,
    pub runpath: Vec<String>,
}

type Data<'a> = &'a ReadCache<File>;

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// By the program headers, as the loader does: a stripped file may have no sections.
fn elf<Header: FileHeader<Endian = Endianness>>(data: Data) -> object::Result<Binary> {
    let header = Header::parse(data)?;
    let endian = header.endian()?;
    let mut binary = Binary {
        machine: u32::from(header.e_machine(endian)) << 1 | u32::from(header.is_type_64()),
        ..Binary::default()
    };
    let segments = header.program_headers(endian, data)?;
    let Some(entries) = segments.iter().find_map(|segment| segment.dynamic(endian, data).transpose()).transpose()?
    else {
        return Ok(binary);
    };
    let values = |tag: u32| {
        entries
            .iter()
            .take_while(|entry| entry.tag32(endian) != Some(elf::DT_NULL))
            .filter(move |entry| entry.tag32(endian) == Some(tag))
            .map(|entry| -> u64 { entry.d_val(endian).into() })
    };
    let file_offset = |address: u64| {
        let mut loaded = segments.iter().filter(|segment| segment.p_type(endian) == elf::PT_LOAD);
        loaded.find_map(|segment| {
            let offset = address.checked_sub(segment.p_vaddr(endian).into())?;
            if offset >= segment.p_filesz(endian).into() {
                return None;
            }
            offset.checked_add(segment.p_offset(endian).into())
        })
    };
    let strings = values(elf::DT_STRTAB).next().and_then(file_offset).unwrap_or(0);
    let end = data.len().unwrap_or(0);
    let texts = |tag: u32| {
        values(tag)
            .filter_map(|offset| data.read_bytes_at_until(strings.saturating_add(offset)..end, 0).ok())
            .map(text)
            .collect::<Vec<_>>()
    };
    let folders = |tag: u32| {
        texts(tag)
            .iter()
            .flat_map(|list| list.split(':'))
            .filter(|folder| !folder.is_empty())
            .map(|folder| folder.replace("${ORIGIN}", "$ORIGIN"))
            .collect()
    };
    binary.needs = texts(elf::DT_NEEDED);
    binary.rpath = folders(elf::DT_RPATH);
    binary.runpath = folders(elf::DT_RUNPATH);
    Ok(binary)
}

fn pe<Headers: ImageNtHeaders>(data: Data) -> object::Result<Binary> {
    let file = PeFile::<Headers, _>::parse(data)?;
    let mut binary = Binary {
        format: BinaryFormat::Pe,
        machine: 1 << 31 | u32::from(file.nt_headers().file_header().machine.get(LittleEndian)),
        ..Binary::default()
    };
    if let Some(table) = file.import_table()? {
        let mut descriptors = table.descriptors()?;
        while let Some(descriptor) = descriptors.next()? {
            binary.needs.push(name_at(&file, descriptor.name.get(LittleEndian)));
        }
    }
    if let Some(table) = file.data_directories().delay_load_import_table(data, &file.section_table())? {
        let mut descriptors = table.descriptors()?;
        while let Some(descriptor) = descriptors.next()? {
            binary.delayed_needs.push(name_at(&file, descriptor.dll_name_rva.get(LittleEndian)));
        }
    }
    Ok(binary)
}

fn name_at<'a, Headers: ImageNtHeaders>(file: &PeFile<'a, Headers, Data<'a>>, address: u32) -> String {
    let range = file
        .section_table()
        .pe_file_range_at(address)
        .map(|(offset, size)| u64::from(offset)..u64::from(offset) + u64::from(size));
    text(range.and_then(|range| file.data().read_bytes_at_until(range, 0).ok()).unwrap_or(b"(an unreadable name)"))
}

/// `None` for a file of any other kind.
pub fn read(path: &Path) -> io::Result<Option<Binary>> {
    let data = ReadCache::new(File::open(path).at("read", path)?);
    let binary = match FileKind::parse(&data) {
        Ok(FileKind::Elf32) => elf::<elf::FileHeader32<Endianness>>(&data),
        Ok(FileKind::Elf64) => elf::<elf::FileHeader64<Endianness>>(&data),
        Ok(FileKind::Pe32) => pe::<pe::ImageNtHeaders32>(&data),
        Ok(FileKind::Pe64) => pe::<pe::ImageNtHeaders64>(&data),
        _ => return Ok(None),
    };
    binary.map(Some).map_err(|error| io::Error::other(format!("it is damaged: {error}"))).at("read", path)
}
