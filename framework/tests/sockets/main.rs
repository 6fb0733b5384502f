//! The server on real sockets. Each test runs on both drivers.

#[macro_use]
mod support;

mod backlog;
mod bytes;
mod exits;
mod fallback;
#[cfg(feature = "fiber")]
mod fibers;
mod files;
mod frames;
mod lifecycle;
mod listeners;
mod monitoring;
mod outbound;
mod pressure;
mod process;
mod rebalancing;
mod restarts;
mod starting;
mod tasks;
mod timeouts;
#[cfg(feature = "self-signed")]
mod tls;
#[cfg(feature = "tokio")]
mod tokio_libraries;
