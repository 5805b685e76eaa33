//! ELF. What a file needs is read by its program headers, as the loader does, since a stripped file
//! may have no sections.

mod symbols;

use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader};
use object::{Endianness, FileKind, ReadRef, elf};

use super::{
    Binary, BinaryKind, DamagedBinary, FatbinSection, MOST_ENTRIES, NeededVersion, Symbols,
    record_at, require_within, text_at,
};

/// The machine of a cubin.
const EM_CUDA: u16 = 190;

pub(super) fn parse<'a>(data: impl ReadRef<'a>) -> Result<Binary, DamagedBinary> {
    match FileKind::parse(data)? {
        FileKind::Elf32 => Elf::<elf::FileHeader32<Endianness>, _>::open(data)?.binary(),
        _ => Elf::<elf::FileHeader64<Endianness>, _>::open(data)?.binary(),
    }
}

pub(super) fn symbols<'a>(data: impl ReadRef<'a>) -> Result<Symbols, DamagedBinary> {
    match FileKind::parse(data)? {
        FileKind::Elf32 => Elf::<elf::FileHeader32<Endianness>, _>::open(data)?.only_symbols(),
        _ => Elf::<elf::FileHeader64<Endianness>, _>::open(data)?.only_symbols(),
    }
}

/// The value of [`Binary::machine`] for an `e_machine`.
pub(super) const fn machine(e_machine: u16, is_64_bit: bool) -> u32 {
    (e_machine as u32) << 1 | is_64_bit as u32
}

struct Elf<'a, Header: FileHeader, Data> {
    data: Data,
    header: &'a Header,
    endian: Endianness,
    segments: &'a [Header::ProgramHeader],
    dynamic: &'a [Header::Dyn],
}

impl<'a, Header: FileHeader<Endian = Endianness>, Data: ReadRef<'a>> Elf<'a, Header, Data> {
    fn open(data: Data) -> Result<Self, DamagedBinary> {
        let header = Header::parse(data)?;
        let endian = header.endian()?;
        Ok(Elf {
            data,
            header,
            endian,
            segments: header.program_headers(endian, data)?,
            dynamic: &[],
        })
    }

    fn binary(mut self) -> Result<Binary, DamagedBinary> {
        let header = self.header;
        let endian = self.endian;
        let machine = machine(header.e_machine(endian), header.is_type_64());
        let mut binary = Binary {
            machine,
            ..Binary::default()
        };
        if header.e_machine(endian) == EM_CUDA || self.is_debug_file()? {
            return Ok(binary);
        }

        binary.fatbins = self.fatbins()?;
        if ![elf::ET_EXEC, elf::ET_DYN].contains(&header.e_type(endian)) {
            return Ok(binary);
        }

        self.read_segments(&mut binary)?;
        binary.needs = self.texts(elf::DT_NEEDED)?;
        binary.soname = self.texts(elf::DT_SONAME)?.pop();
        binary.rpath = self.folders(elf::DT_RPATH)?;
        binary.runpath = self.folders(elf::DT_RUNPATH)?;
        binary.needed_versions = without_indices(self.needed_versions()?);
        binary.defined_versions = without_indices(self.defined_versions()?);
        binary.has_executable_stack = self.has_executable_stack();
        binary.kind = self.kind_of_loadable(&binary);
        Ok(binary)
    }

    fn only_symbols(mut self) -> Result<Symbols, DamagedBinary> {
        self.read_segments(&mut Binary::default())?;
        self.symbols()
    }

    fn has_executable_stack(&self) -> bool {
        let endian = self.endian;
        let mut segments = self.segments.iter();
        match segments.find(|segment| segment.p_type(endian) == elf::PT_GNU_STACK) {
            Some(stack) => stack.p_flags(endian) & elf::PF_X != 0,
            // On x86, glibc takes a file that does not say for one that needs it.
            None => [elf::EM_X86_64, elf::EM_386].contains(&self.header.e_machine(endian)),
        }
    }

    fn kind_of_loadable(&self, binary: &Binary) -> BinaryKind {
        let is_marked_as_pie = self
            .values(elf::DT_FLAGS_1)
            .any(|flags| flags & u64::from(elf::DF_1_PIE) != 0);

        // Old linkers set no such flag, and some libraries can be run too.
        let looks_like_pie = binary.interpreter.is_some() && binary.soname.is_none();

        if self.header.e_type(self.endian) == elf::ET_EXEC || is_marked_as_pie || looks_like_pie {
            BinaryKind::Program
        } else {
            BinaryKind::Library
        }
    }

    /// A file of debug information keeps the headers of its program, and none of the code.
    fn is_debug_file(&self) -> Result<bool, DamagedBinary> {
        for section in self.header.section_headers(self.endian, self.data)? {
            let flags: u64 = section.sh_flags(self.endian).into();
            let is_code = flags & u64::from(elf::SHF_EXECINSTR) != 0;
            if is_code && section.sh_type(self.endian) == elf::SHT_NOBITS {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn fatbins(&self) -> Result<Vec<FatbinSection>, DamagedBinary> {
        let sections = self.header.sections(self.endian, self.data)?;
        let mut fatbins = Vec::new();
        for section in sections.iter() {
            let is_relocatable = match sections.section_name(self.endian, section) {
                Ok(b".nv_fatbin") => false,
                Ok(b"__nv_relfatbin") => true,
                _ => continue,
            };
            if let Some((start, size)) = section.file_range(self.endian) {
                fatbins.push(FatbinSection {
                    bytes: require_within(self.data, start, size)?,
                    is_relocatable,
                });
            }
        }
        Ok(fatbins)
    }

    fn read_segments(&mut self, binary: &mut Binary) -> Result<(), DamagedBinary> {
        let data = self.data;
        let endian = self.endian;
        for segment in self.segments {
            let (start, size) = segment.file_range(endian);
            require_within(data, start, size)?;
            if let Some(entries) = segment.dynamic(endian, data)? {
                self.dynamic = entries;
            }
            if let Some(interpreter) = segment.interpreter(endian, data)? {
                binary.interpreter = Some(String::from_utf8_lossy(interpreter).into_owned());
            }

            // The loader passes over notes that it cannot read.
            let Ok(Some(mut notes)) = segment.notes(endian, data) else {
                continue;
            };

            while let Ok(Some(note)) = notes.next() {
                if note.name() == elf::ELF_NOTE_GNU && note.n_type(endian) == elf::NT_GNU_BUILD_ID {
                    binary.build_id = Some(note.desc().to_vec());
                }

                if self.header.e_machine(endian) == elf::EM_X86_64
                    && let Some(mut properties) = note.gnu_properties(endian)
                {
                    while let Ok(Some(property)) = properties.next() {
                        if property.pr_type() == elf::GNU_PROPERTY_X86_ISA_1_NEEDED
                            && let Ok(levels) = property.data_u32(endian)
                        {
                            binary.x86_64_level = u32::BITS - levels.leading_zeros();
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// The values of the dynamic section's entries that have this tag.
    fn values(&self, tag: u32) -> impl Iterator<Item = u64> {
        let endian = self.endian;
        let entries = self
            .dynamic
            .iter()
            .take_while(move |entry| entry.tag32(endian) != Some(elf::DT_NULL));
        entries
            .filter(move |entry| entry.tag32(endian) == Some(tag))
            .map(move |entry| entry.d_val(endian).into())
    }

    /// Where in the file the table lies whose address has this tag.
    fn table(&self, tag: u32) -> Result<Option<u64>, DamagedBinary> {
        let Some(address) = self.values(tag).next() else {
            return Ok(None);
        };

        for segment in self.segments {
            if segment.p_type(self.endian) != elf::PT_LOAD {
                continue;
            }

            let (start, size) = segment.file_range(self.endian);
            if let Some(offset) = address.checked_sub(segment.p_vaddr(self.endian).into())
                && offset < size
            {
                return Ok(Some(start + offset));
            }
        }

        Err(DamagedBinary::TableOutside)
    }

    fn text(&self, offset: impl Into<u64>) -> Result<String, DamagedBinary> {
        let strings = self
            .table(elf::DT_STRTAB)?
            .ok_or(DamagedBinary::NoStringTable)?;
        text_at(self.data, strings.saturating_add(offset.into()))
    }

    fn texts(&self, tag: u32) -> Result<Vec<String>, DamagedBinary> {
        self.values(tag)
            .take(MOST_ENTRIES)
            .map(|offset| self.text(offset))
            .collect()
    }

    fn folders(&self, tag: u32) -> Result<Vec<String>, DamagedBinary> {
        let list = self.texts(tag)?.join(":").replace("${ORIGIN}", "$ORIGIN");
        if list.is_empty() {
            return Ok(Vec::new());
        }

        let mut folders = Vec::new();
        for folder in list.split(':') {
            // To the loader an empty entry means the current folder.
            let folder = if folder.is_empty() { "." } else { folder };
            folders.push(folder.to_owned());
        }

        folders.dedup();
        Ok(folders)
    }

    /// A linked list of records, each with its offset. `distance` says how far away the next is.
    fn chain<T: object::Pod>(
        &self,
        first: u64,
        distance: impl Fn(&T) -> u32,
    ) -> Result<Vec<(u64, &'a T)>, DamagedBinary> {
        let mut records = Vec::new();
        let mut offset = first;
        while records.len() < MOST_ENTRIES {
            let record: &T = record_at(self.data, offset)?;
            records.push((offset, record));
            match distance(record) {
                0 => return Ok(records),
                distance => offset += u64::from(distance),
            }
        }

        Err(DamagedBinary::EndlessVersions)
    }

    /// Each version comes after the index by which symbols refer to it.
    fn needed_versions(&self) -> Result<Vec<(u16, NeededVersion)>, DamagedBinary> {
        let mut versions = Vec::new();
        let endian = self.endian;
        let Some(table) = self.table(elf::DT_VERNEED)? else {
            return Ok(versions);
        };

        let needs = self.chain(table, |need: &elf::Verneed<_>| need.vn_next.get(endian))?;
        for (offset, need) in needs {
            let library = self.text(need.vn_file.get(endian))?;
            let first = offset + u64::from(need.vn_aux.get(endian));
            let entries =
                self.chain(first, |entry: &elf::Vernaux<_>| entry.vna_next.get(endian))?;

            for (_, entry) in entries {
                let is_weak = entry.vna_flags.get(endian) & elf::VER_FLG_WEAK != 0;
                if !is_weak && versions.len() < MOST_ENTRIES {
                    let version = self.text(entry.vna_name.get(endian))?;
                    let needed = NeededVersion {
                        library: library.clone(),
                        version,
                    };
                    versions.push((entry.vna_other.get(endian), needed));
                }
            }
        }
        Ok(versions)
    }

    fn defined_versions(&self) -> Result<Vec<(u16, String)>, DamagedBinary> {
        let mut versions = Vec::new();
        let endian = self.endian;
        let Some(table) = self.table(elf::DT_VERDEF)? else {
            return Ok(versions);
        };

        let definitions =
            self.chain(table, |record: &elf::Verdef<_>| record.vd_next.get(endian))?;
        for (offset, definition) in definitions {
            let entry: &elf::Verdaux<_> =
                record_at(self.data, offset + u64::from(definition.vd_aux.get(endian)))?;
            let name = self.text(entry.vda_name.get(endian))?;
            versions.push((definition.vd_ndx.get(endian), name));
        }
        Ok(versions)
    }
}

fn without_indices<T>(versions: Vec<(u16, T)>) -> Vec<T> {
    versions.into_iter().map(|(_, version)| version).collect()
}
