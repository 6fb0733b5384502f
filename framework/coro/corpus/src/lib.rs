//! Compiles each body twice, with `#[coro]` and as a plain `async fn`, and compares the two.
//!
//! They must log the same yields, side effects, drops and result: when run to
//! the end, when dropped at each yield, and when each side effect panics.

#![cfg(test)]

#[macro_use]
mod harness;
mod tricky;
mod written;

/// Bodies from `build.rs`. Random code has no style.
#[allow(unused, clippy::all)]
mod generated {
    use crate::harness::*;

    include!(concat!(env!("OUT_DIR"), "/generated.rs"));
}
