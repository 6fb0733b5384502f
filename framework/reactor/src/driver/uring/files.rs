//! Direct descriptors for the sockets that send most, which spare the kernel a lookup.
//!
//! A socket keeps its plain descriptor, and its slot in the core's table is its slot here.

use io_uring::IoUring;
use rustix::process::{Resource, getrlimit};

use crate::driver::Target;

/// Registering and releasing cost about as much as this many sends save.
const SENDS_BEFORE_DIRECT: u8 = 32;
/// Each entry takes 8 bytes of kernel memory. Sockets in later slots stay plain.
const SLOTS_MAX: u64 = 32_768;
const DIRECT: u8 = u8::MAX;

#[derive(Default)]
pub(super) struct Files {
    /// By slot: the count of sends, or `DIRECT`. Empty if there is no table.
    sends: Box<[u8]>,
}

impl Files {
    /// Not for kernels before 6.13, where one pending operation keeps released sockets open.
    pub(super) fn register(ring: &IoUring) -> Self {
        let slots = getrlimit(Resource::Nofile).current.unwrap_or(SLOTS_MAX).min(SLOTS_MAX);
        match ring.submitter().register_files_sparse(slots as u32) {
            Ok(()) => Self { sends: vec![0; slots as usize].into() },
            Err(_) => Self::default(),
        }
    }

    /// Counts a send, and tells whether it can name the socket by its slot.
    #[inline]
    pub(super) fn is_direct(&mut self, ring: &IoUring, target: Target) -> bool {
        let Some(sends) = self.sends.get_mut(target.slot as usize) else { return false };
        if *sends < SENDS_BEFORE_DIRECT {
            *sends += 1;
        } else if *sends != DIRECT {
            let registered = ring.submitter().register_files_update(target.slot, &[target.fd]);
            *sends = if registered.is_ok() { DIRECT } else { 0 };
        }
        *sends == DIRECT
    }

    /// Drops the table's reference, which would keep the socket open.
    pub(super) fn release(&mut self, ring: &IoUring, slot: u32) {
        if self.sends.get_mut(slot as usize).map(std::mem::take) == Some(DIRECT) {
            // Emptying a slot allocates nothing, and so does not fail.
            let _ = ring.submitter().register_files_update(slot, &[-1]);
        }
    }

    /// Drops all references now, since the kernel tears a ring down only later.
    pub(super) fn release_all(&mut self, ring: &IoUring) {
        if !std::mem::take(&mut self.sends).is_empty() {
            let _ = ring.submitter().unregister_files();
        }
    }
}
