//! A listening socket on one core's loop.
//!
//! The loop waits for readiness and then accepts as many as the server has room for. A
//! multishot accept would take the whole backlog, whatever the limit on connections.

use std::io;
use std::marker::PhantomData;
use std::os::fd::{IntoRawFd, OwnedFd, RawFd};

use crate::conn::on_loop;
use crate::{Condition, Conn, Policy, Until, Wait};

/// Owns a listening socket, and closes it when dropped.
#[derive(Debug)]
pub struct Listener {
    id: Conn,
    on_this_core: PhantomData<*const ()>,
}

impl Listener {
    /// Puts a non-blocking listening socket on this core's loop.
    pub fn adopt(socket: OwnedFd) -> io::Result<Self> {
        Self::adopt_with(|| socket.into_raw_fd())
    }

    /// Calls `give_up` only if there is room for the descriptor.
    pub(crate) fn adopt_with(give_up: impl FnOnce() -> RawFd) -> io::Result<Self> {
        on_loop(|core| {
            core.sockets.check_room()?;
            let id = core.add_socket(give_up(), Policy::OUTBOUND);
            Ok(Self { id, on_this_core: PhantomData })
        })
    }

    /// Waits until a connection may be waiting.
    pub fn readable(&self) -> Until {
        Until(Wait::Watch { conn: self.id, condition: Condition::Readable })
    }

    /// Takes a waiting connection, or fails with `WouldBlock`. It needs a
    /// [`Handler`](crate::task::Handler), which closes it.
    pub fn accept(&self, policy: Policy) -> io::Result<Conn> {
        on_loop(|core| {
            core.sockets.check_room()?;
            let fd = core.host.accept(core.sockets.fd(self.id)?)?;
            Ok(core.add_socket(fd, policy))
        })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.id.with(|core, slot| core.end_socket(slot, false));
    }
}
