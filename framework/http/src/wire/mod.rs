//! The protocols as bytes. Nothing here does I/O or reads a clock.

pub(crate) mod date;
pub(crate) mod http1;
pub(crate) mod http2;
pub(crate) mod websocket;
