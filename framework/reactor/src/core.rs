//! One core's state, and the short borrows through which handles reach it.
//!
//! No borrow runs a user's code, destructors and wakers included: such work is put
//! off as a [`Chore`]. So spawning, writing and dropping work from anywhere.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::task::Waker;

use bytes::Bytes;

use crate::balance::Balancer;
use crate::driver::{Driver, Host};
use crate::load::Load;
use crate::local::Locals;
use crate::mailbox::Seat;
use crate::monitor::{Stamp, Tally};
use crate::operations::Operations;
use crate::socket::Sockets;
use crate::task::{Scheduler, Waiter};
use crate::time::Instant;
use crate::timers::Timers;
use crate::transform::Transform;

pub(crate) struct Core {
    pub(crate) seat: Seat,
    pub(crate) driver: Box<dyn Driver>,
    pub(crate) host: Box<dyn Host>,
    pub(crate) scheduler: Scheduler,
    pub(crate) sockets: Sockets,
    pub(crate) operations: Operations,
    pub(crate) locals: Locals,
    pub(crate) timers: Timers<Alarm>,
    pub(crate) load: Load,
    pub(crate) tally: Tally,
    pub(crate) balancer: Balancer,
    /// The clock, as read before and after this turn's tasks.
    pub(crate) now: Instant,
    pub(crate) drain_began: Option<Instant>,
    /// Waits and jobs of foreground tasks that will end without help from another task.
    pub(crate) in_flight: usize,
    pub(crate) awaiting_quiescence: Option<Waker>,
}

/// What a timer is for.
#[derive(Clone, Copy)]
pub(crate) enum Alarm {
    Sleep(Waiter, Stamp),
    Socket(u32),
}

/// Work that may run a user's code, and so waits until the core is not borrowed.
pub(crate) enum Chore {
    Wake(Waker),
    Discard(Discard),
    Call(Arc<dyn Fn() + Send + Sync>),
}

pub(crate) enum Discard {
    Bytes(Bytes),
    Waker(Waker),
    Transform(Box<dyn Transform>),
}

impl Chore {
    pub(crate) fn run(self) {
        match self {
            Self::Wake(waker) => waker.wake(),
            Self::Discard(Discard::Bytes(bytes)) => drop(bytes),
            Self::Discard(Discard::Waker(waker)) => drop(waker),
            Self::Discard(Discard::Transform(transform)) => drop(transform),
            Self::Call(call) => call(),
        }
    }
}

thread_local! {
    /// Without a destructor, so that a loop can run in another thread-local's, and
    /// `process::exit` drops no tasks. A reactor takes its core back when it stops running.
    static CORE: ManuallyDrop<RefCell<Option<Box<Core>>>> =
        const { ManuallyDrop::new(RefCell::new(None)) };
}

/// Makes `core` this thread's, and returns the one that was.
pub(crate) fn swap_core(core: Option<Box<Core>>) -> Option<Box<Core>> {
    CORE.with(|current| current.replace(core))
}

/// Borrows this thread's core, if it has one.
#[inline]
pub(crate) fn try_with_core<T>(action: impl FnOnce(&mut Core) -> T) -> Option<T> {
    CORE.with(|core| core.borrow_mut().as_deref_mut().map(action))
}

/// Borrows this thread's core, and panics if it has none.
#[inline]
#[track_caller]
pub(crate) fn with_core<T>(action: impl FnOnce(&mut Core) -> T) -> T {
    try_with_core(action).expect("this needs an Anser loop: call it from a handler or `block_on`")
}
