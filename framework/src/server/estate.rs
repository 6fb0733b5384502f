//! The sockets that a process is given as it starts, and those that it keeps for an heir.

use std::io;
use std::os::fd::OwnedFd;

use socket2::{Socket, Type};

use super::bind::Place;
use crate::net::Address;

/// The descriptors that each worker serves for one address.
pub(super) type Hands = Vec<Vec<OwnedFd>>;

#[derive(Default)]
pub(super) struct Estate {
    /// From systemd or a predecessor, until an address claims them.
    pub(super) inherited: Vec<Group>,
    /// All that has been bound or claimed, in order.
    pub(super) held: Vec<Group>,
    /// Whether an heir may want those.
    pub(super) is_kept: bool,
}

/// The sockets on one address: those of `SO_REUSEPORT`, or a single one.
pub(super) struct Group {
    pub(super) address: Address,
    pub(super) kind: Type,
    pub(super) origin: Origin,
    pub(super) sockets: Vec<Socket>,
}

/// How a group came by its address. The numbers pass between releases, so they must stay.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Named = 0,
    /// The kernel picked its port.
    Picked = 1,
    /// systemd opened it.
    Activated = 2,
    /// The program opened it, as its heir will.
    Adopted = 3,
}

impl Estate {
    /// Takes the first inherited group that binding `place` could have given.
    pub(super) fn claim(&mut self, place: &Place, kind: Type) -> Option<Group> {
        let index = self.inherited.iter().position(|group| group.is_at(place, kind))?;
        Some(self.inherited.remove(index))
    }

    /// Closes what no address has claimed, and what no heir will.
    pub(super) fn settle(&mut self) {
        self.inherited.clear();
        self.held.retain(|group| self.is_kept && group.origin != Origin::Adopted);
    }
}

impl Group {
    pub(super) fn new(origin: Origin, sockets: Vec<Socket>) -> io::Result<Self> {
        let address = Address::from_kernel(&sockets[0].local_addr()?);
        let address = address.ok_or(io::ErrorKind::Unsupported)?;
        Ok(Self { address, kind: sockets[0].r#type()?, origin, sockets })
    }

    pub(super) fn is_at(&self, place: &Place, kind: Type) -> bool {
        let same_address = match self.address {
            Address::Ip(own) => place.ips().iter().any(|wanted| match self.origin {
                Origin::Picked if wanted.port() == 0 => wanted.ip() == own.ip(),
                _ => *wanted == own,
            }),
            Address::Unix(_) => place.address().as_ref() == Some(&self.address),
        };
        self.kind == kind && same_address
    }

    /// Copies of the sockets that each worker serves.
    ///
    /// Every socket is served and every worker has one, whichever are more. An heir with more
    /// workers opens no further sockets, because the clients on those would be lost if it failed.
    pub(super) fn deal(&self, workers: usize) -> io::Result<Hands> {
        let count = self.sockets.len();
        let hand = |worker: usize| {
            let hand = worker * count / workers..((worker + 1) * count).div_ceil(workers);
            self.sockets[hand].iter().map(|socket| socket.try_clone().map(OwnedFd::from)).collect()
        };
        (0..workers).map(hand).collect()
    }
}
