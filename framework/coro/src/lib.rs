//! Stackless coroutines that are plain values.
//!
//! This crate knows nothing of I/O. A [`Coroutine`] yields typed values and is
//! resumed with typed answers; whoever drives it decides what they mean.
//! [`#[coro]`](coro) writes one from straight-line code:
//!
//! ```
//! use anser_coro::coro;
//!
//! #[coro(yield = u32, fork)]
//! async fn countdown(from: u32) {
//!     for n in (1..=from).rev() {
//!         yield_!(n);
//!     }
//! }
//!
//! let mut numbers = countdown(3);
//! assert_eq!(numbers.next(), Some(3));
//! let fork = numbers.clone();
//! assert!(numbers.eq([2, 1]));
//! assert!(fork.eq([2, 1]));
//! ```

#![no_std]

#[cfg(feature = "alloc")]
extern crate alloc;

mod coroutine;
mod frame;
mod layout;
#[cfg(feature = "serde")]
mod snapshot;
#[doc(hidden)]
pub mod support;

pub use anser_coro_macros::coro;
#[doc(hidden)]
pub use anser_coro_macros::coro_in_anser;
pub use coroutine::{Coroutine, Protocol, Step};
pub use frame::{Body, Frame};
pub use layout::{Layout, Progress, Stored, Suspension};
#[cfg(feature = "serde")]
pub use snapshot::{Snapshot, SnapshotError};
