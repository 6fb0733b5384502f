//! Per-thread memory for Anser: slots, frames, buffers and byte queues.
//!
//! The pools grow on demand and [`trim`] gives memory back. They set no bounds
//! of their own: the reactor decides who waits, and for what.

#[allow(unsafe_code)]
mod block;
#[allow(unsafe_code)]
mod buffer;
#[allow(unsafe_code)]
mod frames;
#[allow(unsafe_code)]
mod future;
mod queue;
mod slots;
#[allow(unsafe_code)]
mod upkeep;

pub use buffer::{Buffer, Lease};
pub use frames::Pooled;
pub use future::PooledFuture;
pub use queue::{ByteQueue, Segment};
pub use slots::{Id, Slots};
pub use upkeep::{Usage, trim, usage};
