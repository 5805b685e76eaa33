//! PE. The tables are read entry by entry, since the section that holds them may be hundreds of
//! megabytes.

use object::read::pe::{ImageNtHeaders, ImageOptionalHeader, ImageThunkData, SectionTable};
use object::{LittleEndian, ReadRef, U32Bytes, pe};

use super::{
    Binary, BinaryFormat, BinaryKind, DamagedBinary, FatbinSection, MOST_ENTRIES, NeededSymbol,
    Symbols, record_at, require_within, text_at,
};

pub(super) fn parse<'a>(data: impl ReadRef<'a>) -> Result<Binary, DamagedBinary> {
    match object::read::pe::optional_header_magic(data)? {
        pe::IMAGE_NT_OPTIONAL_HDR32_MAGIC => parse_as::<pe::ImageNtHeaders32>(data),
        _ => parse_as::<pe::ImageNtHeaders64>(data),
    }
}

pub(super) fn symbols<'a>(data: impl ReadRef<'a>) -> Result<Symbols, DamagedBinary> {
    match object::read::pe::optional_header_magic(data)? {
        pe::IMAGE_NT_OPTIONAL_HDR32_MAGIC => symbols_as::<pe::ImageNtHeaders32>(data),
        _ => symbols_as::<pe::ImageNtHeaders64>(data),
    }
}

/// The value of [`Binary::machine`] for the number in a file's header.
pub(super) const fn machine(number: u16) -> u32 {
    1 << 31 | number as u32
}

fn parse_as<'a, Headers: ImageNtHeaders>(data: impl ReadRef<'a>) -> Result<Binary, DamagedBinary> {
    let mut offset = pe::ImageDosHeader::parse(data)?.nt_headers_offset().into();
    let (headers, directories) = Headers::parse(data, &mut offset)?;
    let header = headers.file_header();
    let sections = headers.sections(data, offset)?;
    let machine = machine(header.machine.get(LittleEndian));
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

fn symbols_as<'a, Headers: ImageNtHeaders>(
    data: impl ReadRef<'a>,
) -> Result<Symbols, DamagedBinary> {
    let mut offset = pe::ImageDosHeader::parse(data)?.nt_headers_offset().into();
    let (headers, directories) = Headers::parse(data, &mut offset)?;
    let sections = headers.sections(data, offset)?;

    let mut symbols = Symbols::default();
    if let Some(table) = directories.get(pe::IMAGE_DIRECTORY_ENTRY_IMPORT) {
        symbols.needed = imports::<Headers::ImageThunkData>(data, &sections, table)?;
    }
    if let Some(table) = directories.get(pe::IMAGE_DIRECTORY_ENTRY_EXPORT) {
        add_exports(data, &sections, table, &mut symbols)?;
    }
    Ok(symbols)
}

fn imports<'a, Thunk: ImageThunkData>(
    data: impl ReadRef<'a>,
    sections: &SectionTable,
    table: &pe::ImageDataDirectory,
) -> Result<Vec<NeededSymbol>, DamagedBinary> {
    let mut needed = Vec::new();
    let first = file_offset(sections, table.virtual_address.get(LittleEndian))?;

    for offset in (first..)
        .step_by(size_of::<pe::ImageImportDescriptor>())
        .take(MOST_ENTRIES)
    {
        let import: &pe::ImageImportDescriptor = record_at(data, offset)?;
        let library = match import.name.get(LittleEndian) {
            0 => break,
            address => text_at(data, file_offset(sections, address)?)?,
        };

        // Some linkers leave out the first of the two lists, which are the same on disk.
        let list = match import.original_first_thunk.get(LittleEndian) {
            0 => import.first_thunk.get(LittleEndian),
            address => address,
        };

        for offset in (file_offset(sections, list)?..).step_by(size_of::<Thunk>()) {
            let thunk: &Thunk = record_at(data, offset)?;
            if thunk.raw() == 0 || needed.len() == MOST_ENTRIES {
                break;
            }

            let name = if thunk.is_ordinal() {
                format!("#{}", thunk.ordinal())
            } else {
                // A hint of two bytes comes before the name.
                text_at(data, file_offset(sections, thunk.address())? + 2)?
            };
            needed.push(NeededSymbol {
                name,
                version: None,
                library: Some(library.clone()),
            });
        }
    }
    Ok(needed)
}

fn add_exports<'a>(
    data: impl ReadRef<'a>,
    sections: &SectionTable,
    table: &pe::ImageDataDirectory,
    symbols: &mut Symbols,
) -> Result<(), DamagedBinary> {
    let offset = file_offset(sections, table.virtual_address.get(LittleEndian))?;
    let exports: &pe::ImageExportDirectory = record_at(data, offset)?;

    let list = exports.address_of_names.get(LittleEndian);
    for name in addresses(
        data,
        sections,
        list,
        exports.number_of_names.get(LittleEndian),
    )? {
        let name = text_at(data, file_offset(sections, name.get(LittleEndian))?)?;
        symbols.define(name.as_bytes(), None);
    }

    let list = exports.address_of_functions.get(LittleEndian);
    let functions = addresses(
        data,
        sections,
        list,
        exports.number_of_functions.get(LittleEndian),
    )?;
    for (ordinal, function) in (u64::from(exports.base.get(LittleEndian))..).zip(functions) {
        if function.get(LittleEndian) != 0 {
            symbols.define(format!("#{ordinal}").as_bytes(), None);
        }
    }
    Ok(())
}

fn addresses<'a>(
    data: impl ReadRef<'a>,
    sections: &SectionTable,
    list: u32,
    count: u32,
) -> Result<&'a [U32Bytes<LittleEndian>], DamagedBinary> {
    if count == 0 {
        return Ok(&[]);
    }

    let count = MOST_ENTRIES.min(count as usize);
    data.read_slice_at(file_offset(sections, list)?, count)
        .map_err(|()| DamagedBinary::CutShort)
}

fn file_offset(sections: &SectionTable, address: u32) -> Result<u64, DamagedBinary> {
    let (offset, _) = sections
        .pe_file_range_at(address)
        .ok_or(DamagedBinary::ImportsOutside)?;
    Ok(offset.into())
}
