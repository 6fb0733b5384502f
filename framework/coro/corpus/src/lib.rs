//! Compiles each body twice, with `#[coro]` and as a plain `async fn`, and compares the two.
//!
//! They must log the same yields, side effects, drops and result: when run to
//! the end, when dropped at each yield, and when each side effect panics.

#![cfg(test)]

#[macro_use]
mod harness;
mod written;
