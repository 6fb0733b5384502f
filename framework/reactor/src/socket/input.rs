//! Receiving. The kernel is asked for more only while someone waits, which is the back-pressure.

use anser_pool::Lease;

use super::{Flags, Phase, Policy, Sockets};
use crate::core::Core;
use crate::driver::{LARGE_BUFFER_SIZE, RecvHint, SMALL_BUFFER_SIZE};
use crate::link::Link;
use crate::task::Waiter;
use crate::time::Instant;
use crate::{Condition, Conn, Event, Failure, RecvMode};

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

    pub(crate) fn set_deadline(&mut self, slot: u32, deadline: Instant) {
        let socket = self.touch(slot);
        socket.deadline = deadline;
        socket.flags.remove(Flags::TIMED_OUT);
    }

    /// What a receive would end with now.
    #[inline]
    fn recv_outcome(&self, slot: u32) -> Option<Event> {
        let socket = &self.slots[slot];
        if let Some(traffic) = &socket.traffic {
            if traffic.move_to.is_some() {
                return None;
            }
            if traffic.unreported > 0 {
                return Some(Event::Ready(traffic.unreported));
            }
        }
        let failure = if socket.phase > Phase::Open {
            socket.unusable()
        } else if socket.flags.contains(Flags::INPUT_ENDED) {
            // A send can take the kernel's report of a reset, and leave what looks like an end.
            // `EPIPE` means that the peer had finished first.
            let reset = socket.failure().filter(|&failure| failure != Failure::Os(libc::EPIPE));
            return Some(reset.map_or(Event::Ready(0), Event::Failed));
        } else if socket.peek(|traffic| traffic.input.len() >= self.limits(socket).input_max.max(1))
        {
            Some(Failure::InputFull)
        } else {
            socket.flags.contains(Flags::TIMED_OUT).then_some(Failure::TimedOut)
        };
        failure.map(Event::Failed)
    }
}

impl Core {
    /// Makes `waiter` the socket's reader, and returns the socket's slot.
    #[inline]
    pub(crate) fn begin_recv(
        &mut self,
        conn: Conn,
        mode: RecvMode,
        waiter: Waiter,
    ) -> Result<u32, Failure> {
        let slot = self.sockets.find(conn).ok_or(Failure::Gone)?;
        let socket = self.sockets.touch(slot);
        if socket.reader.is_some() {
            return Err(Failure::Contended);
        }
        socket.reader = Link::to(waiter.to_bits());
        socket.flags.set(Flags::AT_REST, mode != RecvMode::Busy);
        Ok(slot)
    }

    #[inline]
    pub(crate) fn input_is_ready(&self, slot: u32) -> bool {
        self.sockets.recv_outcome(slot).is_some()
    }

    /// Reports the receive's outcome, once.
    #[inline]
    pub(crate) fn claim_input(&mut self, slot: u32) -> Option<Event> {
        let event = self.sockets.recv_outcome(slot)?;
        let socket = &mut self.sockets.slots[slot];
        socket.idle_since = Instant::NEVER;
        if let Some(traffic) = &mut socket.traffic {
            traffic.unreported = 0;
        }
        Some(event)
    }

    pub(crate) fn replace_reader(&mut self, slot: u32, waiter: Waiter) -> Waiter {
        let reader = &mut self.sockets.slots[slot].reader;
        let before = std::mem::replace(reader, Link::to(waiter.to_bits()));
        Waiter::from_bits(before.get().expect("a held receive is its socket's reader"))
    }

    /// A receive in flight stays so: what it brings is kept for the next reader.
    #[inline]
    pub(crate) fn end_recv(&mut self, slot: u32) -> Waiter {
        let socket = self.sockets.touch(slot);
        socket.flags.remove(Flags::TIMED_OUT);
        if let Some(traffic) = &mut socket.traffic {
            traffic.move_to = None;
        }
        Waiter::from_bits(socket.reader.take().expect("a held receive is its socket's reader"))
    }

    #[inline]
    pub(super) fn wake_reader(&mut self, slot: u32) {
        if let Some(reader) = self.sockets.slots[slot].reader.get() {
            self.scheduler.wake(Waiter::from_bits(reader));
        }
    }

    /// Submits a receive, if one is wanted and none is in flight.
    #[inline]
    pub(super) fn settle_input(&mut self, slot: u32) {
        let socket = &self.sockets.slots[slot];
        if socket.flags.intersects(Flags::RECEIVING | Flags::INPUT_ENDED | Flags::STARVED) {
            return;
        }
        let limits = self.sockets.limits(socket);
        let wanted = match &socket.traffic {
            _ if socket.phase == Phase::Closing => true,
            None => socket.reader.is_some(),
            Some(traffic) => {
                // A client that asks and never reads must not make its handler queue without end.
                // Outbound connections are exempt, or two such ends could wait on each other.
                let congested =
                    traffic.output.len() > limits.output_max && socket.policy != Policy::OUTBOUND;
                let awaited = (socket.reader.is_some() && traffic.unreported == 0)
                    || self.operations.awaits(traffic.watchers, Condition::Closed);
                let full = traffic.input.len() >= limits.input_max.max(1);
                awaited && !congested && !full && traffic.move_to.is_none()
            }
        };
        if wanted {
            let (bulk, emptied) =
                (socket.flags.contains(Flags::BULK), socket.flags.contains(Flags::EMPTIED));
            self.driver.recv(socket.target(slot), RecvHint { bulk, emptied });
            self.sockets.slots[slot].flags.insert(Flags::RECEIVING);
        }
    }

    #[inline]
    pub(super) fn on_received(&mut self, slot: u32, bytes: Result<Lease, i32>, more: bool) {
        let socket = self.sockets.touch(slot);
        if !more {
            socket.flags.remove(Flags::RECEIVING | Flags::CANCELLING);
        }
        match bytes {
            Ok(bytes) if !bytes.is_empty() => self.add_input(slot, bytes),
            Ok(_) => self.end_input(slot),
            Err(libc::ENOBUFS) => {
                socket.flags.remove(Flags::EMPTIED);
                socket.flags.insert(Flags::STARVED);
                self.sockets.starved.push_back(slot);
            }
            Err(libc::ECANCELED | libc::EAGAIN | libc::EINTR) => {}
            Err(code) => {
                self.fail(slot, Failure::Os(code));
                self.end_input(slot);
            }
        }
    }

    #[inline]
    fn add_input(&mut self, slot: u32, bytes: Lease) {
        let socket = &mut self.sockets.slots[slot];
        let filled = [SMALL_BUFFER_SIZE, LARGE_BUFFER_SIZE].contains(&bytes.len());
        socket.flags.set(Flags::BULK, bytes.len() >= SMALL_BUFFER_SIZE);
        socket.flags.set(Flags::EMPTIED, !filled);
        socket.idle_since = Instant::NEVER;
        if socket.phase > Phase::Open {
            return self.sockets.note_discarded_input(slot);
        }
        let traffic = self.sockets.traffic(slot);
        traffic.unreported += bytes.len();
        if traffic.input.is_empty() {
            traffic.input = bytes;
        } else {
            traffic.input.extend_from_slice(&bytes);
        }
        self.wake_reader(slot);
    }

    fn end_input(&mut self, slot: u32) {
        self.sockets.slots[slot].flags.insert(Flags::INPUT_ENDED);
        self.wake_reader(slot);
        self.reach(slot, Condition::Closed);
    }
}
