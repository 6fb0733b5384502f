//! How far a primitive reaches: all that differs between its one-core and its shared kind.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Waker;

/// [`OneCore`] or [`Shared`].
pub trait Reach: Storage {}

impl<S: Storage> Reach for S {}

/// The reach of a primitive that stays on the core that made it.
#[derive(Debug)]
pub enum OneCore {}

/// The reach of a primitive that any thread can use.
#[derive(Debug)]
pub enum Shared {}

/// It cannot be named outside this crate, which seals [`Reach`].
pub trait Storage: 'static {
    const CROSSES_THREADS: bool;
    type Pointer<T>: From<T> + Clone + Deref<Target = T> + Unpin;
    type Lock<T>;

    fn new_lock<T>(value: T) -> Self::Lock<T>;
    fn lock<T>(lock: &Self::Lock<T>) -> impl DerefMut<Target = T>;
}

impl Storage for OneCore {
    const CROSSES_THREADS: bool = false;
    type Pointer<T> = Rc<T>;
    type Lock<T> = RefCell<T>;

    fn new_lock<T>(value: T) -> RefCell<T> {
        RefCell::new(value)
    }

    #[inline]
    fn lock<T>(lock: &RefCell<T>) -> impl DerefMut<Target = T> {
        lock.borrow_mut()
    }
}

impl Storage for Shared {
    const CROSSES_THREADS: bool = true;
    type Pointer<T> = Arc<T>;
    type Lock<T> = Mutex<T>;

    fn new_lock<T>(value: T) -> Mutex<T> {
        Mutex::new(value)
    }

    #[inline]
    fn lock<T>(lock: &Mutex<T>) -> impl DerefMut<Target = T> {
        lock.try_lock().unwrap_or_else(|_| lock_patiently(lock))
    }
}

/// Stands back while another core is at work, so that each does a run of operations on a cache
/// line of its own. Otherwise the line changes cores for every message, and both end up asleep.
#[cold]
fn lock_patiently<T>(lock: &Mutex<T>) -> MutexGuard<'_, T> {
    for pauses in [32, 64, 128, 256] {
        (0..pauses).for_each(|_| std::hint::spin_loop());
        if let Ok(guard) = lock.try_lock() {
            return guard;
        }
    }
    lock.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The state that a primitive's handles have in common. One lock covers it and its waiters,
/// so no wake-up can fall between a check and a wait.
pub(super) struct Common<S, R: Reach>(R::Pointer<R::Lock<S>>);

impl<S, R: Reach> Common<S, R> {
    #[inline]
    pub(super) fn new(state: S) -> Self {
        Self(R::new_lock(state).into())
    }

    #[inline]
    pub(super) fn with<T>(&self, action: impl FnOnce(&mut S, &mut Wakeups) -> T) -> T {
        let mut wakeups = Wakeups::default();
        let outcome = action(&mut R::lock(&self.0), &mut wakeups);
        let Wakeups { first, rest, stale: _stale } = wakeups;
        if let Some(first) = first {
            first.wake();
        }
        if !rest.is_empty() {
            wake_all(rest);
        }
        outcome
    }
}

impl<S, R: Reach> Clone for Common<S, R> {
    #[inline]
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// Wakers to wake or drop once the lock is free, since either may run anyone's code.
#[derive(Default)]
pub(super) struct Wakeups {
    first: Option<Waker>,
    rest: Vec<Waker>,
    pub(super) stale: Option<Waker>,
}

#[cold]
fn wake_all(wakers: Vec<Waker>) {
    wakers.into_iter().for_each(Waker::wake);
}

impl Wakeups {
    /// Leaves the first wake-up to the caller.
    #[inline]
    pub(super) fn take_first(&mut self) -> Option<Waker> {
        self.first.take()
    }

    #[inline]
    pub(super) fn push(&mut self, waker: Option<Waker>) {
        match self.first {
            None => self.first = waker,
            Some(_) => self.rest.extend(waker),
        }
    }
}
