//! Pages that never move, cut into equal slots, for task frames and other small records.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::pin::Pin;
use std::ptr::NonNull;

use crate::upkeep;

/// A box in this thread's frame pool: no allocation and no overhead for each value.
///
/// Values over 32 KiB, or aligned beyond 64 bytes, come from the global allocator.
pub struct Pooled<T: ?Sized>(NonNull<T>, PhantomData<T>);

impl<T> Pooled<T> {
    /// Moves `value` into the pool.
    #[inline]
    pub fn new(value: T) -> Self {
        let slot = acquire(Layout::new::<T>()).cast::<T>();
        // SAFETY: The slot is unused and fits a `T`.
        unsafe { slot.write(value) };
        Self(slot, PhantomData)
    }
}

impl<T: ?Sized> Pooled<T> {
    /// Pins the value where it lies.
    #[inline]
    pub fn into_pin(this: Self) -> Pin<Self> {
        // SAFETY: The value never moves, and its slot is reused only after it is dropped.
        unsafe { Pin::new_unchecked(this) }
    }

    /// Gives up ownership. With [`from_raw`](Self::from_raw) this makes trait objects.
    #[inline]
    pub fn into_raw(this: Self) -> NonNull<T> {
        ManuallyDrop::new(this).0
    }

    /// Takes ownership back.
    ///
    /// # Safety
    ///
    /// `value` came from [`into_raw`](Self::into_raw) on this thread, at most with an
    /// unsizing coercion since, and is taken back once.
    #[inline]
    pub unsafe fn from_raw(value: NonNull<T>) -> Self {
        Self(value, PhantomData)
    }
}

impl<T: ?Sized> Deref for Pooled<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: We own a live value.
        unsafe { self.0.as_ref() }
    }
}

impl<T: ?Sized> DerefMut for Pooled<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: We own a live value.
        unsafe { self.0.as_mut() }
    }
}

impl<T: ?Sized> Unpin for Pooled<T> {}

impl<T: ?Sized> Drop for Pooled<T> {
    #[inline]
    fn drop(&mut self) {
        /// Frees the slot even if the value's destructor panics.
        struct Vacate(NonNull<u8>, Layout);

        impl Drop for Vacate {
            #[inline]
            fn drop(&mut self) {
                // SAFETY: `new` acquired the slot with this layout, and its value is gone.
                unsafe { release(self.0, self.1) };
            }
        }

        let _vacate = Vacate(self.0.cast(), Layout::for_value::<T>(self));
        // SAFETY: We own the value and never use it again.
        unsafe { self.0.drop_in_place() };
    }
}

/// Pages are aligned to their size, so that a slot's address leads to its page.
const PAGE: Layout = match Layout::from_size_align(256 << 10, 256 << 10) {
    Ok(layout) => layout,
    Err(_) => unreachable!(),
};
const SLOT_SIZE_MAX: usize = 32 << 10;
const CLASSES: usize = size_class(SLOT_SIZE_MAX).0 + 1;

type Link = Cell<Option<NonNull<Page>>>;

/// The head of a page; its slots follow.
#[repr(align(64))]
struct Page {
    /// Neighbours among this class's pages that have room.
    previous: Link,
    next: Link,
    /// Slots that were used, each holding the link to the next.
    vacant: Cell<Option<NonNull<u8>>>,
    /// The offset of the first slot never used. Memory past it is not yet resident.
    untouched: Cell<usize>,
    live: Cell<usize>,
}

thread_local! {
    /// For each class, the first of its pages that have room.
    static ROOMY: [Link; CLASSES] = const { [const { Cell::new(None) }; CLASSES] };
    static LIVE: Cell<usize> = const { Cell::new(0) };
}

pub(crate) fn live() -> usize {
    LIVE.get()
}

/// The class and slot size: steps of 8 bytes up to 128, then four to each doubling.
///
/// Rounding up to a power-of-two step keeps a size a multiple of its alignment.
#[inline]
const fn size_class(size: usize) -> (usize, usize) {
    if size <= 128 {
        let steps = if size == 0 { 1 } else { size.div_ceil(8) };
        return (steps - 1, steps * 8);
    }
    let doubling = (size - 1).ilog2() as usize;
    let step = 1 << (doubling - 2);
    let steps = size.div_ceil(step);
    (16 + (doubling - 7) * 4 + (steps - 5), steps * step)
}

/// The layout that a value really takes, and whether it lies in a page.
#[inline]
fn placement(layout: Layout) -> (Layout, bool) {
    // An empty value takes one unit of its alignment.
    let size = layout.size().max(layout.align());
    let layout = Layout::from_size_align(size, layout.align()).expect("a type's own layout");
    // Outside pages, the sanitizer sees each use of a frame after its release.
    let paged = !cfg!(anser_sanitize);
    (layout, paged && size <= SLOT_SIZE_MAX && layout.align() <= align_of::<Page>())
}

#[inline]
fn acquire(layout: Layout) -> NonNull<u8> {
    LIVE.set(LIVE.get() + 1);
    let (layout, paged) = placement(layout);
    if !paged {
        return allocate(layout);
    }
    let (class, size) = size_class(layout.size());
    ROOMY.with(|roomy| {
        let list = &roomy[class];
        let start = list.get().unwrap_or_else(|| add_page(list));
        // SAFETY: Listed pages are live.
        let page = unsafe { start.as_ref() };
        let slot = if let Some(slot) = page.vacant.get() {
            // SAFETY: `release` wrote the link, and nothing touches a vacant slot.
            page.vacant.set(unsafe { slot.cast().read() });
            slot
        } else {
            let offset = page.untouched.replace(page.untouched.get() + size);
            // SAFETY: A listed page with no vacant slot has an untouched one.
            unsafe { start.cast::<u8>().add(offset) }
        };
        page.live.set(page.live.get() + 1);
        if page.is_full(size) {
            page.unlink(list);
        }
        slot
    })
}

/// # Safety
///
/// This thread acquired `slot` with `layout`, and nobody uses it again.
#[inline]
unsafe fn release(slot: NonNull<u8>, layout: Layout) {
    LIVE.set(LIVE.get() - 1);
    let (layout, paged) = placement(layout);
    if !paged {
        // SAFETY: `acquire` took it from the allocator with this layout.
        return unsafe { alloc::dealloc(slot.as_ptr(), layout) };
    }
    let (class, size) = size_class(layout.size());
    // SAFETY: The slot lies in a page that is aligned to its size.
    let start = unsafe { slot.sub(slot.addr().get() % PAGE.size()) }.cast::<Page>();
    // SAFETY: A page lives as long as any of its slots.
    let page = unsafe { start.as_ref() };
    ROOMY.with(|roomy| {
        let list = &roomy[class];
        if page.is_full(size) {
            link(start, list);
        }
        // SAFETY: The slot is unused, and every slot is large and aligned enough for a link.
        unsafe { slot.cast().write(page.vacant.replace(Some(slot))) };
        page.live.set(page.live.get() - 1);
        // The last page with room stays, or a lone task would allocate a page each time.
        let needed = page.previous.get().is_none() && page.next.get().is_none();
        if page.live.get() == 0 && (!needed || upkeep::exited()) {
            // SAFETY: It is listed and empty.
            unsafe { free_page(start, list) };
        }
    });
}

pub(crate) fn free_empty_pages() {
    ROOMY.with(|roomy| {
        for list in roomy {
            let mut cursor = list.get();
            while let Some(start) = cursor {
                // SAFETY: Listed pages are live.
                let page = unsafe { start.as_ref() };
                cursor = page.next.get();
                if page.live.get() == 0 {
                    // SAFETY: It is listed and empty.
                    unsafe { free_page(start, list) };
                }
            }
        }
    });
}

impl Page {
    #[inline]
    fn is_full(&self, slot_size: usize) -> bool {
        self.vacant.get().is_none() && self.untouched.get() + slot_size > PAGE.size()
    }

    fn unlink(&self, list: &Link) {
        let (previous, next) = (self.previous.take(), self.next.take());
        // SAFETY: A listed page's neighbours are listed, and listed pages are live.
        unsafe {
            previous.map_or(list, |previous| &previous.as_ref().next).set(next);
            if let Some(next) = next {
                next.as_ref().previous.set(previous);
            }
        }
    }
}

/// Puts a live page that is in no list at the front of `list`.
fn link(start: NonNull<Page>, list: &Link) {
    // SAFETY: Both callers pass a live page, and listed pages are live.
    unsafe {
        start.as_ref().next.set(list.get());
        if let Some(first) = list.replace(Some(start)) {
            first.as_ref().previous.set(Some(start));
        }
    }
}

#[cold]
fn add_page(list: &Link) -> NonNull<Page> {
    upkeep::note_allocation();
    let start = allocate(PAGE).cast::<Page>();
    let page = Page {
        previous: Cell::new(None),
        next: Cell::new(None),
        vacant: Cell::new(None),
        untouched: Cell::new(size_of::<Page>()),
        live: Cell::new(0),
    };
    // SAFETY: The allocation is new, and larger and more aligned than its head.
    unsafe { start.write(page) };
    link(start, list);
    start
}

/// # Safety
///
/// The page is in `list` and has no live slot.
#[cold]
unsafe fn free_page(start: NonNull<Page>, list: &Link) {
    upkeep::note_freed(PAGE.size());
    // SAFETY: The page is live until here, and `add_page` allocated it with this layout.
    unsafe {
        start.as_ref().unlink(list);
        alloc::dealloc(start.as_ptr().cast(), PAGE);
    }
}

fn allocate(layout: Layout) -> NonNull<u8> {
    // SAFETY: Neither a page nor a `placement` is empty.
    NonNull::new(unsafe { alloc::alloc(layout) })
        .unwrap_or_else(|| alloc::handle_alloc_error(layout))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_size_has_one_class_that_fits_it() {
        let mut last = size_class(1);
        for size in 1..=SLOT_SIZE_MAX {
            let (class, slot) = size_class(size);
            assert!(slot >= size && slot % 8 == 0 && class < CLASSES);
            assert!((class, slot) == last || (class == last.0 + 1 && slot > last.1));
            last = (class, slot);
        }
    }

    #[test]
    fn values_keep_their_place_and_contents_across_many_pages() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut values = Vec::new();
        for round in 0..40_000_u64 {
            values.push((round, Pooled::new([round; 40])));
            if rng.u8(..3) == 0 {
                values.swap_remove(rng.usize(..values.len()));
            }
        }
        assert_eq!(live(), values.len());
        rng.shuffle(&mut values);
        assert!(values.into_iter().all(|(round, value)| *value == [round; 40]));
        assert_eq!(live(), 0);
    }

    #[test]
    fn empty_large_and_overaligned_values_are_aligned() {
        fn check<T>(make: fn() -> T) {
            let values = [(); 3].map(|()| Pooled::new(make()));
            assert!(values.iter().all(|value| value.0.is_aligned()));
        }
        #[repr(align(64))]
        struct Line;
        #[repr(align(4096))]
        struct Wide;
        check(|| Line);
        check(|| (Line, [0_u8; 130]));
        check(|| Wide);
        check(|| [0_u128; 4000]);
    }
}
