//! Reading a tar with a limit on each entry's header. The tar crate reads a long name into memory
//! whatever size it states, and a few kilobytes of zstd can hold one of gigabytes.

use std::cell::Cell;
use std::io::{self, Read};
use std::rc::Rc;

/// For all that comes before an entry's content: long names, attributes and sparse maps.
const LARGEST_HEADER: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
#[error("an entry of the archive has a name or attributes of more than 1 MiB")]
struct HeaderTooLarge;

/// A source that fails when it is read beyond a position.
pub struct Limited<R> {
    source: R,
    position: u64,
    limit: Rc<Cell<u64>>,
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.position += count as u64;

        if self.position > self.limit.get() {
            return Err(io::Error::other(HeaderTooLarge));
        }
        Ok(count)
    }
}

/// Takes the place of `tar::Archive`.
pub struct TarReader<R: Read> {
    archive: tar::Archive<Limited<R>>,
    limit: Rc<Cell<u64>>,
}

impl<R: Read> TarReader<R> {
    pub fn new(source: R) -> Self {
        let limit = Rc::new(Cell::new(LARGEST_HEADER));
        let archive = tar::Archive::new(Limited {
            source,
            position: 0,
            limit: limit.clone(),
        });

        TarReader { archive, limit }
    }

    /// Each entry moves the limit past its own content and the next header.
    pub fn entries(
        &mut self,
    ) -> io::Result<impl Iterator<Item = io::Result<tar::Entry<'_, Limited<R>>>>> {
        let limit = &self.limit;

        Ok(self.archive.entries()?.map(move |entry| {
            let entry = entry?;
            let stored_bytes = match entry.header().entry_type() {
                tar::EntryType::GNUSparse => entry.header().entry_size()?,
                _ => entry.size(),
            };

            let end = entry.raw_file_position().saturating_add(stored_bytes);
            limit.set(end.saturating_add(LARGEST_HEADER));
            Ok(entry)
        }))
    }

    pub fn into_inner(self) -> R {
        self.archive.into_inner().source
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn content_may_be_large_and_a_name_may_not() {
        let large = 2 * LARGEST_HEADER;
        let mut builder = tar::Builder::new(Vec::new());
        for name in ["a".to_owned(), "b".repeat(5000), "c".repeat(large as usize)] {
            let mut header = tar::Header::new_gnu();
            header.set_size(large);
            builder
                .append_data(&mut header, name, io::repeat(0).take(large))
                .unwrap();
        }

        let bytes = builder.into_inner().unwrap();
        let mut archive = TarReader::new(bytes.as_slice());
        let entries = archive.entries().unwrap();
        assert_eq!(
            Vec::from_iter(entries.map(|it| it.is_ok())),
            [true, true, false]
        );
    }
}
