//! This turn's sends, and the memory that the kernel reads for them.
//!
//! A send never waits, so it is over once the kernel has taken its entry. Only one that
//! falls short posts a completion; silence means that all was sent.

use anser_pool::{ByteQueue, Segment};
use io_uring::types::Fd;
use io_uring::{opcode, squeue};

use crate::driver::{Completion, Outcome, SEND_SEGMENTS_MAX};

#[derive(Default)]
pub(super) struct Sends {
    /// A send's key is its place here.
    results: Vec<(u32, Result<usize, i32>)>,
    /// Clones that keep the bytes alive and in place.
    segments: Vec<Segment>,
    /// For sends of several pieces; the first `gathered_count` are in use.
    #[expect(clippy::vec_box, reason = "the kernel holds their addresses")]
    gathered: Vec<Box<Gathered>>,
    gathered_count: usize,
}

struct Gathered {
    header: libc::msghdr,
    vectors: Vec<libc::iovec>,
}

/// `MSG_DONTWAIT` ends a send while it is submitted. `MSG_WAITALL` makes a short one a
/// failure, whose completion is not skipped and carries the count.
const FLAGS: i32 = libc::MSG_DONTWAIT | libc::MSG_WAITALL | libc::MSG_NOSIGNAL;
/// More than a socket takes at once, and it keeps a send's length within 31 bits.
const SEGMENT_SIZE_MAX: usize = 16 << 20;

impl Sends {
    /// The entry that sends the front of `output`, and the send's key.
    #[inline]
    pub(super) fn prepare(
        &mut self,
        slot: u32,
        fd: Fd,
        output: &ByteQueue,
    ) -> (squeue::Entry, u32) {
        let (entry, size) = match output.only_segment() {
            Some(only) => {
                self.segments.push(only.clone());
                let size = only.len().min(SEGMENT_SIZE_MAX);
                (opcode::Send::new(fd, only.as_ptr(), size as u32).flags(FLAGS).build(), size)
            }
            None => self.gather(fd, output),
        };
        self.results.push((slot, Ok(size)));
        (entry.flags(squeue::Flags::SKIP_SUCCESS), self.results.len() as u32 - 1)
    }

    fn gather(&mut self, fd: Fd, output: &ByteQueue) -> (squeue::Entry, usize) {
        if self.gathered_count == self.gathered.len() {
            // SAFETY: All zeros are a valid `msghdr`.
            let header = unsafe { std::mem::zeroed() };
            self.gathered.push(Box::new(Gathered { header, vectors: Vec::new() }));
        }
        let Gathered { header, vectors } = &mut *self.gathered[self.gathered_count];
        self.gathered_count += 1;
        vectors.clear();
        for segment in output.segments().take(SEND_SEGMENTS_MAX) {
            self.segments.push(segment.clone());
            let size = segment.len().min(SEGMENT_SIZE_MAX);
            vectors
                .push(libc::iovec { iov_base: segment.as_ptr().cast_mut().cast(), iov_len: size });
            if size < segment.len() {
                break;
            }
        }
        (header.msg_iov, header.msg_iovlen) = (vectors.as_mut_ptr(), vectors.len() as _);
        let size = vectors.iter().map(|vector| vector.iov_len).sum();
        (opcode::SendMsg::new(fd, header).flags(FLAGS as u32).build(), size)
    }

    pub(super) fn fell_short(&mut self, key: u32, result: Result<usize, i32>) {
        self.results[key as usize].1 = result;
    }

    pub(super) fn is_empty(&self) -> bool {
        self.results.is_empty()
    }

    /// Reports all sends and lets go of their bytes. The output queues still hold those, so
    /// this drops nobody's last reference.
    ///
    /// # Safety
    ///
    /// The kernel has taken every send's entry, and its completions have been reaped.
    #[inline]
    pub(super) unsafe fn finish(&mut self, into: &mut Vec<Completion>) {
        let results = self.results.drain(..);
        into.extend(
            results.map(|(slot, result)| Completion { slot, outcome: Outcome::Sent(result) }),
        );
        self.segments.clear();
        self.gathered_count = 0;
    }
}
