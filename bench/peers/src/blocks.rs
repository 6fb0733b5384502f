//! Which blocks of a file each request of the `file-reads` workload reads.

/// The size of a block.
pub const SIZE: usize = 4096;
const READS_PER_REQUEST: usize = 16;
/// A prime, so that the walk comes to every block.
const STRIDE: u64 = 7919;

/// One connection's walk over a file.
pub struct Blocks {
    count: u64,
    last: u64,
}

impl Blocks {
    /// For a file of `len` bytes, which is at least one block.
    pub fn new(len: u64) -> Self {
        Self { count: len / SIZE as u64, last: 0 }
    }

    /// The offsets to read, one after the other.
    pub fn next_request(&mut self) -> [u64; READS_PER_REQUEST] {
        std::array::from_fn(|_| {
            self.last = (self.last + STRIDE) % self.count;
            self.last * SIZE as u64
        })
    }
}
