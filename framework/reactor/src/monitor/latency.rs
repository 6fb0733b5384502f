//! Histograms of times, which need no reading of the clock beyond the two in each turn.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use super::series::{Meter, register};
use crate::core::try_with_core;
use crate::time::Instant;

/// With these, a histogram takes about 30 KiB.
const NANOS_MIN: u64 = 64;
const NANOS_MAX: u64 = 3_600_000_000_000;
const SIGNIFICANT_DIGITS: u8 = 2;

/// How long things took, to within 1% or 64 ns. Times over an hour count as about an hour,
/// except in the sum.
#[derive(Clone, Default)]
pub struct Latencies {
    /// Nanoseconds. Made by the first record.
    counts: Option<hdrhistogram::Histogram<u64>>,
    sum_nanos: u128,
}

impl Latencies {
    /// How many times were recorded.
    pub fn count(&self) -> u64 {
        self.counts.as_ref().map_or(0, hdrhistogram::Histogram::len)
    }

    /// How many of them were no longer than `limit`.
    pub fn count_up_to(&self, limit: Duration) -> u64 {
        self.counts.as_ref().map_or(0, |counts| counts.count_between(0, nanos(limit)))
    }

    /// All of them together.
    pub fn sum(&self) -> Duration {
        Duration::from_nanos_u128(self.sum_nanos.min(Duration::MAX.as_nanos()))
    }

    /// The time that this share of them did not exceed: 0.99 gives the 99th percentile.
    pub fn quantile(&self, share: f64) -> Duration {
        Duration::from_nanos(self.counts.as_ref().map_or(0, |it| it.value_at_quantile(share)))
    }

    /// Adds the times of `other`, such as another core's.
    pub fn merge(&mut self, other: &Self) {
        if let Some(counts) = &other.counts {
            self.counts().add(counts).expect("all histograms have the same bounds");
            self.sum_nanos += other.sum_nanos;
        }
    }

    #[inline]
    pub(super) fn record(&mut self, time: Duration, count: u64) {
        self.counts().saturating_record_n(nanos(time), count);
        self.sum_nanos += time.as_nanos() * u128::from(count);
    }

    #[inline]
    fn counts(&mut self) -> &mut hdrhistogram::Histogram<u64> {
        self.counts.get_or_insert_with(|| {
            hdrhistogram::Histogram::new_with_bounds(NANOS_MIN, NANOS_MAX, SIGNIFICANT_DIGITS)
                .expect("the bounds are valid")
        })
    }
}

impl fmt::Debug for Latencies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (count, sum) = (self.count(), self.sum());
        f.debug_struct("Latencies").field("count", &count).field("sum", &sum).finish()
    }
}

#[inline]
fn nanos(time: Duration) -> u64 {
    time.as_nanos().min(NANOS_MAX.into()) as u64
}

/// A record of how long things take on this core.
#[derive(Clone, Debug, Default)]
pub struct Histogram(Rc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    latencies: RefCell<Latencies>,
    /// The latest of the things that end with this turn: their common start, and their count.
    start: Cell<Option<Instant>>,
    count: Cell<u64>,
    /// Earlier ones, with other starts.
    earlier: RefCell<Vec<(Instant, u64)>>,
}

impl Histogram {
    /// This core's histogram with that name and those labels. Prometheus gets it in seconds.
    /// See [`Counter::new`](super::Counter::new).
    pub fn new(name: &'static str, help: &'static str, labels: &[(&'static str, &str)]) -> Self {
        match register(name, help, labels, Meter::Histogram(Self::default())) {
            Some(Meter::Histogram(histogram)) => histogram,
            _ => Self::default(),
        }
    }

    /// Records one time.
    pub fn record(&self, time: Duration) {
        self.0.latencies.borrow_mut().record(time, 1);
    }

    /// Records the time from `start` to the end of this turn of the loop, which is when what
    /// has been written leaves. With a start from [`recent`](crate::time::recent), this reads
    /// no clock, and mostly costs a comparison and an increment.
    #[inline]
    pub fn record_since(&self, start: Instant) {
        if self.0.start.get() != Some(start) {
            self.begin_run(start);
        }
        self.0.count.set(self.0.count.get() + 1);
    }

    #[cold]
    fn begin_run(&self, start: Instant) {
        if let Some(before) = self.0.start.replace(Some(start)) {
            self.0.earlier.borrow_mut().push((before, self.0.count.take()));
        } else if try_with_core(|core| core.tally.unfinished.push(self.clone())).is_none() {
            // Off a loop no turn ends, so nothing may pile up for one.
            self.0.start.set(None);
        }
    }

    #[inline]
    pub(super) fn end_turn(&self, now: Instant) {
        let Shared { latencies, start, count, earlier } = &*self.0;
        let (mut latencies, mut earlier) = (latencies.borrow_mut(), earlier.borrow_mut());
        for (start, count) in earlier.drain(..).chain(start.take().zip(Some(count.take()))) {
            latencies.record(now - start, count);
        }
    }

    pub(super) fn read(&self) -> Latencies {
        self.0.latencies.borrow().clone()
    }
}
