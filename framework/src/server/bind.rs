//! Opening an address's sockets, one for each worker, unless they were inherited.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use socket2::{Domain, Socket, TcpKeepalive, Type};

use super::estate::{Estate, Group, Hands, Origin};
use super::unix;
use crate::net::target::Form;
use crate::net::{Address, SocketOption, Target};

/// The kernel lowers this to `net.core.somaxconn`.
pub(super) const BACKLOG: i32 = 65_535;

/// Where a server listens.
pub(super) enum Place {
    /// The first of these that the host has. Each worker gets its own socket.
    Ips(Vec<SocketAddr>),
    /// The workers share one socket.
    Unix(PathBuf),
    /// A socket that is bound already, which the workers share. Binding takes it.
    Adopted(Option<OwnedFd>),
}

impl Place {
    /// Looks a name up, which may block.
    pub(super) fn of(target: Target) -> Result<Self, String> {
        match target.0 {
            Form::Ips(ips) => Ok(Self::Ips(ips)),
            Form::Unix(path) => Ok(Self::Unix(path)),
            Form::Name(name) => anser_reactor::raw::resolver()(&name).map(Self::Ips).map_err(|error| {
                format!(
                    "cannot listen on {name:?}: {error}; give HOST:PORT, such as 127.0.0.1:8080 \
                     or [::1]:8080, or unix:PATH"
                )
            }),
        }
    }

    pub(super) fn ips(&self) -> &[SocketAddr] {
        if let Self::Ips(ips) = self { ips } else { &[] }
    }

    /// Its first address, unless it is a descriptor.
    pub(super) fn address(&self) -> Option<Address> {
        match self {
            Self::Unix(path) => Some(Address::Unix(path.clone())),
            _ => self.ips().first().copied().map(Address::Ip),
        }
    }

    pub(super) fn is_shared(&self) -> bool {
        !matches!(self, Self::Ips(_))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Binding<'a> {
    /// A stream or datagrams.
    pub(super) kind: Type,
    pub(super) workers: usize,
    pub(super) share_port: bool,
    /// Ports with an IPv4 listener of their own, which `[::]` must leave to that.
    pub(super) ipv4_ports: &'a [u16],
}

impl Binding<'_> {
    /// The address that `place` turns out to have, and the descriptors of each worker.
    pub(super) fn bind(
        &self,
        place: &mut Place,
        estate: &mut Estate,
    ) -> io::Result<(Address, Hands)> {
        let group = match estate.claim(place, self.kind) {
            Some(group) => self.inherit(group, place)?,
            None => self.open(place)?,
        };
        let hands = group.deal(self.workers).map_err(|error| explain(&group.address, &error))?;
        let address = group.address.clone();
        estate.held.push(group);
        Ok((address, hands))
    }

    fn inherit(&self, group: Group, place: &mut Place) -> io::Result<Group> {
        let prepared = group.sockets.iter().try_for_each(|socket| self.prepare(socket));
        prepared.map_err(|error| annotate(&group.address, &error, &error))?;
        // systemd's socket file is not ours to remove, and an uneven deal has workers share.
        let is_uneven = !place.is_shared() && !group.sockets.len().is_multiple_of(self.workers);
        if group.origin == Origin::Activated || is_uneven {
            *place = Place::Adopted(None);
        }
        Ok(group)
    }

    fn open(&self, place: &mut Place) -> io::Result<Group> {
        match place {
            Place::Ips(candidates) => self.bind_first(candidates),
            Place::Unix(path) => {
                let listening = match self.kind {
                    Type::STREAM => unix::listen(path),
                    _ => Err(io::Error::new(ErrorKind::InvalidInput, "UDP needs an IP address")),
                };
                let group = listening.and_then(|socket| Group::new(Origin::Named, vec![socket]));
                group.map_err(|error| explain(&Address::Unix(path.clone()), &error))
            }
            Place::Adopted(socket) => {
                let socket = socket.take().expect("a server is launched once").into();
                self.prepare(&socket)
                    .and_then(|()| Group::new(Origin::Adopted, vec![socket]))
                    .map_err(|error| annotate("an adopted descriptor", &error, &error))
            }
        }
    }

    /// Makes a socket from elsewhere like one of our own.
    fn prepare(&self, socket: &Socket) -> io::Result<()> {
        let (is_ip, streams) =
            (socket.local_addr()?.as_socket().is_some(), self.kind == Type::STREAM);
        if socket.r#type()? != self.kind || !(if streams { socket.is_listener()? } else { is_ip }) {
            let wanted = if streams { "a listening stream socket" } else { "a UDP socket" };
            return Err(io::Error::new(ErrorKind::InvalidInput, format!("it is not {wanted}")));
        }
        socket.set_nonblocking(true)?;
        socket.set_cloexec(true)?;
        if streams && is_ip { set_inherited_options(socket) } else { Ok(()) }
    }

    fn bind_first(&self, candidates: &[SocketAddr]) -> io::Result<Group> {
        let mut failure =
            io::Error::new(ErrorKind::InvalidInput, "a name to listen on has no address");
        for &address in candidates {
            failure = match self.bind_all(address) {
                Ok(bound) => return Ok(bound),
                Err(error) => explain(&Address::Ip(address), &error),
            };
            // Another address of the name would only hide that the server is running already.
            if failure.kind() == ErrorKind::AddrInUse {
                break;
            }
        }
        Err(failure)
    }

    fn bind_all(&self, address: SocketAddr) -> io::Result<Group> {
        // With SO_REUSEPORT from the start, we would silently join any server on this port.
        // So the first listener claims the port alone, and only then opens it to the others.
        let first = self.listener(address, self.share_port && address.port() != 0)?;
        first.set_reuse_port(self.share_port || self.workers > 1)?;
        let origin = if address.port() == 0 { Origin::Picked } else { Origin::Named };
        let address = first.local_addr()?.as_socket().unwrap_or(address);
        let others = (1..self.workers).map(|_| self.listener(address, true));
        Group::new(origin, std::iter::once(Ok(first)).chain(others).collect::<io::Result<_>>()?)
    }

    fn listener(&self, address: SocketAddr, reuse_port: bool) -> io::Result<Socket> {
        let socket = Socket::new(Domain::for_address(address), self.kind.nonblocking(), None)?;
        if address.is_ipv6() {
            socket.set_only_v6(self.ipv4_ports.contains(&address.port()))?;
        }
        socket.set_reuse_port(reuse_port)?;
        if self.kind == Type::DGRAM {
            return socket.bind(&address.into()).map(|()| socket);
        }
        socket.set_reuse_address(true)?;
        set_inherited_options(&socket)?;
        socket.bind(&address.into())?;
        socket.listen(BACKLOG)?;
        Ok(socket)
    }
}

/// Sets on a TCP listener what its connections should have.
fn set_inherited_options(listener: &Socket) -> io::Result<()> {
    listener.set_tcp_nodelay(true)?;
    listener.set_tcp_keepalive(&TcpKeepalive::new().with_time(SocketOption::KEEP_ALIVE_DEFAULT))
}

pub(super) fn explain(address: &Address, error: &io::Error) -> io::Error {
    use rustix::io::Errno;
    let is_path = address.ip().is_none();
    let reason = match Errno::from_io_error(error) {
        Some(Errno::ADDRINUSE) if is_path => {
            "a server listens there, or a file is in the way; stop it, or choose another path"
        }
        Some(Errno::ACCESS) if is_path => "permission denied; choose a directory that is writable",
        Some(Errno::NOENT) => "its directory does not exist",
        Some(Errno::ADDRINUSE) => {
            "address in use; stop the other server, choose another port, \
                                   or have both share it (`share_port`, --share-port)"
        }
        Some(Errno::ACCESS) => {
            "permission denied; use a port from 1024 up, or grant CAP_NET_BIND_SERVICE"
        }
        Some(Errno::ADDRNOTAVAIL) => {
            "this host has no such address; use one of its own, or 0.0.0.0"
        }
        Some(Errno::AFNOSUPPORT) => "this host has no IPv6; use an IPv4 address",
        Some(Errno::MFILE | Errno::NFILE) => "too many open files; raise `ulimit -n`",
        _ => &error.to_string(),
    };
    annotate(address, error, reason)
}

fn annotate(place: impl Display, error: &io::Error, reason: impl Display) -> io::Error {
    io::Error::new(error.kind(), format!("cannot listen on {place}: {reason}"))
}
