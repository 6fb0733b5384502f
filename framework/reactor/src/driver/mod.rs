//! The seam between the loop and the world.
//!
//! A [`Driver`] turns operations into completions, and a [`Host`] makes the calls that never
//! wait. The loop has at most one operation of each kind in flight on a socket, and keeps
//! the socket's descriptor open until each has had its last completion.

#[allow(unsafe_code)]
mod epoll;
#[allow(unsafe_code)]
mod kernel;
#[allow(unsafe_code)]
mod uring;

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{OwnedFd, RawFd};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anser_pool::{ByteQueue, Lease};

pub(crate) use self::kernel::{Disk, Kernel, KernelFile};
use crate::storage::{Directory, OpenFile};
use crate::time::Instant;
use crate::{Address, Datagram, SocketOption};

/// A kernel interface that a loop can run on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DriverKind {
    /// io_uring, from Linux 6.1.
    Uring,
    /// epoll, for hosts that forbid io_uring.
    Epoll,
}

/// The sizes of one core's io_uring queues. A full queue delays work and loses none.
///
/// They are halved until they fit, if the limit on locked memory refuses them.
#[derive(Clone, Copy, Debug)]
pub struct QueueSizes {
    /// Entries in the submission queue.
    pub submissions: u16,
    /// Entries in the completion queue.
    pub completions: u16,
    /// The most 4 KiB receive buffers lent to the kernel; a quarter as many are 64 KiB.
    pub buffers: u16,
}

impl Default for QueueSizes {
    /// The queues lock about 80 KiB, so that 64 cores fit in the usual limit of 8 MiB.
    fn default() -> Self {
        Self { submissions: 512, completions: 2048, buffers: 256 }
    }
}

pub(crate) fn open(kind: DriverKind, sizes: QueueSizes) -> io::Result<Box<dyn Driver>> {
    Ok(match kind {
        DriverKind::Uring => Box::new(uring::Uring::new(sizes)?),
        DriverKind::Epoll => Box::new(epoll::Epoll::new()?),
    })
}

pub(crate) const SMALL_BUFFER_SIZE: usize = 4 << 10;
pub(crate) const LARGE_BUFFER_SIZE: usize = 64 << 10;
/// One receive operation ends once it has brought this much in small buffers.
const RECV_TOTAL_MAX: usize = 32 << 10;
/// The most pieces of an output queue that one send takes.
pub(crate) const SEND_SEGMENTS_MAX: usize = 64;

/// A socket, as its driver sees it.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub(crate) slot: u32,
    pub(crate) fd: RawFd,
}

/// The operations that may wait without end, and so can be cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Interest {
    Recv,
    Readable,
    Writable,
}

/// What the last receive on a socket suggests about the next.
#[derive(Clone, Copy, Default)]
pub(crate) struct RecvHint {
    /// It needed a large buffer.
    pub(crate) bulk: bool,
    /// It emptied the socket, so a try before the next arrival is wasted.
    pub(crate) emptied: bool,
    /// How many bytes may arrive unasked, if it was one in a run of whole messages.
    pub(crate) run_size: usize,
}

impl RecvHint {
    /// After how many bytes a multishot receive must end, or `None` if it should be single-shot.
    #[inline]
    pub(crate) fn multishot_total(self) -> Option<usize> {
        match self.bulk {
            false => Some(RECV_TOTAL_MAX),
            // In a stream a full buffer ends it, as joining two of them would cost a large copy.
            true => self.emptied.then_some(self.run_size.max(LARGE_BUFFER_SIZE)),
        }
    }
}

pub(crate) struct Completion {
    pub(crate) slot: u32,
    pub(crate) outcome: Outcome,
}

/// Errors are the kernel's numbers.
pub(crate) enum Outcome {
    /// No bytes mean the end of input. `ENOBUFS` and `ECANCELED` lose nothing.
    /// With `more`, the operation goes on.
    Received { bytes: Result<Lease, i32>, more: bool },
    /// A send never waits: it is short, or fails with `EAGAIN`.
    Sent(Result<usize, i32>),
    /// The descriptor is ready, or the wait for that was cancelled.
    Polled(Interest),
    /// A cancel did not find its operation, which may yet be in flight.
    CancelMissed,
}

pub(crate) trait Driver {
    fn recv(&mut self, target: Target, hint: RecvHint);

    /// Sends from the front of `output`, which keeps those bytes until the completion.
    fn send(&mut self, target: Target, output: &ByteQueue);

    /// Waits until the descriptor is readable or writable; it may be so already.
    fn poll(&mut self, target: Target, interest: Interest);

    /// Hastens an operation's last completion, which may still be a success.
    fn cancel(&mut self, target: Target, interest: Interest);

    /// Forgets a socket with nothing in flight. Unless it `stays_open`, it is closed next.
    fn release(&mut self, target: Target, stays_open: bool);

    /// Submits, and collects completions. With none to collect, it sleeps until there is
    /// one, the doorbell rings or the time is `until`. It may also return early.
    /// A send that takes all it was offered need not end the sleep.
    fn wait(&mut self, now: Instant, until: Instant, into: &mut Vec<Completion>) -> io::Result<()>;

    /// Whether the last wait left completions for the next.
    fn is_behind(&mut self) -> bool;

    /// Lets later sleeps go on briefly to gather completions; false if this driver cannot.
    fn enable_batching(&mut self) -> bool {
        false
    }

    /// Gives back the memory that it needs only under load.
    fn rest(&mut self) {}

    fn doorbell(&self) -> Arc<dyn Doorbell>;
}

/// Ends a driver's current or next sleep, from any thread.
pub(crate) trait Doorbell: Send + Sync {
    fn ring(&self);
}

/// What became of the bytes that a splice took from its source.
pub(crate) struct Spliced {
    pub(crate) sent: Result<usize, i32>,
    pub(crate) rest: Lease,
}

/// Looks up `HOST:PORT`, which may take long.
pub type Resolver = fn(&str) -> io::Result<Vec<SocketAddr>>;

/// The clocks, and the socket calls that never wait.
pub(crate) trait Host {
    fn now(&self) -> Instant;
    fn system_time(&self) -> SystemTime;
    /// How long this thread has run, or waited for a CPU to run on.
    fn thread_time(&self) -> Duration;
    /// Keeps `job` to run it later, or hands it back for a pool of threads.
    fn offload(&self, job: Box<dyn FnOnce() + Send>) -> Option<Box<dyn FnOnce() + Send>> {
        Some(job)
    }
    fn accept(&self, listener: RawFd) -> io::Result<RawFd>;
    /// Begins to connect. The socket becomes writable when that has ended.
    fn connect(&self, address: &Address) -> io::Result<RawFd>;
    /// Why a socket failed to connect, if it did.
    fn connect_result(&self, fd: RawFd) -> io::Result<()>;
    fn peer_addr(&self, fd: RawFd) -> io::Result<SocketAddr>;
    fn local_addr(&self, fd: RawFd) -> io::Result<SocketAddr>;
    /// Whether a receive would complete at once.
    fn has_input(&self, fd: RawFd) -> bool;
    /// The count of bytes that the kernel holds and the peer has not acknowledged.
    fn unacknowledged(&self, fd: RawFd) -> usize;
    /// Sends `bytes`, to share a packet with those of the send that follows at once.
    fn send_with_more(&self, fd: RawFd, bytes: &[u8]) -> Result<usize, i32>;
    /// Fails with `EINVAL` if the kernel cannot send from that file.
    fn send_file(&self, fd: RawFd, file: &dyn OpenFile, at: u64, len: usize) -> Result<usize, i32>;
    /// Moves input of `from` to `to`. An error is the source's; `EAGAIN` also stands for its end.
    fn splice(&self, from: RawFd, to: RawFd) -> Result<Spliced, i32>;
    fn bind_udp(&self, address: SocketAddr) -> io::Result<RawFd>;
    fn connect_udp(&self, fd: RawFd, peer: SocketAddr) -> io::Result<()>;
    /// Appends at least one datagram; true if more may be waiting.
    fn recv_datagrams(&self, fd: RawFd, into: &mut VecDeque<Datagram>) -> io::Result<bool>;
    fn send_datagram(&self, fd: RawFd, bytes: &[u8], to: Option<SocketAddr>) -> io::Result<()>;
    fn set_option(&self, fd: RawFd, option: SocketOption) -> io::Result<()>;
    /// Takes over one of the process's descriptors.
    fn adopt(&self, descriptor: OwnedFd) -> io::Result<RawFd>;
    fn duplicate(&self, fd: RawFd) -> io::Result<OwnedFd>;
    fn resolver(&self) -> Resolver;
    fn file_system(&self) -> &'static dyn Directory;
    fn shut_output(&self, fd: RawFd);
    /// Closes, with a reset that discards unsent bytes if `reset`.
    fn close(&self, fd: RawFd, reset: bool);
}
