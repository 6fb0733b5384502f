//! Where sockets meet the driver: completions come in, and operations go out.

use super::{Flags, Phase};
use crate::Condition;
use crate::core::Core;
use crate::driver::{Completion, Interest, Outcome};

/// If all starved sockets tried again in each turn, a crowd would cost its square.
const RETRIES_MAX: usize = 64;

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
                }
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
                self.settle_output(slot);
                if self.settle_move(slot) {
                    return;
                }
                self.settle_input(slot);
                self.settle_readiness(slot);
                self.settle_timer(slot);
            }
            Phase::Ending => self.settle_ending(slot),
            Phase::Connecting | Phase::Closed => {}
        }
        self.put_away(slot);
    }

    #[inline]
    fn settle_readiness(&mut self, slot: u32) {
        let socket = &mut self.sockets.slots[slot];
        if !socket.flags.contains(Flags::POLLING_READABLE)
            && self.operations.awaits(socket.peek(|traffic| traffic.watchers), Condition::Readable)
        {
            socket.flags.insert(Flags::POLLING_READABLE);
            self.driver.poll(socket.target(slot), Interest::Readable);
        }
    }

    /// Returns what the socket no longer needs: its traffic record, or at last its slot.
    #[inline]
    fn put_away(&mut self, slot: u32) {
        let socket = &mut self.sockets.slots[slot];
        socket.flags.remove(Flags::TOUCHED);
        let referred_to = socket.tasks > 0
            || socket.reader.is_some()
            || socket.flags.intersects(Flags::STARVED | Flags::OWNED);
        if socket.phase == Phase::Closed && !referred_to {
            if let Some(traffic) = self.sockets.remove(slot).traffic {
                self.sockets.recycle(traffic);
            }
        } else if let Some(traffic) = socket.traffic.take_if(|traffic| traffic.is_idle()) {
            self.sockets.spare_traffic.push(traffic);
        }
    }
}
