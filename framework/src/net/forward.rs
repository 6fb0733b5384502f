//! Passing one connection's input on to another.
//!
//! Small messages go from the receive buffer straight into a send, which costs no system call of
//! its own. A stream of large ones is spliced, and never enters user space.

use std::cell::Cell;
use std::future::pending;
use std::io::{self, ErrorKind};
use std::time::Duration;

use anser_reactor::raw;

use super::{Operation, operation};
use crate::task::is_cancellation;
use crate::{Conn, Either, join, select, time};

/// From this size on, the copies that a splice saves outweigh its two system calls.
const BULK_MIN: usize = 16 << 10;
/// Splicing ends after this many smaller pieces in a row. A large message often has a small tail.
const SMALL_PIECES_MAX: u32 = 4;
/// Splicing also ends after this much silence, so that a receive keeps the connection's timeouts.
const SILENCE_MAX: Duration = Duration::from_millis(100);
/// No more is received while this much is queued.
const QUEUED_MAX: usize = 64 << 10;

/// Sends all of `from`'s input to `to`, with what is unconsumed first, and then half-closes `to`.
/// Returns the count of bytes.
///
/// It reads only as fast as `to` takes. If it is given up, each byte is either still input of
/// `from` or output of `to`. After an error both are left as they are.
pub fn forward(from: Conn, to: Conn) -> Operation<'static, u64> {
    operation(async move {
        let flow = Flow::new(from, to);
        flow.run().await.map_err(|(Break::Source(error) | Break::Sink(error))| error)?;
        Ok(flow.count.get())
    })
}

/// [Forwards](forward) both ways until both have ended, and counts what each connection brought.
///
/// If receiving from one fails or times out, both are reset, so that no peer takes a broken
/// stream for a whole one. An idle timeout of either also bounds the wait after a half-close.
pub fn relay(first: Conn, second: Conn) -> Operation<'static, (u64, u64)> {
    operation(async move {
        let (there, back) = (Flow::new(first, second), Flow::new(second, first));
        let cause = Cell::new(None);
        join(there.run_beside(&back, &cause), back.run_beside(&there, &cause)).await;
        cause.take().map_or(Ok((there.count.get(), back.count.get())), Err)
    })
}

/// One direction.
struct Flow {
    from: Conn,
    to: Conn,
    count: Cell<u64>,
    ended: Cell<bool>,
}

/// Why a flow ended early.
enum Break {
    Source(io::Error),
    Sink(io::Error),
}

impl Flow {
    fn new(from: Conn, to: Conn) -> Self {
        Self { from, to, count: Cell::new(0), ended: Cell::new(false) }
    }

    async fn run(&self) -> Result<(), Break> {
        loop {
            let passed = self.pass_input()?;
            if passed.is_none() || self.to.queued() >= QUEUED_MAX {
                self.flush().await?;
            }
            match passed {
                None => continue,
                Some(BULK_MIN..) => self.splice().await?,
                Some(_) => {}
            }
            // Input that was there already is reported too, and passed on in the next round.
            if self.from.recv().await.map_err(Break::Source)? == 0 {
                self.to.shutdown();
                return self.flush().await;
            }
        }
    }

    /// Queues all input and counts it, unless there is no room.
    fn pass_input(&self) -> Result<Option<usize>, Break> {
        let input = self.from.input();
        let len = input.len();
        match if len == 0 { Ok(()) } else { self.to.try_write(input) } {
            Ok(()) => self.from.consume(len),
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
            Err(error) => return Err(Break::Sink(error)),
        }
        self.count.update(|count| count + len as u64);
        Ok(Some(len))
    }

    /// Splices for as long as that pays. A receive then finds whatever ended it.
    async fn splice(&self) -> Result<(), Break> {
        let mut small_pieces = 0;
        while small_pieces < SMALL_PIECES_MAX && raw::can_splice(self.from, self.to) {
            self.flush().await?;
            match time::timeout(SILENCE_MAX, raw::readable(self.from)).await.flatten() {
                Err(error) if is_cancellation(&error) => return Err(Break::Source(error)),
                Err(_) => break,
                Ok(()) => {}
            }
            let taken = raw::splice(self.from, self.to);
            self.count.update(|count| count + taken as u64);
            small_pieces = match taken {
                0 => break,
                BULK_MIN.. => 0,
                _ => small_pieces + 1,
            };
        }
        Ok(())
    }

    async fn flush(&self) -> Result<(), Break> {
        self.to.flush().await.map(drop).map_err(Break::Sink)
    }

    /// Runs as one half of a relay, whose first error goes to `cause`.
    async fn run_beside(&self, other: &Self, cause: &Cell<Option<io::Error>>) {
        let note = |error| cause.set(cause.take().or(Some(error)));
        let outcome = match select(self.run(), self.silence_after(other)).await {
            Either::First(outcome) => outcome,
            Either::Second(error) => Err(Break::Source(error)),
        };
        self.ended.set(true);
        match outcome {
            Ok(()) => {}
            // The other half still passes on what that peer sent before it went.
            Err(Break::Sink(error)) if !is_cancellation(&error) => note(error),
            Err(Break::Source(error) | Break::Sink(error)) => {
                let cancelled = is_cancellation(&error);
                note(error);
                if !cancelled {
                    let _ = self.flush().await;
                }
                self.from.abort();
                self.to.abort();
            }
        }
    }

    /// The idle timeout of `to` needs a receive, and there is none once `other` has ended.
    async fn silence_after(&self, other: &Self) -> io::Error {
        let Some(timeout) = raw::idle_timeout(self.to) else { return pending().await };
        loop {
            let before = (other.ended.get(), self.count.get(), self.to.queued());
            if let Err(error) = time::sleep(timeout).await {
                return error;
            }
            if before == (true, self.count.get(), 0) {
                return ErrorKind::TimedOut.into();
            }
        }
    }
}
