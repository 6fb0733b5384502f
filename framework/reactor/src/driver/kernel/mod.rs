//! The real clocks and socket calls, shared by io_uring and epoll.

mod files;

use std::io;
use std::net::{Shutdown, SocketAddr};
use std::os::fd::{BorrowedFd, FromRawFd, IntoRawFd, RawFd};
use std::time::{Duration, SystemTime};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::net::{SendFlags, SocketFlags};
use rustix::time::ClockId;
use socket2::{Domain, SockAddr, SockRef, Socket, Type};

pub(crate) use self::files::{Disk, KernelFile};
use super::Host;
use crate::storage::{Directory, OpenFile};
use crate::time::Instant;

pub(crate) struct Kernel;

/// Borrows a descriptor of the socket table for one call.
pub(super) fn borrow<T>(fd: RawFd, call: impl FnOnce(BorrowedFd<'_>) -> T) -> T {
    // SAFETY: The socket table owns each descriptor that it passes, and closes it last.
    call(unsafe { BorrowedFd::borrow_raw(fd) })
}

fn with_socket<T>(fd: RawFd, call: impl FnOnce(&Socket) -> T) -> T {
    borrow(fd, |fd| call(&SockRef::from(&fd)))
}

/// A dual-stack listener reports IPv4 peers in their IPv6 form, which nobody expects.
fn internet(address: &SockAddr) -> io::Result<SocketAddr> {
    let mut address = address.as_socket().ok_or(io::ErrorKind::Unsupported)?;
    address.set_ip(address.ip().to_canonical());
    Ok(address)
}

impl Host for Kernel {
    #[inline]
    fn now(&self) -> Instant {
        let time = rustix::time::clock_gettime(ClockId::Monotonic);
        Instant::from_nanos(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
    }

    fn system_time(&self) -> SystemTime {
        SystemTime::now()
    }

    fn accept(&self, listener: RawFd) -> io::Result<RawFd> {
        let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
        Ok(borrow(listener, |listener| rustix::net::accept_with(listener, flags))?.into_raw_fd())
    }

    fn connect(&self, address: SocketAddr) -> io::Result<RawFd> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
        socket.set_tcp_nodelay(true)?;
        match socket.connect(&address.into()) {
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
