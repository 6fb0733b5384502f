//! The pipe through which one core splices between sockets.
//!
//! It is empty between calls: what the second socket does not take is read back out. So one pipe
//! serves all connections, and no byte is stranded if forwarding is given up.

use std::os::fd::{BorrowedFd, OwnedFd};

use anser_pool::{Buffer, Lease};
use rustix::io::{Errno, read};
use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};

use crate::driver::Spliced;

const CAPACITY: usize = 256 << 10;

pub(super) struct Pipe {
    outlet: OwnedFd,
    inlet: OwnedFd,
}

impl Pipe {
    pub(super) fn new() -> Option<Self> {
        let (outlet, inlet) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK).ok()?;
        // A user who is over the quota for pipes keeps a smaller one, which only takes more calls.
        let _ = fcntl_setpipe_size(&inlet, CAPACITY);
        Some(Self { outlet, inlet })
    }

    pub(super) fn carry(&self, from: BorrowedFd<'_>, to: BorrowedFd<'_>) -> Result<Spliced, i32> {
        let flags = SpliceFlags::MOVE | SpliceFlags::NONBLOCK;
        let taken = match splice(from, None, &self.inlet, None, CAPACITY, flags) {
            Ok(0) | Err(Errno::INVAL | Errno::NOMEM) => return Err(libc::EAGAIN),
            taken => taken.map_err(Errno::raw_os_error)?,
        };
        let sent = splice(&self.outlet, None, to, None, taken, flags).map_err(Errno::raw_os_error);
        Ok(Spliced { sent, rest: self.empty(taken - sent.unwrap_or(0)) })
    }

    fn empty(&self, count: usize) -> Lease {
        if count == 0 {
            return Lease::new();
        }
        let mut rest = Buffer::with_capacity(count);
        let filled = read(&self.outlet, rest.spare_capacity_mut()).map(|(filled, _)| filled.len());
        assert_eq!(filled, Ok(count), "a pipe gives all that it holds in one read");
        // SAFETY: The kernel wrote that many bytes, within the room given.
        unsafe { rest.set_len(count) };
        rest.freeze()
    }
}
