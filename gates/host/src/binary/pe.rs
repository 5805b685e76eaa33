//! PE. The tables are read entry by entry, since the section that holds them may be hundreds of megabytes.

use object::read::pe::{ImageNtHeaders, ImageOptionalHeader, SectionTable};
use object::{LittleEndian, ReadRef, pe};

use super::{
    Binary, BinaryFormat, BinaryKind, Damage, FatbinSection, MOST_ENTRIES, record_at,
    require_within, text_at,
};

pub(super) fn parse<'a>(data: impl ReadRef<'a>) -> Result<Binary, Damage> {
    match object::read::pe::optional_header_magic(data)? {
        pe::IMAGE_NT_OPTIONAL_HDR32_MAGIC => parse_as::<pe::ImageNtHeaders32>(data),
        _ => parse_as::<pe::ImageNtHeaders64>(data),
    }
}

fn parse_as<'a, Headers: ImageNtHeaders>(data: impl ReadRef<'a>) -> Result<Binary, Damage> {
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

    for section in sections.iter() {
        let (start, size) = section.pe_file_range();
        let bytes = require_within(data, start.into(), size.into())?;

        // A section's name has at most eight letters.
        match &section.name {
            b".nv_fatb" => binary.fatbins.push(FatbinSection {
                bytes,
                is_relocatable: false,
            }),
            b"__nv_rel" => binary.fatbins.push(FatbinSection {
                bytes,
                is_relocatable: true,
            }),
            _ => {}
        }
    }

    let table = |index| {
        directories
            .get(index)
            .map(|table| table.virtual_address.get(LittleEndian))
    };

    if let Some(imports) = table(pe::IMAGE_DIRECTORY_ENTRY_IMPORT) {
        let name = |import: &pe::ImageImportDescriptor| import.name.get(LittleEndian);
        binary.needs = names(data, &sections, imports, name)?;
    }

    if let Some(imports) = table(pe::IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT) {
        let name = |import: &pe::ImageDelayloadDescriptor| import.dll_name_rva.get(LittleEndian);
        binary.delayed_needs = names(data, &sections, imports, name)?;
    }
    Ok(binary)
}

/// The DLLs of a table that ends with an empty entry.
fn names<'a, Entry: object::Pod>(
    data: impl ReadRef<'a>,
    sections: &SectionTable,
    table: u32,
    address_of_name: impl Fn(&Entry) -> u32,
) -> Result<Vec<String>, Damage> {
    let offset_of = |address| match sections.pe_file_range_at(address) {
        Some((offset, _)) => Ok(u64::from(offset)),
        None => Err(Damage("its list of DLLs lies outside it".to_owned())),
    };

    let mut names = Vec::new();
    for offset in (offset_of(table)?..)
        .step_by(size_of::<Entry>())
        .take(MOST_ENTRIES)
    {
        match address_of_name(record_at(data, offset)?) {
            0 => break,
            address => names.push(text_at(data, offset_of(address)?)?),
        }
    }
    Ok(names)
}
