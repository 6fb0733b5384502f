//! Clocks, sleeps, timeouts and intervals.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use anser_coro::{Coroutine, Step};
pub use anser_reactor::time::{Instant, Sleep, now, recent, sleep, sleep_until, unix_time};
use pin_project_lite::pin_project;

use crate::{Armed, Event, Polled, Wait};

/// Gives `work` up with `TimedOut` after `duration`. No byte is lost by that.
///
/// Work that is ready wins, however late the loop is.
#[inline]
pub fn timeout<W: IntoFuture>(duration: Duration, work: W) -> Polled<Timeout<W::IntoFuture>> {
    timeout_at(now() + duration, work)
}

/// Like [`timeout`], with a deadline.
#[inline]
pub fn timeout_at<W: IntoFuture>(deadline: Instant, work: W) -> Polled<Timeout<W::IntoFuture>> {
    Polled(Timeout { work: work.into_future(), expiry: sleep_until(deadline).into_future() })
}

pin_project! {
    /// The future behind [`timeout`].
    pub struct Timeout<F> {
        #[pin]
        work: F,
        expiry: Armed<Sleep>,
    }
}

impl<F: Future> Future for Timeout<F> {
    type Output = io::Result<F::Output>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        if let Poll::Ready(output) = this.work.poll(cx) {
            return Poll::Ready(Ok(output));
        }
        ready!(Pin::new(this.expiry).poll(cx))?;
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

/// Ticks every `period`, from one period after now. The shortest period is a millisecond.
pub fn interval(period: Duration) -> Interval {
    let period = u64::try_from(period.as_nanos()).unwrap_or(u64::MAX).max(1_000_000);
    Interval { start: now(), period, next: Arc::new(AtomicU64::new(1)) }
}

/// A schedule that does not drift. A late task gets one tick at once and misses the others.
#[derive(Debug)]
pub struct Interval {
    start: Instant,
    /// In nanoseconds.
    period: u64,
    /// The number of the next tick, which the operations share since they cannot borrow it.
    next: Arc<AtomicU64>,
}

impl Interval {
    /// Waits for the next tick, and returns the time at which that was due. If this is given up,
    /// the tick stays for the next call. It fails only if its task is cancelled.
    pub fn tick(&self) -> Tick {
        let interval = Self { next: self.next.clone(), ..*self };
        Tick { due: self.start, interval }
    }
}

/// The operation behind [`Interval::tick`].
#[derive(Debug)]
#[must_use = "an operation does nothing until it is awaited"]
pub struct Tick {
    interval: Interval,
    due: Instant,
}

impl Coroutine for Tick {
    type Yield = Wait;
    type Resume = Event;
    type Output = io::Result<Instant>;

    fn start(&mut self, (): &mut ()) -> Step<Wait, Self::Output> {
        let Interval { start, period, next } = &self.interval;
        let offset = period.saturating_mul(next.load(Ordering::Relaxed));
        self.due = *start + Duration::from_nanos(offset);
        Step::Yield(Wait::Sleep { until: self.due })
    }

    fn resume(&mut self, (): &mut (), event: Event) -> Step<Wait, Self::Output> {
        Step::Done(event.into_result().map(|_| {
            let Interval { start, period, next } = &self.interval;
            next.store(start.elapsed().as_nanos() as u64 / period + 1, Ordering::Relaxed);
            self.due
        }))
    }
}

impl IntoFuture for Tick {
    type Output = io::Result<Instant>;
    type IntoFuture = Armed<Self>;

    fn into_future(self) -> Armed<Self> {
        Armed::new(self)
    }
}
