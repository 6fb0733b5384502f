//! What can be written to a connection, and how each kind enters its queue.

use anser_pool::{Buffer, ByteQueue, Lease};
use bytes::Bytes;

use crate::monitor::Shed;
use crate::{Conn, Failure};

/// What can be written to a connection.
///
/// Borrowed bytes and text are copied. A [`Lease`], a [`Buffer`], [`Bytes`], a `Vec<u8>` and
/// a `String` are taken over, unless they are so small that a copy is cheaper.
pub trait Payload {
    #[doc(hidden)]
    fn enqueue(self, sink: Sink) -> Result<(), Failure>;
}

/// Where a payload goes. It cannot be named outside this crate, which seals the trait.
pub struct Sink {
    pub(crate) conn: Conn,
    pub(crate) bounded: bool,
}

impl Sink {
    #[inline]
    fn push(self, len: usize, push: impl FnOnce(&mut ByteQueue)) -> Result<(), Failure> {
        let pushed = self.conn.with(|core, slot| {
            let limit = if self.bounded { core.sockets.output_max(slot) } else { usize::MAX };
            let output = core.sockets.output(slot)?;
            if !output.is_empty() && output.len() + len > limit {
                core.tally.shed(Shed::OutputFull);
                return Err(Failure::Os(libc::EAGAIN));
            }
            push(output);
            Ok(())
        });
        pushed.unwrap_or(Err(Failure::Gone))
    }
}

impl<T: AsRef<[u8]> + ?Sized> Payload for &T {
    #[inline]
    fn enqueue(self, sink: Sink) -> Result<(), Failure> {
        let bytes = self.as_ref();
        sink.push(bytes.len(), |output| output.push_copy(bytes))
    }
}

impl<const N: usize> Payload for [u8; N] {
    #[inline]
    fn enqueue(self, sink: Sink) -> Result<(), Failure> {
        (&self).enqueue(sink)
    }
}

impl Payload for Lease {
    #[inline]
    fn enqueue(self, sink: Sink) -> Result<(), Failure> {
        sink.push(self.len(), |output| output.push_lease(self))
    }
}

impl Payload for Buffer {
    #[inline]
    fn enqueue(self, sink: Sink) -> Result<(), Failure> {
        self.freeze().enqueue(sink)
    }
}

impl Payload for Bytes {
    #[inline]
    fn enqueue(self, sink: Sink) -> Result<(), Failure> {
        sink.push(self.len(), |output| output.push_shared(&self))
    }
}

impl Payload for Vec<u8> {
    fn enqueue(self, sink: Sink) -> Result<(), Failure> {
        // Sharing costs an allocation, which is dearer than copying a few pages.
        if self.len() <= 8 << 10 { (&self).enqueue(sink) } else { Bytes::from(self).enqueue(sink) }
    }
}

impl Payload for String {
    fn enqueue(self, sink: Sink) -> Result<(), Failure> {
        self.into_bytes().enqueue(sink)
    }
}
