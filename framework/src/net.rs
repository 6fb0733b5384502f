//! Connections.

use std::io;
use std::net::SocketAddr;

pub use anser_reactor::transform::TlsInfo;
pub use anser_reactor::{Conn, Flush, Payload, Recv, Stream};

use crate::{Polled, boxed};

/// Connects to `address`, with `TCP_NODELAY` set.
pub fn connect(address: SocketAddr) -> Polled<impl Future<Output = io::Result<Stream>> + Unpin> {
    boxed(async move {
        let (stream, established) = anser_reactor::dial(address)?;
        established.await?;
        Ok(stream)
    })
}
