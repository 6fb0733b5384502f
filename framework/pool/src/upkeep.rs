//! Counting this thread's pools, and giving their spare memory back.

use std::cell::Cell;

use crate::{block, frames};

/// What this thread's pools have handed out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Buffers that a [`Buffer`](crate::Buffer) or a [`Lease`](crate::Lease) holds.
    pub buffers: usize,
    /// The capacity of those buffers.
    pub buffer_bytes: usize,
    /// Live [`Pooled`](crate::Pooled) values.
    pub frames: usize,
}

/// Counts what this thread's pools have handed out.
pub fn usage() -> Usage {
    let (buffers, buffer_bytes) = block::live();
    Usage { buffers, buffer_bytes, frames: frames::live() }
}

/// Frees the buffers that nobody has needed since the last call.
pub fn trim() {
    block::trim();
    #[cfg(target_env = "gnu")]
    if !block::has_large_spares() && FREED_LARGE.take() {
        shrink_arena();
    }
    if FREED.get() >= WORTH_RETURNING {
        FREED.set(0);
        // glibc keeps freed memory in the middle of its heap until it is asked.
        #[cfg(target_env = "gnu")]
        // SAFETY: `malloc_trim` has no preconditions.
        unsafe {
            libc::malloc_trim(0)
        };
    }
}

/// `malloc_trim` spares the top of a thread's arena. glibc gives that back only once it passes a
/// threshold, which each large free raises, up to 64 MiB. Untouched pieces push it past that.
#[cfg(target_env = "gnu")]
#[cold]
fn shrink_arena() {
    const PIECE_SIZE: usize = block::LARGE_SIZE / 8 * 7;
    // SAFETY: `malloc` has no preconditions.
    let pieces = [(); (64 << 20) / PIECE_SIZE].map(|()| unsafe { libc::malloc(PIECE_SIZE) });
    for piece in std::hint::black_box(pieces) {
        // SAFETY: It is null or came from `malloc`, and is freed once.
        unsafe { libc::free(piece) };
    }
}

const WORTH_RETURNING: usize = 128 << 10;

thread_local! {
    static FREED: Cell<usize> = const { Cell::new(0) };
    static FREED_LARGE: Cell<bool> = const { Cell::new(false) };
    static EXITED: Cell<bool> = const { Cell::new(false) };
    // The pools have no destructor themselves, which spares each use a check of its state.
    static ON_EXIT: OnExit = const { OnExit };
}

/// Arranges for the pools to be emptied when this thread ends.
pub(crate) fn note_allocation() {
    if ON_EXIT.try_with(|_| ()).is_err() {
        EXITED.set(true);
    }
}

pub(crate) fn note_freed(size: usize) {
    FREED.set(FREED.get().saturating_add(size));
    FREED_LARGE.set(FREED_LARGE.get() || size >= block::LARGE_SIZE);
}

/// Whether the pools were emptied for good, so that nothing may be kept for reuse.
#[inline]
pub(crate) fn exited() -> bool {
    EXITED.get()
}

struct OnExit;

impl Drop for OnExit {
    fn drop(&mut self) {
        EXITED.set(true);
        // The first pass marks all that is spare as unneeded.
        block::trim();
        block::trim();
        frames::free_empty_pages();
    }
}
