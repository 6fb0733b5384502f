//! Wakers that are a task's id and nothing more: free to make, clone and drop, on any thread.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::task::{RawWaker, RawWakerVTable, Waker};

use anser_pool::Id;

use crate::core::try_with_core;
use crate::mailbox::Mailbox;

thread_local! {
    /// The task that this thread is running.
    static RUNNING: Cell<Option<Id>> = const { Cell::new(None) };
    /// The waker of a combinator or executor that polls in that task's stead.
    /// Its `Scope` takes it back, and without a destructor it works in those of others.
    static FOREIGN: ManuallyDrop<Cell<Option<Waker>>> = const { ManuallyDrop::new(Cell::new(None)) };
    /// Whether `FOREIGN` is set, which cannot be read without taking it.
    static HAS_FOREIGN: Cell<bool> = const { Cell::new(false) };
}

static VTABLE: RawWakerVTable =
    RawWakerVTable::new(|id| RawWaker::new(id, &VTABLE), wake, wake, |_| ());

#[inline]
pub(crate) fn of(task: Id) -> Waker {
    // SAFETY: The data is never dereferenced, and `wake` may be called on any thread.
    unsafe { Waker::new(std::ptr::without_provenance(task.to_bits() as usize), &VTABLE) }
}

fn wake(data: *const ()) {
    let task = Id::from_bits(data.addr() as u64);
    let here = try_with_core(|core| {
        let here = core.seat.number() == task.core();
        if here {
            core.scheduler.wake_id(task);
        }
        here
    });
    if here != Some(true) {
        Mailbox::of(task.core()).wake(task);
    }
}

/// Notes which task is running, and returns the one that was.
#[inline]
pub(crate) fn set_running(task: Option<Id>) -> Option<Id> {
    RUNNING.replace(task)
}

#[inline]
pub(crate) fn running() -> Option<Id> {
    RUNNING.get()
}

#[inline]
fn is_own(waker: &Waker) -> bool {
    std::ptr::eq(waker.vtable(), &VTABLE)
        && RUNNING.get() == Some(Id::from_bits(waker.data().addr() as u64))
}

/// A clone of `waker`, unless it is the running task's own, which needs no storing.
#[inline]
pub(crate) fn foreign(waker: &Waker) -> Option<Waker> {
    (!is_own(waker)).then(|| waker.clone())
}

/// The waker that resumes the coroutine that is running, if it parks.
#[inline]
pub(crate) fn current() -> Waker {
    if HAS_FOREIGN.get()
        && let Some(waker) = replace_foreign(None)
    {
        replace_foreign(Some(waker.clone()));
        return waker;
    }
    RUNNING.get().map_or_else(|| Waker::noop().clone(), of)
}

/// While it lives, [`current`] is the waker that it was given.
pub(crate) struct Scope {
    /// What to put back, if anything changed.
    outer: Option<Option<Waker>>,
}

impl Scope {
    #[inline]
    pub(crate) fn enter(waker: &Waker) -> Self {
        Self::with(foreign(waker))
    }

    /// Goes back to the running task's own waker.
    #[inline]
    pub(crate) fn own() -> Self {
        Self::with(None)
    }

    #[inline]
    fn with(waker: Option<Waker>) -> Self {
        Self { outer: (waker.is_some() || HAS_FOREIGN.get()).then(|| replace_foreign(waker)) }
    }
}

impl Drop for Scope {
    #[inline]
    fn drop(&mut self) {
        if let Some(outer) = self.outer.take() {
            replace_foreign(outer);
        }
    }
}

fn replace_foreign(waker: Option<Waker>) -> Option<Waker> {
    HAS_FOREIGN.set(waker.is_some());
    FOREIGN.with(|foreign| foreign.replace(waker))
}
