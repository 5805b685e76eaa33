//! An ELF file's dynamic symbols, as the loader sees them. It needs those that its relocations
//! name, and it offers those in its hash table.

use std::collections::{BTreeMap, BTreeSet};

use object::read::elf::{FileHeader, Rel, Rela, Sym};
use object::{Endianness, ReadRef, U32, elf};

use super::Elf;
use crate::binary::{DamagedBinary, NeededSymbol, Symbols, record_at};

/// Names may overlap in the file, so its size does not limit their sum.
const MOST_NAME_BYTES: usize = 1 << 30;

/// Each processor's relocation that copies a library's variable into a program.
const COPY_RELOCATIONS: [(u16, u32); 7] = [
    (elf::EM_X86_64, elf::R_X86_64_COPY),
    (elf::EM_386, elf::R_386_COPY),
    (elf::EM_AARCH64, elf::R_AARCH64_COPY),
    (elf::EM_ARM, elf::R_ARM_COPY),
    (elf::EM_PPC64, elf::R_PPC64_COPY),
    (elf::EM_RISCV, elf::R_RISCV_COPY),
    (elf::EM_S390, elf::R_390_COPY),
];

impl<'a, Header: FileHeader<Endian = Endianness>, Data: ReadRef<'a>> Elf<'a, Header, Data> {
    pub(super) fn symbols(&self) -> Result<Symbols, DamagedBinary> {
        let endian = self.endian;
        let relocated = self.relocated_symbols()?;
        let hashed = self.hashed_symbols()?;
        let count = match relocated.last_key_value() {
            Some((last, _)) => hashed.max(last + 1),
            None => hashed,
        };

        let table: &[Header::Sym] = self.records(elf::DT_SYMTAB, count)?;
        let version_indices: &[elf::Versym<Endianness>] = self.records(elf::DT_VERSYM, count)?;
        let names: &[u8] = self.sized_records(elf::DT_STRTAB, elf::DT_STRSZ)?;
        let needed_versions = BTreeMap::from_iter(self.needed_versions()?);
        let defined_versions = BTreeMap::from_iter(self.defined_versions()?);

        let mut symbols = Symbols::default();
        let mut name_bytes = 0;
        for (index, symbol) in table.iter().enumerate() {
            let name = name_at(names, symbol.st_name(endian))?;
            name_bytes += name.len();
            if name_bytes > MOST_NAME_BYTES {
                return Err(DamagedBinary::EndlessName);
            }

            let version = match version_indices.get(index) {
                Some(entry) => entry.0.get(endian) & elf::VERSYM_VERSION,
                None => elf::VER_NDX_GLOBAL,
            };
            let relocation = relocated.get(&(index as u64));
            let is_copy = relocation == Some(&true);

            if !symbol.is_undefined(endian) && !is_copy {
                if symbol.st_bind() != elf::STB_LOCAL {
                    let named = if version > elf::VER_NDX_GLOBAL {
                        defined_versions.get(&version)
                    } else {
                        None
                    };
                    symbols.define(name, named.map(String::as_str));
                }
            } else if relocation.is_some() && symbol.st_bind() == elf::STB_GLOBAL {
                let needed = needed_versions.get(&version);
                symbols.needed.push(NeededSymbol {
                    name: String::from_utf8_lossy(name).into_owned(),
                    version: needed.map(|needed| needed.version.clone()),
                    library: needed.map(|needed| needed.library.clone()),
                });
            }
        }
        Ok(symbols)
    }

    fn is_copy(&self, relocation: u32) -> bool {
        COPY_RELOCATIONS.contains(&(self.header.e_machine(self.endian), relocation))
    }

    /// The index of each symbol that a relocation names, and whether one of them copies it.
    fn relocated_symbols(&self) -> Result<BTreeMap<u64, bool>, DamagedBinary> {
        let endian = self.endian;
        let is_mips = self.header.is_mips64el(endian);
        let mut tables = vec![
            (elf::DT_RELA, elf::DT_RELASZ, elf::DT_RELA),
            (elf::DT_REL, elf::DT_RELSZ, elf::DT_REL),
        ];
        if let Some(layout) = self.values(elf::DT_PLTREL).next() {
            tables.push((elf::DT_JMPREL, elf::DT_PLTRELSZ, layout as u32));
        }

        let mut relocated = BTreeSet::new();
        for (table, size, layout) in tables {
            if layout == elf::DT_RELA {
                for entry in self.sized_records::<Header::Rela>(table, size)? {
                    relocated.insert((entry.r_sym(endian, is_mips), entry.r_type(endian, is_mips)));
                }
            } else {
                for entry in self.sized_records::<Header::Rel>(table, size)? {
                    relocated.insert((entry.r_sym(endian), entry.r_type(endian)));
                }
            }
        }

        let mut symbols = BTreeMap::new();
        for (symbol, kind) in relocated.into_iter().filter(|(symbol, _)| *symbol != 0) {
            *symbols.entry(u64::from(symbol)).or_default() |= self.is_copy(kind);
        }
        Ok(symbols)
    }

    /// One more than the index of the last symbol that can be looked up. Only the hash table tells.
    fn hashed_symbols(&self) -> Result<u64, DamagedBinary> {
        let endian = self.endian;
        let Some(table) = self.table(elf::DT_GNU_HASH)? else {
            let header: &[elf::HashHeader<Endianness>] = self.records(elf::DT_HASH, 1)?;
            return Ok(header
                .first()
                .map_or(0, |it| it.chain_count.get(endian).into()));
        };

        let header: &elf::GnuHashHeader<Endianness> = record_at(self.data, table)?;
        let filter_bytes =
            u64::from(header.bloom_count.get(endian)) * size_of::<Header::Word>() as u64;
        let buckets_at = table + size_of_val(header) as u64 + filter_bytes;
        let buckets: &[U32<Endianness>] = self
            .data
            .read_slice_at(buckets_at, header.bucket_count.get(endian) as usize)
            .map_err(|()| DamagedBinary::CutShort)?;

        let first = u64::from(header.symbol_base.get(endian));
        let last_chain = buckets.iter().map(|bucket| bucket.get(endian)).max();
        let mut index = u64::from(last_chain.unwrap_or(0));
        if index == 0 || index < first {
            return Ok(0);
        }

        // The lowest bit marks the end of a chain.
        let chains_at = buckets_at + size_of_val(buckets) as u64;
        loop {
            let hash: &U32<Endianness> = record_at(self.data, chains_at + (index - first) * 4)?;
            index += 1;
            if hash.get(endian) & 1 != 0 {
                return Ok(index);
            }
        }
    }

    /// The table whose address and whose size in bytes have these tags.
    fn sized_records<T: object::Pod>(
        &self,
        table: u32,
        size: u32,
    ) -> Result<&'a [T], DamagedBinary> {
        let bytes = self.values(size).next().unwrap_or(0);
        self.records(table, bytes / size_of::<T>() as u64)
    }

    /// Empty if the file has no such table.
    fn records<T: object::Pod>(&self, table: u32, count: u64) -> Result<&'a [T], DamagedBinary> {
        if count == 0 {
            return Ok(&[]);
        }
        let Some(offset) = self.table(table)? else {
            return Ok(&[]);
        };

        let records = self.data.read_slice_at(offset, count as usize);
        records.map_err(|()| DamagedBinary::CutShort)
    }
}

fn name_at(names: &[u8], offset: u32) -> Result<&[u8], DamagedBinary> {
    let rest = names
        .get(offset as usize..)
        .ok_or(DamagedBinary::TableOutside)?;
    let end = memchr::memchr(0, rest).ok_or(DamagedBinary::EndlessName)?;
    Ok(&rest[..end])
}
