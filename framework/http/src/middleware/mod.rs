//! Middleware that most services want. Pass each to [`Router::layer`](crate::Router::layer).
//!
//! ```
//! use std::time::Duration;
//! use anser_http::{Router, middleware};
//!
//! let router = Router::new()
//!     .layer(middleware::request_id)
//!     .layer(middleware::access_log)
//!     .layer(middleware::timeout(Duration::from_secs(5)));
//! ```

mod cors;
#[cfg(feature = "gzip")]
mod gzip;
mod logging;

use std::time::Duration;

use http::StatusCode;

pub use cors::{Cors, cors};
#[cfg(feature = "gzip")]
pub use gzip::gzip;
pub use logging::{RequestId, access_log, request_id};

use crate::{Error, Next, Request, Response, Result};

/// Answers 503 and drops the handler if it has no response after `limit`.
///
/// The time that a streamed body takes to send does not count.
pub fn timeout(limit: Duration) -> impl AsyncFn(&mut Request, Next<'_>) -> Result<Response> {
    async move |request, next| {
        let response = anser::time::timeout(limit, next.run(request)).await;
        response.map_err(|_| Error::new(StatusCode::SERVICE_UNAVAILABLE, "the handler timed out"))
    }
}
