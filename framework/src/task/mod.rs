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
