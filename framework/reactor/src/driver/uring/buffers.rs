//! A ring of receive buffers lent to the kernel, which picks one only when data arrives.
//!
//! A filled buffer leaves the ring for good and the pool replaces it, so neither slow peers
//! nor slow handlers can drain the ring. It starts small and grows when it runs dry.

use std::alloc::{self, Layout};
use std::io;
use std::ptr::NonNull;

use anser_pool::{Buffer, Lease};
use io_uring::Submitter;
use io_uring::types::BufRingEntry;
use rustix::mm::{Advice, madvise};

/// A buffer's id carries its group in the top bit, since completions do not name the group.
pub(super) const GROUP_SHIFT: u32 = 15;

const STARTING_BYTES: usize = 64 << 10;

pub(super) struct BufferRing {
    entries: NonNull<BufRingEntry>,
    /// By buffer id; as many as there are entries.
    lent: Box<[Option<Buffer>]>,
    vacant: Vec<u16>,
    tail: u16,
    /// How many buffers to keep in the ring.
    wanted: usize,
    group: u16,
    buffer_size: usize,
}

impl BufferRing {
    /// Makes an empty ring of `count` entries, a power of two, that starts nearly empty.
    pub(super) fn new(group: u16, count: u16, buffer_size: usize) -> Self {
        let layout = layout(count.into());
        // SAFETY: The layout is not empty.
        let entries = NonNull::new(unsafe { alloc::alloc_zeroed(layout) }.cast());
        Self {
            entries: entries.unwrap_or_else(|| alloc::handle_alloc_error(layout)),
            lent: (0..count).map(|_| None).collect(),
            vacant: (0..count).rev().collect(),
            tail: 0,
            wanted: STARTING_BYTES.div_ceil(buffer_size).max(2).min(count.into()),
            group,
            buffer_size,
        }
    }

    /// # Safety
    ///
    /// `self` is not dropped while a receive on that io_uring may still pick a buffer.
    pub(super) unsafe fn register(&self, submitter: &Submitter<'_>) -> io::Result<()> {
        let (address, count) = (self.entries.as_ptr() as u64, self.lent.len() as u16);
        // SAFETY: The entries are page-aligned, and live long enough by the caller's promise.
        unsafe { submitter.register_buf_ring_with_flags(address, count, self.group, 0) }
    }

    /// Takes the buffer that a completion names.
    ///
    /// # Safety
    ///
    /// The kernel has finished with buffer `id`, and wrote `filled` bytes to it.
    #[inline]
    pub(super) unsafe fn take(&mut self, id: u16, filled: usize) -> Lease {
        let id = id % (1 << GROUP_SHIFT);
        let mut buffer = self.lent[usize::from(id)].take().expect("the kernel names a lent buffer");
        self.vacant.push(id);
        // SAFETY: The caller's promise; the kernel writes no more than the entry's length.
        unsafe { buffer.set_len(filled) };
        buffer.freeze()
    }

    /// Frees the pages behind the lent buffers, which cannot themselves be taken back.
    ///
    /// # Safety
    ///
    /// The kernel has written to none of them since it was lent, and does not meanwhile.
    pub(super) unsafe fn release_pages(&mut self) {
        let page_size = rustix::param::page_size();
        for buffer in self.lent.iter_mut().flatten() {
            let room = buffer.spare_capacity_mut();
            let before = room.as_ptr().align_offset(page_size).min(room.len());
            let pages = &mut room[before..];
            let size = pages.len() / page_size * page_size;
            // SAFETY: These whole pages lie in the spare room of a buffer that we own, and by the
            // caller's promise they hold nothing. A refusal only leaves them resident.
            let _ = unsafe { madvise(pages.as_mut_ptr().cast(), size, Advice::LinuxDontNeed) };
        }
    }

    #[inline]
    pub(super) fn refill(&mut self) {
        if self.vacant.len() == self.lent.len() {
            self.wanted = (self.wanted * 2).min(self.lent.len());
        }
        let tail_before = self.tail;
        while self.lent.len() - self.vacant.len() < self.wanted
            && let Some(id) = self.vacant.pop()
        {
            let buffer = self.lent[usize::from(id)].insert(Buffer::with_capacity(self.buffer_size));
            let address = buffer.spare_capacity_mut().as_mut_ptr();
            let index = usize::from(self.tail) & (self.lent.len() - 1);
            // SAFETY: The index is in bounds. Fewer buffers are lent than there are entries, so
            // the kernel is done with this one. The setters spare the tail, which overlays it.
            let entry = unsafe { self.entries.add(index).as_mut() };
            entry.set_addr(address as u64);
            entry.set_len(self.buffer_size as u32);
            entry.set_bid(self.group << GROUP_SHIFT | id);
            self.tail = self.tail.wrapping_add(1);
        }
        if self.tail != tail_before {
            // SAFETY: This is the ring's first entry, and all up to the tail are filled in.
            unsafe { BufRingEntry::publish_tail(self.entries.as_ptr(), self.tail) };
        }
    }
}

impl Drop for BufferRing {
    fn drop(&mut self) {
        // SAFETY: `new` allocated with this layout, and by `register` the kernel is done with it.
        unsafe { alloc::dealloc(self.entries.as_ptr().cast(), layout(self.lent.len())) };
    }
}

fn layout(count: usize) -> Layout {
    Layout::from_size_align(count * size_of::<BufRingEntry>(), rustix::param::page_size())
        .expect("a page's size is a power of two")
        .pad_to_align()
}
