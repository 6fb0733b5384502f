//! A socket's timeouts: a receive's deadline, idling, a stalled peer, and lingering.
//!
//! One timer serves them all. It may fire early and is then set again, so a busy
//! connection pushes its timeouts back by storing a time, without touching the wheel.

use std::os::fd::RawFd;
use std::time::Duration;

use super::settle::Settling;
use super::{Flags, Limits, Phase, Socket, Sockets};
use crate::Failure;
use crate::core::{Alarm, Core};
use crate::link::Link;
use crate::monitor::Shed;
use crate::time::Instant;

/// A closing socket that has delivered everything ends after this long without input.
const LINGER_QUIET: Duration = Duration::from_secs(2);
/// The same, during a drain.
const LINGER_QUIET_IN_DRAIN: Duration = Duration::from_millis(250);
/// A blocked socket is looked at this many times in each stall timeout.
const STALL_CHECKS: u32 = 4;

/// A watch on how the peer takes the output that the kernel holds.
///
/// The kernel reports room only once much of its buffer is free, which can take a slow but
/// healthy reader longer than the stall timeout. So its count of bytes is what is watched.
#[derive(Clone, Copy)]
pub(super) struct Progress {
    check_due: Instant,
    last_change: Instant,
    unacknowledged: usize,
    /// Whether input came since the last check, while lingering.
    heard: bool,
}

/// When a drain times out the receives at rest.
pub(crate) struct IdleClosing {
    pub(crate) began: Instant,
    /// Each socket has its turn within this long.
    pub(crate) spread: Duration,
    /// How long it must then be silent: time for a request that is on its way.
    pub(crate) grace: Duration,
}

impl IdleClosing {
    fn turn(&self, fd: RawFd) -> Instant {
        // Multiples of the golden ratio scatter any run of descriptors evenly.
        let place = fd.cast_unsigned().wrapping_mul(0x9e37_79b9);
        self.began + self.spread / (1 << 16) * (place >> 16)
    }

    #[cold]
    fn due(&self, fd: RawFd, idle_since: Instant) -> Instant {
        self.turn(fd).max(idle_since) + self.grace
    }
}

impl Sockets {
    pub(crate) fn drain_turn(&self, slot: u32) -> Option<Instant> {
        self.idle_closing.as_ref().map(|closing| closing.turn(self.slots[slot].fd))
    }

    pub(super) fn note_discarded_input(&mut self, slot: u32) {
        if let Some(progress) = &mut self.traffic(slot).progress {
            progress.heard = true;
        }
    }

    /// When a socket with a waiting receive last moved a byte; `NEVER` if it is moving some now.
    pub(crate) fn quiet_since(&self, slot: u32) -> Instant {
        let socket = &self.slots[slot];
        socket.peek(|traffic| traffic.progress).map_or(socket.idle_since, |it| it.last_change)
    }

    fn stall_timeout(&self, slot: u32) -> Duration {
        let socket = &self.slots[slot];
        socket
            .peek(|traffic| traffic.stall_timeout)
            .unwrap_or(socket.limits(&self.rules).stall_timeout)
    }
}

impl Socket {
    /// Starts the idle clock if the socket idles, and sees that its timer is not late.
    #[inline]
    pub(super) fn settle_timer(&mut self, turn: &mut Settling<'_>) {
        if self.reader.is_some()
            && self.idle_since == Instant::NEVER
            && (self.flags.contains(Flags::SENDING_QUIETLY) || self.queued() == 0)
        {
            self.idle_since = turn.now;
        }
        let check_due = self.peek(|traffic| traffic.progress.map(|progress| progress.check_due));
        let due =
            self.recv_due(turn.limits, turn.idle_closing).min(check_due.unwrap_or(Instant::NEVER));
        match self.timer.get() {
            _ if due == Instant::NEVER => {}
            Some(key) => turn.timers.hasten(key, due),
            None => self.timer = Link::to(turn.timers.insert(due, Alarm::Socket(turn.slot))),
        }
    }

    /// Whether it is closing, and the kernel has all its output.
    fn is_lingering(&self) -> bool {
        self.phase == Phase::Closing && self.queued() == 0
    }

    /// When the waiting receive times out.
    #[inline]
    fn recv_due(&self, limits: &Limits, idle_closing: &Option<IdleClosing>) -> Instant {
        if !self.reader.is_some() || self.flags.contains(Flags::TIMED_OUT) {
            return Instant::NEVER;
        }
        let due = match limits.idle_timeout {
            Some(timeout) if self.deadline == Instant::NEVER => self.idle_since + timeout,
            _ => self.deadline,
        };
        match idle_closing {
            Some(closing) if self.flags.contains(Flags::AT_REST) => {
                due.min(closing.due(self.fd, self.idle_since))
            }
            _ => due,
        }
    }
}

impl Core {
    pub(super) fn watch_for_stall(&mut self, slot: u32) {
        if self.sockets.traffic(slot).progress.is_none() {
            let unacknowledged = self.host.unacknowledged(self.sockets.slots[slot].fd);
            self.watch_progress(slot, unacknowledged);
        }
    }

    pub(super) fn linger(&mut self, slot: u32) {
        if self.sockets.traffic(slot).progress.is_none() {
            // Most peers close long before the first check, so the kernel is not asked yet.
            self.watch_progress(slot, usize::MAX);
        }
    }

    fn watch_progress(&mut self, slot: u32, unacknowledged: usize) {
        let check_due = self.now + self.check_interval(slot);
        let progress = Progress { check_due, last_change: self.now, unacknowledged, heard: false };
        self.sockets.traffic(slot).progress = Some(progress);
    }

    fn check_interval(&self, slot: u32) -> Duration {
        match (self.sockets.slots[slot].is_lingering(), self.drain_began) {
            (true, None) => LINGER_QUIET,
            (true, Some(_)) => LINGER_QUIET_IN_DRAIN,
            _ => self.sockets.stall_timeout(slot) / STALL_CHECKS,
        }
    }

    /// Acts on whatever has come due when the socket's timer fires.
    pub(crate) fn check_timeouts(&mut self, slot: u32) {
        let socket = self.sockets.touch(slot);
        socket.timer.take().map(|timer| self.timers.remove(timer));
        if socket.phase >= Phase::Ending {
            return;
        }
        let socket = &self.sockets.slots[slot];
        let limits = socket.limits(&self.sockets.rules);
        if socket.recv_due(limits, &self.sockets.idle_closing) <= self.now {
            self.check_recv(slot);
        }
        let progress = self.sockets.slots[slot].peek(|traffic| traffic.progress);
        if let Some(progress) = progress.filter(|progress| progress.check_due <= self.now) {
            self.check_progress(slot, progress);
        }
    }

    fn check_recv(&mut self, slot: u32) {
        let socket = &self.sockets.slots[slot];
        let (fd, idling) = (socket.fd, socket.deadline > self.now);
        // A loop that is behind may not have seen input that came in time.
        if socket.flags.intersects(Flags::RECEIVING | Flags::STARVED) && self.host.has_input(fd) {
            return;
        }
        if idling {
            // Idling starts when the last byte has reached the peer, not the kernel.
            let unacknowledged = self.host.unacknowledged(fd);
            let before = &mut self.sockets.traffic(slot).unacknowledged;
            if std::mem::replace(before, unacknowledged) != unacknowledged {
                self.sockets.slots[slot].idle_since = self.now;
                return;
            }
        }
        self.sockets.slots[slot].flags.insert(Flags::TIMED_OUT);
        self.wake_reader(slot);
    }

    fn check_progress(&mut self, slot: u32, mut progress: Progress) {
        let unacknowledged = self.host.unacknowledged(self.sockets.slots[slot].fd);
        let delivered = unacknowledged == 0 && self.sockets.slots[slot].is_lingering();
        if std::mem::replace(&mut progress.unacknowledged, unacknowledged) != unacknowledged {
            progress.last_change = self.now;
        }
        let overdue = self.now - progress.last_change >= self.sockets.stall_timeout(slot);
        if delivered && (overdue || !progress.heard) {
            self.end_socket(slot, false);
        } else if overdue {
            self.tally.shed(Shed::StalledPeer);
            self.fail(slot, Failure::Stalled);
            self.end_socket(slot, true);
        } else {
            (progress.check_due, progress.heard) = (self.now + self.check_interval(slot), false);
            self.sockets.traffic(slot).progress = Some(progress);
        }
    }
}
