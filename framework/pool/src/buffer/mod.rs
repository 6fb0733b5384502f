//! Pooled bytes: a [`Buffer`] while one owner writes them, [`Lease`]s while many read them.

mod lease;

use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::{fmt, io, slice};

pub use self::lease::Lease;
use crate::block::{self, Header};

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
        self.into()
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
}
