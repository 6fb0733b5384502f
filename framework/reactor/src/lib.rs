//! The event loop of Anser. Use it through the `anser` crate.
//!
//! A [`Reactor`] is one core's loop. It resumes tasks, turns the [`Wait`]s that
//! they yield into operations for its driver, and answers with [`Event`]s.
//! Queues, timeouts, back-pressure and closing are written once, here; a driver
//! only turns operations into completions.

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
compile_error!("Anser needs Linux on a 64-bit machine");

mod adapter;
mod address;
mod balance;
mod conn;
mod core;
mod descriptor;
mod drain;
mod driver;
mod link;
mod listener;
mod load;
mod local;
mod mailbox;
pub mod monitor;
mod operations;
mod options;
mod payload;
pub mod raw;
mod reactor;
mod roaming;
#[cfg(feature = "sim")]
pub mod sim;
mod socket;
pub mod storage;
pub mod task;
pub mod time;
mod timers;
pub mod transform;
mod vigil;
mod wait;
mod waiting;

pub use adapter::{Armed, Polled};
pub use address::Address;
pub use balance::enable_rebalancing;
pub use conn::{Conn, Flush, Recv, Stream, dial};
pub use descriptor::{Datagram, Descriptor};
pub use drain::{begin_drain, draining, quiescent, until_drain};
pub use driver::{DriverKind, QueueSizes};
pub use listener::Listener;
pub use local::Local;
pub use mailbox::{Seat, Worker, worker};
pub use options::SocketOption;
pub use payload::Payload;
pub use reactor::{Reactor, enable_batching};
pub use roaming::Roaming;
pub use socket::{Limits, Policy};
#[doc(hidden)]
pub use tracing;
pub use wait::{Condition, Event, Failure, RecvMode, Until, Wait};
