//! The server on real sockets. Each test runs on both drivers.

#[macro_use]
mod support;

mod bytes;
mod exits;
mod fallback;
mod frames;
mod lifecycle;
mod pressure;
mod process;
mod timeouts;
