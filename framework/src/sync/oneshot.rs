//! A channel for one message.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use super::reach::Common;
use super::{OneCore, Reach, SendError, Shared, TryRecvError, debug_by_name};
use crate::Polled;
use crate::task::Gate;

/// A channel for one message between tasks of this core.
#[inline]
pub fn oneshot<T>() -> (OneshotSender<T>, OneshotReceiver<T>) {
    pair()
}

/// A channel for one message between any threads.
#[inline]
pub fn shared_oneshot<T: Send>() -> (OneshotSender<T, Shared>, OneshotReceiver<T, Shared>) {
    pair()
}

#[inline]
pub(super) fn pair<T, R: Reach>() -> (OneshotSender<T, R>, OneshotReceiver<T, R>) {
    let state = State { message: None, waiting: None, finished: false, listeners: 1 };
    let common = Common::new(state);
    (OneshotSender(Some(common.clone())), OneshotReceiver(common))
}

struct State<T> {
    message: Option<T>,
    waiting: Option<Waker>,
    /// Whether the sender has sent, or gone.
    finished: bool,
    /// The receiver and its operations.
    listeners: usize,
}

impl<T> State<T> {
    #[inline]
    fn take(&mut self) -> Result<T, TryRecvError> {
        let absence = if self.finished { TryRecvError::Closed } else { TryRecvError::Empty };
        self.message.take().ok_or(absence)
    }
}

/// The sending end of a [`oneshot`].
pub struct OneshotSender<T, R: Reach = OneCore>(Option<Common<State<T>, R>>);

impl<T, R: Reach> OneshotSender<T, R> {
    /// Sends `message` without waiting, or returns it if the receiver has gone.
    #[inline]
    pub fn send(mut self, message: T) -> Result<(), SendError<T>> {
        self.finish(Some(message)).map_or(Ok(()), |message| Err(SendError::Closed(message)))
    }

    /// Whether the receiver has gone, so that nobody wants the message.
    pub fn is_closed(&self) -> bool {
        self.0.as_ref().is_none_or(|common| common.with(|state, _| state.listeners == 0))
    }

    /// Returns the message if it is not wanted.
    #[inline]
    fn finish(&mut self, mut message: Option<T>) -> Option<T> {
        self.0.take()?.with(|state, wakeups| {
            state.finished = true;
            state.message = message.take_if(|_| state.listeners > 0);
            wakeups.push(state.waiting.take());
        });
        message
    }
}

impl<T, R: Reach> Drop for OneshotSender<T, R> {
    #[inline]
    fn drop(&mut self) {
        self.finish(None);
    }
}

/// The receiving end of a [`oneshot`].
pub struct OneshotReceiver<T, R: Reach = OneCore>(Common<State<T>, R>);

impl<T, R: Reach> OneshotReceiver<T, R> {
    /// Waits for the message. If this is given up, the message stays for the next call.
    ///
    /// Fails with `BrokenPipe` if no message will come, and with `ResourceBusy` while another
    /// receive waits.
    #[inline]
    pub fn recv(&self) -> Polled<OneshotRecv<T, R>> {
        self.0.with(|state, _| state.listeners += 1);
        let receiver = Self(self.0.clone());
        Polled(OneshotRecv { receiver, waiting: false, gate: Gate::default() })
    }

    /// Takes the message if it has come.
    #[inline]
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        self.0.with(|state, _| state.take())
    }
}

impl<T, R: Reach> Drop for OneshotReceiver<T, R> {
    #[inline]
    fn drop(&mut self) {
        self.0.with(|state, _| state.listeners -= 1);
    }
}

/// The future behind [`OneshotReceiver::recv`].
pub struct OneshotRecv<T, R: Reach = OneCore> {
    receiver: OneshotReceiver<T, R>,
    /// Whether the stored waker is this one's.
    waiting: bool,
    gate: Gate,
}

impl<T, R: Reach> Future for OneshotRecv<T, R> {
    type Output = io::Result<T>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<T>> {
        let Self { receiver, waiting, gate } = self.get_mut();
        gate.poll(cx, |cx| {
            receiver.0.with(|state, wakeups| match state.take() {
                Err(TryRecvError::Empty) if *waiting || state.waiting.is_none() => {
                    wakeups.stale = state.waiting.replace(cx.waker().clone());
                    *waiting = true;
                    Poll::Pending
                }
                Err(TryRecvError::Empty) => {
                    let message = "another receive is waiting on this oneshot";
                    Poll::Ready(Err(io::Error::new(ErrorKind::ResourceBusy, message)))
                }
                outcome => {
                    *waiting = false;
                    Poll::Ready(outcome.map_err(io::Error::from))
                }
            })
        })
    }
}

impl<T, R: Reach> Drop for OneshotRecv<T, R> {
    #[inline]
    fn drop(&mut self) {
        if self.waiting {
            self.receiver.0.with(|state, wakeups| wakeups.stale = state.waiting.take());
        }
    }
}

debug_by_name!(OneshotSender<T, R: Reach>, OneshotReceiver<T, R: Reach>, OneshotRecv<T, R: Reach>);
