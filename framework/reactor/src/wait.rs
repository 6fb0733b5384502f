//! What a coroutine yields to the loop, and what it gets back.

use std::io::{self, ErrorKind};

use crate::Conn;
use crate::task::TaskId;
use crate::time::Instant;

/// What a coroutine waits for: plain data, with no pointer in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum Wait {
    /// More input. The answer counts the bytes added, and 0 means that the peer has finished.
    Recv {
        /// The connection to receive on.
        conn: Conn,
        /// What else the loop may do meanwhile.
        mode: RecvMode,
    },
    /// The output queued so far has reached the kernel. The answer counts those bytes.
    Flush {
        /// The connection to flush.
        conn: Conn,
    },
    /// A socket reaches some condition.
    Watch {
        /// The socket to watch.
        conn: Conn,
        /// What to watch for.
        condition: Condition,
    },
    /// The clock reaches a time.
    Sleep {
        /// That time.
        until: Instant,
    },
    /// A task on this core has ended.
    Ended {
        /// That task.
        task: TaskId,
    },
    /// The server has begun to drain.
    Drain,
    /// The loop has taken a turn, so that others could run.
    Turn,
    /// The task's waker is woken. This one may be answered without cause.
    Parked,
}

/// How a [`Wait::Recv`] stands to its connection's messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum RecvMode {
    /// Perhaps inside a message.
    Busy,
    /// Between messages: see [`Recv::at_rest`](crate::Recv::at_rest).
    AtRest,
    /// Between messages, and asking to go on with this worker.
    MoveTo(u16),
}

/// What a [`Wait::Watch`] waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum Condition {
    /// The connection is established.
    Connected,
    /// No more input will come: the peer has finished, or the connection is gone.
    Closed,
    /// The descriptor can be read without blocking.
    Readable,
    /// The descriptor can be written without blocking.
    Writable,
}

/// The loop's answer to a [`Wait`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
// A narrower tag has it copied in overlapping pieces, which stalls the CPU at every resume.
#[repr(u64)]
pub enum Event {
    /// It has happened. The count is of bytes, or 0 where none are involved.
    Ready(usize),
    /// It will not happen.
    Failed(Failure),
}

const _: () = assert!(size_of::<Wait>() <= 16 && size_of::<Event>() <= 16);

impl Event {
    /// The count, or the failure as an I/O error.
    #[inline]
    pub fn into_result(self) -> io::Result<usize> {
        match self {
            Self::Ready(count) => Ok(count),
            Self::Failed(failure) => Err(failure.into()),
        }
    }
}

/// Why a wait failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum Failure {
    /// The kernel reported this error number.
    Os(i32),
    /// The task was asked to stop. As an I/O error this is `ECANCELED`.
    Cancelled,
    /// A receive's deadline or idle timeout passed. No byte is lost.
    TimedOut,
    /// The peer took no output for the length of the stall timeout.
    Stalled,
    /// The connection has been closed, or lives on another core.
    Gone,
    /// The unconsumed input has reached its limit.
    InputFull,
    /// Another receive is already waiting on this connection.
    Contended,
    /// The wait was not made on its own Anser loop.
    OffLoop,
    /// A TLS stream ended without close_notify, so its end may be missing.
    Truncated,
    /// The peer sent a TLS alert, or bytes that are not authentic.
    Garbled,
}

impl From<Failure> for io::Error {
    #[cold]
    fn from(failure: Failure) -> Self {
        let (kind, message) = match failure {
            Failure::Os(code) => return Self::from_raw_os_error(code),
            Failure::Cancelled => return Self::from_raw_os_error(libc::ECANCELED),
            Failure::TimedOut => return ErrorKind::TimedOut.into(),
            Failure::Stalled => (ErrorKind::TimedOut, "the peer has stopped reading"),
            Failure::Gone => {
                (ErrorKind::NotConnected, "the connection is closed, or lives on another core")
            }
            Failure::InputFull => (
                ErrorKind::QuotaExceeded,
                "unconsumed input is at its limit; consume some or raise `input_max`",
            ),
            Failure::Contended => {
                (ErrorKind::ResourceBusy, "another receive is waiting on this connection")
            }
            Failure::Truncated => {
                (ErrorKind::UnexpectedEof, "the TLS stream ended without close_notify")
            }
            Failure::Garbled => (
                ErrorKind::InvalidData,
                "the TLS session failed: the peer sent an alert or a bad record",
            ),
            Failure::OffLoop => (
                ErrorKind::Unsupported,
                "an Anser operation was awaited off its loop; use a handler or `block_on`",
            ),
        };
        Self::new(kind, message)
    }
}

impl Failure {
    pub(crate) fn from_io(error: &io::Error) -> Self {
        Self::Os(error.raw_os_error().unwrap_or(libc::EIO))
    }
}

/// An operation that yields one [`Wait`] and ends with `io::Result<()>`.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[must_use = "an operation does nothing until it is awaited"]
pub struct Until(pub(crate) Wait);

/// Makes `$name` an operation that yields one wait, for frames and futures alike.
macro_rules! operation {
    ($name:ty => $output:ty, |$this:ident| $wait:expr, |$count:pat_param| $finish:expr) => {
        impl ::anser_coro::Coroutine for $name {
            type Yield = $crate::Wait;
            type Resume = $crate::Event;
            type Output = ::std::io::Result<$output>;

            #[inline]
            fn start(&mut self, (): &mut ()) -> ::anser_coro::Step<$crate::Wait, Self::Output> {
                let $this = self;
                ::anser_coro::Step::Yield($wait)
            }

            #[inline]
            fn resume(
                &mut self,
                (): &mut (),
                event: $crate::Event,
            ) -> ::anser_coro::Step<$crate::Wait, Self::Output> {
                ::anser_coro::Step::Done(event.into_result().map(|$count| $finish))
            }
        }

        impl ::std::future::IntoFuture for $name {
            type Output = ::std::io::Result<$output>;
            type IntoFuture = $crate::Armed<Self>;

            #[inline]
            fn into_future(self) -> Self::IntoFuture {
                $crate::Armed::new(self)
            }
        }
    };
}
pub(crate) use operation;

operation!(Until => (), |until| until.0, |_| ());
