//! The sending side of a channel.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use anser_reactor::task::InFlight;

use super::{End, SendError, State};
use crate::sync::line::Place;
use crate::sync::reach::Wakeups;
use crate::sync::{OneCore, Reach, debug_by_name};
use crate::task::Gate;
use crate::{Failure, Polled};

/// Sends into a [`channel`](super::channel), which closes when the last sender has gone.
pub struct Sender<T, R: Reach = OneCore>(pub(super) R::Pointer<End<T, R>>);

impl<T, R: Reach> Sender<T, R> {
    /// Waits for room and queues `message`. An error brings the message back.
    ///
    /// If this is dropped, the message has not been sent, and is dropped with it. To keep it
    /// through a timeout or a select, [`reserve`](Self::reserve) first.
    #[inline]
    pub fn send(&self, message: T) -> Polled<Sending<T, R>> {
        Polled(Sending { room: self.reserve().0, message: Some(message) })
    }

    /// Queues `message` if there is room and no sender is waiting.
    #[inline]
    pub fn try_send(&self, message: T) -> Result<(), SendError<T>> {
        self.try_send_quietly(message).map(|receiver| receiver.map_or((), Waker::wake))
    }

    /// Like [`try_send`](Self::try_send), but the caller must wake the receiver that comes back.
    #[inline]
    pub(crate) fn try_send_quietly(&self, message: T) -> Result<Option<Waker>, SendError<T>> {
        self.0.channel.with(|state, wakeups| {
            if !state.closed && !state.room.try_take(1) {
                return Err(SendError::Full(message));
            }
            deliver(state, message, wakeups).map(|()| wakeups.take_first())
        })
    }

    /// Waits for room for one message, and holds it.
    #[inline]
    pub fn reserve(&self) -> Polled<Reserve<T, R>> {
        let (place, gate) = Default::default();
        Polled(Reserve { sender: self.clone(), place, gate, in_flight: None })
    }

    /// Whether the receivers have closed the channel, or gone.
    pub fn is_closed(&self) -> bool {
        self.0.channel.with(|state, _| state.closed)
    }
}

#[inline]
fn deliver<T>(state: &mut State<T>, message: T, wakeups: &mut Wakeups) -> Result<(), SendError<T>> {
    if state.closed {
        return Err(SendError::Closed(message));
    }
    state.push(message, wakeups);
    Ok(())
}

impl<T, R: Reach> Clone for Sender<T, R> {
    #[inline]
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// Room for one message in a channel. Dropping it gives the room back.
#[must_use = "dropping a reservation gives its room back"]
pub struct Reservation<T, R: Reach = OneCore>(Option<Sender<T, R>>);

impl<T, R: Reach> Reservation<T, R> {
    /// Queues `message` without waiting, or returns it if the channel has closed meanwhile.
    #[inline]
    pub fn send(mut self, message: T) -> Result<(), SendError<T>> {
        let sender = self.0.take().expect("only this takes the sender");
        sender.0.channel.with(|state, wakeups| deliver(state, message, wakeups))
    }
}

impl<T, R: Reach> Drop for Reservation<T, R> {
    #[inline]
    fn drop(&mut self) {
        if let Some(sender) = &self.0 {
            sender.0.channel.with(|state, wakeups| state.room.add(1, wakeups));
        }
    }
}

/// The future behind [`Sender::reserve`].
pub struct Reserve<T, R: Reach = OneCore> {
    sender: Sender<T, R>,
    place: Place,
    gate: Gate,
    /// Another thread is to make the room, and a drain must not drop the message meanwhile.
    in_flight: Option<InFlight>,
}

impl<T, R: Reach> Reserve<T, R> {
    /// Calls `then` under the lock, once there is room or the channel is closed.
    #[inline]
    fn poll_then<U>(
        &mut self,
        cx: &mut Context<'_>,
        then: impl FnOnce(&mut State<T>, &mut Wakeups) -> U,
    ) -> Poll<Result<U, Failure>> {
        let outcome = self.gate.poll(cx, |cx| {
            self.sender.0.channel.with(|state, wakeups| {
                if !state.closed {
                    std::task::ready!(state.room.poll(1, &mut self.place, cx, wakeups));
                }
                Poll::Ready(Ok(then(state, wakeups)))
            })
        });
        if R::CROSSES_THREADS {
            self.in_flight = outcome.is_pending().then(InFlight::begin);
        }
        outcome
    }
}

impl<T, R: Reach> Future for Reserve<T, R> {
    type Output = Result<Reservation<T, R>, SendError<()>>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.poll_then(cx, |state, _| state.closed).map(|closed| match closed {
            Ok(false) => Ok(Reservation(Some(self.sender.clone()))),
            Ok(true) => Err(SendError::Closed(())),
            Err(_) => Err(SendError::Cancelled(())),
        })
    }
}

impl<T, R: Reach> Drop for Reserve<T, R> {
    #[inline]
    fn drop(&mut self) {
        if self.place.is_taken() {
            self.sender.0.channel.with(|state, wakeups| state.room.leave(&mut self.place, wakeups));
        }
    }
}

/// The future behind [`Sender::send`].
pub struct Sending<T, R: Reach = OneCore> {
    room: Reserve<T, R>,
    message: Option<T>,
}

// The message is never pinned.
impl<T, R: Reach> Unpin for Sending<T, R> {}

impl<T, R: Reach> Future for Sending<T, R> {
    type Output = Result<(), SendError<T>>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { room, message } = self.get_mut();
        let mut take = || message.take().expect("a send was polled after its end");
        let outcome = room.poll_then(cx, |state, wakeups| deliver(state, take(), wakeups));
        outcome.map(|outcome| outcome.unwrap_or_else(|_| Err(SendError::Cancelled(take()))))
    }
}

debug_by_name!(Sender<T, R: Reach>, Reservation<T, R: Reach>);
debug_by_name!(Reserve<T, R: Reach>, Sending<T, R: Reach>);
