//! A socket whose bytes pass through a [`Transform`].
//!
//! ```text
//! output ── encode, a batch at a time ──▶ wire ──▶ socket ── decode, on arrival ──▶ input
//! ```
//!
//! A batch stays at the front of the output until the kernel has all of its encoding, and then
//! counts as sent. So flushes, limits and back-pressure see a handler's bytes and no others.

use std::io::{self, ErrorKind, IoSlice};

use anser_pool::ByteQueue;

use super::{Flags, Phase, Sockets};
use crate::Failure;
use crate::core::{Chore, Core, Discard};
use crate::transform::{TlsInfo, Transform};

/// Bounds what a slow reader makes us hold twice, and one connection's work in a turn.
const BATCH_SIZE_MAX: usize = 128 << 10;
const BATCH_SEGMENTS_MAX: usize = 64;

pub(super) struct Layer {
    pub(super) transform: Box<dyn Transform>,
    /// What the socket sends, in place of the output.
    pub(super) wire: ByteQueue,
    /// How many bytes at the front of the output `wire` stands for.
    pub(super) batch_size: usize,
    /// Why the input ended, unless the peer said that it had finished.
    pub(super) bad_end: Option<Failure>,
}

impl Layer {
    pub(super) fn new(transform: Box<dyn Transform>) -> Box<Self> {
        Box::new(Self { transform, wire: ByteQueue::default(), batch_size: 0, bad_end: None })
    }

    /// Notes that `count` bytes of the wire have left, and returns how many of the output have.
    pub(super) fn advance(&mut self, count: usize, chores: &mut Vec<Chore>) -> usize {
        super::output::advance(&mut self.wire, count, chores);
        if !self.wire.is_empty() {
            return 0;
        }
        // An idle connection keeps no room for a list of pieces.
        self.wire = ByteQueue::default();
        std::mem::take(&mut self.batch_size)
    }

    /// Whether nothing is left to do once the wire has been sent.
    pub(super) fn ends_with_wire(&self, output: &ByteQueue) -> bool {
        self.batch_size == output.len() && !self.is_broken()
    }

    fn is_broken(&self) -> bool {
        self.bad_end == Some(Failure::Garbled)
    }

    fn encode_batch(&mut self, output: &ByteQueue) {
        let encoded = if let Some(only) = output.only_segment() {
            self.batch_size = only.len().min(BATCH_SIZE_MAX);
            self.transform.encode(&[IoSlice::new(&only[..self.batch_size])], &mut self.wire)
        } else {
            let (mut slices, mut count) = ([IoSlice::new(&[]); BATCH_SEGMENTS_MAX], 0);
            for (slice, segment) in slices.iter_mut().zip(output.segments()) {
                let size = segment.len().min(BATCH_SIZE_MAX - self.batch_size);
                *slice = IoSlice::new(&segment[..size]);
                self.batch_size += size;
                count += usize::from(size > 0);
            }
            self.transform.encode(&slices[..count], &mut self.wire)
        };
        if encoded.is_err() {
            (self.batch_size, self.bad_end) = (0, Some(Failure::Garbled));
        }
    }
}

impl Sockets {
    pub(crate) fn tls_info(&self, slot: u32) -> Option<TlsInfo> {
        self.slots[slot].layer().map(|layer| layer.transform.info())
    }

    pub(crate) fn check_transformable(&self, slot: u32) -> io::Result<()> {
        let socket = &self.slots[slot];
        if let Some(failure) = socket.unusable() {
            return Err(failure.into());
        }
        if socket.layer().is_some() {
            return Err(io::Error::new(ErrorKind::Unsupported, "the connection has TLS already"));
        }
        if socket.reader.is_some() || socket.peek(|traffic| traffic.watchers).is_some() {
            let message = "TLS cannot begin while another task waits on the connection";
            return Err(io::Error::new(ErrorKind::ResourceBusy, message));
        }
        Ok(())
    }

    fn layer(&mut self, slot: u32) -> &mut Layer {
        self.traffic(slot).layer.as_mut().expect("the socket has a layer")
    }
}

impl Core {
    pub(crate) fn add_layer(&mut self, slot: u32, transform: Box<dyn Transform>) {
        let traffic = self.sockets.traffic(slot);
        let received = std::mem::take(&mut traffic.input);
        traffic.unreported = 0;
        // A send in flight is of the front of this queue, wherever the queue is.
        traffic.layer.insert(Layer::new(transform)).wire = std::mem::take(&mut traffic.output);
        let flags = &mut self.sockets.slots[slot].flags;
        let socket_ended = flags.contains(Flags::INPUT_ENDED);
        flags.remove(Flags::INPUT_ENDED | Flags::SENDING_QUIETLY);
        self.decode(slot, &received);
        if socket_ended {
            self.end_socket_input(slot);
        }
    }

    pub(super) fn decode(&mut self, slot: u32, received: &[u8]) {
        if self.sockets.slots[slot].flags.contains(Flags::INPUT_ENDED) {
            return;
        }
        let traffic = self.sockets.traffic(slot);
        let Layer { transform, wire, bad_end, .. } =
            &mut **traffic.layer.as_mut().expect("the socket has a layer");
        let before = traffic.input.len();
        let decoded = transform.decode(received, &mut traffic.input, wire);
        traffic.unreported += traffic.input.len() - before;
        if decoded.is_err() {
            *bad_end = Some(Failure::Garbled);
        }
        if decoded.unwrap_or(true) {
            self.end_input(slot);
        }
    }

    /// Ends the input because the socket's has, which anyone on the path can bring about.
    pub(super) fn end_socket_input(&mut self, slot: u32) {
        let socket = &self.sockets.slots[slot];
        if socket.layer().is_some() && !socket.flags.contains(Flags::INPUT_ENDED) {
            self.sockets.layer(slot).bad_end.get_or_insert(Failure::Truncated);
        }
        self.end_input(slot);
    }

    /// Fills the wire with the next batch, and with the transform's last words after the last.
    pub(super) fn settle_layer(&mut self, slot: u32) {
        let socket = &mut self.sockets.slots[slot];
        let ending =
            socket.phase == Phase::Closing || socket.flags.contains(Flags::SHUTDOWN_WANTED);
        let usable = socket.phase <= Phase::Closing && socket.failure().is_none();
        let Some(traffic) = socket.traffic.as_deref_mut().filter(|_| usable) else { return };
        let Some(layer) = &mut traffic.layer else { return };
        if layer.batch_size == 0 && !traffic.output.is_empty() && !layer.is_broken() {
            layer.encode_batch(&traffic.output);
        }
        if !layer.is_broken() {
            if ending && layer.batch_size == traffic.output.len() {
                layer.transform.finish(&mut layer.wire);
            }
        } else if layer.wire.is_empty() {
            // Not before, so that the peer is told why.
            self.fail(slot, Failure::Garbled);
            self.end_input(slot);
        }
    }

    /// A transform may hold the last reference to a user's configuration.
    pub(super) fn discard_layer(&mut self, slot: u32) {
        let layer = self.sockets.slots[slot].traffic.as_mut().and_then(|it| it.layer.take());
        let discard = layer.map(|layer| Chore::Discard(Discard::Transform(layer.transform)));
        self.scheduler.chores.extend(discard);
    }
}
