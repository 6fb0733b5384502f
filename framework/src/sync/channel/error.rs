//! Why a message was not sent or received.

use std::error::Error;
use std::fmt;
use std::io::{self, ErrorKind};

use crate::Failure;

/// A message that was not sent, and why. `?` turns it into an `io::Error`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SendError<T> {
    /// The channel is closed: `BrokenPipe`.
    Closed(T),
    /// The channel has no room, and the call does not wait: `WouldBlock`.
    Full(T),
    /// The sending task was cancelled: `ECANCELED`.
    Cancelled(T),
}

impl<T> SendError<T> {
    /// The message.
    pub fn into_message(self) -> T {
        let (Self::Closed(message) | Self::Full(message) | Self::Cancelled(message)) = self;
        message
    }
}

impl<T> fmt::Debug for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Closed(_) => "Closed(..)",
            Self::Full(_) => "Full(..)",
            Self::Cancelled(_) => "Cancelled(..)",
        })
    }
}

impl<T> fmt::Display for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Closed(_) => "the channel is closed",
            Self::Full(_) => "the channel is full",
            Self::Cancelled(_) => "the sending task was cancelled",
        })
    }
}

impl<T> Error for SendError<T> {}

impl<T> From<SendError<T>> for io::Error {
    fn from(error: SendError<T>) -> Self {
        match error {
            SendError::Closed(_) => Self::new(ErrorKind::BrokenPipe, SendError::Closed(())),
            SendError::Full(_) => Self::new(ErrorKind::WouldBlock, SendError::Full(())),
            SendError::Cancelled(_) => Failure::Cancelled.into(),
        }
    }
}

/// Why there is no message now. `?` turns it into an `io::Error`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TryRecvError {
    /// One may come later: `WouldBlock`.
    Empty,
    /// None will come: `BrokenPipe`.
    Closed,
}

impl fmt::Display for TryRecvError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Empty => "the channel is empty",
            Self::Closed => "the channel is closed and empty",
        })
    }
}

impl Error for TryRecvError {}

impl From<TryRecvError> for io::Error {
    fn from(error: TryRecvError) -> Self {
        match error {
            TryRecvError::Empty => Self::new(ErrorKind::WouldBlock, error),
            TryRecvError::Closed => Self::new(ErrorKind::BrokenPipe, error),
        }
    }
}
