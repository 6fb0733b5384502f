//! What can go wrong in a run, and the dice that decide when.

use std::time::Duration;

use bitflags::bitflags;
use fastrand::Rng;

bitflags! {
    /// The kinds of trouble that the simulator makes. Only `RESETS` loses data.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Faults: u16 {
        /// Bytes arrive split anywhere.
        const SPLITS = 1;
        /// A send takes only some of its bytes, or none.
        const SHORT_SENDS = 1 << 1;
        /// A packet, a core or a job is held up for as long as 50 ms.
        const STALLS = 1 << 2;
        /// A connection is reset at both ends, or a datagram is lost.
        const RESETS = 1 << 3;
        /// A receive finds the ring of buffers empty.
        const EMPTY_RINGS = 1 << 4;
        /// Completions come late and out of order, backlogs are short, an accept finds the
        /// table of descriptors full, and a core has no room for a connection that moves.
        const FULL_QUEUES = 1 << 5;
        /// A cancel loses to its operation's completion, or misses an operation that goes on.
        const CANCEL_RACES = 1 << 6;
        /// A file, or part of one, is not in memory, and so is opened or read by a job.
        const COLD_FILES = 1 << 7;
        /// A core is overloaded for a while, so that rebalancing moves its connections.
        const OVERLOAD = 1 << 8;
    }
}

const STALL_MAX: Duration = Duration::from_millis(50);

/// Every choice that the world makes in one run.
pub(super) struct Dice {
    pub(super) rng: Rng,
    /// For each fault's bit, once in how many chances it strikes; 0 is never.
    odds: [u32; u16::BITS as usize],
}

impl Dice {
    /// Each seed leaves some faults out and makes others common. With all of them at one
    /// middling rate, runs would be much alike.
    pub(super) fn new(mut rng: Rng, faults: Faults) -> Self {
        let mut odds = [0; _];
        for fault in Faults::all() {
            let choices = match fault {
                Faults::RESETS => [0, 30, 300, 3000],
                Faults::STALLS => [0, 20, 200, 2000],
                Faults::OVERLOAD => [0, 4, 8, 16],
                _ => [0, 2, 6, 40],
            };
            let choice = choices[rng.usize(..choices.len())];
            odds[fault.bits().ilog2() as usize] = if faults.contains(fault) { choice } else { 0 };
        }
        Self { rng, odds }
    }

    pub(super) fn strikes(&mut self, fault: Faults) -> bool {
        let odds = self.odds[fault.bits().ilog2() as usize];
        odds > 0 && self.rng.u32(..odds) == 0
    }

    /// All of `count`, or if `fault` strikes, from one up to all.
    pub(super) fn cut(&mut self, fault: Faults, count: usize) -> usize {
        if count > 1 && self.strikes(fault) { self.spread(count) } else { count }
    }

    /// From 1 to `max`, with each order of magnitude as likely as any other.
    pub(super) fn spread(&mut self, max: usize) -> usize {
        let bound = max >> self.rng.u32(..=max.ilog2());
        self.rng.usize(1..=bound)
    }

    /// Up to `usual`, and more in a stall.
    pub(super) fn delay(&mut self, usual: Duration) -> Duration {
        Duration::from_nanos(self.rng.u64(..=usual.as_nanos() as u64)) + self.stall()
    }

    /// Mostly zero.
    pub(super) fn stall(&mut self) -> Duration {
        match self.strikes(Faults::STALLS) {
            true => Duration::from_millis(self.spread(STALL_MAX.as_millis() as usize) as u64),
            false => Duration::ZERO,
        }
    }
}
