//! A count of permits, for bounding how much goes on at once.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::line::{Line, Place};
use super::reach::Common;
use super::{OneCore, Reach, Shared, debug_by_name};
use crate::Polled;
use crate::task::Gate;

/// Hands out permits in the order in which they were asked for. Clones share the permits.
pub struct Semaphore<R: Reach = OneCore>(Common<Line, R>);

impl Semaphore {
    /// A semaphore for this core.
    pub fn new(permits: usize) -> Self {
        Self(Common::new(Line::new(permits)))
    }
}

impl Semaphore<Shared> {
    /// A semaphore for all threads.
    pub fn shared(permits: usize) -> Self {
        Self(Common::new(Line::new(permits)))
    }
}

impl<R: Reach> Semaphore<R> {
    /// Waits for `count` permits at once, and meanwhile holds up those who ask later.
    /// It fails only if its task is cancelled.
    #[inline]
    pub fn acquire(&self, count: usize) -> Polled<Acquire<R>> {
        let (place, gate) = Default::default();
        Polled(Acquire { semaphore: self.clone(), count, place, gate })
    }

    /// Takes `count` permits, if they are free and nobody is waiting.
    #[inline]
    pub fn try_acquire(&self, count: usize) -> Option<Permit<R>> {
        self.0.with(|line, _| line.try_take(count)).then(|| self.permit(count))
    }

    /// Adds `count` new permits.
    #[inline]
    pub fn add(&self, count: usize) {
        self.0.with(|line, wakeups| line.add(count, wakeups));
    }

    /// The count of permits that nobody holds.
    pub fn available(&self) -> usize {
        self.0.with(|line, _| line.free())
    }

    #[inline]
    fn permit(&self, count: usize) -> Permit<R> {
        Permit { semaphore: self.clone(), count }
    }
}

impl<R: Reach> Clone for Semaphore<R> {
    #[inline]
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// Permits from a [`Semaphore`], which go back when this is dropped.
#[must_use = "dropping a permit gives it back"]
pub struct Permit<R: Reach = OneCore> {
    semaphore: Semaphore<R>,
    count: usize,
}

impl<R: Reach> Permit<R> {
    /// Takes these permits out of the semaphore for good.
    pub fn forget(mut self) {
        self.count = 0;
    }
}

impl<R: Reach> Drop for Permit<R> {
    #[inline]
    fn drop(&mut self) {
        self.semaphore.add(self.count);
    }
}

/// The future behind [`Semaphore::acquire`].
pub struct Acquire<R: Reach = OneCore> {
    semaphore: Semaphore<R>,
    count: usize,
    place: Place,
    gate: Gate,
}

impl<R: Reach> Future for Acquire<R> {
    type Output = io::Result<Permit<R>>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { semaphore, count, place, gate } = self.get_mut();
        gate.poll(cx, |cx| {
            let turn = semaphore.0.with(|line, wakeups| line.poll(*count, place, cx, wakeups));
            turn.map(|()| Ok(semaphore.permit(*count)))
        })
    }
}

impl<R: Reach> Drop for Acquire<R> {
    #[inline]
    fn drop(&mut self) {
        if self.place.is_taken() {
            self.semaphore.0.with(|line, wakeups| line.leave(&mut self.place, wakeups));
        }
    }
}

debug_by_name!(Semaphore<R: Reach>, Permit<R: Reach>, Acquire<R: Reach>);
