//! A hierarchical timer wheel with millisecond ticks. Every operation takes constant time.
//!
//! A timer lies on the level of the highest digit in which its tick differs from the
//! wheel's. When its bucket comes up it moves to a lower level, or fires.

use slab::Slab;

use crate::link::Link;
use crate::time::Instant;

const TICK_NANOS: u64 = 1_000_000;
const DIGIT_BITS: usize = 6;
const BUCKETS: usize = 1 << DIGIT_BITS;
/// 48 bits of ticks cover every `Instant`.
const LEVELS: usize = 8;

pub(crate) struct Timers<T> {
    nodes: Slab<Node<T>>,
    /// The first node of each bucket's circular list.
    buckets: Box<[[Link; BUCKETS]; LEVELS]>,
    occupied: [u64; LEVELS],
    /// Never past the start of an occupied bucket.
    tick: u64,
}

struct Node<T> {
    tick: u64,
    previous: u32,
    next: u32,
    /// `None` once it has fired.
    level: Option<u8>,
    digit: u8,
    target: T,
}

/// One step of [`Timers::advance`].
pub(crate) enum Advance<T> {
    /// This timer is due. It keeps its key until it is removed.
    Fired(T),
    /// A timer moved closer to firing.
    Moved,
    Idle,
}

impl<T: Copy> Timers<T> {
    pub(crate) fn new() -> Self {
        let buckets = Box::new([[Link::NONE; BUCKETS]; LEVELS]);
        Self { nodes: Slab::new(), buckets, occupied: [0; LEVELS], tick: 0 }
    }

    /// Adds a timer that fires no earlier than `due`, and returns its key.
    #[inline]
    pub(crate) fn insert(&mut self, due: Instant, target: T) -> u32 {
        let tick = due.nanos().div_ceil(TICK_NANOS);
        let node = Node { tick, previous: 0, next: 0, level: None, digit: 0, target };
        let key = self.nodes.insert(node) as u32;
        self.link(key);
        key
    }

    #[inline]
    pub(crate) fn remove(&mut self, key: u32) -> T {
        self.unlink(key);
        self.nodes.remove(key as usize).target
    }

    /// Brings a timer forward to `due`, if it would fire later.
    #[inline]
    pub(crate) fn hasten(&mut self, key: u32, due: Instant) {
        let tick = due.nanos().div_ceil(TICK_NANOS);
        if tick < self.node(key).tick {
            self.unlink(key);
            self.node(key).tick = tick;
            self.link(key);
        }
    }

    #[inline]
    pub(crate) fn has_fired(&self, key: u32) -> bool {
        self.nodes[key as usize].level.is_none()
    }

    #[inline]
    pub(crate) fn target_mut(&mut self, key: u32) -> &mut T {
        &mut self.node(key).target
    }

    /// When [`advance`](Self::advance) next has something to do.
    pub(crate) fn next_due(&self) -> Instant {
        self.next_bucket().map_or(Instant::NEVER, |(start, ..)| {
            Instant::from_nanos(start.saturating_mul(TICK_NANOS))
        })
    }

    /// Handles one timer on the way to `now`, so that the caller can bound a turn's work.
    pub(crate) fn advance(&mut self, now: Instant) -> Advance<T> {
        let now = now.nanos() / TICK_NANOS;
        let Some((start, level, digit)) = self.next_bucket().filter(|next| next.0 <= now) else {
            self.tick = self.tick.max(now);
            return Advance::Idle;
        };
        self.tick = start;
        let key = self.buckets[level][digit].get().expect("the bucket is occupied");
        self.unlink(key);
        if self.node(key).tick <= start {
            return Advance::Fired(self.node(key).target);
        }
        self.link(key);
        Advance::Moved
    }

    #[cfg(feature = "sim")]
    pub(crate) fn len(&self) -> usize {
        self.nodes.len()
    }

    pub(crate) fn trim(&mut self) {
        if self.nodes.capacity() > 1024.max(self.nodes.len() * 4) {
            self.nodes.shrink_to_fit();
        }
    }

    /// The start, level and digit of the earliest bucket. Higher levels win ties,
    /// so that timers with one tick fire in the order in which they were set.
    #[inline]
    fn next_bucket(&self) -> Option<(u64, usize, usize)> {
        let levels = self.occupied.iter().enumerate().rev().filter(|(_, bits)| **bits != 0);
        let firsts = levels.map(|(level, bits)| {
            let (shift, digit) = (level * DIGIT_BITS, bits.trailing_zeros());
            let above = self.tick >> (shift + DIGIT_BITS) << DIGIT_BITS;
            ((above | u64::from(digit)) << shift, level, digit as usize)
        });
        firsts.min_by_key(|first| first.0)
    }

    #[inline]
    fn link(&mut self, key: u32) {
        let tick = self.node(key).tick.max(self.tick);
        let level = ((tick ^ self.tick) | 1).ilog2() as usize / DIGIT_BITS;
        let digit = (tick >> (level * DIGIT_BITS)) as usize % BUCKETS;
        let (previous, next) = match self.buckets[level][digit].get() {
            Some(first) => {
                let last = std::mem::replace(&mut self.node(first).previous, key);
                self.node(last).next = key;
                (last, first)
            }
            None => {
                self.buckets[level][digit] = Link::to(key);
                self.occupied[level] |= 1 << digit;
                (key, key)
            }
        };
        let node = self.node(key);
        (node.previous, node.next) = (previous, next);
        (node.level, node.digit) = (Some(level as u8), digit as u8);
    }

    #[inline]
    fn unlink(&mut self, key: u32) {
        let node = self.node(key);
        let Some(level) = node.level.take().map(usize::from) else { return };
        let (previous, next, digit) = (node.previous, node.next, usize::from(node.digit));
        if next == key {
            self.buckets[level][digit] = Link::NONE;
            self.occupied[level] &= !(1 << digit);
            return;
        }
        self.node(previous).next = next;
        self.node(next).previous = previous;
        if self.buckets[level][digit] == Link::to(key) {
            self.buckets[level][digit] = Link::to(next);
        }
    }

    #[inline]
    fn node(&mut self, key: u32) -> &mut Node<T> {
        &mut self.nodes[key as usize]
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn at(millis: u64) -> Instant {
        Instant::from_nanos(millis * TICK_NANOS)
    }

    #[test]
    fn timers_fire_on_time_under_random_operations() {
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut span = |bits: u32| {
                let scale = rng.u32(..bits);
                rng.u64(..=1 << scale)
            };
            let (mut timers, mut pending, mut now) = (Timers::new(), BTreeMap::new(), 0);
            for name in 0..300 {
                let due = now + span(34);
                pending.insert(name, (timers.insert(at(due), name), due));
                let other = span(9);
                match pending.get_mut(&other) {
                    Some((key, _)) if name % 2 == 0 => {
                        assert_eq!(timers.remove(*key), other);
                        pending.remove(&other);
                    }
                    Some((key, due)) => {
                        *due = (*due).min(now + span(20));
                        timers.hasten(*key, at(*due));
                    }
                    None => {}
                }
                now += span(26);
                // Stopping early, as a busy turn does, must lose nothing.
                let idle = (0..span(9)).any(|_| match timers.advance(at(now)) {
                    Advance::Fired(name) => {
                        let (key, due) = pending.remove(&name).unwrap();
                        assert!(due <= now && timers.has_fired(key), "seed {seed}");
                        timers.remove(key);
                        false
                    }
                    Advance::Moved => false,
                    Advance::Idle => true,
                });
                let earliest = pending.values().map(|(_, due)| *due).min().unwrap_or(1 << 40);
                assert!(!idle || earliest > now, "seed {seed}");
                assert!(pending.is_empty() || timers.next_due() <= at(earliest.max(now)));
            }
        }
    }

    #[test]
    fn timer_at_the_end_of_time_never_fires() {
        let mut timers = Timers::new();
        timers.insert(Instant::NEVER, ());
        assert!(matches!(timers.advance(at(1 << 40)), Advance::Idle));
    }
}
