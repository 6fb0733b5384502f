//! The seam for TLS: a transform between a connection's queues and its socket.

use std::io::{self, IoSlice};

use anser_pool::{ByteQueue, Lease};

use crate::conn::on_loop;
use crate::{Conn, Failure};

/// An established session that turns a handler's bytes into the socket's, and back.
///
/// The loop calls it with the core borrowed, so it must not use the loop, and must not panic.
/// Each method appends to `wire` whatever is to be sent, its own messages included.
pub trait Transform: Send {
    /// Takes all of `received`, and appends to `input` what has become whole.
    /// Returns whether the peer has said that it has finished.
    fn decode(
        &mut self,
        received: &[u8],
        input: &mut Lease,
        wire: &mut ByteQueue,
    ) -> Result<bool, Broken>;

    /// Takes all of `output`.
    fn encode(&mut self, output: &[IoSlice<'_>], wire: &mut ByteQueue) -> Result<(), Broken>;

    /// Tells the peer that no more output will come. Further calls add nothing.
    fn finish(&mut self, wire: &mut ByteQueue);

    /// What the two ends have agreed on.
    fn info(&self) -> TlsInfo;
}

/// A [`Transform`] cannot go on, in either direction.
#[derive(Debug)]
pub struct Broken;

/// What a TLS handshake has settled, from [`Conn::tls`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TlsInfo {
    /// The application protocol that ALPN chose, such as `h2`.
    pub protocol: Option<Vec<u8>>,
    /// On a server, the name that the client asked for with SNI, in lower case.
    pub server_name: Option<String>,
    /// The peer's verified certificates as DER, its own first. Empty if it sent none.
    pub peer_certificates: Vec<Vec<u8>>,
    /// Whether an earlier session was resumed.
    pub resumed: bool,
}

impl Conn {
    /// What the TLS handshake settled, or `None` for a connection without TLS.
    pub fn tls(self) -> Option<TlsInfo> {
        self.with(|core, slot| core.sockets.tls_info(slot))?
    }
}

/// Passes all further bytes of `conn` through `transform`.
///
/// Output that is queued leaves as it is, and input that is unconsumed is decoded.
/// Fails if the connection has a transform already, or if something waits on it.
pub fn install(conn: Conn, transform: Box<dyn Transform>) -> io::Result<()> {
    // If it is refused, it is dropped only after the borrow of the core.
    let mut transform = Some(transform);
    on_loop(|core| {
        let slot = core.sockets.find(conn).ok_or(Failure::Gone)?;
        core.sockets.check_transformable(slot)?;
        transform.take().into_iter().for_each(|transform| core.add_layer(slot, transform));
        Ok(())
    })
}
