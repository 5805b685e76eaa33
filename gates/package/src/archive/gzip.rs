//! One gzip stream, compressed on all cores.
//!
//! Blocks have a fixed size, so the bytes are the same on any number of cores. Each block is primed
//! with the end of the one before it, so almost nothing is lost by the split.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::thread::JoinHandle;

use flate2::{Compress, Compression, Crc, FlushCompress, Status};

const BLOCK_BYTES: usize = 1 << 20;
const WINDOW_BYTES: usize = 32 << 10;
/// Below this, zlib-rs packs repetitive text over 5% larger than gzip does.
const LEVEL: u32 = 6;
/// No name, no time, and "unknown" for the system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];

pub(super) struct ParallelGzip<W> {
    out: W,
    block: Vec<u8>,
    window: Vec<u8>,
    running: VecDeque<JoinHandle<io::Result<Vec<u8>>>>,
    max_running: usize,
    crc: Crc,
}

impl<W: Write> ParallelGzip<W> {
    pub fn new(out: W) -> io::Result<Self> {
        // More blocks than cores, since they are collected in order, and a slow one must leave no core idle.
        Self::with_threads(out, 2 * gates_host::cores().min(24))
    }

    fn with_threads(mut out: W, max_running: usize) -> io::Result<Self> {
        out.write_all(&HEADER)?;
        let block = Vec::with_capacity(BLOCK_BYTES);
        Ok(ParallelGzip {
            out,
            block,
            window: Vec::new(),
            running: VecDeque::new(),
            max_running,
            crc: Crc::new(),
        })
    }

    fn start_block(&mut self, last: bool) -> io::Result<()> {
        let block = std::mem::replace(&mut self.block, Vec::with_capacity(BLOCK_BYTES));
        self.crc.update(&block);
        let window = std::mem::replace(
            &mut self.window,
            block[block.len().saturating_sub(WINDOW_BYTES)..].to_vec(),
        );
        self.running
            .push_back(std::thread::Builder::new().spawn(move || deflate(&window, &block, last))?);
        let may_stay_running = if last { 0 } else { self.max_running };
        while self.running.len() > may_stay_running {
            let Some(oldest) = self.running.pop_front() else {
                break;
            };
            self.out.write_all(
                &oldest
                    .join()
                    .map_err(|_| io::Error::other("a compressing thread failed"))??,
            )?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.start_block(true)?;
        self.out.write_all(
            &[
                self.crc.sum().to_le_bytes(),
                self.crc.amount().to_le_bytes(),
            ]
            .concat(),
        )
    }
}

fn deflate(window: &[u8], block: &[u8], last: bool) -> io::Result<Vec<u8>> {
    let mut compress = Compress::new(Compression::new(LEVEL), false);
    if !window.is_empty() {
        compress.set_dictionary(window)?;
    }

    // Room for data that does not compress at all, so that one call takes the whole block.
    let mut out = Vec::with_capacity(block.len() + block.len() / 8 + 1024);
    let status = compress.compress_vec(
        block,
        &mut out,
        if last {
            FlushCompress::Finish
        } else {
            FlushCompress::Sync
        },
    )?;
    let whole = compress.total_in() == block.len() as u64
        && out.len() < out.capacity()
        && last == (status == Status::StreamEnd);
    if whole {
        Ok(out)
    } else {
        Err(io::Error::other("deflate did not take a whole block"))
    }
}

impl<W: Write> Write for ParallelGzip<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = bytes.len().min(BLOCK_BYTES - self.block.len());
        self.block.extend_from_slice(&bytes[..count]);
        if self.block.len() == BLOCK_BYTES {
            self.start_block(false)?;
        }
        Ok(count)
    }

    /// Blocks end only where the size says, or the bytes would depend on the caller.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn the_stream_is_one_valid_member_and_the_same_on_any_number_of_cores() {
        for size in [0, 1, BLOCK_BYTES, 2 * BLOCK_BYTES + 7] {
            let data: Vec<u8> = (0..size)
                .map(|index| (index * index / 4099) as u8)
                .collect();
            let pack = |threads| {
                let mut out = Vec::new();
                let mut gzip = ParallelGzip::with_threads(&mut out, threads).unwrap();
                gzip.write_all(&data).unwrap();
                gzip.finish().unwrap();
                out
            };

            let packed = pack(1);
            assert!(packed == pack(8));

            let mut unpacked = Vec::new();
            flate2::read::GzDecoder::new(packed.as_slice())
                .read_to_end(&mut unpacked)
                .unwrap();
            assert!(unpacked == data);
        }
    }
}
