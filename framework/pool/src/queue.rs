//! Bytes on their way out, kept in the pieces that they came in.

use std::collections::VecDeque;
use std::ops::Deref;

use bytes::{Buf, Bytes};

use crate::{Buffer, Lease};

/// One piece of a [`ByteQueue`]. A clone keeps the bytes alive and in place.
#[derive(Clone)]
pub enum Segment {
    /// Bytes in this thread's pool.
    Pooled(Lease),
    /// Bytes that other threads may share.
    Shared(Bytes),
}

impl Deref for Segment {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Pooled(lease) => lease,
            Self::Shared(bytes) => bytes,
        }
    }
}

/// A queue of bytes that adopts large pieces and packs small ones.
///
/// The pooled memory that it holds is linear in its length, however it is fed.
#[derive(Default)]
pub struct ByteQueue {
    len: usize,
    /// Apart from the rest, since most queues never hold more.
    first: Option<Segment>,
    rest: VecDeque<Segment>,
}

/// Below this size a copy is cheaper than one more piece for the kernel to walk.
const ADOPTED_MIN: usize = 512;
const PACKED_MAX: usize = 64 << 10;

impl ByteQueue {
    /// The count of queued bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether no byte is queued.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The pieces in order. None is empty.
    #[inline]
    pub fn segments(&self) -> impl Iterator<Item = &Segment> {
        self.first.iter().chain(&self.rest)
    }

    /// The piece, if there is exactly one.
    #[inline]
    pub fn only_segment(&self) -> Option<&Segment> {
        self.first.as_ref().filter(|_| self.rest.is_empty())
    }

    /// Appends a copy of `bytes`.
    pub fn push_copy(&mut self, mut bytes: &[u8]) {
        self.len += bytes.len();
        let mut grown = 0;
        if let Some(Segment::Pooled(last)) = self.rest.back_mut().or(self.first.as_mut()) {
            bytes = &bytes[last.append_in_place(bytes)..];
            grown = last.len() * 2;
        }
        for chunk in bytes.chunks(PACKED_MAX) {
            let mut buffer = Buffer::with_capacity(chunk.len().max(grown).min(PACKED_MAX));
            buffer.extend_from_slice(chunk);
            self.push(Segment::Pooled(buffer.freeze()));
        }
    }

    /// Appends `lease`, or a copy if it is small or would hold a much larger buffer.
    #[inline]
    pub fn push_lease(&mut self, lease: Lease) {
        let worth_holding = lease.len() >= ADOPTED_MIN.max(lease.footprint() / 4);
        if worth_holding || (self.is_empty() && !lease.is_empty()) {
            self.len += lease.len();
            self.push(Segment::Pooled(lease));
        } else {
            self.push_copy(&lease);
        }
    }

    /// Appends `bytes`, or a copy if they are few.
    ///
    /// This clones and never drops, since dropping `Bytes` can run anyone's code.
    pub fn push_shared(&mut self, bytes: &Bytes) {
        if bytes.len() < ADOPTED_MIN {
            return self.push_copy(bytes);
        }
        self.len += bytes.len();
        self.push(Segment::Shared(bytes.clone()));
    }

    /// Removes the first `count` bytes. Panics if there are fewer.
    ///
    /// Shared pieces go to `spent`, for the caller to drop where that is safe.
    #[inline]
    pub fn advance(&mut self, mut count: usize, mut spent: impl FnMut(Bytes)) {
        self.len = self.len.checked_sub(count).expect("advanced past the end of the queue");
        while let Some(first) = &mut self.first {
            match first {
                Segment::Pooled(lease) if count < lease.len() => return lease.advance(count),
                Segment::Shared(bytes) if count < bytes.len() => return bytes.advance(count),
                _ => count -= first.len(),
            }
            let next = if self.rest.is_empty() { None } else { self.pop_rest() };
            if let Some(Segment::Shared(bytes)) = std::mem::replace(&mut self.first, next) {
                spent(bytes);
            }
        }
    }

    #[inline]
    fn push(&mut self, segment: Segment) {
        match self.first {
            None => self.first = Some(segment),
            Some(_) => self.rest.push_back(segment),
        }
    }

    fn pop_rest(&mut self) -> Option<Segment> {
        let segment = self.rest.pop_front();
        if self.rest.is_empty() {
            self.rest.shrink_to(8);
        }
        segment
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::usage;

    #[test]
    fn queue_matches_a_vector_under_random_operations() {
        for seed in 0..100 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut queue, mut model) = (ByteQueue::default(), Vec::new());
            for _ in 0..60 {
                let scale = rng.u32(..18);
                let bytes = vec![rng.u8(..); rng.usize(..1 << scale)];
                match rng.u8(..3) {
                    0 => queue.push_copy(&bytes),
                    1 => queue.push_lease(Lease::from(&bytes[..])),
                    _ => queue.push_shared(&Bytes::from(bytes.clone())),
                }
                model.extend(bytes);
                let count = if rng.bool() { rng.usize(..=model.len()) } else { 0 };
                queue.advance(count, drop);
                model.drain(..count);
                let pieces: Vec<&[u8]> = queue.segments().map(|piece| &**piece).collect();
                assert!(pieces.iter().all(|piece| !piece.is_empty()), "seed {seed}");
                assert!(pieces.concat() == model && queue.len() == model.len(), "seed {seed}");
            }
        }
    }

    #[test]
    fn tiny_leases_on_large_buffers_are_packed() {
        let mut queue = ByteQueue::default();
        for _ in 0..10_000 {
            let mut buffer = Buffer::with_capacity(4096);
            buffer.push(b'x');
            queue.push_lease(buffer.freeze());
        }
        assert!(usage().buffer_bytes <= 32 << 10, "{:?}", usage());
    }
}
