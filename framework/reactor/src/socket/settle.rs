//! Where sockets meet the driver: completions come in, and operations go out.

use super::{Flags, IdleClosing, Limits, Phase, Socket};
use crate::Condition;
use crate::core::{Alarm, Core};
use crate::driver::{Completion, Driver, Host, Interest, Outcome};
use crate::operations::Operations;
use crate::time::Instant;
use crate::timers::Timers;

/// If all starved sockets tried again in each turn, a crowd would cost its square. And these go
/// first, so more of them would take the large buffers and starve as many others.
const RETRIES_MAX: usize = 16;

/// The parts of the core that a socket needs to settle.
pub(super) struct Settling<'a> {
    pub(super) slot: u32,
    pub(super) limits: &'a Limits,
    pub(super) driver: &'a mut dyn Driver,
    pub(super) host: &'a dyn Host,
    pub(super) timers: &'a mut Timers<Alarm>,
    pub(super) operations: &'a Operations,
    pub(super) awaiting_send: &'a mut bool,
    pub(super) now: Instant,
    pub(super) idle_closing: &'a Option<IdleClosing>,
    /// Whether the loop waits to be quiescent, and so for every send.
    pub(super) winding_up: bool,
}

impl Core {
    #[inline]
    pub(crate) fn complete(&mut self, Completion { slot, outcome }: Completion) {
        match outcome {
            Outcome::Received { bytes, more } => self.on_received(slot, bytes, more),
            Outcome::Sent(result) => self.on_sent(slot, result),
            Outcome::Polled(Interest::Writable) => {
                let socket = self.sockets.touch(slot);
                socket.flags.remove(Flags::POLLING_WRITABLE | Flags::BLOCKED | Flags::CANCELLING);
                if socket.phase == Phase::Connecting {
                    self.on_connect_ended(slot);
                } else if socket.phase == Phase::Open && socket.queued() == 0 {
                    // Only a direct send leaves a stall to watch without any output.
                    self.sockets.traffic(slot).progress = None;
                }
                self.reach(slot, Condition::Writable);
            }
            Outcome::Polled(_) => {
                self.sockets.touch(slot).flags.remove(Flags::POLLING_READABLE | Flags::CANCELLING);
                self.reach(slot, Condition::Readable);
            }
            // This alone can come after the socket has gone.
            Outcome::CancelMissed => {
                if self.sockets.slots.get_mut(slot).is_some() {
                    self.sockets.touch(slot).flags.remove(Flags::CANCELLING);
                }
            }
        }
    }

    /// Brings what is in flight in line with the records that this turn has touched.
    pub(crate) fn settle_sockets(&mut self) {
        let sockets = &mut self.sockets;
        sockets.awaiting_send = false;
        for _ in 0..RETRIES_MAX {
            let Some(slot) = sockets.starved.pop_front() else { break };
            sockets.touch(slot).flags.remove(Flags::STARVED);
        }
        // A socket stays marked while it settles, and touches no other, so the list is fixed.
        let mut touched = std::mem::take(&mut self.sockets.touched);
        touched.drain(..).for_each(|slot| self.settle(slot));
        debug_assert!(self.sockets.touched.is_empty());
        self.sockets.touched = touched;
    }

    #[inline]
    fn settle(&mut self, slot: u32) {
        if self.sockets.slots[slot].layer().is_some() {
            self.settle_layer(slot);
        }
        let socket = &self.sockets.slots[slot];
        let plain = socket.phase == Phase::Open
            && !socket.peek(|traffic| traffic.failure.is_some() || traffic.move_to.is_some());
        if !plain && !self.settle_transition(slot) {
            return;
        }
        let socket = &mut self.sockets.slots[slot];
        let turn = &mut Settling {
            slot,
            limits: socket.limits(&self.sockets.rules),
            driver: &mut *self.driver,
            host: &*self.host,
            timers: &mut self.timers,
            operations: &self.operations,
            awaiting_send: &mut self.sockets.awaiting_send,
            now: self.now,
            idle_closing: &self.sockets.idle_closing,
            winding_up: self.awaiting_quiescence.is_some(),
        };
        socket.settle_output(turn);
        socket.settle_input(turn);
        socket.settle_readiness(turn);
        socket.settle_timer(turn);
        socket.flags.remove(Flags::TOUCHED);
        self.sockets.spare_traffic.reclaim_if_idle(socket);
    }

    /// Moves on a socket that is connecting, failing, leaving or closing. Returns whether it
    /// still sends and receives here.
    #[cold]
    fn settle_transition(&mut self, slot: u32) -> bool {
        // Each of these waits for the send in flight, so its end must bring the socket here again.
        self.sockets.slots[slot].flags.remove(Flags::SENDING_QUIETLY);
        if self.sockets.slots[slot].phase == Phase::Closing {
            self.settle_closing(slot);
        }
        let socket = &mut self.sockets.slots[slot];
        match socket.phase {
            Phase::Connecting if !socket.flags.contains(Flags::POLLING_WRITABLE) => {
                socket.flags.insert(Flags::POLLING_WRITABLE);
                self.driver.poll(socket.target(slot), Interest::Writable);
            }
            Phase::Open | Phase::Closing => {
                let move_to = socket.peek(|traffic| traffic.move_to);
                if socket.failure().is_some() && !socket.flags.contains(Flags::SENDING) {
                    self.discard_output(slot);
                }
                return !move_to.is_some_and(|worker| self.settle_move(slot, worker));
            }
            Phase::Ending => self.settle_ending(slot),
            Phase::Connecting | Phase::Closed => {}
        }
        let socket = &mut self.sockets.slots[slot];
        socket.flags.remove(Flags::TOUCHED);
        let referred_to = socket.tasks > 0
            || socket.reader.is_some()
            || socket.flags.intersects(Flags::STARVED | Flags::OWNED);
        if socket.phase == Phase::Closed
            && !referred_to
            && let Some(traffic) = self.sockets.remove(slot).traffic
        {
            self.sockets.spare_traffic.reclaim(traffic);
        }
        false
    }
}

impl Socket {
    #[inline]
    fn settle_readiness(&mut self, turn: &mut Settling<'_>) {
        let watchers = self.peek(|traffic| traffic.watchers);
        if !watchers.is_some() {
            return;
        }
        for (condition, flag, interest) in [
            (Condition::Readable, Flags::POLLING_READABLE, Interest::Readable),
            (Condition::Writable, Flags::POLLING_WRITABLE, Interest::Writable),
        ] {
            if turn.operations.awaits(watchers, condition) && !self.flags.contains(flag) {
                self.flags.insert(flag);
                turn.driver.poll(self.target(turn.slot), interest);
            }
        }
    }
}
