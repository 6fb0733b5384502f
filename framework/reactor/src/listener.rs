//! A listening socket on one core's loop.
//!
//! The loop waits for readiness and then accepts as many as the server has room for. A
//! multishot accept would take the whole backlog, whatever the limit on connections.

use std::io;
use std::os::fd::OwnedFd;

use crate::conn::on_loop;
use crate::{Conn, Descriptor, Policy, Until};

/// Owns a listening socket, and closes it when dropped.
#[derive(Debug)]
pub struct Listener(pub(crate) Descriptor);

impl Listener {
    /// Puts a non-blocking listening socket on this core's loop.
    pub fn adopt(socket: OwnedFd) -> io::Result<Self> {
        Descriptor::adopt(socket).map(Self)
    }

    /// Waits until a connection may be waiting.
    pub fn readable(&self) -> Until {
        self.0.readable()
    }

    /// Takes a waiting connection, or fails with `WouldBlock`. It needs a
    /// [`Handler`](crate::task::Handler), which closes it.
    pub fn accept(&self, policy: Policy) -> io::Result<Conn> {
        on_loop(|core| {
            core.sockets.check_room()?;
            let fd = core.host.accept(core.sockets.fd(self.0.id())?)?;
            core.tally.accepted += 1;
            Ok(core.add_socket(fd, policy))
        })
    }
}

/// For a server's UDP socket, which comes to its worker among the listeners.
impl From<Listener> for Descriptor {
    fn from(listener: Listener) -> Self {
        listener.0
    }
}
