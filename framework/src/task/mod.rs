//! Tasks on this core, and jobs on other threads.

mod blocking;
#[cfg(feature = "rayon")]
mod cpu;
pub(crate) mod job;
#[cfg(all(test, loom))]
mod models;
mod scope;

use std::io;
#[cfg(not(all(test, loom)))]
use std::sync as locks;

pub use anser_reactor::task::{
    Gate, JoinHandle, Outcome, Park, TaskId, current, park, spawn, spawn_background, spawn_now,
    yield_now,
};

#[cfg(all(test, loom))]
use loom::sync as locks;

pub use self::blocking::spawn_blocking;
#[cfg(feature = "rayon")]
pub use self::cpu::spawn_cpu;
pub use self::job::Job;
pub use self::scope::{Scope, ScopeJoin};

/// Whether `error` says that a task was [cancelled](TaskId::cancel).
pub fn is_cancellation(error: &io::Error) -> bool {
    rustix::io::Errno::from_io_error(error) == Some(rustix::io::Errno::CANCELED)
}

/// Makes work that did not have to wait fair and cancellable all the same.
pub(crate) fn checkpoint() -> impl Future<Output = io::Result<()>> + Unpin {
    let mut gate = Gate::default();
    std::future::poll_fn(move |cx| gate.poll(cx, |_| std::task::Poll::Ready(Ok(()))))
}
