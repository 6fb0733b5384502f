//! The addresses of connections that come through a proxy.
//!
//! They lie in a table of their own, so that no other connection pays for them.

use std::io;
use std::net::SocketAddr;

use super::{Flags, Sockets};
use crate::Conn;
use crate::core::Core;

/// The two ends of the connection that a client made to the proxy.
#[derive(Clone, Copy, Debug)]
pub struct Proxied {
    /// The client.
    pub peer: SocketAddr,
    /// Where the client connected to.
    pub local: SocketAddr,
}

impl Core {
    pub(crate) fn peer_addr(&self, conn: Conn) -> io::Result<SocketAddr> {
        let fd = self.sockets.fd(conn)?;
        self.sockets.proxied(conn).map_or_else(|| self.host.peer_addr(fd), |it| Ok(it.peer))
    }
}

impl Sockets {
    pub(crate) fn proxied(&self, conn: Conn) -> Option<Proxied> {
        self.proxied.get(&self.find(conn)?).copied()
    }

    pub(crate) fn set_proxied(&mut self, slot: u32, addresses: Option<Proxied>) {
        if let Some(addresses) = addresses {
            self.slots[slot].flags.insert(Flags::PROXIED);
            self.proxied.insert(slot, addresses);
        }
    }

    /// Has the next receive count all of the input, as if it had only just come.
    pub(crate) fn report_input_again(&mut self, slot: u32) {
        let traffic = self.traffic(slot);
        traffic.unreported = traffic.input.len();
    }
}
