//! Sending. One send is in flight at most, and later writes gather behind it.

use std::time::Duration;

use anser_pool::ByteQueue;

use super::{Flags, Phase, Sockets};
use crate::core::{Chore, Core, Discard};
use crate::driver::Interest;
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
        Ok(&mut self.traffic(slot).output)
    }

    #[inline]
    pub(crate) fn queued(&self, slot: u32) -> usize {
        self.slots[slot].queued()
    }

    pub(crate) fn output_max(&self, slot: u32) -> usize {
        self.limits(&self.slots[slot]).output_max
    }

    pub(crate) fn shut_down(&mut self, slot: u32) {
        self.touch(slot).flags.insert(Flags::SHUTDOWN_WANTED);
    }

    pub(crate) fn set_stall_timeout(&mut self, slot: u32, timeout: Duration) {
        self.traffic(slot).stall_timeout = Some(timeout);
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
        match socket.queued() {
            0 => Err(Event::Ready(0)),
            size => Ok(self.watch(slot, Goal::Flush { size, left: size }, waiter)),
        }
    }

    /// Submits a send or a wait for room, or passes on a shutdown once all has been sent.
    #[inline]
    pub(super) fn settle_output(&mut self, slot: u32) {
        let socket = &mut self.sockets.slots[slot];
        if socket.flags.intersects(Flags::SENDING | Flags::POLLING_WRITABLE) {
            return;
        }
        let target = socket.target(slot);
        match socket.traffic.as_deref().filter(|traffic| !traffic.output.is_empty()) {
            Some(traffic) if traffic.failure.is_some() => self.discard_output(slot),
            Some(_) if socket.flags.contains(Flags::BLOCKED) => {
                self.driver.poll(target, Interest::Writable);
                socket.flags.insert(Flags::POLLING_WRITABLE);
            }
            Some(traffic) => {
                self.driver.send(target, &traffic.output);
                socket.flags.insert(Flags::SENDING);
            }
            None if socket.flags & (Flags::SHUTDOWN_WANTED | Flags::SHUT_DOWN)
                == Flags::SHUTDOWN_WANTED =>
            {
                self.host.shut_output(socket.fd);
                socket.flags.insert(Flags::SHUT_DOWN);
            }
            None => {}
        }
    }

    #[inline]
    pub(super) fn on_sent(&mut self, slot: u32, result: Result<usize, i32>) {
        let socket = self.sockets.touch(slot);
        socket.flags.remove(Flags::SENDING);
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
        self.advance_output(slot, count);
        let traffic = self.sockets.traffic(slot);
        traffic.progress = None;
        self.operations.complete(&mut traffic.watchers, &mut self.scheduler, |state| {
            let State::OnSocket(_, Goal::Flush { size, left }) = state else { return None };
            *left = left.saturating_sub(count);
            (*left == 0).then_some(Event::Ready(*size))
        });
    }

    /// Only while no send is in flight, since a driver must not hold the last reference.
    pub(super) fn discard_output(&mut self, slot: u32) {
        let queued = self.sockets.queued(slot);
        if queued > 0 {
            self.advance_output(slot, queued);
            self.sockets.traffic(slot).progress = None;
        }
    }

    #[inline]
    fn advance_output(&mut self, slot: u32, count: usize) {
        let chores = &mut self.scheduler.chores;
        let output = &mut self.sockets.traffic(slot).output;
        output.advance(count, |bytes| chores.push(Chore::Discard(Discard::Bytes(bytes))));
    }
}
