//! The simulated clocks, jobs and socket calls.

use std::cell::Cell;
use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{OwnedFd, RawFd};
use std::time::{Duration, SystemTime};

use super::Faults;
use super::files::SimulatedDisk;
use super::tcp::State;
use super::world::{Happening, World, with_world};
use crate::driver::{Host, Resolver, Spliced};
use crate::storage::{Directory, OpenFile};
use crate::time::Instant;
use crate::{Address, Datagram, SocketOption};

/// Every run begins on 1 January 2030, at midnight UTC.
const CALENDAR_START: Duration = Duration::from_secs(1_893_456_000);
/// The longest that a job takes, stalls aside.
const JOB_TIME_MAX: Duration = Duration::from_millis(3);
/// The most that one call splices, or sends of a file.
const DIRECT_MAX: usize = 64 << 10;

#[derive(Default)]
pub(super) struct SimulatedHost {
    /// Handlers take no virtual time, so a core is busy only by [`Faults::OVERLOAD`].
    overloaded_since: Cell<Option<Instant>>,
    thread_time: Cell<Duration>,
}

pub(super) fn calendar_time() -> SystemTime {
    SystemTime::UNIX_EPOCH + CALENDAR_START + with_world(|world| world.now - world.began)
}

fn call<T>(action: impl FnOnce(&mut World) -> Result<T, i32>) -> io::Result<T> {
    with_world(action).map_err(io::Error::from_raw_os_error)
}

fn no_descriptors() -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, "the simulator has no real descriptors")
}

impl Host for SimulatedHost {
    fn now(&self) -> Instant {
        with_world(|world| world.now)
    }

    fn system_time(&self) -> SystemTime {
        calendar_time()
    }

    fn thread_time(&self) -> Duration {
        let (now, changes) = with_world(|world| (world.now, world.dice.strikes(Faults::OVERLOAD)));
        let since = self.overloaded_since.get();
        self.overloaded_since.set((since.is_some() != changes).then_some(now));
        self.thread_time.update(|time| time + (now - since.unwrap_or(now)));
        self.thread_time.get()
    }

    fn offload(&self, job: Box<dyn FnOnce() + Send>) -> Option<Box<dyn FnOnce() + Send>> {
        with_world(|world| world.plan(JOB_TIME_MAX, Happening::Job(job)));
        None
    }

    fn accept(&self, listener: RawFd) -> io::Result<RawFd> {
        call(|world| {
            let accepted = world.accept(listener);
            world.record("accept", (listener, accepted));
            accepted
        })
    }

    fn connect(&self, address: &Address) -> io::Result<RawFd> {
        call(|world| {
            let address = match address {
                Address::Ip(address) => *address,
                Address::Unix(path) => world.names.find_path(path).ok_or(libc::ENOENT)?,
            };
            let fd = world.connect(address);
            world.record("connect", (fd, address));
            Ok(fd)
        })
    }

    fn connect_result(&self, fd: RawFd) -> io::Result<()> {
        call(|world| world.stream(fd).and_then(|id| world.end(id).error.take().map_or(Ok(()), Err)))
    }

    fn peer_addr(&self, fd: RawFd) -> io::Result<SocketAddr> {
        call(|world| {
            let id = world.ip_stream(fd)?;
            let connected = world.end(id).state == State::Established;
            connected.then(|| world.end(id.peer()).address).ok_or(libc::ENOTCONN)
        })
    }

    fn local_addr(&self, fd: RawFd) -> io::Result<SocketAddr> {
        call(|world| world.local_addr(fd))
    }

    fn has_input(&self, fd: RawFd) -> bool {
        with_world(|world| world.is_readable(fd))
    }

    fn unacknowledged(&self, fd: RawFd) -> usize {
        with_world(|world| world.stream(fd).map_or(0, |id| world.unacknowledged(id)))
    }

    fn send_with_more(&self, fd: RawFd, bytes: &[u8]) -> Result<usize, i32> {
        with_world(|world| world.send(fd, [bytes].into_iter(), bytes.len()))
    }

    fn send_file(&self, fd: RawFd, file: &dyn OpenFile, at: u64, len: usize) -> Result<usize, i32> {
        let bytes = file.read(at, len.min(DIRECT_MAX)).map_err(|_| libc::EINVAL)?;
        if bytes.is_empty() { Ok(0) } else { self.send_with_more(fd, &bytes) }
    }

    fn splice(&self, from: RawFd, to: RawFd) -> Result<Spliced, i32> {
        with_world(|world| {
            let id = world.stream(from)?;
            let bytes =
                if world.is_readable(from) { world.read(id, DIRECT_MAX)? } else { Vec::new() };
            world.record("spliced", (from, bytes.len()));
            if bytes.is_empty() {
                return Err(libc::EAGAIN);
            }
            let sent = world.send(to, [&bytes[..]].into_iter(), bytes.len());
            Ok(Spliced { sent, rest: bytes[sent.unwrap_or(0)..].into() })
        })
    }

    fn bind_udp(&self, address: SocketAddr) -> io::Result<RawFd> {
        call(|world| world.bind_udp(address, 1, false).map(|(_, fds)| fds[0]))
    }

    fn connect_udp(&self, fd: RawFd, peer: SocketAddr) -> io::Result<()> {
        call(|world| world.port(fd).map(|port| port.peer = Some(peer)).ok_or(libc::EBADF))
    }

    fn recv_datagrams(&self, fd: RawFd, into: &mut VecDeque<Datagram>) -> io::Result<bool> {
        call(|world| world.recv_datagrams(fd, into))
    }

    fn send_datagram(&self, fd: RawFd, bytes: &[u8], to: Option<SocketAddr>) -> io::Result<()> {
        call(|world| world.send_datagram(fd, bytes, to))
    }

    fn set_option(&self, fd: RawFd, _: SocketOption) -> io::Result<()> {
        call(|world| world.check_open(fd))
    }

    fn adopt(&self, _: OwnedFd) -> io::Result<RawFd> {
        Err(no_descriptors())
    }

    fn duplicate(&self, _: RawFd) -> io::Result<OwnedFd> {
        Err(no_descriptors())
    }

    fn resolver(&self) -> Resolver {
        super::names::resolve
    }

    fn file_system(&self) -> &'static dyn Directory {
        &SimulatedDisk
    }

    fn shut_output(&self, fd: RawFd) {
        with_world(|world| {
            world.record("shut down", fd);
            if let Ok(id) = world.stream(fd) {
                world.shut_output(id);
            }
        });
    }

    fn close(&self, fd: RawFd, reset: bool) {
        with_world(|world| {
            world.record(if reset { "reset" } else { "close" }, fd);
            if world.rings.holds(fd) {
                world.note_breach(format!("descriptor {fd} was closed before it was released"));
            }
            world.close(fd, reset);
        });
    }
}
