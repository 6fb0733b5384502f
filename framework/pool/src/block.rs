//! The counted blocks of memory behind buffers and leases, cached by size.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ptr::NonNull;

use crate::upkeep;

/// Stands directly before a block's bytes.
#[repr(C, align(16))]
pub(crate) struct Header {
    /// The buffers and leases that point into the block.
    pub(crate) holders: Cell<usize>,
    /// Where the bytes that leases may see end. Those below it never change.
    pub(crate) filled: Cell<u32>,
    pub(crate) capacity: u32,
}

pub(crate) const HEADER_SIZE: usize = size_of::<Header>();
const CAPACITY_MIN: usize = 256;
const CAPACITY_MAX: usize = 1 << 31;
/// Powers of two from 256 bytes to 32 MiB.
const CLASSES: usize = 18;
/// A class takes no more spare blocks once it has this many bytes, until they are trimmed.
const SPARE_BYTES_MAX: usize = 16 << 20;
/// From this size on, glibc at first maps a block by itself.
pub(crate) const LARGE_SIZE: usize = 128 << 10;

struct Class {
    /// Spare blocks, each holding the link to the next in its first bytes.
    first: Cell<Option<NonNull<Header>>>,
    count: Cell<usize>,
    /// The least `count` since the last trim: so many blocks were not needed.
    count_min: Cell<usize>,
}

thread_local! {
    static SPARE: [Class; CLASSES] = const {
        [const { Class { first: Cell::new(None), count: Cell::new(0), count_min: Cell::new(0) } };
            CLASSES]
    };
    /// The count and capacity of allocated blocks, spare ones included.
    static ALLOCATED: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

/// Returns an empty block of at least `capacity` bytes, with one holder.
#[inline]
pub(crate) fn acquire(capacity: usize) -> NonNull<Header> {
    assert!(capacity <= CAPACITY_MAX, "a buffer holds at most 2 GiB");
    let capacity = capacity.max(CAPACITY_MIN).next_power_of_two();
    let spare = SPARE.with(|classes| classes.get(class_of(capacity))?.pop());
    let block = spare.unwrap_or_else(|| allocate(capacity));
    let header = Header { holders: Cell::new(1), filled: Cell::new(0), capacity: capacity as u32 };
    // SAFETY: The block is new or was spare, so it is ours alone, and it begins with a header.
    unsafe { block.write(header) };
    block
}

/// Gives up one hold on a block, and recycles it after the last.
///
/// # Safety
///
/// The caller holds `block`, which this thread acquired, and does not use it again.
#[inline]
pub(crate) unsafe fn release(block: NonNull<Header>) {
    // SAFETY: The caller's hold keeps the block alive.
    let header = unsafe { block.as_ref() };
    header.holders.set(header.holders.get() - 1);
    if header.holders.get() == 0 {
        // SAFETY: That was the last hold.
        unsafe { recycle(block, header.capacity as usize) };
    }
}

/// # Safety
///
/// Nobody holds `block`, and `capacity` is its own.
unsafe fn recycle(block: NonNull<Header>, capacity: usize) {
    // With no blocks kept, the sanitizer sees each use of one after its release.
    let keep = !upkeep::exited() && !cfg!(anser_sanitize);
    SPARE.with(|classes| match classes.get(class_of(capacity)) {
        Some(class) if keep && class.count.get() * capacity < SPARE_BYTES_MAX => {
            // SAFETY: The block is unused, and its bytes are large and aligned enough for a link.
            unsafe { block.add(1).cast().write(class.first.get()) };
            class.first.set(Some(block));
            class.count.set(class.count.get() + 1);
        }
        // SAFETY: The caller's promise.
        _ => unsafe { free(block, capacity) },
    });
}

/// The count and capacity of the blocks that have a holder.
pub(crate) fn live() -> (usize, usize) {
    SPARE.with(|classes| {
        classes.iter().enumerate().fold(ALLOCATED.get(), |(count, size), (index, class)| {
            (count - class.count.get(), size - class.count.get() * (CAPACITY_MIN << index))
        })
    })
}

#[cfg(target_env = "gnu")]
pub(crate) fn has_large_spares() -> bool {
    SPARE.with(|classes| classes[class_of(LARGE_SIZE)..].iter().any(|class| class.count.get() > 0))
}

pub(crate) fn trim() {
    SPARE.with(|classes| {
        for (index, class) in classes.iter().enumerate() {
            for block in (0..class.count_min.get()).map_while(|_| class.pop()) {
                // SAFETY: A spare block has no holder, and its class gives its capacity.
                unsafe { free(block, CAPACITY_MIN << index) };
            }
            class.count_min.set(class.count.get());
        }
    });
}

impl Class {
    #[inline]
    fn pop(&self) -> Option<NonNull<Header>> {
        let block = self.first.get()?;
        // SAFETY: `recycle` wrote the link, and nothing touches a spare block.
        self.first.set(unsafe { block.add(1).cast().read() });
        self.count.set(self.count.get() - 1);
        self.count_min.set(self.count_min.get().min(self.count.get()));
        Some(block)
    }
}

#[inline]
fn class_of(capacity: usize) -> usize {
    (capacity.trailing_zeros() - CAPACITY_MIN.trailing_zeros()) as usize
}

fn layout(capacity: usize) -> Layout {
    Layout::from_size_align(HEADER_SIZE + capacity, align_of::<Header>())
        .expect("capacities are far below isize::MAX")
}

#[cold]
fn allocate(capacity: usize) -> NonNull<Header> {
    upkeep::note_allocation();
    ALLOCATED.with(|all| all.update(|(count, size)| (count + 1, size + capacity)));
    // SAFETY: The layout is not empty.
    let block = unsafe { alloc::alloc(layout(capacity)) };
    NonNull::new(block.cast()).unwrap_or_else(|| alloc::handle_alloc_error(layout(capacity)))
}

/// # Safety
///
/// Nobody holds `block`, and `capacity` is its own.
#[cold]
unsafe fn free(block: NonNull<Header>, capacity: usize) {
    upkeep::note_freed(capacity);
    ALLOCATED.with(|all| all.update(|(count, size)| (count - 1, size - capacity)));
    // SAFETY: `allocate` made the block with this layout.
    unsafe { alloc::dealloc(block.as_ptr().cast(), layout(capacity)) };
}
