//! A TCP connection, as far as a program on Linux can tell what it does.
//!
//! Bytes stay in the sender's buffer until they arrive in the receiver's, which acknowledges
//! them at once. Both buffers are bounded, so a peer that does not read stops the sender.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::os::fd::RawFd;

use super::Faults;
use super::faults::Dice;
use super::world::{Happening, World};

/// Names one end of a connection. The client's is even, and the server's is the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct EndId(pub(super) u64);

impl EndId {
    pub(super) fn peer(self) -> Self {
        Self(self.0 ^ 1)
    }
}

#[derive(Clone, Copy, Debug, Hash)]
pub(super) enum Packet {
    /// From this client.
    Syn(EndId),
    /// Whatever this end has to send and its peer has room for.
    Data(EndId),
    /// To this end.
    Reset(EndId),
}

pub(super) struct End {
    pub(super) address: SocketAddr,
    /// Absent before it is accepted, and once it is closed.
    pub(super) fd: Option<RawFd>,
    pub(super) state: State,
    /// Reported once, by the next call.
    pub(super) error: Option<i32>,
    input: VecDeque<u8>,
    output: VecDeque<u8>,
    /// The bound on each of the two.
    capacity: usize,
    output_shut: bool,
    input_ended: bool,
    closed: bool,
    /// Whether a `Data` packet is on its way.
    transmitting: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Connecting,
    Established,
    /// It has sent or received a reset.
    Dead,
}

impl End {
    pub(super) fn new(address: SocketAddr, dice: &mut Dice) -> Self {
        Self {
            address,
            fd: None,
            state: State::Connecting,
            error: None,
            input: VecDeque::new(),
            output: VecDeque::new(),
            capacity: dice.spread(256) << 10,
            output_shut: false,
            input_ended: false,
            closed: false,
            transmitting: false,
        }
    }

    pub(super) fn is_readable(&self) -> bool {
        !self.input.is_empty() || self.input_ended || self.state == State::Dead
    }

    /// As on Linux, only once a third of the buffer is free.
    pub(super) fn is_writable(&self) -> bool {
        match self.state {
            State::Connecting => false,
            State::Established => self.output.len() <= self.capacity / 3 * 2,
            State::Dead => true,
        }
    }
}

impl World {
    pub(super) fn end(&mut self, id: EndId) -> &mut End {
        self.network.ends.get_mut(&id).expect("an end lives until both have closed")
    }

    pub(super) fn transmit(&mut self, packet: Packet) {
        self.plan(self.network.latency, Happening::Arrival(packet));
    }

    /// Sends from `pieces`, which hold up to `len` bytes, as far as the faults let it.
    pub(super) fn send<'a>(
        &mut self,
        fd: RawFd,
        pieces: impl Iterator<Item = &'a [u8]>,
        len: usize,
    ) -> Result<usize, i32> {
        let refused = self.dice.strikes(Faults::SHORT_SENDS) && self.dice.rng.bool();
        let count_max = if refused { 0 } else { self.dice.cut(Faults::SHORT_SENDS, len) };
        let sent = self.stream(fd).and_then(|id| self.write(id, pieces, count_max));
        self.record("sent", (fd, sent));
        sent
    }

    /// Takes as many of `pieces` as there is room for.
    pub(super) fn write<'a>(
        &mut self,
        id: EndId,
        pieces: impl Iterator<Item = &'a [u8]>,
        count_max: usize,
    ) -> Result<usize, i32> {
        let end = self.end(id);
        if end.state == State::Dead || end.output_shut {
            return Err(end.error.take().unwrap_or(libc::EPIPE));
        }
        let before = end.output.len();
        let limit = end.capacity.min(before + count_max);
        for piece in pieces {
            end.output.extend(&piece[..piece.len().min(limit - end.output.len())]);
        }
        let count = end.output.len() - before;
        self.push_output(id);
        if count > 0 { Ok(count) } else { Err(libc::EAGAIN) }
    }

    /// Reads from a readable end. As on Linux, bytes that came before a reset are still there.
    pub(super) fn read(&mut self, id: EndId, count_max: usize) -> Result<Vec<u8>, i32> {
        let end = self.end(id);
        let available = end.input.len().min(count_max);
        if available == 0 {
            return end.error.take_if(|_| !end.input_ended).map_or(Ok(Vec::new()), Err);
        }
        let count = self.dice.cut(Faults::SPLITS, available);
        let bytes = take_front(&mut self.end(id).input, count);
        self.push_output(id.peer());
        Ok(bytes)
    }

    /// As on Linux, a FIN counts as a byte, and a reset leaves the count where it was.
    pub(super) fn unacknowledged(&mut self, id: EndId) -> usize {
        let fin = self.owes_fin(id);
        self.end(id).output.len() + usize::from(fin)
    }

    pub(super) fn shut_output(&mut self, id: EndId) {
        self.end(id).output_shut = true;
        self.push_output(id);
    }

    /// The output goes on leaving, unless `reset` is asked for or input is unread.
    pub(super) fn close_end(&mut self, id: EndId, reset: bool) {
        let end = self.end(id);
        (end.fd, end.closed) = (None, true);
        let (state, abrupt) = (end.state, reset || !end.input.is_empty());
        let peer = self.end(id.peer());
        if peer.closed || peer.state == State::Connecting {
            self.network.ends.remove(&id);
            self.network.ends.remove(&id.peer());
        } else if abrupt && state == State::Established {
            self.abort(id);
        } else {
            self.shut_output(id);
        }
    }

    pub(super) fn arrive(&mut self, packet: Packet) {
        let (Packet::Syn(id) | Packet::Data(id) | Packet::Reset(id)) = packet;
        if !self.network.ends.contains_key(&id) {
            return;
        }
        self.record("packet", packet);
        match packet {
            Packet::Syn(_) => self.knock(id),
            Packet::Data(_) => self.carry(id),
            Packet::Reset(_) => self.take_reset(id),
        }
    }

    fn carry(&mut self, id: EndId) {
        self.end(id).transmitting = false;
        if self.end(id).state == State::Dead {
            return;
        }
        if self.dice.strikes(Faults::RESETS) {
            self.take_reset(id);
            return self.transmit(Packet::Reset(id.peer()));
        }
        let movable = self.movable(id);
        let peer = self.end(id.peer());
        if peer.state == State::Dead {
            return;
        }
        if peer.closed && movable > 0 {
            return self.abort(id.peer());
        }
        let count = self.dice.cut(Faults::SPLITS, movable);
        let end = self.end(id);
        let bytes = take_front(&mut end.output, count);
        let last = end.output_shut && end.output.is_empty();
        let fin = last && (count == 0 || !self.dice.strikes(Faults::SPLITS));
        let peer = self.end(id.peer());
        peer.input.extend(&bytes);
        peer.input_ended |= fin;
        self.stir_end(id);
        self.stir_end(id.peer());
        self.push_output(id);
    }

    /// Sends a packet, if there is something to carry and none is on its way.
    fn push_output(&mut self, id: EndId) {
        let ready = self.movable(id) > 0 || (self.owes_fin(id) && self.end(id).output.is_empty());
        let end = self.end(id);
        if ready && end.state == State::Established && !end.transmitting {
            end.transmitting = true;
            self.transmit(Packet::Data(id));
        }
    }

    fn movable(&mut self, id: EndId) -> usize {
        let peer = self.end(id.peer());
        let window = peer.capacity - peer.input.len();
        self.end(id).output.len().min(window)
    }

    fn owes_fin(&mut self, id: EndId) -> bool {
        self.end(id).output_shut && !self.end(id.peer()).input_ended
    }

    fn abort(&mut self, id: EndId) {
        self.end(id).state = State::Dead;
        self.transmit(Packet::Reset(id.peer()));
    }

    fn take_reset(&mut self, id: EndId) {
        let end = self.end(id);
        end.error = Some(match std::mem::replace(&mut end.state, State::Dead) {
            State::Dead => return,
            State::Connecting => libc::ECONNREFUSED,
            State::Established if end.input_ended => libc::EPIPE,
            State::Established => libc::ECONNRESET,
        });
        self.stir_end(id);
    }

    pub(super) fn stir_end(&mut self, id: EndId) {
        if let Some(fd) = self.end(id).fd {
            self.rings.stir(fd);
        }
    }
}

fn take_front(queue: &mut VecDeque<u8>, count: usize) -> Vec<u8> {
    let (front, back) = queue.as_slices();
    let from_front = count.min(front.len());
    let bytes = [&front[..from_front], &back[..count - from_front]].concat();
    queue.drain(..count);
    bytes
}
