//! Sending. One send is in flight at most, and later writes gather behind it.

use std::time::Duration;

use anser_pool::ByteQueue;

use super::settle::Settling;
use super::{Flags, Phase, Socket, Sockets};
use crate::core::{Chore, Core, Discard};
use crate::driver::{Interest, LARGE_BUFFER_SIZE};
use crate::operations::{Goal, State};
use crate::task::Waiter;
use crate::time::Instant;
use crate::{Conn, Event, Failure};

impl Sockets {
    /// The queue to write to, or why what is written would never leave.
    #[inline]
    pub(crate) fn output(&mut self, slot: u32) -> Result<&mut ByteQueue, Failure> {
        let socket = &mut self.slots[slot];
        if let Some(failure) = socket.unusable() {
            return Err(failure);
        }
        if socket.flags.contains(Flags::SHUTDOWN_WANTED) {
            socket.flags.insert(Flags::LOST_OUTPUT);
            return Err(Failure::Os(libc::EPIPE));
        }
        socket.idle_since = Instant::NEVER;
        socket.touch(slot, &mut self.touched);
        Ok(&mut self.spare_traffic.lend(socket).output)
    }

    #[inline]
    pub(crate) fn queued(&self, slot: u32) -> usize {
        self.slots[slot].queued()
    }

    #[inline]
    pub(crate) fn written(&self, slot: u32) -> usize {
        self.slots[slot].written()
    }

    pub(crate) fn output_max(&self, slot: u32) -> usize {
        self.slots[slot].limits(&self.rules).output_max
    }

    pub(crate) fn shut_down(&mut self, slot: u32) {
        self.touch(slot).flags.insert(Flags::SHUTDOWN_WANTED);
    }

    pub(crate) fn set_stall_timeout(&mut self, slot: u32, timeout: Duration) {
        self.traffic(slot).stall_timeout = Some(timeout);
    }
}

impl Socket {
    /// Submits a send or a wait for room, or passes on a shutdown once all has been sent.
    #[inline]
    pub(super) fn settle_output(&mut self, turn: &mut Settling<'_>) {
        if self.flags.intersects(Flags::SENDING | Flags::POLLING_WRITABLE) {
            return self.flags.remove(Flags::SENDING_QUIETLY);
        }
        let target = self.target(turn.slot);
        let Some(traffic) = self.traffic.as_deref().filter(|it| !it.outgoing().is_empty()) else {
            if self.flags & (Flags::SHUTDOWN_WANTED | Flags::SHUT_DOWN) == Flags::SHUTDOWN_WANTED {
                turn.host.shut_output(self.fd);
                self.flags.insert(Flags::SHUT_DOWN);
            }
            return;
        };
        if self.flags.contains(Flags::BLOCKED) {
            turn.driver.poll(target, Interest::Writable);
            return self.flags.insert(Flags::POLLING_WRITABLE);
        }
        turn.driver.send(target, traffic.outgoing());
        // Most sends are a small answer after which the handler receives again. The loop can
        // sleep through those, which saves a system call and a second look at the socket.
        let quiet = traffic.is_plain()
            && traffic.output.len() <= LARGE_BUFFER_SIZE.min(turn.limits.output_max)
            && traffic.outgoing().only_segment().is_some()
            && traffic.layer.as_ref().is_none_or(|layer| layer.ends_with_wire(&traffic.output))
            && self.phase == Phase::Open
            && !self.flags.contains(Flags::SHUTDOWN_WANTED)
            && !turn.winding_up;
        self.flags.insert(if quiet {
            Flags::SENDING | Flags::SENDING_QUIETLY
        } else {
            Flags::SENDING
        });
        *turn.awaiting_send |= !quiet;
    }
}

impl Core {
    /// The key of an operation that waits for the queued output to leave, or the answer at once.
    #[inline]
    pub(crate) fn begin_flush(&mut self, conn: Conn, waiter: Waiter) -> Result<u32, Event> {
        let slot = self.sockets.find(conn).ok_or(Event::Failed(Failure::Gone))?;
        let socket = &self.sockets.slots[slot];
        let lost = socket.flags.contains(Flags::LOST_OUTPUT).then_some(Failure::Os(libc::EPIPE));
        if let Some(failure) = socket.unusable().or(lost) {
            return Err(Event::Failed(failure));
        }
        match socket.written() {
            0 => Err(Event::Ready(0)),
            size => Ok(self.watch(slot, Goal::Flush { size, left: size }, waiter)),
        }
    }

    #[inline]
    pub(super) fn on_sent(&mut self, slot: u32, mut result: Result<usize, i32>) {
        self.tally.bytes_sent += result.unwrap_or(0) as u64;
        let socket = &mut self.sockets.slots[slot];
        let mut quiet = socket.flags.contains(Flags::SENDING_QUIETLY);
        socket.flags.remove(Flags::SENDING | Flags::SENDING_QUIETLY);
        if let Some(reader) = socket.reader.get()
            && socket.flags.contains(Flags::INPUT_ENDED)
        {
            // The end of the input has waited to hear how this send went.
            self.scheduler.wake(Waiter::from_bits(reader));
        }
        if let Some(layer) = socket.traffic.as_mut().and_then(|traffic| traffic.layer.as_mut()) {
            result = result.map(|count| layer.advance(count, &mut self.scheduler.chores));
            quiet &= layer.wire.is_empty();
        }
        if quiet
            && let Some(traffic) = &mut socket.traffic
            && traffic.is_plain()
            && result == Ok(traffic.output.len())
        {
            advance(&mut traffic.output, usize::MAX, &mut self.scheduler.chores);
            return self.sockets.spare_traffic.reclaim_if_idle(socket);
        }
        socket.idle_since = Instant::NEVER;
        socket.touch(slot, &mut self.sockets.touched);
        let count = match result {
            Ok(count) => count,
            Err(libc::EAGAIN | libc::EINTR | libc::ENOBUFS | libc::ENOMEM) => {
                socket.flags.insert(Flags::BLOCKED);
                if socket.phase < Phase::Ending {
                    self.watch_for_stall(slot);
                }
                return;
            }
            Err(code) => return self.fail(slot, Failure::Os(code)),
        };
        let traffic = self.sockets.spare_traffic.lend(socket);
        advance(&mut traffic.output, count, &mut self.scheduler.chores);
        traffic.progress = None;
        self.operations.complete(&mut traffic.watchers, &mut self.scheduler, |state| {
            let State::OnSocket(_, Goal::Flush { size, left }) = state else { return None };
            *left = left.saturating_sub(count);
            (*left == 0).then_some(Event::Ready(*size))
        });
    }

    /// Only while no send is in flight, since a driver must not hold the last reference.
    pub(super) fn discard_output(&mut self, slot: u32) {
        if self.sockets.queued(slot) > 0 {
            let traffic = self.sockets.traffic(slot);
            advance(&mut traffic.output, usize::MAX, &mut self.scheduler.chores);
            if let Some(layer) = &mut traffic.layer {
                layer.advance(usize::MAX, &mut self.scheduler.chores);
            }
            traffic.progress = None;
        }
    }
}

#[inline]
pub(super) fn advance(output: &mut ByteQueue, count: usize, chores: &mut Vec<Chore>) {
    let discard = |bytes| chores.push(Chore::Discard(Discard::Bytes(bytes)));
    output.advance(count.min(output.len()), discard);
}
