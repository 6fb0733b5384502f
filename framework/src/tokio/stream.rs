//! A connection behind tokio's I/O traits.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use anser_reactor::Roaming;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::net::{Flush, Recv, Stream};
use crate::{Armed, Conn};

/// The most that one write copies, so that a huge slice is not queued whole.
const WRITE_MAX: usize = 64 << 10;

/// A connection as tokio's `AsyncRead` and `AsyncWrite`, for libraries that take any stream.
///
/// It is `Send`, as they demand, but works only on its connection's core: drive it with
/// [`task::spawn`](crate::task::spawn), not `tokio::spawn`. Elsewhere, reads and writes fail.
///
/// One made from a [`Stream`] closes the connection, on whichever thread it is dropped. One made
/// from a [`Conn`] leaves that to its owner.
///
/// As with tokio's own sockets, a flush does not wait: what was written leaves by itself.
pub struct TokioStream {
    conn: Conn,
    receiving: Option<Armed<Recv>>,
    flushing: Option<Armed<Flush>>,
    _owner: Option<Roaming>,
}

impl TokioStream {
    /// The connection, for its addresses and deadlines.
    pub fn conn(&self) -> Conn {
        self.conn
    }

    fn poll_sent(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        poll_operation(&mut self.flushing, self.conn.flush(), cx)
    }
}

impl From<Conn> for TokioStream {
    fn from(conn: Conn) -> Self {
        Self { conn, receiving: None, flushing: None, _owner: None }
    }
}

impl From<Stream> for TokioStream {
    fn from(stream: Stream) -> Self {
        let conn = *stream;
        Self { _owner: Some(stream.into()), ..conn.into() }
    }
}

impl AsyncRead for TokioStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let conn = self.conn;
        let mut input = conn.input();
        // A receive may report bytes that were read while none was waiting.
        while input.is_empty() && ready!(poll_operation(&mut self.receiving, conn.recv(), cx))? > 0
        {
            input = conn.input();
        }
        self.receiving = None;
        let count = input.len().min(buffer.remaining());
        buffer.put_slice(&input[..count]);
        conn.consume(count);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for TokioStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let bytes = &bytes[..bytes.len().min(WRITE_MAX)];
        loop {
            match self.conn.try_write(bytes) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => ready!(self.poll_sent(cx))?,
                outcome => {
                    self.flushing = None;
                    return Poll::Ready(outcome.map(|()| bytes.len()));
                }
            };
        }
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let mut total = 0;
        for slice in slices.iter().filter(|slice| !slice.is_empty()) {
            match self.as_mut().poll_write(cx, slice) {
                Poll::Ready(Ok(count)) if count == slice.len() => total += count,
                Poll::Ready(Ok(count)) => return Poll::Ready(Ok(total + count)),
                outcome if total == 0 => return outcome,
                _ => break,
            }
        }
        Poll::Ready(Ok(total))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.conn.shutdown();
        self.poll_sent(cx).map_ok(drop)
    }
}

/// Polls the operation in `pending`, which begins as `operation` if there is none.
fn poll_operation<O: IntoFuture<IntoFuture: Unpin>>(
    pending: &mut Option<O::IntoFuture>,
    operation: O,
    cx: &mut Context<'_>,
) -> Poll<O::Output> {
    let output = ready!(Pin::new(pending.get_or_insert_with(|| operation.into_future())).poll(cx));
    *pending = None;
    Poll::Ready(output)
}
