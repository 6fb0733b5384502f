//! The memory of sends in flight, kept alive and in place until each completes.

use std::os::fd::RawFd;

use anser_pool::{ByteQueue, Segment};
use io_uring::types::Fd;
use io_uring::{opcode, squeue};
use slab::Slab;

use crate::driver::SEND_SEGMENTS_MAX;

#[derive(Default)]
pub(super) struct Sends {
    in_flight: Slab<Send>,
    #[expect(clippy::vec_box, reason = "the kernel holds their addresses")]
    spare: Vec<Box<Gathered>>,
}

enum Send {
    Single { _bytes: Segment },
    Gathered(Box<Gathered>),
}

struct Gathered {
    header: libc::msghdr,
    vectors: Vec<libc::iovec>,
    segments: Vec<Segment>,
}

/// A send that cannot go on fails at once, so none is ever left to a kernel worker thread.
const FLAGS: i32 = libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;
/// Far more than a socket takes at once, and it keeps lengths within 32 bits.
const SEGMENT_SIZE_MAX: usize = 1 << 30;

impl Sends {
    /// The entry that sends the front of `output`, and the key that ends its hold on it.
    #[inline]
    pub(super) fn prepare(&mut self, fd: RawFd, output: &ByteQueue) -> (squeue::Entry, u32) {
        let mut segments = output.segments();
        let (entry, send) = if segments.len() == 1
            && let Some(only) = segments.next()
        {
            let len = only.len().min(SEGMENT_SIZE_MAX) as u32;
            let entry = opcode::Send::new(Fd(fd), only.as_ptr(), len).flags(FLAGS).build();
            (entry, Send::Single { _bytes: only.clone() })
        } else {
            let mut gathered = self.spare.pop().unwrap_or_else(Gathered::empty);
            gathered.segments.extend(segments.take(SEND_SEGMENTS_MAX).cloned());
            gathered.vectors.extend(gathered.segments.iter().map(|segment| libc::iovec {
                iov_base: segment.as_ptr().cast_mut().cast(),
                iov_len: segment.len(),
            }));
            gathered.header.msg_iov = gathered.vectors.as_mut_ptr();
            gathered.header.msg_iovlen = gathered.vectors.len() as _;
            let entry = opcode::SendMsg::new(Fd(fd), &gathered.header).flags(FLAGS as u32).build();
            (entry, Send::Gathered(gathered))
        };
        (entry, self.in_flight.insert(send) as u32)
    }

    /// The output queue still holds these bytes too, so this drops nobody's last reference.
    #[inline]
    pub(super) fn finish(&mut self, key: u32) {
        if let Send::Gathered(mut gathered) = self.in_flight.remove(key as usize) {
            gathered.vectors.clear();
            gathered.segments.clear();
            self.spare.push(gathered);
        }
    }
}

impl Gathered {
    fn empty() -> Box<Self> {
        // SAFETY: All zeros are a valid `msghdr`.
        let header = unsafe { std::mem::zeroed() };
        Box::new(Self { header, vectors: Vec::new(), segments: Vec::new() })
    }
}
