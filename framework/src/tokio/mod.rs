//! Libraries that are written for tokio.
//!
//! With this feature every worker, and [`block_on`](crate::block_on), is inside a tokio runtime's
//! context, so sqlx, reqwest and `tokio::time` work unchanged. Their sockets and timers are
//! served by that runtime's thread, and `tokio::spawn` runs there too.
//!
//! A library that takes any stream can do without the second thread: give it a [`TokioStream`].

mod context;
mod stream;

pub(crate) use self::context::Context;
pub use self::stream::TokioStream;
