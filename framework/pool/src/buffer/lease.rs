//! Pooled bytes that many read.

use std::mem::ManuallyDrop;
use std::ops::{Bound, Deref, RangeBounds};
use std::ptr::NonNull;
use std::slice;

use super::Buffer;
use crate::block::{self, HEADER_SIZE, Header};

/// A counted view of pooled bytes, which never move or change while it lives.
///
/// Cloning and slicing copy nothing. A lease keeps its whole buffer out of the
/// pool, so copy small pieces that must live long. It stays on its thread.
pub struct Lease {
    data: NonNull<u8>,
    len: u32,
    /// The distance from the block's header to `data`; 0 if there is no block.
    offset: u32,
}

impl Lease {
    /// A lease on no bytes.
    pub const fn new() -> Self {
        Self { data: NonNull::dangling(), len: 0, offset: 0 }
    }

    /// A lease on part of these bytes. Panics if `range` is out of bounds.
    #[inline]
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Self {
        let bounds: (Bound<usize>, Bound<usize>) =
            (range.start_bound().cloned(), range.end_bound().cloned());
        let part = &self[bounds];
        let mut lease = self.clone();
        lease.advance(part.as_ptr().addr() - self.as_ptr().addr());
        lease.truncate(part.len());
        lease
    }

    /// Splits off the first `count` bytes. Panics if there are fewer.
    #[inline]
    pub fn split_to(&mut self, count: usize) -> Self {
        let mut front = self.clone();
        self.advance(count);
        front.truncate(count);
        front
    }

    /// Drops the first `count` bytes. Panics if there are fewer.
    #[inline]
    pub fn advance(&mut self, count: usize) {
        assert!(count <= self.len(), "cannot skip {count} of {} bytes", self.len);
        // SAFETY: At most to the end of our own bytes.
        self.data = unsafe { self.data.add(count) };
        self.len -= count as u32;
        self.offset += count as u32;
    }

    /// Keeps the first `len` bytes.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.len = len.min(self.len()) as u32;
    }

    /// The bytes, to be changed: where they lie if no other lease shares their buffer, and
    /// otherwise in a copy. So other leases see no change.
    #[inline]
    pub fn make_mut(&mut self) -> &mut [u8] {
        if self.header().is_some_and(|header| header.holders.get() > 1) {
            *self = Self::from(&**self);
        }
        // SAFETY: The range was written. Whoever else reads a block, the kernel included, does so
        // through a hold, and there is none but ours, which `&mut self` keeps from being cloned.
        unsafe { slice::from_raw_parts_mut(self.data.as_ptr(), self.len as usize) }
    }

    /// Appends `bytes` to this lease alone, at a cost that is linear over many calls.
    ///
    /// Other leases on the same buffer see no change.
    pub fn extend_from_slice(&mut self, bytes: &[u8]) {
        let appended = self.append_in_place(bytes);
        if appended < bytes.len() {
            let rest = &bytes[appended..];
            // The slack keeps a lease that is consumed as it grows from moving at every call.
            let mut moved = Buffer::with_capacity(self.len() + rest.len().max(self.len() / 2));
            moved.extend_from_slice(self);
            moved.extend_from_slice(rest);
            *self = moved.freeze();
        }
    }

    /// Appends as many of `bytes` as fit directly behind this lease, and counts them.
    #[inline]
    pub(crate) fn append_in_place(&mut self, bytes: &[u8]) -> usize {
        let Some(header) = self.header() else {
            return 0;
        };
        let end = self.offset - HEADER_SIZE as u32 + self.len;
        if end != header.filled.get() {
            return 0;
        }
        let count = bytes.len().min((header.capacity - end) as usize);
        header.filled.set(end + count as u32);
        // SAFETY: The range is inside the block and above the old `filled`, where no lease
        // reaches, so nobody reads it and `bytes` does not overlap it.
        unsafe {
            self.data.add(self.len()).as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), count)
        };
        self.len += count as u32;
        count
    }

    /// The size of the buffer that this lease keeps out of the pool.
    #[inline]
    pub fn footprint(&self) -> usize {
        self.header().map_or(0, |header| header.capacity as usize)
    }

    #[inline]
    fn block(&self) -> Option<NonNull<Header>> {
        // SAFETY: `offset` leads back to the start of the same block.
        (self.offset != 0).then(|| unsafe { self.data.sub(self.offset as usize).cast() })
    }

    #[inline]
    fn header(&self) -> Option<&Header> {
        // SAFETY: Our hold keeps the block alive, and its header changes only through cells.
        self.block().map(|block| unsafe { block.as_ref() })
    }
}

impl Clone for Lease {
    #[inline]
    fn clone(&self) -> Self {
        if let Some(header) = self.header() {
            // A 64-bit count cannot wrap in any machine's lifetime, even if leases are leaked.
            const { assert!(usize::BITS == 64, "Anser needs a 64-bit target") };
            header.holders.set(header.holders.get() + 1);
        }
        Self { ..*self }
    }
}

impl Drop for Lease {
    #[inline]
    fn drop(&mut self) {
        if let Some(block) = self.block() {
            // SAFETY: Each lease is one hold, and leases are not `Send`.
            unsafe { block::release(block) };
        }
    }
}

impl Deref for Lease {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: The range lies below `filled`, so it was written and never changes.
        unsafe { slice::from_raw_parts(self.data.as_ptr(), self.len as usize) }
    }
}

impl From<&[u8]> for Lease {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        Buffer::from(bytes).freeze()
    }
}

impl From<Buffer> for Lease {
    #[inline]
    fn from(buffer: Buffer) -> Self {
        let buffer = ManuallyDrop::new(buffer);
        let offset = if buffer.capacity == 0 { 0 } else { HEADER_SIZE as u32 };
        let lease = Self { data: buffer.data, len: buffer.len, offset };
        if let Some(header) = lease.header() {
            header.filled.set(buffer.len);
        }
        lease
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::usage;

    #[test]
    fn leases_match_vectors_under_random_operations() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut pairs = vec![(Lease::new(), Vec::new())];
            for _ in 0..100 {
                let index = rng.usize(..pairs.len());
                let (lease, model) = &mut pairs[index];
                let cut = rng.usize(..=model.len());
                let bytes = vec![rng.u8(..); rng.usize(..700)];
                let made = match rng.u8(..6) {
                    0 => (lease.split_to(cut), model.drain(..cut).collect()),
                    1 => (lease.slice(cut..), model[cut..].to_vec()),
                    2 => (lease.slice(..cut), model[..cut].to_vec()),
                    3 => {
                        lease.make_mut().reverse();
                        model.reverse();
                        (Lease::new(), Vec::new())
                    }
                    _ => {
                        lease.extend_from_slice(&bytes);
                        model.extend_from_slice(&bytes);
                        (lease.clone(), model.clone())
                    }
                };
                pairs.push(made);
                if rng.bool() {
                    pairs.swap_remove(rng.usize(..pairs.len()));
                }
                assert!(pairs.iter().all(|(lease, model)| lease == model), "seed {seed}");
            }
        }
        assert_eq!((usage().buffers, usage().buffer_bytes), (0, 0));
    }

    #[test]
    fn dripping_into_a_leased_buffer_moves_it_seldom() {
        let (mut lease, mut moves) = (Lease::new(), 0);
        for byte in (0..=255).cycle().take(100_000) {
            let held = lease.clone();
            lease.extend_from_slice(&[byte]);
            moves += usize::from(held.as_ptr() != lease.as_ptr());
        }
        assert!(moves <= 10, "{moves} moves");
    }

    #[test]
    fn lease_may_outlive_its_threads_pool() {
        thread_local!(static LATE: std::cell::Cell<Lease> = const { std::cell::Cell::new(Lease::new()) });
        let thread = std::thread::spawn(|| {
            // Registered before the pool's own clean-up, so destroyed after it.
            LATE.set(Lease::new());
            LATE.set(Lease::from(&b"late"[..]));
            usage().buffers
        });
        assert_eq!(thread.join().unwrap(), 1);
    }
}
