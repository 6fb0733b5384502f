//! Stackless coroutines that are plain values.
//!
//! This crate knows nothing of I/O. A [`Coroutine`] yields typed values and is
//! resumed with typed answers; whoever drives it decides what they mean.

#![no_std]

mod coroutine;

pub use coroutine::{Coroutine, Protocol, Step};
