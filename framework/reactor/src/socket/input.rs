//! Receiving. The kernel is asked for more only while someone waits, which is the back-pressure.

use anser_pool::Lease;

use super::settle::Settling;
use super::{Flags, Limits, Phase, Policy, Rules, Socket, Sockets};
use crate::core::Core;
use crate::driver::{LARGE_BUFFER_SIZE, RecvHint, SMALL_BUFFER_SIZE};
use crate::link::Link;
use crate::task::Waiter;
use crate::time::Instant;
use crate::{Condition, Conn, Event, Failure, RecvMode};

/// Arming a receive costs a tenth of a 16 KiB echo, so one receive serves many of those.
const RUN_SIZE_MAX: usize = 256 << 10;

impl Sockets {
    #[inline]
    pub(crate) fn input(&self, slot: u32) -> Lease {
        self.slots[slot].peek(|traffic| traffic.input.clone())
    }

    /// Removes up to `count` bytes from the front of the input, and returns them.
    #[inline]
    pub(crate) fn take_input(&mut self, slot: u32, count: usize) -> Lease {
        let input = &mut self.traffic(slot).input;
        if count >= input.len() { std::mem::take(input) } else { input.split_to(count) }
    }

    pub(crate) fn has_reader(&self, slot: u32) -> bool {
        self.slots[slot].reader.is_some()
    }

    pub(crate) fn set_deadline(&mut self, slot: u32, deadline: Instant) {
        let socket = self.touch(slot);
        socket.deadline = deadline;
        socket.flags.remove(Flags::TIMED_OUT);
    }
}

impl Socket {
    /// What a receive would end with now.
    #[inline]
    fn recv_outcome(&self, rules: &[Rules]) -> Option<Event> {
        let mut unconsumed = 0;
        if let Some(traffic) = &self.traffic {
            if traffic.move_to.is_some() {
                return None;
            }
            if traffic.unreported > 0 {
                return Some(Event::Ready(traffic.unreported));
            }
            unconsumed = traffic.input.len();
        }
        let ended = self.flags.intersects(Flags::INPUT_ENDED | Flags::TIMED_OUT);
        if ended || unconsumed > 0 || self.phase > Phase::Open {
            return self.recv_outcome_without_bytes(unconsumed, self.limits(rules));
        }
        None
    }

    #[cold]
    fn recv_outcome_without_bytes(&self, unconsumed: usize, limits: &Limits) -> Option<Event> {
        let failure = if self.phase > Phase::Open {
            self.unusable()
        } else if self.flags.contains(Flags::INPUT_ENDED) {
            // A send can take the kernel's report of a reset, and leave what looks like an end.
            if self.flags.contains(Flags::SENDING) {
                return None;
            }
            // `EPIPE` means that the peer had finished first.
            let reset = self.failure().filter(|&failure| failure != Failure::Os(libc::EPIPE));
            let bad_end = self.layer().and_then(|layer| layer.bad_end);
            return Some(reset.or(bad_end).map_or(Event::Ready(0), Event::Failed));
        } else if unconsumed >= limits.input_max.max(1) {
            Some(Failure::InputFull)
        } else {
            self.flags.contains(Flags::TIMED_OUT).then_some(Failure::TimedOut)
        };
        failure.map(Event::Failed)
    }

    /// Notes that a receive has been given its outcome, which the next must not repeat.
    #[inline]
    fn note_reported(&mut self) {
        self.idle_since = Instant::NEVER;
        self.flags.remove(Flags::TIMED_OUT);
        if let Some(traffic) = &mut self.traffic {
            traffic.unreported = 0;
        }
    }

    #[inline]
    fn take_reader(&mut self) -> Waiter {
        Waiter::from_bits(self.reader.take().expect("a held receive is its socket's reader"))
    }

    /// Submits a receive, if one is wanted and none is in flight.
    #[inline]
    pub(super) fn settle_input(&mut self, turn: &mut Settling<'_>) {
        if self.flags.intersects(Flags::RECEIVING | Flags::INPUT_ENDED | Flags::STARVED) {
            return;
        }
        let wanted = match &self.traffic {
            _ if self.phase == Phase::Closing => true,
            None => self.reader.is_some(),
            Some(traffic) => {
                // A client that asks and never reads must not make its handler queue without end.
                // A handler that flushes meanwhile paces itself. Outbound connections are exempt
                // too, or two such ends could wait on each other.
                let congested = traffic.output.len() > turn.limits.output_max
                    && self.policy != Policy::OUTBOUND
                    && !turn.operations.awaits_flush(traffic.watchers);
                let awaited = (self.reader.is_some() && traffic.unreported == 0)
                    || turn.operations.awaits(traffic.watchers, Condition::Closed);
                let full = traffic.input.len() >= turn.limits.input_max.max(1);
                awaited && !congested && !full && traffic.move_to.is_none()
            }
        };
        if wanted {
            let (bulk, emptied) =
                (self.flags.contains(Flags::BULK), self.flags.contains(Flags::EMPTIED));
            let run_size = match self.flags.contains(Flags::IN_RUN) {
                true => RUN_SIZE_MAX.min(turn.limits.input_max / 4),
                false => 0,
            };
            turn.driver.recv(self.target(turn.slot), RecvHint { bulk, emptied, run_size });
            self.flags.insert(Flags::RECEIVING);
        }
    }
}

impl Core {
    /// Makes `waiter` the socket's reader and returns the socket's slot, or answers at once.
    #[inline]
    pub(crate) fn begin_recv(
        &mut self,
        conn: Conn,
        mode: RecvMode,
        waiter: Waiter,
    ) -> Result<u32, Event> {
        let slot = self.sockets.find(conn).ok_or(Event::Failed(Failure::Gone))?;
        let socket = &mut self.sockets.slots[slot];
        if socket.reader.is_some() {
            return Err(Event::Failed(Failure::Contended));
        }
        socket.touch(slot, &mut self.sockets.touched);
        if let Some(event) = socket.recv_outcome(&self.sockets.rules) {
            if self.scheduler.has_budget() {
                socket.note_reported();
                return Err(event);
            }
            self.scheduler.wake_next_turn(waiter);
        }
        socket.reader = Link::to(waiter.to_bits());
        socket.flags.set(Flags::AT_REST, mode != RecvMode::Busy);
        Ok(slot)
    }

    /// Ends the held receive, if it has an outcome.
    #[inline]
    pub(crate) fn claim_recv(&mut self, slot: u32) -> Option<(Event, Waiter)> {
        let socket = &mut self.sockets.slots[slot];
        let event = socket.recv_outcome(&self.sockets.rules)?;
        socket.note_reported();
        socket.touch(slot, &mut self.sockets.touched);
        Some((event, socket.take_reader()))
    }

    pub(crate) fn replace_reader(&mut self, slot: u32, waiter: Waiter) -> Waiter {
        let reader = &mut self.sockets.slots[slot].reader;
        let before = std::mem::replace(reader, Link::to(waiter.to_bits()));
        Waiter::from_bits(before.get().expect("a held receive is its socket's reader"))
    }

    /// A receive in flight stays so: what it brings is kept for the next reader.
    pub(crate) fn end_recv(&mut self, slot: u32) -> Waiter {
        let socket = self.sockets.touch(slot);
        socket.flags.remove(Flags::TIMED_OUT);
        if let Some(traffic) = &mut socket.traffic {
            traffic.move_to = None;
        }
        socket.take_reader()
    }

    #[inline]
    pub(super) fn wake_reader(&mut self, slot: u32) {
        if let Some(reader) = self.sockets.slots[slot].reader.get() {
            self.scheduler.wake(Waiter::from_bits(reader));
        }
    }

    #[inline]
    pub(super) fn on_received(&mut self, slot: u32, bytes: Result<Lease, i32>, more: bool) {
        let socket = &mut self.sockets.slots[slot];
        socket.touch(slot, &mut self.sockets.touched);
        if !more {
            socket.flags.remove(Flags::RECEIVING | Flags::CANCELLING);
        }
        let bytes = match bytes {
            Ok(bytes) if !bytes.is_empty() => bytes,
            other => return self.on_received_nothing(slot, other.err()),
        };
        self.tally.bytes_received += bytes.len() as u64;
        let filled = bytes.len() == SMALL_BUFFER_SIZE || bytes.len() == LARGE_BUFFER_SIZE;
        // What follows a full buffer is the tail of something large, however short it is.
        let is_tail = socket.flags & (Flags::BULK | Flags::EMPTIED) == Flags::BULK;
        socket.flags.set(Flags::BULK, is_tail || bytes.len() >= SMALL_BUFFER_SIZE);
        let is_whole =
            socket.flags.contains(Flags::EMPTIED) && bytes.len() <= LARGE_BUFFER_SIZE / 2;
        socket.flags.set(Flags::IN_RUN, is_whole);
        socket.flags.set(Flags::EMPTIED, !filled);
        socket.idle_since = Instant::NEVER;
        if socket.phase > Phase::Open {
            return self.sockets.note_discarded_input(slot);
        }
        if let Some(reader) = socket.reader.get() {
            self.scheduler.wake(Waiter::from_bits(reader));
        }
        let traffic = self.sockets.spare_traffic.lend(socket);
        if traffic.layer.is_some() {
            return self.decode(slot, &bytes);
        }
        traffic.unreported += bytes.len();
        if !traffic.input.is_empty() {
            traffic.input.extend_from_slice(&bytes);
        } else if bytes.len() < SMALL_BUFFER_SIZE && bytes.footprint() > SMALL_BUFFER_SIZE {
            // A handler that holds a few bytes must not keep a large buffer from the pool.
            traffic.input = Lease::from(&*bytes);
        } else {
            traffic.input = bytes;
        }
    }

    #[cold]
    pub(super) fn on_received_nothing(&mut self, slot: u32, error: Option<i32>) {
        match error {
            None => self.end_socket_input(slot),
            Some(libc::ENOBUFS) => {
                let flags = &mut self.sockets.slots[slot].flags;
                *flags = (*flags - Flags::EMPTIED) | Flags::STARVED;
                self.sockets.starved.push_back(slot);
                self.tally.starved += 1;
            }
            Some(libc::ECANCELED | libc::EAGAIN | libc::EINTR) => {}
            Some(code) => {
                self.fail(slot, Failure::Os(code));
                self.end_input(slot);
            }
        }
    }

    pub(super) fn end_input(&mut self, slot: u32) {
        self.sockets.slots[slot].flags.insert(Flags::INPUT_ENDED);
        self.wake_reader(slot);
        self.reach(slot, Condition::Closed);
    }
}
