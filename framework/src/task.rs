//! Tasks on this core.

pub use anser_reactor::task::{
    Gate, JoinHandle, Outcome, TaskId, current, spawn, spawn_background, spawn_now, yield_now,
};
