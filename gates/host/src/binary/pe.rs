//! PE. The tables are read entry by entry, since the section that holds them may be hundreds of
//! megabytes.

use object::read::pe::{ImageNtHeaders, ImageOptionalHeader, SectionTable};
use object::{LittleEndian, ReadRef, pe};

use super::{
    Binary, BinaryFormat, BinaryKind, DamagedBinary, FatbinSection, MOST_ENTRIES, record_at,
    require_within, text_at,
};

pub(super) fn parse<'a>(data: impl ReadRef<'a>) -> Result<Binary, DamagedBinary> {
    match object::read::pe::optional_header_magic(data)? {
        pe::IMAGE_NT_OPTIONAL_HDR32_MAGIC => parse_as::<pe::ImageNtHeaders32>(data),
        _ => parse_as::<pe::ImageNtHeaders64>(data),
    }
}

fn parse_as<'a, Headers: ImageNtHeaders>(data: impl ReadRef<'a>) -> Result<Binary, DamagedBinary> {
    let mut offset = pe::ImageDosHeader::parse(data)?.nt_headers_offset().into();
    let (headers, directories) = Headers::parse(data, &mut offset)?;
    let header = headers.file_header();
    let sections = headers.sections(data, offset)?;
    let machine = 1 << 31 | u32::from(header.machine.get(LittleEndian));
    let mut binary = Binary {
        format: BinaryFormat::Pe,
        machine,
        ..Binary::default()
    };

    // A file of debug information keeps the headers of its program, and none of the code.
    let entry_point = headers.optional_header().address_of_entry_point();
    if entry_point != 0 && sections.pe_file_range_at(entry_point).is_none() {
        return Ok(binary);
    }

    let is_library = header.characteristics.get(LittleEndian) & pe::IMAGE_FILE_DLL != 0;
    binary.kind = if is_library {
        BinaryKind::Library
    } else {
        BinaryKind::Program
    };

    binary.fatbins = fatbins(data, &sections)?;

    if let Some(table) = directories.get(pe::IMAGE_DIRECTORY_ENTRY_IMPORT) {
        binary.needs = dll_names(
            data,
            &sections,
            table,
            |import: &pe::ImageImportDescriptor| import.name.get(LittleEndian),
        )?;
    }

    if let Some(table) = directories.get(pe::IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT) {
        binary.delayed_needs = dll_names(
            data,
            &sections,
            table,
            |import: &pe::ImageDelayloadDescriptor| import.dll_name_rva.get(LittleEndian),
        )?;
    }
    Ok(binary)
}

/// Also checks that every section lies within the file.
fn fatbins<'a>(
    data: impl ReadRef<'a>,
    sections: &SectionTable,
) -> Result<Vec<FatbinSection>, DamagedBinary> {
    let mut fatbins = Vec::new();
    for section in sections.iter() {
        let (start, size) = section.pe_file_range();
        let bytes = require_within(data, start.into(), size.into())?;

        // A section's name has at most eight letters.
        let is_relocatable = match &section.name {
            b".nv_fatb" => false,
            b"__nv_rel" => true,
            _ => continue,
        };
        fatbins.push(FatbinSection {
            bytes,
            is_relocatable,
        });
    }
    Ok(fatbins)
}

/// The DLLs of a table that ends with an empty entry.
fn dll_names<'a, Entry: object::Pod>(
    data: impl ReadRef<'a>,
    sections: &SectionTable,
    table: &pe::ImageDataDirectory,
    address_of_name: impl Fn(&Entry) -> u32,
) -> Result<Vec<String>, DamagedBinary> {
    let mut names = Vec::new();
    let mut offset = file_offset(sections, table.virtual_address.get(LittleEndian))?;

    while names.len() < MOST_ENTRIES {
        let address = address_of_name(record_at(data, offset)?);
        if address == 0 {
            break;
        }

        names.push(text_at(data, file_offset(sections, address)?)?);
        offset += size_of::<Entry>() as u64;
    }
    Ok(names)
}

fn file_offset(sections: &SectionTable, address: u32) -> Result<u64, DamagedBinary> {
    let (offset, _) = sections
        .pe_file_range_at(address)
        .ok_or(DamagedBinary::ImportsOutside)?;
    Ok(offset.into())
}
