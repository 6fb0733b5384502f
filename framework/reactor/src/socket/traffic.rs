//! The part of a socket that an idle connection does without.

use std::time::Duration;

use anser_pool::{ByteQueue, Lease};

use super::Socket;
use super::layer::Layer;
use super::timeouts::Progress;
use crate::Failure;
use crate::link::Link;

/// What a socket holds only while something is going on, borrowed from a pool.
#[derive(Default)]
pub(super) struct Traffic {
    pub(super) input: Lease,
    /// How many bytes have arrived that no receive has reported.
    pub(super) unreported: usize,
    pub(super) output: ByteQueue,
    pub(super) failure: Option<Failure>,
    /// Pending flushes and watches, in the operation table.
    pub(super) watchers: Link,
    pub(super) progress: Option<Progress>,
    /// What the kernel still held of the output when the idle timeout last came up.
    pub(super) unacknowledged: usize,
    pub(super) stall_timeout: Option<Duration>,
    /// The worker that its handler is leaving for.
    pub(super) move_to: Option<u16>,
    /// TLS, with which a socket keeps this record even while it idles.
    pub(super) layer: Option<Box<Layer>>,
}

impl Traffic {
    /// Whether it holds nothing but input and output.
    #[inline]
    pub(super) fn is_plain(&self) -> bool {
        !self.watchers.is_some()
            && self.failure.is_none()
            && self.progress.is_none()
            && self.move_to.is_none()
    }

    /// The queue that the socket sends from.
    #[inline]
    pub(super) fn outgoing(&self) -> &ByteQueue {
        self.layer.as_ref().map_or(&self.output, |layer| &layer.wire)
    }

    #[inline]
    fn is_idle(&self) -> bool {
        self.output.is_empty()
            && self.input.is_empty()
            && self.unreported + self.unacknowledged == 0
            && self.is_plain()
            && self.stall_timeout.is_none()
            && self.layer.is_none()
    }
}

#[derive(Default)]
pub(super) struct SpareTraffic(
    #[expect(clippy::vec_box, reason = "sockets take and return the boxes")] Vec<Box<Traffic>>,
);

impl SpareTraffic {
    #[inline]
    pub(super) fn lend<'a>(&mut self, socket: &'a mut Socket) -> &'a mut Traffic {
        #[cold]
        fn allocate() -> Box<Traffic> {
            Box::default()
        }
        socket.traffic.get_or_insert_with(|| self.0.pop().unwrap_or_else(allocate))
    }

    #[inline]
    pub(super) fn reclaim_if_idle(&mut self, socket: &mut Socket) {
        if let Some(traffic) = socket.traffic.take_if(|traffic| traffic.is_idle()) {
            self.0.push(traffic);
        }
    }

    /// Takes back a record whose output has been sent or discarded.
    pub(super) fn reclaim(&mut self, mut traffic: Box<Traffic>) {
        *traffic = Traffic { output: std::mem::take(&mut traffic.output), ..Traffic::default() };
        self.0.push(traffic);
    }

    pub(super) fn trim(&mut self) {
        self.0.truncate(1024);
    }
}
