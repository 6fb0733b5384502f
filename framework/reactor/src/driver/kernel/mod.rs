//! The real clocks and socket calls, shared by io_uring and epoll.

mod datagrams;
mod files;
mod options;
mod pipe;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::net::{Shutdown, SocketAddr, ToSocketAddrs};
use std::os::fd::{BorrowedFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::time::{Duration, SystemTime};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::net::{SendFlags, SocketFlags};
use rustix::time::ClockId;
use socket2::{SockAddr, SockRef, Socket, Type};

pub(crate) use self::files::{Disk, KernelFile};
use self::pipe::Pipe;
use super::{Host, Resolver, Spliced};
use crate::storage::{Directory, OpenFile};
use crate::time::Instant;
use crate::{Address, Datagram, SocketOption};

#[derive(Default)]
pub(crate) struct Kernel {
    /// Made by the first splice.
    pipe: RefCell<Option<Pipe>>,
}

impl Kernel {
    #[inline]
    pub(crate) fn clock() -> Instant {
        let time = rustix::time::clock_gettime(ClockId::Monotonic);
        Instant::from_nanos(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
    }
}

/// Borrows a descriptor of the socket table for one call.
pub(super) fn borrow<T>(fd: RawFd, call: impl FnOnce(BorrowedFd<'_>) -> T) -> T {
    // SAFETY: The socket table owns each descriptor that it passes, and closes it last.
    call(unsafe { BorrowedFd::borrow_raw(fd) })
}

fn with_socket<T>(fd: RawFd, call: impl FnOnce(&Socket) -> T) -> T {
    borrow(fd, |fd| call(&SockRef::from(&fd)))
}

fn internet(address: &SockAddr) -> io::Result<SocketAddr> {
    let no_ip = || io::Error::new(io::ErrorKind::Unsupported, "a Unix socket has no IP address");
    address.as_socket().map(canonical).ok_or_else(no_ip)
}

/// A dual-stack socket reports IPv4 peers in their IPv6 form, which nobody expects.
fn canonical(mut address: SocketAddr) -> SocketAddr {
    address.set_ip(address.ip().to_canonical());
    address
}

impl Host for Kernel {
    #[inline]
    fn now(&self) -> Instant {
        Self::clock()
    }

    fn system_time(&self) -> SystemTime {
        SystemTime::now()
    }

    fn thread_time(&self) -> Duration {
        let running = rustix::time::clock_gettime(ClockId::ThreadCPUTime);
        // Without this a worker whose CPU is taken by something else would seem to have room.
        let statistics = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap_or_default();
        let queued = statistics.split(' ').nth(1).and_then(|nanos| nanos.parse().ok());
        Duration::try_from(running).unwrap_or_default() + Duration::from_nanos(queued.unwrap_or(0))
    }

    fn accept(&self, listener: RawFd) -> io::Result<RawFd> {
        let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
        Ok(borrow(listener, |listener| rustix::net::accept_with(listener, flags))?.into_raw_fd())
    }

    fn connect(&self, address: &Address) -> io::Result<RawFd> {
        let address = address.to_kernel()?;
        let socket = Socket::new(address.domain(), Type::STREAM.nonblocking(), None)?;
        if !address.is_unix() {
            SocketOption::TCP_DEFAULTS.into_iter().try_for_each(|it| options::set(&socket, it))?;
        }
        match socket.connect(&address) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
            _ => Ok(socket.into_raw_fd()),
        }
    }

    fn connect_result(&self, fd: RawFd) -> io::Result<()> {
        with_socket(fd, Socket::take_error)?.map_or(Ok(()), Err)
    }

    fn peer_addr(&self, fd: RawFd) -> io::Result<SocketAddr> {
        internet(&with_socket(fd, Socket::peer_addr)?)
    }

    fn local_addr(&self, fd: RawFd) -> io::Result<SocketAddr> {
        internet(&with_socket(fd, Socket::local_addr)?)
    }

    fn has_input(&self, fd: RawFd) -> bool {
        borrow(fd, |fd| {
            let mut fds = [PollFd::new(&fd, PollFlags::IN)];
            rustix::event::poll(&mut fds, Some(&Timespec::default())) == Ok(1)
        })
    }

    fn unacknowledged(&self, fd: RawFd) -> usize {
        let mut count: libc::c_int = 0;
        // SAFETY: This request writes one `int`, and on failure nothing.
        unsafe { libc::ioctl(fd, libc::TIOCOUTQ, &raw mut count) };
        count as usize
    }

    fn send_with_more(&self, fd: RawFd, bytes: &[u8]) -> Result<usize, i32> {
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL | SendFlags::MORE;
        borrow(fd, |fd| rustix::net::send(fd, bytes, flags)).map_err(Errno::raw_os_error)
    }

    fn send_file(&self, fd: RawFd, file: &dyn OpenFile, at: u64, len: usize) -> Result<usize, i32> {
        let file = file.descriptor().ok_or(libc::EINVAL)?;
        borrow(fd, |fd| rustix::fs::sendfile(fd, file, Some(&mut { at }), len))
            .map_err(Errno::raw_os_error)
    }

    fn splice(&self, from: RawFd, to: RawFd) -> Result<Spliced, i32> {
        let mut pipe = self.pipe.borrow_mut();
        if pipe.is_none() {
            *pipe = Pipe::new();
        }
        let pipe = pipe.as_ref().ok_or(libc::EAGAIN)?;
        borrow(from, |from| borrow(to, |to| pipe.carry(from, to)))
    }

    fn bind_udp(&self, address: SocketAddr) -> io::Result<RawFd> {
        Ok(std::net::UdpSocket::bind(address)?.into_raw_fd())
    }

    fn connect_udp(&self, fd: RawFd, peer: SocketAddr) -> io::Result<()> {
        with_socket(fd, |socket| socket.connect(&peer.into()))
    }

    fn recv_datagrams(&self, fd: RawFd, into: &mut VecDeque<Datagram>) -> io::Result<bool> {
        datagrams::recv_batch(fd, into)
    }

    fn send_datagram(&self, fd: RawFd, bytes: &[u8], to: Option<SocketAddr>) -> io::Result<()> {
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        borrow(fd, |fd| match to {
            Some(peer) => rustix::net::sendto(fd, bytes, flags, &peer),
            None => rustix::net::send(fd, bytes, flags),
        })?;
        Ok(())
    }

    fn set_option(&self, fd: RawFd, option: SocketOption) -> io::Result<()> {
        with_socket(fd, |socket| options::set(socket, option))
    }

    fn adopt(&self, descriptor: OwnedFd) -> io::Result<RawFd> {
        Ok(descriptor.into_raw_fd())
    }

    fn duplicate(&self, fd: RawFd) -> io::Result<OwnedFd> {
        borrow(fd, |fd| fd.try_clone_to_owned())
    }

    fn resolver(&self) -> Resolver {
        |name| name.to_socket_addrs().map(Vec::from_iter)
    }

    fn file_system(&self) -> &'static dyn Directory {
        &Disk
    }

    fn shut_output(&self, fd: RawFd) {
        // It fails only on a connection that is gone, which the next receive reports.
        let _ = with_socket(fd, |socket| socket.shutdown(Shutdown::Write));
    }

    fn close(&self, fd: RawFd, reset: bool) {
        // SAFETY: The socket table owned the descriptor, and gives it up with this call.
        let socket = unsafe { Socket::from_raw_fd(fd) };
        if reset {
            let _ = socket.set_linger(Some(Duration::ZERO));
        }
    }
}
