//! A thread-per-core io_uring server framework.
//!
//! Each core runs one loop that shares nothing. A handler never does I/O itself: it yields a
//! flat [`Wait`], the loop submits it, and the byte count comes back as the result. Buffers
//! belong to the loop, so a timeout or a cancellation never loses a byte.
//!
//! ```no_run
//! use anser::{Conn, Server, coro};
//!
//! #[coro]
//! async fn echo(conn: Conn) -> std::io::Result<()> {
//!     while conn.recv().await? > 0 {
//!         conn.write(conn.take_input());
//!     }
//!     Ok(())
//! }
//!
//! fn main() -> std::io::Result<()> {
//!     Server::bind("127.0.0.1:7000").serve(echo).run()
//! }
//! ```

mod admin;
#[cfg(feature = "cli")]
pub mod cli;
mod combine;
#[cfg(feature = "fiber")]
#[allow(unsafe_code)]
pub mod fiber;
pub mod fs;
pub mod monitor;
pub mod net;
mod runtime;
mod server;
#[cfg(feature = "sim")]
pub mod sim;
pub mod sync;
pub mod task;
pub mod time;
#[cfg(feature = "tls")]
pub mod tls;
#[cfg(feature = "tokio")]
pub mod tokio;

pub use anser_coro as coroutine;
#[doc(inline)]
pub use anser_coro::coro_in_anser as coro;
pub use anser_pool::{Buffer, Lease, Pooled, PooledFuture};
pub use anser_reactor::{
    Armed, Condition, Conn, Event, Failure, Limits, Local, Polled, QueueSizes, RecvMode, Until,
    Wait, Worker, draining, until_drain, worker,
};
pub use bytes::Bytes;
pub use combine::{Either, Either3, Either4, boxed, join, join3, join4, select, select3, select4};
pub use runtime::{Driver, block_on, block_on_driver};
pub use server::{Server, ServerHandle, Service};
