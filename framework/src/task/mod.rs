//! Tasks on this core, and jobs on other threads.

mod blocking;
#[cfg(feature = "rayon")]
mod cpu;
pub(crate) mod job;

pub use anser_reactor::task::{
    Gate, JoinHandle, Outcome, TaskId, current, spawn, spawn_background, spawn_now, yield_now,
};

pub use self::blocking::spawn_blocking;
#[cfg(feature = "rayon")]
pub use self::cpu::spawn_cpu;
pub use self::job::Job;

/// Makes work that did not have to wait fair and cancellable all the same.
pub(crate) fn checkpoint() -> impl Future<Output = std::io::Result<()>> + Unpin {
    let mut gate = Gate::default();
    std::future::poll_fn(move |cx| gate.poll(cx, |_| std::task::Poll::Ready(Ok(()))))
}
