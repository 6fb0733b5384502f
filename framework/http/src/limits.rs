//! How much a client may send, and how long it may take.

use std::time::Duration;

/// Bounds on each request, set with [`Router::limits`](crate::Router::limits).
///
/// Idle connections and stalled writes are bounded by the [`Server`](anser::Server).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// Bytes in a request's head, or in its trailers. Past it: 431, or 414 for the request line.
    pub head_max: usize,
    /// Fields in a request's head, or in its trailers. Past it: 431.
    pub fields_max: usize,
    /// Bytes in a body that is read whole. Past it: 413. A route may set its own.
    pub body_max: usize,
    /// Time from the first byte of a head to its last. Past it: 408.
    pub head_timeout: Duration,
    /// Time that a request body may go without progress. Past it: 408.
    pub body_timeout: Duration,
    /// Streams that one HTTP/2 connection may have open. Past it: `REFUSED_STREAM`.
    pub streams_max: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            head_max: 32 << 10,
            fields_max: 128,
            body_max: 2 << 20,
            head_timeout: Duration::from_secs(10),
            body_timeout: Duration::from_secs(30),
            streams_max: 128,
        }
    }
}
