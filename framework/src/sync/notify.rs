//! A signal without a message.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::line::{Line, Place};
use super::reach::{Common, Wakeups};
use super::{OneCore, Reach, Shared, debug_by_name};
use crate::Polled;
use crate::task::Gate;

/// Tells tasks that something has changed. Clones share the signal.
pub struct Notify<R: Reach = OneCore>(Common<State, R>);

struct State {
    line: Line,
    /// How often all have been notified.
    round: u64,
}

impl Notify {
    /// A signal for this core.
    pub fn new() -> Self {
        Self::default()
    }
}

impl Notify<Shared> {
    /// A signal for all threads.
    pub fn shared() -> Self {
        Self::default()
    }
}

impl<R: Reach> Notify<R> {
    /// Waits for a notification. It fails only if its task is cancelled.
    ///
    /// A [`notify_all`](Self::notify_all) counts from this call on, even before the await. So
    /// call this, check the condition, and then wait.
    #[inline]
    pub fn notified(&self) -> Polled<Notified<R>> {
        let (round, (place, gate)) = (self.0.with(|state, _| state.round), Default::default());
        Polled(Notified { notify: self.clone(), round, place, gate })
    }

    /// Wakes the task that has waited longest. If none waits, one notification is kept for the next.
    #[inline]
    pub fn notify_one(&self) {
        self.0.with(|state, wakeups| {
            state.line.add(usize::from(state.line.free() == 0), wakeups);
        });
    }

    /// Wakes all that wait, and keeps nothing for those that come later.
    pub fn notify_all(&self) {
        self.0.with(|state, wakeups| {
            state.round += 1;
            state.line.dismiss(wakeups);
        });
    }
}

impl<R: Reach> Default for Notify<R> {
    fn default() -> Self {
        Self(Common::new(State { line: Line::new(0), round: 0 }))
    }
}

impl<R: Reach> Clone for Notify<R> {
    #[inline]
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// The future behind [`Notify::notified`].
pub struct Notified<R: Reach = OneCore> {
    notify: Notify<R>,
    round: u64,
    place: Place,
    gate: Gate,
}

impl<R: Reach> Future for Notified<R> {
    type Output = io::Result<()>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { notify, round, place, gate } = self.get_mut();
        gate.poll(cx, |cx| {
            notify.0.with(|state, wakeups| match place.is_taken() || state.round == *round {
                true => state.line.poll(1, place, cx, wakeups).map(Ok),
                false => Poll::Ready(Ok(())),
            })
        })
    }
}

impl<R: Reach> Drop for Notified<R> {
    #[inline]
    fn drop(&mut self) {
        if self.place.is_taken() {
            self.notify.0.with(|state, wakeups| state.leave(&mut self.place, wakeups));
        }
    }
}

impl State {
    fn leave(&mut self, place: &mut Place, wakeups: &mut Wakeups) {
        self.line.leave(place, wakeups);
        // One that came back merges with one that was kept meanwhile.
        self.line.try_take(self.line.free().saturating_sub(1));
    }
}

debug_by_name!(Notify<R: Reach>, Notified<R: Reach>);
