//! Binding one listener for each worker to an address.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::time::Duration;

use socket2::{Domain, Socket, TcpKeepalive, Type};

/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;
/// Without probes, a peer that vanishes from an idle connection would hold its slot for ever.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(300));

pub(super) struct Binding<'a> {
    pub(super) workers: usize,
    pub(super) share_port: bool,
    /// Ports with an IPv4 listener of their own, which `[::]` must leave to that.
    pub(super) ipv4_ports: &'a [u16],
}

impl Binding<'_> {
    /// Binds the first of `candidates` that this host has.
    pub(super) fn bind(&self, candidates: &[SocketAddr]) -> io::Result<(SocketAddr, Vec<OwnedFd>)> {
        let mut failure =
            io::Error::new(ErrorKind::InvalidInput, "a name to listen on has no address");
        for &address in candidates {
            failure = match self.bind_all(address) {
                Ok(bound) => return Ok(bound),
                Err(error) => explain(address, &error),
            };
            // Another address of the name would only hide that the server is running already.
            if failure.kind() == ErrorKind::AddrInUse {
                break;
            }
        }
        Err(failure)
    }

    fn bind_all(&self, address: SocketAddr) -> io::Result<(SocketAddr, Vec<OwnedFd>)> {
        // With SO_REUSEPORT from the start, we would silently join any server on this port.
        // So the first listener claims the port alone, and only then opens it to the others.
        let first = self.listener(address, self.share_port && address.port() != 0)?;
        first.set_reuse_port(self.share_port || self.workers > 1)?;
        let address = first.local_addr()?.as_socket().unwrap_or(address);
        let others = (1..self.workers).map(|_| self.listener(address, true));
        let all = std::iter::once(Ok(first)).chain(others).map(|socket| socket.map(OwnedFd::from));
        Ok((address, all.collect::<io::Result<_>>()?))
    }

    fn listener(&self, address: SocketAddr, reuse_port: bool) -> io::Result<Socket> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
        if address.is_ipv6() {
            socket.set_only_v6(self.ipv4_ports.contains(&address.port()))?;
        }
        socket.set_reuse_address(true)?;
        socket.set_reuse_port(reuse_port)?;
        // Accepted connections inherit these.
        socket.set_tcp_nodelay(true)?;
        socket.set_tcp_keepalive(&KEEPALIVE)?;
        socket.bind(&address.into())?;
        socket.listen(BACKLOG)?;
        Ok(socket)
    }
}

pub(super) fn explain(address: SocketAddr, error: &io::Error) -> io::Error {
    use rustix::io::Errno;
    let reason = match Errno::from_io_error(error) {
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
    io::Error::new(error.kind(), format!("cannot listen on {address}: {reason}"))
}
