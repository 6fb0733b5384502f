//! TLS: the tests of bytes and timeouts once more, and what is particular to it.

#![expect(clippy::duplicate_mod, reason = "the same tests, with another `support`")]

#[path = "../bytes.rs"]
mod bytes;
mod certificates;
#[path = "../rebalancing.rs"]
mod rebalancing;
mod sessions;
mod support;
#[path = "../timeouts.rs"]
mod timeouts;
