//! How many completions are worth waiting for.
//!
//! Waking costs more than a small request, so a busy loop saves by sleeping until several have
//! come. But clients that await an answer send nothing more, so it must only ever wait for a
//! part of those that are active, and only while they come fast.

use std::time::Duration;

use crate::time::Instant;

/// The longest that a completion waits for others.
pub(super) const WINDOW: Duration = Duration::from_micros(200);
/// How often the batch's size is chosen anew.
const PERIOD: Duration = Duration::from_millis(10);
/// A smaller batch saves less than its timer costs.
const BATCH_MIN: u32 = 32;
/// So does a window in which fewer arrive.
const ARRIVALS_MIN: f32 = 12.0;
const BATCH_MAX: u32 = 128;
/// A batch takes at most one in so many of the active sockets.
const SOCKETS_PER_COMPLETION: u32 = 2;

pub(super) struct Batching {
    size: u32,
    began: Instant,
    receives: u32,
    /// A bit for each socket that has received in this period. They may share one.
    active: [u64; 16],
}

impl Batching {
    pub(super) fn new(now: Instant) -> Self {
        Self { size: 1, began: now, receives: 0, active: [0; _] }
    }

    #[inline]
    pub(super) fn note_receive(&mut self, slot: u32) {
        self.receives += 1;
        self.active[slot as usize / 64 % self.active.len()] |= 1 << (slot % 64);
    }

    #[inline]
    pub(super) fn size(&mut self, now: Instant) -> u32 {
        let elapsed = now - self.began;
        if elapsed >= PERIOD {
            let sockets: u32 = self.active.iter().map(|bits| bits.count_ones()).sum();
            let arrivals = self.receives as f32 * WINDOW.div_duration_f32(elapsed);
            let size = BATCH_MAX.min(sockets / SOCKETS_PER_COMPLETION);
            let pays = size >= BATCH_MIN && arrivals >= ARRIVALS_MIN;
            *self = Self { size: if pays { size } else { 1 }, ..Self::new(now) };
        }
        self.size
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn size_after(sockets: u32, receives_per_second: u32) -> u32 {
        let mut batching = Batching::new(Instant::ZERO);
        (0..receives_per_second / 100).for_each(|count| batching.note_receive(count % sockets));
        let size = batching.size(Instant::ZERO + PERIOD);
        assert_eq!(batching.size(Instant::ZERO + PERIOD * 2), 1, "silence ends the batching");
        size
    }

    #[test]
    fn only_many_sockets_at_a_high_rate_are_batched() {
        assert_eq!(size_after(16, 200_000), 1);
        assert_eq!(size_after(10_000, 20_000), 1);
        assert_eq!(size_after(100, 200_000), 50);
        assert_eq!(size_after(10_000, 200_000), BATCH_MAX);
    }
}
