//! The one simulated host's descriptors and listeners. It has every address.

use std::collections::VecDeque;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::RawFd;
use std::time::Duration;

use rustc_hash::FxHashMap;
use slab::Slab;

use super::Faults;
use super::faults::Dice;
use super::tcp::{End, EndId, Packet, State};
use super::udp::Port;
use super::world::World;

const EPHEMERAL_PORTS: std::ops::Range<u16> = 32_768..61_000;
const BACKLOG_MAX: usize = 4096;

pub(super) struct Network {
    /// A slab hands out the last freed number first, so a stale one soon names a stranger.
    pub(super) descriptors: Slab<Descriptor>,
    pub(super) ends: FxHashMap<EndId, End>,
    /// The longest that a packet takes, stalls aside.
    pub(super) latency: Duration,
    listeners: Vec<RawFd>,
    connections_made: u64,
    ports_taken: usize,
}

pub(super) enum Descriptor {
    Stream(EndId),
    Listener(Backlog),
    Udp(Port),
}

pub(super) struct Backlog {
    address: SocketAddr,
    /// The servers' ends of connections that are yet to be accepted.
    established: VecDeque<EndId>,
    capacity: usize,
    /// Clients that found it full. They try again once there is room.
    turned_away: Vec<EndId>,
}

impl Network {
    pub(super) fn new(dice: &mut Dice) -> Self {
        Self {
            descriptors: Slab::new(),
            ends: FxHashMap::default(),
            latency: Duration::from_micros(dice.spread(2000) as u64),
            listeners: Vec::new(),
            connections_made: 0,
            ports_taken: 0,
        }
    }

    pub(super) fn ephemeral_port(&mut self) -> u16 {
        self.ports_taken += 1;
        EPHEMERAL_PORTS.start + (self.ports_taken % EPHEMERAL_PORTS.len()) as u16
    }

    fn backlog(&mut self, fd: RawFd) -> Option<&mut Backlog> {
        match self.descriptors.get_mut(fd as usize)? {
            Descriptor::Listener(backlog) => Some(backlog),
            _ => None,
        }
    }

    fn listeners_where(&self, matches: impl Fn(SocketAddr) -> bool) -> Vec<RawFd> {
        let listens = |&fd: &RawFd| match &self.descriptors[fd as usize] {
            Descriptor::Listener(backlog) => matches(backlog.address),
            _ => false,
        };
        self.listeners.iter().copied().filter(listens).collect()
    }
}

/// Whether a listener on `bound` takes connections to `wanted`.
pub(super) fn covers(bound: SocketAddr, wanted: SocketAddr) -> bool {
    let wildcard = bound.ip().is_unspecified() && (bound.is_ipv6() || wanted.is_ipv4());
    bound.port() == wanted.port() && (wildcard || bound.ip() == wanted.ip())
}

impl World {
    /// Opens `count` listeners that share `address`.
    pub(super) fn listen(
        &mut self,
        mut address: SocketAddr,
        count: usize,
        share_port: bool,
    ) -> io::Result<(SocketAddr, Vec<RawFd>)> {
        if address.port() == 0 {
            address.set_port(self.network.ephemeral_port());
        }
        if !share_port && !self.network.listeners_where(|bound| bound == address).is_empty() {
            return Err(io::Error::from_raw_os_error(libc::EADDRINUSE));
        }
        let open = |_| {
            let short = self.dice.strikes(Faults::FULL_QUEUES);
            let capacity = if short { self.dice.spread(8) } else { BACKLOG_MAX };
            let (established, turned_away) = Default::default();
            let backlog = Backlog { address, established, capacity, turned_away };
            self.network.descriptors.insert(Descriptor::Listener(backlog)) as RawFd
        };
        let fds: Vec<_> = (0..count).map(open).collect();
        self.network.listeners.extend(&fds);
        Ok((address, fds))
    }

    pub(super) fn connect(&mut self, address: SocketAddr) -> RawFd {
        let id = EndId(self.network.connections_made * 2);
        self.network.connections_made += 1;
        let own_ip = match address {
            SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
            SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
        };
        let own = SocketAddr::new(own_ip, self.network.ephemeral_port());
        self.network.ends.insert(id, End::new(own, &mut self.dice));
        self.network.ends.insert(id.peer(), End::new(address, &mut self.dice));
        self.transmit(Packet::Syn(id));
        self.open_stream(id)
    }

    /// A client's SYN arrives at any one of the listeners on its address.
    pub(super) fn knock(&mut self, client: EndId) {
        let wanted = self.end(client.peer()).address;
        let mut listeners = self.network.listeners_where(|bound| bound == wanted);
        if listeners.is_empty() {
            listeners = self.network.listeners_where(|bound| covers(bound, wanted));
        }
        let Some(fd) = self.dice.rng.choice(listeners) else {
            return self.transmit(Packet::Reset(client));
        };
        let backlog = self.network.backlog(fd).expect("it is among the listeners");
        if backlog.established.len() >= backlog.capacity {
            return backlog.turned_away.push(client);
        }
        backlog.established.push_back(client.peer());
        self.end(client).state = State::Established;
        self.end(client.peer()).state = State::Established;
        self.stir_end(client);
        self.rings.stir(fd);
    }

    pub(super) fn accept(&mut self, listener: RawFd) -> Result<RawFd, i32> {
        self.check_open(listener)?;
        let backlog = self.network.backlog(listener).ok_or(libc::EINVAL)?;
        if self.dice.strikes(Faults::FULL_QUEUES) && self.dice.rng.u8(..4) == 0 {
            return Err(libc::EMFILE);
        }
        let id = backlog.established.pop_front().ok_or(libc::EAGAIN)?;
        for client in std::mem::take(&mut backlog.turned_away) {
            self.transmit(Packet::Syn(client));
        }
        Ok(self.open_stream(id))
    }

    pub(super) fn close(&mut self, fd: RawFd, reset: bool) {
        if self.check_open(fd).is_err() {
            return;
        }
        match self.network.descriptors.remove(fd as usize) {
            Descriptor::Stream(id) => self.close_end(id, reset),
            Descriptor::Udp(_) => {}
            Descriptor::Listener(backlog) => {
                self.network.listeners.retain(|&listener| listener != fd);
                backlog.established.into_iter().for_each(|id| self.close_end(id, true));
                backlog.turned_away.into_iter().for_each(|id| self.transmit(Packet::Syn(id)));
            }
        }
    }

    pub(super) fn is_readable(&mut self, fd: RawFd) -> bool {
        match self.network.descriptors.get(fd as usize) {
            Some(Descriptor::Listener(backlog)) => !backlog.established.is_empty(),
            Some(Descriptor::Udp(port)) => port.is_readable(),
            _ => self.stream(fd).is_ok_and(|id| self.end(id).is_readable()),
        }
    }

    pub(super) fn is_writable(&mut self, fd: RawFd) -> bool {
        self.port(fd).is_some() || self.stream(fd).is_ok_and(|id| self.end(id).is_writable())
    }

    pub(super) fn local_addr(&mut self, fd: RawFd) -> Result<SocketAddr, i32> {
        match self.network.descriptors.get(fd as usize) {
            Some(Descriptor::Listener(Backlog { address, .. })) => Ok(*address),
            Some(Descriptor::Udp(port)) => Ok(port.address),
            _ => self.ip_stream(fd).map(|id| self.end(id).address),
        }
    }

    /// Like [`stream`](Self::stream), but not for a Unix socket.
    pub(super) fn ip_stream(&mut self, fd: RawFd) -> Result<EndId, i32> {
        let id = self.stream(fd)?;
        let ends = [self.end(id).address, self.end(id.peer()).address];
        if ends.iter().any(|&end| self.names.is_path(end)) { Err(libc::ENOTSUP) } else { Ok(id) }
    }

    /// The end of a connection that `fd` names.
    pub(super) fn stream(&mut self, fd: RawFd) -> Result<EndId, i32> {
        self.check_open(fd)?;
        match self.network.descriptors[fd as usize] {
            Descriptor::Stream(id) => Ok(id),
            _ => Err(libc::ENOTCONN),
        }
    }

    pub(super) fn check_open(&mut self, fd: RawFd) -> Result<(), i32> {
        if self.network.descriptors.contains(fd as usize) {
            return Ok(());
        }
        self.note_breach(format!("descriptor {fd} was used after it was closed"));
        Err(libc::EBADF)
    }

    fn open_stream(&mut self, id: EndId) -> RawFd {
        *self
            .network
            .ends
            .get_mut(&id)
            .expect("it has not been closed")
            .fd
            .insert(self.network.descriptors.insert(Descriptor::Stream(id)) as RawFd)
    }
}
