//! A descriptor that the loop only watches. Its owner makes the calls, once it is ready.

use std::collections::VecDeque;
use std::io;
use std::marker::PhantomData;
use std::net::SocketAddr;
use std::os::fd::{OwnedFd, RawFd};

use anser_pool::Lease;

use crate::conn::on_loop;
use crate::driver::Host;
use crate::{Condition, Conn, Until, Wait};

/// One UDP message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Datagram {
    /// All of its bytes, which may be none.
    pub bytes: Lease,
    /// Who sent it.
    pub peer: SocketAddr,
}

/// Owns a descriptor on this core's loop, and closes it when dropped.
#[derive(Debug)]
pub struct Descriptor {
    id: Conn,
    on_this_core: PhantomData<*const ()>,
}

impl Descriptor {
    /// Puts any descriptor on this core's loop.
    pub fn adopt(descriptor: OwnedFd) -> io::Result<Self> {
        Self::open(|host| host.adopt(descriptor))
    }

    /// Opens a UDP socket on `address`.
    pub fn bind_udp(address: SocketAddr) -> io::Result<Self> {
        Self::open(|host| host.bind_udp(address))
    }

    /// Calls `open` only if there is room for the descriptor.
    pub(crate) fn open(open: impl FnOnce(&dyn Host) -> io::Result<RawFd>) -> io::Result<Self> {
        Ok(Self { id: on_loop(|core| core.adopt(open))?, on_this_core: PhantomData })
    }

    /// Its id, for addresses and options.
    pub fn id(&self) -> Conn {
        self.id
    }

    /// Waits until it may be readable.
    pub fn readable(&self) -> Until {
        Until(Wait::Watch { conn: self.id, condition: Condition::Readable })
    }

    /// Waits until it may be writable.
    pub fn writable(&self) -> Until {
        Until(Wait::Watch { conn: self.id, condition: Condition::Writable })
    }

    /// Has a UDP socket send to `peer` by default, and receive from nobody else.
    pub fn connect_udp(&self, peer: SocketAddr) -> io::Result<()> {
        on_loop(|core| core.host.connect_udp(core.sockets.fd(self.id)?, peer))
    }

    /// Appends a batch of datagrams, or fails with `WouldBlock`. True if more may be waiting.
    pub fn recv_datagrams(&self, into: &mut VecDeque<Datagram>) -> io::Result<bool> {
        on_loop(|core| {
            let before = into.len();
            let more = core.host.recv_datagrams(core.sockets.fd(self.id)?, into)?;
            let sizes = into.range(before..).map(|datagram| datagram.bytes.len() as u64);
            core.tally.bytes_received += sizes.sum::<u64>();
            // Those who wait would no longer hear of these from the kernel.
            if let Some(slot) = core.sockets.find(self.id) {
                core.reach(slot, Condition::Readable);
            }
            Ok(more)
        })
    }

    /// Sends one datagram, or fails with `WouldBlock`.
    pub fn send_datagram(&self, bytes: &[u8], to: Option<SocketAddr>) -> io::Result<()> {
        on_loop(|core| {
            core.host.send_datagram(core.sockets.fd(self.id)?, bytes, to)?;
            core.tally.bytes_sent += bytes.len() as u64;
            Ok(())
        })
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        self.id.with(|core, slot| core.end_socket(slot, false));
    }
}
