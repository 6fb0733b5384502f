//! Connections as handlers see them.

use std::io;
use std::marker::PhantomData;
use std::net::SocketAddr;
use std::ops::Deref;
use std::time::Duration;

use anser_pool::{Id, Lease};

use crate::core::{Core, try_with_core};
use crate::payload::{Payload, Sink};
use crate::time::Instant;
use crate::wait::operation;
use crate::{Address, Condition, Failure, RecvMode, Until, Wait};

/// A connection's id. Its buffers belong to the loop, so no operation borrows anything and
/// giving one up loses nothing.
///
/// Once the connection has closed, or on a core where it does not live, an id never names
/// another: waits fail, the input is empty and writes are dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Conn(pub(crate) Id);

impl Conn {
    /// Waits for more [input](Self::input), and counts the bytes added since the last receive.
    /// 0 means that the peer has finished sending.
    ///
    /// Fails with `TimedOut` at the [deadline](Self::set_deadline) or the idle timeout, and
    /// with `QuotaExceeded` while unconsumed input is at its limit. Neither loses a byte.
    /// Over TLS, an end without close_notify is `UnexpectedEof`.
    /// Only one receive may wait at a time.
    #[inline]
    pub fn recv(self) -> Recv {
        Recv { conn: self, mode: RecvMode::Busy }
    }

    /// All input that has not been consumed, in one piece and without a copy.
    #[inline]
    pub fn input(self) -> Lease {
        self.with(|core, slot| core.sockets.input(slot)).unwrap_or_default()
    }

    /// Removes `count` bytes from the front of the input, or all of it if there are fewer.
    #[inline]
    pub fn consume(self, count: usize) {
        self.with(|core, slot| core.sockets.take_input(slot, count));
    }

    /// Consumes all input and returns it.
    #[inline]
    pub fn take_input(self) -> Lease {
        self.with(|core, slot| core.sockets.take_input(slot, usize::MAX)).unwrap_or_default()
    }

    /// Queues output. All that is written in one turn of the loop leaves together at its end.
    ///
    /// This never waits, so pace a large response with [`flush`](Self::flush), which also
    /// reports if the bytes could not be sent.
    #[inline]
    pub fn write(self, payload: impl Payload) {
        // The failure stays with the connection, for the next flush.
        let _ = payload.enqueue(Sink { conn: self, bounded: false });
    }

    /// Queues output, unless the queue would pass its limit (`WouldBlock`) or the connection
    /// has failed. An empty queue takes a payload of any size. On an error nothing is queued.
    #[inline]
    pub fn try_write(self, payload: impl Payload) -> io::Result<()> {
        payload.enqueue(Sink { conn: self, bounded: true }).map_err(io::Error::from)
    }

    /// Waits until the output queued so far has reached the kernel, and counts those bytes.
    #[inline]
    pub fn flush(self) -> Flush {
        Flush(self)
    }

    /// The count of bytes written that have yet to reach the kernel.
    #[inline]
    pub fn queued(self) -> usize {
        self.with(|core, slot| core.sockets.written(slot)).unwrap_or(0)
    }

    /// Waits until no more input will come: the peer has finished, or the connection is gone.
    ///
    /// Input that arrives meanwhile is kept. While it is at its limit, an end behind it goes
    /// unnoticed.
    pub fn closed(self) -> Until {
        Until(Wait::Watch { conn: self, condition: Condition::Closed })
    }

    /// Half-closes: the peer sees the end once the queued output has left. Input goes on.
    pub fn shutdown(self) {
        self.with(|core, slot| core.sockets.shut_down(slot));
    }

    /// Closes. The loop goes on to deliver the queued output, and discards further input.
    ///
    /// An accepted connection does this by itself when its handler ends.
    pub fn close(self) {
        self.with(Core::close_socket);
    }

    /// Like [`close`](Self::close), for a peer that has promised to send nothing more.
    ///
    /// A short last message shares a packet with the close, and the loop does not wait for the
    /// peer's. If the peer does send, it gets a reset, and may lose what it has not received.
    pub fn hang_up(self) {
        self.with(Core::hang_up);
    }

    /// Resets the connection, and drops the output that has not been delivered.
    pub fn abort(self) {
        self.with(|core, slot| core.end_socket(slot, true));
    }

    /// Takes an accepted connection from its handler, so that it outlives that task.
    ///
    /// Returns `None` if it already has an owner, or has closed.
    pub fn detach(self) -> Option<Stream> {
        self.with(Core::hand_on)?.then(|| Stream::owning(self))
    }

    /// Has receives that would wait past `deadline` fail, in place of the idle timeout.
    #[inline]
    pub fn set_deadline(self, deadline: Option<Instant>) {
        self.with(|core, slot| core.sockets.set_deadline(slot, deadline.unwrap_or(Instant::NEVER)));
    }

    /// Replaces [`Limits::stall_timeout`](crate::Limits::stall_timeout) for this connection.
    pub fn set_stall_timeout(self, timeout: Duration) {
        self.with(|core, slot| core.sockets.set_stall_timeout(slot, timeout));
    }

    /// During a drain, when this connection should be sent away: at its start, unless the
    /// server spreads its closes. Receives [at rest](Recv::at_rest) keep to this by themselves.
    pub fn drain_turn(self) -> Option<Instant> {
        self.with(|core, slot| core.sockets.drain_turn(slot))?
    }

    /// The address of the other end, or of the client that a PROXY protocol header named.
    /// On a Unix socket without such a header this fails with `Unsupported`.
    pub fn peer_addr(self) -> io::Result<SocketAddr> {
        on_loop(|core| core.peer_addr(self))
    }

    /// The address of this end, or the destination that a PROXY protocol header named.
    pub fn local_addr(self) -> io::Result<SocketAddr> {
        on_loop(|core| {
            let fd = core.sockets.fd(self)?;
            core.sockets.proxied(self).map_or_else(|| core.host.local_addr(fd), |it| Ok(it.local))
        })
    }

    #[inline]
    pub(crate) fn with<T>(self, action: impl FnOnce(&mut Core, u32) -> T) -> Option<T> {
        try_with_core(|core| core.sockets.find(self).map(|slot| action(core, slot)))?
    }
}

pub(crate) fn on_loop<T>(action: impl FnOnce(&mut Core) -> io::Result<T>) -> io::Result<T> {
    try_with_core(action).unwrap_or_else(|| Err(Failure::OffLoop.into()))
}

/// The operation behind [`Conn::recv`].
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[must_use = "an operation does nothing until it is awaited"]
pub struct Recv {
    conn: Conn,
    mode: RecvMode,
}

impl Recv {
    /// Marks this as a receive between messages, where nothing is owed to the peer.
    ///
    /// During a drain it times out after a short grace, so that idle connections end. And
    /// rebalancing may resume a movable handler on another worker.
    #[inline]
    pub fn at_rest(self) -> Self {
        Self { mode: RecvMode::AtRest, ..self }
    }

    /// Like [`at_rest`](Self::at_rest), and asks to resume on another worker, with the
    /// connection, its input and its deadline.
    ///
    /// Only a movable handler with no live child task moves, and only if it awaits this outside
    /// any combinator. If it cannot, or that worker is full or stopping, it stays. Either way,
    /// rebalancing leaves the connection alone from then on.
    #[inline]
    pub fn move_to(self, worker: usize) -> Self {
        Self { mode: u16::try_from(worker).map_or(RecvMode::AtRest, RecvMode::MoveTo), ..self }
    }
}

operation!(Recv => usize, |recv| Wait::Recv { conn: recv.conn, mode: recv.mode }, |count| count);

/// The operation behind [`Conn::flush`].
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[must_use = "an operation does nothing until it is awaited"]
pub struct Flush(Conn);

operation!(Flush => usize, |flush| Wait::Flush { conn: flush.0 }, |count| count);

/// Owns a connection, and closes it when dropped. It stays on its core.
#[derive(Debug)]
pub struct Stream {
    conn: Conn,
    on_this_core: PhantomData<*const ()>,
}

/// Begins to connect, and returns the wait that ends when that has succeeded or failed.
pub fn dial(address: &Address) -> io::Result<(Stream, Until)> {
    on_loop(|core| {
        core.sockets.check_room()?;
        let conn = core.add_connecting(core.host.connect(address)?);
        Ok((Stream::owning(conn), Until(Wait::Watch { conn, condition: Condition::Connected })))
    })
}

impl Stream {
    fn owning(conn: Conn) -> Self {
        Self { conn, on_this_core: PhantomData }
    }
}

impl Deref for Stream {
    type Target = Conn;

    fn deref(&self) -> &Conn {
        &self.conn
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.conn.with(Core::disown);
    }
}
