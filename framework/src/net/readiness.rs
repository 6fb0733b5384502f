//! Waiting on any descriptor.

use std::io;
use std::os::fd::AsFd;

use anser_reactor::Descriptor;

use crate::Until;

/// Watches a descriptor that its owner reads and writes: a pipe, an eventfd, a device, or
/// another library's socket.
///
/// A wait ends at once while the descriptor is ready, and may rarely end when it is not. So make
/// the descriptor non-blocking, and wait again after `WouldBlock`.
#[derive(Debug)]
pub struct Readiness(Descriptor);

impl Readiness {
    /// Watches a duplicate of `descriptor`, which keeps it open until this is dropped.
    /// The simulator has no descriptors, and fails with `Unsupported`.
    pub fn new(descriptor: impl AsFd) -> io::Result<Self> {
        Descriptor::adopt(descriptor.as_fd().try_clone_to_owned()?).map(Self)
    }

    /// Waits until a read would not block, as at the end of input or after an error.
    pub fn readable(&self) -> Until {
        self.0.readable()
    }

    /// Waits until a write would not block.
    pub fn writable(&self) -> Until {
        self.0.writable()
    }
}
