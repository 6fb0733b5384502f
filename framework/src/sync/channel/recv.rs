//! The receiving side of a channel.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::{End, State, TryRecvError};
use crate::Polled;
use crate::sync::line::Place;
use crate::sync::reach::Wakeups;
use crate::sync::{OneCore, Reach, debug_by_name};
use crate::task::Gate;

/// Receives from a [`channel`](super::channel). Each message goes to one of the clones.
/// When the last has gone, the channel closes and drops what it holds.
pub struct Receiver<T, R: Reach = OneCore>(pub(super) R::Pointer<End<T, R>>);

impl<T, R: Reach> Receiver<T, R> {
    /// Waits for the next message; `None` once the channel is closed and empty.
    ///
    /// It fails only if its task is cancelled. Then, or if it is dropped, the message stays.
    #[inline]
    pub fn recv(&self) -> Polled<Recv<T, R>> {
        Polled(Recv { receiver: self.clone(), place: Place::default(), gate: Gate::default() })
    }

    /// Like [`recv`](Self::recv), and takes up to `max` messages at once, and at least one.
    /// It returns none once the channel is closed and empty.
    #[inline]
    pub fn recv_many(&self, max: usize) -> Polled<RecvMany<T, R>> {
        Polled(RecvMany { first: self.recv().0, max })
    }

    /// Takes the next message, if there is one that no waiting receive is about to take.
    #[inline]
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        self.0.channel.with(|state, wakeups| {
            if !state.closed && !state.arrivals.try_take(1) {
                return Err(TryRecvError::Empty);
            }
            pop(state, wakeups).ok_or(TryRecvError::Closed)
        })
    }

    /// Has every send fail from now on. What is queued can still be received.
    pub fn close(&self) {
        self.0.channel.with(State::close);
    }

    /// The count of messages in the channel.
    pub fn queued(&self) -> usize {
        self.0.channel.with(|state, _| state.queue.len())
    }
}

#[inline]
fn pop<T>(state: &mut State<T>, wakeups: &mut Wakeups) -> Option<T> {
    let message = state.queue.pop_front();
    state.vacate(1, wakeups);
    message
}

impl<T, R: Reach> Clone for Receiver<T, R> {
    #[inline]
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// The future behind [`Receiver::recv`].
pub struct Recv<T, R: Reach = OneCore> {
    receiver: Receiver<T, R>,
    place: Place,
    gate: Gate,
}

impl<T, R: Reach> Recv<T, R> {
    /// Calls `then` under the lock, once a message is this one's or the channel is closed.
    #[inline]
    fn poll_then<U>(
        &mut self,
        cx: &mut Context<'_>,
        then: impl FnOnce(&mut State<T>, &mut Wakeups) -> U,
    ) -> Poll<io::Result<U>> {
        self.gate.poll(cx, |cx| {
            self.receiver.0.channel.with(|state, wakeups| {
                if !state.closed {
                    std::task::ready!(state.arrivals.poll(1, &mut self.place, cx, wakeups));
                }
                Poll::Ready(Ok(then(state, wakeups)))
            })
        })
    }
}

impl<T, R: Reach> Future for Recv<T, R> {
    type Output = io::Result<Option<T>>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.poll_then(cx, pop)
    }
}

impl<T, R: Reach> Drop for Recv<T, R> {
    #[inline]
    fn drop(&mut self) {
        if self.place.is_taken() {
            let channel = &self.receiver.0.channel;
            channel.with(|state, wakeups| state.arrivals.leave(&mut self.place, wakeups));
        }
    }
}

/// The future behind [`Receiver::recv_many`].
pub struct RecvMany<T, R: Reach = OneCore> {
    first: Recv<T, R>,
    max: usize,
}

impl<T, R: Reach> Future for RecvMany<T, R> {
    type Output = io::Result<Vec<T>>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let max = self.max.max(1);
        self.first.poll_then(cx, |state, wakeups| {
            let count = max.min(match state.closed {
                true => state.queue.len(),
                false => 1 + state.arrivals.free(),
            });
            state.arrivals.try_take(count.saturating_sub(1));
            let messages = state.queue.drain(..count).collect();
            state.vacate(count, wakeups);
            messages
        })
    }
}

debug_by_name!(Receiver<T, R: Reach>, Recv<T, R: Reach>, RecvMany<T, R: Reach>);
