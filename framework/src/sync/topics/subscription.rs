//! A subscriber's place in a topic.

use std::cell::Cell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::{fmt, io};

use bytes::Bytes;

use anser_reactor::monitor::Shed;

use super::feed::Feed;
use crate::sync::{Notified, debug_by_name};
use crate::task::Gate;
use crate::{Failure, Polled};

/// Receives a [topic](super::Topics)'s messages, until it is dropped. It stays on its core.
pub struct Subscription<T = Bytes>(Rc<Cursor<T>>);

struct Cursor<T> {
    feed: Rc<Feed<T>>,
    next: Cell<u64>,
}

impl<T: Clone> Subscription<T> {
    pub(super) fn new(feed: Rc<Feed<T>>) -> Self {
        Self(Rc::new(Cursor { next: Cell::new(feed.join()), feed }))
    }

    /// Waits for the next message. Giving this up loses none.
    #[inline]
    pub fn recv(&self) -> Polled<Delivery<T>> {
        Polled(Delivery { cursor: Rc::clone(&self.0), arrival: None, gate: Gate::default() })
    }

    /// The next message, if one has been published.
    pub fn try_recv(&self) -> Result<Option<T>, TopicError> {
        if let Some(message) = self.0.read()? {
            return Ok(Some(message));
        }
        self.0.feed.collect();
        self.0.read()
    }
}

impl<T: Clone> Cursor<T> {
    #[inline]
    fn read(&self) -> Result<Option<T>, TopicError> {
        self.feed
            .read(&self.next)
            .inspect_err(|_| Shed::Subscriber.count())
            .map_err(TopicError::Lagged)
    }
}

impl<T> Drop for Cursor<T> {
    fn drop(&mut self) {
        self.feed.leave(self.next.get());
    }
}

/// The future behind [`Subscription::recv`].
pub struct Delivery<T> {
    cursor: Rc<Cursor<T>>,
    arrival: Option<Notified>,
    gate: Gate,
}

impl<T: Clone> Future for Delivery<T> {
    type Output = Result<T, TopicError>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { cursor, arrival, gate } = self.get_mut();
        gate.poll(cx, |cx| {
            loop {
                if let Some(message) = cursor.read()? {
                    return Poll::Ready(Ok(message));
                }
                let arrived = arrival.get_or_insert_with(|| cursor.feed.arrived.notified().0);
                ready!(Pin::new(arrived).poll(cx)).map_err(|_| TopicError::Cancelled)?;
                *arrival = None;
            }
        })
    }
}

/// Why a subscription gave no message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TopicError {
    /// The subscriber fell behind and has lost this many messages. The next receive goes on with
    /// the oldest that is left.
    Lagged(u64),
    /// The task was asked to stop.
    Cancelled,
}

impl fmt::Display for TopicError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lagged(count) => write!(f, "a subscriber fell behind and lost {count} messages"),
            Self::Cancelled => f.write_str("the task was cancelled"),
        }
    }
}

impl std::error::Error for TopicError {}

#[doc(hidden)]
impl From<Failure> for TopicError {
    /// A [`Gate`] fails in no other way.
    fn from(_: Failure) -> Self {
        Self::Cancelled
    }
}

impl From<TopicError> for io::Error {
    fn from(error: TopicError) -> Self {
        match error {
            TopicError::Lagged(_) => Self::other(error),
            TopicError::Cancelled => Failure::Cancelled.into(),
        }
    }
}

debug_by_name!(Subscription<T>, Delivery<T>);
