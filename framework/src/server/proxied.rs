//! The PROXY protocol, with which a balancer says whose connection it passes on.

use std::io::{self, ErrorKind};
use std::time::Duration;

use anser_reactor::raw::{self, Proxied};
use proxy_header::{Error, ParseConfig, ProxyHeader};

use super::Server;
use crate::{Conn, time};

/// Version 1 needs 107 bytes. Version 2 needs 232, and the rest is room for its extensions.
const HEADER_SIZE_MAX: usize = 4096;
const HEADER_TIMEOUT: Duration = Duration::from_secs(5);

impl Server {
    /// Has every address of the next [`serve`](Self::serve) require a PROXY protocol header, of
    /// version 1 or 2, ahead of TLS and the handler. [`Conn::peer_addr`] and [`Conn::local_addr`]
    /// then give the addresses that it names.
    ///
    /// A connection is reset unless it sends a header of at most 4 KiB within 5 s. Whoever can
    /// connect can claim any address, so let only the balancer reach these.
    pub fn proxy_protocol(self, proxy_protocol: bool) -> Self {
        Self { proxy_protocol, ..self }
    }
}

/// Consumes the header, and leaves what follows it as if nothing had been received yet.
pub(super) async fn read_header(conn: Conn) -> io::Result<()> {
    conn.set_deadline(Some(time::now() + HEADER_TIMEOUT));
    // Until the balancer has spoken, a drain need not wait.
    let mut recv = conn.recv().at_rest();
    while recv.await? > 0 {
        if let Some((size, addresses)) = parse(&conn.input())? {
            conn.set_deadline(None);
            raw::end_proxy_header(conn, size, addresses);
            return Ok(());
        }
        recv = conn.recv();
    }
    Err(ErrorKind::UnexpectedEof.into())
}

/// The header's size and addresses, once it is whole. A balancer's own checks name no addresses.
fn parse(input: &[u8]) -> io::Result<Option<(usize, Option<Proxied>)>> {
    let input = &input[..input.len().min(HEADER_SIZE_MAX)];
    let invalid = |error| Err(io::Error::new(ErrorKind::InvalidData, error));
    match ProxyHeader::parse(input, ParseConfig::default()) {
        Ok((header, size)) => {
            let named = header.proxied_address();
            Ok(Some((size, named.map(|it| Proxied { peer: it.source, local: it.destination }))))
        }
        Err(Error::BufferTooShort) if input.len() < HEADER_SIZE_MAX => Ok(None),
        Err(Error::BufferTooShort) => invalid(Error::HeaderTooBig),
        Err(error) => invalid(error),
    }
}
