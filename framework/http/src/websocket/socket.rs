//! A WebSocket as its handler sees it, and the task in which that handler runs.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::{fmt, io};

use anser::coroutine::{Coroutine, Step};
use anser::{Armed, Conn, Event, Wait, task};
use pin_project_lite::pin_project;

use super::session::{Activity, Phase, Session, Settings};
use super::{Close, CloseCode, Outgoing, Recv};

/// With this many bytes unsent, a send waits for the client.
const BACKLOG_SIZE: usize = 64 << 10;

/// A connection that carries messages. Clones share it, so other tasks on its core can send.
///
/// Operations borrow nothing, so frames can await them, and giving one up loses nothing.
#[derive(Clone)]
pub struct WebSocket(Rc<Session>);

impl WebSocket {
    /// Waits for the next message. `None` means that the socket has been closed.
    ///
    /// Pings, the keep-alive and the client's close are attended to only here, so a handler
    /// that just sends should `select` on this too. It fails, and the socket is then closed, if
    /// the client breaks the protocol (`InvalidData`), stops answering (`TimedOut`), or leaves
    /// without a close frame.
    #[inline]
    pub fn recv(&self) -> Recv {
        Recv::new(Rc::clone(&self.0))
    }

    /// Queues a message at once. Awaiting the result waits while the client is far behind, and
    /// fails if the socket is closing or broken.
    #[inline]
    pub fn send(&self, message: impl Outgoing) -> Sending {
        let is_open = self.0.phase() < Phase::Closing;
        if is_open {
            message.write_to(&self.0);
        }
        if self.0.activity.get() == Activity::Answering {
            self.0.activity.set(Activity::Other);
        }
        Sending { conn: self.0.conn(), is_open }
    }

    /// Sends a close frame with the first 123 bytes of `reason`, unless one has been sent.
    ///
    /// [`recv`](Self::recv) still gives the messages that were on their way, until the client
    /// agrees or five seconds have passed.
    pub fn close(&self, code: CloseCode, reason: &str) {
        self.0.close(Some(code), reason);
    }

    /// What the client's close frame said, once [`recv`](Self::recv) has come to it.
    pub fn client_close(&self) -> Option<Close> {
        self.0.with_reader(|reader| reader.close().cloned())
    }

    /// The [subprotocol](super::Handshake::protocols) that was agreed on.
    pub fn protocol(&self) -> Option<&'static str> {
        self.0.protocol.copied()
    }

    /// The connection beneath, for its addresses, its backlog or to abort it. Reading or writing
    /// it directly breaks the protocol.
    pub fn conn(&self) -> Conn {
        self.0.conn()
    }

    /// Takes `conn` from the HTTP task, which then ends, and serves it in a new one.
    pub(super) fn start<W>(conn: Conn, settings: Settings, serve: impl FnOnce(Self) -> W + 'static)
    where
        W: IntoFuture<Output = io::Result<()>> + 'static,
    {
        let Some(stream) = conn.detach() else { return };
        // The HTTP task has yet to consume the request and queue the response. The task that waits
        // for that is not the one that serves, which thereby keeps no room for `settings`.
        task::spawn(async move {
            let owner = Owner(Rc::new(Session::new(stream, settings)));
            let handler = serve(Self(Rc::clone(&owner.0))).into_future();
            task::spawn_now(Serving { handler, owner });
        });
    }
}

impl fmt::Debug for WebSocket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("WebSocket").field(&self.conn()).finish()
    }
}

/// The operation behind [`WebSocket::send`].
#[derive(Debug)]
#[must_use = "await this, or a client that does not read makes the queue grow"]
pub struct Sending {
    conn: Conn,
    is_open: bool,
}

impl Coroutine for Sending {
    type Yield = Wait;
    type Resume = Event;
    type Output = io::Result<()>;

    #[inline]
    fn start(&mut self, (): &mut ()) -> Step<Wait, io::Result<()>> {
        if !self.is_open {
            let closed = io::Error::new(io::ErrorKind::BrokenPipe, "the WebSocket is closed");
            return Step::Done(Err(closed));
        }
        match self.conn.queued() {
            1..BACKLOG_SIZE => Step::Done(Ok(())),
            // An empty queue means that the connection refused the message, and a flush says why.
            _ => Step::Yield(Wait::Flush { conn: self.conn }),
        }
    }

    #[inline]
    fn resume(&mut self, (): &mut (), event: Event) -> Step<Wait, io::Result<()>> {
        Step::Done(event.into_result().map(drop))
    }
}

impl IntoFuture for Sending {
    type Output = io::Result<()>;
    type IntoFuture = Armed<Self>;

    #[inline]
    fn into_future(self) -> Armed<Self> {
        Armed::new(self)
    }
}

pin_project! {
    /// A handler, and the closing that follows it. An `async` block would be larger.
    struct Serving<F> {
        #[pin]
        handler: F,
        owner: Owner,
    }
}

impl<F: Future<Output = io::Result<()>>> Future for Serving<F> {
    type Output = ();

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.project();
        let poll = this.handler.poll(cx);
        match &poll {
            // A drain polls every task as it begins, so no socket needs a wait for that.
            _ if anser::draining() => this.owner.0.go_away(cx.waker()),
            Poll::Ready(Ok(())) => this.owner.0.close(Some(CloseCode::NORMAL), ""),
            Poll::Ready(Err(error)) => {
                anser::monitor::log_limited!(debug, %error, "a WebSocket's handler failed")
            }
            Poll::Pending => {}
        }
        poll.map(drop)
    }
}

/// Closes the socket however its handler ends, and whoever else has a clone.
struct Owner(Rc<Session>);

impl Drop for Owner {
    fn drop(&mut self) {
        let code =
            if anser::draining() { CloseCode::GOING_AWAY } else { CloseCode::INTERNAL_ERROR };
        self.0.end(Some(code), "");
    }
}
