//! TLS: the tests of established connections once more, and what is particular to it.

#![expect(clippy::duplicate_mod, reason = "the same tests, with another `support`")]

#[path = "../bytes.rs"]
mod bytes;
mod certificates;
#[cfg(feature = "fiber")]
#[path = "../fibers.rs"]
mod fibers;
#[path = "../frames.rs"]
mod frames;
#[path = "../lifecycle.rs"]
mod lifecycle;
#[path = "../pressure.rs"]
mod pressure;
#[path = "../rebalancing.rs"]
mod rebalancing;
mod sessions;
mod support;
#[path = "../timeouts.rs"]
mod timeouts;
