//! Socket options, and a connection's way in and out of the loop as a descriptor.

use std::io;
use std::net::IpAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use socket2::{SockRef, Type};

use crate::conn::on_loop;
use crate::{Conn, Stream};

/// A setting of the kernel's for one socket. The simulator accepts all and acts on none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SocketOption {
    /// `TCP_NODELAY`, which is on by default.
    NoDelay(bool),
    /// How long a TCP connection is silent before it is probed. Five minutes by default.
    KeepAlive(Option<Duration>),
    /// `TCP_USER_TIMEOUT`: how long sent bytes may go unacknowledged.
    UserTimeout(Option<Duration>),
    /// `SO_SNDBUF`, in bytes.
    SendBuffer(u32),
    /// `TCP_NOTSENT_LOWAT`: how many bytes the kernel takes beyond those that it can send at once.
    UnsentMax(u32),
    /// `SO_RCVBUF`, in bytes.
    RecvBuffer(u32),
    /// How many routers a unicast packet may pass.
    Hops(u8),
    /// `SO_BROADCAST`: whether datagrams may go to a broadcast address.
    Broadcast(bool),
    /// Receives a multicast group's datagrams, on the interface that the kernel picks.
    JoinMulticast(IpAddr),
    /// Stops receiving them.
    LeaveMulticast(IpAddr),
}

impl SocketOption {
    /// The [`KeepAlive`](Self::KeepAlive) time that TCP connections start with. Without probes, a
    /// peer that vanishes from an idle connection would hold it for ever.
    pub const KEEP_ALIVE_DEFAULT: Duration = Duration::from_secs(300);

    pub(crate) const TCP_DEFAULTS: [Self; 2] =
        [Self::NoDelay(true), Self::KeepAlive(Some(Self::KEEP_ALIVE_DEFAULT))];
}

impl Conn {
    /// Changes one of the socket's settings.
    pub fn set_option(self, option: SocketOption) -> io::Result<()> {
        on_loop(|core| core.host.set_option(core.sockets.fd(self)?, option))
    }

    /// A second descriptor for the socket, to read options or to set other ones.
    ///
    /// It must stay non-blocking, and it keeps the socket open until it is dropped.
    /// The simulator has no descriptors, and fails with `Unsupported`.
    pub fn duplicate_fd(self) -> io::Result<OwnedFd> {
        on_loop(|core| {
            let duplicate = core.host.duplicate(core.sockets.fd(self)?)?;
            core.sockets.note_shared(self);
            Ok(duplicate)
        })
    }
}

impl Stream {
    /// Puts a connected TCP or Unix stream socket on this core's loop, and makes it non-blocking.
    pub fn adopt(socket: impl Into<OwnedFd>) -> io::Result<Self> {
        let socket = socket.into();
        let borrowed = socket.as_fd();
        let view = SockRef::from(&borrowed);
        if view.r#type()? != Type::STREAM || view.is_listener()? {
            let message = "only a connected stream socket can be a connection";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        view.set_nonblocking(true)?;
        let conn = on_loop(|core| core.adopt(|host| host.adopt(socket)))?;
        Ok(conn.detach().expect("a new socket has no owner"))
    }
}
