//! Which blocks of a file each request of the `file-reads` workload reads.

use std::cell::Cell;

/// The size of a block.
pub const SIZE: usize = 4096;
const READS_PER_REQUEST: usize = 16;
/// A prime, so that the walk comes to every block.
const STRIDE: u64 = 7919;

thread_local! {
    /// All connections share one walk, or they would read the same blocks from the CPU's cache.
    static LAST: Cell<u64> = const { Cell::new(0) };
}

/// A walk over a file.
pub struct Blocks {
    count: u64,
}

impl Blocks {
    /// For a file of `len` bytes, which is at least one block.
    pub fn new(len: u64) -> Self {
        Self { count: len / SIZE as u64 }
    }

    /// The offsets to read, one after the other.
    pub fn next_request(&self) -> [u64; READS_PER_REQUEST] {
        std::array::from_fn(|_| {
            LAST.set((LAST.get() + STRIDE) % self.count);
            LAST.get() * SIZE as u64
        })
    }
}
