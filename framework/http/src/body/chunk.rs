//! A piece of a body, in whichever memory it already lies.

use std::fmt;
use std::ops::Deref;

use anser::{Buffer, Conn, Lease};
use bytes::Bytes;

/// Bytes that dereference to a slice. Making one copies nothing.
#[derive(Clone)]
pub struct Chunk(Storage);

#[derive(Clone)]
enum Storage {
    Static(&'static [u8]),
    Pooled(Lease),
    Owned(Vec<u8>),
    Shared(Bytes),
}

impl Chunk {
    /// Below this size a copy costs less than keeping a piece apart.
    pub(crate) const COPY_SIZE_MAX: usize = 1024;

    /// Queues the bytes on `conn` without a copy.
    pub(crate) fn write_to(self, conn: Conn) {
        match self.0 {
            Storage::Pooled(lease) => conn.write(lease),
            _ => conn.write(Bytes::from(self)),
        }
    }

    /// Splits off the first `count` bytes, without a copy. Panics if there are fewer.
    pub(crate) fn split_to(&mut self, count: usize) -> Self {
        if count == self.len() {
            return std::mem::take(self);
        }
        match &mut self.0 {
            Storage::Static(bytes) => bytes.split_off(..count).expect("there are enough").into(),
            Storage::Pooled(bytes) => bytes.split_to(count).into(),
            Storage::Shared(bytes) => bytes.split_to(count).into(),
            Storage::Owned(bytes) => {
                self.0 = Storage::Shared(std::mem::take(bytes).into());
                self.split_to(count)
            }
        }
    }

    /// Whether dropping this would do nothing.
    #[inline]
    pub(crate) fn is_static(&self) -> bool {
        matches!(self.0, Storage::Static(_))
    }
}

impl Default for Chunk {
    #[inline]
    fn default() -> Self {
        Self(Storage::Static(&[]))
    }
}

impl Deref for Chunk {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Storage::Static(bytes) => bytes,
            Storage::Pooled(bytes) => bytes,
            Storage::Owned(bytes) => bytes,
            Storage::Shared(bytes) => bytes,
        }
    }
}

impl AsRef<[u8]> for Chunk {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl<T: AsRef<[u8]> + ?Sized> PartialEq<T> for Chunk {
    fn eq(&self, other: &T) -> bool {
        **self == *other.as_ref()
    }
}

impl fmt::Debug for Chunk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "b\"{}\"", self.escape_ascii())
    }
}

/// Copies pooled bytes, which cannot leave their core, and no others.
impl From<Chunk> for Bytes {
    fn from(chunk: Chunk) -> Self {
        match chunk.0 {
            Storage::Static(bytes) => Self::from_static(bytes),
            Storage::Pooled(bytes) => Self::copy_from_slice(&bytes),
            Storage::Owned(bytes) => bytes.into(),
            Storage::Shared(bytes) => bytes,
        }
    }
}

macro_rules! chunk_from {
    ($($source:ty => $storage:ident($convert:expr),)*) => {$(
        impl From<$source> for Chunk {
            #[inline]
            fn from(bytes: $source) -> Self {
                Self(Storage::$storage($convert(bytes)))
            }
        }
    )*};
}

chunk_from! {
    &'static [u8] => Static(std::convert::identity),
    &'static str => Static(str::as_bytes),
    Lease => Pooled(std::convert::identity),
    Buffer => Pooled(Buffer::freeze),
    Vec<u8> => Owned(std::convert::identity),
    String => Owned(String::into_bytes),
    Bytes => Shared(std::convert::identity),
}
