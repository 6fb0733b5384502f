//! Pooled bytes: a [`Buffer`] while one owner writes them, [`Lease`]s while many read them.

use std::mem::{ManuallyDrop, MaybeUninit};
use std::ops::{Bound, Deref, DerefMut, RangeBounds};
use std::ptr::NonNull;
use std::{fmt, io, slice};

use crate::block::{self, HEADER_SIZE, Header};

/// Growable bytes from this thread's pool, like a `Vec<u8>` that costs no allocation.
///
/// Fill one and write it to a connection, which sends it without a copy.
/// Growing one past 2 GiB panics.
pub struct Buffer {
    /// The first byte of a block that has no other holder; dangling if `capacity` is 0.
    data: NonNull<u8>,
    len: u32,
    capacity: u32,
}

impl Buffer {
    /// An empty buffer, which takes nothing from the pool until it is written.
    pub const fn new() -> Self {
        Self { data: NonNull::dangling(), len: 0, capacity: 0 }
    }

    /// An empty buffer with room for at least `capacity` bytes.
    #[inline]
    pub fn with_capacity(capacity: usize) -> Self {
        let block = block::acquire(capacity);
        // SAFETY: The block is live, and its bytes follow its header.
        let (data, capacity) = unsafe { (block.add(1).cast(), block.as_ref().capacity) };
        Self { data, len: 0, capacity }
    }

    /// How many bytes fit before the buffer must move.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.capacity as usize
    }

    /// Makes room for `additional` more bytes.
    #[inline]
    pub fn reserve(&mut self, additional: usize) {
        if additional > (self.capacity - self.len) as usize {
            self.grow(additional);
        }
    }

    /// Appends `bytes`.
    #[inline]
    pub fn extend_from_slice(&mut self, bytes: &[u8]) {
        self.reserve(bytes.len());
        // SAFETY: There is room now, and `&mut self` keeps `bytes` from lying inside it.
        unsafe {
            let end = self.data.add(self.len as usize).as_ptr();
            end.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        }
        self.len += bytes.len() as u32;
    }

    /// Appends one byte.
    #[inline]
    pub fn push(&mut self, byte: u8) {
        self.extend_from_slice(&[byte]);
    }

    /// Sets the length, filling any new bytes with `value`.
    pub fn resize(&mut self, len: usize, value: u8) {
        let added = len.saturating_sub(self.len());
        self.reserve(added);
        self.spare_capacity_mut()[..added].fill(MaybeUninit::new(value));
        self.len = len as u32;
    }

    /// Keeps the first `len` bytes.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.len = len.min(self.len()) as u32;
    }

    /// Forgets all bytes and keeps the room.
    #[inline]
    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// The room after the last byte, for a system call to fill.
    #[inline]
    pub fn spare_capacity_mut(&mut self) -> &mut [MaybeUninit<u8>] {
        let spare = (self.capacity - self.len) as usize;
        // SAFETY: The range lies inside the block, which is ours alone.
        unsafe { slice::from_raw_parts_mut(self.data.add(self.len()).cast().as_ptr(), spare) }
    }

    /// Sets the length without writing anything.
    ///
    /// # Safety
    ///
    /// `len` is at most the capacity, and that many bytes have been written.
    #[inline]
    pub unsafe fn set_len(&mut self, len: usize) {
        debug_assert!(len <= self.capacity());
        self.len = len as u32;
    }

    /// Turns the bytes into a lease, without a copy.
    #[inline]
    pub fn freeze(self) -> Lease {
        let buffer = ManuallyDrop::new(self);
        let offset = if buffer.capacity == 0 { 0 } else { HEADER_SIZE as u32 };
        let lease = Lease { data: buffer.data, len: buffer.len, offset };
        if let Some(header) = lease.header() {
            header.filled.set(buffer.len);
        }
        lease
    }

    #[cold]
    fn grow(&mut self, additional: usize) {
        let mut larger = Self::with_capacity(self.len().saturating_add(additional));
        larger.extend_from_slice(self);
        *self = larger;
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        if self.capacity != 0 {
            // SAFETY: We hold the block whose header precedes `data`, and are not `Send`.
            unsafe { block::release(self.data.cast::<Header>().sub(1)) };
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: The first `len` bytes were written.
        unsafe { slice::from_raw_parts(self.data.as_ptr(), self.len as usize) }
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: The first `len` bytes were written, and the block is ours alone.
        unsafe { slice::from_raw_parts_mut(self.data.as_ptr(), self.len as usize) }
    }
}

impl io::Write for Buffer {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.extend_from_slice(bytes);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl fmt::Write for Buffer {
    #[inline]
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.extend_from_slice(text.as_bytes());
        Ok(())
    }
}

impl From<&[u8]> for Buffer {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        let mut buffer = Self::with_capacity(bytes.len());
        buffer.extend_from_slice(bytes);
        buffer
    }
}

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
        buffer.freeze()
    }
}

macro_rules! behaves_as_bytes {
    ($($name:ident),*) => {$(
        impl Default for $name {
            #[inline]
            fn default() -> Self {
                Self::new()
            }
        }

        impl AsRef<[u8]> for $name {
            #[inline]
            fn as_ref(&self) -> &[u8] {
                self
            }
        }

        impl<T: AsRef<[u8]> + ?Sized> PartialEq<T> for $name {
            fn eq(&self, other: &T) -> bool {
                **self == *other.as_ref()
            }
        }

        impl Eq for $name {}

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "b\"{}\"", self.escape_ascii())
            }
        }
    )*};
}

behaves_as_bytes!(Buffer, Lease);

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
    fn buffer_grows_shrinks_and_freezes() {
        let mut buffer = Buffer::new();
        buffer.resize(1000, b'a');
        buffer.truncate(2);
        buffer.push(b'b');
        buffer[0] = b'c';
        assert_eq!(buffer.freeze(), b"cab");
        assert_eq!(Buffer::new().freeze(), b"");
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
