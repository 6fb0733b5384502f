//! The simulator's lower half: a driver and a host over a world in memory, and a machine that
//! runs real loops on them. Use it through `anser::sim`.
//!
//! Nothing here reads a real clock, iterates over a hash table or looks at an id's random
//! generation. So the seed decides all that happens.

mod audit;
mod driver;
mod faults;
mod files;
mod host;
mod machine;
mod names;
mod network;
mod panics;
mod tcp;
#[cfg(test)]
mod tests;
mod udp;
mod world;

use std::io;
use std::net::SocketAddr;
use std::ops::RangeBounds;
use std::os::fd::RawFd;
use std::time::Duration;

pub use self::faults::Faults;
use self::machine::Launch;
pub use self::machine::Machine;
pub use self::names::set_host;
use self::world::with_world;
use crate::{Address, Descriptor, Listener, Seat};

/// What a run is given besides its seed.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The faults that may strike.
    pub faults: Faults,
    /// Whether servers and jobs may panic without failing the run.
    pub allow_panics: bool,
    /// The most virtual time that the run may take.
    pub time_max: Duration,
    /// The most steps that the run may take.
    pub steps_max: u64,
    /// Whether each event goes to standard error.
    pub print_trace: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            faults: Faults::all(),
            allow_panics: false,
            time_max: Duration::from_hours(24),
            steps_max: 10_000_000,
            print_trace: false,
        }
    }
}

/// What a run that passed has to show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// A hash of every step, operation and packet, with their times. A replay has the same.
    pub trace: u64,
    /// The virtual time that the run took.
    pub elapsed: Duration,
}

/// A number in `range`, from the seed. Panics if the range is empty, or outside a simulation.
pub fn random(range: impl RangeBounds<usize>) -> usize {
    with_world(|world| world.user_rng.fork()).usize(range)
}

/// `count` bytes from the seed. Panics outside a simulation.
pub fn random_bytes(count: usize) -> Vec<u8> {
    let mut bytes = vec![0; count];
    with_world(|world| world.user_rng.fill(&mut bytes));
    bytes
}

/// Starts a core that runs until `main` has ended, and hands its result to `on_end`.
pub fn start_core(
    seat: Seat,
    name: String,
    main: impl Future<Output = io::Result<()>> + 'static,
    on_end: impl FnOnce(io::Result<()>) + 'static,
) {
    let launch = Launch { seat, name, main: Box::pin(main), on_end: Some(Box::new(on_end)) };
    with_world(|world| world.launches.push(launch));
}

/// A simulated listening socket that no core has adopted yet.
#[derive(Debug)]
pub struct Bound(Option<RawFd>);

impl Bound {
    /// Opens `count` listeners that share `address`, and returns that with its port.
    pub fn open(
        address: &Address,
        count: usize,
        share_port: bool,
    ) -> io::Result<(Address, Vec<Self>)> {
        with_world(|world| match address {
            Address::Ip(ip) => world.listen(*ip, count, share_port).map(Self::wrap),
            Address::Unix(path) => {
                let claimed = world.names.claim_path(path);
                Ok((address.clone(), Self::wrap(world.listen(claimed, count, false)?).1))
            }
        })
    }

    /// Like [`open`](Self::open), for UDP.
    pub fn open_udp(
        address: SocketAddr,
        count: usize,
        share_port: bool,
    ) -> io::Result<(Address, Vec<Self>)> {
        let bound = with_world(|world| world.bind_udp(address, count, share_port));
        bound.map(Self::wrap).map_err(io::Error::from_raw_os_error)
    }

    /// Puts it on this core's loop.
    pub fn adopt(mut self) -> io::Result<Listener> {
        Descriptor::open(|_| Ok(self.0.take().expect("only this takes the descriptor")))
            .map(Listener)
    }

    fn wrap((address, fds): (SocketAddr, Vec<RawFd>)) -> (Address, Vec<Self>) {
        (Address::Ip(address), fds.into_iter().map(Some).map(Self).collect())
    }
}

impl Drop for Bound {
    fn drop(&mut self) {
        if let Some(fd) = self.0 {
            world::WORLD
                .with_borrow_mut(|world| world.as_mut().map(|world| world.close(fd, false)));
        }
    }
}
