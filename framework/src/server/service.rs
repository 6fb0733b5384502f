//! What can serve an address.

use anser_coro::Coroutine;
use anser_reactor::task::{Handler, Outcome};

use crate::{Conn, Event, Server, Wait};

/// What [`Server::serve`] takes: a plain `async fn` or a `#[coro]` function of a [`Conn`],
/// or a protocol that sets up its own state and limits around one.
///
/// `Kind` is any type; it only keeps the implementations apart.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot serve connections",
    note = "a handler is a `Send + Sync` function from `Conn` to a future or frame that ends with `()` or `Result<(), E>`"
)]
pub trait Service<Kind> {
    /// Makes `server` serve the addresses that have no handler yet.
    fn mount(self, server: Server) -> Server;
}

pub struct Pinned;
pub struct Framed;

impl<F, W> Service<Pinned> for F
where
    F: Fn(Conn) -> W + Send + Sync + 'static,
    W: Future<Output: Outcome> + 'static,
{
    fn mount(self, server: Server) -> Server {
        server.mount(move |conn| Handler::pinned(self(conn)))
    }
}

impl<F, C> Service<Framed> for F
where
    F: Fn(Conn) -> C + Send + Sync + 'static,
    C: Coroutine<Yield = Wait, Resume = Event, Output: Outcome> + 'static,
{
    fn mount(self, server: Server) -> Server {
        server.mount(move |conn| Handler::framed(self(conn)))
    }
}
