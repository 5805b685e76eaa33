//! One gzip stream, compressed on all cores.
//!
//! Blocks have a fixed size, so the bytes are the same on any number of cores. Each block is primed
//! with the end of the one before it, so almost nothing is lost by the split.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::mem;

use flate2::{Compress, Compression, Crc, FlushCompress, Status};
use gates_host::threads::{self, Task};

use super::error::ArchiveError;

const BLOCK_BYTES: usize = 1 << 20;
const WINDOW_BYTES: usize = 32 << 10;
const MOST_CORES: usize = 24;
/// Below this level, zlib-rs packs repetitive text over 5% larger than gzip does.
const LEVEL: u32 = 6;
/// No name, no time, and "unknown" for the system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];

/// A writer that compresses. Call [`finish`](Self::finish), or the stream is cut short.
pub(super) struct ParallelGzip<W> {
    out: W,
    /// The block that is being filled.
    block: Vec<u8>,
    /// The end of the block before it.
    window: Vec<u8>,
    /// The blocks that are being compressed, the oldest first.
    running: VecDeque<Task<io::Result<Vec<u8>>>>,
    most_running: usize,
    crc: Crc,
}

impl<W: Write> ParallelGzip<W> {
    pub fn new(out: W) -> io::Result<Self> {
        // There are more blocks than cores, since blocks are collected in order, and a slow one
        // must leave no core idle.
        Self::with_threads(out, 2 * threads::cores().min(MOST_CORES))
    }

    fn with_threads(mut out: W, most_running: usize) -> io::Result<Self> {
        out.write_all(&HEADER)?;

        Ok(ParallelGzip {
            out,
            block: Vec::with_capacity(BLOCK_BYTES),
            window: Vec::new(),
            running: VecDeque::new(),
            most_running,
            crc: Crc::new(),
        })
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.start_block(FlushCompress::Finish)?;
        self.write_all_but(0)?;

        let trailer = [self.crc.sum(), self.crc.amount()].map(u32::to_le_bytes);
        self.out.write_all(trailer.as_flattened())
    }

    /// `ending` is `Finish` for the last block, and `Sync` for any other.
    fn start_block(&mut self, ending: FlushCompress) -> io::Result<()> {
        let block = mem::replace(&mut self.block, Vec::with_capacity(BLOCK_BYTES));
        self.crc.update(&block);

        let end_of_block = &block[block.len().saturating_sub(WINDOW_BYTES)..];
        let window = mem::replace(&mut self.window, end_of_block.to_vec());

        let task = threads::spawn(move || deflate(&window, &block, ending))?;
        self.running.push_back(task);
        Ok(())
    }

    /// Waits for the oldest blocks and writes them, until only so many are still running.
    fn write_all_but(&mut self, still_running: usize) -> io::Result<()> {
        let due = self.running.len().saturating_sub(still_running);
        for task in self.running.drain(..due) {
            self.out.write_all(&task.join()?)?;
        }
        Ok(())
    }
}

impl<W: Write> Write for ParallelGzip<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = bytes.len().min(BLOCK_BYTES - self.block.len());
        self.block.extend_from_slice(&bytes[..count]);

        if self.block.len() == BLOCK_BYTES {
            self.start_block(FlushCompress::Sync)?;
            self.write_all_but(self.most_running)?;
        }
        Ok(count)
    }

    /// Does nothing. A block ends only when it is full, or the bytes would depend on the caller.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn deflate(window: &[u8], block: &[u8], ending: FlushCompress) -> io::Result<Vec<u8>> {
    let mut compress = Compress::new(Compression::new(LEVEL), false);
    if !window.is_empty() {
        compress.set_dictionary(window)?;
    }

    // There is room for data that does not compress at all, so that one call takes the whole block.
    let mut out = Vec::with_capacity(block.len() + block.len() / 8 + 1024);
    let status = compress.compress_vec(block, &mut out, ending)?;

    let took_all = compress.total_in() == block.len() as u64;
    let had_room = out.len() < out.capacity();
    let ends_as_asked = (ending == FlushCompress::Finish) == (status == Status::StreamEnd);
    if !(took_all && had_room && ends_as_asked) {
        return Err(ArchiveError::PartialBlock.into());
    }
    Ok(out)
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    fn pack(data: &[u8], threads: usize) -> Vec<u8> {
        let mut out = Vec::new();
        let mut gzip = ParallelGzip::with_threads(&mut out, threads).unwrap();
        gzip.write_all(data).unwrap();
        gzip.finish().unwrap();
        out
    }

    #[test]
    fn the_stream_is_one_valid_member_and_the_same_on_any_number_of_cores() {
        for size in [0, 1, BLOCK_BYTES, 2 * BLOCK_BYTES + 7] {
            let data: Vec<u8> = (0..size)
                .map(|index| (index * index / 4099) as u8)
                .collect();

            let packed = pack(&data, 1);
            assert!(packed == pack(&data, 8));

            let mut unpacked = Vec::new();
            flate2::read::GzDecoder::new(packed.as_slice())
                .read_to_end(&mut unpacked)
                .unwrap();
            assert!(unpacked == data);
        }
    }
}
