//! UDP sockets. Datagrams overtake each other, and are lost at a full socket or as a fault.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::RawFd;

use super::Faults;
use super::network::{Descriptor, covers};
use super::world::{Happening, World};
use crate::Datagram;

const QUEUED_MAX: usize = 256;
const SIZE_MAX: usize = 65_507;

pub(super) struct Port {
    pub(super) address: SocketAddr,
    pub(super) peer: Option<SocketAddr>,
    arrived: VecDeque<Parcel>,
    /// Whether nobody was at its peer's address, which the next call reports.
    refused: bool,
}

/// A datagram outside any core.
pub(super) struct Parcel {
    from: SocketAddr,
    to: SocketAddr,
    bytes: Vec<u8>,
}

impl Port {
    pub(super) fn is_readable(&self) -> bool {
        self.refused || !self.arrived.is_empty()
    }

    fn report_refusal(&mut self) -> Result<(), i32> {
        if std::mem::take(&mut self.refused) { Err(libc::ECONNREFUSED) } else { Ok(()) }
    }
}

impl World {
    /// Opens `count` sockets that share `address`.
    pub(super) fn bind_udp(
        &mut self,
        mut address: SocketAddr,
        count: usize,
        share_port: bool,
    ) -> Result<(SocketAddr, Vec<RawFd>), i32> {
        if address.port() == 0 {
            address.set_port(self.network.ephemeral_port());
        }
        if !share_port && !self.ports_where(|port| port.address == address).is_empty() {
            return Err(libc::EADDRINUSE);
        }
        let open = |_| {
            let port = Port { address, peer: None, arrived: VecDeque::new(), refused: false };
            self.network.descriptors.insert(Descriptor::Udp(port)) as RawFd
        };
        Ok((address, (0..count).map(open).collect()))
    }

    pub(super) fn port(&mut self, fd: RawFd) -> Option<&mut Port> {
        match self.network.descriptors.get_mut(fd as usize)? {
            Descriptor::Udp(port) => Some(port),
            _ => None,
        }
    }

    pub(super) fn send_datagram(
        &mut self,
        fd: RawFd,
        bytes: &[u8],
        to: Option<SocketAddr>,
    ) -> Result<(), i32> {
        if self.dice.strikes(Faults::SHORT_SENDS) {
            return Err(libc::EAGAIN);
        }
        let port = self.port(fd).ok_or(libc::EBADF)?;
        let (mut from, to) = (port.address, to.or(port.peer).ok_or(libc::EDESTADDRREQ)?);
        if bytes.len() > SIZE_MAX {
            return Err(libc::EMSGSIZE);
        }
        port.report_refusal()?;
        match to {
            _ if !from.ip().is_unspecified() => {}
            SocketAddr::V4(_) => from.set_ip(Ipv4Addr::LOCALHOST.into()),
            SocketAddr::V6(_) => from.set_ip(Ipv6Addr::LOCALHOST.into()),
        }
        self.record("datagram", (fd, to, bytes.len()));
        if !self.dice.strikes(Faults::RESETS) {
            let parcel = Parcel { from, to, bytes: bytes.to_vec() };
            self.plan(self.network.latency, Happening::Datagram(parcel));
        }
        Ok(())
    }

    pub(super) fn recv_datagrams(
        &mut self,
        fd: RawFd,
        into: &mut VecDeque<Datagram>,
    ) -> Result<bool, i32> {
        let batch_max = self.dice.spread(32);
        let port = self.port(fd).ok_or(libc::EBADF)?;
        port.report_refusal()?;
        let count = port.arrived.len().min(batch_max);
        let open = |parcel: Parcel| Datagram { bytes: parcel.bytes[..].into(), peer: parcel.from };
        into.extend(port.arrived.drain(..count).map(open));
        if count == 0 { Err(libc::EAGAIN) } else { Ok(count == batch_max) }
    }

    pub(super) fn deliver(&mut self, parcel: Parcel) {
        let Parcel { from, to, .. } = parcel;
        let takers = self.ports_where(|port| {
            covers(port.address, to) && port.peer.is_none_or(|peer| peer == from)
        });
        if takers.is_empty() {
            for fd in self.ports_where(|port| covers(port.address, from) && port.peer == Some(to)) {
                self.port(fd).expect("it is among the ports").refused = true;
                self.rings.stir(fd);
            }
            return;
        }
        // As with the kernel's hash, one sender always reaches the same socket.
        let fd = takers[usize::from(from.port()) % takers.len()];
        let arrived = &mut self.port(fd).expect("it is among the ports").arrived;
        if arrived.len() < QUEUED_MAX {
            arrived.push_back(parcel);
        }
        self.rings.stir(fd);
    }

    fn ports_where(&self, matches: impl Fn(&Port) -> bool) -> Vec<RawFd> {
        let all = self.network.descriptors.iter();
        let found = all.filter(|(_, it)| matches!(it, Descriptor::Udp(port) if matches(port)));
        found.map(|(fd, _)| fd as RawFd).collect()
    }
}
